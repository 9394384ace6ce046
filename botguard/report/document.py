"""What a report is made of. `terminal.py` and `html.py` lay it out, and escape all of its text."""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, tzinfo
from typing import Literal, NamedTuple

from botguard.model.causes import Cost
from botguard.model.effects import Alert, Severity

Tone = Literal["", "note", "good"] | Severity
Points = Sequence[tuple[float, float]]  # times and values, oldest first

TREND, TREND_MARKS = "Trend", "·▁▂▃▄▅▆▇█"  # a column that is drawn, and its heights from 0 to 8
_NUMBER = re.compile(r"[~≥<>$]*\d[\d,.]*(%| ?(/h|/min|[kMGT]?B|s|min|h|days))?\+?|-?")


class Paragraph(NamedTuple):
    text: str
    tone: Tone = ""


class Verdict(NamedTuple):
    headline: str
    tone: Tone = ""
    reasons: Sequence[str] = ()


class Url(NamedTuple):
    pattern: str
    share: float  # of the finding's pages, or bytes
    example: str


class Culprit(NamedTuple):
    """What a finding is about, for programs."""

    kind: str
    sources: list[str]  # as a rule would name them
    requests: int | None
    estimated: bool
    began: float | None  # None if it was already there


class Remedy(NamedTuple):
    """A cause that the owner can remove, for programs."""

    kind: str
    names: list[str]  # of files, patterns, the paths of Disallow lines, or an instance type
    saves: Cost
    brief: str  # the figure and the step, for a phone

    def as_json(self, finding: "Finding") -> dict[str, object]:
        named = {"kind": self.kind, "names": self.names, **self.saves.as_json()}
        return named | {"lines": list(finding.lines), "finding": finding.text}


class Finding(NamedTuple):
    """Its text and commands are printable."""

    text: str
    urls: Sequence[Url] = ()
    commands: Sequence[str] = ()  # the next step, quoted for a shell
    culprit: Culprit | None = None
    lines: Sequence[str] = ()  # for the owner to add to a file
    remedy: Remedy | None = None

    @property
    def has_details(self) -> bool:
        return bool(self.urls or self.commands or self.lines)


class Findings(NamedTuple):
    items: Sequence[Finding]  # the main one first


class Facts(NamedTuple):
    by_label: Mapping[str, str]  # each may have several lines; an empty one is left out


class Table(NamedTuple):
    """It is left out if it has no rows. With no title, its first heading serves as one."""

    title: str
    rows: Sequence[Mapping[str, str]]  # by heading
    note: str = ""
    weights: Sequence[float] = ()  # one for each row, where the first rows are not the main ones
    newest: Literal["", "first", "last"] = ""  # where rows that have weights are in order of time
    tones: Sequence[Tone] = ()  # one for each row
    # The rest is for the terminal. A page has every row and column.
    top: int | None = None  # the most rows to show
    more: str = ""  # where to see the others
    # In this order, columns make room for figures, which are never cut:
    aside: str = ""  # goes to a line of its own;
    names: Mapping[str, int] = {}  # are cut to these widths, and the first column is cut too;
    second: tuple[str, Sequence[str]] = ("", ())  # go to a second table, with this title;
    spare: Sequence[str] = ()  # are left out.

    def numbers(self) -> set[str]:
        """The columns of figures. The first names its row, even if it does so with digits."""
        columns = {key: [row[key] for row in self.rows] for key in list(self.rows[0])[1:]}
        return {
            k for k, cells in columns.items() if any(cells) and all(map(_NUMBER.fullmatch, cells))
        }

    def main_rows(self, count: int | None) -> list[int]:
        """In their order: the newest and the heaviest if there are weights, else the first."""
        order = list(range(len(self.rows)))
        if self.weights:
            newest = {"": [], "first": order, "last": order[::-1]}[self.newest][: (count or 0) // 3]
            order.sort(key=lambda index: (index not in newest, -self.weights[index], -index))
        return sorted(order[:count])


class Chart(NamedTuple):
    """Lines, over stacked bars of requests. The terminal draws only the lines."""

    title: str  # of the lines
    lines: Mapping[str, Points]
    full: float | None = None  # the most that a line could reach
    layers: Sequence[tuple[str, Mapping[int, int]]] = ()  # a name, and requests by local hour
    greys: int = 0  # so many of the last layers are muted
    hours: int = 1  # in a bar
    zone: tzinfo = UTC
    within: tuple[float, float] = (-math.inf, math.inf)  # the first and last bars may be partial
    top: int = 7  # rows in the terminal


class Alerts(NamedTuple):
    title: str
    items: Sequence[tuple[str, Alert]]  # each after its time


class Notes(NamedTuple):
    title: str
    items: Sequence[str]


Block = Paragraph | Verdict | Findings | Facts | Table | Chart | Alerts | Notes


class Document(NamedTuple):
    title: str  # of the page
    blocks: Sequence[Block]


def percent(part: float, whole: float) -> str:
    share = part / whole if whole else 0
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"
