"""Reading iptoasn's layout: first address, last address, AS number, country and name."""

import gzip
import io
import os
import stat
import zlib
from collections.abc import Iterator
from functools import partial

from botguard.model.addresses import number_of
from botguard.model.text import printable
from botguard.owners.table import BETWEEN_FAMILIES, key_of

# About twice the published table's size. They keep the build within the unit's MemoryMax.
MAX_GZIP_BYTES, MAX_TEXT_BYTES, MAX_LINES = 30_000_000, 120_000_000, 1_500_000
_CHUNK_BYTES = 256 * 1024
_LONGEST_LINE = 2000
_PADDING = ' "\n\ufeff\u00a0'
_BLANK = _PADDING + "\t"

Row = tuple[int, int, int, str]  # first key, last key, AS number and name


def read_rows(file: io.BufferedReader) -> Iterator[Row]:
    """The routed ranges of a plain or gzipped file. ValueError names the line and the cause."""
    may_be_header = True
    for place, line in enumerate(_lines(file), 1):
        try:
            if len(line) > _LONGEST_LINE:
                raise ValueError(f"it is longer than {_LONGEST_LINE:,} characters")
            if line.lstrip(_BLANK)[:1] in ("", "#"):
                continue
            fields = _fields(line)
            is_header = may_be_header and not any(map(str.isdigit, fields[2]))
            may_be_header = False
            if is_header and number_of(fields[0].strip(_PADDING)) is None:
                continue
            if row := _row(fields):
                yield row
        except ValueError as error:
            raise ValueError(f"line {place}: {error}") from None


def _lines(file: io.BufferedReader) -> Iterator[str]:
    status = os.fstat(file.fileno())
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("it is not a plain file")
    is_gzip = file.peek(2).startswith(b"\x1f\x8b")
    if is_gzip and status.st_size > MAX_GZIP_BYTES:
        raise ValueError(f"it is larger than {MAX_GZIP_BYTES // 10**6} MB")
    data = gzip.GzipFile(fileobj=file) if is_gzip else file
    try:
        _check_size(data)
        data.seek(0)
        with io.TextIOWrapper(data, "utf-8-sig", "surrogateescape") as text:
            yield from iter(partial(text.readline, _LONGEST_LINE + 1), "")
    except EOFError:
        raise ValueError("the compressed data is cut short") from None
    except (zlib.error, gzip.BadGzipFile):
        raise ValueError("the compressed data is damaged") from None


def _check_size(data: io.BufferedIOBase) -> None:
    """A pass of its own, as counting lines is a hundred times as quick as reading them."""
    size = lines = 0
    while chunk := data.read(_CHUNK_BYTES):
        size += len(chunk)
        lines += chunk.count(b"\n") + chunk.count(b"\r") - chunk.count(b"\r\n")
        if size > MAX_TEXT_BYTES:
            raise ValueError(f"it holds more than {MAX_TEXT_BYTES // 10**6} MB of text")
        if lines > MAX_LINES:
            raise ValueError(f"it has more than {MAX_LINES:,} lines")


def _fields(line: str) -> list[str]:
    if "\0" in line:
        raise ValueError("it is not UTF-8 text. Save the file as UTF-8")
    fields = line.split("\t")
    if len(fields) < 5:
        raise ValueError(
            "expected five columns with tabs between them (first address, last address,"
            f" AS number, country, name), not {_quoted(line)}"
        )
    return fields


def _row(fields: list[str]) -> Row | None:
    first, last, number = _key(fields[0]), _key(fields[1]), _number(fields[2])
    if not number:
        return None
    if (first < BETWEEN_FAMILIES) != (last < BETWEEN_FAMILIES):
        raise ValueError("one address is IPv4 and the other IPv6")
    if first > last:
        raise ValueError("the first address comes after the last")
    if first == BETWEEN_FAMILIES:
        first += 1
    return (first, last, number, _name(fields[4])) if first <= last else None


def _key(field: str) -> int:
    address = field.strip(_PADDING)
    key = key_of(address)
    if key == BETWEEN_FAMILIES and number_of(address) is None:
        raise ValueError(f"{_quoted(field)} is not an address")
    return key


def _number(field: str) -> int:
    digits = field.strip(_PADDING).upper().removeprefix("AS")
    if not digits.isdecimal() or (number := int(digits)) >= 2**32:
        raise ValueError(f"{_quoted(field)} is not an AS number")
    return number


def _name(field: str) -> str:
    """A spreadsheet quotes names. The csv module would take a name's own quote to open a field."""
    name = field.strip()
    is_quoted = name.startswith('"') and name.endswith('"') and not name.count('"') % 2
    return name[1:-1].replace('""', '"').strip() if is_quoted else name


def _quoted(text: str) -> str:
    return f'"{printable(text.strip(), 50)}"'
