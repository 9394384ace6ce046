"""The instance, modelled: what it spends with the guard and without, and what it would report."""

from collections import deque
from dataclasses import dataclass

from botguard.model.events import (
    SAMPLE_SECONDS,
    CloudWatchPoints,
    CreditPoint,
    Event,
    HostSample,
    Instance,
)
from botguard.model.instances import CreditMode, InstanceType
from botguard.model.replay import Curve, HostModel
from botguard.model.text import HOUR, MINUTE
from botguard.replay.backend import Backend

PERIOD = 5 * MINUTE  # of CloudWatch's points
_MAX_POINTS = 2000
_EMPTY = 0.01


@dataclass(slots=True)
class Stretch:
    """About an hour of the logs."""

    seconds: float = 0
    guarded: int = 0  # pages that the backend took on
    unguarded: int = 0


def balance_after(kind: InstanceType, balance: float, seconds: float, cpu_seconds: float) -> float:
    """Once so many seconds have passed, in which so much work was asked of the instance."""
    spent = min(cpu_seconds, kind.vcpus * seconds) / MINUTE
    gained = (kind.earned_per_hour or 0) * seconds / HOUR - spent
    return max(0, min(kind.max_balance, balance + gained))


class Credits:
    def __init__(self, model: HostModel, balance: float | None, mode: CreditMode) -> None:
        self.kind = kind = model.type
        self.backend = Backend(model)
        self.mode = mode
        self.balance = kind.max_balance if balance is None else balance
        self.curve = Curve(self.balance)
        self.latest: deque[tuple[float, float]] = deque(maxlen=HOUR // SAMPLE_SECONDS + 1)
        self._spacing = float(PERIOD)

    def spend(self, now: float, elapsed: float, background: float) -> float:
        """Returns the CPU seconds used. An empty balance holds the host to its baseline."""
        kind, used = self.kind, self.backend.work(elapsed, background)
        if kind.earned_per_hour:
            self.balance = balance_after(kind, self.balance, elapsed, used)
            is_held = self.balance < _EMPTY and self.mode == "standard"
            self.backend.cores = kind.earned_per_hour / MINUTE if is_held else kind.vcpus
            self._note(now)
        return used

    def _note(self, now: float) -> None:
        self.latest.append((now, self.balance))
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
    def __init__(
        self, model: HostModel, balance: float | None = None, mode: CreditMode = "standard"
    ) -> None:
        """With no `balance` it starts with a full one."""
        self.guarded, self.unguarded = Credits(model, balance, mode), Credits(model, balance, mode)
        self.model = model
        self._instance = Instance(model.type, mode)
        self.stretches = [Stretch()]
        self._sampled_at = 0.0
        self._cpu_seconds = 0.0
        self._unpublished: CreditPoint | None = None

    def start(self, now: float) -> list[Event]:
        self._sampled_at = now
        for side in (self.guarded, self.unguarded):
            side.latest.append((now, side.balance))
        published = CloudWatchPoints([CreditPoint(now, self.guarded.balance)])
        return [self._instance, self._sample(now, 0), published]

    def background_seconds(self, start: float, end: float) -> float:
        return self.model.background_percent / 100 * self.model.type.vcpus * (end - start)

    def sample(self, now: float, sent: int) -> list[Event]:
        """`sent` is a running total of bytes."""
        elapsed, background = now - self._sampled_at, self.background_seconds(self._sampled_at, now)
        self._sampled_at = now
        self._cpu_seconds += self.guarded.spend(now, elapsed, background)
        self.unguarded.spend(now, elapsed, background)
        self._note_pages(elapsed)
        events: list[Event] = [self._sample(now, sent)]
        if not self.model.type.earned_per_hour:
            return events
        if now % PERIOD == 0:  # CloudWatch gives each point a period late
            if self._unpublished:
                events.append(CloudWatchPoints([self._unpublished]))
            self._unpublished = CreditPoint(now, self.guarded.balance)
        return events

    def _note_pages(self, elapsed: float) -> None:
        if self.stretches[-1].seconds >= HOUR:
            self.stretches.append(Stretch())
        stretch = self.stretches[-1]
        stretch.seconds += elapsed
        stretch.guarded += self.guarded.backend.take_count()
        stretch.unguarded += self.unguarded.backend.take_count()

    def _sample(self, now: float, sent: int) -> HostSample:
        vcpus, runnable = self.model.type.vcpus, self.guarded.backend.runnable(now)
        return HostSample(now, self._cpu_seconds, vcpus, None, sent, runnable=runnable)
