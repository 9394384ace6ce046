"""Reading a log whether or not it is compressed. The content decides, never the name."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, cast

from botguard.logs.parser import MAX_LINE_BYTES
from botguard.model.text import printable

STDIN = Path("-")
# Large enough to spread the cost of a call, small enough to stay in the processor's cache.
BLOCK_BYTES = 128 * 1024


class _Decompressed(io.RawIOBase):
    """Raises OSError for any damage, after giving all that came before it."""

    def __init__(self, stream: io.BufferedIOBase, file: BinaryIO) -> None:
        self._stream, self._file = stream, file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "bytearray | memoryview") -> int:  # type: ignore[override]
        try:
            return self._stream.readinto1(buffer)
        except EOFError:
            raise OSError("the compressed data is cut short") from None
        except Exception as error:  # each library has an error class of its own
            raise OSError(f"the compressed data is damaged ({error})") from None

    def close(self) -> None:
        self._stream.close()
        self._file.close()
        super().close()


def _decompressor(file: io.BufferedReader) -> io.BufferedIOBase | None:
    """Each library is imported when first needed, which for the daemon is seldom."""
    magic = file.peek(6)
    if magic.startswith(b"\x1f\x8b"):
        from isal import igzip

        return igzip.GzipFile(fileobj=file, mode="rb")
    if magic.startswith(b"BZh"):
        import bz2

        return bz2.BZ2File(file)
    if magic.startswith(b"\xfd7zXZ\0"):
        import lzma

        return lzma.LZMAFile(file)
    if magic.startswith(b"\x28\xb5\x2f\xfd") or magic[1:4] == b"\x2a\x4d\x18":
        import zstandard

        reader = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
        return cast(io.BufferedIOBase, reader)
    return None


def _open_file(path: Path) -> io.BufferedReader:
    if path == STDIN:
        return io.BufferedReader(cast(io.RawIOBase, sys.stdin.buffer))
    return path.open("rb")


def _decompressed(file: io.BufferedReader) -> io.BufferedReader:
    stream = _decompressor(file)
    return io.BufferedReader(_Decompressed(stream, file)) if stream else file


def open_log(path: Path) -> BinaryIO:
    """The log's text. Opening and reading raise only OSError. Only a plain file can seek."""
    return _decompressed(_open_file(Path(path)))


def read_blocks(
    path: Path, warn: Callable[[str], None], progress: Callable[[int], None] | None = None
) -> Iterator[bytes]:
    """Blocks of whole lines, each with its newline. Trouble ends the file with one warning.

    A line over the limit comes cut to just over it, so that the parser counts it as unparsed.
    `progress` is told how far into the file on disk the reading is.
    """
    rest = b""
    try:
        with ExitStack() as stack:
            file = stack.enter_context(_open_file(Path(path)))
            log = stack.enter_context(_decompressed(file))
            while chunk := log.read1(BLOCK_BYTES):
                end = chunk.rfind(b"\n") + 1
                if end:
                    yield b"".join((rest, memoryview(chunk)[:end]))
                    rest = chunk[end:]
                elif len(rest) <= MAX_LINE_BYTES:
                    rest = (rest + chunk).lstrip(b"\0")
                if progress and file.seekable():
                    progress(file.tell())
    except OSError as error:
        warn(f"{printable(str(path))}: {error.strerror or error}")
    else:
        if rest:
            yield rest + b"\n"
