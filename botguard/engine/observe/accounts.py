"""What one source has asked for: by the minute for an hour, and by the hour for a day."""

from base64 import b64decode, b64encode
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import log
from typing import Annotated, Any, NamedTuple
from zlib import compress, decompress
from zlib import error as ZlibError  # noqa: N812

from pydantic import AfterValidator, PlainSerializer, PlainValidator

from botguard.model.bots import Bot
from botguard.model.clock import Hour, Minute, Time
from botguard.model.sources import Source, Trait


class Usage(NamedTuple):
    """Refused requests are in `requests` and `pages` too: they are still demand."""

    requests: float = 0
    refused_requests: float = 0
    bytes: float = 0
    pages: float = 0
    refused_pages: float = 0
    seconds: float = 0  # server time of the pages served, where it is logged
    lenient: float = 0  # pages that may be a person's, and count for less toward a fixed limit
    verified: float = 0  # pages from a crawler's verified addresses
    failed: float = 0  # pages, free or not, that the site answered with a 4xx
    logins: float = 0  # posts to a login page
    free: float = 0  # pages that nginx answered alone. They cost nothing, so are not in `pages`.

    @property
    def served(self) -> float:
        return self.pages - self.refused_pages


# A cell is a Usage as a list, so that counting a line allocates nothing.
REQUESTS, REFUSED_REQUESTS, BYTES, PAGES, REFUSED_PAGES, SECONDS = range(6)
LENIENT, VERIFIED, FAILED, LOGINS, FREE = range(6, len(Usage._fields))
Cell = list[int | float]
_EMPTY: Cell = list(Usage())

ADDRESS_SLOTS = 2048
TARGET_SLOTS = 128
_FEW_TARGETS = 10
_AWAY_MINUTES = 5


def _sum(cells: Iterable[Cell]) -> Usage:
    return Usage(*map(sum, zip(*cells, strict=True)))


def _add(cells: dict[int, Cell], key: int, cell: Cell, scale: float = 1) -> None:
    old = cells.get(key) or Usage()
    cells[key] = [max(0, round(had + scale * more, 3)) for had, more in zip(old, cell, strict=True)]


def _unpacked(sketch: Any) -> bytearray:
    try:
        slots = bytearray(decompress(b64decode(sketch)))
    except (TypeError, ZlibError):
        slots = bytearray()
    if len(slots) not in (ADDRESS_SLOTS, TARGET_SLOTS):
        raise ValueError("not a sketch")
    return slots


# Marks that estimate how many distinct things have been seen.
Sketch = Annotated[
    Any,
    PlainValidator(_unpacked),
    PlainSerializer(lambda slots: b64encode(compress(slots, 1)).decode()),
]
# Checked as a Usage, so a column that a later version adds is read as zero.
_StoredCell = Annotated[Cell, AfterValidator(lambda cell: _padded(cell))]
# The rest of a listed bot is looked up again, since the tables change.
_StoredBot = Annotated[
    Bot, PlainSerializer(lambda b: {"name": b.name, "category": b.category, "pattern": b.pattern})
]


def _padded(cell: Cell) -> Cell:
    if len(cell) > len(Usage._fields):
        raise ValueError("too many columns")
    return list(Usage(*cell))


class Mostly(NamedTuple):
    """Where a source spends."""

    site: str
    pattern: str
    share: float

    def __str__(self) -> str:
        return f"{f'{self.site} {self.pattern}'.strip()} ({self.share:.0%})"


