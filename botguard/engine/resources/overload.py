"""Overload: pages queue at a site's backend, and more is being asked of it than just before.

It needs no history and no AWS. A slow payment API, a dead backend or a backup makes pages slow
with no more arrivals, and is no overload. Loads are pages a minute.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import sqrt
from typing import NamedTuple

from botguard.engine import tuning
from botguard.engine.observe.backends import Backend, Reading
from botguard.engine.observe.counts import Counts
from botguard.engine.resources.pressure import Pressure, Savings
from botguard.model.clock import Time
from botguard.model.text import HOUR, MINUTE

_BURSTS = (3, 10, 30)  # seconds
_REVIEW_SECONDS = 5
_LONGEST_REPEAT = 3  # doublings


@dataclass
class Overload:
    """One site's, from its first sign until its rules are no longer needed."""

    began: Time
    capacity: float = 0  # what its backend finished while pages queued
    asked: float = 0  # at the worst
    usual: float = 0
    backlogs: int = 0  # how often pages have begun to queue
    backlog_from: Time = 0
    backlog_until: Time = 0
    pressed_at: Time = 0  # when more was last wanted than it can serve
    repeats: int = 0  # of earlier ones, lately

    def is_on(self, now: float) -> bool:
        return now < self.pressed_at + MINUTE

    @property
    def ends(self) -> float:
        """Its rules outlast it, and for longer each time, so that pulses meet them."""
        return self.pressed_at + tuning.OVERLOAD_HOLD_SECONDS * 2.0**self.repeats


@dataclass
class Overloads:
    sites: dict[str, Overload] = field(default_factory=dict)
    ended: dict[str, Overload] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.slow: dict[str, Slow] = {}  # each site whose pages are, whatever the cause


class Slow(NamedTuple):
    since: float
    until: float
    reading: Reading


