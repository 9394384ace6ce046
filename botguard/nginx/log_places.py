"""Where botguard's own log can be written, and which of the operator's logs it then stands in for.

It changes none of theirs, and records nothing that they leave out.
"""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from botguard.nginx.config import Directive
from botguard.nginx.instance import Instance
from botguard.nginx.own_log import INNER_HOP, NO_LOG, OPTIONAL_FIELDS, OwnLog
from botguard.nginx.second_hop import Hop, hop_map, hops_after, peer_variable
from botguard.nginx.site import COMBINED, AccessLog, Server, Site
from botguard.settings.schema import Settings

_OFF = "turns logging off"
# botguard's log would show the proxy, so not even the operator's yes brings such a site in.
_BEHIND_PROXY = "logs a header in place of $remote_addr"
_ADDRESS = re.compile(r"\$\{?(?:\w*(?:remote|protocol)_addr|http_(?:cf_connecting|x_real)_ip)\b")
_MASKED_FIRST = re.compile(r"\$(?!\w*forwarded_for)\S+ - ")

_Reach = Literal["", "http", "include"]  # which of botguard's access_log lines holds in a block


class Level(NamedTuple):
    """A server, or a block inside it."""

    server: Server
    block: Directive
    logs: tuple[AccessLog, ...]  # in force here
    withheld: str  # why those do not already tell what botguard's would
    reached: _Reach
    may_include: bool


class LogPlaces:
    """`agreed` names the sites to log although they mask addresses or turn logging off."""

    def __init__(self, site: Site, agreed: Collection[str] = ()) -> None:
        self._site, self._agreed = site, agreed
        self._logs = {id(log.directive): log for log in site.access_logs}
        self._inner_blocks = set(map(id, site.find("location", "if")))
        self._includes = set(map(id, site.includes_of(site.log_file)))
        self.stray_include: Directive | None = None  # it would hide the log from around it
        lines = site.log_lines(site.http) if site.http else []
        inherits = any(not site.log_lines(server.directive) for server in site.servers)
        # A file that could not be parsed may hold the http block's access_log.
        self.keeps_built_in = not lines and inherits and not site.unread
        self.in_http = self.keeps_built_in or bool(lines and not _is_off(lines))
        logs = self._in_force(lines) if lines else (built_in_log(site),)
        reached: _Reach = "http" if self.in_http else ""
        self.levels = [
            level
            for server in site.servers
            for level in self._walk(server, server.directive, logs, reached, depth=0)
        ]

    @property
    def lacking_include(self) -> list[Directive]:
        # A file that several servers share may stand where the include would hide a log.
        uses = Counter((level.block.file, level.block.braces) for level in self.levels)
        return [
            level.block
            for level in self.levels
            if level.may_include
            and self._allows(level)
            and (level.logs or uses[level.block.file, level.block.braces] == 1)
        ]

    @property
    def unwanted_includes(self) -> list[Directive]:
        """Those that would hide a log, or have botguard's record what the operator's does not."""
        wanted = {id(level.block) for level in self.levels if self._allows(level)}
        blocks = (level.block for level in self.levels if id(level.block) not in wanted)
        found = [*map(self._include_in, blocks), self.stray_include]
        return list(filter(None, found))

    @property
    def names(self) -> set[str]:
        """The guarded sites that may be logged."""
        reached = [level for level in self.levels if level.reached]
        barred = {level.server.name for level in reached if not self._allows(level)}
        return {level.server.name for level in reached if level.server.guarded} - barred

    @property
    def private(self) -> dict[str, str]:
        """The sites that could be logged if the operator agreed, each with what it does."""
        return {name: why for name, why in self.left_out.items() if why != _BEHIND_PROXY}

    @property
    def left_out(self) -> dict[str, str]:
        return {
            level.server.name: level.withheld
            for level in self.levels
            if (level.reached or level.may_include) and not self._allows(level)
        }

    @property
    def in_blocks(self) -> bool:
        """Whether the included file can hold its line: only after the format's."""
        site = self._site
        formats = set(map(id, site.includes_of(site.format_file)))
        ours = (id(each) for each in site.find("include") if id(each) in formats | self._includes)
        return not self.stray_include and next(ours, None) in formats

    def second_hops(self) -> list[Hop]:
        """Where a request comes a second time, after a block whose log tells of it."""
        names = self.names
        silent = {
            id(level.server.directive)
            for level in self.levels
            if level.block.children("proxy_pass")
            and not any(may_be_followed(log.format) and _is_file(log) for log in level.logs)
            and not (level.reached and level.server.name in names)
        }
        return hops_after(self._site, lambda outer: id(outer.directive) not in silent)

    def _allows(self, level: Level) -> bool:
        agreed = level.withheld != _BEHIND_PROXY and level.server.name in self._agreed
        return agreed or not level.withheld

    def _walk(
        self,
        server: Server,
        block: Directive,
        logs: tuple[AccessLog, ...],
        reached: _Reach,
        depth: int,
    ) -> Iterator[Level]:
        include = self._include_in(block)
        if lines := self._site.log_lines(block):
            logs = self._in_force(lines)
            # `access_log off` silences every other in its block.
            reached = "include" if include and not _is_off(lines) else ""
            may_include = not include and bool(logs)
        else:
            if include and logs:
                self.stray_include = self.stray_include or include
            reached = "include" if include else reached
            may_include = not reached and not logs and depth <= 1
        may_include = may_include and block.name != "if"
        yield Level(server, block, logs, _withheld(logs), reached, may_include)
        # What lies within a block that is yet to get the include needs none.
        depth += 2 if may_include else 1
        for inner in block.children("location", "if"):
            if id(inner) in self._inner_blocks:
                yield from self._walk(server, inner, logs, reached, depth)

    def _include_in(self, block: Directive) -> Directive | None:
        return next((i for i in block.children("include") if id(i) in self._includes), None)

    def _in_force(self, lines: list[Directive]) -> tuple[AccessLog, ...]:
        logs = (self._logs[id(line)] for line in lines if id(line) in self._logs)
        kept = (log for log in logs if os.path.realpath(log.path) != os.devnull)
        return () if _is_off(lines) else tuple(kept)


