"""The lines that have nginx write botguard's own log.

A block with an access_log of its own hides those around it, and so includes the log file. nginx
must have met a format before it is used, so the http block then begins with the format file.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from botguard.model.own_log import FORMAT, NO_PAGE_LOAD
from botguard.model.patterns import MAX_AGENT_BYTES, MAX_PATH, MAX_QUERY, literal
from botguard.nginx.pages import NAVIGATION
from botguard.nginx.syntax import constant, quoted, regex_map

FORMAT_NAMES = ("botguard_http", "botguard_inner")
INNER_HOP = "$botguard_inner"  # not empty where a request has been logged by another block
# The fields that a site's lines hold only if its own logs do, each with the letter that says so.
OPTIONAL_FIELDS = {"http_referer": "r", "remote_user": "u", "http_x_forwarded_for": "f"}


def _logged_in(most_bytes: int) -> str:
    """A regex for the start of a text. nginx writes an odd byte as four."""
    return rf"(?:[ !\x23-\x5b\]-~]{{1,4}}+|.){{0,{most_bytes // 4}}}+"


class _Field(NamedTuple):
    variable: str
    subject: str
    regex: str
    value: str = "$1"


# Each field that a client controls is cut short, so that no line is over 4.5 kB. The request and
# the agent keep all that a rule looks at.
_FIELDS = {
    "request": _Field(
        "$botguard_req",
        "$request_method $request_uri",
        rf"^([A-Z_-]{{1,16}}+)\S*+ ({_logged_in(MAX_PATH + MAX_QUERY + 8)})",
        "$1 $2 HTTP/",
    ),
    "http_user_agent": _Field(
        "$botguard_name", "$http_user_agent", rf"^(.{{1,{MAX_AGENT_BYTES + 1}}})"
    ),
    "http_referer": _Field(
        "$botguard_ref", "$botguard_log $http_referer", rf"^\w*r\w* ({_logged_in(200)})"
    ),
    "remote_user": _Field(
        "$botguard_login", "$botguard_log $remote_user", rf"^\w*u\w* ({_logged_in(64)})"
    ),
    # Its end, which the operator's proxies wrote. A client can write only what comes before.
    "http_x_forwarded_for": _Field(
        "$botguard_xff",
        "$botguard_log $http_x_forwarded_for",
        r"^\w*f\w* (?:.*(?=.{200})|)(?:.*[^ !\x23-\x5b\]-~]|)(.++)",
    ),
    # Without that header: nothing for a page load, and NO_PAGE_LOAD for the rest.
    "http_sec_fetch_dest": _Field(
        "$botguard_dest",
        f"$http_sec_fetch_dest{NAVIGATION} {NO_PAGE_LOAD}",
        rf"^(?|([a-z]{{1,16}})| ({NO_PAGE_LOAD}))",
    ),
}
_WRITTEN = re.sub(
    r"\$(\w+)", lambda name: _FIELDS[name[1]].variable if name[1] in _FIELDS else name[0], FORMAT
)
FORMAT_LINE = f"log_format botguard_inner '{_WRITTEN}';\n"


class OwnLog(NamedTuple):
    path: str = ""  # empty if there is none
    sites: Mapping[str, str] = {}  # each $server_name that is logged, with its optional fields
    files: tuple[str, ...] = ()  # the operator's logs whose every request it holds
    in_http: bool = False
    in_blocks: bool = False
    built_in: str = ""  # nginx's default log, which any access_log in the http block cancels
    hop_map: str = ""  # sets INNER_HOP

    @property
    def block_line(self) -> str:
        return f"{self._line('botguard_inner')}\n" if self.in_blocks else ""

    def sections(self, limiting: bool) -> Iterator[str]:
        """The two included files may use these variables at any time."""
        if not self.path:
            variables = ("$botguard_log", "$botguard_seen", *(f.variable for f in _FIELDS.values()))
            yield "\n".join(constant(variable, "") for variable in variables)
            return
        subject = "$server_name"
        if self.hop_map:
            yield self.hop_map
            subject = INNER_HOP + subject
        names = (
            (rf"~*^{literal(name)}\z" if name else "", f"1{fields}")
            for name, fields in sorted(self.sites.items())
        )
        yield regex_map(subject, "$botguard_log", names)
        for field in _FIELDS.values():
            yield regex_map(field.subject, field.variable, [(f"~(?s){field.regex}", field.value)])
        limited = "$limit_req_status" if limiting else ""
        refused = r"~^(?:block|shed|challenge|queue|\S++ REJECTED)\S* "
        seen = [
            (rf"{refused}.*\w\z", f"{limited} pass $botguard_code"),
            (refused, f"{limited} $botguard_code"),
            (r"~\w\z", f"{limited} pass"),
        ]
        yield regex_map(f"$botguard_met {limited} $botguard_held", "$botguard_seen", seen, limited)
        if self.in_http:
            yield f"log_format botguard_http '{_WRITTEN}';"
            if self.built_in:
                yield f"access_log {quoted(self.built_in)} combined;"
            yield self._line("botguard_http")

    def _line(self, format_name: str) -> str:
        return f"access_log {quoted(self.path)} {format_name} if=$botguard_log;"


NO_LOG = OwnLog()
