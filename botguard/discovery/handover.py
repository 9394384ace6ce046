"""Root's search, left in the state folder for a daemon that may not read all of nginx's files."""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from pydantic import TypeAdapter

from botguard.discovery.found import FoundLogs
from botguard.nginx.files import write_atomically

LOGS_FILE = "logs.json"


def write_found(state_dir: Path, found: FoundLogs) -> None:
    # Not pydantic's JSON, which refuses a path that is not UTF-8.
    with suppress(OSError):  # the daemon then says what it cannot read
        write_atomically(state_dir / LOGS_FILE, json.dumps(asdict(found)).encode())


def read_found(state_dir: Path) -> FoundLogs | None:
    try:
        content = (state_dir / LOGS_FILE).read_bytes()
        return TypeAdapter(FoundLogs).validate_python(json.loads(content))
    except (OSError, ValueError):
        return None
