"""The requests of many log files as one stream in time order, in bounded memory."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from pathlib import Path

from botguard.logs.archives import STDIN, read_blocks
from botguard.logs.diagnosis import why_unparsed
from botguard.logs.parser import LogParser
from botguard.logs.sites import NO_SITES, Sites
from botguard.logs.stand_in import PastLogs
from botguard.model.errors import BotguardError
from botguard.model.requests import Request
from botguard.model.text import DAY, printable

Entry = tuple[float, Request, bytes]  # the line itself is kept only if asked for
ALL_TIME = (-math.inf, math.inf)
_time = itemgetter(0)
_NEIGHBOURS = 20


class _File:
    def __init__(self, merged: "MergedLogs", path: Path) -> None:
        self.blocks = merged.blocks(path)
        self.waiting: list[Entry] = next(self.blocks, [])

    def take_until(self, horizon: float) -> list[Entry]:
        cut = bisect_right(self.waiting, horizon, key=_time)
        taken, self.waiting = self.waiting[:cut], self.waiting[cut:] or next(self.blocks, [])
        return taken


class MergedLogs:
    def __init__(
        self,
        paths: Sequence[Path],
        formats: Sequence[str],
        warn: Callable[[str], None],
        keep_text: bool = False,
        sites: Sites = NO_SITES,
        period: tuple[float, float] = ALL_TIME,
    ) -> None:
        self._period = period
        self._sites, self._past = sites, PastLogs(paths, sites, warn)
        self.lines = self.unparsed = 0
        self._paths = [path for path in paths if not self._past.is_repeat(path)]
        self._formats, self._warn, self._keep_text = formats, warn, keep_text

    def __iter__(self) -> Iterator[list[Entry]]:
        # A year of rotations is not held open: each file waits until its first line is due.
        unopened = sorted(((self._first_time(p), p) for p in self._paths), key=_time, reverse=True)
        files: list[_File] = []
        in_period = False
        while files or unopened:
            horizon = min((_time(file.waiting[-1]) for file in files), default=float("inf"))
            if unopened and unopened[-1][0] <= horizon:
                files.append(_File(self, unopened.pop()[1]))
            else:
                entries = [entry for file in files for entry in file.take_until(horizon)]
                if len(files) > 1:
                    entries.sort(key=_time)
                first, last = (bisect_left(entries, time, key=_time) for time in self._period)
                if first < last:
                    in_period = True
                    yield entries[first:last]
            files = [file for file in files if file.waiting]
        if self.lines == self.unparsed:
            raise BotguardError("found no request to replay")
        if not in_period and self._period != ALL_TIME:
            raise BotguardError("found no request to replay in that period")

    def _first_time(self, path: Path) -> float:
        if path == STDIN or not path.is_file():  # a pipe can be read only once
            return 0
        parser = LogParser(self._formats)
        for block in read_blocks(path, lambda message: None):
            if requests := parser.parse(block).requests:
                return min(request.time for request in requests)
        return 0

    def blocks(self, path: Path) -> Iterator[list[Entry]]:
        parser = LogParser(self._formats)
        site_of = self._sites.in_file(str(path))
        found, example, previous = False, "", 0.0
        for block in read_blocks(path, self._warn):
            table = parser.tabulate(block)
            self.lines += len(table.line_numbers) + table.unparsed
            self.unparsed += table.unparsed
            found, example = found or bool(table.line_numbers), example or table.example
            table = self._past.counted(path, table)
            requests = table.columns.requests(site_of)
            texts = table.texts(block) if self._keep_text else [b""] * len(requests)
            if requests:
                times = list(map(_time, requests))
                if max(times) - min(previous or times[0], min(times)) > DAY:
                    _pull_back_strays(times, requests, previous)
                previous = times[-1]
                yield sorted(zip(times, requests, texts, strict=True), key=_time)
        if example and not found:
            self._warn(f"{printable(str(path))}: {why_unparsed(example)}")


def _pull_back_strays(times: list[float], requests: list[Request], previous: float) -> None:
    """A line dated far ahead of those on both sides must not carry the replay's clock with it."""
    for index, time in enumerate(times):
        following = min(times[index + 1 : index + _NEIGHBOURS], default=time)
        if time > max(previous, following) + DAY:
            times[index] = max(previous, following)
            requests[index] = requests[index]._replace(time=times[index])
        previous = times[index]
