"""The instance, modelled: what it spends with the guard and without, and what it would report."""

from dataclasses import dataclass

from botguard.model.events import CloudWatchPoints, CreditPoint, Event, HostSample, Instance
from botguard.model.instances import InstanceType
from botguard.model.replay import Curve
from botguard.model.text import HOUR, MINUTE

_PERIOD = 5 * MINUTE
_MAX_POINTS = 2000
_EMPTY = 0.01


@dataclass(frozen=True, slots=True)
class HostModel:
    type: InstanceType
    cpu_per_page: float = 0.2
    background_percent: float = 0


class _Credits:
    def __init__(self, kind: InstanceType) -> None:
        self.balance = self.cap = kind.max_balance
        self.curve = Curve(self.balance)
        self._earned = kind.earned_per_hour or 0
        self._spacing = float(_PERIOD)

    def spend(self, now: float, elapsed: float, cpu_seconds: float) -> None:
        gained = self._earned * elapsed / HOUR - cpu_seconds / MINUTE
        self.balance = max(0, min(self.cap, self.balance + gained))
        curve = self.curve
        if self.balance < curve.lowest:
            curve.lowest, curve.lowest_at = self.balance, now
            if self.balance < _EMPTY and curve.empty_at is None:
                curve.empty_at = now
        if not curve.points or now >= curve.points[-1][0] + self._spacing:
            curve.points.append((now, round(self.balance, 2)))
            if len(curve.points) > _MAX_POINTS:
                curve.points, self._spacing = curve.points[::2], 2 * self._spacing


class ModelledHost:
    def __init__(self, model: HostModel) -> None:
        self.guarded, self.unguarded = _Credits(model.type), _Credits(model.type)
        self._model = model
        self._sampled_at = 0.0
        self._cpu_seconds = 0.0
        self._served = self._refused = 0
        self._unpublished: CreditPoint | None = None

    def start(self, now: float) -> list[Event]:
        self._sampled_at = now
        events: list[Event] = [Instance(self._model.type, "standard"), self._sample(now, 0)]
        return [*events, CloudWatchPoints([CreditPoint(now, self.guarded.balance)])]

    def background_seconds(self, start: float, end: float) -> float:
        return self._model.background_percent / 100 * self._model.type.vcpus * (end - start)

    def sample(self, now: float, served: int, refused: int, sent: int) -> list[Event]:
        """The pages served and refused, and the bytes sent, are running totals."""
        model, elapsed = self._model, now - self._sampled_at
        most = model.type.vcpus * elapsed
        used = (
            self.background_seconds(self._sampled_at, now)
            + (served - self._served) * model.cpu_per_page
        )
        wanted = min(most, used + (refused - self._refused) * model.cpu_per_page)
        used = min(most, used)
        self._sampled_at, self._served, self._refused = now, served, refused
        self._cpu_seconds += used
        events: list[Event] = [self._sample(now, sent)]
        if not model.type.earned_per_hour:
            return events
        self.guarded.spend(now, elapsed, used)
        self.unguarded.spend(now, elapsed, wanted)
        if now % _PERIOD == 0:  # CloudWatch gives each point a period late
            if self._unpublished:
                events.append(CloudWatchPoints([self._unpublished]))
            self._unpublished = CreditPoint(now, self.guarded.balance)
        return events

    def _sample(self, now: float, sent: int) -> HostSample:
        return HostSample(now, self._cpu_seconds, self._model.type.vcpus, None, sent)
