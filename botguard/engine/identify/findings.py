"""What the counts show, for the stages that follow."""

from collections.abc import Callable, Iterable
from functools import cached_property

from botguard.engine.identify.excess import Excess, Resource
from botguard.engine.identify.limits import check_limits
from botguard.engine.identify.signature import SignatureSearch
from botguard.engine.identify.usual_share import UsualShares
from botguard.engine.matching import Matchers
from botguard.engine.observe.accounts import Account
from botguard.engine.observe.counts import Counts
from botguard.engine.observe.outliers import detach_outliers
from botguard.engine.observe.profile import budgeted
from botguard.model.bots import Directory
from botguard.model.sources import Source
from botguard.model.text import MINUTE
from botguard.settings.schema import Settings
from botguard.settings.treat import ConfiguredActions


class Identifier:
    def __init__(
        self, settings: Settings, directory: Directory, counts: Counts, matchers: Matchers
    ) -> None:
        self.settings, self.directory = settings, directory
        self.counts, self.matchers = counts, matchers
        self.actions = ConfiguredActions(settings, directory)
        self._usual: UsualShares | None = None

    def usual(self) -> UsualShares:
        counts = self.counts
        if not self._usual or self._usual.made_for != (counts.usual.version, counts.owners):
            self._usual = UsualShares(counts, self.directory)
        return self._usual

    def find(self, charged: Iterable[Account], pressed: bool, now: float) -> "Findings":
        """The one step that moves counts from one account to another."""
        ledger, end = self.counts.ledger, int(now // MINUTE)
        found = Findings(self, charged, now)
        for crawler in list(ledger.active(end, 10)) if pressed else ():
            detach_outliers(ledger, crawler, end)
        return found


class Findings:
    """All but the fixed limits is worked out only if asked for, which is under pressure."""

    def __init__(self, identifier: Identifier, charged: Iterable[Account], now: float) -> None:
        self._identifier, self._counts, self._now = identifier, identifier.counts, now
        self.matchers = identifier.matchers
        self.crossed = check_limits(charged, self._counts, identifier.settings.limits, now)
        self._excess: dict[tuple[Resource, str], Excess] = {}

    @cached_property
    def budgeted(self) -> list[Account]:
        return budgeted(self._counts, int(self._now // MINUTE))

    @property
    def usual(self) -> UsualShares:
        return self._identifier.usual()

    def excess(self, resource: Resource, site: str = "") -> Excess:
        if (resource, site) not in self._excess:
            accounts, actions = (
                [] if resource == "overload" else self.budgeted,
                self._identifier.actions,
            )
            self._excess[resource, site] = Excess(
                resource, site, self._counts, self.matchers, actions, accounts, self._now
            )
        return self._excess[resource, site]

    def search(self, resource: Resource, exempt: Callable[[Source], object]) -> SignatureSearch:
        directory, by_bytes = self._identifier.directory, resource == "bandwidth"
        return SignatureSearch(self.usual, self._counts, directory, exempt, by_bytes)
