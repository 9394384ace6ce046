"""Every log that the settings match, read in time order and in bounded rounds."""

import os
import re
import time
from binascii import crc32
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from glob import glob
from pathlib import Path

from botguard.logs.files import rotated_siblings
from botguard.logs.follow.cursor import Cursor, Head
from botguard.logs.follow.folders import FolderWatch, is_shut
from botguard.logs.follow.lineage import LogFile
from botguard.logs.follow.log import FIRST_READ_BYTES, FollowedLog
from botguard.logs.follow.own import FollowedOwnLog
from botguard.logs.parser import LogParser
from botguard.logs.sites import NO_SITES, Sites
from botguard.model.events import Lines, Trouble
from botguard.model.own_log import rotated
from botguard.model.records import Damage
from botguard.model.text import DAY, MINUTE, printable
from botguard.settings.nginx import Logs

BLOCKS_PER_ROUND = 8
_FORGET_SECONDS = DAY  # after a live file has gone
_FILE_CLOCK_LAG = 20_000_000  # nanoseconds: files are dated by a coarser clock
_GLOB, _OWN = "glob:", "own:"
SPARED_SECONDS = 10  # between looks at a file that is at rest, or that botguard's log stands in for
_BUFFERED_BYTES = 2 * 1024 * 1024  # nginx's `buffer=` may hold back lines from before a cut


class Follower:
    def __init__(
        self, settings: Logs, positions: Mapping[str, str], sites: Sites = NO_SITES
    ) -> None:
        """ConfigError if a format is bad."""
        LogParser(formats=settings.format)
        self.patterns = [os.path.abspath(os.path.expanduser(path)) for path in settings.paths]
        self._own = _own_logs(settings, positions)
        self.patterns += self._own
        self.settings, self.sites = settings, sites
        self.logs = {
            path: FollowedLog(path, self._parser(path), saved)
            for path, saved in positions.items()
            if any(_matches(path, pattern) for pattern in self.patterns)
        }
        # When each glob was last expanded. A log that it did not match then is new since then.
        self._expanded = {
            pattern: int(positions[_GLOB + pattern])
            for pattern in self.patterns
            if positions.get(_GLOB + pattern, "").isdecimal()
        }
        self.damage = [
            Damage(f"the place reached in {printable(path)}")
            for path, log in self.logs.items()
            if not log.whole
        ]
        self._counted_until = _counted_by_pairing(positions)
        self._last_seen: dict[str, float] = {}
        self._matches: set[str] = set()
        self._repeats: set[str] = set()
        self._waiting: list[FollowedLog] = []  # those with bytes to read
        self._next_full_look = 0.0
        self._folders = FolderWatch(self.patterns)

    def read(self, uptime: float) -> Iterator[Lines | Trouble]:
        """One round. `positions` covers exactly what has been yielded so far."""
        if self._folders.due(uptime):
            self._discover(uptime)
        looked_at = dict.fromkeys((*self._waiting, *self._look(uptime)))
        self._note_gaps()
        self._waiting = waiting = [log for log in looked_at if log.bytes_behind]
        for _ in range(BLOCKS_PER_ROUND + len(waiting)):
            if not waiting:
                break
            # A spared file waits, as botguard's log decides which of its lines count.
            log = min(waiting, key=lambda log: (self.is_spared(log), log.reached))
            lines = self._read(log)
            if lines.requests or lines.unparsed:
                yield lines
            if not log.bytes_behind:
                waiting.remove(log)
        for log in looked_at:
            while log.gaps:
                title, text = f"Lines may be missing from {printable(log.path)}", log.gaps.pop(0)
                key = f"log-gap:{crc32(ascii((title, text)).encode()):x}"
                yield Trouble(key, title, text, lasting=False, journal_only=True)

    def is_spared(self, log: FollowedLog) -> bool:
        """Whether its requests are now read from another log."""
        if log.path in self._repeats:
            return True
        return any(own.stand_in.covers(log.path) for own in self._own.values())

    def _look(self, uptime: float) -> list[FollowedLog]:
        """Gives those that it looked at."""
        logs = [log for log in self.logs.values() if log.path not in self._own]
        if uptime >= self._next_full_look:
            self._next_full_look = uptime + SPARED_SECONDS
        else:
            logs = [log for log in logs if not (self.is_spared(log) or log.is_at_rest(uptime))]
        # These go last, so that they have got at least as far as any line seen in the others.
        logs += (self.logs[path] for path in self._own if path in self.logs)
        for log in logs:
            log.look(uptime)
        for own in self._own.values():
            own.look()
        return logs

    def _read(self, log: FollowedLog) -> Lines:
        block = log.read()
        self._note_gaps()
        if log.path in self._repeats or self._passes_over(log, block):
            return Lines(log.path, ())
        table = log.parser.tabulate(block)
        if times := table.columns.times:
            log.reached = times[-1]
        if own := self._own.get(log.path):
            table = table.where(own.own_that_count(table.columns))
        else:
            for path, own in self._own.items():
                if times and self._has_stopped(path, log, max(times)):
                    own.interrupt()
                table = table.where(own.others_that_count(log.path, table.columns.times))
            if times and times[0] < self._counted_until:
                table = table.where([time >= self._counted_until for time in table.columns.times])
            table = table.where(self.sites.first_hops(log.path, table.columns.addresses))
        log.passed_over = 0 if table.line_numbers else log.passed_over + len(block)
        requests = table.columns.requests(log.parser.site_of)
        return Lines(log.path, requests, table.unparsed, table.example)

    def _note_gaps(self) -> None:
        """The operator's files fill those of botguard's log."""
        for path, own in self._own.items():
            if (log := self.logs.get(path)) and log.gaps:
                log.gaps.clear()
                own.interrupt()

    def _passes_over(self, log: FollowedLog, block: bytes) -> bool:
        """Well after a cut, a block's last line is enough to show that none of them counts."""
        if log.passed_over < _BUFFERED_BYTES:
            return False
        last = log.parser.parse_line(block[block.rfind(b"\n", 0, -1) + 1 :])
        if last and any(
            own.has_reached(last.time) and own.stand_in.covers(log.path, log.reached, last.time)
            for own in self._own.values()
        ):
            log.reached = last.time
            return True
        return False

    def _has_stopped(self, own_path: str, log: FollowedLog, time: float) -> bool:
        """Whether botguard's log lacks a line that it should share with this one."""
        own, own_log = self._own[own_path], self.logs.get(own_path)
        if (own_log and own_log.bytes_behind) or not own.stand_in.covers(log.path, time, time):
            return False
        # A second hop's line is written first, while the client may still be reading.
        return not own.has_reached(time - MINUTE if self.sites.has_second_hops(log.path) else time)

    def positions(self) -> dict[str, str]:
        globs = {_GLOB + pattern: str(at) for pattern, at in self._expanded.items()}
        own = {_OWN + path: own.save() for path, own in self._own.items()}
        return globs | own | {path: log.save() for path, log in self.logs.items()}

    @property
    def bytes_behind(self) -> int:
        return sum(log.bytes_behind for log in self._waiting)

    def seconds_behind(self, now: float) -> float:
        behind = (log for log in self._waiting if log.reached and log.bytes_behind)
        times = [log.reached for log in behind if not self.is_spared(log)]
        return max(now - min(times, default=now), 0)

    def shut_folders(self) -> set[str]:
        """Those of its logs that this user may not list, so that no glob or rotation is seen."""
        return set(filter(is_shut, {log.folder for log in self.logs.values()}))

    def close(self) -> None:
        self._folders.close()
        for log in self.logs.values():
            log.close()

    def _parser(self, path: str) -> LogParser:
        return LogParser(self.settings.format, site_of=self.sites.in_file(path))

    def _discover(self, uptime: float) -> None:
        began = time.time_ns() - _FILE_CLOCK_LAG
        matches = {path for pattern in self.patterns for path in glob(pattern) or _exact(pattern)}
        shut = self.shut_folders()
        matches.update(
            path for path, log in self.logs.items() if log.folder in shut and _exact(path)
        )
        for path in list(self.logs):
            if path in matches or path not in self._last_seen:
                self._last_seen[path] = uptime
            elif uptime - self._last_seen[path] > _FORGET_SECONDS:
                self.logs.pop(path).close()
                del self._last_seen[path]
        if new := matches - self._matches - self.logs.keys():
            # A loose glob such as access.log* also matches the rotated files.
            earlier = {
                str(s) for path in {*matches, *self.logs} for s in rotated_siblings(Path(path))
            }
            for path in sorted(new - earlier, key=lambda path: (os.path.islink(path), path)):
                self._add(path)
        self._matches, self._expanded = matches, dict.fromkeys(self.patterns, began)
        self._repeats = {path for path in matches if self.sites.is_repeat(path, matches)}

    def _add(self, path: str) -> None:
        if os.path.isdir(path) and path not in self.patterns:
            return
        log = FollowedLog(path, self._parser(path))
        if times := [at for pattern, at in self._expanded.items() if _matches(path, pattern)]:
            log.cursors = [Cursor(Head(), 0, max(times), 0, "done")]  # all that is newer is unread
        for other in self.logs.values():
            if _same_file(path, other.path):
                return
            # A log that is renamed to another matching name keeps its place.
            if other.cursors and _continues(path, other):
                log.cursors = [other.cursors.pop()]
                log.cursors[0].stage = "live"
        self.logs[path] = log


