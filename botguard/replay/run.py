"""Running requests through the engine on their own time, with its rules applied to later ones."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter, itemgetter

from botguard.engine.engine import Engine
from botguard.engine.state.sections import EngineState
from botguard.logs.merge import Entry
from botguard.model.bots import Directory
from botguard.model.effects import Alert, Enforce
from botguard.model.events import Applied, Event, Lines, Tick
from botguard.model.replay import Replayed, RulePeriod
from botguard.model.requests import Request
from botguard.model.rule_text import rule_terms
from botguard.model.rules import Decision, Rule, RuleSet
from botguard.model.sources import Source
from botguard.model.status import rule_status
from botguard.model.text import DAY, HOUR
from botguard.replay.host import ModelledHost
from botguard.replay.nginx import SimulatedNginx
from botguard.replay.verdict import judge
from botguard.replay.visitors import Visitors
from botguard.settings.schema import Settings

# The daemon reads once a second. Sparse logs are taken in longer strides, of about this many lines,
# and the host is sampled less often while the log is quiet.
_STRIDE_LINES = 50
_SAMPLE_SECONDS, _QUIET_SAMPLE_SECONDS = 60, 300
_LONGEST_SILENCE = 2 * DAY  # by then the balance has settled, and the rest of a gap is skipped
_time, _request, _size = itemgetter(0), itemgetter(1), attrgetter("size")


class Replay:
    def __init__(
        self,
        settings: Settings,
        directory: Directory,
        host: ModelledHost | None,
        on_refusal: Callable[[Rule, Entry], None] | None = None,
        visitors: Visitors | None = None,
    ) -> None:
        settings = settings.model_copy(update={"mode": "enforce"})
        self.engine = Engine(settings, directory, settings.name or "replay", EngineState())
        self.result = Replayed(host=host.model if host else None)
        self.out_of_order = 0
        self.nginx = SimulatedNginx(settings, directory, visitors)
        self._host = host
        self._on_refusal = on_refusal
        self._now = self._next_sample = 0.0
        self._unread: list[Request] = []
        self._sent = self._lines = self._lines_then = 0
        self._periods: dict[Source, RulePeriod] = {}

    def run(self, chunks: Iterable[list[Entry]]) -> Replayed:
        """Each chunk is in time order, and should begin where the one before it ended."""
        for entries in chunks:
            if entries:
                self._take(entries)
        result = self.result
        if result.requests:
            self._advance(self._next_sample)
            result.refused = sum(period.refused for period in result.rules)
        if self._host and self._host.guarded.curve.points:
            result.guarded, result.unguarded = self._host.guarded.curve, self._host.unguarded.curve
            result.max_balance = self._host.model.type.max_balance
            result.verdict, result.risks = judge(self._host)
        return result

    def _take(self, entries: list[Entry]) -> None:
        if not self._now:
            self._start(_time(entries[0]))
        self.result.requests += len(entries)
        self.result.end = max(self.result.end, _time(entries[-1]))
        self.out_of_order += bisect_left(entries, self._now - HOUR, key=_time)
        start = 0
        while start < len(entries):
            if _time(entries[start]) >= self._next_sample:
                self._advance(_time(entries[start]))
            enough = _time(entries[min(start + _STRIDE_LINES, len(entries) - 1)])
            end = bisect_right(entries, enough, start, key=_time)
            if enough >= self._next_sample:
                end = bisect_left(entries, self._next_sample, start, key=_time)
            self._serve(entries[start:end])
            if len(self._unread) >= _STRIDE_LINES:
                self._read()
            start = end

    def _start(self, time: float) -> None:
        self.result.start = time
        self._now = time // _SAMPLE_SECONDS * _SAMPLE_SECONDS
        self._next_sample = self._now + _SAMPLE_SECONDS
        self.tell(Tick(self._now))
        for event in self._host.start(self._now) if self._host else ():
            self.tell(event)

    def _advance(self, time: float) -> None:
        """Let every sample up to this time happen."""
        silent_since = self._now
        while self._next_sample <= time:
            if self._now > silent_since + _LONGEST_SILENCE:
                self._next_sample = time // _SAMPLE_SECONDS * _SAMPLE_SECONDS
            self._read()
            self._now = self._next_sample
            self.tell(Tick(self._now))
            quiet = False
            if self._now % _QUIET_SAMPLE_SECONDS == 0:
                lines = self._lines
                quiet, self._lines_then = lines - self._lines_then < 2 * _STRIDE_LINES, lines
            self._next_sample += _QUIET_SAMPLE_SECONDS if quiet else _SAMPLE_SECONDS
            if self._host:
                served, saved = self.engine.served_pages, self.nginx.pages_saved
                for event in self._host.sample(self._now, served, saved, self._sent):
                    self.tell(event)

    def _serve(self, entries: list[Entry]) -> None:
        requests = list(map(_request, entries))
        for index, rule in self.nginx.refusals(requests):
            self._periods[rule.source].refused += 1
            if self._on_refusal:
                self._on_refusal(rule, entries[index])
        self._sent += sum(map(_size, requests))
        self._unread += requests

    def _read(self) -> None:
        """One round, as the daemon makes it: the time, then the lines written since the last."""
        if self._unread:
            self._now = max(self._now, self._unread[-1].time)
            self.tell(Tick(self._now))
            self.tell(Lines("", self._unread))
            self._lines += len(self._unread)
            self._unread = []

    def tell(self, event: Event) -> None:
        for effect in self.engine.handle(event):
            if isinstance(effect, Enforce):
                self.enforce(effect.rules, effect.decisions)
                self.tell(Applied())
            elif isinstance(effect, Alert) and not effect.journal_only:
                self.result.alerts.append(effect)

    def enforce(self, rule_set: RuleSet, decisions: Mapping[Source, Decision]) -> None:
        self.nginx.load(rule_set)
        if len(rule_set.rules) >= len(self.result.fullest.rules):
            self.result.fullest = rule_set
        before, self._periods = self._periods, {}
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
