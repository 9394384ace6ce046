"""One live path, and the files that have borne that name."""

import os
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from botguard.logs.follow.cursor import BLOCK_BYTES, Cursor, Head, SavedCursor
from botguard.logs.follow.lineage import LogFile, awaits_truncation, list_files, locate, unread
from botguard.logs.parser import LogParser
from botguard.model.records import Format
from botguard.model.text import MINUTE

FIRST_READ_BYTES = 8 * 1024 * 1024
_LINGER_SECONDS = MINUTE  # for late writes to a file that is deleted or twice rotated
_VANISHED = (
    "The file being read was emptied or removed, and no rotated copy of it is beside it. Any lines "
    "added since the last read are not counted."
)
_COPIED = (
    "It was rotated by copytruncate, which loses whatever is written between the copy and the "
    "truncation: usually nothing, or a few lines. Rotating by `create` loses none."
)


@dataclass
class _Position:
    cursors: list[SavedCursor]


def _with_digests(position: dict[str, Any]) -> dict[str, Any]:
    """Until version 3 a cursor kept its file's first bytes, as Latin-1."""
    for cursor in position["cursors"]:
        cursor["head"] = asdict(Head.of(cursor["head"].encode("latin-1", "replace")))
    return position


_POSITION = Format(_Position, lambda cursors: {"cursors": cursors}, _with_digests)


class FollowedLog:
    """Its cursors run oldest first. The first marks where the files not yet read begin."""

    def __init__(self, path: str, parser: LogParser, saved: str = "") -> None:
        """With no cursors, it starts near the end of the live file."""
        self.path = path
        self.folder = os.path.dirname(path)
        self.parser = parser
        position, self.whole = _POSITION.load(saved) if saved else (None, True)
        self.cursors = list(map(Cursor.load, position.cursors)) if position else []
        self.exists = False
        self.error = ""  # why the live file cannot be read
        self.gaps: list[str] = []  # for the caller to report and clear
        self.reached = 0.0  # the time of the last line read
        self.passed_over = 0  # bytes, since the last line that counted
        self._located = False
        self._stamp: list[int] | None = None  # of the files that may still grow
        self._stirred = 0.0  # when that last changed

    def save(self) -> str:
        return _POSITION.dump(_Position([cursor.save() for cursor in self.cursors]))

    def close(self) -> None:
        for cursor in self.cursors:
            cursor.close()

    @property
    def bytes_behind(self) -> int:
        return sum(cursor.bytes_behind for cursor in self.cursors)

    def is_at_rest(self, uptime: float) -> bool:
        """Whether nothing has happened to it for a while. This is a `stat` call or two."""
        # nginx may still be writing a rotated file, even while there is no live one.
        rotated = (cursor.descriptor for cursor in self.cursors if cursor.stage != "live")
        stamp: list[int] = []
        with suppress(OSError):
            stamp += (os.fstat(file).st_size for file in rotated if file is not None)
            stat = os.stat(self.path)
            stamp += stat.st_ino, stat.st_size, stat.st_ctime_ns
        if stamp != self._stamp or self.error or not self._located:
            self._stamp, self._stirred = stamp, uptime
        return uptime - self._stirred > _LINGER_SECONDS

    def look(self, uptime: float) -> None:
        """Notice growth and rotation. When neither has happened this is a few `stat` calls."""
        try:
            self._retire(uptime)
            if not self._live_file_is_known():
                self._located = self._relocate()
            self.error = ""
        except OSError as error:
            self.error = error.strerror or str(error)

    def read(self) -> bytes:
        """One block from the oldest file that has any."""
        cursor = next(cursor for cursor in self.cursors if cursor.bytes_behind)
        try:
            block = cursor.read()
        except OSError as error:
            block = b""
            if cursor.stage == "live":
                cursor.close()  # the next look opens it again
                self.error = error.strerror or str(error)
            else:
                cursor.finish()
                self.gaps.append(f"A rotated file could not be read to its end: {error}.")
        return block

    def _live_file_is_known(self) -> bool:
        live = self.cursors[-1] if self.cursors and self.cursors[-1].stage == "live" else None
        try:
            stat = os.stat(self.path)
        except FileNotFoundError:
            self.exists = False
            return self._located and (live is None or live.descriptor is None)
        self.exists = True
        if live is None or not self._located or stat.st_ino != live.inode:
            return False
        if not live.head:
            # An empty file shows no sign of having been filled, copied and emptied again.
            return (stat.st_size, stat.st_mtime_ns) == (0, live.modified)
        return live.look()

    def _retire(self, uptime: float) -> None:
        rotated = [cursor for cursor in self.cursors if cursor.stage != "live"]
        for cursor in rotated:
            if cursor.descriptor is None:
                continue
            if not cursor.look():
                if cursor.bytes_behind:
                    self.gaps.append(_VANISHED)
                cursor.finish()
            elif not cursor.bytes_behind:
                cursor.stage = "drained"
                if cursor.quiet_since is None:
                    cursor.quiet_since = uptime
                # Until it is told to reopen its logs, nginx keeps writing to the newest of these.
                quiet = uptime - cursor.quiet_since >= _LINGER_SECONDS
                if quiet and (cursor is not rotated[-1] or cursor.deleted):
                    cursor.finish()
        while len(rotated) > 1 and rotated[0].stage == "done" and rotated[1].head:
            self.cursors.remove(rotated.pop(0))

    def _relocate(self) -> bool:
        """Match the cursors to the files now on disk. False if a rotation is under way."""
        files = list_files(Path(self.path))
        live_inode = files[-1].inode if files and files[-1].live else None
        intact = [c for c in self.cursors if (c.head or c.inode != live_inode) and c.look()]
        if not files and not intact:
            self.close()
            return True  # perhaps a volume that is not mounted yet: keep the place
        found = locate(self.cursors, intact, files)
        fresh = unread(self.cursors, found, files)
        if (
            self.cursors
            and self.cursors[-1].inode == live_inode
            and awaits_truncation(files, fresh)
        ):
            return False
        to_open = [f for c, f in found.items() if c not in intact and c.stage != "done"] + fresh
        with ExitStack() as undo:
            opened, gaps = _open_all(to_open, undo)
            if list_files(Path(self.path)) != files:
                return False
            undo.pop_all()
        self.gaps += gaps
        places = self._carry_over(intact, found, files, opened)
        for file in filter(opened.__contains__, fresh):
            cursor = Cursor(
                Head.of(file.head), 0, file.modified, 0, "live" if file.live else "rotated"
            )
            cursor.attach(*opened[file])
            if not self.cursors:
                cursor.offset = _recent_start(opened[file][0], file.size)
            places[cursor] = files.index(file)
        self.cursors = _marker(files, places) + sorted(places, key=places.__getitem__)
        return True

    def _carry_over(
        self,
        intact: list[Cursor],
        found: dict[Cursor, LogFile],
        files: list[LogFile],
        opened: dict[LogFile, tuple[int, bool]],
    ) -> dict[Cursor, int]:
        """The cursors that go on, each with its place among the files."""
        places: dict[Cursor, int] = {}
        place = -1
        for cursor in self.cursors:
            file = found.get(cursor)
            if file is None and cursor not in intact:
                cursor.close()
                if cursor.head and cursor.stage in ("live", "rotated"):
                    self.gaps.append(_VANISHED)
                continue
            if file and cursor.stage == "live" and cursor.descriptor and cursor not in intact:
                self.gaps.append(_COPIED)
            if file and file.live:
                cursor.stage = "live"
            elif cursor.stage == "live":
                cursor.stage = "rotated"
            if file in opened:
                cursor.head, cursor.modified = Head.of(file.head), file.modified
                if not file.compressed:
                    cursor.offset = min(cursor.offset, file.size)
                cursor.attach(*opened[file])
            elif cursor not in intact:
                cursor.finish()
            place = places[cursor] = files.index(file) if file else place
        return places


