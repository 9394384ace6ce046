"""The last few seconds: how many requests came, what nginx did with them, and who is waiting."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Literal

from botguard.model.history import Service
from botguard.model.text import HOUR

WINDOW = 20  # seconds
_GONE_SECONDS = 30  # a waiting page asks every few
_MOST_WAITING = 5000

Outcome = Literal["all", "gated", "refused"]


@dataclass(slots=True)
class _Wait:
    site: str
    since: float
    asked_at: float


class Latest:
    def __init__(self) -> None:
        self._seconds: dict[Outcome, Counter[int]] = defaultdict(Counter)
        self._waits: dict[Hashable, _Wait] = {}
        self._service: dict[tuple[int, str], Service] = {}

    def count(self, outcome: Outcome, times: Iterable[float]) -> None:
        seconds = self._seconds[outcome]
        seconds.update(map(int, times))
        if len(seconds) > 10 * WINDOW:
            self._seconds[outcome] = Counter(
                {at: seconds[at] for at in sorted(seconds)[-2 * WINDOW :]}
            )

    def per_second(self, outcome: Outcome, now: float) -> float:
        seconds = self._seconds[outcome]
        return sum(seconds[at] for at in range(int(now) - WINDOW, int(now))) / WINDOW

    def asked_for_a_turn(self, visitor: Hashable, site: str, time: float, let_in: bool) -> None:
        if wait := self._waits.get(visitor):
            wait.asked_at = time
            if let_in:
                self._end(visitor, gave_up=False)
        elif not let_in and len(self._waits) < _MOST_WAITING:
            self._waits[visitor] = _Wait(site, time, time)

    def waits(self, now: float) -> list[float]:
        """How long each visitor in a queue has been there."""
        return [now - w.since for w in self._waits.values() if w.asked_at > now - _GONE_SECONDS / 3]

    def on_minute(self, slow_sites: Iterable[str], now: float) -> None:
        """`slow_sites` were so in the minute that has just ended."""
        sites = set(slow_sites)
        for site in sites | {""} if sites else ():
            self._add(site, now - 1, Service(slow_minutes=1))
        for visitor in [v for v, w in self._waits.items() if w.asked_at < now - _GONE_SECONDS]:
            self._end(visitor, gave_up=True)

    def _end(self, visitor: Hashable, gave_up: bool) -> None:
        wait = self._waits.pop(visitor)
        for site in {wait.site, ""}:
            self._add(site, wait.asked_at, Service(0, 1, int(gave_up), wait.asked_at - wait.since))

    def _add(self, site: str, time: float, more: Service) -> None:
        key = int(time // HOUR), site
        self._service[key] = more.plus(self._service.get(key, Service()))

    def take_service(self) -> list[tuple[int, str, Service]]:
        """By hour and site, since the last call. With no site, it is the whole host's."""
        taken, self._service = self._service, {}
        return [(*key, service) for key, service in taken.items()]
