"""The logs that a command is to read, and how far it has got."""

import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import click

from botguard.cli.options import warn
from botguard.discovery.found import FoundLogs
from botguard.logs.files import find_logs, with_rotations
from botguard.logs.formats import layouts_for
from botguard.model.errors import BotguardError
from botguard.model.text import printable
from botguard.settings.schema import Settings

_QUIET_SECONDS, _SECONDS_BETWEEN = 1.0, 0.2

format_option = click.option(
    "--format", "formats", multiple=True, metavar="F", help="An nginx log_format, if not detected."
)


def named_or_hosts_logs(
    arguments: Sequence[str], settings: Settings, formats: Sequence[str], found: FoundLogs
) -> tuple[list[Path], Sequence[str]]:
    """With their formats. What was found counts only if nothing names the logs."""
    logs = settings.logs
    for text in formats or logs.format:
        if lacks := layouts_for([text])[0].lacks:
            warn(f"counts of pages or clients will be wrong, as the log format has no {lacks}")
    if arguments:
        return find_logs(arguments), formats or logs.format
    if not logs.named:
        logs = found.applied_to(logs)
        for gap in (*found.unseen, *(found.unread if found.has_nginx else ())):
            warn(printable(gap.summary))
    own = [str(logs.own)] if logs.own and os.access(logs.own, os.R_OK) else []
    files = with_rotations((*logs.paths, *own))
    folders = sorted(set(map(os.path.dirname, logs.paths)))
    shut = [f"cannot look into {printable(f)}. Try again with sudo." for f in folders if _shut(f)]
    if not files:
        what = (
            f"matches {printable(', '.join(logs.paths))}" if logs.paths else "of nginx's is usable"
        )
        raise BotguardError(shut[0] if shut else f"no log {what}. Name a file or folder.")
    for message in shut:
        warn(message)
    return files, formats or logs.format


def _shut(folder: str) -> bool:
    try:
        os.scandir(folder or ".").close()
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


class ReadProgress:
    """Silent in a pipe and on a short run. It draws from the reading loop, with no thread."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._before: dict[Path, int] = {}
        self._total = 0
        for path in paths:
            self._before[path] = self._total
            self._total += os.path.getsize(path) if os.path.isfile(path) else 0
        self._due = time.monotonic() + _QUIET_SECONDS if sys.stderr.isatty() else float("inf")
        self._width = 0

    def show(self, path: Path, position: int) -> None:
        if (now := time.monotonic()) >= self._due:
            self._due = now + _SECONDS_BETWEEN
            done = min((self._before[path] + position) / max(self._total, 1), 1)
            self._draw(f"Reading {printable(path.name, 50)}  {done:.0%}")

    def clear(self) -> None:
        if self._width:
            self._draw("")

    def _draw(self, line: str) -> None:
        print(f"\r{line:<{self._width}}\r", end="", file=sys.stderr, flush=True)
        self._width = len(line)