def _open_all(
    files: list[LogFile], undo: ExitStack
) -> tuple[dict[LogFile, tuple[int, bool]], list[str]]:
    """Each file's descriptor and whether it is compressed; and a gap for each that failed."""
    opened, gaps = {}, []
    for file in files:
        try:
            descriptor = os.open(file.path, os.O_RDONLY | os.O_NONBLOCK)
            undo.callback(os.close, descriptor)
            opened[file] = descriptor, not file.live and file.compressed
            _ = file.head  # read now, while the name is known to lead here
        except OSError as error:
            if file.live and not isinstance(error, FileNotFoundError):
                raise
            gaps.append(f"{file.path.name} was skipped: {error.strerror}.")
    return opened, gaps


def _marker(files: list[LogFile], places: dict[Cursor, int]) -> list[Cursor]:
    """A cursor on the newest file from before all the others, if none marks that place yet."""
    first = min(places, key=places.__getitem__, default=None)
    if first and first.head and first.stage != "live":
        return []
    older = files[: max(places[first], 0)] if first else files
    newest = next((file for file in reversed(older) if file.head), None)
    if newest is None:
        return []
    return [Cursor(Head.of(newest.head), 0, newest.modified, newest.inode, "done")]


def _recent_start(descriptor: int, size: int) -> int:
    if size <= FIRST_READ_BYTES:
        return 0
    start = size - FIRST_READ_BYTES
    return start + os.pread(descriptor, BLOCK_BYTES, start).find(b"\n") + 1
