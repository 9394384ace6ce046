"""Each source's share of the host's CPU and bandwidth."""

from heapq import nlargest
from operator import attrgetter
from typing import NamedTuple

from botguard.engine.observe.accounts import Account
from botguard.engine.observe.counts import Counts
from botguard.engine.observe.sample import SPAN, Row, Stream
from botguard.engine.observe.spending import demand_of
from botguard.model.requests import REFUSALS
from botguard.model.text import HOUR, MINUTE

_MOST_ROWS, _ENOUGH_ROWS, _FEWEST_ROWS = 300, 50, 10
_SHORT = 5 * MINUTE
_HEAVIEST = 8


class Cost(NamedTuple):
    account: Account
    pages_per_hour: float
    refused_per_hour: float
    bytes_per_hour: float
    cpu_per_hour: float  # seconds
    cpu_share: float | None
    bandwidth_share: float

    def dollars_per_day(self, price_per_gb: float) -> float:
        return self.bytes_per_hour * 24 / 1e9 * price_per_gb


def cost_shares(counts: Counts, now: float, minutes: int, sites: bool = False) -> list[Cost]:
    """Over so many minutes, the costliest in CPU first. Of the sources, or else of the sites."""
    end = int(now // MINUTE) + 1
    hours = (minutes - 1 + now % MINUTE / MINUTE) / 60
    measured, cpu_seconds, nic_bytes = counts.meter.lately(now - hours * HOUR)
    accounts = [counts.ledger.unattributed, *counts.ledger.active(end, minutes)]
    if sites:
        accounts = list(counts.ledger.sites.values())
    parts = usages = [account.usage(end, minutes) for account in accounts]
    # Soon after a start, shares are of the time measured; and at first, of its average.
    if 0 < measured < 2 * MINUTE:
        scale = hours * HOUR / measured
        cpu_seconds, nic_bytes = scale * cpu_seconds, scale * nic_bytes
    elif 0 < measured < (minutes - 2) * MINUTE:
        since = round((measured - now % MINUTE) / MINUTE) + 1
        parts = [account.usage(end, since) for account in accounts]
    cpus = [counts.page_cost.of(part.served, part.seconds) for part in parts]
    all_cpu = max(cpu_seconds, sum(cpus))
    all_bytes = max(nic_bytes, sum(part.bytes for part in parts), 1)
    costs = []
    for account, usage, part, cpu in zip(accounts, usages, parts, cpus, strict=True):
        # An hour's figures are totals. Shorter ones are rates, so a newcomer's age counts.
        unseen = minutes - account.minutes_known(end, minutes) if minutes < 60 else 0
        span = hours - unseen / 60
        amounts = (usage.pages, usage.refused_requests, usage.bytes)
        pages, refused, sent = (amount / span for amount in amounts)
        spent = counts.page_cost.of(usage.served, usage.seconds) / span
        shares = (cpu / all_cpu if cpu_seconds else None, part.bytes / all_bytes)
        if usage.requests:
            costs.append(Cost(account, pages, refused, sent, spent, *shares))
    return sorted(costs, key=lambda c: (-c.cpu_per_hour, -c.pages_per_hour, c.account.source))


def still_asking(counts: Counts, now: float, minutes: int) -> list[Cost]:
    """The heaviest of so many minutes that have not left, at their rates of just now."""
    costs = [cost for cost in cost_shares(counts, now, minutes) if not cost.account.has_left(now)]
    heaviest = {
        cost.account: cost
        for weight in ("cpu_per_hour", "pages_per_hour", "bytes_per_hour")
        for cost in nlargest(_HEAVIEST, costs, key=attrgetter(weight))
    }
    return [at_current_rates(cost, counts, now) for cost in heaviest.values()]


def at_current_rates(cost: Cost, counts: Counts, now: float) -> Cost:
    """An hour's count hides a crawl that began a minute ago. The sample shows it, if it can."""
    rows, hours = _latest(counts.sample.pages, cost.account, counts, now)
    if pages := [row for row in rows if row.page]:
        served = [row for row in pages if row.request.status not in REFUSALS]
        asked = sum(row.weight for row in pages) / hours
        refused = asked - sum(row.weight for row in served) / hours
        spent = sum(demand_of(row, counts) for row in served) / hours
        seconds, cpu_seconds, _ = counts.meter.lately(now - hours * HOUR)
        share = min(1, spent / HOUR * seconds / cpu_seconds) if cpu_seconds else None
        cost = cost._replace(
            pages_per_hour=asked, refused_per_hour=refused, cpu_per_hour=spent, cpu_share=share
        )
    rows, hours = _latest(counts.sample.bytes, cost.account, counts, now)
    if rows:
        sent = sum(row.weight * row.request.size for row in rows)
        cost = cost._replace(bytes_per_hour=sent / hours)
    return cost


def _charged(row: Row, counts: Counts) -> tuple[Account | None, ...]:
    return row.named, row.client.account or (None if row.named else counts.ledger.unattributed)


def _latest(
    stream: Stream, account: Account, counts: Counts, now: float
) -> tuple[list[Row], float]:
    """Its rows of the shortest stretch that holds enough of them, and the hours that it spans."""
    rows = [row for row in stream.since(now - SPAN) if account in _charged(row, counts)]
    if len(rows) < _FEWEST_ROWS:
        return [], 0
    times = sorted((row.request.time for row in rows), reverse=True)
    busy = sum(time >= now - _SHORT for time in times) >= _ENOUGH_ROWS
    since = max(
        now - (_SHORT if busy else SPAN),
        stream.complete_since,
        min(account.first_seen, times[-1]),
        *times[_MOST_ROWS : _MOST_ROWS + 1],
    )
    seconds = max(now - since, 0) + 1  # a log's times are whole seconds
    return [row for row in rows if row.request.time >= since], seconds / HOUR
