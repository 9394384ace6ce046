"""Which logs nginx writes, which of them can be followed, and which sites they leave out."""

import glob
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from botguard.discovery.found import FoundLogs, Gap, Repeat, Sources, unread_gap
from botguard.discovery.robots_files import robots_files
from botguard.logs.formats import why_unusable
from botguard.logs.sites import Sites
from botguard.model.errors import BotguardError
from botguard.nginx.config import Directive
from botguard.nginx.instance import Instance
from botguard.nginx.log_places import LogPlaces, built_in_log, is_conditional, log_glob
from botguard.nginx.program import Program
from botguard.nginx.second_hop import shows_loopback, takes_only
from botguard.nginx.site import COMBINED, AccessLog, Server, Site
from botguard.settings.nginx import Nginx


class _Log(NamedTuple):
    path: str
    format: str
    place: str
    flaw: str  # why it cannot be followed
    whole: bool  # it holds every request of its block, with the user agent


def search(given: Nginx) -> FoundLogs:
    """Never fails. With no nginx to ask, what is left is the usual wildcard."""
    config = given.config
    try:
        config = main_file(given)
        return logs_of(Instance(given.model_copy(update={"config": config})))
    except (BotguardError, OSError) as error:
        return FoundLogs.without(config, str(error))


def main_file(given: Nginx) -> Path:
    if "config" in given.model_fields_set:
        return given.config
    program = Program(given.binary)
    return program.prefix / program.built_with("conf-path", "conf/nginx.conf")


def logs_of(nginx: Instance) -> FoundLogs:
    site = nginx.site
    sources = _sources(site)
    stamps = sources.stamps()
    by_block = {id(block): logs for block, logs in _logs_by_block(nginx)}
    sound = [[log for log in logs if not log.flaw] for logs in by_block.values()]
    only_hops, second_hops = _second_hops(nginx)
    originals = _repeated(sound) | only_hops
    usable: dict[str, tuple[str, ...]] = {}
    repeats: dict[str, Repeat] = {}
    for log in chain(*sound):
        if log.path in originals:
            repeats[log.path] = Repeat(originals[log.path][0], log.format)
        else:
            usable[log.path] = tuple(dict.fromkeys((*usable.get(log.path, ()), log.format)))
    flawed = [log for logs in by_block.values() for log in logs if log.flaw]
    return FoundLogs(
        usable=usable,
        unusable={log.path: log.flaw for log in flawed if log.path not in usable},
        repeats=repeats,
        skipped=tuple(f"{log.path} ({log.place}) is not followed: {log.flaw}." for log in flawed),
        unseen=tuple(_unseen(site, by_block)),
        unread=tuple(unread_gap(file, why) for file, why in site.unread.items()),
        sites=replace(_sites(site, by_block), repeats=originals, second_hops=second_hops),
        robots=robots_files(nginx),
        sources=sources,
        stamps=stamps,
    )


def _repeated(blocks: list[list[_Log]]) -> dict[str, tuple[str, ...]]:
    """The files that need not be read, each with those that are read for its requests."""
    read = {logs[0].path for logs in blocks if logs}
    writers: dict[str, list[list[_Log]]] = {}
    for logs in blocks:
        for log in logs:
            writers.setdefault(log.path, []).append(logs)
    # A site's own file is a repeat if the site also writes to one that other sites need.
    for path in sorted(read, key=lambda path: (len(writers[path]), path)):
        if all(any(x.whole and x.path in read - {path} for x in logs) for logs in writers[path]):
            read.remove(path)
    return {
        path: tuple({next(x.path for x in logs if x.path in read): None for logs in blocks})
        for path, blocks in writers.items()
        if path not in read
    }


