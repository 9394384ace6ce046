"""How each site's backend is coping, second by second. A page is logged when it ends, so its time
less its upstream time says when it came, and arrivals can be seen through a backlog."""

from collections import Counter
from dataclasses import dataclass
from itertools import takewhile
from math import exp
from typing import NamedTuple

from botguard.engine import tuning
from botguard.model.rules import MAX_SITES
from botguard.model.sources import is_site_name

_GAVE_UP, _FAILURES = 499, frozenset((499, 502, 504))
_KEPT_SECONDS, _SETTLES_SECONDS = 150, 10
_ENOUGH, _FEWEST = 20, 8  # pages, to judge by
_FEW = 3  # slow pages do not make a slow minute


@dataclass(slots=True)
class _Second:
    quick: int = 0  # pages that were answered
    slow: int = 0
    failed: int = 0
    refused: int = 0  # by nginx
    timed: int = 0  # of those answered,
    took: float = 0  # and their time in all


class Reading(NamedTuple):
    """Of the latest pages. Rates are in pages a second."""

    struggling: bool
    finishing: float
    failing: float  # a share of them
    took: float | None  # seconds each, if that is logged
    slowed: bool  # hardly any was quick, though they may be too few to judge by


class Pace(NamedTuple):
    """Of all the sites' pages. Rates are a second."""

    served: float
    failed: float
    took: float | None  # seconds each, if that is logged


