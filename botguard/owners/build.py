"""Compiling rows into a table, in little memory."""

import io
import os
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from heapq import merge
from itertools import chain, islice, starmap
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from botguard.model.owners import MAX_NAME_LENGTH
from botguard.model.text import printable
from botguard.owners.rows import MAX_GZIP_BYTES, Row, read_rows
from botguard.owners.table import BETWEEN_FAMILIES, END, Origin, Table, write_table

MAX_OWNERS = 160_000  # about twice as many as there are

# An IPv4 /3 and an IPv6 /8, in keys: far more than any one owner has.
_MOST_IPV4, _MOST_IPV6 = 2 ** (32 - 3), 2 ** (64 - 8)
_SORTED_AT_ONCE = 5000
_DEEPEST = 1000
# First key, END - 1 - last key, and owner: so they sort by start, and then widest first.
_RANGE = struct.Struct(">QQI")


class Download(NamedTuple):
    url: str
    seconds: float
    fewest_ranges: int


def compile_file(path: Path, into: IO[bytes], origin: Origin) -> None:
    """ValueError says what is wrong with the file."""
    try:
        # Opening a pipe would wait for a writer.
        with open(path, "rb", opener=lambda name, how: os.open(name, how | os.O_NONBLOCK)) as file:
            ranges, names = _collect(read_rows(file))
    except OSError as error:
        raise ValueError(error.strerror) from None
    write_table(into, _flattened(ranges), names, origin)


def _compile_download(source: Download, into: IO[bytes], origin: Origin) -> None:
    from botguard.download import download  # here, so that the daemon does not load TLS

    # Beside the table, since /tmp may be held in memory.
    with TemporaryFile(dir=Path(into.name).parent, buffering=0) as body:
        download(source.url, body, MAX_GZIP_BYTES, source.seconds)
        body.seek(0)
        ranges, names = _collect(read_rows(io.BufferedReader(body)))
    write_table(into, _flattened(_plausible(ranges)), names, origin)
    if Table(into).ranges < source.fewest_ranges:
        raise ValueError("it is less than half the size of the last one")


def replace_table(path: Path, source: Path | Download, origin: Origin) -> str:
    """Compile a file or a download. Gives what went wrong, in which case `path` is as it was."""
    draft = path.with_suffix(".new")
    try:
        with draft.open("w+b") as into:
            if isinstance(source, Path):
                compile_file(source, into, origin)
            else:
                _compile_download(source, into, origin)
        draft.replace(path)  # never rewritten in place, since it is mapped
    except ValueError as error:
        return printable(str(error), 250)
    except OSError as error:
        return f"cannot write {path}: {error.strerror}"
    finally:
        with suppress(OSError):
            draft.unlink()
    return ""


def _collect(rows: Iterator[Row]) -> tuple[Iterator[tuple[int, int, int]], dict[int, bytes]]:
    """The ranges in order, and the names. Sorting all at once would take three times the memory."""
    runs = []
    names: dict[int, bytes] = {}
    while batch := list(islice(rows, _SORTED_AT_ONCE)):
        for _, _, number, name in batch:
            if not names.get(number):
                # One character more than is shown, so that a cut name gets its ellipsis.
                names[number] = name[: MAX_NAME_LENGTH + 1].encode("utf-8", "surrogateescape")
        spans = sorted((first, END - 1 - last, number) for first, last, number, _ in batch)
        runs.append(b"".join(starmap(_RANGE.pack, spans)))
        if len(names) > MAX_OWNERS:
            raise ValueError(f"it has more than {MAX_OWNERS:,} owners")
    if not runs:
        raise ValueError("it holds no range with an owner")
    merged = merge(*map(_RANGE.iter_unpack, runs))
    return ((first, END - 1 - rest, number) for first, rest, number in merged), names


def _plausible(ranges: Iterable[tuple[int, int, int]]) -> Iterator[tuple[int, int, int]]:
    """A rule on an owner that held most addresses would meet everybody."""
    shares: defaultdict[int, float] = defaultdict(float)  # of the most that one may hold
    for first, last, number in ranges:
        shares[number] += (last - first + 1) / (
            _MOST_IPV4 if last < BETWEEN_FAMILIES else _MOST_IPV6
        )
        if shares[number] > 1:
            raise ValueError(f"it gives AS{number} more of the internet than any one owner has")
        yield first, last, number


def _flattened(ranges: Iterable[tuple[int, int, int]]) -> Iterator[tuple[int, int]]:
    """Each key at which the owner changes, with the new one. Of two ranges the inner one wins."""
    around = [(END, 0)]  # the last key and owner of the ranges that are open, innermost last
    done, owner = 0, -1  # keys under `done` have been given out, the last of them to `owner`
    for first, last, number in chain(ranges, [(END, END, 0)]):
        while done < first:
            end, holder = around[-1]
            if end < done:
                around.pop()
                continue
            if holder != owner:
                yield done, holder
            done, owner = min(end + 1, first), holder
        while around[-1][0] <= last and len(around) > 1:  # it could never show again
            around.pop()
        around.append((last, number))
        if len(around) > _DEEPEST:
            raise ValueError(f"its ranges lie more than {_DEEPEST:,} deep within each other")
