"""botguard's own log: that it is written, small and private, and which sites it leaves out."""

import stat
from collections.abc import Iterator
from pathlib import Path

from botguard.install.doctor.finding import RUN_SETUP, Finding, ok
from botguard.install.own_log import needed_folders, site_label
from botguard.model.text import plural, size
from botguard.nginx.instance import Instance
from botguard.nginx.log_file import KEPT_BYTES
from botguard.nginx.log_places import Coverage, LogPlaces
from botguard.settings.nginx import Logs

_APPLY = "Run: sudo botguard apply"
_REMOVE = "Run sudo botguard setup, or remove that include."


def check_own_log(logs: Logs, nginx: Instance | None) -> Iterator[Finding]:
    if not nginx:
        return
    if not logs.own:
        summary = (
            "botguard's own log is off, so it cannot see who holds a pass or a turn. "
            "The gate and the queue still work."
        )
        yield Finding("note", summary, "To turn it on, run: sudo botguard setup --own-log")
        return
    places = LogPlaces(nginx.site, logs.own_also)
    coverage = Coverage(places, nginx)
    problems = [*_of_file(logs.own), *_of_places(places, nginx)]
    if logs.own.parent not in needed_folders(nginx):
        summary = f"nginx would not start if {logs.own.parent} were removed."
        problems.append(Finding("warning", summary, "Put logs.own beside nginx's own logs."))
    yield from problems or [ok(f"{logs.own} is on, for {plural(len(coverage.sites), 'site')}.")]
    for name, why in places.left_out.items():
        fix = "To log it, run `sudo botguard setup` and say yes." if name in places.private else ""
        yield Finding("note", f"{site_label(name)} {why}, so it is left out of {logs.own}.", fix)
    for name, file in sorted(coverage.sharing.items()):
        summary = (
            f"{site_label(name)} is left out of {logs.own}. It shares {file} with requests that "
            "botguard's log would miss, so that file is read instead."
        )
        yield Finding("note", summary, "To log it, give it an access_log of its own.")


def _of_file(path: Path) -> Iterator[Finding]:
    try:
        found = path.stat()
    except FileNotFoundError:
        yield Finding("failed", f"{path} does not exist.", _APPLY)
        return
    if found.st_mode & stat.S_IROTH:
        yield Finding("warning", f"Every user can read {path}.", _APPLY)
    if found.st_size > KEPT_BYTES:
        fix = f"{_APPLY}. Then check: systemctl status botguard-expire.timer"
        yield Finding("warning", f"{path} has grown to {size(found.st_size)}.", fix)


def _of_places(places: LogPlaces, nginx: Instance) -> Iterator[Finding]:
    if stray := places.stray_include:
        summary = (
            f"The include at {stray.place} would hide your access_log from the block around it, "
            "so every such include is switched off."
        )
        yield Finding("warning", summary, _REMOVE)
    elif unwanted := places.unwanted_includes:
        summary = f"The include at {unwanted[0].place} is in a block that botguard may not log."
        yield Finding("warning", summary, _REMOVE)
    elif lacking := places.lacking_include:
        summary = f"The block at {lacking[0].place} does not write to botguard's log."
        yield Finding("warning", summary, RUN_SETUP)
    elif nginx.site.includes_of(nginx.site.log_file) and not places.in_blocks:
        fix = f"Begin the http block with:\n  include {nginx.site.format_file};"
        yield Finding("warning", "The format of botguard's log comes too late, or not at all.", fix)
