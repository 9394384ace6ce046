"""The layouts that need no setting, and the wrappers that other programs put around a line."""

import re
from collections.abc import Iterable
from functools import cache

from botguard.logs.escapes import hide_quotes, unescape
from botguard.logs.json_layout import JsonLayout, read_object
from botguard.logs.layout import Layout, Row, format_text

AnyLayout = Layout | JsonLayout

_REQUEST = '$remote_user [$time_local] "$request" $status $body_bytes_sent'
_HEADERS = '"$http_referer" "$http_user_agent"'
_PROXY_MANAGER = (
    '$request_method $scheme $host "$request_uri" [Client $remote_addr]'
    " [Length $body_bytes_sent] [Gzip $gzip_ratio]"
)
_PROXY_MANAGER_END = '"$http_user_agent" "$http_referer"'
_WITH_ANY_TAIL = (
    f"$remote_addr - {_REQUEST} {_HEADERS}",
    f"$host $remote_addr - {_REQUEST} {_HEADERS}",
    f"$remote_addr - [$the_real_ip] - {_REQUEST} {_HEADERS}",  # older ingress-nginx
)
_EXACT = (
    f"$remote_addr - {_REQUEST}",
    f"$host $remote_addr - {_REQUEST}",
    f"[$time_local] $upstream_cache_status $upstream_status $status - {_PROXY_MANAGER}"
    f" [Sent-to $server] {_PROXY_MANAGER_END}",
    f"[$time_local] $status - {_PROXY_MANAGER} {_PROXY_MANAGER_END}",
)
_NAMES_OF_AUTO = {"auto", "combined", "main", "common", "json"}

# None of these can match the start of a bare line, whose second or third word is a dash.
_PREFIX = re.compile(
    r"(?:<\d{1,3}>)?(?:[A-Z][a-z]{2} [ \d]?\d [\d:.]{8,15}|\d{4}-\d\d-\d\dT[\d:.+Z-]{8,24})"
    r" (?:[\w.-]++ )?[A-Za-z_][\w./-]*+(?:\[\d++\])?: "  # syslog and journalctl
    r"|<\d{1,3}>1 \d{4}-\S++ \S++ \S++ \S++ \S++ - "  # RFC 5424
    r"|(?:[\w.@-]++ ++\| )?\d{4}-\d\d-\d\dT[\d:.+Z-]{8,24} (?:std(?:out|err) F )?"  # docker logs -t
    r"|[\w.@-]++ ++\| ",  # docker compose logs
    re.ASCII,
)


def layouts_for(formats: Iterable[str], leave_out: Row = ()) -> list[AnyLayout]:
    """ConfigError if one of the formats cannot be used."""
    return [layout for text in formats for layout in _layouts(format_text(text), leave_out)]


@cache
def _layouts(log_format: str, leave_out: Row) -> tuple[AnyLayout, ...]:
    if log_format.lower() not in _NAMES_OF_AUTO:
        return (Layout(log_format, False, leave_out),)
    return (
        *(Layout(text, True, leave_out) for text in _WITH_ANY_TAIL),
        *(Layout(text, False, leave_out) for text in _EXACT),
        JsonLayout(),
    )


def unwrap(line: str) -> str:
    """The line as the web server wrote it. Truncating a file in use leaves NULs before one."""
    line = line.rpartition("\0")[2].lstrip("\ufeff \t").rstrip()
    if line.startswith('{"log"') and isinstance(inner := read_object(line).get("log"), str):
        line = hide_quotes(unescape(inner)).rstrip()
    prefix = _PREFIX.match(line)
    return line[prefix.end() :] if prefix else line
