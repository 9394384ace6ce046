"""The CPU's review, every five minutes: attribute, judge the pressure, act, and tell."""

from collections.abc import Sequence
from typing import Any

from botguard.engine.cpu.alerts import CpuAlerts
from botguard.engine.cpu.balance import Balance
from botguard.engine.cpu.control import CpuControl
from botguard.engine.cpu.history import RECENT, SLOT, SLOTS_PER_HOUR, CpuHistory
from botguard.engine.cpu.loads import Loads
from botguard.engine.cpu.page_cost import PageCost, Step
from botguard.engine.cpu.pressure import CpuPressure
from botguard.engine.cpu.unmasking import Unmasking
from botguard.engine.meter import Interval, Meter
from botguard.engine.rules.book import Rulebook
from botguard.engine.telling.notices import Notices
from botguard.engine.traffic.counting import Traffic
from botguard.model.events import CreditPoint
from botguard.model.rules import Rule
from botguard.model.text import DAY
from botguard.settings.policy import Credits

_HINT_AGAIN = 14 * DAY


class CpuWatch:
    def __init__(
        self,
        settings: Credits,
        traffic: Traffic,
        book: Rulebook,
        meter: Meter,
        cost: PageCost,
        notices: Notices,
    ) -> None:
        self.history = CpuHistory()
        self.balance = Balance(self.history)
        self.pressure = CpuPressure(settings, self.history, self.balance)
        self._loads = Loads(traffic, book, cost)
        self._unmasking = Unmasking(traffic, book, self._loads, self.pressure)
        self._control = CpuControl(traffic.ledger, book, self._loads, self.pressure)
        self._alerts = CpuAlerts(self.balance, self.pressure, book, meter, notices)
        self._traffic = traffic
        self._book = book
        self._meter = meter
        self._cost = cost
        self._served = (0, 0.0)
        self._reviewed = False
        self._watched_since = 0.0  # before this, nothing says how much of the load was crawlers
        self._hinted_at = 0.0

    def observe(self, interval: Interval | None, backlog: bool) -> None:
        """`backlog`: the lines read in this interval were not all written in it."""
        traffic, (pages, seconds) = self._traffic, self._served
        self._served = (traffic.served_pages, traffic.served_seconds)
        if interval is None:
            self._cost.observe(None)
            return
        end, elapsed, cpu_seconds = interval[:3]
        self.history.add(end, elapsed, cpu_seconds)
        self.balance.spend(end, elapsed, cpu_seconds)
        flat_out = self.balance.starved or cpu_seconds > 0.95 * self._meter.vcpus * elapsed
        step = Step(cpu_seconds, traffic.served_pages - pages, traffic.served_seconds - seconds)
        self._cost.observe(None if backlog or flat_out else step, elapsed)

    def measure(self, points: Sequence[CreditPoint], now: float) -> None:
        balance = self.balance
        estimate, first = balance.net or 0, balance.measured is None
        balance.measure(points, now)
        # Points that bear out the estimate can wait for the next review.
        surprising = abs((balance.net or 0) - estimate) > balance.cap / 200
        if points and (first or surprising or not self._reviewed):
            self.review(now)

    def review(self, now: float) -> None:
        pressure, control, slot = self.pressure, self._control, int(now // SLOT)
        self._reviewed = True
        self._watched_since = self._watched_since or now
        self.history.close_slots(slot)
        if not self.history.used and self.balance.net is None and pressure.level == "calm":
            return
        busiest = max(self.history.used.get(past, 0) for past in range(slot - RECENT // 2, slot))
        strained = pressure.level != "calm" or busiest > pressure.affordable(self._meter.vcpus)
        self._cost.refit(urgent=strained and (slot % 3 == 0 or not control.rules))
        self._traffic.usual_seconds = self._cost.usual_seconds
        # Hindsight changes attribution only until a cause has been found.
        self._loads.attribute(self.history, slot, RECENT if strained and not control.rules else 1)
        flood = self._flood_rate(slot, now) if strained else 0
        self._assess(now, flood)

        made: list[Rule] | None = None
        if pressure.level != "calm":
            made = self._unmasking.act(now)
        if made:
            self._loads.attribute(self.history, slot, RECENT)
            self._assess(now, flood)
        control.relax(now)
        if made is not None and (shared := control.share(now)):
            self._loads.attribute(self.history, slot, RECENT)
            made += shared
        self._alerts.tell(made, now)
        if slot % SLOTS_PER_HOUR == 0 and now >= self._hinted_at + _HINT_AGAIN:
            ordinary = self.history.ordinary_load(slot, self._watched_since)
            self._hinted_at = now if self._alerts.hint_at_size(ordinary, now) else self._hinted_at

    def _flood_rate(self, slot: int, now: float) -> float:
        """A surge is believed sooner when the log shows that it is a flood, and still going."""
        affordable = self.pressure.affordable(self._meter.vcpus)
        surge = self.history.surge(slot, affordable)
        if surge is None or self._control.rules:
            return 0
        return surge if self._loads.suspects(now).latest_load >= (surge - affordable) / 2 > 1 else 0

    def _assess(self, now: float, flood: float) -> None:
        ruling = bool(self._control.rules)
        vcpus = self._meter.vcpus or (self.balance.type.vcpus if self.balance.type else 0)
        self.pressure.assess(now, vcpus, lambda: self._loads.people(now), ruling, flood)
        self._book.set_critical("cpu", self.pressure.level == "critical", now)

    def shift(self, seconds: float) -> None:
        self.history.shift(seconds)
        self.pressure.shift(seconds)

    def dump(self) -> dict[str, Any]:
        return {
            "history": self.history.dump(),
            "balance": self.balance.dump(),
            "pressure": self.pressure.dump(),
            "page_cost": self._cost.dump(),
            "watched_since": self._watched_since,
            "hinted_at": self._hinted_at,
        }

    def load(self, record: dict[str, Any]) -> None:
        self.history.load(record["history"])
        self.balance.load(record["balance"])
        self.pressure.load(record["pressure"])
        self._cost.load(record["page_cost"])
        self._watched_since, self._hinted_at = record["watched_since"], record["hinted_at"]
