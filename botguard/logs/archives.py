"""Reading a log whether or not it is compressed. The content decides, never the name."""

import io
import sys
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, Protocol, cast

from botguard.logs.parser import MAX_LINE_BYTES
from botguard.model.text import printable

STDIN = Path("-")
# Large enough to spread the cost of a call, small enough to stay in the processor's cache.
BLOCK_BYTES = 128 * 1024
_INPUT_BYTES = 64 * 1024
# The file itself says how large a dictionary to make. This is what `xz -9` asks for, and
# `zstd --ultra -21`. gzip and bzip2 never need more than 4 MB.
_DICTIONARY_BITS = 26
_DICTIONARY_MIB = 2 ** (_DICTIONARY_BITS - 20)


class _Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, /, max_length: int) -> bytes: ...


class _Decompressed(io.RawIOBase):
    """Gives all that precedes any damage, then raises OSError. isal's own file class does not."""

    def __init__(self, file: BinaryIO, start: Callable[[], _Decompressor]) -> None:
        self._file, self._start, self._member = file, start, start()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while (data := self._next_input()) is not None:
            try:
                text = self._member.decompress(data, len(buffer))
            except Exception as error:  # each library has an error class of its own
                raise OSError(_cause(error)) from None
            if text:
                buffer[: len(text)] = text
                return len(text)
            if not data and self._member.needs_input and not self._member.eof:
                raise OSError("the compressed data is cut short")
        return 0

    def _next_input(self) -> bytes | None:
        """None at the end. `cat a.gz b.gz` is a valid file, and so is one padded with NULs."""
        if not self._member.eof:
            return self._read_input() if self._member.needs_input else b""
        for data in chain([self._member.unused_data], iter(self._read_input, b"")):
            if data := data.lstrip(b"\0"):
                self._member = self._start()
                return data
        return None

    def _read_input(self) -> bytes:
        return self._file.read(_INPUT_BYTES)

    def close(self) -> None:
        self._file.close()
        super().close()


def _cause(error: Exception) -> str:
    if "memory" in str(error).lower():
        return (
            f"it needs a dictionary of over {_DICTIONARY_MIB} MiB to decompress."
            " Unpack it first, or compress it at a lower level."
        )
    return f"the compressed data is damaged ({error})"


def _decompressor(magic: bytes) -> Callable[[], _Decompressor] | None:
    """Each library is imported when first needed, which for the daemon is seldom."""
    if magic.startswith(b"\x1f\x8b"):
        from isal.igzip_lib import DECOMP_GZIP, IgzipDecompressor

        return lambda: IgzipDecompressor(flag=DECOMP_GZIP)
    if magic.startswith(b"BZh"):
        from bz2 import BZ2Decompressor

        return BZ2Decompressor
    if magic.startswith(b"\xfd7zXZ\0"):
        from lzma import LZMADecompressor

        return lambda: LZMADecompressor(memlimit=(_DICTIONARY_MIB + 1) * 2**20)
    if magic.startswith(b"\x28\xb5\x2f\xfd") or magic[1:4] == b"\x2a\x4d\x18":
        if sys.version_info >= (3, 14):
            from compression.zstd import DecompressionParameter, ZstdDecompressor
        else:
            from backports.zstd import DecompressionParameter, ZstdDecompressor

        limit = {DecompressionParameter.window_log_max.value: _DICTIONARY_BITS}
        return lambda: ZstdDecompressor(options=limit)
    return None


def _open_file(path: Path) -> io.BufferedReader:
    if path == STDIN:
        return io.BufferedReader(cast(io.RawIOBase, sys.stdin.buffer))
    return path.open("rb")


def _decompressed(file: io.BufferedReader) -> io.BufferedReader:
    start = _decompressor(file.peek(6))
    return io.BufferedReader(_Decompressed(file, start)) if start else file


def open_log(path: Path) -> BinaryIO:
    """The log's text. Opening and reading raise only OSError. Only a plain file can seek."""
    return _decompressed(_open_file(Path(path)))


def read_blocks(
    path: Path,
    warn: Callable[[str], None],
    progress: Callable[[int], None] | None = None,
    size: int = BLOCK_BYTES,
) -> Iterator[bytes]:
    """Blocks of whole lines, each with its newline. Trouble ends the file with one warning.

    A line over the limit comes cut to just over it, so that the parser counts it as unparsed.
    `progress` is told how far into the file on disk the reading is.
    """
    rest = b""
    try:
        with _open_file(Path(path)) as file, _decompressed(file) as log:
            while chunk := log.read1(size):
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
        if rest := rest.lstrip(b"\0"):
            yield rest + b"\n"