class Backend:
    def __init__(self, second: int) -> None:
        self.learning = True  # of the usual, which must not take in a time of trouble
        self.overloaded = False
        self.troubled_at = 0.0  # the last page that was slow or failed
        self.waited_at = 0.0  # the last time that the queue turned someone back
        self._ended: dict[int, _Second] = {}
        self._arrived = Counter[int]()
        self._learned_until = self._pruned_at = second
        self._pages = self._seconds = self._timed = self._took = 0.0  # fading totals
        self._slow_after = tuning.SLOW_SECONDS

    def note(self, time: float, status: int, took: float | None) -> None:
        """A page that reached the backend."""
        second = self.second(time)
        is_slow = took is not None and took > self._slow_after
        if status == _GAVE_UP and took is not None and not is_slow:
            return  # a click on another link, which says nothing of the backend
        self._arrived[int(time - (took or 0))] += 1
        if status in _FAILURES:
            second.failed, self.troubled_at = second.failed + 1, time
            return
        if is_slow:
            second.slow, self.troubled_at = second.slow + 1, time
        else:
            second.quick += 1
        if took is not None:
            second.timed, second.took = second.timed + 1, second.took + took

    def second(self, time: float) -> _Second:
        if (found := self._ended.get(int(time))) is None:
            if time >= self._learned_until + 2 * _SETTLES_SECONDS:
                self._learn(int(time) - _SETTLES_SECONDS)
            found = self._ended[int(time)] = _Second()
        return found

    def _learn(self, until: int) -> None:
        since, self._learned_until = self._learned_until, until
        if self.learning:
            kept = exp((since - until) / tuning.JUST_BEFORE_SECONDS)
            latest = takewhile(lambda item: item[0] >= since, reversed(self._ended.items()))
            seconds = [each for at, each in latest if at < until]
            self._seconds = kept * self._seconds + (1 - kept) * tuning.JUST_BEFORE_SECONDS
            self._pages = kept * self._pages + sum(s.quick + s.slow + s.failed for s in seconds)
            self._timed = kept * self._timed + sum(each.timed for each in seconds)
            self._took = kept * self._took + sum(each.took for each in seconds)
            usual = self._took / self._timed if self._timed else 0
            self._slow_after = max(tuning.SLOW_SECONDS, tuning.SLOW_FACTOR * usual)
        if until > self._pruned_at + 4 * _KEPT_SECONDS or len(self._ended) > 2 * _KEPT_SECONDS:
            self._pruned_at, oldest = until, until - _KEPT_SECONDS
            self._ended = {at: each for at, each in self._ended.items() if at > oldest}
            self._arrived = Counter({at: n for at, n in self._arrived.items() if at > oldest})

    @property
    def usual_rate(self) -> float | None:
        """Pages a second, before any trouble. None if there was no such time."""
        return self._pages / self._seconds if self._seconds else None

    def read(self, now: float, cpu_is_full: bool) -> Reading:
        """Of the last few seconds, or of as many more as it takes to have enough pages."""
        total, end = _Second(), int(now)
        for back in range(_KEPT_SECONDS):
            if each := self._ended.get(end - back):
                total.quick, total.slow = total.quick + each.quick, total.slow + each.slow
                total.timed, total.took = total.timed + each.timed, total.took + each.took
                total.failed += each.failed
            if (pages := total.quick + total.slow + total.failed) >= _ENOUGH and back >= 2:
                break
        answered, failing = pages - total.failed, total.failed / (pages or 1)
        goes_on = now - self.troubled_at <= max(3, 4 * (back + 1) / (pages or 1))
        slowed = total.quick <= tuning.STILL_QUICK * pages
        if total.timed or not answered:  # in a backlog even the cheapest page waits
            struggling = goes_on and slowed
        else:
            struggling = cpu_is_full or (goes_on and failing >= tuning.FAILING)
        took = total.took / total.timed if total.timed else None
        finishing = answered / (now - end + back)
        return Reading(struggling and pages >= _FEWEST, finishing, failing, took, slowed)

    def served(self, now: float, seconds: int) -> float:
        """Pages a second, over so many whole ones."""
        return sum(each.quick + each.slow for each in self.last(now, seconds)) / seconds

    def wanted(self, now: float, seconds: int) -> float:
        """The same, with those that failed or were refused."""
        return (
            sum(s.quick + s.slow + s.failed + s.refused for s in self.last(now, seconds)) / seconds
        )

    def is_at_ease(self, now: float) -> bool:
        """Whether its pages have lately taken about as long as usual, as far as the log says."""
        seconds = self.last(now, 30)
        timed, took = sum(each.timed for each in seconds), sum(each.took for each in seconds)
        return took * self._timed <= tuning.AT_EASE * self._took * timed

    def was_slow(self, now: float) -> bool:
        """Whether most of the last minute's pages were slow or failed."""
        seconds = self.last(now, 60) if self.troubled_at > now - 60 else []
        troubled = sum(each.slow + each.failed for each in seconds)
        return troubled > _FEW and troubled > sum(each.quick for each in seconds)

    def last(self, now: float, seconds: int) -> list[_Second]:
        return list(filter(None, map(self._ended.get, range(int(now) - seconds, int(now)))))

    def most_arrivals(self, now: float, seconds: int, within: int) -> int:
        """The pages that came in the busiest so many seconds, of the last `within`."""
        most = count = 0
        first = int(now) - min(within, _KEPT_SECONDS)
        for at in range(first, int(now) + 1):
            count += self._arrived[at] - (
                self._arrived[at - seconds] if at - seconds >= first else 0
            )
            most = max(most, count)
        return most


class Backends:
    def __init__(self) -> None:
        self.sites: dict[str, Backend] = {}  # "" has the lines whose site no rule could name
        self._by_host: dict[str, Backend] = {}

    def of(self, host: str, time: float) -> Backend:
        if (backend := self._by_host.get(host)) is None:
            has_room = len(self._by_host) < MAX_SITES
            name = host if has_room and is_site_name(host) else ""
            backend = self.sites[name] = self.sites.get(name) or Backend(int(time))
            if has_room:
                self._by_host[host] = backend
        return backend

    def site_of(self, host: str) -> str:
        return host if host in self.sites else ""

    def pace(self, now: float, seconds: int) -> Pace:
        lately = [each for backend in self.sites.values() for each in backend.last(now, seconds)]
        served, timed = sum(s.quick + s.slow for s in lately), sum(s.timed for s in lately)
        took = sum(each.took for each in lately) / timed if timed else None
        return Pace(served / seconds, sum(each.failed for each in lately) / seconds, took)

    def waited_at(self, site: str) -> float:
        """At that site, or with no name at any."""
        backends = (each for name, each in self.sites.items() if site in ("", name))
        return max((backend.waited_at for backend in backends), default=0)
