"""The geometry of a time chart: stacked bars, with lines over them. chart.html draws it.

Positions are percentages. The shapes stretch to the screen while the labels keep their size.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from botguard.model.text import DAY, HOUR, MONTHS, plural
from botguard.report.document import Chart, Points
from botguard.report.periods import Dates, hour_start, local_hour

_COLOURS = 7  # in style.css, beside the two greys
_GRID_LINES = 4
_MAX_TIME_LABELS = 5
_MAX_HOURS_READ = 72  # a longer line is read by the day
_HOUR_STEPS = (1, 2, 3, 6, 12)


class Bar(NamedTuple):
    start: float
    end: float
    values: Sequence[float]  # one for each layer, from the bottom


class Shape(NamedTuple):
    name: str
    style: str
    path: str


class Reading(NamedTuple):
    """What a tap on one period shows."""

    left: float
    width: float
    period: str
    values: list[str]  # one for each layer, then for each line
    title: str


class Drawing(NamedTuple):
    left_title: str
    right_title: str
    layers: list[Shape]
    lines: list[Shape]
    readings: list[Reading]
    chosen: int  # the reading shown at first
    note: str
    left: list[str]  # labels, from the top
    right: list[str]
    times: list[tuple[float, str]]


def drawing_of(chart: Chart) -> Drawing | None:
    """Lines share a scale, on the right if there are bars. None if there is nothing to draw."""
    layers = [name for name, _ in chart.layers]
    hours, periods = _periods(chart)
    if not periods:
        return None
    first, last = periods[0].start, periods[-1].end
    within = {n: [p for p in line if first <= p[0] <= last] for n, line in chart.lines.items()}
    lines = {name: sorted(points) for name, points in within.items() if points}
    points = [point for line in lines.values() for point in line]
    start, end = (first, last) if layers else (min(points)[0], max(points)[0])
    span = end - start or HOUR
    dates = Dates(chart.zone, span)
    bar_top = _round_top(max(sum(bar.values) for bar in periods))
    line_top = _round_top(max((value for _, value in points), default=0))

    def x(time: float) -> float:
        return round((time - start) / span * 100, 3)

    def layer(index: int) -> Shape:
        path = ""
        for bar in periods:
            if bar.values[index]:
                gap = (x(bar.end) - x(bar.start)) * 0.06 if len(periods) < 70 else 0
                floor = 100 - sum(bar.values[:index]) / bar_top * 100
                path += f"M{x(bar.start) + gap:.3f} {floor:.2f}H{x(bar.end) - gap:.3f}"
                path += f"v{-bar.values[index] / bar_top * 100:.2f}H{x(bar.start) + gap:.3f}z"
        from_top = len(layers) - 1 - index
        style = f"grey{from_top}" if from_top < chart.greys else f"colour{index % _COLOURS}"
        return Shape(layers[index], style, path)

    def line(index: int, name: str) -> Shape:
        steps = (f"{x(time)} {100 - value / line_top * 100:.2f}" for time, value in lines[name])
        return Shape(name, f"line{index % 2}", "M" + "L".join(steps))

    lows = [[_lowest(line, bar) for line in lines.values()] for bar in periods]

    def reading(bar: Bar, low: list[float | None]) -> Reading:
        since, until = chart.within
        period = _period_name(Bar(max(bar.start, since), min(bar.end, until), ()), dates)
        values = [f"{value:,.0f}" for value in bar.values]
        values += ["-" if value is None else f"{int(value):,}" for value in low]
        named = (f"{n} {v}" for n, v in zip([*layers, *lines], values, strict=True) if v != "0")
        left, right = max(x(bar.start), 0), min(x(bar.end), 100)
        title = f"{period}: {'; '.join(named)}"
        return Reading(left, round(right - left, 3), period, values, title)

    readings = [reading(bar, low) for bar, low in zip(periods, lows, strict=True)]
    # The tallest bar stands out, or with no bars the lowest point.
    weights = [
        sum(bar.values) if layers else -min((v for v in low if v is not None), default=math.inf)
        for bar, low in zip(periods, lows, strict=True)
    ]
    unit = {1: "an hour", 24: "a day"}.get(hours, f"in {hours // 24} days")
    return Drawing(
        left_title=f"Requests {unit}" if layers else chart.title,
        right_title=chart.title,
        layers=[layer(index) for index in range(len(layers))],
        lines=[line(index, name) for index, name in enumerate(lines)],
        readings=readings,
        chosen=weights.index(max(weights)),
        note=" ".join(_notes(hours, has_bars=bool(layers), has_lines=bool(lines))),
        left=_scale(bar_top if layers else line_top),
        right=_scale(line_top) if layers and lines else [],
        times=[(x(time), label) for time, label in _time_labels(start, start + span, dates)],
    )


def _periods(chart: Chart) -> tuple[int, list[Bar]]:
    """The hours in each, and those that have requests or, in a chart without bars, a point."""
    hours, zone = chart.hours, chart.zone
    stacks: dict[int, list[int]] = defaultdict(lambda: [0] * len(chart.layers))
    for index, (_, counts) in enumerate(chart.layers):
        for hour, count in counts.items():
            stacks[hour // hours][index] += count
    if not chart.layers and (times := [t for line in chart.lines.values() for t, _ in line]):
        hours = 24 if max(times) - min(times) > _MAX_HOURS_READ * HOUR else 1
        stacks = {local_hour(time, zone) // hours: [] for time in times}
    return hours, [
        Bar(hour_start(number * hours, zone), hour_start((number + 1) * hours, zone), stack)
        for number, stack in sorted(stacks.items())
    ]


def _lowest(line: Points, period: Bar) -> float | None:
    within = line[bisect_left(line, (period.start,)) : bisect_left(line, (period.end,))]
    return min((value for _, value in within), default=None)


def _period_name(period: Bar, dates: Dates) -> str:
    start, end = (f"{datetime.fromtimestamp(time, dates.zone):%H:%M}" for time in period[:2])
    first, last = dates.day_at(period.start), dates.day_at(period.end - 1)
    if start == end == "00:00":
        return first if first == last else f"{first} to {last}"
    return f"{first} {start} to {'' if first == last else last + ' '}{end}"


def _notes(hours: int, has_bars: bool, has_lines: bool) -> Iterator[str]:
    length = "1 hour" if hours == 1 else plural(hours // 24, "day")
    if has_bars:
        yield f"Each bar is {length}."
    yield "Tap the chart for its values, and the arrows to move."
    if has_lines:
        yield f"A line's value is its lowest in {length}."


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


def _time_labels(start: float, end: float, dates: Dates) -> Iterator[tuple[float, str]]:
    least = (end - start) / _MAX_TIME_LABELS
    hours = next(
        (step for step in _HOUR_STEPS if step * HOUR >= least), 24 * math.ceil(least / DAY)
    )
    moment = datetime.fromtimestamp(int(start), dates.zone).replace(hour=0, minute=0, second=0)
    while (time := moment.timestamp()) < end:
        month = MONTHS[moment.month - 1]
        day = f"{month} {moment.year}" if dates.with_year else f"{moment.day} {month}"
        if time >= start:
            yield time, f"{moment:%H:%M}" if moment.hour else day
        if end - time <= hours * HOUR:
            return
        moment += timedelta(hours=hours)
