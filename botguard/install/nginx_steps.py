"""The steps that put botguard into nginx's configuration, and those that take it out."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from botguard.crawlers.directory import CrawlerDirectory
from botguard.install.includes import (
    is_generated,
    lacking_includes,
    refuse_if_generated,
    statement,
    where_else,
    with_includes,
    without_includes,
)
from botguard.install.steps import Act, Step, Write
from botguard.model.errors import BotguardError
from botguard.model.rules import RuleSet
from botguard.nginx.config import Directive
from botguard.nginx.instance import Instance
from botguard.nginx.log_places import LogPlaces
from botguard.nginx.own_limits import OwnLimits
from botguard.nginx.render import render
from botguard.nginx.site import Site
from botguard.settings.schema import Settings

_PURPOSES = (
    "the rules, none yet",
    "included by each server",
    "optional deny lines",
    "throttles, included beside your limit_req",
    "the format of botguard's log",
    "botguard's log, included beside your access_log",
)


def adding(nginx: Instance, settings: Settings, edit: bool) -> list[Write]:
    """In an order that leaves the configuration valid after each. `edit`: the operator's files."""
    empty = render(RuleSet(), settings, CrawlerDirectory())
    # The rules file may be an earlier release's, which lacks the format's variables.
    empty = empty._replace(log_format=empty.log)
    site = nginx.site
    lacking = _lacking(site, settings)
    wanted = {*nginx.paths, *(path for _, path in lacking)}
    new = [
        Write(path, text.encode(), summary=purpose)
        for path, text, purpose in zip(site.our_files, empty, _PURPOSES, strict=True)
        if path in wanted and not path.exists()
    ]
    if not edit:
        return new
    for block in (block for block, path in lacking if path == site.nginx.rules_file):
        refuse_if_generated(block, site.nginx.rules_file)  # no server's include is valid without it
    edited = with_includes(site, lacking, _unwanted(site, settings))
    return [*new, *(Write(path, edited[path]) for path in _http_first(nginx, edited))]


def left_to_the_operator(site: Site, settings: Settings, edit: bool) -> Iterator[str]:
    """The changes to files that are generated, or that setup may not edit."""
    for block, path in _lacking(site, settings):
        if note := where_else(block, path):
            yield note
        elif not edit:
            where = "last" if path == site.nginx.rules_file else "first"
            line = statement(path).decode()
            yield f"Put this {where} in the {block.name} block at {block.place}:\n  {line}"
    for include in _unwanted(site, settings):
        if not edit or is_generated(include.file):
            yield f"Remove the include at {include.place}."


def _unwanted(site: Site, settings: Settings) -> list[Directive]:
    logs = settings.logs
    of_the_log = LogPlaces(site, logs.own_also).unwanted_includes if logs.own else []
    return [*OwnLimits(site).stray_includes, *of_the_log]


def _lacking(site: Site, settings: Settings) -> list[tuple[Directive, Path]]:
    logs = settings.logs
    return lacking_includes(
        site, LogPlaces(site, logs.own_also).lacking_include if logs.own else []
    )


def removing(nginx: Instance, edited_before: Iterable[Path]) -> list[Write]:
    edited = without_includes(nginx.site, edited_before)
    edits = [Write(path, edited[path]) for path in reversed(_http_first(nginx, edited))]
    return [*edits, *(Write(path, None) for path in reversed(nginx.paths) if path.exists())]


def _http_first(nginx: Instance, paths: Iterable[Path]) -> list[Path]:
    """A server's include is invalid until the http block has the rules."""
    http = nginx.site.http or nginx.site.root
    return sorted(paths, key=lambda path: (path != http.file.resolve(), path))


def made_live(nginx: Instance, writes: list[Write]) -> list[Step]:
    """The writes, then a test and a reload. Undoing reloads again, once the files are back."""
    if not writes:
        return []
    reloaded = False

    def check(problem: str) -> None:
        if objection := nginx.objection():
            raise BotguardError(f"{problem}: {objection}")

    def test_and_reload() -> None:
        nonlocal reloaded
        check("nginx refuses the change")
        nginx.reload()
        reloaded = True

    def reload_again() -> None:
        if reloaded:
            nginx.reload()

    def check_first() -> None:
        # It may be broken only for lack of our files, or by them.
        if not any(write.path in nginx.paths and nginx.needs(write.path) for write in writes):
            check("nginx's configuration is already broken")

    summary = "Test and reload nginx" if nginx.master else "Test nginx, which is not running"
    return [Act(do=check_first, undo=reload_again), *writes, Act(summary, test_and_reload)]
