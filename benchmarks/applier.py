"""The memory and time that root's applier takes for the most awkward rules.json files.

Run `python -m benchmarks.applier`. It fails if any takes over MOST_TIMES the memory of no rules.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from benchmarks.nginx import everything
from botguard.crawlers.directory import CrawlerDirectory
from botguard.model.rules import MAX_RULES, Rule, RuleSet
from botguard.nginx.crawler_names import listed_crawlers
from botguard.nginx.handover import RULES_FILE
from tests.support.nginx import Nginx, rule

MOST_TIMES = 4


def network(n: int) -> str:
    return f"{11 + (n >> 16)}.{n >> 8 & 255}.{n & 255}.0/24"


def manual(kind: str, key: str, **fields: object) -> Rule:
    return rule(kind, key, "throttle", cause="manual", per_minute=6, **fields)


def verified(rules: int, each: int, around: tuple[str, ...] = ()) -> list[Rule]:
    lists = (tuple(map(network, range(n * each, (n + 1) * each))) for n in range(rules))
    return [
        manual("crawler", "ClaudeBot", site=f"s{n}", genuine=(*around, *networks))
        for n, networks in enumerate(lists)
    ]


def nested_owners(wide: int) -> list[Rule]:
    inner = manual("owner", "AS1", networks=tuple(map(network, range(28_000))))
    return [inner, *(manual("owner", f"AS{n + 2}", networks=("11.0.0.0/8",)) for n in range(wide))]


def leaving_out(sites: Callable[[int], range]) -> list[Rule]:
    return [
        manual("network", network(n), not_at=tuple(f"s{site}.example" for site in sites(n)))
        for n in range(MAX_RULES)
    ]


FILES: dict[str, Callable[[], list[Rule] | RuleSet | str]] = {
    "no rules": list,
    "the most rules of every kind": everything,
    "200,000 verified networks": lambda: verified(100, 2000),
    "10,000 verified networks": lambda: verified(MAX_RULES, 6),
    "verified networks that overlap": lambda: verified(MAX_RULES, 5, ("0.0.0.0/1",)),
    "28,000 networks inside 5 owners": lambda: nested_owners(5),
    "28,000 networks inside 1,500 owners": lambda: nested_owners(1500),
    "the same 200 sites left out": lambda: leaving_out(lambda n: range(200)),
    "other sites left out by each": lambda: leaving_out(lambda n: range(n * 200, n * 200 + 200)),
    "categories with exceptions": lambda: [
        manual("category", bot.category, site=f"s{n}", excepted=(bot.name,))
        for n, bot in enumerate(listed_crawlers(CrawlerDirectory())[:MAX_RULES])
    ],
    "blocks around 2,000 allowed addresses": lambda: RuleSet(
        tuple(rule("network", f"2001:db8:{n:x}::/48", cause="manual") for n in range(MAX_RULES)),
        tuple(f"2001:db8:{n:x}::1" for n in range(2000)),
    ),
    "12 MB of empty lists": lambda: '{"version": 2, "rules": [' + "[]," * 3_900_000 + "[]]}",
}


def measure(nginx: Nginx, content: list[Rule] | RuleSet | str) -> tuple[float, float, float, str]:
    """The file's MB, the applier's MiB and CPU seconds, and what it said."""
    state, config = nginx.folder / "state", nginx.folder / "botguard.toml"
    state.mkdir(exist_ok=True)
    config.write_text(f'mode = "enforce"\nstate_dir = "{state}"\n{nginx.toml}')
    if isinstance(content, list):
        content = RuleSet(tuple(content))
    if isinstance(content, RuleSet):
        content = json.dumps({"version": 2, **asdict(content)})
    (state / RULES_FILE).write_text(content)
    # The peak of a child would otherwise start from this process's size.
    code = (
        "import atexit, runpy; atexit.register(lambda: print(open('/proc/self/status').read()));"
        "runpy.run_module('botguard', run_name='__main__')"
    )
    before = os.times().children_user
    command = [sys.executable, "-c", code, "apply", "--config", str(config)]
    ran = subprocess.run(command, capture_output=True, text=True, check=False)
    peak = int(ran.stdout.partition("VmHWM:")[2].split()[0]) / 1024
    return len(content) / 1e6, peak, os.times().children_user - before, ran.stderr[-110:].strip()


def main() -> bool:
    peaks = []
    with tempfile.TemporaryDirectory() as folder:
        nginx = Nginx(Path(folder))
        for name, content in FILES.items():
            size, peak, seconds, said = measure(nginx, content())
            peaks.append(peak)
            times = peak / peaks[0]
            print(
                f"{name:38} {size:4.1f} MB {peak:4.0f} MiB {times:4.1f}x {seconds:4.1f} s  {said}"
            )
    return max(peaks) <= MOST_TIMES * peaks[0]


if __name__ == "__main__":
    sys.exit(0 if main() else "A target was missed.")
