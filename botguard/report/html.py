"""A document as one self-contained page, which allows no script and no request."""

import html
import re

from jinja2 import Environment, PackageLoader, StrictUndefined

from botguard.model.text import printable
from botguard.report.document import TREND, TREND_MARKS, Document, Table, percent
from botguard.report.svg_chart import drawing_of

_UNFOLDED, _LEAST_FOLDED = 10, 3  # rows
_PHONE_COLUMNS = 42  # characters that fit across a phone
_TEXT = re.compile(r"(?<=>)[^<]+")
_LONG_WORD = re.compile(r"\S{29,}")
# Up to and including a separator; else as much as fits a narrow column, ending outside a number.
_PIECE = re.compile(r".{0,23}?[/:?&=,;_]+|.{1,24}$|.{0,23}[^\d.]|.{24}")


def render_page(document: Document) -> str:
    """Every value is escaped, and shown as visible text."""
    environment = Environment(
        loader=PackageLoader("botguard.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals.update(TREND=TREND, TREND_MARKS=TREND_MARKS, percent=percent)
    environment.filters.update(drawing=drawing_of, unfolded=_unfolded, fits_a_phone=_fits_a_phone)
    blocks = [(type(block).__name__, block) for block in document.blocks]
    page = environment.get_template("page.html").render(title=document.title, blocks=blocks)
    head, tag, body = page.partition("<body>")
    return head + tag + _TEXT.sub(lambda found: _LONG_WORD.sub(_breakable, found[0]), body)


def _unfolded(table: Table) -> set[int]:
    is_long = len(table.rows) >= _UNFOLDED + _LEAST_FOLDED
    return set(table.main_rows(_UNFOLDED if is_long else None))


def _fits_a_phone(table: Table) -> bool:
    widths = (max(len(name), *(len(row[name]) for row in table.rows)) for name in table.rows[0])
    return sum(width + 3 for width in widths) <= _PHONE_COLUMNS


def _breakable(word: re.Match[str]) -> str:
    """Say where a long URL or address may wrap, so that no browser breaks it inside a number."""
    plain = html.unescape(word[0])
    if not _LONG_WORD.match(plain):
        return word[0]
    return "<wbr>".join(map(html.escape, _PIECE.findall(plain)))
