"""Where a throttle can be an exact rate beside the operator's configuration, and where it sheds.

nginx runs one list of limits for a request: the first that it comes to with a key. A block with a
list hides those around it. botguard's is in the http block, and again wherever the limits file is
included. It may run only where it ends none of the operator's, and nginx alone answers for it.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from botguard.nginx.config import Directive
from botguard.nginx.headers import CACHING
from botguard.nginx.levels import SUBREQUESTS, Level
from botguard.nginx.site import Server, Site
from botguard.nginx.syntax import variables

_LOGIN = re.compile(r"log[-_]?in|sign[-_]?(?:in|up)|xmlrpc|passw|regist|o?auth(?!or)", re.I)
_NEVER_EMPTY = {"binary_remote_addr", "remote_addr", "request_uri", "server_port", "uri"}
_INTERCEPTS = [f"{name}_intercept_errors" for name in ("proxy", "fastcgi", "uwsgi", "scgi", "grpc")]
_USE_429 = "Add `limit_req_status 429;` to the http block."


class Obstacle(NamedTuple):
    """What keeps a server's throttles from being exact."""

    server: Server
    why: str
    fix: str = ""


class OwnLimits:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._http = Level(site, site.http or site.root)
        servers = [(x, Level(site, x.directive, self._http).inwards) for x in site.servers]
        self._levels = [level for _, levels in servers for level in levels]
        self._includes = set(map(id, site.includes_of(site.limits_file)))
        zones = site.find("limit_req_zone")
        self._keys = {arg.partition(":")[0]: zone.args[0] for zone in zones for arg in zone.args}
        self._steady = site.defined_by("map", "geo") - site.defined_by("set")
        self._default_status = "429" if self.leaves_free("limit_req_status") else "503"
        # The statuses for which the server file has an error_page.
        self.caught = sorted(filter(self._may_catch, set(map(self._status, self._levels))))
        # Those that would hide a limit of the operator's, or repeat botguard's in one block.
        self.stray_includes = self._includes_in(self._http)
        # A file that several servers share may stand where the include would hide a limit.
        self._barred = {(x.block.file, x.block.braces) for x in self._levels if _would_hide(x)}
        for level in self._levels:
            includes = self._includes_in(level)
            self.stray_includes += includes if _would_hide(level) else includes[1:]
        self.lacking_include: list[Directive] = []
        # Where botguard's limits wait for a block that includes them, and so pass static files.
        self.at_backends: list[Server] = []
        self.obstacles: list[Obstacle] = []  # the first of each guarded server that has any
        for server, levels in servers:
            if (found := self._examine(server, levels)) and server.guarded:
                self.obstacles.append(Obstacle(server, *found))

    def leaves_free(self, name: str) -> bool:
        """Whether setting this directive in the http block would change nothing of theirs."""
        if self._site.unread or self._http.own("limit_req") or self._http.own(name):
            return False
        return all(level.source(name) for level in self._levels if level.own("limit_req"))

    def _examine(self, server: Server, levels: list[Level]) -> tuple[str, str] | None:
        if unread := self._site.unread:
            return f"{min(unread)} could not be parsed, and may hold a limit_req", ""
        included = [x for x in levels if self._includes_in(x) and not _would_hide(x)]
        included += (x for x in levels if x.own("limit_req") and not _is_login(x))
        running = [x for x in levels if x.source("limit_req") in (None, self._http, *included)]
        if ended := self._ended(running, levels):
            included += (x for x in levels if x.has_backend and not _would_hide(x))
            running = included
            if self._ended(running, levels) or not _holds_pages(running, levels):
                return f"botguard's limit would switch off yours at {ended.place}", ""
        # nginx shows one error page for a request, and this kind meets the limits on its way.
        pages = (page.args for level in levels for page in level.in_force("error_page"))
        late = any("=" in args and re.match("4(?!29)", args[0]) for args in pages)
        if found := next((why for x in running for why in self._unanswered(x, late)), None):
            return found
        if lacking := [x.block for x in levels if x in included and not self._includes_in(x)]:
            if shared := [x for x in lacking if (x.file, x.braces) in self._barred]:
                return f"the block at {shared[0].place} is also in a server with a limit_req", ""
            self.lacking_include += lacking
            why = f"the block at {lacking[0].place} lacks the include of botguard's limits"
            return why, "Run: sudo botguard setup"
        if included and self.stray_includes:
            why = f"the include at {self.stray_includes[0].place} would hide your limit_req"
            return why, "Run sudo botguard setup, or remove that include."
        if ended:
            self.at_backends.append(server)
        return None

    def _ended(self, running: list[Level], levels: list[Level]) -> Directive | None:
        """A limit of theirs that a request may come to only after botguard's has run."""
        if not any(level.source("limit_req") for level in levels):
            return None
        for first in running:
            limits = first.in_force("limit_req")
            if any(self._key(each) & _NEVER_EMPTY for each in limits) and not first.own("rewrite"):
                continue  # then no request ever came to a second list
            for level in levels[0].reached_from(first):
                theirs = level.in_force("limit_req")
                if theirs and (theirs != limits or any(map(self._may_change, theirs))):
                    return theirs[0]
        return None

    def _unanswered(self, level: Level, late: bool) -> Iterator[tuple[str, str]]:
        """Why a refusal here might run their backend or be cached, and what would mend that."""
        if level.value("limit_req_dry_run") == "on":
            place = level.in_force("limit_req_dry_run")[0].place
            yield f"the limit_req_dry_run at {place} would make botguard's dry too", ""
        status, pages = self._status(level), level.in_force("error_page")
        theirs = [page for page in pages if status in page.args[:-1]]
        # On its way to a URI, a request passes the server file again, which takes over.
        if theirs and not theirs[0].args[-1].startswith("/"):
            yield f"a refusal would run the error_page at {theirs[0].place}", ""
        caught = status in self.caught and not _has_inner(level, "error_page")
        answered = (theirs or caught) and not late
        if status == "444" or (status != "429" and not answered):
            yield f"a refusal would have your limit_req's status, {status}", _USE_429
        for header in level.in_force("add_header"):
            if not answered and header.args[2:] and CACHING.fullmatch(header.args[0]):
                yield f"the add_header at {header.place} could have a refusal cached", ""

    def _may_catch(self, status: str) -> bool:
        """Their own answers with this status are then given again, from a location of botguard's.
        That must change nothing in them."""
        if status not in ("429", "503") or self._site.unread or self._http.own("error_page"):
            return False
        for level in self._levels:
            if _has_inner(level, "error_page"):
                continue
            if any(status in page.args for page in level.in_force("error_page")):
                return False
            if "on" in map(level.value, _INTERCEPTS):
                return False
            returns = (status,) in (each.args for each in level.own("return"))
            refuses = returns or level.source("limit_req") or level.source("limit_conn")
            always = any(each.args[2:] for each in level.in_force("add_header"))
            has_headers = always and _has_inner(level, "add_header")
            if refuses and (has_headers or _has_inner(level, "access_log")):
                return False
        return True

    def _status(self, level: Level) -> str:
        return level.value("limit_req_status", self._default_status)

    def _includes_in(self, level: Level) -> list[Directive]:
        return [each for each in level.own("include") if id(each) in self._includes]

    def _key(self, limit: Directive) -> set[str]:
        """The variables in it."""
        return variables("".join(self._keys.get(arg, "") for arg in limit.args))

    def _may_change(self, limit: Directive) -> bool:
        """Whether a key that was empty at first may have a value after a redirect."""
        names = self._key(limit) - {"host", "server_name", *_NEVER_EMPTY, *self._steady}
        return any(not name.startswith(("http_", "cookie_")) for name in names)


def _would_hide(level: Level) -> bool:
    """Whether the limits file, included here, would hide a limit of theirs from around it."""
    return level.source("limit_req") not in (None, level)


def _is_login(level: Level) -> bool:
    """It may be left to the operator's limit."""
    return all(map(_LOGIN.search, level.path.split("|")))


def _has_inner(level: Level, name: str) -> bool:
    """Whether a location's own directive hides the server's."""
    source = level.source(name)
    return source is not None and source.block.name == "location"


def _holds_pages(included: list[Level], levels: list[Level]) -> bool:
    """Whether every page comes to one of these locations, and no subrequest does."""
    if levels[0] in included or any(x.source(name) for x in levels for name in SUBREQUESTS):
        return False
    if any(x.has_backend and x not in included for x in levels):
        return False
    roots = (level for level in levels if level.is_root)
    return any(x in included for root in roots for x in (root, *levels[0].reached_from(root)))
