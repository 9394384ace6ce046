"""Telling the operator about rules: who, what was done, and how to undo it."""

from collections.abc import Sequence

from botguard.engine.telling.attribution import Attribution
from botguard.engine.telling.incidents import Incident, Incidents
from botguard.engine.telling.naming import action_line, done, handle, name_of, short_name, terms
from botguard.engine.traffic.ledger import Ledger
from botguard.model.rules import Rule, Source
from botguard.model.text import duration, plural

_MINUTES = 20  # what an alert's rates are measured over
_NAMED = 3


class Notices:
    def __init__(
        self, incidents: Incidents, attribution: Attribution, ledger: Ledger, enforcing: bool
    ) -> None:
        self.incidents = incidents
        self.attribution = attribution
        self._ledger = ledger
        self._enforcing = enforcing

    def limit_crossed(self, rule: Rule, now: float) -> None:
        key = _key(rule.source)
        account = self._ledger.accounts[rule.source]
        minutes = 10 if rule.source.kind == "client" else 60
        costs = [c for c in self.attribution.costs(now, minutes) if c.account is account]
        who = self.attribution.line(costs[0], not rule.pages_only) if costs else ""
        lines = (
            f"{rule.reason[0].upper()}{rule.reason[1:]}.",
            who or f"{name_of(rule.source, account)}.",
            action_line(rule, now, self._enforcing),
        )
        stage = -rule.per_minute  # so only a rate stricter than any yet is told again
        incident = Incident("crawlers", "warning", self._title(rule), "\n".join(lines), now, stage)
        self.incidents.report(key, incident)

    def limit_ended(self, rule: Rule, why: str, now: float) -> None:
        title = f"Resolved: {self._short_name(rule)} is no longer {done(rule)}"
        text = f"The rule ended after {duration(now - rule.created)}: {why}."
        self.incidents.resolve(_key(rule.source), title, text, now)

    def joined(self, rules: Sequence[Rule], now: float, bandwidth: bool = False) -> None:
        """Rules made under pressure that its own alert came too early to name."""
        if rules:
            others = f" with {plural(len(rules) - 1, 'other')}" if rules[1:] else ""
            title = self._title(rules[0]) + others
            text = "\n".join(self.causes(rules, now, bandwidth))
            self.incidents.mention("rules", Incident("crawlers", "warning", title, text, now))

    def causes(self, rules: Sequence[Rule], now: float, bandwidth: bool = False) -> list[str]:
        """The costliest of the sources with these rules, each with what was done."""
        by_source = {rule.source: rule for rule in rules}
        costs = self.attribution.costs(now, 5 if bandwidth else _MINUTES)
        if bandwidth:
            costs.sort(key=lambda cost: -cost.bytes_per_hour)
        ruled = [cost for cost in costs if cost.account.source in by_source]
        lines = []
        for cost in ruled[:_NAMED]:
            lines.append(self.attribution.line(cost, bandwidth))
            rule = by_source.pop(cost.account.source)
            if cost.account.bot is None:
                lines.append(f"Evidence: {rule.reason}.")
            lines.append(action_line(rule, now, self._enforcing))
        if len(by_source) == 1:
            rule = by_source.popitem()[1]
            lines.append(
                f"Also {done(rule, self._enforcing)}{terms(rule, now)}: {self._short_name(rule)}."
            )
        elif by_source:
            lines.append(f"{len(by_source)} more have rules. See: botguard status")
        return lines

    def _short_name(self, rule: Rule) -> str:
        return short_name(rule.source, self._ledger.accounts.get(rule.source))

    def _title(self, rule: Rule) -> str:
        return f"{self._short_name(rule)} {done(rule, self._enforcing)}"


def _key(source: Source) -> str:
    return f"limit:{handle(source)}"
