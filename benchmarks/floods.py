"""Floods over a real site's log: does the host stay in credit, and is anybody refused?

Run `.venv/bin/python -m benchmarks.floods [--floods N] [--seed S] [LOG ...]`.

Each flood asks for five pages a second for six hours, from a full balance on a t4g.micro. With no
LOG the background is invented. A person is a request under a browser's name that succeeded.
"""

import argparse
from collections import Counter
from pathlib import Path

from botguard.logs.merge import MergedLogs
from botguard.model.patterns import is_program
from botguard.model.targets import PAGE
from botguard.model.text import DAY, HOUR, MINUTE
from botguard.settings.schema import Settings
from tests.support import floods
from tests.support.people import owners, site
from tests.support.traffic import START, Scene, directory

HOURS = 6
CRITICAL = 28.8


def background(path: Path) -> list[tuple]:
    entries = [
        entry for chunk in MergedLogs([path], Settings().logs.format, print) for entry in chunk
    ]
    shift = START - entries[0][0] // DAY * DAY
    return [(time + shift, r._replace(time=time + shift), who(r)) for time, r, _ in entries]


def who(request) -> str:
    bot = directory().classify(request.agent)
    if bot and bot.category == "search":
        return "search"
    browser = request.agent and not bot and not is_program(request.agent)
    return "people" if browser and request.status < 400 and request.method == "GET" else "others"


def read_by_people(entries: list[tuple]) -> list[str]:
    kind = Settings().pages.targets().kind
    return [r.target for _, r, label in entries if label == "people" and kind(r.target) == PAGE]


def run(name: str, entries: list[tuple], count: int, seed: int) -> None:
    first, last = ((entries[end][0] - START) / HOUR for end in (0, -1))
    began = max(first, last - HOURS)
    pages = read_by_people(entries)
    floods.URLS["posts"] = lambda random: random.choice(pages)
    tally, slowest = Counter(), 0.0
    for flood in floods.every_pair(seed)[:count]:
        scene = Scene(seed, hours=0)
        scene.end, scene.entries = START + last * HOUR + 1, list(entries)
        flood.add_to(scene, began)
        outcome = scene.run(events=[owners()])
        lowest = outcome.result.guarded.lowest
        refused = sum(outcome.met["people", how] for how in ("throttle", "block", "pace"))
        sides = (outcome.guarded, outcome.unguarded)
        guarded, unguarded = (side.visits("people").finished for side in sides)
        minutes = (outcome.first_met.get("flood", scene.end) - START - began * HOUR) / MINUTE
        verdict = "held" if lowest > CRITICAL else "MISSED"
        tally[verdict] += 1
        if refused:
            tally["REFUSED PEOPLE"] += 1
        if guarded < unguarded:
            tally["SERVED FEWER"] += 1
        slowest = max(slowest, minutes if flood.is_met_at_once else 0)
        handles = sorted({period.rule["handle"] for period in outcome.result.rules})
        print(
            f"{name}: {flood}: {verdict}; lowest {lowest:.0f}, met after {minutes:.0f} min, "
            f"{refused} of {outcome.sent['people']} people's requests refused, "
            f"{guarded} visits finished against {unguarded} with no guard, "
            f"{outcome.share('people', 'passed', 'waited'):.1%} gated; {', '.join(handles[:3])}",
            flush=True,
        )
    print(f"{name}: {dict(tally)}; what is met at once, within {slowest:.0f} min")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", type=Path)
    parser.add_argument("--floods", type=int, default=100, help="at most; about 75 hold every pair")
    parser.add_argument("--seed", type=int, default=2)
    options = parser.parse_args()
    for path in options.logs:
        run(path.name, background(path), options.floods, options.seed)
    if not options.logs:
        entries = sorted(site(options.seed, hours=24).entries, key=lambda entry: entry[0])
        run("invented", entries, options.floods, options.seed)


if __name__ == "__main__":
    main()
