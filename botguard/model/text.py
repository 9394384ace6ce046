"""Numbers, times and strangers' strings as people read them."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

MINUTE, HOUR, DAY = 60, 3600, 86_400

_UNITS = {"s": 1, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}
_DURATION = re.compile(
    r"(\d+(?:\.\d+)?) *(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?"
    r"|w(?:eeks?)?) *"
)
# Not strftime's %b, which follows the locale.
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
# Fit for a command that is offered. Quoting makes any text safe, but not easy to check by eye.
PLAIN = re.compile(r"[\w ./;:,()+@=~-]{1,200}", re.ASCII).fullmatch


def printable(text: str, limit: int | None = None) -> str:
    """One line of visible text: controls, direction marks and stray bytes become escapes."""
    if limit is not None and len(text) > limit:
        text = text[: limit - 1] + "…"
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else _escape(char) for char in text)


def printable_lines(text: str) -> str:
    """The same for text of our own that has several lines."""
    return "\n".join(map(printable, text.split("\n")))


def _escape(char: str) -> str:
    code = ord(char)
    if 0xDC80 <= code <= 0xDCFF:  # a byte that was not UTF-8
        code -= 0xDC00
    return f"\\x{code:02X}" if code < 256 else f"\\u{code:04X}"


def iso(time: float) -> str:
    return datetime.fromtimestamp(int(time), UTC).isoformat().replace("+00:00", "Z")


def clip(text: str, max_bytes: int) -> str:
    """For printable text that must fit in a bounded store."""
    encoded = text.encode()
    return (
        text
        if len(encoded) <= max_bytes
        else encoded[: max_bytes - 3].decode(errors="ignore") + "…"
    )


def day_and_month(time: float) -> str:
    moment = datetime.fromtimestamp(time, UTC)
    return f"{moment.day} {MONTHS[moment.month - 1]}"


def parse_duration(text: str) -> float:
    """Seconds in `90s`, `30 min` or `1h30m`."""
    lowered = text.strip().lower()
    seconds = sum(float(count) * _UNITS[unit[0]] for count, unit in _DURATION.findall(lowered))
    if _DURATION.sub("", lowered) or not 0 < seconds <= 3650 * DAY:
        raise ValueError('expected a length of time with its unit, such as "90s", "6h" or "2d"')
    return seconds


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 0):.0f} s"
    if seconds < 90 * MINUTE:
        return f"{seconds / MINUTE:.0f} min"
    if seconds < 2 * DAY:
        return f"{seconds / HOUR:.0f} h"
    return f"{seconds / DAY:.0f} days"


def size(count: float) -> str:
    """Bytes in decimal units, as AWS bills them."""
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count:.0f} B"


def percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}"


def per_second(rate: float) -> str:
    return f"{rate:,.{0 if rate >= 10 else 1}f}"


def plural(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    from difflib import get_close_matches  # only after a slip, to keep the daemon small

    by_lower = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(word.lower(), by_lower, 1, 0.5)
    return f' Did you mean "{by_lower[nearest[0]]}"?' if nearest else ""


def dollars(amount: float) -> str:
    return "under $0.01" if amount < 0.01 else f"${amount:,.2f}"
