"""The rules in force. Nothing else makes, changes or ends one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from typing import Annotated, Literal, NamedTuple, get_args

from pydantic import AfterValidator

from botguard.engine import tuning
from botguard.engine.observe.watchlist import Watchlist
from botguard.engine.policy.view import End, Hold, Make, Proposal, Renew, Rest, View
from botguard.model.clock import Time
from botguard.model.records import Pairs
from botguard.model.rules import AUTOMATIC, MAX_RULES, Cause, Decision
from botguard.model.sources import Source

_BYTES_PER_CPU_SECOND = 1e7  # to rank a downloader among sources that cost CPU


class Change(NamedTuple):
    what: Literal["made", "changed", "renewed", "ended"]
    rule: Decision
    why: str = ""  # it ended
    before: Decision | None = None


class Offences(NamedTuple):
    terms: int
    latest: Time


def _checked(rule: Decision) -> Decision:
    rule.source.check()
    return rule


_StoredRules = list[Annotated[Decision, AfterValidator(_checked)]]


@dataclass
class ManualRules:
    """The operator's own word, stored apart so that no other damage can cost it."""

    rules: _StoredRules = field(default_factory=list)
    held_until: Pairs[Source, Time] = field(default_factory=dict)


@dataclass
class AutomaticRules:
    rules: _StoredRules = field(default_factory=list)
    offences: Pairs[Source, Offences] = field(default_factory=dict)
    changed_at: dict[Cause, Time] = field(default_factory=dict)
    rested: Pairs[Source, Time] = field(default_factory=dict)
    ungated: dict[str, Time] = field(default_factory=dict)


class Rulebook:
    def __init__(self, manual: ManualRules, automatic: AutomaticRules) -> None:
        self._manual = manual
        self._automatic = automatic
        self._configured: list[Decision] = []  # not stored: the settings give them anew
        self.publish()

    def publish(self) -> None:
        """Bring `watchlist` up to date with what is stored."""
        manual, automatic = self._manual, self._automatic
        rules = (*automatic.rules, *self._configured, *manual.rules)
        self.watchlist = Watchlist(
            rules,
            _in_force(rules),
            manual.held_until,
            automatic.changed_at,
            automatic.rested,
            automatic.ungated,
        )

    def reconcile(self, proposals: Iterable[Proposal], view: View) -> list[Change]:
        """Carry out the proposals, bar automatic rules that are exempt or over the cap."""
        self._rules = {rule.key: rule for rule in self.watchlist}
        changes: list[Change] = []
        for proposal in proposals:
            match proposal:
                case Make(rule):
                    changes += self._make(rule, view)
                case Renew(rule) if rule.key in self._rules:
                    renewed = replace(rule, expires=self._new_term(rule, view))
                    self._rules[rule.key] = renewed
                    changes.append(Change("renewed", renewed))
                case End(rule, why):
                    changes += self._end(rule.cause, rule.source, why)
                case Hold(source, until):
                    self._manual.held_until[source] = until
                case Rest(source, until, whole_site=True):
                    self._automatic.ungated[source.site] = until
                case Rest(source, until):
                    self._automatic.rested[source] = until
        self._store(changes, view.now)
        return changes

    def _make(self, rule: Decision, view: View) -> list[Change]:
        old, changes = self._rules.get(rule.key), []
        if rule.automatic:
            if view.exemptions.reason(rule.source, rule.action):
                return []
            if cheapest := self._cheapest_at_the_cap(rule.source, view):
                if _cost(cheapest, view) >= _cost(rule.source, view):
                    return []
                for cause in AUTOMATIC:
                    changes += self._end(cause, cheapest, "it made way for a costlier source")
            if old is not None and old.action == rule.action:
                rule = replace(rule, created=old.created, expires=old.expires)
            elif rule.expires is None:
                rule = replace(rule, expires=self._new_term(rule, view))
        if rule != old:
            self._rules[rule.key] = rule
            changes.append(Change("changed" if old else "made", rule, before=old))
        return changes

    def _end(self, cause: Cause, source: Source, why: str) -> list[Change]:
        rule = self._rules.pop((cause, source), None)
        return [Change("ended", rule, why)] if rule else []

    def _new_term(self, rule: Decision, view: View) -> float:
        """When a term that begins now ends. Each is twice as long as the last."""
        if rule.people or rule.cause == "overload":  # its rate is soon wrong if the daemon stops
            return view.now + tuning.TUNED_TERM_SECONDS
        source, offences = rule.source, self._automatic.offences
        terms, latest = offences.pop(source, (0, 0))
        terms = terms if latest > view.now - tuning.REPEATS_KEPT_SECONDS else 0
        offences[source] = Offences(terms + 1, view.now)
        if len(offences) > MAX_RULES:
            del offences[next(iter(offences))]
        repeat: int = min(2 ** min(terms, tuning.LONGEST_REPEAT), tuning.LONGEST_REPEAT)
        return view.now + min(view.settings.rules.duration * repeat, tuning.LONGEST_RULE_SECONDS)

    def _cheapest_at_the_cap(self, newcomer: Source, view: View) -> Source | None:
        ruled = {source for cause, source in self._rules if cause in AUTOMATIC}
        if newcomer in ruled or len(ruled) < view.settings.rules.max_count:
            return None
        return min(sorted(ruled), key=lambda source: _cost(source, view))

    def _store(self, changes: list[Change], now: float) -> None:
        manual, automatic, rules = self._manual, self._automatic, self._rules.values()
        manual.rules = [rule for rule in rules if rule.cause == "manual"]
        automatic.rules = [rule for rule in rules if rule.automatic]
        self._configured = [rule for rule in rules if rule.cause == "config"]
        for change in changes:
            if change.what != "renewed" and change.rule.has_rate and not change.rule.people:
                automatic.changed_at[change.rule.cause] = now
        manual.held_until = {s: until for s, until in manual.held_until.items() if until > now}
        automatic.rested = {s: until for s, until in automatic.rested.items() if until > now}
        oldest = now - tuning.REPEATS_KEPT_SECONDS
        automatic.offences = {s: o for s, o in automatic.offences.items() if o.latest > oldest}
        self.publish()


def _in_force(rules: Sequence[Decision]) -> dict[Source, Decision]:
    """The operator's word on a source wins. Without one, the strictest terms of any cause do."""
    chosen: dict[Source, Decision] = {}
    for rule in sorted(rules, key=lambda rule: get_args(Cause).index(rule.cause)):
        other = chosen.get(rule.source)
        if other is None or not rule.automatic:
            chosen[rule.source] = rule
        else:
            chosen[rule.source] = replace(
                min(other, rule, key=lambda each: (each.precedence, each.per_minute)),
                pages_only=rule.pages_only and other.pages_only,
                on_site=rule.on_site if rule.on_site == other.on_site else "",
            )
    return chosen


def _cost(source: Source, view: View) -> float:
    account = view.counts.ledger.of(source)
    if account is None:
        return inf if source.kind != "crawler" else 0  # a flood that has only now been found
    usage = account.usage(view.end + 1, 60)
    return usage.pages * view.counts.page_cost.each(usage) + usage.bytes / _BYTES_PER_CPU_SECOND
