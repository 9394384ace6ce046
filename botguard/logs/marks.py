"""What the richer logs say of a request, as the bits of `Request.marks`."""

import re
from collections.abc import Callable, Mapping, Sequence
from operator import or_

from botguard.logs.times import total_seconds
from botguard.model.own_log import NO_PAGE_LOAD
from botguard.model.references import Reference
from botguard.model.requests import (
    BACKEND,
    HAS_PASS,
    NO_BACKEND,
    NO_HEADERS,
    NOT_A_LOAD,
    OWN_LOG,
    RULED,
)

_FROM_CACHE = {"HIT", "STALE", "UPDATING"}
_PAST_CACHE = {"MISS", "BYPASS", "EXPIRED", "REVALIDATED"}
_REFUSING = {"block", "shed", "challenge", "queue"}
_PAGE_LOADS = {"", "-", "document", "iframe", "frame"}
_UPSTREAM_IN_TAIL = re.compile(r'\b(?:urt|upstream_(?:resp(?:onse)?_)?time)[=:] ?"?(-(?![,:])|\d)')
_CURRENT_BROWSER = re.compile(r"(?:Chrome|Firefox)/[0-9]{3}")


def read_marks(logged: Mapping[str, Sequence[str]], count: int) -> list[int]:
    """In these columns "-" is a variable that was not set, and "" one that was not logged."""

    def each(read: Callable[..., int], *fields: str) -> list[int]:
        return list(map(read, *(logged.get(field) or [""] * count for field in fields)))

    upstream = ("upstream_time", "upstream", "cache", "tail")
    if not any(any(logged.get(field, ())) for field in upstream):
        return [0] * count
    marks = each(_backend, *upstream)
    if any(logged.get("rule", ())):
        marks = list(map(or_, marks, each(_own, "rule", "seen", "https", "dest", "agent")))
    return marks


def _backend(time: str, address: str, cache: str, tail: str) -> int:
    if time[:1].isdigit() or total_seconds(time) is not None or address not in ("", "-"):
        return BACKEND
    if time or address or cache in _FROM_CACHE:
        return NO_BACKEND
    if cache in _PAST_CACHE:
        return BACKEND
    named = _UPSTREAM_IN_TAIL.search(tail)
    return 0 if not named else NO_BACKEND if named[1] == "-" else BACKEND


def _own(rule: str, seen: str, https: str, dest: str, agent: str) -> int:
    if not rule:
        return 0
    marks = OWN_LOG
    # With no rule met, it was a limit of the operator's that rejected it.
    if rule != "-" and (rule in _REFUSING or "REJECTED" in seen.split()):
        reference = Reference.parse(seen)
        marks |= RULED | (reference.as_marks() if reference else 0)
    if seen and "pass" in seen.split():
        marks |= HAS_PASS
    if dest not in _PAGE_LOADS:
        marks |= NOT_A_LOAD
    if dest in ("-", NO_PAGE_LOAD) and https == "on" and _CURRENT_BROWSER.search(agent):
        marks |= NO_HEADERS
    return marks
