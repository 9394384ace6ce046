"""The logs that a command is to read."""

import os
from collections.abc import Sequence
from pathlib import Path

from botguard.logs.files import find_logs, with_rotations
from botguard.model.errors import BotguardError
from botguard.settings.schema import Settings


def named_or_hosts_logs(arguments: Sequence[str], settings: Settings) -> list[Path]:
    if arguments:
        return find_logs(arguments)
    if files := with_rotations(settings.logs.paths):
        return files
    folder = os.path.dirname(settings.logs.paths[0])
    if os.path.isdir(folder) and not os.access(folder, os.R_OK | os.X_OK):
        raise BotguardError(f"cannot look into {folder}. Try again with sudo.")
    raise BotguardError(f"no log matches {', '.join(settings.logs.paths)}. Name a file or folder.")
