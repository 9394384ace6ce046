"""A log's timestamps and timings, in seconds. Nothing here depends on the locale."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from botguard.model.text import MONTHS

_LAST_TIME = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
_MAX_REMEMBERED = 4096

_LOCAL_HOUR = re.compile(r"(\d\d)/(\w{3})/(\d{4}):(\d\d) ([+-]\d{4})")
_NUMBER = re.compile(r"\d{1,6}(?:\.\d{1,9})?")
_TIMING = r"\d{1,5}\.\d{3}(?:(?:, | : )(?:\d{1,5}\.\d{3}|-))*+"
_NAMED_UPSTREAM = re.compile(
    rf"\b(?:urt|ut|upstream_(?:resp(?:onse)?_)?time)[=:] ?\"?({_TIMING})", re.ASCII
)
_NAMED_REQUEST = re.compile(rf"\b(?:rt|req(?:uest)?_time)[=:] ?\"?({_TIMING})", re.ASCII)
_BARE = re.compile(rf" \"?({_TIMING})(?![^ \"])", re.ASCII)


class _HourStarts(dict[str, float]):
    """From `03/Mar/2026:10 +0100` to when that hour began."""

    def __missing__(self, hour: str) -> float:
        parts = _LOCAL_HOUR.fullmatch(hour)
        if not parts:
            raise ValueError(hour)
        day, month, year, hours, zone = parts.groups()
        number = MONTHS.index(month.title()) + 1
        start = _in_range(datetime.fromisoformat(f"{year}-{number:02}-{day}T{hours}{zone}"))
        if len(self) > _MAX_REMEMBERED:
            self.clear()
        self[hour] = start
        return start


class _SecondsPast(dict[str, float]):
    """From `:15:00` to seconds past the hour."""

    def __missing__(self, clock: str) -> float:
        if not re.fullmatch(r":[0-5][0-9]:(?:[0-5][0-9]|60)", clock):
            raise ValueError(clock)
        self[clock] = seconds = int(clock[1:3]) * 60.0 + int(clock[4:])
        return seconds


_hour_starts, _seconds_past = _HourStarts(), _SecondsPast()


def read_times(stamps: Sequence[str]) -> list[float]:
    """Each `$time_local`, `$time_iso8601` or `$msec`; -1 for what is not a time."""
    try:
        return _local_times(stamps)
    except ValueError:
        return list(map(_any_time, stamps))


def _local_times(stamps: Sequence[str]) -> list[float]:
    hours, seconds = _hour_starts, _seconds_past
    return [hours[stamp[:14] + stamp[20:]] + seconds[stamp[14:20]] for stamp in stamps]


def _any_time(stamp: str) -> float:
    try:
        if stamp[4:5] == "-":
            return _in_range(datetime.fromisoformat(stamp))
        if stamp[2:3] == "/":
            return _local_times((stamp,))[0]
        return float(stamp) if 0 <= float(stamp) < _LAST_TIME else -1
    except ValueError:
        return -1


def _in_range(moment: datetime) -> float:
    time = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if not 0 <= time < _LAST_TIME:
        raise ValueError(moment)
    return time


def total_seconds(timing: str) -> float | None:
    """The sum of a list like `0.100, 0.200 : 0.300`, which has an item for each upstream tried."""
    if _NUMBER.fullmatch(timing):
        return float(timing)
    numbers = _NUMBER.findall(timing)
    return sum(map(float, numbers)) if numbers else None


def trailing_seconds(tail: str) -> float | None:
    """The timing among the unknown fields after the user agent. Only timings have 3 decimals."""
    if "." not in tail:
        return None
    if named := _NAMED_UPSTREAM.search(tail) or _NAMED_REQUEST.search(tail):
        return total_seconds(named[1])
    timings = [total_seconds(timing) or 0.0 for timing in _BARE.findall(tail)]
    if len(timings) == 2:  # the request's time and the upstream's, which is the shorter
        return min(timings)
    return timings[0] if timings else None
