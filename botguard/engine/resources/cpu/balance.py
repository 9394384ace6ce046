"""The CPU credit balance: CloudWatch's late figure, carried forward by local CPU time."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Annotated

from botguard.engine.resources.cpu.history import SLOT, SLOTS_PER_HOUR, CpuHistory
from botguard.model.clock import Ticks, Time
from botguard.model.events import CreditPoint, Instance
from botguard.model.instances import CreditMode, InstanceType
from botguard.model.text import DAY, HOUR, MINUTE

EMPTY = 1.0  # a drained balance hovers just above zero
STALE = 20 * MINUTE
_CHART_STEP = 30 * MINUTE


@dataclass
class Balance:
    type: InstanceType | None = None
    mode: CreditMode | None = None
    net: float | None = None  # the balance less surplus credits owed
    born: Time | None = None  # when the instance was new, if that was seen
    chart: dict[Annotated[int, Ticks(_CHART_STEP)], float] = field(default_factory=dict)
    charged: float = 0  # surplus credits billed since the balance ran out
    overflow: float = 0  # the same, for the newest point and since
    held: bool = False  # to its baseline, by the signs in the guest
    spent_until: Time = 0
    # These two are on CloudWatch's clock, which does not step with the host's.
    measured: CreditPoint | None = None
    charged_until: float = 0

    def __post_init__(self) -> None:
        self.switch = ""  # as in Instance
        self.bought = False  # it was botguard that chose unlimited mode
        self.carried = True  # `net` has moved on from `measured`
        self.local: deque[tuple[float, float, float]] = deque(maxlen=120)  # end, seconds, CPU

    @property
    def earned(self) -> float:
        """Credits an hour; 0 on a host without credits."""
        return (self.type and self.type.earned_per_hour) or 0

    @property
    def cap(self) -> float:
        return self.type.max_balance if self.type else 0

    @property
    def unlimited(self) -> bool:
        """An unknown mode counts as standard, where an empty balance is an outage."""
        owes = self.measured is not None and self.measured.surplus > 0
        return self.mode == "unlimited" or (self.mode is None and owes)

    @property
    def assumed(self) -> bool:
        """With no figure from AWS, `net` starts full. It is then only the most there can be."""
        return self.measured is None and not self.held

    @property
    def _flat_out(self) -> float:
        return 60 * self.type.vcpus if self.type else 0

    @property
    def starved(self) -> bool:
        return self.net is not None and self.net < EMPTY and not self.unlimited

    def identify(self, instance: Instance) -> None:
        known, kind = self.type, instance.type
        if known and known.name != kind.name:
            self.net, self.measured, self.held = None, None, False
        elif known and known.learned_cap and not kind.earned_per_hour:
            kind = known  # after a restart, until CloudWatch has been read again
        self.type, self.mode, self.switch = kind, instance.mode or self.mode, instance.switch
        if not self.earned:
            self.net, self.held = None, False

    def could_be_held(self, now: float) -> bool:
        """Not if CloudWatch's figure is fresh, or too high to have been spent since."""
        if not self.earned or self.unlimited:
            return False
        if self.measured is None:
            return True
        age = now - self.measured.time
        return age > STALE and self.measured.balance < self._flat_out * age / HOUR

    def spend(self, end: float, elapsed: float, cpu_seconds: float) -> None:
        if not self.earned:
            return
        if self.measured is None and self.net is not None and self.spent_until:
            # It stays the most that there can be, so time that was not watched counts as idle.
            self._carry(max(0, end - elapsed - self.spent_until), 0)
        self.spent_until = end
        self.local.append((end, elapsed, cpu_seconds))
        self._carry(elapsed, cpu_seconds)
        if self.held:
            self.net = 0
        self._draw(end)

    def _carry(self, elapsed: float, cpu_seconds: float) -> None:
        before = self.cap if self.net is None else self.net  # no data is not zero
        after = before + self.earned * elapsed / HOUR - cpu_seconds / MINUTE
        floor = -self.cap if self.unlimited else 0
        if self.unlimited:
            self.overflow += max(0, floor - after)
        self.net = max(floor, min(after, max(self.cap, before)))  # t2's launch credits pass the cap
        self.carried = True

    def measure(self, points: Sequence[CreditPoint], history: CpuHistory, now: float) -> None:
        if not points or not self.earned:
            return
        last, newest = self.measured, points[-1]
        if last is None:
            first = points[0]
            began_empty = first.time > now - DAY and first.balance <= self.earned / 4
            climbing = len(points) < 3 or newest.balance > first.balance + 0.2
            self.born = first.time if began_empty and climbing else None
        previous = last if last and last.time < points[0].time else None
        for point in points:
            self._learn_rate(previous, point, history)
            self.overflow = self._billed(previous, point, history)
            if point.balance >= EMPTY:
                self.charged, self.charged_until = 0, max(self.charged_until, point.time)
            elif self.charged_until < point.time < newest.time:  # the newest may still change
                self.charged, self.charged_until = self.charged + self.overflow, point.time
            self.chart[int(point.time // _CHART_STEP)] = round(point.balance, 2)
            previous = point

        self.measured, self.net, self.carried = newest, self._net_of(newest), False
        self.held = self.held and self.could_be_held(now)
        since = takewhile(lambda local: local[0] - local[1] / 2 > newest.time, reversed(self.local))
        for _, elapsed, cpu_seconds in reversed(list(since)):
            self._carry(elapsed, cpu_seconds)
        self._draw(now)

    def _net_of(self, point: CreditPoint) -> float:
        """A surplus beyond the cap is as good as billed, and is counted there."""
        return point.balance - min(point.surplus, self.cap)

    def _billed(
        self, earlier: CreditPoint | None, later: CreditPoint, history: CpuHistory
    ) -> float:
        """The credits of one period that went beyond the most that may be owed."""
        if not later.surplus or (earlier is None and later.surplus < self.cap):
            return 0
        rate = history.used.get(round(later.time / SLOT) - 1, 0)
        used = rate / SLOTS_PER_HOUR if later.used is None else later.used
        owed = used - self.earned / SLOTS_PER_HOUR - self._net_of(earlier or later)
        return max(0, owed - self.cap)

    def _learn_rate(
        self, earlier: CreditPoint | None, later: CreditPoint, history: CpuHistory
    ) -> None:
        stepped = earlier is not None and self._is_a_step(earlier, later)
        if stepped:
            history.forget_before(later.time - SLOT)
        if later.used is not None:
            history.measure(later.time - SLOT, later.time, later.used * SLOTS_PER_HOUR)
        elif earlier and stepped:
            if later.balance > earlier.balance:
                history.measure(later.time - SLOT, later.time, 0)
        # A gap may be a stop. At either end of its range, the balance hides what was spent.
        elif earlier and later.time - earlier.time < 1.5 * SLOT:
            gain = self._net_of(later) - self._net_of(earlier)
            at_cap = later.balance >= self.cap - 0.01 and gain >= 0
            at_floor = max(earlier.surplus, later.surplus) >= self.cap - 0.01
            if not (at_cap or at_floor):
                rate = max(0, self.earned - gain * SLOTS_PER_HOUR)
                history.measure(earlier.time, later.time, rate)

    def _is_a_step(self, earlier: CreditPoint, later: CreditPoint) -> bool:
        """More than it could earn, or than it used: it was stopped or resized."""
        hours = max(later.time - earlier.time, SLOT) / HOUR  # the newest may not be over yet
        fastest = self._flat_out
        if earlier.used is not None and later.used is not None:
            fastest = min(fastest, 2 * max(earlier.used, later.used) * SLOTS_PER_HOUR)
        gain = later.balance - earlier.balance
        return not -fastest * hours - 1 <= gain <= 2 * self.earned * hours + 1

    def _draw(self, time: float) -> None:
        step = int(time // _CHART_STEP)
        if step not in self.chart:
            self.chart = {s: b for s, b in self.chart.items() if 0 < step - s <= DAY // _CHART_STEP}
        self.chart[step] = round(max(self.net or 0, 0), 2)

    def history(self) -> list[tuple[int, float]]:
        if self.measured is None:
            return []
        return [(step * _CHART_STEP, balance) for step, balance in sorted(self.chart.items())][-49:]

    def dollars(self, credits: float) -> float | None:
        price = self.type.surplus_price if self.type else None
        return None if price is None else credits * price / 60

    @property
    def dollars_so_far(self) -> float | None:
        return self.dollars(max(0, -(self.net or 0)) + self.charged + self.overflow)

    @property
    def dollars_a_day_flat_out(self) -> float | None:
        return self.dollars(24 * (self._flat_out - self.earned))
