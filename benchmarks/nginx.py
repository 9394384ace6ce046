"""What the rules cost nginx for each request, at the cap on rules and without pcre_jit.

Run `python -m benchmarks.nginx [SET ...]`. Each figure is the worker's CPU time beyond that of a
bare nginx, which serves the same requests in the same run. It fails if a target is missed.
"""

import random
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from botguard.crawlers.directory import CrawlerDirectory
from botguard.model.bots import CATEGORIES
from botguard.model.patterns import MAX_ASSET_PATH, MAX_PATH, MAX_QUERY, NAME_BYTES, NAME_WORDS
from botguard.model.rules import MAX_OWNER_NETWORKS, MAX_RULES, TURN_URL, Rule
from botguard.model.sources import TRAITS
from botguard.nginx.check import MAX_PATH_RULES
from tests.support.nginx import Nginx, rule
from tests.support.passes import Visitor

ORDINARY_MICROSECONDS, WORST_MICROSECONDS = 30, 2000
LONG = 8000  # nginx takes four lines of 8 kB

WEBKIT = "AppleWebKit/537.36 (KHTML, like Gecko)"
CHROME = f"Mozilla/5.0 (Windows NT 10.0; Win64; x64) {WEBKIT} Chrome/{{}}.0.0.0 Safari/537.36"
BROWSERS = (
    *(CHROME.format(version) for version in (139, 140, 141)),
    f"Mozilla/5.0 (Linux; Android 10; K) {WEBKIT} Chrome/140.0.0.0 Mobile Safari/537.36",
    "Mozilla/5.0 (X11; Linux x86_64; rv:143.0) Gecko/20100101 Firefox/143.0",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_6 like Mac OS X) AppleWebKit/605.1.15 "
    "(KHTML, like Gecko) Version/18.6 Mobile/15E148 Safari/604.1",
)
TARGETS = ("/", "/2026/05/a-post-about-something/?utm_source=news", "/wp-content/style.css?ver=6.8")
VISITOR, RULED = "198.51.100.20", "198.18.0.1"
SPARED = ("Googlebot", "bingbot", "Seekport")
NAMES = [entry.bot.name for table in CrawlerDirectory().tables() for entry in table]


def throttle(number: int, kind: str, key: str, **fields: object) -> Rule:
    """At rates so high that nothing is refused, and every request does all the work."""
    rate = 60_000 - number % 17
    return rule(kind, key, "throttle", per_minute=rate, second_bucket=True, **fields)


def addresses(count: int) -> list[Rule]:
    return [throttle(n, "client", f"198.18.{n // 250}.{n % 250}") for n in range(count)]


def agents(count: int) -> list[Rule]:
    return [throttle(n, "agent", f"{CHROME.format(140)} v{n}") for n in range(count)]


def crawlers(count: int) -> list[Rule]:
    names = islice(cycle(reversed(NAMES)), count - len(CATEGORIES))
    return [
        *(throttle(n, "crawler", name, genuine=("192.0.2.0/24",)) for n, name in enumerate(names)),
        *(throttle(n, "category", name) for n, name in enumerate(CATEGORIES)),
    ]


def owners(count: int) -> list[Rule]:
    chance = random.Random(1)
    starts = chance.sample(range(11 << 16, 100 << 16), MAX_OWNER_NETWORKS - 1)
    networks = ["198.18.0.0/15", *(f"{n >> 16}.{n >> 8 & 255}.{n & 255}.0/24" for n in starts)]
    return [
        throttle(n, "owner", f"AS{64512 + n}", networks=tuple(networks[n::count]))
        for n in range(count)
    ]


def paths(count: int) -> list[Rule]:
    """Of the two costliest shapes, each with a trait."""
    shapes = islice(zip(cycle(("/**?p{}", "/*/*/p{}/**")), cycle(TRAITS)), count - 1)
    return [
        *(throttle(n, "swarm", s.format(n), trait=trait) for n, (s, trait) in enumerate(shapes)),
        rule("swarm", "/*/**?z", "challenge"),
    ]


def everything() -> list[Rule]:
    each = (MAX_RULES - MAX_PATH_RULES) // 4
    return [*addresses(each), *agents(each), *crawlers(each), *owners(each), *paths(MAX_PATH_RULES)]


def overload() -> list[Rule]:
    """The first rules of an overload. Every ordinary request holds a turn under them."""
    return [
        rule("swarm", "/*/*/**", "queue", per_minute=60_000, pace=60_000),
        rule("swarm", "/**", "challenge", pace=60_000),
        throttle(0, "swarm", "/**", trait="no-pass"),
        throttle(1, "swarm", "/**", trait="program"),
    ]


