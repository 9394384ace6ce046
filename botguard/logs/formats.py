"""The layouts that need no setting, and the wrappers that other programs put around a line."""

import re
from collections.abc import Iterable
from functools import cache

from botguard.logs.escapes import hide_quotes, unescape
from botguard.logs.keyed_layout import KeyedLayout, read_object
from botguard.logs.layout import Layout, format_text
from botguard.model.errors import ConfigError

AnyLayout = Layout | KeyedLayout

_WITHOUT_USER = '[$time_local] "$request" $status $body_bytes_sent'
_REQUEST = f"$remote_user {_WITHOUT_USER}"
_HEADERS = '"$http_referer" "$http_user_agent"'
_PROXY_MANAGER = (
    '$request_method $scheme $host "$request_uri" [Client $remote_addr]'
    " [Length $body_bytes_sent] [Gzip $gzip_ratio]"
)
_PROXY_MANAGER_END = '"$http_user_agent" "$http_referer"'
_DISCOURSE = (
    '$remote_addr "$request" "$http_user_agent" "$route" $status $bytes_sent "$http_referer"'
    " $upstream_response_time"
)
# A line that can be read in two ways gets the earlier. So those that start with the address come
# before any that starts with $host, which could stretch over the real address to a false one.
_WITH_ANY_TAIL = (
    f"$remote_addr - {_REQUEST} {_HEADERS}",
    *(
        f"$remote_addr - $remote_user [$time_local]{middle} $body_bytes_sent {_HEADERS}"
        for middle in ('  "$request" $status', '  $status "$request"', ' $status "$request"')
    ),
    "$remote_addr $upstream_response_time $upstream_cache_status [$time_local] $http_host"
    f' "$request" $status $body_bytes_sent {_HEADERS}',  # Webinoly, WordOps and EasyEngine
    f"$host $remote_addr - {_REQUEST} {_HEADERS}",
    f"$remote_addr - [$realip_remote_addr] - {_REQUEST} {_HEADERS}",  # older ingress-nginx
    f"$remote_addr {_WITHOUT_USER} {_HEADERS}",
    f"$remote_addr - {_WITHOUT_USER} {_HEADERS}",
    f'[$time_local] "$http_host" {_DISCOURSE}',
    f"[$time_local] {_DISCOURSE}",
)
_EXACT = (
    f"$remote_addr - {_REQUEST}",
    f"$host $remote_addr - {_REQUEST}",
    f"[$time_local] $upstream_cache_status $upstream_status $status - {_PROXY_MANAGER}"
    f" [Sent-to $server] {_PROXY_MANAGER_END}",
    f"[$time_local] $status - {_PROXY_MANAGER} {_PROXY_MANAGER_END}",
)
_NAMES_OF_AUTO = {"auto", "combined", "main", "common", "json"}

# None of these can match an address followed by a dash, so none can swallow the real client.
_PREFIX = re.compile(
    r"(?:<\d{1,3}>)?(?:[A-Z][a-z]{2} [ \d]?\d [\d:.]{8,15}|\d{4}-\d\d-\d\dT[\d:.+Z-]{8,24})"
    r" (?:[\w.-]++ )?(?!unix:)[A-Za-z_][\w./-]*+(?:\[\d++\])?: "  # syslog and journalctl
    r"|<\d{1,3}>1 \d{4}-\S++ \S++ [A-Za-z][\w./-]*+ (?:\d++|-) [\w-]++ - "  # RFC 5424
    r"|(?:[\w.@-]++ ++\| )?\d{4}-\d\d-\d\dT[\d:.+Z-]{8,24} (?:std(?:out|err) F )?"  # docker logs -t
    r"|[\w.@-]++ ++\| "  # docker compose logs
    r"|(?=[^ :]{0,200}log)[\w./-]++:(?:\d{1,9}:(?=\d{1,3}\.))?",  # grep, given several files
    re.ASCII,
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*+[mK]")  # a web server would have escaped it
_layout = cache(Layout)  # so that files share its compiled regexes


def layouts_for(formats: Iterable[str]) -> list[AnyLayout]:
    """ConfigError if one of the formats cannot be used."""
    return [layout for text in formats for layout in _layouts(format_text(text))]


def why_unusable(log_format: str) -> str:
    """Empty if the guard can judge requests by it. A report needs less: see `Layout`."""
    try:
        layout = layouts_for([log_format])[0]
    except ConfigError as error:
        return str(error).partition(":")[0]
    return f"the log format has no {layout.lacks}" if layout.lacks else ""


def _layouts(log_format: str) -> tuple[AnyLayout, ...]:
    if log_format.lower() not in _NAMES_OF_AUTO:
        return (_layout(log_format, own=True, any_tail=False),)
    return (
        *(_layout(text, own=False, any_tail=True) for text in _WITH_ANY_TAIL),
        *(_layout(text, own=False, any_tail=False) for text in _EXACT),
        KeyedLayout(),
    )


def unwrap(line: str) -> str:
    """The line as the web server wrote it. Truncating a file in use leaves NULs before one."""
    line = _COLOUR.sub("", line.rpartition("\0")[2]).lstrip("\ufeff \t").rstrip()
    if line.startswith('{"log"') and isinstance(inner := read_object(line).get("log"), str):
        line = hide_quotes(unescape(inner)).rstrip()
    prefix = _PREFIX.match(line)
    return line[prefix.end() :] if prefix else line
