"""A log's timestamps and timings, in seconds. Nothing here depends on the locale."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

from botguard.model.text import MONTHS

_LAST_TIME = datetime(9000, 1, 1, tzinfo=UTC).timestamp()
_SECONDS = {f":{s:02}": s for s in range(61)}
_MINUTE_STARTS = {f":{m:02}": 60 * m for m in range(60)}

_WIDTH = len("03/Mar/2026:10:00:00 +0100\n")
_CLOCK = ":[0-5][0-9]:[0-5][0-9]"
_SAME_HOUR = re.compile(rf"(.{{14}}){_CLOCK}(.{{6}})\n(?:\1{_CLOCK}\2\n)*+").match
_ALL_MSEC = re.compile(r"(?:[0-9]{10}\.[0-9]{3}\n)++").fullmatch
_DIGITS = bytes.maketrans(b"0123456789", bytes(range(10)))
_TENS_OF_MINUTES, _MINUTES, _TENS = ([unit * n for n in range(10)] for unit in (600.0, 60.0, 10.0))

_LOCAL_HOUR = re.compile(r"(\d\d)/(\w{3})/(\d{4}):(\d\d) ([+-]\d{4})")
_NUMBER = re.compile(r"\d{1,6}(?:\.\d{1,9})?")
_TIMING = r"\d{1,5}\.\d{3}(?:(?:, | : )(?:\d{1,5}\.\d{3}|-)){0,20}+"
_NAMED_UPSTREAM = re.compile(
    rf"\b(?:urt|ut|upstream_(?:resp(?:onse)?_)?time)[=:] ?\"?({_TIMING})", re.ASCII
)
_NAMED_REQUEST = re.compile(rf"\b(?:rt|req(?:uest)?_time)[=:] ?\"?({_TIMING})", re.ASCII)
_BARE = re.compile(rf" \"?({_TIMING})(?![^ \"])", re.ASCII)


@lru_cache(maxsize=1024)
def _hour_start(hour: str, zone: str) -> float:
    """From `03/Mar/2026:10` and ` +0100`."""
    parts = _LOCAL_HOUR.fullmatch(hour + zone)
    if not parts:
        raise ValueError(hour)
    day, month, year, hours, offset = parts.groups()
    number = MONTHS.index(month.title()) + 1
    return _in_range(datetime.fromisoformat(f"{year}-{number:02}-{day}T{hours}{offset}"))


def read_times(stamps: Sequence[str]) -> list[float]:
    """Each `$time_local`, `$time_iso8601` or `$msec`; -1 for what is not a time."""
    text, times = "\n".join([*stamps, ""]), list[float]()
    if _ALL_MSEC(text):
        return list(map(float, stamps))
    with suppress(ValueError):  # the usual block, done an hour at a time
        while run := _SAME_HOUR(text, len(times) * _WIDTH):
            times += _times_past(_hour_start(*run.groups()), run[0].encode())
    return times if len(times) == len(stamps) else list(map(_any_time, stamps))


def _times_past(hour: float, stamps: bytes) -> list[float]:
    """Taking each digit as a column is several times quicker than cutting up each stamp."""
    digits = stamps.translate(_DIGITS)
    columns = zip(*(digits[place::_WIDTH] for place in (15, 16, 18, 19)), strict=True)
    return [hour + _TENS_OF_MINUTES[a] + _MINUTES[b] + _TENS[c] + d for a, b, c, d in columns]


def _any_time(stamp: str) -> float:
    try:
        if stamp[4:5] == "-":
            return _in_range(datetime.fromisoformat(stamp))
        if stamp[2:3] == "/":
            past = _MINUTE_STARTS[stamp[14:17]] + _SECONDS[stamp[17:20]]
            return _hour_start(stamp[:14], stamp[20:]) + past
        return float(stamp) if 0 <= float(stamp) < _LAST_TIME else -1
    except (ValueError, KeyError):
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
