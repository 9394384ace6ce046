"""The instance's credits and traffic over time, from whichever service has them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from datetime import UTC, datetime

from botguard.model.events import CreditPoint, NetworkPoint
from botguard.model.text import MINUTE

PERIOD = 5 * MINUTE
STALE = 20 * MINUTE
_MAX_POINTS = 1440  # in one call


class Metrics(ABC):
    permission: str  # the one that reading them needs

    @abstractmethod
    def credits(self, start: float, now: float, period: int = PERIOD) -> list[CreditPoint]: ...

    def network(self, start: float, now: float) -> list[NetworkPoint]:
        """Whole periods only: part of a sum would read as a lull."""
        received = self._series("NetworkIn", "Sum", start, now, PERIOD)
        sent = self._series("NetworkOut", "Sum", start, now, PERIOD)
        return [
            NetworkPoint(end, count, sent[end])
            for end, count in received.items()
            if end in sent and end <= now
        ]

    def _series(
        self, metric: str, statistic: str, start: float, end: float, period: int
    ) -> dict[float, float]:
        """Values by the end of their period, oldest first. The period that holds `end` counts."""
        first, last = int(start // period * period), int(end // period * period) + period
        values = {}
        for since in range(first, last, _MAX_POINTS * period):
            until = min(since + _MAX_POINTS * period, last)
            span = datetime.fromtimestamp(since, UTC), datetime.fromtimestamp(until, UTC)
            for began, value in self._points(metric, statistic, *span, period):
                if value is not None and math.isfinite(value):
                    values[began.timestamp() + period] = value
        return dict(sorted(values.items()))

    @abstractmethod
    def _points(
        self, metric: str, statistic: str, start: datetime, end: datetime, period: int
    ) -> Iterable[tuple[datetime, float | None]]:
        """One call's worth, in any order, each dated at the start of its period."""
