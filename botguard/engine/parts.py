"""The engine's parts, joined up, and which of them are saved when."""

from collections.abc import Mapping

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
from botguard.model.bots import Directory
from botguard.model.rules import Source
from botguard.model.status import Pressure
from botguard.model.text import MINUTE
from botguard.settings.schema import Settings

_WORST_FIRST: tuple[Pressure, ...] = ("critical", "draining", "calm")


class Parts:
    def __init__(self, settings: Settings, directory: Directory, saved: Mapping[str, str]) -> None:
        self.traffic = traffic = Traffic(settings, directory)
        self.meter = Meter()
        self.cost = PageCost(settings.pages.cpu_seconds)
        price = settings.network.egress_price_per_gb
        self.attribution = Attribution(traffic.ledger, self.meter, self.cost, price)

        self.incidents = incidents = Incidents(settings.alerts)
        enforcing = settings.mode == "enforce"
        self.notices = notices = Notices(incidents, self.attribution, traffic.ledger, enforcing)
        self.health = Health(incidents)

        protections = Protections(settings, directory, traffic)
        self.book = book = Rulebook(settings.rules, protections, self._cost_of)
        self.limits = FixedLimits(settings.limits, traffic, book)
        self.upkeep = Upkeep(settings, traffic, book, protections, self.limits, notices)
        self.commands = Commands(settings, directory, traffic, book, incidents)
        self.enforcement = Enforcement(book, traffic)

        self.cpu = CpuWatch(settings.credits, traffic, book, self.meter, self.cost, notices)
        self.network = NetworkWatch(settings.network, traffic.ledger, book, notices)
        self.drops = Drops(incidents)

        self._records = Records(
            {
                "lines": self.health,
                "rules": book,
                "limits": self.limits,
                "incidents": incidents,
                "addresses": traffic.addresses,
                "cpu": self.cpu,
                "network": self.network,
                "visitors": traffic.visitors,
                "claims": traffic.claims,
            },
            traffic.ledger,
        )
        self._records.load(saved, directory)
        book.set_critical("cpu", self.cpu.pressure.level == "critical", 0)
        book.set_critical("bandwidth", self.network.buckets["outbound"].level == "critical", 0)

    def save(self, now: float, everything: bool) -> dict[str, str | None]:
        alerts, each_slot, each_quarter = self.incidents.version, now // SLOT, now // (15 * MINUTE)
        marks = {
            "lines": (self.health.lines, alerts),
            "rules": self.book.version,
            "limits": self.book.version,
            "incidents": alerts,
            "addresses": self.traffic.addresses.version,
            "cpu": (each_slot, alerts, self.cpu.balance.measured),
            "network": (each_slot, alerts),
            "visitors": each_quarter,
            "claims": each_quarter,
        }
        return self._records.changes(marks, everything)

    @property
    def pressure(self) -> Pressure:
        levels = [self.cpu.pressure.level, *(b.level for b in self.network.buckets.values())]
        return min(levels, key=_WORST_FIRST.index)

    def _cost_of(self, source: Source, now: float) -> float:
        account = self.traffic.ledger.accounts.get(source)
        if account is None:
            return 0
        usage = account.usage(int(now // MINUTE) + 1, 60)
        return usage.pages * self.cost.each(usage) + usage.bytes / 1e7
