"""Running requests through the engine on their own time, with its rules applied to later ones."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from math import inf, nextafter
from operator import attrgetter, itemgetter

from botguard.engine.engine import Engine
from botguard.engine.state.sections import EngineState
from botguard.logs.merge import Entry
from botguard.model.bots import Directory
from botguard.model.effects import Alert, Enforce
from botguard.model.events import SAMPLE_SECONDS, Applied, Event, Lines, Tick
from botguard.model.replay import PEOPLE, Passes, Replayed, RulePeriod, Service
from botguard.model.rule_text import rule_terms
from botguard.model.rules import Decision, Rule, RuleSet
from botguard.model.sources import Source
from botguard.model.status import rule_status
from botguard.model.text import DAY, HOUR
from botguard.replay.backend import Prices
from botguard.replay.host import ModelledHost
from botguard.replay.nginx import SimulatedNginx
from botguard.replay.site import Met, Site
from botguard.replay.verdict import judge
from botguard.replay.visitors import Asked, Visitors
from botguard.settings.schema import Settings

# The daemon reads once a second. Sparse logs are taken in longer strides, of about this many lines,
# and the host is sampled less often while the log is quiet. A busy site gets the daemon's pace.
_STRIDE_LINES = 50
_SAMPLE_SECONDS, _QUIET_SAMPLE_SECONDS = 60, 300
_LONGEST_SILENCE = 2 * DAY  # by then the balance has settled, and the rest of a gap is skipped
_RELOAD_SECONDS = 2
_time, _cost, _size = itemgetter(0), itemgetter(3), attrgetter("size")


class Replay:
    def __init__(
        self,
        settings: Settings,
        directory: Directory,
        host: ModelledHost | None,
        on_rule: Callable[[Met, Entry], None] | None = None,
        passes: Passes = "guess",
    ) -> None:
        settings = settings.model_copy(update={"mode": "enforce"})
        self.engine = Engine(settings, directory, settings.name or "replay", EngineState())
        self.result = Replayed(host=host.model if host else None, passes=passes)
        self.out_of_order = 0
        self.nginx = SimulatedNginx(settings, directory)
        is_guess = host is not None and "cpu_per_page" in host.model.defaults
        prices = Prices(host.model.cpu_per_page if host else 0, is_guess)
        self.visitors = Visitors(settings.pages.targets(), prices, passes)
        self.guarded = Site(self.nginx, host.guarded.backend if host else None)
        self.unguarded = Site(None, host.unguarded.backend if host else None)
        self.guarded.on_rule = self._count
        self._host, self._on_rule = host, on_rule
        self._now = self._next_sample = self._heard_at = 0.0
        self._sent = self._lines = 0
        self._agenda: list[tuple[float, Callable[[], None]]] = []
        self._periods: dict[Source, RulePeriod] = {}  # the latest of each source

    def at(self, time: float, action: Callable[[], None]) -> None:
        insort(self._agenda, (time, action), key=_time)

    def run(self, chunks: Iterable[list[Entry]]) -> Replayed:
        """Each chunk is in time order, and should begin where the one before it ended."""
        for asked in self.visitors.follow(chunks):
            self._take(asked)
        return self._finish()

    def _finish(self) -> Replayed:
        result = self.result
        while not (self.guarded.is_done and self.unguarded.is_done):
            self._advance(self._next_sample)
        result.refused = sum(period.refused for period in result.rules)
        result.with_guard, result.without_guard = (
            Service(site.visits(PEOPLE, self.visitors.visits[PEOPLE]), site.failed_pages)
            for site in (self.guarded, self.unguarded)
        )
        if self._host and self._host.guarded.curve.points:
            result.guarded, result.unguarded = self._host.guarded.curve, self._host.unguarded.curve
            result.max_balance = self._host.model.type.max_balance
        if self._host:
            result.verdict, result.risks = judge(self._host, result)
        return result

    def _take(self, asked: list[Asked]) -> None:
        if not self._now:
            self._start(_time(asked[0]))
        self.result.requests += len(asked)
        self.result.end = max(self.result.end, _time(asked[-1]))
        self.out_of_order += bisect_left(asked, self._now - HOUR, key=_time)
        self.guarded.coming += asked
        self.unguarded.coming += filter(_cost, asked) if self._host else ()
        self._advance(_time(asked[-1]))

    def _start(self, time: float) -> None:
        self.result.start = time
        self._now = self._heard_at = time // _SAMPLE_SECONDS * _SAMPLE_SECONDS
        self._next_sample = self._now + _SAMPLE_SECONDS
        self.tell(Tick(self._now))
        for event in self._host.start(self._now) if self._host else ():
            self.tell(event)

    def _advance(self, time: float) -> None:
        """Let everything before this time happen, in rounds as the daemon makes them."""
        site, agenda = self.guarded, self._agenda
        while self._now < time:
            while agenda and _time(agenda[0]) <= self._now:
                agenda.pop(0)[1]()
            until = min(time, self._next_sample, _time(agenda[0]) if agenda else inf)
            if site.busy_until > self._now:
                until = min(until, self._now // 1 + 1)
            elif len(site.coming) > _STRIDE_LINES:
                stride = max(_time(site.coming[0]), _time(site.coming[_STRIDE_LINES]))
                until = min(until, nextafter(stride, inf))
            self._now = max(self._now, site.run(until))
            self._read()
            if self._now >= self._next_sample:
                self._sample()
            if site.busy_until > self._now:
                self._next_sample = min(self._next_sample, self._next(SAMPLE_SECONDS))

    def _next(self, period: int) -> float:
        return (self._now // period + 1) * period

    def _read(self) -> None:
        self.tell(Tick(self._now))
        if lines := self.guarded.log.copy():
            self.guarded.log.clear()
            self._sent += sum(map(_size, lines))
            self._lines, self._heard_at = self._lines + len(lines), self._now
            self.tell(Lines("", lines))

    def _sample(self) -> None:
        self.unguarded.run(self._now)
        for event in self._host.sample(self._now, self._sent) if self._host else ():
            self.tell(event)
        quiet = False
        if self._now % _QUIET_SAMPLE_SECONDS == 0:
            quiet, self._lines = self._lines < 2 * _STRIDE_LINES, 0
        self._next_sample = self._next(_QUIET_SAMPLE_SECONDS if quiet else _SAMPLE_SECONDS)
        if self._now > self._heard_at + _LONGEST_SILENCE and self.guarded.coming:
            resumes = _time(self.guarded.coming[0]) // _SAMPLE_SECONDS * _SAMPLE_SECONDS
            self._next_sample = max(self._next_sample, resumes)

    def _count(self, rule: Rule, met: Met, entry: Entry) -> None:
        self._periods[rule.source].refused += met not in ("passed", "waited")
        if self._on_rule:
            self._on_rule(met, entry)

    def tell(self, event: Event) -> None:
        for effect in self.engine.handle(event):
            if isinstance(effect, Enforce):
                load = partial(self.enforce, effect.rules, effect.decisions)
                # The operator's own rules were there before the log began.
                self.at(self._now + _RELOAD_SECONDS if self._sent else 0, load)
            elif isinstance(effect, Alert) and not effect.journal_only:
                self.result.alerts.append(effect)

    def enforce(self, rule_set: RuleSet, decisions: Mapping[Source, Decision]) -> None:
        self.nginx.load(rule_set)
        self.tell(Applied())
        if len(rule_set.rules) >= len(self.result.fullest.rules):
            self.result.fullest = rule_set
        before = {source: each for source, each in self._periods.items() if each.end is None}
        for rule in (rule for rule in rule_set.rules if rule.action != "allow"):
            decision = decisions[rule.subject]
            status, period = rule_status(decision, live=True), before.get(rule.source)
            if period and all(
                period.rule[k] == status[k] for k in ("action", "per_minute", "shared")
            ):
                period.rule = status
                del before[rule.source]
            else:
                period = RulePeriod(status, rule.subject.label(), rule_terms(decision), self._now)
                self.result.rules.append(period)
            self._periods[rule.source] = period
        for period in before.values():
            period.end = self._now
