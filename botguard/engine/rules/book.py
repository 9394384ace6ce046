"""The rules in force: who made each, which one wins, and when it ends."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from typing import Any, Literal, get_args

from botguard.engine.rules.protections import Protections
from botguard.model.rules import MAX_RULES, Action, Rule, Source
from botguard.model.text import DAY, HOUR
from botguard.settings.policy import Rules

# Each cause keeps its own rules, so that when one passes the others still hold.
Layer = Literal["manual", "config", "limit", "cpu", "bandwidth"]
AUTOMATIC: tuple[Layer, ...] = ("limit", "cpu", "bandwidth")

MAX_BY_OPERATOR = 300  # in each of "manual" and "config"
_LONGEST_REPEAT = 8
_LONGEST_RULE = 7 * DAY
_REPEATS_KEPT = 7 * DAY
_SEARCH_AT_MOST = 20 * HOUR  # Google drops pages that answer 429 for days
RELEASE_HOLDS = 6 * HOUR


def _strictness(rule: Rule) -> tuple[bool, int]:
    return rule.action == "block", -rule.per_minute


class Rulebook:
    def __init__(
        self, settings: Rules, protections: Protections, cost_of: Callable[[Source, float], float]
    ) -> None:
        self.layers: dict[Layer, dict[Source, Rule]] = {layer: {} for layer in get_args(Layer)}
        self.version = 0
        self.dropped: list[tuple[Layer, Rule, str]] = []  # ended rules and why, until announced
        self._settings = settings
        self._protections = protections
        self._cost_of = cost_of
        self._repeats: dict[Source, tuple[int, float]] = {}
        self._spared: dict[Source, float] = {}
        protections.manual = self.layers["manual"]

    def term(self, source: Source, now: float) -> float:
        """When a rule made now should end. Each call counts as one more offence."""
        count, _ = self._repeats.pop(source, (0, 0))
        self._repeats[source] = (count + 1, now)
        if len(self._repeats) > MAX_RULES:
            del self._repeats[next(iter(self._repeats))]
        repeat: int = min(2 ** min(count, 8), _LONGEST_REPEAT)
        return now + min(self._settings.duration * repeat, _LONGEST_RULE)

    def protects(self, source: Source, now: float, action: Action = "throttle") -> str | None:
        """Why no automatic rule may do this to the source, or None if one may."""
        if self._spared.get(source, 0) > now:
            return "it was released a short while ago"
        return self._protections.objection(source, action)

    def propose(self, layer: Layer, rule: Rule, now: float) -> Rule | None:
        """Make or change an automatic rule. Returns it as made, or None if it may not be."""
        if self.protects(rule.source, now, rule.action):
            return None
        old = self.layers[layer].get(rule.source)
        if old is None and not self._make_room(rule.source, now):
            return None
        if old is not None and old.action == rule.action:
            rule = replace(rule, created=old.created, expires=old.expires)
        else:
            rule = replace(rule, expires=rule.expires or self.term(rule.source, now))
        self.put(layer, rule)
        return rule

    def put(self, layer: Layer, rule: Rule) -> None:
        if self.layers[layer].get(rule.source) != rule:
            self.layers[layer][rule.source] = rule
            self.version += 1

    def remove(self, layer: Layer, source: Source, why: str) -> None:
        if rule := self.layers[layer].pop(source, None):
            self.dropped.append((layer, rule, why))
            self.version += 1

    def spare(self, source: Source, until: float) -> None:
        self._spared[source] = until
        self.version += 1

    def _make_room(self, newcomer: Source, now: float) -> bool:
        ruled = {rule.source for _, rule in self.automatic()}
        most = min(self._settings.max_count, MAX_RULES - 2 * MAX_BY_OPERATOR)
        if newcomer in ruled or len(ruled) < most:
            return True
        cheapest = min(sorted(ruled), key=lambda source: self._cost_of(source, now))
        if self._cost_of(cheapest, now) >= self._cost_of(newcomer, now):
            return False
        for layer in AUTOMATIC:
            self.remove(layer, cheapest, "it made way for a costlier source")
        return True

    def automatic(self) -> list[tuple[Layer, Rule]]:
        return [(layer, rule) for layer in AUTOMATIC for rule in self.layers[layer].values()]

    def ending(self, by: float) -> list[tuple[Layer, Rule]]:
        return [
            (layer, rule)
            for layer, rules in self.layers.items()
            for rule in rules.values()
            if rule.expires is not None and rule.expires <= by
        ]

    def uphold_protections(self, now: float) -> None:
        for layer, rule in self.automatic():
            if now >= rule.created + _SEARCH_AT_MOST and self._protections.is_search(rule.source):
                self.spare(rule.source, now + 2 * DAY)
            if why := self.protects(rule.source, now, rule.action):
                self.remove(layer, rule.source, why)

    def set_critical(self, cause: Layer, critical: bool, now: float) -> None:
        causes = self._protections.critical
        if critical:
            causes.add(cause)
        elif cause in causes:
            causes.remove(cause)
            self.uphold_protections(now)

    def forget_old(self, now: float) -> None:
        self._spared = {source: until for source, until in self._spared.items() if until > now}
        self._repeats = {s: r for s, r in self._repeats.items() if r[1] > now - _REPEATS_KEPT}

    def shift(self, seconds: float) -> None:
        """Keep each rule's time left when the clock jumps."""
        for layer, rule in self.ending(float("inf")):
            expires = (rule.expires or 0) + seconds
            self.put(layer, replace(rule, created=rule.created + seconds, expires=expires))

    def in_force(self) -> dict[Source, Rule]:
        """One rule for each source: the operator's, or else the strictest."""
        rules: dict[Source, Rule] = {}
        for _, rule in self.automatic():
            other = rules.get(rule.source, rule)
            strictest = max(other, rule, key=_strictness)
            rules[rule.source] = replace(strictest, pages_only=rule.pages_only and other.pages_only)
        return rules | self.layers["config"] | self.layers["manual"]

    def _stored(self) -> Iterator[tuple[Layer, Rule]]:
        yield from self.automatic()
        yield from (("manual", rule) for rule in self.layers["manual"].values())

    def dump(self) -> dict[str, Any]:
        return {
            "rules": [(layer, asdict(rule)) for layer, rule in self._stored()],
            "repeats": list(self._repeats.items()),
            "spared": list(self._spared.items()),
        }

    def load(self, record: dict[str, Any]) -> None:
        for layer, fields in record["rules"]:
            self.put(layer, Rule(**fields | {"source": Source(*fields["source"]), "genuine": ()}))
        self._repeats = {Source(*source): (n, time) for source, (n, time) in record["repeats"]}
        self._spared = {Source(*source): until for source, until in record["spared"]}
