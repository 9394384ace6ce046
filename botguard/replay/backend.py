"""The site's backend, modelled: a few workers that share the CPUs, and a backlog before them."""

from collections import deque
from heapq import heapreplace
from typing import NamedTuple

from botguard.model.replay import HostModel
from botguard.model.requests import Request

_DEAREST = 10  # times the usual page: more of a logged time is taken to be waiting
_USUAL_PAGES = 1000


class Cost(NamedTuple):
    cpu: float  # seconds
    seconds: float  # that it holds a worker, on a host with nothing else to do


class Prices:
    """What each page costs: the model's figure on average, shared out by their logged times."""

    def __init__(self, cpu_per_page: float) -> None:
        self._plain = Cost(cpu_per_page, cpu_per_page)
        self._timed, self._usual = 0, 0.0

    def of(self, request: Request) -> Cost:
        if not (took := request.seconds):
            return self._plain
        counted = min(took, _DEAREST * self._usual or took)
        self._timed = min(self._timed + 1, _USUAL_PAGES)
        self._usual += (counted - self._usual) / self._timed
        cpu = self._plain.cpu * counted / self._usual
        return Cost(cpu, min(cpu, took))


class Backend:
    def __init__(self, model: HostModel) -> None:
        self.cores = float(model.type.vcpus)  # fewer while the host is held to its baseline
        self.other_cores = 0.0  # that other work wants
        self._pages = 0
        self._owed = 0.0  # CPU seconds taken on, and not yet spent
        self._backlog = model.backlog
        # When each is next free, and when it is last on a CPU.
        self._workers = [(0.0, 0.0)] * (model.workers or 2 * model.type.vcpus)
        self._starts: deque[float] = deque()  # of the pages that wait

    def take(self, now: float, cost: Cost) -> float | None:
        """The seconds until the page is ready, or None if the backlog is full."""
        start = self._workers[0][0]
        if start <= now:
            start = now
        else:
            while self._starts and self._starts[0] <= now:
                self._starts.popleft()
            if len(self._starts) >= self._backlog:
                return None
            self._starts.append(start)
        sharing = 1
        for _, working_until in self._workers:
            sharing += working_until > start
        cpu, seconds = cost
        working = cpu if cpu < seconds else seconds
        slowed = working
        if sharing + self.other_cores > self.cores:
            share = max((self.cores - self.other_cores) / sharing, self.cores / (sharing + 1))
            slowed = working / min(share, 1)
        end = start + slowed + (seconds - working)
        heapreplace(self._workers, (end, start + slowed))
        self._pages += 1
        self._owed += cpu
        return end - now

    def work(self, elapsed: float, background: float) -> float:
        """The CPU seconds that the host spent meanwhile, with those of its other work."""
        self.other_cores = background / elapsed
        spare = max(self.cores - self.other_cores, self.cores / 2)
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