def _second_hops(nginx: Instance) -> tuple[dict[str, tuple[str, ...]], dict[str, bool]]:
    """Where nginx proxies to itself, the first hop is read. These are the files that hold only
    second hops, each with the first hops' files; and `Sites.second_hops`."""
    places = LogPlaces(nginx.site)
    if not (hops := places.second_hops()):
        return {}, {}
    writers: dict[str, list[Server]] = {}
    first: dict[int, str] = {}  # by server
    for level in places.levels:
        for path in filter(None, (log_glob(log, nginx) for log in level.logs)):
            writers.setdefault(path, []).append(level.server)
            first.setdefault(id(level.server.directive), path)
    only_hops, mixed = {}, {}
    for path, servers in writers.items():
        blocks = {id(server.directive) for server in servers}
        inward = [hop for hop in hops if id(hop.server.directive) in blocks]
        ports = {hop.port for hop in inward}
        outer = tuple({first.get(id(hop.outer.directive), path): None for hop in inward})
        by_address = all(shows_loopback(nginx.site, hop) for hop in inward)
        all_inner = blocks == {id(hop.server.directive) for hop in inward} and path not in outer
        if all_inner and not by_address and all(takes_only(server, ports) for server in servers):
            only_hops[path] = outer
        elif inward:
            mixed[path] = by_address
    return only_hops, mixed


def _logs_by_block(nginx: Instance) -> Iterator[tuple[Directive, list[_Log]]]:
    """The blocks that say where they log, each with its logs, the fullest first."""
    site = nginx.site
    if site.http is None:
        return
    if not site.log_lines(site.http) and any(
        not site.log_lines(server.directive) for server in site.servers
    ):
        yield site.http, [_log(built_in_log(site), nginx)]
    known = {log.directive: log for log in site.access_logs}
    for block in (site.http, *site.find("server", "location", "if")):
        lines = site.log_lines(block)
        if any(line.args[:1] == ("off",) for line in lines):
            yield block, []
        elif lines:
            logs = [known[line] for line in lines if line in known]
            logs.sort(key=lambda log: "$http_user_agent" not in log.format)
            logs.sort(key=is_conditional)
            yield block, [_log(log, nginx) for log in logs]


def _log(log: AccessLog, nginx: Instance) -> _Log:
    place = log.directive.place if log.path else "nginx's default"
    whole = "$http_user_agent" in log.format and not is_conditional(log)
    if not (path := log_glob(log, nginx)):
        return _Log(log.path, log.format, place, "it is not a file", whole)
    log_format = "auto" if log.format == COMBINED else log.format
    return _Log(path, log_format, place, why_unusable(log_format), whole)


def _unseen(site: Site, by_block: dict[int, list[_Log]]) -> Iterator[Gap]:
    for server in site.servers:
        block = server.directive
        logs = by_block.get(id(block), by_block.get(id(site.http), []))
        # Most requests end in `location /`, so its word counts for the site's.
        for location in block.children("location"):
            if location.args == ("/",):
                logs = by_block.get(id(location), logs)
        only_answers = block.children("return") and not block.children("location")
        if only_answers or any(not log.flaw for log in logs):
            continue
        why = "; ".join(f"{log.path}: {log.flaw}" for log in logs) or "its access_log is off"
        fix = "To guard it, add a line such as `access_log /var/log/nginx/site.access.log;`"
        yield Gap(
            f"unseen {' '.join(server.names)} {block.file}",
            f"Requests to {server.label} are unseen: {why}.",
            f"{fix} beside the others." if logs else f"{fix} in place of `access_log off;`.",
        )


def _sites(site: Site, by_block: dict[int, list[_Log]]) -> Sites:
    names: list[tuple[str, str]] = []
    writers: list[tuple[str, str]] = []
    for server in site.servers:
        for name in (server.name, *map(str.lower, server.names)):
            spellings = (name[1:], f"*{name}") if name.startswith(".") else (name,)
            names += ((spelling, server.name) for spelling in spellings)
        block = server.directive
        top = block if id(block) in by_block else site.http
        for each in (top, *block.descendants()):
            writers += ((log.path, server.name) for log in by_block.get(id(each), ()))
    # A server in a file that could not be read may write to any log.
    only_site = {} if site.unread else _unanimous(writers)
    # A block's own name stays its own, though a redirect elsewhere also lists it.
    return Sites(_unanimous(names) | {name: name for _, name in names}, only_site)


def _unanimous(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Each key's value, or "" if it has several."""
    found: dict[str, str] = {}
    for key, value in pairs:
        if found.setdefault(key, value) != value:
            found[key] = ""
    return found


def _sources(site: Site) -> Sources:
    main = site.root.file
    includes = (each.args for each in site.root.descendants() if each.name == "include")
    patterns = {glob.escape(str(main)), *(str(main.parent / args[0]) for args in includes if args)}
    return Sources(tuple(sorted(patterns)), tuple(map(os.path.abspath, site.our_files)))
