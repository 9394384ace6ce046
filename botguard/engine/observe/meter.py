"""Turning the host's running totals into what happened between two samples."""

from collections import deque
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

from botguard.model.events import SAMPLE_SECONDS, HostSample, ProcessLoad
from botguard.model.text import HOUR, MINUTE

_LONGEST_GAP = 30 * MINUTE


class Interval(NamedTuple):
    end: float
    elapsed: float
    cpu_seconds: float
    bytes_in: int | None
    bytes_out: int | None
    exceeded: dict[str, int]  # how far each of ENA's counters rose
    pages: float = 0  # served to clients that a rule could meet
    page_seconds: float = 0
    steal_seconds: float = 0
    runnable: int = 0  # at its end


def _rise(before: int | None, after: int | None) -> int | None:
    return None if before is None or after is None or after < before else after - before


class Meter:
    def __init__(self) -> None:
        self.vcpus = 0
        self.processes: tuple[ProcessLoad, ...] = ()
        self._last: HostSample | None = None
        self._intervals: deque[Interval] = deque(maxlen=HOUR // SAMPLE_SECONDS)

    def read(self, sample: HostSample, pages: float, page_seconds: float) -> Interval | None:
        last, self._last, self.vcpus = self._last, sample, sample.vcpus
        if last is None or sample.cpu_seconds < last.cpu_seconds:
            return None
        if not 0 < sample.time - last.time <= _LONGEST_GAP:
            return None
        interval = Interval(
            sample.time,
            sample.time - last.time,
            sample.cpu_seconds - last.cpu_seconds,
            _rise(last.bytes_in, sample.bytes_in),
            _rise(last.bytes_out, sample.bytes_out),
            {
                name: _rise(last.allowances.get(name), count) or 0
                for name, count in sample.allowances.items()
            },
            pages,
            page_seconds,
            max(0, sample.steal_seconds - last.steal_seconds),
            sample.runnable,
        )
        self._intervals.append(interval)
        return interval

    def is_full(self, now: float) -> bool:
        """Whether every CPU was busy at the last sample, with more work waiting."""
        if not self._intervals or (last := self._intervals[-1]).end < now - 2 * MINUTE:
            return False
        return last.runnable > self.vcpus and last.cpu_seconds > 0.9 * self.vcpus * last.elapsed

    def lowest_load(self, now: float, minutes: int) -> float:
        """The CPU seconds of the quietest of the latest minutes; 0 unless all were measured."""
        loads, seconds, cpu_seconds = [], 0.0, 0.0
        for interval in reversed(self._intervals):
            seconds, cpu_seconds = seconds + interval.elapsed, cpu_seconds + interval.cpu_seconds
            if seconds >= 0.9 * MINUTE:
                loads.append(cpu_seconds / seconds * MINUTE)
                if interval.end - interval.elapsed <= now - (minutes - 0.1) * MINUTE:
                    return min(loads)
                seconds = cpu_seconds = 0
        return 0

    def background(self, since: float, cost: Callable[[float, float], float]) -> float | None:
        """The CPU seconds a minute, since then, that no rule could save."""
        loads = [
            MINUTE * (each.cpu_seconds - cost(each.pages, each.page_seconds)) / each.elapsed
            for each in self._intervals
            if each.end > since
        ]
        return max(0, median(loads)) if loads else None

    def lately(self, since: float) -> tuple[float, float, float]:
        """Seconds measured since then, and the CPU seconds and bytes sent in them."""
        recent = [interval for interval in self._intervals if interval.end > since]
        return (
            sum(interval.elapsed for interval in recent),
            sum(interval.cpu_seconds for interval in recent),
            sum(interval.bytes_out or 0 for interval in recent),
        )
