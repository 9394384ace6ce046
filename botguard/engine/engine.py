"""The engine: what happens on each event, and in what order."""

from collections.abc import Mapping

from botguard.engine import status
from botguard.engine.cpu.history import SLOT
from botguard.engine.cpu.page_cost import PageCost
from botguard.engine.cpu.watch import CpuWatch
from botguard.engine.meter import Meter
from botguard.engine.network.drops import Drops
from botguard.engine.network.watch import NetworkWatch
from botguard.engine.records import Records
from botguard.engine.rules.book import Rulebook
from botguard.engine.rules.commands import Commands
from botguard.engine.rules.enforcement import Enforcement
from botguard.engine.rules.limits import FixedLimits
from botguard.engine.rules.protections import Protections
from botguard.engine.rules.upkeep import Upkeep
from botguard.engine.telling.attribution import Attribution
from botguard.engine.telling.health import Health
from botguard.engine.telling.incidents import Incidents
from botguard.engine.telling.notices import Notices
from botguard.engine.traffic.counting import Traffic
from botguard.model import events
from botguard.model.bots import Directory
from botguard.model.effects import Effect
from botguard.model.rules import Source
from botguard.model.status import EngineStatus, Pressure
from botguard.model.text import HOUR, MINUTE, iso, printable
from botguard.settings.schema import Settings

_WORST_FIRST: tuple[Pressure, ...] = ("critical", "draining", "calm")
_BACKLOG = 90  # seconds: an older line was not written since the last sample


