"""The place reached in one file, which is known by its first bytes rather than by its name."""

import os
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Annotated, BinaryIO, Literal, Self

from pydantic import Field

from botguard.logs.archives import open_log
from botguard.logs.parser import MAX_LINE_BYTES

HEAD_BYTES = 1024
BLOCK_BYTES = max(256 * 1024, 2 * MAX_LINE_BYTES)
_UNSURE = -1  # a size that makes the next look check the head

# live      the file that nginx should be writing
# rotated   an earlier one, with lines still to read
# drained   read to its end, but nginx may not have let go of it
# done      never read again, and kept only to mark where the unread files begin
Stage = Literal["live", "rotated", "drained", "done"]


@dataclass(frozen=True, slots=True)
class Head:
    """A file's first bytes as digests, since a log's text may not be kept in the state."""

    length: Annotated[int, Field(ge=0, le=HEAD_BYTES)] = 0
    whole: str = ""
    first_line: str = ""

    @classmethod
    def of(cls, start: bytes) -> Self:
        return cls(len(start), _digest(start), _digest(start.partition(b"\n")[0]))

    def __bool__(self) -> bool:
        return self.length > 0

    def begins(self, start: bytes) -> bool:
        return not self or _digest(start[: self.length]) == self.whole

    def goes_on_from(self, start: bytes) -> bool:
        """Of a file that is shorter than this."""
        return len(start) < self.length and Head.of(start).first_line == self.first_line


def _digest(text: bytes) -> str:
    return blake2b(text, digest_size=8).hexdigest()


@dataclass(frozen=True)
class SavedCursor:
    head: Head
    offset: Annotated[int, Field(ge=0, lt=2**63)]
    modified: int
    inode: int
    stage: Stage


class Cursor:
    def __init__(self, head: Head, offset: int, modified: int, inode: int, stage: Stage) -> None:
        self.head = head  # decompressed, as is the offset
        self.offset = offset
        self.modified = modified  # in nanoseconds, when last seen whole
        self.inode = inode  # only ever a hint: numbers are reused
        self.stage = stage
        self.descriptor: int | None = None
        self.quiet_since: float | None = None
        self._archive: _Archive | None = None
        self._size = 0
        self._exhausted = False

    @classmethod
    def load(cls, saved: SavedCursor) -> Self:
        return cls(saved.head, saved.offset, saved.modified, saved.inode, saved.stage)

    def save(self) -> SavedCursor:
        return SavedCursor(self.head, self.offset, self.modified, self.inode, self.stage)

    def attach(self, descriptor: int, compressed: bool) -> None:
        """Carry on in this open file, which the cursor now owns."""
        self.close()
        stat = os.fstat(descriptor)
        self.descriptor, self.inode, self._exhausted = descriptor, stat.st_ino, False
        if compressed:
            self._archive, self._size = _Archive(descriptor), stat.st_size
        else:
            self._size = _UNSURE
            self.look()  # it may have changed since its head was read

    def close(self) -> None:
        if self._archive:
            self._archive.close()
        if self.descriptor is not None:
            os.close(self.descriptor)
        self.descriptor = self._archive = None

    def finish(self) -> None:
        self.close()
        self.stage = "done"

    def look(self) -> bool:
        """Take in any growth. False if the open file no longer holds what was read from it."""
        if self.descriptor is None:
            return False
        stat = os.fstat(self.descriptor)
        if self._archive or (stat.st_size, stat.st_mtime_ns) == (self._size, self.modified):
            return True
        start = os.pread(self.descriptor, HEAD_BYTES, 0)
        if stat.st_size < self.offset or not self.head.begins(start):
            return False
        if len(start) > self.head.length:
            self.head = Head.of(start)
        self._size, self.modified = stat.st_size, stat.st_mtime_ns
        self._exhausted, self.quiet_since = False, None
        if self.stage == "drained":
            self.stage = "rotated"
        return True

    @property
    def deleted(self) -> bool:
        return self.descriptor is not None and os.fstat(self.descriptor).st_nlink == 0

    @property
    def bytes_behind(self) -> int:
        """An archive counts for its whole compressed size until it is finished."""
        if self.descriptor is None or self._exhausted:
            return 0
        return self._size if self._archive else max(self._size - self.offset, 0)

    def read(self) -> bytes:
        """The next whole lines, after a bounded amount of work. Perhaps none yet."""
        assert self.descriptor is not None
        if self._archive:
            data, last = self._archive.read_at(self.offset)
        else:
            # No further than the last look saw, so that all logs are read up to one moment.
            data = os.pread(self.descriptor, min(self.bytes_behind, BLOCK_BYTES), self.offset)
            last = len(data) < BLOCK_BYTES
            if not self.head.begins(os.pread(self.descriptor, HEAD_BYTES, 0)):
                data, last, self._size = b"", True, _UNSURE  # truncated just now
        lines = data[: data.rfind(b"\n") + 1]
        self.offset += len(lines)
        if not lines and len(data) >= BLOCK_BYTES:
            # Skip most of an endless line. What is left is still too long, and counts once.
            self.offset += len(data) - MAX_LINE_BYTES - 1
        if not self._archive:
            self._exhausted = last
        elif last and not lines:
            if self._archive.damage:
                raise OSError(self._archive.damage)
            self.finish()
        return lines


class _Archive:
    """Reads forward through a compressed file."""

    def __init__(self, descriptor: int) -> None:
        self.damage = ""
        self._descriptor = descriptor
        self._stream: BinaryIO | None = None  # opened late: a decompressor takes memory
        self._buffer = b""
        self._end = 0  # the offset just past the buffer
        self._ended = False

    def read_at(self, offset: int) -> tuple[bytes, bool]:
        """A block from there, and whether it is the last. Empty while still on the way there."""
        self._buffer = self._buffer[max(0, len(self._buffer) - (self._end - offset)) :]
        limit = min(offset + BLOCK_BYTES, self._end + 16 * BLOCK_BYTES)
        while self._end < limit and not self._ended:
            piece = self._next_piece()
            self._buffer += piece[max(0, offset - self._end) :]
            self._end += len(piece)
            self._ended = not piece
        return self._buffer, self._ended

    def _next_piece(self) -> bytes:
        try:
            # By descriptor, since the name may have rotated on while this file waited its turn.
            self._stream = self._stream or open_log(Path(f"/proc/self/fd/{self._descriptor}"))
            piece: bytes = self._stream.read1(65_536)  # type: ignore[attr-defined]
        except OSError as error:
            self.damage = error.strerror or str(error)
            return b""
        return piece

    def close(self) -> None:
        if self._stream:
            self._stream.close()
