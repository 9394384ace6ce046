"""What a policy may read, and what it may propose."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from botguard.engine.identify.excess import Resource
from botguard.engine.identify.findings import Findings
from botguard.engine.observe.counts import Counts
from botguard.engine.observe.watchlist import Watchlist
from botguard.engine.policy.exemptions import Exemptions
from botguard.engine.resources.pressure import Pressure
from botguard.model.rules import Cause, Decision
from botguard.model.sources import Source
from botguard.model.text import MINUTE
from botguard.settings.schema import Settings

Why = Literal["savings", "passed", "ungated", "shut"]


@dataclass(frozen=True)
class View:
    now: float
    settings: Settings
    counts: Counts
    found: Findings
    pressures: Sequence[Pressure]  # of the resources that were assessed just now
    pressed: frozenset[Cause]  # every resource that is not calm
    exemptions: Exemptions
    thorough: bool  # look again at every rule, not only at those of the sources just counted
    live_since: Callable[[Source], float | None]  # when nginx took its rule as it now is

    @property
    def rules(self) -> Watchlist:
        return self.counts.watchlist

    @property
    def end(self) -> int:
        """The minute in progress, which windows stop short of."""
        return int(self.now // MINUTE)


class Make(NamedTuple):
    """Make a rule, or change the one that its cause has on its source.

    An automatic rule with no expiry keeps the one that it had, or else begins a new term.
    """

    rule: Decision


class Renew(NamedTuple):
    rule: Decision


class End(NamedTuple):
    rule: Decision
    why: str


class Hold(NamedTuple):
    """Make no automatic rule on this source until then."""

    source: Source
    until: float


class Rest(NamedTuple):
    """Do not gate this source until then. With `whole_site`, gate or queue nothing there."""

    source: Source
    until: float
    whole_site: bool = False


class NoRule(NamedTuple):
    """An excess that is let be, which the operator must hear of."""

    resource: Resource
    why: Why
    source: Source
    figures: str


Proposal = Make | Renew | End | Hold | Rest | NoRule
