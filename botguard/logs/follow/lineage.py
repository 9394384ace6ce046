"""Which file on disk is which, after rotations that nobody watched.

A file is known by its first decompressed bytes, since its name changes, compression gives it a new
inode, and its old inode is soon reused. Two files can begin alike, so ties go by time of last
change, which renaming and logrotate's compression both preserve.
"""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from stat import S_ISREG

from botguard.logs.archives import open_log
from botguard.logs.files import rotated_siblings
from botguard.logs.follow.cursor import HEAD_BYTES, Cursor

_SECOND = 10**9
_PACKED = (".gz", ".bz2", ".xz", ".zst")


@dataclass(frozen=True)
class LogFile:
    path: Path
    inode: int
    live: bool
    size: int = field(compare=False)
    modified: int = field(compare=False)

    @cached_property
    def raw_head(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(HEAD_BYTES)

    @cached_property
    def head(self) -> bytes:
        """Empty for a rotated file that cannot be read."""
        if self.live:
            return self.raw_head
        try:
            with open_log(self.path) as stream:
                return stream.read(HEAD_BYTES)
        except OSError:
            return b""

    @property
    def compressed(self) -> bool:
        return not self.raw_head.startswith(self.head) or (not self.head and self.size > 0)

    def holds(self, cursor: Cursor) -> bool:
        if self.live:
            whole = cursor.stage == "live" and self.size >= cursor.offset
            return whole and cursor.head.begins(self.head)
        # A copy made for copytruncate may end before the place that the cursor had reached.
        head = cursor.head
        return bool(self.head) and (head.begins(self.head) or head.goes_on_from(self.head))

    def age_against(self, modified: int) -> int:
        """Negative if changed before that moment. Some tools keep only whole seconds."""
        if self.modified % _SECOND == 0:
            modified -= modified % _SECOND
        return self.modified - modified


def list_files(live: Path) -> list[LogFile]:
    """The rotated files, oldest first, and then the live one."""
    siblings = rotated_siblings(live)
    # While both exist, the compressed one is only half written.
    whole = [s for s in siblings if not (s.suffix in _PACKED and s.with_suffix("") in siblings)]
    files = []
    for path in (*whole, live):
        try:
            stat = os.stat(path)
        except FileNotFoundError:
            continue
        if S_ISREG(stat.st_mode):
            files.append(LogFile(path, stat.st_ino, path == live, stat.st_size, stat.st_mtime_ns))
        elif path == live:
            raise OSError("it is not a regular file")
    return files


def locate(
    cursors: Sequence[Cursor], intact: Sequence[Cursor], files: Sequence[LogFile]
) -> dict[Cursor, LogFile]:
    """The file of each cursor that still has one. Those `intact` have theirs open."""
    by_inode = {file.inode: file for file in files}
    found = {cursor: by_inode[cursor.inode] for cursor in intact if cursor.inode in by_inode}
    start = 0
    for cursor in cursors:
        if cursor not in found and cursor.head:
            free = [file for file in files[start:] if file not in found.values()]
            if file := _likeliest(cursor, [f for f in free if not (f.live and cursor in intact)]):
                found[cursor] = file
        if cursor in found:
            start = files.index(found[cursor]) + 1
    return found


def _likeliest(cursor: Cursor, files: list[LogFile]) -> LogFile | None:
    """One unchanged since it was seen, else the first to change after that, else the newest."""
    same = [file for file in reversed(files) if file.age_against(cursor.modified) == 0]
    later = [file for file in files if file.age_against(cursor.modified) > 0]
    return next((file for file in (*same, *later, *reversed(files)) if file.holds(cursor)), None)


def unread(
    cursors: Sequence[Cursor], found: dict[Cursor, LogFile], files: Sequence[LogFile]
) -> list[LogFile]:
    """The files that began after the cursors were last moved. With no cursors, the live one."""
    start = files.index(found[cursors[0]]) + 1 if cursors and cursors[0] in found else 0
    moving = [cursor for cursor in cursors if cursor.stage != "done"] or cursors[-1:]
    since = min((cursor.modified for cursor in moving), default=None)
    return [
        file
        for file in files[start:]
        if file not in found.values()
        and (file.live or (since is not None and file.age_against(since) >= 0))
    ]


def awaits_truncation(files: Sequence[LogFile], fresh: Sequence[LogFile]) -> bool:
    """Whether copytruncate may be between its two steps, when the same lines are in two files."""
    if len(files) < 2 or not fresh:
        return False
    copy, live = files[-2:]
    just_made = abs(time.time_ns() - copy.modified) < 2 * _SECOND
    return just_made and 0 < copy.size <= live.size and live.head.startswith(copy.raw_head)
