"""Lines in JSON or LTSV, keyed by nginx's variable names or their usual short forms."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from botguard.logs.layout import Row
from botguard.logs.variables import (
    ADDRESS_OR_NAME,
    COUNT,
    DASH_IF_UNSET,
    IP_ADDRESS,
    SOURCES,
    STATUS,
)

_SHORT_FORMS = {
    "time": ("time", "timestamp", "@timestamp", "ts"),
    "address": (
        *("remote_ip", "client_ip", "ip", "clientip", "client_addr"),
        *("remote_address", "remote_host", "client", "remote"),
    ),
    "request": ("req",),
    "method": ("method",),
    "target": ("path", "url"),
    "size": ("bytes", "size"),
    "referer": ("referer", "referrer"),
    "agent": ("user_agent", "useragent", "agent", "ua"),
    "host": ("vhost",),
    "forwarded": ("x_forwarded_for", "x_forward_for", "xff", "forwardedfor"),
    "upstream_time": ("upstream_time", "apptime"),
    "request_time": ("reqtime",),
}
_NAMES = {field: (*sources, *_SHORT_FORMS.get(field, ())) for field, sources in SOURCES.items()}
_KNOWN = {"server_addr", *(name for names in _NAMES.values() for name in names)}
_DASHED = [index for index, field in enumerate(SOURCES) if field in DASH_IF_UNSET]
_REQUEST = re.compile(r"([A-Z_-]+) (.*(?= HTTP/)|.*)", re.DOTALL)
_TYPED = re.compile(rf"(?:{ADDRESS_OR_NAME}) (?:{STATUS}|0|) (?:{COUNT})")
_is_address = re.compile(IP_ADDRESS).fullmatch
# A web server escapes any tab or CR that a client sends.
_LTSV = re.compile(r"[A-Za-z_@][\w-]*+:[^\t\r]*+(?:\t[\w@.-]++:[^\t\r]*+)++\t?", re.ASCII)
# Numbers stay text. An export may have written a status as 200.0.
_decode = json.JSONDecoder(
    parse_int=str, parse_float=lambda number: number.removesuffix(".0"), strict=False
).decode

Members = dict[str, object]


def read_object(line: str) -> Members:
    """The line's members, their escapes left in: without `escape=json`, nginx's are not JSON's."""
    if not line.startswith("{"):
        return {}
    try:
        members: Members = _decode(line.replace("\\", "\\\\"))
    except (ValueError, RecursionError):
        return {}
    return members


def _read_ltsv(line: str) -> Members:
    if not _LTSV.fullmatch(line):
        return {}
    pairs = (field.partition(":") for field in line.split("\t"))
    return {label: value.strip('"') for label, _, value in pairs}


class _Keys(NamedTuple):
    of_fields: list[str]
    has_path: bool
    host_for_address: bool  # there is a "host", and no key that is known to hold the address


class KeyedLayout:
    """Reads one file.

    "host" is the client's address to LTSV and Apache, but to nginx it is a header that the client
    writes. So it stands for the address only in a file that shows no sign of the second meaning.
    """

    fields = tuple(field for field in SOURCES if field != "request")
    own = exposed = False
    lacks = ""

    def __init__(self) -> None:
        self._host_is_a_header = False

    def read(self, lines: Sequence[str]) -> list[Row | None]:
        objects = [read_object(line) or _read_ltsv(line) for line in lines]
        keyed = [(members, _keys(tuple(members))) for members in objects]
        self._host_is_a_header |= any(
            keys.host_for_address and not _is_address(str(members["host"]))
            for members, keys in keyed
        )
        return [self._row(members, keys) if keys.has_path else None for members, keys in keyed]

    def read_loosely(self, line: str, wary: bool) -> Row | None:
        return None

    def _row(self, members: Members, keys: _Keys) -> Row | None:
        if keys.host_for_address and (self._host_is_a_header or _has_another_address(members)):
            return None
        for index in _DASHED:
            if members.get(keys.of_fields[index]) == "":
                members[keys.of_fields[index]] = "-"
        values = map(members.get, keys.of_fields)
        time, address, request, method, target, query, status, size, *rest = [
            value if isinstance(value, str) else "" for value in values
        ]
        if not _TYPED.fullmatch(f"{address} {status} {size}"):
            return None
        if parts := _REQUEST.match(request):
            (method, target), query = parts.groups(), ""
        elif not target and request.startswith("/"):
            target = request
        return (time.strip("[]"), address, method, target, query, status, size, *rest)


def _has_another_address(members: Members) -> bool:
    return any(_is_address(str(members[key])) for key in members.keys() - _KNOWN)


@lru_cache(maxsize=8)
def _keys(present: tuple[str, ...]) -> _Keys:
    def first(names: Sequence[str]) -> str:
        return next((name for name in names if name in present), "")

    keys = {field: first(names) for field, names in _NAMES.items()}
    has_path = bool(keys["request"] or keys["target"])
    host_for_address = has_path and not keys["address"] and "host" in present
    if host_for_address:
        keys |= {"address": "host", "host": first(("http_host", "vhost"))}
    return _Keys(list(keys.values()), has_path, host_for_address)
