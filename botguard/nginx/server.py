"""The include for each server block: what is done with a request, and botguard's pages.

At the server's own level it sets no limit_req, deny, add_header or access_log, as any of those
would cancel the operator's own from the level above.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from botguard.model.rules import PASS_URL, TURN_URL
from botguard.nginx.headers import Headers, their_variables
from botguard.nginx.layout import Layout
from botguard.nginx.pages import NAVIGATION, PAGE_POLICY
from botguard.nginx.syntax import block, quoted

_OVER_ITS_RATE = "if ($botguard_over) { rewrite ^ /.botguard/$botguard_over last; }"
_HEADING = (
    "# Written by botguard, which overwrites any edit. Include it first in each server block."
)
_MATCH = """\
# Run every regex now: later, a match would wipe a location's $1.
set $botguard_met $botguard_rule;
set $botguard_ready $botguard_keys;"""
_MATCH_KEEPING_CAPTURES = f"""\
set $botguard_caps "$1 $2 $3 $4 $5 $6 $7 $8 $9";
{_MATCH}
# Give back the captures of a regex server_name.
if ($botguard_caps ~ "^{"([^ ]*) ?" * 9}") {{ }}"""
_ACT = f"""\
if ($botguard_met = block) {{ rewrite ^ /.botguard/block{NAVIGATION} last; }}
if ($botguard_met = shed) {{ rewrite ^ /.botguard/shed{NAVIGATION} last; }}
if ($botguard_met = challenge) {{ rewrite ^ /.botguard/challenge last; }}
if ($botguard_met = queue) {{ rewrite ^ /.botguard/challenge last; }}
if ($uri = {PASS_URL}) {{ break; }}
if ($uri = {TURN_URL}) {{ break; }}"""
# For a status that never comes. It hides the operator's, which may run their backend.
_NO_ERROR_PAGE = "error_page 599 /;"
_RETRY = (("Retry-After", "60"),)
_RETRY_LATER = (("Retry-After", "3600"),)
_POLICY = "Content-Security-Policy"


class _Page(NamedTuple):
    location: str
    answer: str
    headers: Headers = ()
    content_type: str = "text/plain"
    opening: str = "internal;"


_REFRESH = ("Refresh", "$botguard_anew")
_LET_IN = _Page(
    f"= {PASS_URL}",
    "303 $botguard_back",
    (("Set-Cookie", "$botguard_token"),),
    opening="absolute_redirect off; expires off;",
)
_SHOWN = _Page(
    "= /.botguard/challenge", "429 $botguard_page", (("Retry-After", "5"), _REFRESH), "text/html"
)
_PAGES = (
    _Page("= /.botguard/block", r'403 "Forbidden. Reference: $botguard_code\n"', _RETRY_LATER),
    _Page("= /.botguard/block.html", "403 $botguard_page", _RETRY_LATER, "text/html"),
    _Page("= /.botguard/shed.html", "429 $botguard_page", _RETRY, "text/html"),
    _Page("= /.botguard/shed", r'429 "Too many requests. Reference: $botguard_code\n"', _RETRY),
    # On the way to an error_page that keeps its status, only nginx's own page can change that.
    _Page("= /.botguard/bare", "429", (*_RETRY, _REFRESH)),
    _SHOWN,
    _LET_IN,
)
_QUEUE_PAGES = (
    _LET_IN._replace(location="@botguard_in"),
    # The refresh is how a browser without JavaScript keeps asking.
    _SHOWN._replace(
        location="@botguard_full",
        headers=(("Retry-After", "5"), ("Refresh", "4"), ("Set-Cookie", "$botguard_stamp")),
        opening="set $botguard_met queue;",
    ),
)
# A return would come before the limits, so try_files leads on. The operator's access checks and
# mirrors come in between, and may run their backend.
_ADMISSION = (
    "limit_req_status 429; limit_req_dry_run off; limit_req_log_level info;",
    "error_page 429 = @botguard_full;",
    "satisfy any; allow all; mirror off;",
    "root /dev/null; try_files /none @botguard_in;",
)


def server_text(layout: Layout, limiting: bool, rooms: Sequence[str] = ()) -> str:
    """`rooms` are the limit_req lines of the waiting rooms."""
    theirs = list(layout.headers)  # $botguard_sends says which a server sends
    sections = [_HEADING, _MATCH_KEEPING_CAPTURES if layout.regex_names else _MATCH, _ACT]
    if limiting:
        sections.append(
            f"# A refusal on its way to an error_page comes by again.\n{_OVER_ITS_RATE}"
        )
        for status in layout.caught:
            named, lines = f"@botguard_{status}", [_NO_ERROR_PAGE, _OVER_ITS_RATE]
            sections.append(f"error_page {status} = {named};")
            sections.append(block(f"location {named}", [*lines, f"return {status};"]))
    sections += (block(f"location {page.location}", _lines(page, theirs)) for page in _PAGES)
    if rooms:
        sections.append(block(f"location = {TURN_URL}", [*rooms, *_ADMISSION]))
        sections += (block(f"location {p.location}", _lines(p, theirs)) for p in _QUEUE_PAGES)
    else:
        sections.append(block(f"location = {TURN_URL}", _lines(_LET_IN, theirs)))
    if used := their_variables(" ".join(value for headers in theirs for _, value in headers)):
        lines = ["internal;", "return 404;", *(f'set ${name} "";' for name in sorted(used))]
        comment = "# Never run. It keeps this file valid if one of these variables is removed."
        sections.append(f"{comment}\n{block('location = /.botguard/variables', lines)}")
    return "\n\n".join(sections) + "\n"


def _lines(page: _Page, theirs: Sequence[Headers]) -> Iterator[str]:
    yield page.opening
    yield f"types {{ }} default_type {page.content_type};"
    yield _NO_ERROR_PAGE
    yield " ".join(_adding(page, ()))
    for number, headers in enumerate(theirs):
        yield f"if ($botguard_sends = {number}) {{ {' '.join(_adding(page, headers))} }}"
    yield f"return {page.answer};"


def _adding(page: _Page, theirs: Headers) -> Iterator[str]:
    headers = [("Cache-Control", "no-store"), (_POLICY, PAGE_POLICY), *page.headers]
    for name, value in theirs:
        if name.lower() != _POLICY.lower():
            headers.append((name, value))
        # The rest of their policy could stop the page's script, and PAGE_POLICY allows no other.
        elif framing := re.search(r"(?i)frame-ancestors[^;,]*", value):
            headers.append((name, framing[0]))
    return (f"add_header {quoted(name)} {quoted(value)} always;" for name, value in headers)
