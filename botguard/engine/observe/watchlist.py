"""The rules as the earlier stages see them. This is the one way that data flows back."""

from collections.abc import Iterable, Iterator, Mapping
from typing import get_args

from botguard.engine import tuning
from botguard.model.rules import AUTOMATIC, Cause, Decision
from botguard.model.sources import Source


class Watchlist:
    """A copy, which the rulebook replaces after each change."""

    def __init__(
        self,
        rules: Iterable[Decision] = (),
        in_force: Mapping[Source, Decision] = {},
        held_until: Mapping[Source, float] = {},
        changed_at: Mapping[Cause, float] = {},
        rested: Mapping[Source, float] = {},
        ungated: Mapping[str, float] = {},
    ) -> None:
        self._by_cause: dict[Cause, dict[Source, Decision]] = {
            cause: {} for cause in get_args(Cause)
        }
        for rule in rules:
            self._by_cause[rule.cause][rule.source] = rule
        self.by_hand = {rule.source: rule for rule in self if rule.by_hand}
        self.held_until = dict(held_until)  # sources that may get no automatic rule for now
        self.changed_at = dict(changed_at)  # when each cause last changed a throttle
        self.rested = dict(rested)  # sources whose gate saved nothing, and is not tried for now
        self.ungated = dict(ungated)  # sites where nobody got through the gate; "" for any
        self.in_force = in_force  # one for each source: the operator's, or else the strictest
        self.next_expiry = min((r.expires for r in self if r.expires), default=float("inf"))

    def __getitem__(self, cause: Cause) -> Mapping[Source, Decision]:
        return self._by_cause[cause]

    def __iter__(self) -> Iterator[Decision]:
        return (rule for rules in self._by_cause.values() for rule in rules.values())

    @property
    def automatic(self) -> list[Decision]:
        return [rule for cause in AUTOMATIC for rule in self[cause].values()]

    def expects_a_new_shape(self, resource: Cause, now: float) -> bool:
        """Whether something has met a rule that it may answer by changing its name or its URLs."""
        since = now - tuning.ADAPTS_SECONDS
        return bool(self[resource]) or any(rule.created > since for rule in self["limit"].values())
