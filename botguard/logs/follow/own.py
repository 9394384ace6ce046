"""Following botguard's own log, and going back to the operator's files whenever it fails.

A line of theirs is passed over only once this log has got as far as its second. If it has not,
it was deleted, emptied, shut or turned off, and an outage lasts until it is seen to work again.
"""

import math
from dataclasses import dataclass, field
from pathlib import Path

from botguard.logs.columns import Columns
from botguard.logs.stand_in import StandIn, read_cuts
from botguard.model.own_log import Cut, cuts_file
from botguard.model.records import Format

_MOST_OUTAGES = 20


@dataclass
class _Progress:
    reached: int = 0  # the last second of which it has given a line
    outages: list[tuple[int, int]] = field(default_factory=list)  # that have ended
    out_since: int | None = None
    others_reached: int = 0  # the last second counted from the operator's files


_PROGRESS = Format(_Progress)


class FollowedOwnLog:
    def __init__(self, path: str, saved: str) -> None:
        self._path = Path(path)
        self._progress = (_PROGRESS.load(saved)[0] if saved else None) or _Progress()
        self._cuts: list[Cut] = []
        self._stamp: tuple[int, int] | None = None
        self._rebuild()

    def save(self) -> str:
        return _PROGRESS.dump(self._progress)

    def look(self) -> None:
        """After a look at the logs, so that every cut among their lines is known."""
        try:
            found = cuts_file(self._path).stat()
            stamp = found.st_ino, found.st_ctime_ns
        except OSError:
            return  # the cuts that are known still hold
        if stamp != self._stamp:
            self._stamp, self._cuts = stamp, read_cuts(self._path)
            self._rebuild()

    def has_reached(self, time: float) -> bool:
        return int(time) <= self._progress.reached

    def interrupt(self) -> None:
        """Lines after those that it has given may be missing."""
        if self._progress.out_since is None:
            self._progress.out_since = self._progress.reached + 1
            self._rebuild()

    def own_that_count(self, columns: Columns) -> list[bool] | None:
        progress, times = self._progress, columns.times
        if times and progress.out_since is not None and max(times) >= progress.out_since:
            end = max(int(min(times)) + 1, progress.others_reached + 1, progress.out_since)
            progress.outages = [*progress.outages[-_MOST_OUTAGES:], (progress.out_since, end)]
            progress.out_since = None
            self._rebuild()
        progress.reached = max(progress.reached, int(max(times, default=0)))
        return self.stand_in.own_that_count(columns)

    def others_that_count(self, path: str, times: list[float]) -> list[bool] | None:
        progress = self._progress
        if progress.out_since is not None and self._planned.covers(path):
            progress.others_reached = max(progress.others_reached, int(max(times, default=0)))
        return self.stand_in.others_that_count(path, times)

    def _rebuild(self) -> None:
        since = self._progress.out_since
        outages = [*self._progress.outages, *([] if since is None else [(since, math.inf)])]
        self.stand_in = StandIn(self._path, self._cuts, outages)
        self._planned = StandIn(self._path, self._cuts)
