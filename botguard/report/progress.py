"""A line on the terminal that says how far a long read has got."""

import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from botguard.model.text import printable

_QUIET_SECONDS, _SECONDS_BETWEEN = 1.0, 0.2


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
