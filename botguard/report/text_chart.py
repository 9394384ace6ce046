"""A chart of one or two time series, in characters, readable without colour."""

from bisect import bisect_left
from collections.abc import Mapping
from datetime import UTC, datetime

from botguard.model.text import DAY, day_and_month
from botguard.report.document import Points

_KEYS = ("──", "··")


def chart(
    series: Mapping[str, Points], width: int, height: int, top: float | None = None
) -> list[str]:
    """`height` rows of plot, then the time axis and the key; none is wider than `width`.

    Points are (time, value), oldest first. The first series is a line and the second is dotted.
    The scale runs from zero, or from the lowest value below it, to `top` or the highest value.
    """
    everything = [point for points in series.values() for point in points]
    if not everything:
        return []
    times, values = zip(*everything, strict=True)
    start, end = min(times), max(times)
    low = min(0, *values)
    high = max(top or 0, *values, low + 1)
    height = max(height, 2)
    labels = {
        row: f"{low + (high - low) * row / (height - 1):,.{0 if high - low >= 10 else 1}f}"
        for row in (0, (height - 1) // 2, height - 1)
    }
    margin = max(map(len, labels.values()))
    columns = max(width - margin - 2, 2)
    grid = [[" "] * columns for _ in range(height)]
    drawings = zip(series.values(), (_draw_line, _draw_dots), strict=False)
    for points, draw in reversed(list(drawings)):
        levels = _by_column(points, start, (end - start) / (columns - 1) or 1)
        draw(grid, {x: round((y - low) / (high - low) * (height - 1)) for x, y in levels.items()})
    plot = [
        f"{labels.get(row, ''):>{margin}} {'┤' if row in labels else '│'}{''.join(grid[row])}"
        for row in reversed(range(height))
    ]
    key = "   ".join(
        f"{mark} {name}" for mark, name in zip(_KEYS, series, strict=False) if series[name]
    )
    below = (" " * (margin + 2) + text for text in (_time_axis(start, end, columns), key))
    return [line[:width].rstrip() for line in (*plot, *below)]


def _by_column(points: Points, start: float, step: float) -> dict[int, float]:
    """The lowest value in each column, so that no dip is lost, and straight lines between."""
    levels: dict[int, float] = {}
    for time, value in points:
        column = round((time - start) / step)
        levels[column] = min(value, levels.get(column, value))
    known = sorted(levels)
    for column in range(known[0], known[-1]) if known else ():
        if column not in levels:
            after = bisect_left(known, column)
            left, right = known[after - 1], known[after]
            slope = (levels[right] - levels[left]) / (right - left)
            levels[column] = levels[left] + slope * (column - left)
    return levels


def _draw_line(grid: list[list[str]], rows: dict[int, int]) -> None:
    for column, row in rows.items():
        before = rows.get(column - 1, row)
        for between in range(min(row, before), max(row, before)):
            grid[between][column] = "│"
        leaves, arrives = ("╯", "╭") if row > before else ("╮", "╰")
        grid[before][column] = leaves
        grid[row][column] = "─" if row == before else arrives


def _draw_dots(grid: list[list[str]], rows: dict[int, int]) -> None:
    for column, row in rows.items():
        grid[row][column] = "·"


def _time_axis(start: float, end: float, columns: int) -> str:
    def label(time: float) -> str:
        clock = datetime.fromtimestamp(time, UTC).strftime(" %H:%M")
        return day_and_month(time) + (clock if end - start < 4 * DAY else "")

    first, middle, last = label(start), label((start + end) / 2), label(end) + " UTC"
    if columns < len(first + last) + 1:
        return first
    if columns < len(first + middle + last) + 8:
        middle = ""
    left = first.ljust((columns - len(middle)) // 2) + middle
    return left + last.rjust(columns - len(left))
