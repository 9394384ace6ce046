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
from botguard.model.rules import Action, Rule, burst_for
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

    def since(self, rule: Rule) -> float | None:
        """None unless nginx has the rule, at this rate."""
        return self._since.get((rule.subject, rule.action, rule.per_minute))

    def update(self, sent: Iterable[Rule], result: Applied, now: float) -> None:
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
    served: dict[tuple[Rule, str], int]  # by rule, and by crawler if it is on a category
    refused: list[Row]  # matched to their rules only if one is in doubt


class Leak(NamedTuple):
    rule: Rule
    served: float


class LeakFinder:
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
        minute = _Minute({}, [row for row in rows if row.request.status in REFUSALS])
        for rule, row in self._met(passed, matcher):
            key = rule, row.bot.name if row.bot and rule.source.kind == "category" else ""
            minute.served[key] = minute.served.get(key, 0) + round(row.weight)
        self._minutes.append(minute)
        if (over := self._over_their_rates()) or self.leaks:
            self._judge(over, matcher)

    def _over_their_rates(self) -> list[Leak]:
        if sum(sum(minute.served.values()) for minute in self._minutes) <= _STRAY_PAGES:
            return []
        served = sum((Counter(minute.served) for minute in self._minutes), Counter())
        return [
            Leak(rule, count)
            for (rule, _), count in served.items()
            if count > _STRAY_PAGES + self._allowed(rule) and self._nginx.since(rule)
        ]

    def _allowed(self, rule: Rule) -> float:
        if rule.action == "challenge" and not self._nginx.unguarded:  # passing it is no fault
            return inf
        # Twice the rate, since impostors, or those who look signed in, have a bucket of their own.
        allowed = 2 * (len(self._minutes) * rule.per_minute + burst_for(rule.per_minute))
        return allowed * (rule.action == "throttle")

    def _judge(self, over: list[Leak], matcher: Matcher) -> None:
        refused = Counter[Source]()
        for rule, row in self._met(chain(*(each.refused for each in self._minutes)), matcher):
            refused[rule.subject] += round(row.weight)
        # Once found, a leak stays until the rule is seen to refuse, or has gone.
        self.leaks = {
            source: leak
            for source, leak in self.leaks.items()
            if not refused[source] and any(source == rule.source for rule in self._nginx.rules)
        }
        for rule, served in over:
            stopped = refused[rule.subject]
            by_design = self._nginx.shedding and stopped >= served / 3
            if not (stopped if rule.action == "challenge" else by_design):
                self.leaks[rule.subject] = Leak(rule, served)

    def _met(self, rows: Iterable[Row], matcher: Matcher) -> Iterator[tuple[Rule, Row]]:
        """Those that came under a rule once nginx had it."""
        live: dict[int, float | None] = {}
        for row in rows:
            if rule := matcher.match(row.request):
                if id(rule) not in live:
                    live[id(rule)] = self._nginx.since(rule)
                if (since := live[id(rule)]) and row.request.time >= since + _SETTLES_SECONDS:
                    yield rule, row
