"""Reading the rotated logs once, aside, for the site's usual traffic."""

import os
from contextlib import suppress
from itertools import islice
from pathlib import Path

from botguard.child import in_child
from botguard.crawlers.directory import CrawlerDirectory
from botguard.engine.earlier import learn_usual
from botguard.logs.files import with_rotations
from botguard.logs.merge import MergedLogs
from botguard.logs.sites import Sites
from botguard.model.errors import BotguardError
from botguard.model.events import EarlierTraffic, Event
from botguard.model.text import DAY, MINUTE
from botguard.settings.schema import Settings

_AGE = 9 * DAY
_MAX_LINES = 3_000_000  # about half a credit
_SECONDS = 15 * MINUTE
_FEWEST_BYTES = 20_000  # less teaches nothing


def read_old_logs(
    settings: Settings, sites: Sites, pages_per_minute: float, now: float
) -> tuple[list[Event], str]:
    """Blocks. What was learned, or why nothing was."""
    try:
        found = {path: path.stat() for path in with_rotations(settings.logs.paths)}
    except OSError as error:
        return [], f"{error.filename}: {error.strerror}"
    paths = [path for path, status in found.items() if status.st_mtime > now - _AGE]
    if sum(found[path].st_size for path in paths) < _FEWEST_BYTES:
        return [EarlierTraffic("")], ""
    return in_child(_learn, paths, settings, sites, pages_per_minute, timeout=_SECONDS)


def _learn(
    paths: list[Path], settings: Settings, sites: Sites, pages_per_minute: float
) -> tuple[list[Event], str]:
    with suppress(PermissionError):  # a sandbox may forbid it, and the job matters more
        os.nice(19)
    warnings: list[str] = []
    logs = MergedLogs(paths, settings.logs.format, warn=warnings.append, sites=sites)
    requests = islice((entry[1] for entries in logs for entry in entries), _MAX_LINES)
    directory = CrawlerDirectory(settings.crawlers.custom)
    try:
        return [EarlierTraffic(learn_usual(requests, settings, directory, pages_per_minute))], ""
    except BotguardError as error:
        return [], warnings[0] if warnings else str(error)
