"""A document as lines that fit the terminal."""

import io
import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from botguard.model.text import printable
from botguard.report.document import (
    TREND,
    Alerts,
    Block,
    Chart,
    Document,
    Facts,
    Finding,
    Findings,
    Notes,
    Paragraph,
    Table,
    Verdict,
    percent,
)
from botguard.report.text_chart import chart

_STYLES = {"note": "dim", "good": "green", "warning": "yellow", "critical": "red"}
_GAP = "  "
_NARROWEST_FIRST, _NARROWEST_ASIDE = 20, 10  # the first column holds most addresses whole
_WIDEST_CHART, _WIDEST_TREND = 120, 22
_LOWEST_CHART, _ROOMY_HEIGHT = 3, 32


def console() -> Console:
    """Honours NO_COLOR and COLUMNS. Nothing is read as markup, since much comes from logs."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # for a locale that lacks a character
    return Console(
        width=None if sys.stdout.isatty() else shutil.get_terminal_size((80, 0)).columns,
        color_system=None if os.environ.get("NO_COLOR") else "auto",
        markup=False,
        emoji=False,
        highlight=False,
    )


def print_document(out: Console, document: Document) -> None:
    out.print(Text("\n").join(_lines(document.blocks, out.width)), soft_wrap=True)


def one_screen(document: Document, width: int, height: int) -> Text:
    """The tallest tables and charts give up rows until it fits. Failing that, the charts go."""
    blocks = [_line_a_row(b, height) if isinstance(b, Table) else b for b in document.blocks]

    def lines() -> list[Text]:
        return [line for line in _lines(blocks, width) if line or height >= _ROOMY_HEIGHT]

    def spare_rows(block: Block) -> int:
        if isinstance(block, Chart):
            return block.top - _LOWEST_CHART if _is_drawn(block) else 0
        return (block.top or 1) - 1 if isinstance(block, Table) else 0

    if len(lines()) - sum(map(spare_rows, blocks)) > height:
        blocks = [block for block in blocks if not isinstance(block, Chart)]
    for _ in range(len(lines()) - height):
        at, tallest = max(enumerate(blocks), key=lambda each: spare_rows(each[1]))
        if isinstance(tallest, Table | Chart) and tallest.top:
            blocks[at] = tallest._replace(top=tallest.top - 1)
    return Text("\n", no_wrap=True).join(lines()[:height])


def _line_a_row(table: Table, most: int) -> Table:
    return table._replace(
        top=len(table.main_rows(table.top)[:most]),
        aside="",
        names={**table.names, table.aside: _NARROWEST_ASIDE},
        spare=(table.aside, *table.spare),
    )


def wrap(text: str, width: int, indent: str = "", first: str = "") -> list[str]:
    """Never inside a word, so that an option or an address can be copied."""
    wrapper = textwrap.TextWrapper(
        width, first or indent, indent, break_long_words=False, break_on_hyphens=False
    )
    return wrapper.wrap(printable(text))


def _styled(lines: Iterable[str], tone: str = "", bold: bool = False) -> Iterator[Text]:
    style = _STYLES.get(tone, "")
    return (Text(line.rstrip(), f"bold {style}" if bold else style) for line in lines)


def _title(title: str) -> Iterator[Text]:
    return _styled(["", title] if title else [], bold=True)


def _lines(blocks: Iterable[Block], width: int) -> Iterator[Text]:
    for block in blocks:
        match block:
            case Paragraph(text, tone):
                yield from _styled(wrap(text, width), tone)
            case Verdict(headline, tone, reasons):
                yield from _styled(wrap(headline, width), tone, bold=True)
                yield from _lines(map(Paragraph, reasons), width)
            case Findings(findings):
                yield from _findings(findings, width)
            case Facts():
                yield from _facts(block, width)
            case Table() if block.rows and block.top != 0:
                yield from _table(block, width)
            case Chart() if _is_drawn(block):
                yield from _title(block.title)
                yield from _styled(
                    chart(block.lines, min(width, _WIDEST_CHART), block.top, block.full)
                )
            case Alerts(title, alerts) if alerts:
                yield from _title(title)
                for when, alert in alerts:
                    head = wrap(f"{when} {alert.severity} {alert.title}", width)
                    yield from _styled(head, alert.severity, bold=True)
                    for line in alert.text.splitlines():
                        yield from _styled(wrap(line, width, _GAP))
            case Notes(title, notes):
                yield from _title(title)
                for note in notes:
                    yield from _styled(wrap(note, width, _GAP, "- "), "note")


def _is_drawn(block: Chart) -> bool:
    return len(next(iter(block.lines.values()), ())) > 1


def _findings(findings: Sequence[Finding], width: int) -> Iterator[Text]:
    for index, finding in enumerate(findings):
        if not index or findings[index - 1].has_details:
            yield Text()
        yield from _styled(wrap(finding.text, width, _GAP, "- "), bold=not index)
        yield from _styled(_evidence(finding, width))


def _evidence(finding: Finding, width: int) -> Iterator[str]:
    widest = max((cell_len(url.pattern) for url in finding.urls), default=0)
    for pattern, share, example in finding.urls:
        rows = [f"{percent(share, 1):>6}  {set_cell_size(pattern, widest)}"]
        if example != pattern:
            beside = f"{rows[0]}  {example}"
            rows = [beside] if cell_len(beside) <= width else [*rows, " " * 10 + example]
        yield from (_fit(row.rstrip(), width) for row in rows)
    # Neither is ever wrapped, so that it can be pasted.
    yield from (f"    {line}" for line in finding.lines)
    for number, command in enumerate(finding.commands):
        yield ("        " if number else "  Next: ") + command


def _facts(block: Facts, width: int) -> Iterator[Text]:
    facts = {label: fact for label, fact in block.by_label.items() if fact}
    margin = max(map(len, facts), default=0) + len(_GAP)
    for label, fact in facts.items():
        lines = (line for part in fact.split("\n") for line in wrap(part, max(width - margin, 1)))
        for number, line in enumerate(lines):
            yield Text.assemble((("" if number else label).ljust(margin), "bold"), line)


def _table(table: Table, room: int) -> Iterator[Text]:
    shown = table.main_rows(table.top)
    rows = [{key: _cell(key, text) for key, text in table.rows[at].items()} for at in shown]
    first, left_out = next(iter(rows[0])), len(table.rows) - len(rows)
    headings = {key: key for key in rows[0]}
    if left_out and not table.title:
        headings[first] += f" ({len(rows)} of {len(table.rows):,})"
    widths, numbers = _widths(table, [headings, *rows], room), table.numbers()

    def line(row: dict[str, str]) -> str:
        return _GAP.join(_fit(row[key], width, key in numbers) for key, width in widths.items())

    yield from _title(table.title) if table.title else [Text()]
    yield from _styled([line(headings)], "note" if table.title else "", bold=not table.title)
    for at, row in zip(shown, rows, strict=True):
        yield from _styled([line(row)], table.tones[at] if table.tones else "")
        if table.aside in row and table.aside not in widths:
            yield from _styled(wrap(row[table.aside], room, _GAP))
    title, moved = table.second
    if moved and not widths.keys() & moved:
        rest = [{key: row[key] for key in (first, *moved)} for row in rows]
        yield from _table(Table(title, rest), room)
    if left_out and table.more:
        yield from _styled([f"and {left_out:,} more: see {table.more}"], "note")
    yield from _styled(wrap(table.note, room), "note")


def _cell(heading: str, text: str) -> str:
    if heading != TREND or len(text) <= _WIDEST_TREND:
        return printable(text)
    step = -(-len(text) // _WIDEST_TREND)  # the marks sort by their height
    return "".join(max(text[at : at + step]) for at in range(0, len(text), step))


def _widths(table: Table, rows: list[dict[str, str]], room: int) -> dict[str, int]:
    """Of the columns that stay. rich's own table would cut figures too, and takes 1 ms a row."""
    widths = {key: max(cell_len(row[key]) for row in rows) for key in rows[0]}
    first = next(iter(widths))
    least = {first: _NARROWEST_FIRST, **table.names}
    least[first] = max(least[first], len(rows[0][first]))

    def excess(columns: Iterable[int]) -> int:
        return sum(width + len(_GAP) for width in columns) - len(_GAP) - room

    is_blank = not any(row.get(table.aside) for row in rows[1:])
    if table.aside != first and (is_blank or excess(widths.values()) > 0):
        widths.pop(table.aside, None)
    for leaving in (table.second[1], *([key] for key in table.spare)):
        if excess(min(width, least.get(key, width)) for key, width in widths.items()) > 0:
            widths = {key: width for key, width in widths.items() if key not in leaving}
    for _ in range(excess(widths.values())):
        if roomy := [key for key in least if widths.get(key, 0) > least[key]]:
            widths[max(roomy, key=widths.__getitem__)] -= 1
    return widths


def _fit(text: str, width: int, to_the_right: bool = False) -> str:
    if cell_len(text) > width:
        return set_cell_size(text, width - 1) + "…"
    return text.rjust(width) if to_the_right else set_cell_size(text, width)
