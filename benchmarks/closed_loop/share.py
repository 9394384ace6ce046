"""Whether the guard learns what a page costs, and holds a steady crawler to its share."""

from collections import Counter
from collections.abc import Iterator
from random import Random

from benchmarks.closed_loop.host import ASSETS, CAP, EARNED, PAGE_SECONDS, running_host
from benchmarks.closed_loop.load import arriving
from benchmarks.closed_loop.phases import TARGET
from botguard.model.text import HOUR, MINUTE
from botguard.replay.host import PERIOD
from tests.support.daemon import CLAUDEBOT
from tests.support.people import in_the_cloud

CRAWLER_PER_SECOND, VISITS_PER_SECOND = 5, 1
SET_POINT = 0.45 * CAP
TOLERANCE = 0.3
# Out of the way, so that only the budget acts.
_LIMITS = {"crawler_pages_per_hour": 10**6, "crawler_pages_per_day": 10**7}


def measure(speed: float, balance: float) -> Iterator[tuple[bool, str]]:
    """Whether each target was met, and the figures."""
    crawled: list[int] = []
    answers: list[int] = []

    def crawl(random: Random) -> None:
        target = f"/post/{random.getrandbits(40)}"
        crawled.append(nginx.get(target, address=in_the_cloud(random), agent=CLAUDEBOT).status)

    def visit(random: Random) -> None:
        request = {"address": in_the_cloud(random), "headers": {"Accept-Language": "en"}}
        answers.append(nginx.get("/post/", **request).status)
        request["headers"]["Referer"] = f"{nginx.url}/post/"
        nginx.get(ASSETS[0], **request)

    def spending_until(end: float) -> tuple[float, float]:
        """The crawler's and all other load, in credits an hour."""
        began, pages, spent = clock.wall(), crawled.count(200), host.credits_spent()
        clock.sleep_until(end)
        hours = (clock.wall() - began) / HOUR
        crawler = (crawled.count(200) - pages) * PAGE_SECONDS / MINUTE / hours
        return crawler, (host.credits_spent() - spent) / hours - crawler

    with running_host(speed, balance, limits=_LIMITS) as host:
        nginx, clock = host.nginx, host.clock
        began = clock.wall()
        with arriving(clock, CRAWLER_PER_SECOND, crawl), arriving(clock, VISITS_PER_SECOND, visit):
            before, _ = spending_until(began + 3 * MINUTE)
            while 429 not in crawled and clock.wall() < began + HOUR:
                clock.sleep_until(clock.wall() + 10)
            free = clock.wall() - began
            clock.sleep_until(began + free + MINUTE)  # the throttle's burst goes by
            after, other = spending_until(began + free + MINUTE + PERIOD)
            status = host.guard.status()

    learned = status["cpu_seconds_per_page"]
    share = EARNED - other + (status["credits"]["balance"] - SET_POINT) / 24
    yield (
        status["page_cost_learned"] and abs(learned / PAGE_SECONDS - 1) <= TOLERANCE,
        f"a page costs {PAGE_SECONDS} CPU s; learned {learned}",
    )
    yield free <= TARGET, f"the crawler ran free for {free / MINUTE:.1f} minutes"
    yield (
        abs(after / share - 1) <= TOLERANCE,
        f"the crawler spent {before:.1f} credits an hour, then {after:.1f}; its share is "
        f"{share:.1f} ({after / share - 1:+.0%}), with {other:.1f} going elsewhere",
    )
    yield set(answers) == {200}, f"scripted visitors were answered {dict(Counter(answers))}"
