"""Made-up logs: the nine days of ClaudeBot that botguard was built for, and a sudden flood.

Only the crawler's daily counts are real. Its addresses, the pages and everyone else are invented.
"""

import gzip
import math
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from random import Random

from botguard.model.instances import INSTANCE_TYPES
from botguard.model.own_log import PREFIX
from botguard.model.replay import HostModel
from botguard.model.requests import Request
from botguard.model.text import DAY, HOUR, MINUTE, MONTHS

FIRST_DAY = datetime(2024, 1, 25, tzinfo=UTC).timestamp()
CRAWLER_BY_DAY = (7921, 21304, 32483, 6502, 14533, 459, 13031, 51712, 29436)
_QUIET_DAYS = 2  # before it began
_VISITS_A_DAY = 300
# With the visitors and the search engines, this makes a base load of 9%.
HOST = HostModel(INSTANCE_TYPES["t4g.micro"], cpu_per_page=0.2, background_percent=8.9)

_WEBKIT = "AppleWebKit/537.36 (KHTML, like Gecko)"
BROWSERS = (
    f"Mozilla/5.0 (Windows NT 10.0; Win64; x64) {_WEBKIT} Chrome/120.0.0.0 Safari/537.36",
    f"Mozilla/5.0 (Linux; Android 10; K) {_WEBKIT} Chrome/120.0.0.0 Mobile Safari/537.36",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_2 like Mac OS X) AppleWebKit/605.1.15 "
    "(KHTML, like Gecko) Version/17.2 Mobile/15E148 Safari/604.1",
    "Mozilla/5.0 (X11; Linux x86_64; rv:121.0) Gecko/20100101 Firefox/121.0",
)
GOOGLEBOT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
_BINGBOT = "Mozilla/5.0 (compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm)"
SITE = "https://blog.example"
_ASSETS = ("/wp-content/themes/plain/style.css", "/wp-includes/js/site.js", "/uploads/header.jpg")


def post(random: Random) -> str:
    number = random.randrange(3000)
    return f"/{2015 + number % 9}/{1 + number % 12:02}/post-{number}/"


def daytime(random: Random, day: float) -> float:
    """A moment of that day, three times as likely at the afternoon's peak as at night."""
    while True:
        moment = random.random()
        if 3 * random.random() < 2 - math.cos(2 * math.pi * (moment - 1 / 8)):
            return day + int(moment * DAY)


def visit(
    random: Random, time: float, address: str, agent: str, first: str, referer: str
) -> Iterator[Request]:
    """One person: a page with its assets, and perhaps a few more pages."""
    target = first
    yield Request(time, address, "GET", target, 200, random.randrange(9000, 30000), referer, agent)
    for asset in _ASSETS:
        yield Request(time + 1, address, "GET", asset, 200, 40000, SITE + target, agent)
    while random.random() < 0.4:
        time, referer, target = time + random.randrange(10, 120), SITE + target, post(random)
        yield Request(time, address, "GET", target, 200, 18000, referer, agent)


def ordinary_day(random: Random, day: float, visits: int = _VISITS_A_DAY) -> Iterator[Request]:
    for _ in range(visits):
        address = f"198.18.{random.randrange(256)}.{random.randrange(1, 255)}"
        referer = random.choice(("", "https://www.google.com/"))
        time, agent = daytime(random, day), random.choice(BROWSERS)
        yield from visit(random, time, address, agent, post(random), referer)
    for agent, network, pages in ((GOOGLEBOT, "192.0.2", 240), (_BINGBOT, "198.51.100", 110)):
        for _ in range(pages):
            time, address = day + random.randrange(DAY), f"{network}.{random.randrange(1, 12)}"
            yield Request(time, address, "GET", post(random), 200, 18000, "", agent)


def incident(random: Random) -> Iterator[list[Request]]:
    """Each day's requests, in order."""
    addresses = [f"198.19.{random.randrange(64)}.{random.randrange(1, 255)}" for _ in range(320)]
    for number, count in enumerate((0,) * _QUIET_DAYS + CRAWLER_BY_DAY, -_QUIET_DAYS):
        day = FIRST_DAY + number * DAY
        requests = [r for r in ordinary_day(random, day) if r.time < day + DAY]
        for _ in range(count):
            time, address = day + random.randrange(DAY), random.choice(addresses)
            target = post(random) + random.choice(("", "", f"?replytocom={random.randrange(9000)}"))
            requests.append(Request(time, address, "GET", target, 200, 18000, "", "ClaudeBot"))
        yield sorted(requests)


def flood(random: Random) -> list[Request]:
    """Twenty minutes of readers. For three of them, 50 pages a second come from new addresses."""
    start, requests = FIRST_DAY + 12 * HOUR, list[Request]()
    for number in range(400):
        time, address = start + 3 * number, f"198.18.{number // 200}.{1 + number % 200}"
        requests += visit(random, time, address, random.choice(BROWSERS), post(random), "")
    for number in range(50 * 3 * MINUTE):
        time, address = start + 5 * MINUTE + number // 50, f"2001:db8:{number:x}::1"
        target, agent = f"/?s={random.getrandbits(32):x}", random.choice(BROWSERS)
        requests.append(Request(time, address, "GET", target, 200, 18000, "", agent))
    took = HOST.cpu_per_page
    return [r if r.target in _ASSETS else r._replace(seconds=took) for r in sorted(requests)]


def own_line(request: Request) -> str:
    """As botguard's own log has it."""
    time, address, method, target, status, size, referer, agent, *_ = request
    return (
        f'{PREFIX}{time:.3f} {address} "blog.example" "{method} {target} HTTP/1.1" {status} {size} '
        f'"{referer or "-"}" "{agent}" "-" "-" "{request.seconds or "-"}" "-" "-" "-" "" "-"\n'
    )


def combined(request: Request) -> str:
    moment = datetime.fromtimestamp(request.time, UTC)
    stamp = f"{moment:%d}/{MONTHS[moment.month - 1]}/{moment:%Y:%H:%M:%S} +0000"
    return (
        f'{request.address} - {request.user or "-"} [{stamp}] "{request.method} {request.target} '
        f'HTTP/1.1" {request.status} {request.size} "{request.referer or "-"}" "{request.agent}"\n'
    )


def write_incident(folder: Path, seed: int = 1) -> None:
    """As logrotate leaves them: access.log, access.log.1, then access.log.2.gz and older."""
    for age, requests in enumerate(incident(Random(seed)), 1 - _QUIET_DAYS - len(CRAWLER_BY_DAY)):
        text = "".join(map(combined, requests)).encode()
        if age <= -2:
            (folder / f"access.log.{-age}.gz").write_bytes(gzip.compress(text, 1))
        else:
            (folder / ("access.log.1" if age else "access.log")).write_bytes(text)