def _own_logs(settings: Logs, positions: Mapping[str, str]) -> dict[str, FollowedOwnLog]:
    """One that was turned off is still followed: nginx may be writing it, or do so again."""
    saved = {key[len(_OWN) :]: text for key, text in positions.items() if key.startswith(_OWN)}
    logs = {path: FollowedOwnLog(path, text) for path, text in saved.items() if path in positions}
    if settings.own and (path := os.path.abspath(settings.own)) not in logs:
        logs[path] = FollowedOwnLog(path, "")
        with suppress(OSError):
            if rotated(settings.own).exists() or os.stat(path).st_size > FIRST_READ_BYTES:
                logs[path].interrupt()  # it will not be read from its beginning
    return logs


def _counted_by_pairing(positions: Mapping[str, str]) -> int:
    """Version 2 listed the requests that it had counted before their ordinary lines came, each as
    a second and a checksum. This is the second after the last of them."""
    seconds = re.findall(r" ([0-9a-f]{8})[0-9a-f]{8}", positions.get("twins:", ""))
    return max((int(second, 16) + 1 for second in seconds), default=0)


def _matches(path: str, pattern: str) -> bool:
    return path == pattern or fnmatchcase(path, pattern)


def _exact(pattern: str) -> list[str]:
    """A name with brackets in it, or one in a folder that cannot be searched, defeats glob."""
    try:
        os.stat(pattern)
    except PermissionError:
        return [pattern]
    except OSError:
        return []
    return [pattern]


def _same_file(one: str, other: str) -> bool:
    try:
        return os.path.samefile(one, other)
    except OSError:
        return False


def _continues(path: str, other: FollowedLog) -> bool:
    cursor = other.cursors[-1]
    try:
        stat = os.stat(path)
        file = LogFile(Path(path), stat.st_ino, False, stat.st_size, stat.st_mtime_ns)
    except OSError:
        return False
    return file.inode == cursor.inode and bool(cursor.head) and file.holds(cursor)
