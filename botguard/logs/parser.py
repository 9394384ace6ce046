"""From blocks of log lines to requests."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress
from typing import NamedTuple

from botguard.logs.columns import Columns
from botguard.logs.escapes import hide_quotes
from botguard.logs.formats import AnyLayout, layouts_for, unwrap
from botguard.logs.layout import Layout, Row
from botguard.logs.sites import SiteOf
from botguard.logs.times import read_times
from botguard.logs.variables import DASH_IF_UNSET
from botguard.model.own_log import EARLIER_FORMAT, FORMAT
from botguard.model.requests import Request

# nginx takes 8 kB for each of the request line, referer and agent, and an escape quadruples a byte.
MAX_LINE_BYTES = 128 * 1024
_EXAMPLE_BYTES = 500


class Parsed(NamedTuple):
    requests: list[Request]
    unparsed: int  # blank lines are not counted
    example: str  # the start of the first unparsed line: a stranger's text


class Table(NamedTuple):
    columns: Columns
    line_numbers: Sequence[int]  # of each request within the block, from 0
    unparsed: int
    example: str

    def where(self, keep: Sequence[bool] | None) -> "Table":
        if keep is None:
            return self
        numbers = list(compress(self.line_numbers, keep))
        return self._replace(columns=self.columns.where(keep), line_numbers=numbers)

    def texts(self, block: bytes) -> list[bytes]:
        """Each request's line, without its ending."""
        lines = block.split(b"\n")
        return [lines[number].rstrip(b"\r").lstrip(b"\0") for number in self.line_numbers]


class _Part(NamedTuple):
    """The lines of a block that one layout read."""

    fields: Row
    numbers: Sequence[int]
    values: Iterable[Sequence[str]]  # of each field
    all_logged: bool  # a JSON line has only some of its layout's fields

    def columns(self) -> dict[str, Sequence[str]]:
        columns = dict(zip(self.fields, self.values, strict=True))
        for field in DASH_IF_UNSET if self.all_logged else ():
            if "" in columns.get(field, ()):
                columns[field] = [value or "-" for value in columns[field]]
        return columns


