"""A fair sample of whole requests, in which to look for what no total shows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random

from botguard.model.requests import Request
from botguard.report.analysis import Load

PAGES, _DOWNLOADS, _FILES = 6000, 500, 1000  # the most rows of each sample
_KEPT = 0.7  # of the rows, when it is full


@dataclass(slots=True)
class Sampled:
    request: Request
    client: Load | None = None  # what its address took around then


class Sample:
    """At random, since a stride would fall into step with sources that alternate. The seed is
    fixed, so that one log always gives one report."""

    def __init__(self, capacity: int) -> None:
        self.rows: list[Sampled] = []
        self._capacity, self._chance, self._random = capacity, 1.0, Random(0)
        self._offered = 0

    @property
    def scale(self) -> float:
        """The requests that a row stands for."""
        return self._offered / (len(self.rows) or 1)

    def offer(self, chosen: list[int], request: Callable[[int], Request]) -> None:
        """Some of a block's requests, by their places in it."""
        self._offered += len(chosen)
        if self._chance < 1:
            chosen = self._random.sample(chosen, self._draws(len(chosen)))
        self._take(chosen, request)

    def offer_bytes(self, sizes: Sequence[int], request: Callable[[int], Request]) -> None:
        """Each byte has the same chance, so a large request may be taken more than once."""
        total = sum(sizes)
        while total * self._chance > self._capacity:
            self._thin()
        if draws := self._draws(total):
            self._take(self._random.choices(range(len(sizes)), sizes, k=draws), request)

    def note_clients(self, load_of: Callable[[str], Load]) -> None:
        for row in self.rows:
            row.client = row.client or load_of(row.request.address)

    def _draws(self, offered: int) -> int:
        return int(offered * self._chance + self._random.random())

    def _take(self, chosen: list[int], request: Callable[[int], Request]) -> None:
        self.rows += map(Sampled, map(request, chosen))
        while len(self.rows) > self._capacity:
            self._thin()

    def _thin(self) -> None:
        self.rows = [row for row in self.rows if self._random.random() < _KEPT]
        self._chance *= _KEPT


@dataclass
class Samples:
    pages: Sample = field(default_factory=lambda: Sample(PAGES))
    downloads: Sample = field(default_factory=lambda: Sample(_DOWNLOADS))
    files: Sample = field(default_factory=lambda: Sample(_FILES))  # missing, or sent again
    has_agents: bool = False  # whether the log has that field at all
