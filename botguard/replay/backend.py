"""The site's backend, modelled: a few workers that share the CPUs, and a backlog before them."""

from collections import deque
from heapq import heappop, heappush, heapreplace
from typing import NamedTuple

from botguard.model.replay import HostModel
from botguard.model.requests import Request

_LONGEST_WORK = 10.0  # seconds: more of a logged time is a long poll or a slow reader
_SLOW, _SLOW_FACTOR = 1.0, 4  # a slow page takes that long, and so many times the usual
_A_BACKLOG = 12  # slow pages in a row, all under way at once


class Cost(NamedTuple):
    cpu: float  # seconds
    seconds: float  # that it holds a worker, on a host with nothing else to do
    queued: bool = False  # on the real host, whose wait is then in its logged time and status


class Prices:
    """What each page costs: the model's figure for a usual one, and others by their logged time."""

    def __init__(self, cpu_per_page: float, is_guess: bool = False) -> None:
        # The real host served these pages, so a guess that is too dear must not overload the model.
        self._plain = Cost(cpu_per_page, cpu_per_page / 2 if is_guess else cpu_per_page)
        self._timed, self._usual = 0, 0.0
        self._slow_ends: deque[float] = deque(maxlen=_A_BACKLOG)
        self._queued_until = 0.0

    def of(self, request: Request) -> Cost:
        if (took := request.seconds) is None:
            return self._plain
        ends = self._slow_ends
        if took > max(_SLOW, _SLOW_FACTOR * self._usual):
            ends.append(request.time)
            if len(ends) == _A_BACKLOG and ends[0] > request.time - took:
                self._queued_until = request.time + took
        elif request.status < 499:
            ends.clear()
            self._queued_until = 0
        if request.time < self._queued_until:
            return self._plain._replace(queued=True)
        if not took:
            return self._plain
        took = min(took, _LONGEST_WORK)
        self._timed += 1
        self._usual += (took - self._usual) / self._timed
        cpu = self._plain.cpu * took / self._usual
        return Cost(cpu, min(cpu, took))


class Backend:
    def __init__(self, model: HostModel) -> None:
        self.cores = float(model.type.vcpus)  # fewer while the host is held to its baseline
        self._other_cores = 0.0  # that other work wants
        self._pages = 0
        self._owed = 0.0  # CPU seconds taken on, and not yet spent
        self._backlog, self._latest = model.backlog, 0.0
        self._workers = [0.0] * model.workers  # when each is next free
        self._working: list[float] = []  # when each page is done with the CPU
        self._starts: deque[float] = deque()  # of the pages that wait

    def take(self, now: float, cost: Cost) -> float | None:
        """The seconds until the page is ready, or None if the backlog is full."""
        cpu, seconds, _ = cost
        while self._starts and self._starts[0] <= now:
            self._starts.popleft()
        if self._workers[0] > now and len(self._starts) >= self._backlog:
            return None
        self._pages += 1
        self._owed += cpu
        if now < self._latest:  # a line out of order must not wait for pages that came after it
            return seconds
        start = self._latest = now
        if self._workers[0] > now:
            self._starts.append(start := self._workers[0])
        while self._working and self._working[0] <= start:
            heappop(self._working)
        working = slowed = cpu if cpu < seconds else seconds
        if (sharing := len(self._working) + 1) + self._other_cores > self.cores:
            share = max((self.cores - self._other_cores) / sharing, self.cores / (sharing + 1))
            slowed = working / min(share, 1)
        took = start - now + slowed + (seconds - working)
        heappush(self._working, start + slowed)
        heapreplace(self._workers, now + took)
        return took

    def work(self, elapsed: float, background: float) -> float:
        """The CPU seconds that the host spent meanwhile, with those of its other work."""
        self._other_cores = background / elapsed
        spare = max(self.cores - self._other_cores, self.cores / 2)
        done = min(self._owed, min(spare, len(self._workers)) * elapsed)
        self._owed -= done
        return min(done + background, self.cores * elapsed)

    def take_count(self) -> int:
        """The pages that it has taken on since the last call."""
        pages, self._pages = self._pages, 0
        return pages

    def runnable(self, now: float) -> int:
        has_backlog = self._starts and self._starts[-1] > now
        return len(self._workers) if has_backlog else 0
