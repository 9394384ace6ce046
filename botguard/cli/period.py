"""--since, --until and --timezone."""

import math
import re
import time
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from typing import Any, TypeVar
from zoneinfo import ZoneInfo, available_timezones

import click

from botguard.logs.times import read_times
from botguard.model.text import did_you_mean, parse_duration

T = TypeVar("T")
Command = TypeVar("Command", bound=Callable[..., Any])


def period_options(since: str | None = None) -> Callable[[Command], Command]:
    start = click.option(
        "--since",
        metavar="TIME",
        default=since,
        show_default=True,
        help='From 2024-01-25, "2024-01-25 14:00", 14:00 today, or 7d ago.',
    )
    end = click.option("--until", metavar="TIME", help="Up to a time, or to the end of a date.")
    zone = click.option(
        "--timezone",
        "--tz",
        metavar="ZONE",
        default="UTC",
        help="Europe/Paris, +02:00 or local. [default: UTC]",
    )
    return lambda command: start(end(zone(command)))


def read_period(
    since: str | None, until: str | None, zone_name: str
) -> tuple[float, float, tzinfo]:
    """An end that is not given is infinite."""
    zone = parsed("--timezone", lambda: _zone(zone_name))
    start = parsed("--since", lambda: _moment(since, zone) if since else -math.inf)
    end = parsed("--until", lambda: _moment(until, zone, True) if until else math.inf)
    if start >= end:
        raise click.UsageError("--since must be earlier than --until.")
    return start, end, zone


def parsed(option: str, parse: Callable[[], T]) -> T:
    try:
        return parse()
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint=option) from None


def _zone(text: str) -> tzinfo:
    """ValueError says what is expected."""
    if text.upper() in ("UTC", "Z"):
        return UTC
    if offset := re.fullmatch(r"(?:UTC)?([+-])(1[0-4]|0?\d)(?::?(00|15|30|45))?", text):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(-size if offset[1] == "-" else size)
    try:
        if text == "local":
            with open("/etc/localtime", "rb") as file:
                return ZoneInfo.from_file(file, key="local time")
        return ZoneInfo(text)
    except (KeyError, ValueError, OSError):
        hint = did_you_mean(text, available_timezones())
        raise ValueError(
            f'expected a zone such as "Europe/Paris", "+02:00" or "local".{hint}'
        ) from None


def _moment(text: str, zone: tzinfo, end_of_day: bool = False) -> float:
    """A date, a time or an age. With `end_of_day`, a bare date takes in all of that day."""
    text, now = text.strip(), time.time()
    if text in ("today", "yesterday"):
        today = datetime.fromtimestamp(now, zone).date()
        text = str(today if text == "today" else today - timedelta(days=1))
    try:
        if clock := re.fullmatch(r"(\d\d?)(:\d\d(?::\d\d)?)", text):
            text = f"{datetime.fromtimestamp(now, zone).date()} {clock[1]:0>2}{clock[2]}"
        if re.match(r"\d\d/[A-Za-z]{3}/", text) and (logged := read_times([text])[0]) >= 0:
            return logged
        if not re.match(r"\d{4}-?\d\d", text):
            return now - parse_duration(text.removesuffix("ago"))
        if len(text) <= len("2024-01-25"):
            text = str(date.fromisoformat(text) + timedelta(days=1 if end_of_day else 0))
        moment = datetime.fromisoformat(text)
        return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()
    except (ValueError, OverflowError):
        raise ValueError(
            'expected a date (2024-01-25), a time ("2024-01-25 14:00") or an age (36h, 7d)'
        ) from None