class LogParser:
    """Reads one file. Lines of different layouts may be mixed in it."""

    def __init__(self, formats: Sequence[str] = ("auto",), site_of: SiteOf | None = None) -> None:
        """Requests that are for the engine need `site_of`."""
        self.site_of = site_of
        texts = [formats] if isinstance(formats, str) else formats
        self._layouts = layouts_for([*texts, FORMAT, EARLIER_FORMAT])
        self._likeliest_first = list(self._layouts)
        self._wary = False

    def parse(self, block: bytes) -> Parsed:
        table = self.tabulate(block)
        return Parsed(table.columns.requests(self.site_of), table.unparsed, table.example)

    def parse_line(self, line: bytes) -> Request | None:
        return next(iter(self.parse(line).requests), None)

    def tabulate(self, block: bytes) -> Table:
        text = block.decode("utf-8", "surrogateescape")
        if "\r" in text:
            text = text.replace("\r\n", "\n")
        hidden = hide_quotes(text)
        whole = self._read_whole(hidden)
        lines = [] if whole else _lines(hidden)

        numbers, logged = _merge([whole] if whole else list(self._read(lines)))
        count = len(lines) or len(numbers)
        times = read_times(logged.get("time", ()))
        columns = Columns(logged, times, escaped="\\" in text)
        if times and min(times) < 0:
            dated = [time >= 0 for time in times]
            numbers, columns = list(compress(numbers, dated)), columns.where(dated)
        if len(numbers) == count:
            return Table(columns, numbers, 0, "")

        lines = lines or _lines(hidden)
        missed = sorted(set(range(len(lines))).difference(numbers))
        unparsed = [number for number in missed if lines[number].strip("\0\ufeff \t\r")]
        example = text.split("\n")[unparsed[0]].lstrip("\0")[:_EXAMPLE_BYTES] if unparsed else ""
        return Table(columns, numbers, len(unparsed), example)

    def _read_whole(self, text: str) -> _Part | None:
        """The usual block, all of whose lines have the layout of the last."""
        layout, half = self._likeliest_first[0], MAX_LINE_BYTES // 2
        if not isinstance(layout, Layout) or not text.endswith("\n"):
            return None
        if any(text.find("\n", at, at + half) < 0 for at in range(0, len(text), half)):
            return None  # a line may be too long
        if not (values := layout.read_block(text)):
            return None
        self._wary |= layout.exposed
        return _Part(layout.fields, range(len(values[0])), values, True)

    def _read(self, lines: list[str]) -> Iterator[_Part]:
        """Each pass takes the lines that the earlier ones left. Usually the first takes all."""
        layout = self._likeliest_first[0]
        rows = layout.read(lines)
        if all(rows):
            yield self._part(layout, range(len(lines)), rows)
            return
        pending = {number: lines[number] for number, row in enumerate(rows) if not row}
        yield self._part(layout, range(len(lines)), rows)

        # A bare line may begin with what looks like a wrapper, so unwrapping comes second.
        yield from self._read_strictly(pending, len(lines))
        yield from self._read_loosely(pending, [each for each in self._layouts if each.own])
        pending = {number: unwrap(line) for number, line in pending.items()}
        yield from self._read_strictly(pending, len(lines))
        yield from self._read_loosely(pending, self._layouts)

    def _read_strictly(self, pending: dict[int, str], line_count: int) -> Iterator[_Part]:
        for layout in tuple(self._likeliest_first):
            if pending and (part := self._take(layout, pending, layout.read([*pending.values()]))):
                yield part
                if len(part.numbers) > line_count / 2:
                    self._likeliest_first.sort(key=lambda other: other is not layout)

    def _read_loosely(self, pending: dict[int, str], layouts: list[AnyLayout]) -> Iterator[_Part]:
        for layout in layouts:
            wary = self._wary or layout.exposed
            rows = [layout.read_loosely(line, wary) for line in pending.values()]
            if part := self._take(layout, pending, rows):
                yield part

    def _take(
        self, layout: AnyLayout, pending: dict[int, str], rows: list[Row | None]
    ) -> _Part | None:
        if not any(rows):
            return None
        part = self._part(layout, list(pending), rows)
        for number in part.numbers:
            del pending[number]
        return part

    def _part(self, layout: AnyLayout, numbers: Sequence[int], rows: list[Row | None]) -> _Part:
        read = list(filter(None, rows))
        if read and layout.exposed:
            # In this file a client writes the start of a line, and can make it fit any layout.
            self._wary = True
        if len(read) < len(rows):
            numbers = list(compress(numbers, rows))
        return _Part(layout.fields, numbers, zip(*read, strict=True), isinstance(layout, Layout))


def _lines(text: str) -> list[str]:
    lines = text.removesuffix("\n").split("\n")
    if len(text) > MAX_LINE_BYTES and max(map(len, lines)) > MAX_LINE_BYTES:
        return [_within_limit(line) for line in lines]
    return lines


def _within_limit(line: str) -> str:
    line = line.lstrip("\0")
    return line if len(line) <= MAX_LINE_BYTES else "too long"


def _merge(parts: list[_Part]) -> tuple[Sequence[int], dict[str, Sequence[str]]]:
    """The line numbers, and a column for each field, in the order of the lines."""
    parts = [part for part in parts if part.numbers]
    tables = [part.columns() for part in parts]
    if len(parts) == 1:
        return parts[0].numbers, tables[0]
    numbers = [number for part in parts for number in part.numbers]
    order = sorted(range(len(numbers)), key=numbers.__getitem__)
    merged: dict[str, Sequence[str]] = {}
    for field in set(chain(*tables)):
        values = list(chain(*(table.get(field, [""] * len(table["time"])) for table in tables)))
        merged[field] = [values[index] for index in order]
    return sorted(numbers), merged
