"""How much of the usual traffic a rule would meet."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import compress, count
from typing import NamedTuple

from botguard.engine import tuning
from botguard.engine.observe.counts import Counts
from botguard.engine.observe.usual import Part
from botguard.model.addresses import number_of, span_of
from botguard.model.bots import Directory
from botguard.model.owners import Owners
from botguard.model.requests import Request
from botguard.model.sources import Source
from botguard.model.text import MINUTE

_MAX_REMEMBERED = 2000


class Index:
    """Sets of requests as bits of an integer, so that each pattern is tried on them only once."""

    def __init__(self, requests: Sequence[Request], owners: Owners, directory: Directory) -> None:
        self.requests = requests
        self._owners, self._directory = owners, directory
        self._masks: dict[Source, int] = {}

    def of(self, sources: Iterable[Source]) -> int:
        mask = 0
        for source in sources:
            who = -1 if source.kind == "swarm" else self._mask(source.whole)
            path = self._mask(Source("swarm", source.pattern)) if source.pattern else -1
            trait = self._mask(Source("swarm", "", trait=source.trait)) if source.trait else -1
            mask |= who & path & trait
        return mask

    def _mask(self, source: Source) -> int:
        if source not in self._masks:
            if len(self._masks) >= _MAX_REMEMBERED:
                self._masks.clear()
            self._masks[source] = sum(1 << at for at in compress(count(), self._met(source)))
        return self._masks[source]

    @cached_property
    def _numbers(self) -> list[int]:
        return [number_of(request.address) or -1 for request in self.requests]

    def _met(self, source: Source) -> Iterable[object]:
        requests, key = self.requests, source.key
        match source.matched_by:
            case "path":
                return map(source.narrows_to, requests)
            case "agent":
                return (request.agent == key for request in requests)
            case "address":
                first, last = span_of(key)
                return (first <= number <= last for number in self._numbers)
            case "owner":
                return (f"AS{self._owners.find(request.address)}" == key for request in requests)
        bots = (self._directory.classify(request.agent) for request in requests)
        return (bot and bot.pattern and key in (bot.name, bot.category) for bot in bots)


class Share(NamedTuple):
    people: float  # of the usual people's pages, with a margin for how few have been seen
    traffic: float  # of all the usual pages, as seen
    unnamed: float  # of those that succeed and name no crawler

    @property
    def is_unusual(self) -> bool:
        return self.people <= tuning.UNUSUAL


class UsualShares:
    def __init__(self, counts: Counts, directory: Directory) -> None:
        self.made_for = (counts.usual.version, counts.owners)
        self._counts, self._directory = counts, directory
        self._indexes: dict[Part, Index] = {}

    def _index(self, part: Part) -> Index:
        if part not in self._indexes:
            requests = [row.request for row in self._counts.usual.rows(part)]
            self._indexes[part] = Index(requests, self._counts.owners, self._directory)
        return self._indexes[part]

    @property
    def people_seen(self) -> int:
        return len(self._index("people").requests)

    def of(self, sources: Sequence[Source], doubt: float = 0, assets_too: bool = False) -> Share:
        """`doubt`: so many more people are presumed under them than were seen."""
        people = self._people_share("people", sources, doubt)
        if assets_too:
            people = max(people, self._people_share("downloads", sources, 0))
            sent = self._share(sources, "downloads")
            return Share(people, sent, sent)
        unnamed = self._share(sources, "people", "others")
        return Share(people, self._share(sources, "people", "others", "crawlers"), unnamed)

    def _share(self, sources: Sequence[Source], *parts: Part) -> float:
        met = offered = 0.0
        for part in parts:
            index, volume = self._index(part), self._counts.usual.offered(part)
            met += volume * index.of(sources).bit_count() / (len(index.requests) or 1)
            offered += volume
        return met / (offered or 1)

    def _people_share(self, part: Part, sources: Sequence[Source], doubt: float) -> float:
        index = self._index(part)
        return (index.of(sources).bit_count() + doubt) / (
            len(index.requests) + tuning.PRESUMED_ROWS
        )

    def visits_a_minute(self, source: Source) -> float:
        """By browsers, at its site. The sample is thinned, so it is too few if anything."""
        rows, met = self._counts.usual.rows("people"), self._index("people").of([source])
        own = (row for at, row in enumerate(rows) if met >> at & 1 and row.browser)
        visits = sum(source.site in ("", row.site) for row in own)
        return visits * MINUTE / max(rows[-1].time - rows[0].time, MINUTE) if rows else 0
