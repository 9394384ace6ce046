"""The engine: what happens on each event, and in what order."""

from collections.abc import Mapping

from botguard.engine.cpu.history import SLOT
from botguard.engine.parts import Parts
from botguard.engine.status import engine_status
from botguard.model import events
from botguard.model.bots import Directory
from botguard.model.effects import Effect
from botguard.model.status import EngineStatus
from botguard.model.text import HOUR, MINUTE, printable
from botguard.settings.schema import Settings

_LATE = 30  # seconds: a line from this long before the last sample is part of a backlog


class Engine:
    def __init__(
        self, settings: Settings, directory: Directory, name: str, saved: Mapping[str, str]
    ) -> None:
        """`name` is what alerts call the host. `saved` is every record that `save` has given."""
        self.parts = Parts(settings, directory, saved)
        self._name = printable(name, 60)
        self._now = self._sampled_at = 0.0
        self._backlog = False

    def handle(self, event: events.Event) -> list[Effect]:
        parts = self.parts
        effects: list[Effect] = []
        match event:
            case events.Tick():
                self._tick(event.now)
            case events.Lines():
                self._read(event)
                effects += parts.traffic.claims.take_questions()
            case events.HostSample():
                self._sample(event)
            case events.Command():
                effects.append(parts.commands.carry_out(event, self._now))
                parts.enforcement.hurry()
            case events.Trouble():
                parts.health.trouble(event, self._now)
            case events.Cleared():
                parts.health.cleared(event.key, self._now)
            case events.Applied():
                parts.enforcement.applied(event, self._now)
                parts.health.applied(event, self._now)
            case events.ClockStepped():
                self._step_clock(event.seconds)
            case _:
                self._learn(event)
        parts.upkeep.follow_changes(self._now)
        if enforce := parts.enforcement.due(self._now):
            effects.append(enforce)
        if parts.incidents.due(self._now):
            kind = parts.cpu.balance.type
            host = f"{self._name} ({kind.name})" if kind else self._name
            effects += parts.incidents.take(self._now, host)
        return effects

    def save(self, everything: bool = False) -> dict[str, str | None]:
        """Records changed since the last call, as ASCII JSON by key; None deletes one.

        Bulky evidence is given only now and then, unless `everything` asks for it.
        """
        return self.parts.save(self._now, everything)

    def status(self) -> EngineStatus:
        return engine_status(self.parts, self._name, self._now)

    def _tick(self, now: float) -> None:
        parts, before, self._now = self.parts, self._now, now
        if not before:
            parts.upkeep.start(now)
        parts.upkeep.expire(now, parts.cpu.pressure.level != "calm")
        if not before or before // MINUTE == now // MINUTE:
            return
        parts.enforcement.retune(now)
        if before // SLOT != now // SLOT:
            self._review(now, hourly=before // HOUR != now // HOUR)

    def _review(self, now: float, hourly: bool) -> None:
        parts, traffic = self.parts, self.parts.traffic
        parts.cpu.review(now)
        parts.book.uphold_protections(now)
        parts.health.check_rules(parts.enforcement.live_for(11 * MINUTE, now), traffic.ledger, now)
        if advice := traffic.fronts.advice(hourly):
            parts.health.trouble(advice, now)
        if hourly:
            traffic.ledger.forget_idle(now)
            traffic.visitors.forget_old(now)
            parts.book.forget_old(now)

    def _read(self, lines: events.Lines) -> None:
        parts, now = self.parts, self._now
        requests = parts.health.read(lines, now)
        if requests and requests[0].time < self._sampled_at - _LATE:
            self._backlog = True
        for account in parts.traffic.count(requests):
            parts.upkeep.meet(account, now)
            if rule := parts.limits.check(account, now):
                parts.notices.limit_crossed(rule, now)

    def _sample(self, sample: events.HostSample) -> None:
        parts = self.parts
        interval = parts.meter.read(sample)
        parts.cpu.observe(interval, self._backlog)
        self._backlog, self._sampled_at = False, sample.time
        if interval is not None:
            parts.network.observe(interval, self._now)
            if interval.exceeded:
                parts.drops.observe(interval, self._now)

    def _step_clock(self, seconds: float) -> None:
        """Everything keeps its age, so the jump is neither time served nor a burst."""
        parts = self.parts
        self._now += seconds
        for part in (parts.book, parts.limits, parts.traffic.ledger, parts.cpu, parts.network):
            part.shift(seconds)
        parts.meter.restart()
        parts.enforcement.hurry()
        parts.health.clock_stepped(seconds, self._now)

    def _learn(self, event: events.Event) -> None:
        parts, traffic = self.parts, self.parts.traffic
        match event:
            case events.CloudWatchPoints():
                if event.network:
                    parts.network.measure(event.network, self._now)
                parts.cpu.measure(event.credits, self._now)
            case events.Instance():
                parts.cpu.balance.identify(event)
                parts.network.identify(event)
            case events.Processes():
                parts.meter.processes = tuple(
                    events.ProcessLoad(printable(name, 40), cores) for name, cores in event.busiest
                )
            case events.Verified():
                traffic.claims.answer(event.crawler, event.address, event.verdict, self._now)
            case events.PublishedRanges():
                traffic.claims.publish(event.crawlers)
                traffic.addresses.add_cdns(event.cdns)
                parts.enforcement.hurry()
            case events.OwnAddresses():
                traffic.addresses.add_own(event.addresses)
