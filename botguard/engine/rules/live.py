"""Which rules nginx has, and which of those the log shows to be refusing nothing."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from math import inf
from typing import NamedTuple

from botguard.engine.matching import Matcher
from botguard.engine.observe.sample import Row, Stream
from botguard.model.clock import Time
from botguard.model.events import Applied
from botguard.model.requests import REFUSALS
from botguard.model.rules import ACTIONS, Action, Decision, burst_for
from botguard.model.sources import Source

_MINUTES = 10  # that a rule is judged over
_SETTLES_SECONDS = 3  # old workers finish their requests
_STRAY_PAGES = 50  # served past a rule, which prove nothing
# A redirect may come from a server block that has no need of rules.
_NOT_SERVED = frozenset((*REFUSALS, *range(300, 400)))


class LiveRule(NamedTuple):
    source: Source
    action: Action
    per_minute: int
    since: Time


@dataclass
class InNginx:
    """As of the last answer from it."""

    rules: list[LiveRule] = field(default_factory=list)
    shedding: bool = False
    unguarded: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.index()

    def index(self) -> None:
        self._since = {rule[:3]: rule.since for rule in self.rules}

    def since(self, rule: Decision) -> float | None:
        """None unless nginx has the rule, at this rate."""
        return self._since.get((rule.source, rule.action, rule.per_minute))

    def update(self, sent: Iterable[Decision], result: Applied, now: float) -> None:
        if result.error and not result.live:  # the rules in nginx are as they were
            return
        # An error beside `live` means that some were left out, so no new one is taken for granted.
        times = ((rule, self.since(rule) or (0 if result.error else now)) for rule in sent)
        self.rules = [
            LiveRule(rule.source, rule.action, rule.per_minute, since)
            for rule, since in times
            if since and result.live
        ]
        self.shedding, self.unguarded = result.shedding, result.unguarded
        self.index()


class _Minute(NamedTuple):
    # Pages by source, and by crawler if the rule is on a category.
    served: Counter[tuple[Source, str]]
    refused: list[Row]  # matched to their rules only if one is in doubt
    rules: dict[Source, LiveRule]  # as nginx had them


class Leak(NamedTuple):
    rule: LiveRule
    served: float


class LeakFinder:
    """It goes by what nginx has, so a change of rate neither hides a leak nor fakes one."""

    def __init__(self, nginx: InNginx) -> None:
        self._nginx = nginx
        self._minutes: deque[_Minute] = deque(maxlen=_MINUTES)
        self._read_until = 0.0
        self.leaks: dict[Source, Leak] = {}

    def forget(self) -> None:
        self._minutes.clear()
        self.leaks.clear()

    def on_minute(self, pages: Stream, matcher: Matcher, now: float) -> None:
        since, self._read_until = min(self._read_until, now), now - _SETTLES_SECONDS
        rows = [row for row in pages.since(since) if row.request.time < self._read_until]
        passed = [row for row in rows if row.request.status not in _NOT_SERVED]
        refused = [row for row in rows if row.request.status in REFUSALS]
        before = self._minutes[-1].rules if self._minutes else {}
        rules = {rule.source: _continued(rule, before) for rule in self._nginx.rules}
        self._minutes.append(minute := _Minute(Counter(), refused, rules))
        for source, row in self._met(passed, matcher):
            crawler = row.bot.name if row.bot and source.kind == "category" else ""
            minute.served[source, crawler] += round(row.weight)
        if (over := self._over_their_rates()) or self.leaks:
            self._judge(over, matcher)

    def _over_their_rates(self) -> list[Leak]:
        rules, served = self._minutes[-1].rules, Counter[tuple[Source, str]]()
        for minute in self._minutes:
            for key, count in minute.served.items():
                if key[0] in rules and rules[key[0]].since == minute.rules[key[0]].since:
                    served[key] += count
        return [
            Leak(rules[source], count)
            for (source, _), count in served.items()
            if count > _STRAY_PAGES + self._allowed(rules[source])
        ]

    def _allowed(self, rule: LiveRule) -> float:
        action = ACTIONS[rule.action]
        # Passing is no fault, and most logs do not show who has a pass.
        if rule.source.trait == "no-pass" or (action.gates and not self._nginx.unguarded):
            return inf
        if action.gates or not action.has_rate:
            return 0
        rate = max(minute.rules.get(rule.source, rule).per_minute for minute in self._minutes)
        # Twice the rate, since impostors, or those who look signed in, have a bucket of their own.
        return 2 * (len(self._minutes) * rate + burst_for(rate))

    def _judge(self, over: list[Leak], matcher: Matcher) -> None:
        refused = Counter[Source]()
        for source, row in self._met(chain(*(each.refused for each in self._minutes)), matcher):
            refused[source] += round(row.weight)
        # Once found, a leak stays until the rule is seen to refuse, or has gone.
        self.leaks = {
            source: leak
            for source, leak in self.leaks.items()
            if not refused[source] and source in self._minutes[-1].rules
        }
        for rule, served in over:
            stopped = refused[rule.source]
            by_design = self._nginx.shedding and stopped >= served / 3
            if not (stopped if ACTIONS[rule.action].gates else by_design):
                self.leaks[rule.source] = Leak(rule, served)

    def _met(self, rows: Iterable[Row], matcher: Matcher) -> Iterator[tuple[Source, Row]]:
        """Those that came under a rule once nginx had it."""
        for row in rows:
            rule = matcher.match(row.request)
            live = self._minutes[-1].rules.get(rule.subject) if rule else None
            if live and row.request.time >= live.since + _SETTLES_SECONDS:
                yield live.source, row


def _continued(rule: LiveRule, before: dict[Source, LiveRule]) -> LiveRule:
    """At a new rate it is still the same rule."""
    earlier = before.get(rule.source, rule)
    return rule._replace(since=earlier.since) if earlier.action == rule.action else rule
