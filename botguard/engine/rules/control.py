"""Turning a budget into rules, changing them only when they are well off the mark."""

from collections.abc import Sequence
from dataclasses import replace

from botguard.engine.rules.book import Layer, Rulebook
from botguard.engine.rules.budget import Demand, Share, share_out, spending
from botguard.engine.rules.rates import pass_percent
from botguard.model.rules import Rule, Source
from botguard.model.text import MINUTE

EXPLAINS = 0.3  # of the deficit: less than this is not the cause, and nobody is throttled for it
_NEGLIGIBLE = 0.1
_OVER, _UNDER = 1.2, 0.75
_TIGHTEN_AFTER, _EASE_AFTER = 30 * MINUTE, 60 * MINUTE


class Control:
    """One for CPU and one for bandwidth, each with its own layer of the rulebook."""

    def __init__(self, layer: Layer, book: Rulebook) -> None:
        self.rules = book.layers[layer]
        self._layer = layer
        self._book = book
        self._changed_at = 0.0

    def share(
        self, demands: Sequence[Demand], afford: float, deficit: float, reason: str, now: float
    ) -> list[Rule]:
        """Returns the rules on sources that had none."""
        wanted = {demand.source: demand for demand in demands}
        current = {
            source: Share(rule.per_minute, rule.bucket)
            for source, rule in self.rules.items()
            if source in wanted
        }
        shares = share_out(demands, afford, _NEGLIGIBLE * deficit)
        spent, planned = spending(demands, current), spending(demands, shares)
        # The ladder of rates is coarse, so both the plan and the budget must call for a change.
        slack = 0.02 * deficit
        overspent = spent > _OVER * max(planned, afford) + slack
        underspent = spent < _UNDER * min(planned, afford) - slack
        # A source that is lifted only with room to spare is not throttled again at once.
        if not overspent and share_out(demands, 0.75 * afford, _NEGLIGIBLE * deficit):
            shares = shares or current
        waited = abs(now - self._changed_at)
        tighten = overspent and (waited >= _TIGHTEN_AFTER or spent > 2 * max(planned, afford))
        ease = waited >= (_EASE_AFTER if shares else _TIGHTEN_AFTER)
        if not (tighten or (ease and (underspent or (current and not shares)))):
            return []

        self._changed_at = now
        for source in current.keys() - shares.keys():
            self._book.remove(self._layer, source, "the host can afford it again")
        made = (
            self._throttle(wanted[s], share, shares, wanted, reason, now)
            for s, share in shares.items()
        )
        return [rule for rule in made if rule and rule.source not in current]

    def _throttle(
        self,
        demand: Demand,
        share: Share,
        shares: dict[Source, Share],
        wanted: dict[Source, Demand],
        reason: str,
        now: float,
    ) -> Rule | None:
        old = self.rules.get(demand.source)
        if old and old.action == "block":
            return None
        together = [s for s in shares if shares[s] == share] if share.bucket else [demand.source]
        unit = "pages" if self._layer == "cpu" else "requests"
        rule = Rule(
            demand.source,
            "throttle",
            "budget",
            f"{reason}, and it asks for {60 * demand.per_minute:,.0f} {unit} an hour",
            now,
            None,
            share.per_minute,
            self._layer == "cpu",
            pass_percent(share.per_minute, sum(wanted[source].per_minute for source in together)),
            share.bucket,
        )
        return self._book.propose(self._layer, rule, now)

    def block(self, rule: Rule, now: float) -> Rule | None:
        reason = "the host is critical, and it ignored a throttle"
        return self._book.propose(
            self._layer, replace(rule, action="block", reason=reason, created=now), now
        )

    def unblock(self, now: float) -> None:
        """Back to the throttle that each block replaced."""
        for rule in [rule for rule in self.rules.values() if rule.action == "block"]:
            reason = "the host is recovering"
            self._book.put(
                self._layer, replace(rule, action="throttle", reason=reason, created=now)
            )

    def release(self, sources: Sequence[Source], why: str) -> None:
        for source in sources:
            self._book.remove(self._layer, source, why)