class OverloadReview:
    def __init__(self, overloads: Overloads, counts: Counts) -> None:
        self._overloads, self._counts = overloads, counts
        self._reviewed_at: dict[str, float] = {}

    def assess(self, now: float) -> Iterator[Pressure]:
        """For each site that is due a look. This runs for every batch of lines."""
        overloads, backends = self._overloads, self._counts.backends
        full = self._counts.meter.is_full(now)
        for site in overloads.sites.keys() - backends.sites.keys():  # after a restart
            backends.of(site, now)
        for site, backend in backends.sites.items():
            troubled = full or backend.troubled_at > now - _REVIEW_SECONDS
            if troubled or site in overloads.slow or site in overloads.sites:
                yield from self._assess(site, backend, backend.read(now, full), now)

    def _assess(
        self, site: str, backend: Backend, reading: Reading, now: float
    ) -> Iterator[Pressure]:
        slow, overload = self._follow_slowness(site, reading, now), self._overloads.sites.get(site)
        backend.learning = not overload and (not slow or now > slow.since + HOUR)
        queued = overload is not None and overload.backlog_until > now - _REVIEW_SECONDS
        due = abs(now - self._reviewed_at.get(site, 0)) >= _REVIEW_SECONDS
        # A backend that is kept nearly full has short backlogs, which a small cut will mend.
        mild = overload is not None and 0 < (reading.took or 0) < tuning.STUCK_SECONDS / 2
        if overload and reading.struggling and mild and not queued:
            overload.capacity = max(
                0.9 * MINUTE * backend.served(now, 5), overload.usual / tuning.BUSY
            )
        elif reading.struggling and not queued and slow and (asked := _asked(backend, slow, now)):
            overload, queued, due = self._begin_backlog(site, backend, asked, now), True, True
        backend.overloaded = queued
        if overload is None:
            return
        if reading.struggling and queued:
            overload.backlog_until = overload.pressed_at = now
            overload.capacity = max(overload.capacity, MINUTE * backend.served(now, _BURSTS[0]))
        if due:
            self._reviewed_at[site] = now
            yield self._pressure(site, overload, backend, now)

    def _follow_slowness(self, site: str, reading: Reading, now: float) -> Slow | None:
        slow = self._overloads.slow
        if reading.struggling:
            slow[site] = Slow(slow[site].since if site in slow else now, now, reading)
        elif site in slow and now > slow[site].until + (HOUR if reading.slowed else MINUTE):
            del slow[site]
        return slow.get(site)

    def _begin_backlog(self, site: str, backend: Backend, asked: float, now: float) -> Overload:
        overloads = self._overloads
        if (overload := overloads.sites.get(site)) is None:
            overload = overloads.sites[site] = Overload(
                now, usual=MINUTE * (backend.usual_rate or 0)
            )
            if (earlier := overloads.ended.pop(site, None)) and earlier.ends > now - 2 * HOUR:
                overload.repeats = min(earlier.repeats + 1, _LONGEST_REPEAT)
        # Requests whose clients have left still run, unseen. So the best recent rate is the truest.
        best = max(backend.served(now - back, _BURSTS[0]) for back in range(30))
        overload.capacity = max(MINUTE * best, overload.usual / tuning.BUSY)
        overload.asked = max(overload.asked, MINUTE * asked)
        overload.backlogs, overload.backlog_from = overload.backlogs + 1, now
        return overload

    def _pressure(self, site: str, overload: Overload, backend: Backend, now: float) -> Pressure:
        wanted, waiting = MINUTE * backend.wanted(now, 10), backend.waited_at > now - 10
        if waiting or wanted >= tuning.BUSY * overload.capacity:
            overload.pressed_at = now
        if now >= overload.ends:
            self._overloads.ended[site] = self._overloads.sites.pop(site)
            return Pressure("overload", "calm", site=site)
        clear_for = now - overload.backlog_until
        if waiting and clear_for > MINUTE * 2**overload.backlogs and backend.is_at_ease(now):
            overload.capacity *= tuning.PROBE ** (_REVIEW_SECONDS / MINUTE)  # it was measured low
        settled = min(int(clear_for) - 1, int(tuning.SETTLES_SECONDS["overload"]))
        used = MINUTE * backend.served(now, settled) if settled >= 3 else None
        return Pressure(
            "overload",
            "critical",
            income=tuning.BUSY * overload.capacity,
            savings=Savings(at_floor=True),
            used=used,
            headroom=(tuning.FULL - tuning.BUSY) * overload.capacity,
            site=site,
            backlog=clear_for < 1 and now < overload.backlog_from + tuning.CLEARS_SECONDS,
        )


def _asked(backend: Backend, slow: Slow, now: float) -> float:
    """The pages a second that came, if that is why they are slow. Otherwise 0."""
    reading, usual = slow.reading, backend.usual_rate
    if not max(reading.finishing, backend.served(now, 30)):  # dead, which no rule would mend
        return 0
    usual = reading.finishing if usual is None else usual
    # Where only the CPU shows the trouble, the log has no arrivals but those that finish.
    least = tuning.OUTRUNS * reading.finishing if reading.took or reading.failing else 0
    for seconds in _BURSTS:
        expected = usual * seconds
        came = backend.most_arrivals(now, seconds, within=int(reading.took or 0) + seconds + 15)
        if came >= max(tuning.MORE_THAN_BEFORE * expected + _chance(expected), least * seconds):
            return came / seconds
    # A crowd that grew slowly: the backend is doing more than it did, and still cannot keep up.
    stuck = (reading.took or 0) >= tuning.STUCK_SECONDS or reading.failing >= tuning.FAILING / 3
    lasting = stuck and now >= slow.since + 30
    return backend.wanted(now, 30) if lasting and is_doing_more(backend, now) else 0


def is_doing_more(backend: Backend, now: float) -> bool:
    usual = 30 * (backend.usual_rate or 0)
    return 30 * backend.served(now, 30) >= usual + _chance(usual)


def _chance(expected: float) -> float:
    """How many more than expected may come by chance, as each visitor asks for several pages."""
    return 4 * sqrt(expected) + 5
