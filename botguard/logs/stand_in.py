"""Which log a request is read from: botguard's own, or the operator's file that it stands in for.

The choice goes by the request's second alone, so no line is ever compared with another.
"""

import math
import os
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from botguard.logs.archives import STDIN, read_blocks
from botguard.logs.columns import Columns
from botguard.logs.files import live_name
from botguard.logs.parser import LogParser, Table
from botguard.logs.sites import Sites
from botguard.model.own_log import (
    MAX_CUTS_BYTES,
    PREFIX,
    Cut,
    as_seen_from,
    cuts_file,
    load_cuts,
    rotated,
)
from botguard.model.text import printable

Outage = tuple[float, float]  # the first second whose lines it lacks, and the first after that


def read_cuts(own: Path) -> list[Cut]:
    with suppress(OSError), cuts_file(own).open("rb") as file:
        return load_cuts(file.read(MAX_CUTS_BYTES))
    return []


class StandIn:
    """One log of botguard's. It stands in for nothing before its first cut, or in an outage."""

    def __init__(self, own: Path, cuts: Sequence[Cut], outages: Sequence[Outage] = ()) -> None:
        self._own, self._cuts = own, [Cut(0), *cuts]
        for start, end in outages:
            self._interrupt(start, end)
        self._times = [cut.time for cut in self._cuts]
        self._covers: dict[str, list[bool]] = {}
        self._sites = [frozenset(cut.sites) for cut in self._cuts]

    def _interrupt(self, start: float, end: float) -> None:
        earlier = [cut for cut in self._cuts if cut.time < start]
        then = [cut._replace(time=int(end)) for cut in self._cuts if cut.time <= end < math.inf]
        later = [cut for cut in self._cuts if cut.time > end]
        self._cuts = [*earlier, Cut(int(start)), *then[-1:], *later]

    def covers(self, path: str, since: float = math.inf, until: float = math.inf) -> bool:
        """Whether it stands in for that file all through those times; by default, from now on."""
        return all(self._covers_of(path)[self._at(since) : self._at(until) + 1])

    def others_that_count(self, path: str, times: Sequence[float]) -> list[bool] | None:
        """Of the lines of an operator's file. None if all do."""
        covers = self._covers_of(path)
        if not times or not any(covers[self._at(min(times)) : self._at(max(times)) + 1]):
            return None
        return [not covers[self._at(time)] for time in times]

    def own_that_count(self, columns: Columns) -> list[bool] | None:
        """Around a cut, nginx also writes lines that are still read from the operator's files."""
        times, sites = columns.times, columns.text("site")
        first = self._at(min(times, default=0))
        all_in = self._sites[first].issuperset(map(str.lower, set(sites)))
        if all_in and first == self._at(max(times, default=0)):
            return None
        lines = zip(times, sites, strict=True)
        return [site.lower() in self._sites[self._at(time)] for time, site in lines]

    def _at(self, time: float) -> int:
        return bisect_right(self._times, time) - 1

    def _covers_of(self, path: str) -> list[bool]:
        if path not in self._covers:
            name = as_seen_from(self._own, path)
            self._covers[path] = [_is_among(name, cut.files) for cut in self._cuts]
        return self._covers[path]


def _is_among(name: str, globs: Iterable[str]) -> bool:
    return any(name == glob or ("*" in glob and fnmatchcase(name, glob)) for glob in globs)


class PastLogs:
    """For files that are read whole: which of their lines count, so that each request does once."""

    def __init__(self, paths: Sequence[Path], sites: Sites, warn: Callable[[str], None]) -> None:
        self._sites = sites
        self._live = {path: live_name(os.path.abspath(path)) for path in paths}
        begins = {path: time for path in paths if len(paths) > 1 and (time := _begins(path))}
        self._stand_ins: dict[str, StandIn] = {}
        for own in {self._live[path] for path in begins} if len(begins) < len(paths) else ():
            files = [path for path in begins if self._live[path] == own]
            if not (cuts := read_cuts(Path(own))):
                warn(
                    f"{printable(own)} is left out, as nothing says which of the other logs it "
                    f"repeats. That is in {cuts_file(Path(own)).name}, which belongs beside it."
                )
            # The second in which it was rotated is partly in a file that is not here.
            first = int(min(map(begins.__getitem__, files))) + rotated(Path(own)).exists()
            last = int(max(path.stat().st_mtime for path in files))
            self._stand_ins[own] = StandIn(Path(own), cuts, [(0, first), (last + 1, math.inf)])

    def counted(self, path: Path, table: Table) -> Table:
        live = self._live[path]
        if own := self._stand_ins.get(live):
            return table.where(own.own_that_count(table.columns))
        for stand_in in self._stand_ins.values():
            table = table.where(stand_in.others_that_count(live, table.columns.times))
        return table.where(self._sites.first_hops(live, table.columns.addresses))

    def is_repeat(self, path: Path) -> bool:
        return self._sites.is_repeat(self._live[path], self._live.values())


def _begins(path: Path) -> float | None:
    """The time of its first line, if it is a log of botguard's."""
    if path == STDIN or not path.is_file():  # a pipe can be read only once
        return None
    block = next(read_blocks(path, lambda message: None), b"")
    if not block.startswith(PREFIX.encode()):
        return None
    return min(LogParser().tabulate(block).columns.times, default=None)
