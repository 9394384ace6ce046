"""The recent traffic that no budget or fixed limit accounts for, by what the ladder can do to it.

A load is so much a minute: CPU seconds, bytes, or in an overload pages.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Literal, NamedTuple

from botguard.engine import tuning
from botguard.engine.matching import Matchers
from botguard.engine.observe.accounts import Account
from botguard.engine.observe.claims import is_browser, shows_no_person
from botguard.engine.observe.counts import Counts
from botguard.engine.observe.sample import Row
from botguard.engine.observe.spending import demand_of
from botguard.model.cdns import HIDDEN_AGENT
from botguard.model.patterns import is_challengeable
from botguard.model.requests import HAS_PASS, REFUSALS
from botguard.model.rules import Decision
from botguard.model.text import MINUTE
from botguard.settings.treat import ConfiguredActions

Resource = Literal["cpu", "bandwidth", "overload"]
Traffic = Literal[
    "robots",  # have shown that they are no person
    "pages",  # browsers' page loads, and whatever holds a pass
    "calls",  # browsers' other requests, which cannot be gated
    "programs",  # apps, webhooks and the like, which may serve people
    "hidden",  # behind CloudFront's user agent, so anyone at all
]


class Piece(NamedTuple):
    row: Row
    load: float
    traffic: Traffic = "pages"
    rule: Decision | None = None  # that let it through


class Excess:
    def __init__(
        self,
        resource: Resource,
        site: str,
        counts: Counts,
        matchers: Matchers,
        actions: ConfiguredActions,
        budgeted: Collection[Account],
        now: float,
    ) -> None:
        """`site` is for an overload, in which the budget would be too slow to account for any."""
        self.resource, self.now = resource, now
        self._counts, self._budgeted, self._actions = counts, set(budgeted), actions
        self._in_force, self._left_alone = matchers.in_force(), matchers.left_alone()
        rows, self.since, self.minutes = (
            self._arrivals(site) if resource == "overload" else self._served()
        )
        self.total = 0.0  # the load of all that was served, ruled or not
        self.spared = 0.0  # the load that the operator's word leaves alone
        self.assets: dict[Account, float] = defaultdict(float)  # each one's load in assets
        self.pieces: list[Piece] = []
        for row in rows:
            self.total += (load := self.cost(row) / self.minutes)
            self.pieces += self._judge(row, load) if load else ()
        self.load = load_of(self.pieces)
        backend = counts.backends.sites.get(site)
        self.usual_load = {
            "cpu": counts.usual.per_minute("pages") * counts.page_cost.per_page,
            "bandwidth": counts.usual.per_minute("bytes"),
            "overload": MINUTE * (backend.usual_rate or 0) if backend else 0,
        }[resource]

    def _served(self) -> tuple[list[Row], float, float]:
        """A longer look tells more, but a flood that has met a rule may have changed since."""
        sample, now = self._counts.sample, self.now
        stream = sample.pages if self.resource == "cpu" else sample.bytes
        for minutes in tuning.WINDOWS_MINUTES:
            since = max(now - minutes * MINUTE, min(stream.complete_since, now - MINUTE))
            rows = [row for row in stream.since(since) if row.request.status not in REFUSALS]
            if len(rows) >= tuning.ENOUGH_ROWS[self.resource] / (5 if minutes >= 10 else 1):
                break
        return rows, since, (now - since) / MINUTE

    def _arrivals(self, site: str) -> tuple[list[Row], float, float]:
        """The last to have come, of those that the backend has got to since its rules changed."""
        counts, site_of = self._counts, self._counts.backends.site_of
        made = (rule.created for rule in counts.watchlist["overload"].values())
        since = max(made, default=0) + tuning.LANDS_SECONDS["overload"]
        rows = [
            row
            for row in counts.sample.pages.since(self.now - 2 * MINUTE)
            if row.page and row.request.status not in REFUSALS and _came(row) >= since
            if site_of(row.request.host) == site
        ]
        rows = sorted(rows, key=_came)[-tuning.ENOUGH_ROWS["overload"] :]
        if len(rows) < tuning.ENOUGH_ROWS["overload"] / 2:
            return [], self.now, 1
        return rows, _came(rows[0]), max(_came(rows[-1]) - _came(rows[0]), 0.5) / MINUTE

    def cost(self, row: Row) -> float:
        if self.resource == "cpu":
            return demand_of(row, self._counts)
        return row.weight * (row.request.size if self.resource == "bandwidth" else 1)

    def _judge(self, row: Row, load: float) -> Iterator[Piece]:
        request, met = row.request, self._in_force.match(row.request)
        rule = self._counts.watchlist.in_force[met.subject] if met else None
        if rule and self._accounts_for(rule, request.time):
            return
        account = row.named or row.client.account
        if account and row.asset:
            self.assets[account] += load
        bot = account.bot if account and account in self._budgeted else None
        if not rule and bot and bot.category != "tool":
            return
        if self._actions.settles(request.host, row.bot) or (
            self._left_alone and self._left_alone.match(request)
        ):
            self.spared += load
        else:
            yield Piece(row, load, _traffic(row, passed=rule is not None and rule.gates), rule)

    def _accounts_for(self, rule: Decision, time: float) -> bool:
        """Whether what it let through is no concern of the ladder's."""
        if rule.people:
            return False
        if rule.gates:  # until it is surely in nginx, being served is not passing
            return time < rule.created + tuning.LANDS_SECONDS[self.resource]
        return self.resource != "bandwidth" or rule.action == "block" or not rule.pages_only

    def of(self, *traffic: Traffic) -> list[Piece]:
        return [piece for piece in self.pieces if piece.traffic in traffic]

    def per_minute(self, pieces: Iterable[Piece]) -> float:
        return sum(piece.row.weight for piece in pieces) / self.minutes

    def goes_on(self, pieces: list[Piece]) -> bool:
        latest = [piece for piece in pieces if piece.row.request.time >= self.now - MINUTE]
        return load_of(latest) >= min(1, 1 / self.minutes) / 4 * load_of(pieces)


def load_of(pieces: Iterable[Piece]) -> float:
    return sum(piece.load for piece in pieces)


def _came(row: Row) -> float:
    return row.request.time - (row.request.seconds or 0)


def _traffic(row: Row, passed: bool) -> Traffic:
    request = row.request
    if request.agent == HIDDEN_AGENT:
        return "hidden"
    browser, no_person = is_browser(request.agent, row.bot), shows_no_person(request, row.bot)
    # The gate is tried first on anything with a browser's name, since it harms nobody.
    if browser and not row.asset and not (passed and no_person):
        if is_challengeable(request) or request.marks & HAS_PASS:
            return "pages"
        return "robots" if no_person else "calls"
    return "robots" if no_person else "programs"
