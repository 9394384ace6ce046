"""The terminal. Nothing printed is read as markup, since much of it comes from logs."""

import io
import os
import shutil
import sys

from rich.console import Console


def console(stderr: bool = False) -> Console:
    """Honours NO_COLOR and COLUMNS. Pass a stranger's text through `printable` as well."""
    stream = sys.stderr if stderr else sys.stdout
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="replace")  # for a locale that lacks a character
    width = None if stream.isatty() else shutil.get_terminal_size((80, 0)).columns
    return Console(
        stderr=stderr,
        width=width,
        color_system=None if os.environ.get("NO_COLOR") else "auto",
        markup=False,
        emoji=False,
        highlight=False,
    )
