"""Requests by hour, site and source, gathered for the history between two commits."""

from collections import Counter, defaultdict
from typing import NamedTuple

from botguard.engine.observe.accounts import Account, Usage
from botguard.engine.observe.causes import CauseTally
from botguard.engine.observe.counts import Counts
from botguard.engine.observe.refusals import Refusals
from botguard.model.bots import Bot
from botguard.model.history import OTHERS, VISITORS, Batch, Entry, Totals
from botguard.model.paths import EVERYWHERE
from botguard.model.rules import Rule
from botguard.model.sources import Source
from botguard.model.text import MINUTE, clip, printable

_MAX_ROWS = 2000  # at once: a stranger can invent a name for each request
_NAME_BYTES = 80
_FEW_SERVED = 5  # fewer say nothing of what a source's requests cost

# A bot is its name, as in `analyze`. The empty name pools the overflow, and None the visitors.
_Key = tuple[int, str, Source | str | None]


class Prices(NamedTuple):
    """In dollars."""

    byte: float
    credit: float


class Tally:
    def __init__(self, counts: Counts, after: float) -> None:
        self.after = after  # lines logged until then are left out
        self.refusals = Refusals()
        self.causes = CauseTally()
        self._counts = counts
        self._page_size = 0.0  # a moving average over those served
        self._rows: dict[_Key, list[float]] = {}
        self._ruled: dict[tuple[_Key, Source], list[int]] = defaultdict(lambda: [0, 0, 0])

    def add(
        self,
        hour: int,
        site: str,
        account: Account | None,
        bot: Bot | None,
        page: bool,
        size: int,
        seconds: float,
        refused: bool,
        rule: Rule | None,
    ) -> None:
        """`rule` is the one that refused it."""
        who: Source | str | None
        if account is not None and not refused and _is_everyone(account.source):
            account = None
        if account is not None and not (bot and account.source.kind in ("crawler", "agent")):
            who = account.source
        elif bot is not None:
            who = bot.name
        else:
            who = rule.subject if rule else None
        row = self._rows.get(key := (hour, site, who))
        if row is None:
            site = site if site in self._counts.ledger.sites else ""  # which has a limit
            key = (hour, site, "" if who and len(self._rows) >= _MAX_ROWS else who)
            row = self._rows.setdefault(key, [0, 0, 0, 0, 0, 0])
        row[0] += 1
        row[1] += size
        if refused:
            row[2] += 1
            row[3] += page
            if rule:
                ruled = self._ruled[key, rule.subject]
                ruled[0] += 1
                ruled[1] += page
                ruled[2] += size
        elif page:
            row[4] += 1
            row[5] += seconds
            self._page_size += 0.02 * (size - self._page_size)

    def take(self, prices: Prices, now: float) -> Batch:
        """All that has been added since the last call."""
        cost, totals, refusals = self._counts.page_cost, {}, Counter[str]()
        for key, (requests, size, refused, refused_pages, served, seconds) in self._rows.items():
            counted = map(int, (requests, served + refused_pages, refused, size))
            totals[key] = Totals._make((*counted, cost.of(served, seconds), 0, 0, 0, 0))
        by_hour = Counter[tuple[str, int, str]]()
        for (key, source), (requests, pages, sent) in self._ruled.items():
            refusals[source.id] += requests
            by_hour[source.id, key[0], clip(printable(key[1]), _NAME_BYTES)] += requests
            account = self._counts.ledger.of(source)
            day = account.day(int(now // MINUTE) + 1) if account else Usage()
            cpu = pages * cost.each(day)
            size = round(requests * self._size_of_one(day, sent / requests))
            dollars = cpu / MINUTE * prices.credit + size * prices.byte
            totals[key] = totals[key].plus(Totals(0, 0, 0, 0, 0, requests, cpu, size, dollars))
        self._rows.clear()
        self._ruled.clear()
        entries = [
            Entry(hour, clip(printable(site), _NAME_BYTES), *_named(who), sums)
            for (hour, site, who), sums in totals.items()
        ]
        return Batch(
            entries=entries,
            refused=dict(refusals),
            refused_by_hour=[(*key, count) for key, count in by_hour.items()],
            refusals=self.refusals.take(),
            service=self._counts.latest.take_service(),
            causes=self.causes.take(),
        )

    def _size_of_one(self, day: Usage, refusal_size: float) -> float:
        """As for the source's requests that were served, or else as for anyone's page."""
        if (served := day.requests - day.refused_requests) >= _FEW_SERVED:
            return max(0, day.bytes - day.refused_requests * refusal_size) / served
        return self._page_size


def _is_everyone(source: Source) -> bool:
    """Those whom a rule on the whole site lets in are its visitors, and no swarm."""
    return source.key == EVERYWHERE and source.kind == "swarm" and not source.trait


def _named(who: Source | str | None) -> tuple[str, str]:
    """Its kind and its name."""
    if not who:
        return (VISITORS, VISITORS) if who is None else (OTHERS, OTHERS)
    kind, name = ("crawler", printable(who)) if isinstance(who, str) else (who.kind, who.label(60))
    return kind, clip(name, _NAME_BYTES)
