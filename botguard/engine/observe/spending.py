"""Where each source spends: on which site, and on what sort of URL. It is read from the sample."""

from collections import Counter, defaultdict

from botguard.engine.observe.accounts import Account, Mostly
from botguard.engine.observe.counts import Counts
from botguard.engine.observe.sample import SPAN, Row
from botguard.model.paths import covering_patterns, narrowness
from botguard.model.requests import REFUSALS
from botguard.model.text import MINUTE

_FEWEST_ROWS = 5
_DEPTH = 2  # segments: enough for an alert, and each one more doubles the work


def demand_of(row: Row, counts: Counts) -> float:
    """The CPU seconds that it cost, or would have if it had been served."""
    if not row.page:
        return 0
    seconds = 0 if row.request.status in REFUSALS else row.seconds
    return row.weight * counts.page_cost.of(1, seconds)


class Spending:
    def __init__(self, counts: Counts) -> None:
        self._counts = counts
        self._read_at, self._taken, self._rows = 0.0, 0, 0

    def refresh(self, now: float) -> None:
        """Bring each account's `mostly` up to date, if the sample has changed enough."""
        pages = self._counts.sample.pages
        new = pages.taken - self._taken
        if not new or (abs(now - self._read_at) < MINUTE and 0 < new < self._rows / 2):
            return
        rows = pages.since(now - SPAN)
        self._read_at, self._taken, self._rows = now, pages.taken, len(rows)
        by_account: dict[Account, list[Row]] = defaultdict(list)
        for row in rows:
            if row.page:
                ledger = self._counts.ledger
                by_account[row.named or row.client.account or ledger.unattributed].append(row)
        for account, own in by_account.items():
            if len(own) >= _FEWEST_ROWS:
                account.mostly = self._mostly(own[:: 1 + len(own) // 100])

    def _mostly(self, rows: list[Row]) -> Mostly | None:
        """The narrowest place that has over half of the cost."""
        costs: Counter[tuple[str, str]] = Counter()
        covers = covering_patterns([row.request.target for row in rows], _DEPTH)
        for row, patterns in zip(rows, covers, strict=True):
            cost = round(1e6 * demand_of(row, self._counts))
            for pattern in ("", *patterns):
                costs[row.request.host, pattern] += cost
        total = sum(cost for (_, pattern), cost in costs.items() if not pattern)
        most = [place for place, cost in costs.items() if 2 * cost > total and _is_a_place(*place)]
        best = max(most, key=lambda place: (narrowness(place[1]), place), default=None)
        return Mostly(*best, round(costs[best] / total, 2)) if best else None


def _is_a_place(site: str, pattern: str) -> bool:
    """A pattern of wildcards alone says nothing."""
    if not pattern:
        return bool(site)
    return pattern == "/" or narrowness(pattern)[0] > 0
