"""Which sources are over a fixed limit. The windows run on the log's time."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from botguard.engine import tuning
from botguard.engine.observe.accounts import Account, Usage
from botguard.engine.observe.counts import Counts
from botguard.engine.observe.outliers import detach_outliers
from botguard.engine.observe.profile import crawler_limits, has_crawler_limits
from botguard.model.text import MINUTE
from botguard.settings.policy import Limits


class Reading(NamedTuple):
    """How much of one limit a source has used."""

    unit: Literal["pages", "bytes", "failed pages", "login posts"]
    minutes: int  # the window
    used: float
    limit: float
    lenient: bool = False  # the limit is the higher one, for what may be a person

    @property
    def headroom(self) -> float:
        return self.limit - self.used


def check_limits(
    charged: Iterable[Account], counts: Counts, limits: Limits, now: float
) -> dict[Account, list[Reading]]:
    """The limits crossed by each account that was due a check, which may be none."""
    checked = {}
    for account in charged:
        pages, sent = account.next_check
        if account.total_pages < pages and account.total_bytes < sent:
            continue
        if account.closed or account.newest * MINUTE < now - tuning.STALE_SECONDS:
            continue
        crossed = _crossed(account, counts, limits)
        crawler = counts.ledger.accounts.get(account.parent) if account.parent else account
        if crossed and crawler and detach_outliers(counts.ledger, crawler, account.newest + 1):
            crossed = _crossed(account, counts, limits)
        checked[account] = crossed
    return checked


def _crossed(account: Account, counts: Counts, limits: Limits) -> list[Reading]:
    """Also notes how long the next check can be put off, which is what makes a line cheap."""
    readings: list[Reading] = []
    if account.source.kind == "client":
        client = counts.clients.known.get(account.source.key)
        # A web app can load thousands of pieces in one burst.
        minutes = 20 if client and client.assets > 1 else 10
        readings += client_readings(account, account.newest + 1, 10, limits, minutes)
    if has_crawler_limits(account):
        readings += _crawler_readings(account, account.source in counts.watchlist["limit"], limits)
    least, most = tuning.RECHECK_PAGES
    again = min(max(least, account.total_pages / 10), most)
    pages = min((_soonest(r, again) for r in readings if r.unit != "bytes"), default=again)
    sent = min(
        (_soonest(r, tuning.RECHECK_BYTES) for r in readings if r.unit == "bytes"),
        default=tuning.RECHECK_BYTES,
    )
    account.next_check = (account.total_pages + pages + 1, account.total_bytes + sent + 1)
    return [reading for reading in readings if reading.headroom < 0]


def _soonest(reading: Reading, once_over: float) -> float:
    return reading.headroom if reading.headroom >= 0 else once_over


def client_readings(
    client: Account, end: int, minutes: int, limits: Limits, lenient_minutes: int
) -> Iterator[Reading]:
    usage, new_pages = client.usage(end, minutes), client.total_pages - client.baseline[0]
    limit, scale = limits.client_pages_per_10_minutes, minutes / 10
    yield Reading("pages", minutes, min(usage.pages - usage.lenient, new_pages), scale * limit)
    pages = min(client.usage(end, lenient_minutes).pages, new_pages)
    yield Reading(
        "pages", lenient_minutes, pages, tuning.LENIENCE * limit * lenient_minutes / 10, True
    )
    # What a rule refused would have fared like the rest.
    asked, answered = usage.pages + usage.free, usage.served + usage.free
    failed = usage.failed * asked / answered if 2 * usage.failed > answered > 0 else 0
    limit = limits.failed_pages_per_10_minutes
    yield Reading("failed pages", minutes, min(failed, new_pages), scale * limit)
    limit = limits.logins_per_10_minutes
    yield Reading("login posts", minutes, min(usage.logins, new_pages), scale * limit)


def _crawler_readings(account: Account, throttled: bool, limits: Limits) -> Iterator[Reading]:
    end, new_pages = account.newest + 1, account.total_pages - account.baseline[0]
    hour, day, limits = account.usage(end, 60), account.day(end), crawler_limits(account, limits)

    def pages(usage: Usage, asked: float, minutes: int, limit: int) -> Iterator[Reading]:
        strict = asked - (usage.lenient if account.source.kind != "client" else 0)
        yield Reading("pages", minutes, min(strict, new_pages), limit)
        yield Reading("pages", minutes, min(asked, new_pages), tuning.LENIENCE * limit, True)

    yield from pages(hour, hour.pages, 60, limits.crawler_pages_per_hour)
    # Once throttled it may still have a day's pages, even if it wants them all in a few hours.
    yield from pages(
        day, day.served if throttled else day.pages, 1440, limits.crawler_pages_per_day
    )
    sent = min(day.bytes, account.total_bytes - account.baseline[1])
    yield Reading("bytes", 1440, sent, limits.crawler_gb_per_day * 1e9)
