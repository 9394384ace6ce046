"""A seeded, realistic access log in the combined format, for the benchmarks.

Fifteen days of a blog and shop. A million lines have 20,000 addresses, 8,000 user agents and
217,000 URLs, with popularity falling off steeply, and 30% of them are from bots.
Write one with `python -m benchmarks.sample_log FILE [LINES]`.
"""

import gzip
import random
import sys
import time
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from botguard.model.own_log import PREFIX
from botguard.model.text import DAY, MONTHS

START = 1_705_795_200  # 21 January 2024
DAYS = 15

_WEBKIT = "AppleWebKit/537.36 (KHTML, like Gecko"
_BOTS = {
    f"Mozilla/5.0 {_WEBKIT}; compatible; ClaudeBot/1.0; +claudebot@anthropic.com)": 5,
    f"Mozilla/5.0 {_WEBKIT}; compatible; GPTBot/1.2; +https://openai.com/gptbot)": 3,
    f"Mozilla/5.0 {_WEBKIT}; compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm)": 3,
    f"Mozilla/5.0 {_WEBKIT}; compatible; Amazonbot/0.1; +https://developer.amazon.com/)": 2,
    "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)": 4,
    "Mozilla/5.0 (compatible; AhrefsBot/7.0; +http://ahrefs.com/robot/)": 3,
    "Mozilla/5.0 (compatible; SemrushBot/7~bl; +http://www.semrush.com/bot.html)": 2,
    "Mozilla/5.0 (compatible; Bytespider; spider-feedback@bytedance.com)": 2,
    "Mozilla/5.0+(compatible; UptimeRobot/2.0; http://www.uptimerobot.com/)": 1,
    "python-requests/2.31.0": 1,
    "curl/8.5.0": 1,
}
_PLATFORMS = (
    "Windows NT 10.0; Win64; x64",
    "Macintosh; Intel Mac OS X 10_15_7",
    "Linux; Android 14; SM-S918B",
    "X11; Linux x86_64",
)
_WORDS = (
    *("garden", "river", "cheap", "winter", "guide", "review"),
    *("bread", "travel", "linux", "camera", "notes", "repair"),
)


def _address(number: int) -> str:
    if number % 10 == 0:
        return f"2001:db8:{number >> 16 & 0xFFFF:x}:{number & 0xFFFF:x}::1"
    bits = number * 2_654_435_761 % 2**32
    return f"{11 + (bits >> 24) % 112}.{bits >> 16 & 255}.{bits >> 8 & 255}.{bits & 255}"


def _page(number: int) -> str:
    slug = "-".join(_WORDS[number // 12**place % 12] for place in range(3))
    return (
        f"/{2015 + number % 9}/{1 + number % 12:02}/{slug}-{number}/",
        f"/tag/{slug}/page/{number}/",
        f"/shop/?filter_size={number}&orderby=price",
        f"/?s={slug}+{number}",
    )[number % 4]


def _asset(number: int) -> str:
    if number % 3:
        return f"/wp-content/uploads/{2015 + number % 9}/{_WORDS[number % 12]}-{number}.jpg"
    return f"/wp-includes/js/{_WORDS[number % 12]}.min.js?ver={number}"


def _browser(number: int) -> str:
    version = f"{100 + number % 31}.0.{6000 + number}.0"
    return f"Mozilla/5.0 ({_PLATFORMS[number % 4]}) {_WEBKIT}) Chrome/{version} Safari/537.36"


@lru_cache(maxsize=1)
def _stamp(second: int) -> str:
    moment = time.gmtime(second)
    return time.strftime(f"%d/{MONTHS[moment.tm_mon - 1]}/%Y:%H:%M:%S +0000", moment)


def lines(
    count: int, distinct: bool = False, start: float = START, seconds: float = DAYS * DAY
) -> Iterator[str]:
    """With `distinct`, nearly every line has an address, a path and a browser of its own."""
    chance = random.Random(1)
    bots = [agent for agent, weight in _BOTS.items() for _ in range(weight)]
    bots += [f"Mozilla/5.0 (compatible; {word.title()}Bot/1.0)" for word in _WORDS[:3]]

    def popular(choices: int) -> int:
        return index if distinct else int(choices * chance.random() ** 3)

    for index in range(count):
        if chance.random() < 0.3:
            bot = chance.randrange(len(bots))
            visitor = index if distinct else bots.index(bots[bot]) * 100 + popular(100)
            agent, referer = bots[bot], "-"
            target = _page(index if distinct else chance.randrange(300_000))
        else:
            visitor = 3000 + popular(17_000)
            agent = _browser(visitor if distinct else visitor % 8000)
            referer = f"https://blog.example{_page(popular(200))}"
            target = _asset(popular(15_000)) if chance.random() < 0.7 else _page(popular(35_000))
        status = chance.choice((200,) * 16 + (301, 304, 304, 404))
        size = chance.randrange(500, 90_000) if status == 200 else 0
        yield (
            f"{_address(visitor)} - - [{_stamp(int(start + seconds * index / count))}]"
            f' "GET {target} HTTP/1.1" {status} {size} "{referer}" "{agent}"\n'
        )


def as_own_line(line: str, time: float) -> str:
    """The same request as botguard's own log has it."""
    start, request, outcome, referer, _, agent, _ = line.split('"')
    asset = "/wp-" in request
    upstream, dest = ("-", "image") if asset else (f"0.{len(line) * 7 % 400:03}", "document")
    fields = (referer, agent, "-", "-", upstream, "-", "-", "", "on", dest)
    quoted = " ".join(f'"{field}"' for field in fields)
    return f'{PREFIX}{time:.3f} {start.split()[0]} "blog.example" "{request}"{outcome}{quoted}\n'


def write(path: Path, count: int, distinct: bool = False) -> None:
    """Compressed as logrotate would, if the name ends in .gz."""
    with gzip.open(path, "wt", 6) if path.suffix == ".gz" else path.open("w") as file:
        file.writelines(lines(count, distinct))


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1_000_000)