def built_in_log(site: Site) -> AccessLog:
    """The one that nginx writes if none is named. Its path is empty."""
    return AccessLog(site.root, "", "combined", COMBINED, "default")


def _is_off(lines: list[Directive]) -> bool:
    return any(line.args[:1] == ("off",) for line in lines)


def _variables(log: AccessLog) -> set[str]:
    return set(re.findall(r"\$\{?(\w+)", log.format.lower()))


def is_conditional(log: AccessLog) -> bool:
    return any(arg.startswith("if=") for arg in log.directive.args)


def _withheld(logs: tuple[AccessLog, ...]) -> str:
    """By the fullest of them. Another beside it, such as a health check's, changes nothing."""
    if not logs:
        return _OFF
    with_address = [log for log in logs if "remote_addr" in _variables(log)]
    if not with_address:
        followed = any(may_be_followed(log.format) for log in logs)
        return _BEHIND_PROXY if followed else "masks addresses"
    whole = [log for log in with_address if _has_url_and_agent(_variables(log))]
    if not whole:
        return "leaves out the user agent, or part of the URL"
    return "logs only some requests" if all(map(is_conditional, whole)) else ""


def _has_url_and_agent(variables: set[str]) -> bool:
    in_parts = "uri" in variables and bool(variables & {"args", "query_string"})
    whole_url = in_parts or bool(variables & {"request", "request_uri"})
    return whole_url and "http_user_agent" in variables


def may_be_followed(log_format: str) -> bool:
    """False only if it shows no address that the daemon would take."""
    forwarded = "forwarded_for" in log_format and not _MASKED_FIRST.match(log_format)
    return forwarded or bool(_ADDRESS.search(log_format))


def _is_file(log: AccessLog) -> bool:
    return not log.path.startswith(("syslog:", "/dev/", "/proc/"))


def log_glob(log: AccessLog, nginx: Instance) -> str:
    """The files that it writes; empty if it is not a file."""
    if not _is_file(log):
        return ""
    path = log.path or nginx.program.built_with("http-log-path", "logs/access.log")
    return re.sub(r"\$(?:\w+|\{\w+\})", "*", os.path.normpath(nginx.prefix / path))


class Coverage:
    """A site is logged only if that spares the reading of every file that it writes to."""

    def __init__(self, places: LogPlaces, nginx: Instance) -> None:
        self._nginx = nginx
        # A server in a file that could not be parsed may write to any log.
        self.sites = set() if nginx.site.unread else places.names
        self.sharing: dict[str, str] = {}  # each site that is kept out by a file, with that file
        ways = ("http", "include") if places.in_blocks else ("http",)
        reached = [level for level in places.levels if level.reached in ways]
        while True:
            self.levels = [level for level in reached if level.server.name in self.sites]
            logged = set(map(id, self.levels))
            read = self._files(level for level in places.levels if id(level) not in logged)
            sharing = {
                level.server.name: file
                for level in self.levels
                for file in self._files([level], only_usable=True)
                if _overlaps(file, read)
            }
            if not sharing:
                break
            self.sharing |= sharing
            self.sites -= sharing.keys()
        self.files = {file for file in self._files(self.levels) if not _overlaps(file, read)}

    def _files(self, levels: Iterable[Level], only_usable: bool = False) -> set[str]:
        logs = {id(log): log for level in levels for log in level.logs}.values()
        globs = (
            log_glob(log, self._nginx)
            for log in logs
            if not only_usable or may_be_followed(log.format)
        )
        return {os.path.realpath(glob) for glob in globs if glob}


def _overlaps(file: str, others: set[str]) -> bool:
    globs = (other for other in others if "*" in other or "*" in file)
    return file in others or any(fnmatchcase(file, g) or fnmatchcase(g, file) for g in globs)


def _recorded(level: Level, behind_proxies: bool) -> set[str]:
    """The variables that the operator logs here, or has agreed to."""
    always = [log for log in level.logs if not is_conditional(log)] or level.logs
    variables = set().union(*map(_variables, always)) if always else {"http_referer", "remote_user"}
    if behind_proxies:  # with clients.trusted_proxies, the operator asks for it to be used
        variables.add("http_x_forwarded_for")
    return variables


def planned_log(nginx: Instance, settings: Settings) -> OwnLog:
    if not settings.logs.own:
        return NO_LOG
    places = LogPlaces(nginx.site, settings.logs.own_also)
    coverage = Coverage(places, nginx)
    fields = {name: set(OPTIONAL_FIELDS) for name in coverage.sites}
    for level in coverage.levels:
        fields[level.server.name] &= _recorded(level, bool(settings.clients.trusted_proxies))
    hops = {(hop.port, hop.server.name) for hop in places.second_hops()}
    built_in = nginx.program.built_with("http-log-path", "logs/access.log")
    return OwnLog(
        path=str(settings.logs.own),
        sites={
            name: "".join(sorted(OPTIONAL_FIELDS[field] for field in kept))
            for name, kept in fields.items()
        },
        files=tuple(sorted(coverage.files)),
        in_http=places.in_http,
        in_blocks=places.in_blocks,
        built_in=str(built_in) if places.keeps_built_in else "",
        hop_map=hop_map(INNER_HOP, hops, peer_variable(nginx.site)) if hops else "",
    )
