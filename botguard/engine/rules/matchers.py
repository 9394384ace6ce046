"""Matchers of the compiled rules, so that the earlier stages count requests as nginx sees them."""

from collections.abc import Callable, Iterable

from botguard.engine.matching import Matcher
from botguard.engine.policy.exemptions import Exemptions
from botguard.engine.rules.compile import compile_rules, rules_meeting
from botguard.model.rules import RuleSet
from botguard.model.sources import Source
from botguard.settings.schema import Settings


class CompiledMatchers:
    def __init__(self, settings: Settings, facts: Callable[[], Exemptions]) -> None:
        self.targets = settings.pages.targets()
        self._clients, self._facts = settings.clients, facts
        self._counts = facts().counts
        self._made_for: object = None
        self._rules = RuleSet()
        self._matcher = self.of(self._rules)

    def of(self, rules: RuleSet) -> Matcher:
        return Matcher(rules, self._clients, self.targets, self._facts().directory)

    def in_force(self) -> Matcher:
        """It is built only when asked for, and again only for other rules."""
        counts = self._counts
        lists = (counts.addresses.version, counts.verification.version, counts.owners)
        if self._made_for != (made_for := (counts.watchlist, lists)):
            rules = compile_rules(counts.watchlist.in_force.values(), self._facts())
            if rules != self._rules:
                self._matcher = self.of(rules)
            self._made_for, self._rules = made_for, rules
        return self._matcher

    def of_sources(self, sources: Iterable[Source]) -> Matcher:
        return self.of(rules_meeting(sources, self._facts()))

    def left_alone(self) -> Matcher | None:
        """Meets what the operator has allowed or just released, so no other rule is aimed at it."""
        facts, rules = self._facts(), self._counts.watchlist
        sources = [source for source, until in rules.held_until.items() if until > facts.now]
        sources += [source for source, rule in rules.by_hand.items() if rule.action == "allow"]
        sources += [Source("crawler", name) for name in sorted(facts.actions.allowed)]
        return self.of_sources(sources) if sources else None