SETS: dict[str, Callable[[], list[Rule]]] = {
    "typical": lambda: [
        *addresses(20),
        throttle(0, "crawler", "ClaudeBot"),
        throttle(1, "category", "seo"),
        *paths(3),
    ],
    "overload": overload,
    "addresses": lambda: addresses(MAX_RULES),
    "agents": lambda: agents(MAX_RULES),
    "crawlers": lambda: crawlers(MAX_RULES),
    "owners": lambda: owners(MAX_RULES),
    "paths": lambda: paths(MAX_PATH_RULES),
    "everything": everything,
}


def request(target: str, agent: str, address: str = VISITOR, more: str = "") -> bytes:
    headers = f"Host: a\r\nUser-Agent: {agent}\r\nX-Forwarded-For: {address}\r\n{more}"
    return f"HEAD {target} HTTP/1.1\r\n{headers}\r\n".encode()


def ordinary(nginx: Nginx) -> Iterator[bytes]:
    """Each browser holds a turn, if there is one to be had."""
    for agent in BROWSERS:
        visitor = Visitor(nginx, agent=agent, headers={"Host": "a"})
        visitor.post(TURN_URL)
        cookie = f"Cookie: {visitor.cookie['Cookie']}\r\n" if visitor.jar else ""
        yield from (request(target, agent, more=cookie) for target in TARGETS)


def filled(text: str, length: int = LONG) -> str:
    return (text * length)[:length]


def awkward() -> Iterator[bytes]:
    """Each line as long as nginx allows, or as long as the part of it that is read."""
    names = " ".join(sorted(random.Random(1).sample(NAMES, 45), reverse=True))
    words = "Mozilla/" + "sit " * (NAME_WORDS - 2)
    for agent in (words + filled("s", LONG - 300), words + filled("s", 260), names[:NAME_BYTES]):
        query = filled("p" * 30 + "&", MAX_QUERY - 30)
        for target in (
            f"/{filled('a')}/b/c?z",
            f"/a/b?{filled('p&')}",
            f"/a/b/c?z{filled('&' + 'a' * 32, MAX_QUERY - 20)}&copy",
            f"/{filled('a', MAX_PATH - 9)}/b/c?{query}&z",
            f"/{filled('.m', MAX_ASSET_PATH - 2)}/?{query}&z",
            f"/{filled('.m', MAX_ASSET_PATH - 2)}/?{filled('/.', 240)}&z",
        ):
            cookie = f"Cookie: botguard={filled('a' * 124 + ';')}\r\n"
            for address in (VISITOR, RULED):
                yield request(target, agent.strip(), address, cookie)


def microseconds(nginx: Nginx, requests: list[bytes]) -> float:
    (worker,) = nginx.workers()
    clock = Path(f"/proc/{worker}/schedstat")
    with socket.create_connection(("127.0.0.1", nginx.port)) as connection:
        answers = connection.makefile("rb")
        began = int(clock.read_text().split()[0])
        for each in requests:
            connection.sendall(each)
            assert answers.readline().split()[1] in (b"200", b"429")
            while answers.readline() != b"\r\n":
                pass
        time.sleep(0.001)  # the kernel adds up the worker's time as it goes idle
        return (int(clock.read_text().split()[0]) - began) / len(requests) / 1000


def cost(guarded: Nginx, bare: Nginx, requests: list[bytes], rounds: int) -> tuple[float, float]:
    """What is added, and to what. Rounds are short and alternate, so other work weighs on both."""
    pairs = [(microseconds(guarded, requests), microseconds(bare, requests)) for _ in range(rounds)]
    return median(one - other for one, other in pairs), median(other for _, other in pairs)


def main(names: list[str]) -> bool:
    crawler = [request("/", "Mozilla/5.0 (compatible; SEOkicks)", RULED)] * 50
    met = True
    with tempfile.TemporaryDirectory() as folder:
        http = "keepalive_requests 10000;"
        guarded, bare = Nginx(Path(folder, "a"), http=http), Nginx(Path(folder, "b"), http=http)
        lines = bare.config.read_text().splitlines()
        bare.config.write_text("\n".join(line for line in lines if "botguard" not in line))
        with guarded, bare:
            print(f"{'µs added':<12}{'rules':>6}{'ordinary':>10}{'crawler':>9}{'worst':>7}  (bare)")
            for name in names:
                rules = SETS[name]()
                guarded.apply(*rules, spared=SPARED)
                usual, usual_bare = cost(guarded, bare, list(ordinary(guarded)) * 5, 60)
                ruled, _ = cost(guarded, bare, crawler, 15)
                slowest = max(awkward(), key=lambda each: cost(guarded, bare, [each] * 5, 7))
                worst, worst_bare = cost(guarded, bare, [slowest] * 5, 60)
                print(
                    f"{name:<12}{len(rules):>6}{usual:>10.1f}{ruled:>9.0f}{worst:>7.0f}"
                    f"  ({usual_bare:.0f}, {worst_bare:.0f})"
                )
                met &= usual <= ORDINARY_MICROSECONDS and worst + worst_bare < WORST_MICROSECONDS
    return met


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1:] or list(SETS)) else "A target was missed.")