@dataclass(eq=False)
class Account:
    source: Source
    bot: _StoredBot | None = None  # what it calls itself
    first_seen: Time = 0
    newest: Minute = 0  # the latest with a request
    minutes: dict[Minute, _StoredCell] = field(default_factory=dict)
    hours: dict[Hour, _StoredCell] = field(default_factory=dict)  # what has aged out of `minutes`
    sketch: Sketch = None  # of its addresses, or for a client, of its targets
    total_pages: int = 0  # with the free ones that failed or were posts
    total_bytes: int = 0
    baseline: tuple[int, int] = (0, 0)  # the totals when its last rule ended
    mostly: Mostly | None = None

    # The rest is for clients alone.
    parent: Source | None = None  # the crawler or flood that its requests are also charged to
    detached: bool = False  # it uses a crawler's name, but is judged by itself
    spoofed: bool = False  # and that name is known to be false
    script_trait: Trait = ""  # of its latest page that was not lenient

    def __post_init__(self) -> None:
        slots = TARGET_SLOTS if self.source.kind == "client" else ADDRESS_SLOTS
        if len(self.sketch or ()) != slots:
            self.sketch = bytearray(slots)
        self.next_check = (0.0, 0.0)  # no fixed limit can be crossed before the totals reach these
        self.closed = False  # dropped from the ledger, though a client may still point to it
        self._latest_targets: tuple[int, ...] = ()

    def charge(
        self,
        minute: int,
        page: bool,
        refused: bool,
        size: int,
        seconds: float,
    ) -> Cell:
        cell = self.minutes.get(minute) or self._open_minute(minute)
        cell[REQUESTS] += 1
        cell[BYTES] += size
        self.total_bytes += size
        if page:
            cell[PAGES] += 1
            self.total_pages += 1
            if seconds:
                cell[SECONDS] += seconds
        if refused:
            cell[REFUSED_REQUESTS] += 1
            cell[REFUSED_PAGES] += page
        return cell

    def carry_in(self, pages: int, size: int, since: float, lenient: bool) -> None:
        """What a client asked for before it had this account."""
        cell = self.minutes.get(int(since // 60)) or self._open_minute(int(since // 60))
        for column, amount in enumerate(
            Usage(pages, bytes=size, pages=pages, lenient=pages if lenient else 0)
        ):
            cell[column] += amount
        self.total_pages += pages
        self.total_bytes += size

    def repeats(self, target: str) -> bool:
        """Whether this is one of the few URLs that it has just been asking for."""
        mark = hash(target)
        if mark in self._latest_targets:
            return True
        self._latest_targets = (mark, *self._latest_targets[: _FEW_TARGETS - 1])
        return False

    def _open_minute(self, minute: int) -> Cell:
        if minute > self.newest:
            self.newest = minute
            if len(self.minutes) > 75 or minute - next(iter(self.minutes), minute) > 120:
                self._age()
        elif minute < self.newest - 60:  # a backlog, perhaps from another file
            if minute < self.newest - 1440:
                return list(Usage())
            return self.hours.setdefault(minute // 60, list(Usage()))
        cell = self.minutes[minute] = _EMPTY.copy()
        return cell

    def _age(self) -> None:
        aged: dict[int, list[Cell]] = {}
        for minute in [minute for minute in self.minutes if minute < self.newest - 60]:
            aged.setdefault(minute // 60, []).append(self.minutes.pop(minute))
        for hour, cells in aged.items():
            _add(self.hours, hour, list(_sum(cells)))
        first = self.newest // 60 - 24
        self.hours = {hour: cell for hour, cell in self.hours.items() if hour > first}

    def usage(self, end: int, minutes: int) -> Usage:
        """Over so many minutes before the minute `end`, which is left out. At most an hour."""
        if self.newest < end - minutes:
            return Usage()
        return _sum(filter(None, map(self.minutes.get, range(end - minutes, end))))

    def day(self, end: int) -> Usage:
        """Whole hours only, so that it is never more than the last 24 hours held."""
        first = (end - 1) // 60 - 23
        old = (cell for hour, cell in self.hours.items() if hour >= first)
        return _sum((*old, *(c for minute, c in self.minutes.items() if minute // 60 >= first)))

    def minutes_known(self, end: int, most: int) -> int:
        """What to divide by for a rate: a newcomer has not been here for the whole window."""
        return min(most, max(5, end - int(self.first_seen // 60)))

    def has_left(self, now: float) -> bool:
        return self.newest < now // 60 - _AWAY_MINUTES

    @property
    def distinct(self) -> int:
        """By linear counting: nearly exact for a few, and within a few percent for thousands."""
        slots = len(self.sketch)
        return round(-slots * log(max(self.sketch.count(0), 1) / slots))

    def reset_baseline(self) -> None:
        """What it has done so far counts toward no further limit."""
        self.baseline = (self.total_pages, self.total_bytes)
        self.next_check = (0, 0)

    def refund(self, part: "Account") -> None:
        for own, others in ((self.minutes, part.minutes), (self.hours, part.hours)):
            for key in own.keys() & others.keys():
                _add(own, key, others[key], -1)
