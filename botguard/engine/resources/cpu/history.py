"""How fast credits have been spent. Every rate is in credits an hour: CPU seconds a minute."""

from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean, median_low
from typing import Annotated

from botguard.model.clock import Hour, Ticks
from botguard.model.text import HOUR

SLOT = 300  # seconds, as in CloudWatch
SLOTS_PER_HOUR = HOUR // SLOT
RECENT = 11  # slots. Their median ignores anything that lasts 20 minutes or less, such as a backup.
_SPIKE = RECENT // 2
_LONG = 3 * SLOTS_PER_HOUR
_DAYS_KEPT = 7


Slot = Annotated[int, Ticks(SLOT)]


@dataclass
class CpuHistory:
    used: dict[Slot, float] = field(default_factory=dict)
    automated: dict[Slot, float] = field(default_factory=dict)  # the part spent on such sources
    held_back: dict[Slot, float] = field(default_factory=dict)  # what rules under pressure saved
    ordinary_by_hour: dict[Hour, float] = field(default_factory=dict)
    unfinished: dict[Slot, tuple[float, float]] = field(default_factory=dict)  # CPU s, and seconds

    def add(self, end: float, elapsed: float, cpu_seconds: float) -> None:
        slot = int((end - elapsed / 2) // SLOT)
        spent, seconds = self.unfinished.get(slot, (0, 0))
        self.unfinished[slot] = (spent + cpu_seconds, seconds + elapsed)

    def measure(self, start: float, end: float, rate: float) -> None:
        """CloudWatch's figure replaces the local one, which reads low."""
        first = round(start / SLOT)
        for slot in range(first, max(round(end / SLOT), first + 1)):
            self.used[slot] = round(rate, 3)

    def forget_before(self, time: float) -> None:
        self.used = {slot: rate for slot, rate in self.used.items() if slot >= time // SLOT}

    def close_slots(self, current: int) -> None:
        for slot in [slot for slot in self.unfinished if slot != current]:
            cpu_seconds, seconds = self.unfinished.pop(slot)
            if seconds >= SLOT / 3:
                self.used.setdefault(slot, round(60 * cpu_seconds / seconds, 3))
        if self.used and min(self.used) < current - _LONG - 2 * SLOTS_PER_HOUR:
            self._fold_into_hours(current)

    def _fold_into_hours(self, current: int) -> None:
        first_kept = (current - _LONG) // SLOTS_PER_HOUR * SLOTS_PER_HOUR
        for hour in {slot // SLOTS_PER_HOUR for slot in self.used if slot < first_kept}:
            slots = range(hour * SLOTS_PER_HOUR, (hour + 1) * SLOTS_PER_HOUR)
            rates = [self.ordinary(slot) for slot in slots if slot in self.used]
            self.ordinary_by_hour[hour] = round(fmean(rates), 3)
        self.used, self.automated, self.held_back = (
            {slot: rate for slot, rate in rates.items() if first_kept <= slot <= current}
            for rates in (self.used, self.automated, self.held_back)
        )
        oldest = current // SLOTS_PER_HOUR - 24 * _DAYS_KEPT - 2
        self.ordinary_by_hour = {h: r for h, r in self.ordinary_by_hour.items() if h >= oldest}

    def ordinary(self, slot: int) -> float:
        return max(0, self.used[slot] - self.automated.get(slot, 0))

    def wanted(self, slot: int) -> float:
        """What would have been used under today's other rules, and none made under pressure."""
        used = max(self.used[slot], self.automated.get(slot, 0))
        return used + self.held_back.get(slot, 0)

    def means(self, hour: int) -> tuple[float, float] | None:
        """What was wanted in a recent hour, and its ordinary part."""
        slots = [slot for slot in self.used if slot // SLOTS_PER_HOUR == hour]
        return (fmean(map(self.wanted, slots)), fmean(map(self.ordinary, slots))) if slots else None

    def sustained(
        self, rate_in: Callable[[int], float], current: int, unknown: float | None
    ) -> float | None:
        """The rate that has lasted. Slots with no data count as `unknown`, or are left out."""
        end = current + 1 if current in self.used else current
        recent = [rate_in(slot) for slot in range(end - RECENT, end) if slot in self.used]
        if not recent:
            return None
        if unknown is not None:
            recent = [unknown] * (RECENT - len(recent)) + recent
        steady, mean = median_low(recent), sum(recent) / len(recent)
        if len(recent) == RECENT:
            before, after = median_low(recent[:_SPIKE]), median_low(recent[_SPIKE:])
            if min(recent[_SPIKE:]) - before > (after - before) / 8 > 0:
                return after  # a step up, whose first slot held only part of it
        if mean < 1.1 * steady:
            return steady
        # Load that comes in bursts has a low median. It shows over hours, with one spike left out.
        hours = sorted(rate_in(s) for s in range(current - _LONG, current) if s in self.used)
        if len(hours) < _LONG / 2:
            return steady
        return max(steady, min(mean, fmean(hours[:-_SPIKE])))

    def usual_day(self, current: int) -> list[float] | None:
        """The ordinary load of earlier days, from the last hour to 24 hours ahead."""
        first = current // SLOTS_PER_HOUR - 1
        known = self.ordinary_by_hour
        day: list[float | None] = []
        for hour in range(first, first + 26):
            earlier = range(hour - 24, hour - 24 * _DAYS_KEPT - 1, -24)
            rates = [known[then] for then in earlier if then in known]
            day.append(median_low(rates) if rates else None)
        found = [rate for rate in day if rate is not None]
        if len(found) < 18 or day[1] is None:
            return None
        return [fmean(found) if rate is None else rate for rate in day]

    def ordinary_load(self, current: int, since: float) -> float:
        """The mean load without crawlers that has proved lasting, in the hours after `since`.

        That is two days running, or most of the hours of one.
        """
        last, first = (current - _LONG) // SLOTS_PER_HOUR, since // HOUR
        known = self.ordinary_by_hour
        today, yesterday = (
            [known[hour] for hour in range(end - 24, end) if hour in known and hour >= first]
            for end in (last, last - 24)
        )
        if len(today) < 22:
            return 0
        both_days = min(fmean(today), fmean(yesterday)) if len(yesterday) >= 22 else 0
        return max(both_days, min(fmean(today), median_low(today)))