class Engine:
    def __init__(
        self, settings: Settings, directory: Directory, name: str, saved: Mapping[str, str]
    ) -> None:
        """`name` is what alerts call the host. `saved` is every record that `save` has given."""
        self.now = 0.0
        self._name = printable(name, 60)
        self._minute = 0
        self._backlog = False
        self._lines_checked = 0

        self.traffic = traffic = Traffic(settings, directory)
        self.protections = Protections(settings, directory, traffic)
        self.book = book = Rulebook(settings.rules, self.protections, self._cost_of)
        self.enforcement = Enforcement(book, traffic)
        self._meter = Meter()
        self._cost = PageCost(settings.pages.cpu_seconds)
        self._attribution = attribution = Attribution(
            traffic.ledger, self._meter, self._cost, settings.network.egress_price_per_gb
        )
        self._incidents = incidents = Incidents(settings.alerts)
        self._notices = Notices(incidents, attribution, traffic.ledger, settings.mode == "enforce")
        self._health = Health(incidents)
        self._drops = Drops(incidents)
        self._limits = FixedLimits(settings.limits, traffic, book)
        self._cpu = CpuWatch(
            settings.credits, traffic, book, self._meter, self._cost, self._notices
        )
        self._network = NetworkWatch(settings.network, traffic.ledger, book, self._notices)
        self._upkeep = Upkeep(
            settings, traffic, book, self.protections, self._limits, self._notices
        )
        self._commands = Commands(settings, directory, traffic, book, incidents)
        self._records = Records(
            {
                "lines": self._health,
                "rules": book,
                "limits": self._limits,
                "incidents": incidents,
                "addresses": traffic.addresses,
                "cpu": self._cpu,
                "network": self._network,
                "visitors": traffic.visitors,
                "claims": traffic.claims,
            },
            traffic.ledger,
        )
        self._records.load(saved, directory)
        self.protections.critical.update(self._critical_causes())

    def handle(self, event: events.Event) -> list[Effect]:
        effects: list[Effect] = []
        match event:
            case events.Tick():
                self._tick(event.now)
            case events.Lines():
                self._read(event)
                effects += self.traffic.claims.take_questions()
            case events.HostSample():
                self._sample(event)
            case events.Command():
                effects.append(self._commands.carry_out(event, self.now))
                self.enforcement.hurry()
            case events.Trouble():
                self._health.trouble(event, self.now)
            case events.Cleared():
                self._health.cleared(event.key, self.now)
            case events.Applied():
                self.enforcement.applied(event, self.now)
                self._health.applied(event, self.now)
            case events.ClockStepped():
                self._step_clock(event.seconds)
            case _:
                self._learn(event)
        self._upkeep.follow_changes(self.now)
        if enforce := self.enforcement.due(self.now):
            effects.append(enforce)
        return effects + self._incidents.take(self.now, self._host)

    def _learn(self, event: events.Event) -> None:
        traffic = self.traffic
        match event:
            case events.CloudWatchPoints():
                if event.network:
                    self._network.measure(event.network, self.now)
                self._cpu.measure(event.credits, self.now)
            case events.Instance():
                self._cpu.balance.identify(event)
                self._network.identify(event)
            case events.Processes():
                self._meter.processes = tuple(
                    events.ProcessLoad(printable(name, 40), cores) for name, cores in event.busiest
                )
            case events.Verified():
                traffic.claims.answer(event.crawler, event.address, event.verdict, self.now)
            case events.PublishedRanges():
                traffic.claims.publish(event.crawlers)
                traffic.addresses.add_cdns(event.cdns)
                self.enforcement.hurry()
            case events.OwnAddresses():
                traffic.addresses.add_own(event.addresses)

    def _tick(self, now: float) -> None:
        started, self.now = self.now, now
        if not started:
            self._upkeep.start(now)
            self._upkeep.follow_changes(now)
        last, self._minute = self._minute, int(now // MINUTE)
        pressed = self._cpu.pressure.level != "calm"
        self._upkeep.expire(now, {"cpu": pressed, "bandwidth": True})
        if last == self._minute:
            return
        self.enforcement.retune(now)
        if started and last * MINUTE // SLOT != now // SLOT:
            self._review(now, hourly=last * MINUTE // HOUR != now // HOUR)

    def _step_clock(self, seconds: float) -> None:
        self.now += seconds
        self.book.shift(seconds)
        self._meter.restart()
        self.enforcement.hurry()
        self._health.clock_stepped(seconds, self.now)

    def _review(self, now: float, hourly: bool) -> None:
        traffic, health = self.traffic, self._health
        self._cpu.review(now)
        self.book.uphold_protections(now)
        health.check_rules(self.enforcement.live_for(11 * MINUTE, now), traffic.ledger, now)
        if health.lines - self._lines_checked >= 200 or hourly:
            lines, self._lines_checked = health.lines - self._lines_checked, health.lines
            if advice := traffic.fronts.advice(lines):
                health.trouble(advice, now)
        if hourly:
            traffic.ledger.forget_idle(now)
            traffic.visitors.forget_old(now)
            self.book.forget_old(now)

    def _read(self, lines: events.Lines) -> None:
        requests = self._health.read(lines, self.now)
        if requests and requests[0].time < self.now - _BACKLOG:
            self._backlog = True
        for account in self.traffic.count(requests):
            self._upkeep.meet(account, self.now)
            if rule := self._limits.check(account, self.now):
                self._notices.limit_crossed(rule, self.now)

    def _sample(self, sample: events.HostSample) -> None:
        interval = self._meter.read(sample)
        self._cpu.observe(interval, self._backlog)
        self._backlog = False
        if interval is not None:
            self._network.observe(interval, self.now)
            if interval.exceeded:
                self._drops.observe(interval, self.now)

    def _cost_of(self, source: Source) -> float:
        account = self.traffic.ledger.accounts.get(source)
        if account is None:
            return 0
        usage = account.usage(int(self.now // MINUTE) + 1, 60)
        return usage.pages * self._cost.each(usage) + usage.bytes / 1e7

    def _critical_causes(self) -> list[str]:
        levels = {
            "cpu": self._cpu.pressure.level,
            "bandwidth": self._network.buckets["outbound"].level,
        }
        return [cause for cause, level in levels.items() if level == "critical"]

    @property
    def _host(self) -> str:
        kind = self._cpu.balance.type
        return f"{self._name} ({kind.name})" if kind else self._name

    @property
    def pressure(self) -> Pressure:
        levels = [self._cpu.pressure.level, *(b.level for b in self._network.buckets.values())]
        return min(levels, key=_WORST_FIRST.index)

    def save(self, everything: bool = False) -> dict[str, str | None]:
        """Records changed since the last call, as ASCII JSON by key; None deletes one.

        Bulky evidence is given only now and then, unless `everything` asks for it.
        """
        traffic, alerts = self.traffic, self._incidents.version
        each_slot, each_quarter = self.now // SLOT, self.now // (15 * MINUTE)
        marks = {
            "lines": (self._health.lines, alerts),
            "rules": self.book.version,
            "limits": self.book.version,
            "incidents": alerts,
            "addresses": traffic.addresses.version,
            "cpu": (each_slot, alerts, self._cpu.balance.measured),
            "network": (each_slot, alerts),
            "visitors": each_quarter,
            "claims": each_quarter,
        }
        return self._records.changes(marks, everything)

    def status(self) -> EngineStatus:
        now, incidents, meter = self.now, self._incidents, self._meter
        seconds, cpu_seconds, _ = meter.lately(now - SLOT)
        inbound, outbound = self._network.buckets.values()
        costs = status.costliest(self._attribution.costs(now, 60))
        kind = self._cpu.balance.type
        return {
            "time": iso(now),
            "name": self._name,
            "instance_type": kind.name if kind else None,
            "lines": self._health.lines,
            "unparsed": self._health.unparsed,
            "pressure": self.pressure,
            "cpu_percent": round(100 * cpu_seconds / seconds / meter.vcpus, 1) if seconds else None,
            "cpu_seconds_per_page": round(self._cost.per_page, 4),
            "page_cost_learned": self._cost.learned,
            "credits": status.credit_status(self._cpu, now),
            "network": {
                "inbound": status.bucket_status(inbound),
                "outbound": status.bucket_status(outbound),
            }
            if outbound.until
            else None,
            "sources": [status.source_status(cost, self._attribution) for cost in costs],
            "processes": [{"name": p.name, "cores": round(p.cores, 3)} for p in meter.processes],
            "rules": [status.rule_status(rule) for rule in self.book.in_force().values()],
            "incidents": [
                status.incident_status(incident)
                for incident in (*incidents.open.values(), *incidents.closed)
                if not incident.journal_only
            ],
            "problems": [
                incident.title
                for incident in incidents.open.values()
                if incident.topic == "guard" and not incident.journal_only
            ],
            "silenced_until": iso(incidents.silenced_until) if incidents.silenced_until else None,
        }
