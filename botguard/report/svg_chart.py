"""The geometry of a time chart: stacked bars, with lines over them. chart.html draws it.

Positions are percentages. The shapes stretch to the screen while the labels keep their size.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple

from botguard.model.text import DAY, HOUR, MONTHS

COLOURS = 7  # in style.css, beside the two greys
_GRID_LINES = 4
_MAX_TIME_LABELS = 6
_HOUR_STEPS = (1, 2, 3, 6, 12)


class Bar(NamedTuple):
    start: float
    end: float
    values: Sequence[float]  # one for each layer, from the bottom
    title: str = ""  # shown on hover


class Shape(NamedTuple):
    name: str
    style: str
    path: str


class Chart(NamedTuple):
    layers: list[Shape]
    lines: list[Shape]
    hovers: list[tuple[float, float, str]]  # left, width, text
    left: list[str]  # labels, from the top
    right: list[str]
    times: list[tuple[float, str]]


def time_chart(
    layers: Sequence[str] = (),
    bars: Sequence[Bar] = (),
    lines: Mapping[str, Sequence[tuple[float, float]]] | None = None,
    zone: tzinfo = UTC,
    greys: int = 0,
) -> Chart:
    """Lines share a scale, on the right if there are bars. The last `greys` layers are muted."""
    lines = {name: points for name, points in (lines or {}).items() if points}
    points = [point for line in lines.values() for point in line]
    edges = [edge for bar in bars for edge in bar[:2]] or [time for time, _ in points] or [0]
    start, span = min(edges), max(edges) - min(edges) or HOUR
    bar_top = _round_top(max((sum(bar.values) for bar in bars), default=0))
    line_top = _round_top(max((value for _, value in points), default=0))

    def x(time: float) -> float:
        return round((time - start) / span * 100, 3)

    def layer(index: int) -> Shape:
        path = ""
        for bar in bars:
            if bar.values[index]:
                gap = (x(bar.end) - x(bar.start)) * 0.06 if len(bars) < 70 else 0
                floor = 100 - sum(bar.values[:index]) / bar_top * 100
                path += f"M{x(bar.start) + gap:.3f} {floor:.2f}H{x(bar.end) - gap:.3f}"
                path += f"v{-bar.values[index] / bar_top * 100:.2f}H{x(bar.start) + gap:.3f}z"
        from_top = len(layers) - 1 - index
        style = f"grey{from_top}" if from_top < greys else f"colour{index % COLOURS}"
        return Shape(layers[index], style, path)

    def line(index: int, name: str) -> Shape:
        steps = (f"{x(time)} {100 - value / line_top * 100:.2f}" for time, value in lines[name])
        return Shape(name, f"line{index % 2}", "M" + "L".join(steps))

    return Chart(
        layers=[layer(index) for index in range(len(layers))],
        lines=[line(index, name) for index, name in enumerate(lines)],
        hovers=[(x(b.start), round(x(b.end) - x(b.start), 3), b.title) for b in bars if b.title],
        left=_scale(bar_top if bars else line_top),
        right=_scale(line_top) if bars and lines else [],
        times=[(x(time), label) for time, label in _time_labels(start, start + span, zone)],
    )


def _round_top(highest: float) -> float:
    """The least top of scale that gives each grid line a round whole number."""
    step = max(highest / _GRID_LINES, 1)
    power = 10.0 ** math.floor(math.log10(step))
    steps = (power * factor for factor in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10))
    return _GRID_LINES * next(size for size in steps if size >= step and size.is_integer())


def _scale(top: float) -> list[str]:
    divisor, unit = (1e6, "M") if top >= 4e6 else (1e3, "k") if top >= 4e3 else (1, "")
    values = (top * line / _GRID_LINES / divisor for line in range(_GRID_LINES, 0, -1))
    return [*(f"{value:g}{unit}" for value in values), "0"]


def _time_labels(start: float, end: float, zone: tzinfo) -> Iterator[tuple[float, str]]:
    least = (end - start) / _MAX_TIME_LABELS
    hours = next(
        (step for step in _HOUR_STEPS if step * HOUR >= least), 24 * math.ceil(least / DAY)
    )
    moment = datetime.fromtimestamp(start, zone).replace(hour=0, minute=0, second=0, microsecond=0)
    while (time := moment.timestamp()) < end:
        month = MONTHS[moment.month - 1]
        day = f"{month} {moment.year}" if end - start > 300 * DAY else f"{moment.day} {month}"
        if time >= start:
            yield time, f"{moment:%H:%M}" if moment.hour else day
        if end - time <= hours * HOUR:
            return
        moment += timedelta(hours=hours)
