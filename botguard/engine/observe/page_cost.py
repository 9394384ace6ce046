"""What a page costs on this host, learned from how CPU time moves with the pages served.

The fit is a weighted median of slopes between neighbouring samples. Differences cancel whatever
else runs steadily, and a median ignores the moments when a backup starts or stops.
"""

from collections import deque
from dataclasses import dataclass
from itertools import accumulate
from statistics import median
from typing import Annotated, NamedTuple

from pydantic import Field

from botguard.engine.observe.accounts import Usage
from botguard.model.events import SAMPLE_SECONDS

_KEPT, _FEWEST = 360, 8


class Step(NamedTuple):
    """Over one sample's time; or the change from one sample to the next."""

    cpu: float
    pages: float
    seconds: float  # of server time, as logged


class Fit(NamedTuple):
    slope: float
    scatter: float  # the typical CPU time that it leaves unexplained
    error: float  # of the slope


def _fit(pairs: list[tuple[float, float]]) -> Fit | None:
    slopes = sorted((cpu / work, work * work) for work, cpu in pairs if work)
    if len(slopes) < _FEWEST:
        return None
    # One huge step must not outvote all the others.
    most = 4 * sorted(weight for _, weight in slopes)[-_FEWEST // 2]
    weights = list(accumulate(min(weight, most) for _, weight in slopes))
    slope = next(s for (s, _), upto in zip(slopes, weights, strict=True) if upto >= weights[-1] / 2)
    scatter = median(abs(cpu - slope * work) for work, cpu in pairs)
    return Fit(max(slope, 0), scatter, 1.86 * scatter / weights[-1] ** 0.5)


@dataclass
class PageCost:
    per_page: Annotated[float, Field(gt=0)] = 0.1  # CPU seconds: the setting's guess until learned
    learned: bool = False
    usual_seconds: float = 0  # the logged time of an average page; 0 if none is logged
    by_time: bool = True  # logged time tells a dear page from a cheap one

    def __post_init__(self) -> None:
        self._last: Step | None = None
        self._changes: deque[Step] = deque(maxlen=_KEPT)
        self._recent: deque[Step] = deque(maxlen=90)
        self._unfitted = 0

    def observe(self, step: Step | None, elapsed: float = SAMPLE_SECONDS) -> None:
        """None for a sample that teaches nothing: a backlog was read, or the CPU was flat out."""
        if (
            step
            and self.usual_seconds
            and step.seconds > step.pages * max(1, 5 * self.usual_seconds)
        ):
            step = None  # such long pages are logged well after their work, which fits nothing
        if step is not None:
            scale = SAMPLE_SECONDS / elapsed
            step = Step(step.cpu * scale, step.pages * scale, step.seconds * scale)
            self._recent.append(step)
            last = self._last
            if last is not None and abs(step.pages - last.pages) >= scale / 2:
                change = (step[0] - last[0], step[1] - last[1], step[2] - last[2])
                self._changes.append(Step(*change))
                self._unfitted += 1
        self._last = step

    def refit(self, urgent: bool) -> None:
        if self._unfitted < (1 if urgent or not self.learned else _KEPT // 2):
            return
        self._unfitted = 0
        cpu, pages, seconds = map(sum, zip(*self._recent, strict=True))
        if not pages:
            return
        usual = seconds / pages
        if usual:  # the average page has changed, and what a second of it costs has not
            self.per_page = self.of(1, usual)
        self.usual_seconds = usual
        fit = _fit([(change.pages, change.cpu) for change in self._changes])
        timed = _fit([(c.seconds / usual, c.cpu) for c in self._changes]) if usual else None
        if fit is None:
            return
        # Logged time may be mostly waiting. Then pages alone explain the CPU much better.
        # A steady mix of pages fits very well by their number, so time need only fit fairly.
        fair = max(1.5 * fit.scatter, 0.3 * median(abs(change.cpu) for change in self._changes))
        by_time = timed is not None and timed.scatter <= fair
        best = timed if timed and by_time else fit
        if best.error <= max(0.15 * best.slope, 0.002):
            self.per_page, self.by_time, self.learned = best.slope, by_time, True
        self.per_page = max(0.0005, min(self.per_page, cpu / pages))

    def of(self, pages: float, seconds: float) -> float:
        """The CPU seconds of pages served, which took so long in all."""
        if self.by_time and self.usual_seconds and seconds:
            return self.per_page * seconds / self.usual_seconds
        return self.per_page * pages

    def each(self, usage: Usage) -> float:
        """What one of this source's pages costs, or would if it were served."""
        if usage.served < 5:
            return self.per_page
        return self.of(usage.served, usage.seconds) / usage.served
