"""When the operator hears about the CPU, and what each alert holds."""

from botguard.engine.cpu import wording
from botguard.engine.cpu.balance import Balance
from botguard.engine.cpu.pressure import CpuPressure
from botguard.engine.meter import Meter
from botguard.engine.rules.book import Rulebook
from botguard.engine.telling.incidents import Incident
from botguard.engine.telling.notices import Notices
from botguard.model.effects import Severity
from botguard.model.rules import Rule
from botguard.model.text import MINUTE, duration

_INCIDENT = "cpu"


class CpuAlerts:
    def __init__(
        self,
        balance: Balance,
        pressure: CpuPressure,
        book: Rulebook,
        meter: Meter,
        notices: Notices,
    ) -> None:
        self._balance = balance
        self._pressure = pressure
        self._book = book
        self._rules = book.layers["cpu"]
        self._meter = meter
        self._notices = notices
        self._incidents = notices.incidents
        self._attribution = notices.attribution

    def tell(self, made: list[Rule] | None, now: float) -> None:
        """`made` is the new rules, or None if automated traffic is not the cause."""
        balance, outlook, level = self._balance, self._pressure.outlook, self._pressure.level
        known = self._incidents.open.get(_INCIDENT)
        if level == "calm":
            if known:
                standing = wording.standing(balance, outlook, now)
                text = f"{standing} It lasted {duration(now - known.opened)}.".strip()
                self._incidents.resolve(
                    _INCIDENT, f"Resolved: {wording.all_clear(balance)}", text, now
                )
            return
        critical = level == "critical"
        stage = 2 * critical + wording.is_spent(balance)
        title = wording.headline(balance, outlook, self._meter.vcpus or 1)
        if known and stage <= known.stage:
            text = known.text
            if self._rules and outlook.hours_to_empty is None and not critical:
                title = "Rules are keeping the CPU within its budget"
            self._notices.joined(made or [], now)
        else:
            text = self._describe(made is not None, now)
        severity: Severity = "critical" if critical else "warning"
        self._incidents.report(_INCIDENT, Incident("host", severity, title, text, now, stage))

    def _describe(self, explained: bool, now: float) -> str:
        balance, outlook, in_force = self._balance, self._pressure.outlook, self._book.in_force()
        causes = self._notices.causes([in_force[source] for source in self._rules], now)
        if not explained:
            causes = self._why_nobody_is_throttled(now) + causes
        elif not causes:
            costs = self._attribution.costs(now, 20)[:2]
            causes = [*map(self._attribution.line, costs), "No new rule is needed yet."]
        busiest = self._attribution.busiest(1 if explained else 3)
        lines = (
            f"{wording.standing(balance, outlook, now)} {busiest}".strip(),
            wording.consequence(balance, outlook),
            *causes,
        )
        return "\n".join(filter(None, lines))

    def _why_nobody_is_throttled(self, now: float) -> list[str]:
        costs = self._attribution.costs(now, 20)
        if sum(cost.cpu_per_hour for cost in costs) / MINUTE < self._pressure.deficit / 2:
            return ["Web traffic does not explain this, so nobody is throttled for it."]
        return [
            *(self._attribution.line(cost) for cost in costs[:2] if (cost.cpu_share or 0) >= 0.1),
            "This looks like people, or is protected or hidden by a proxy, so nobody is throttled.",
        ]

    def hint_at_size(self, ordinary: float, now: float) -> bool:
        """`ordinary` is the lasting load without crawlers. Returns whether a hint was due."""
        balance = self._balance
        if balance.type is None or balance.net is None or balance.net > 0.9 * balance.cap:
            return False
        if ordinary <= 1.05 * balance.earned:
            return False
        title = "This instance is too small for its ordinary load"
        text = wording.sizing_hint(balance.type, ordinary)
        self._incidents.mention("size", Incident("host", "info", title, text, now))
        return True
