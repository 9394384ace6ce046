"""Looking at the state from outside, whether or not the daemon is running."""

import json
import sqlite3
from pathlib import Path

from pydantic import TypeAdapter

from botguard.model.errors import BotguardError
from botguard.model.status import Status
from botguard.store.database import (
    FILE_NAME,
    MIGRATIONS,
    Table,
    is_damage,
    reading,
    rows_of,
    version_of,
)
from botguard.store.folder import as_owner, is_held, unusable

_STATUS = TypeAdapter(Status)


def read_status(state_dir: Path) -> Status:
    try:
        text = _read(state_dir, "notes")["status"]
        _STATUS.validate_json(text, strict=True)
    except KeyError:
        raise _no_state(state_dir) from None
    except ValueError:
        raise BotguardError(
            f"the status in {state_dir / FILE_NAME} is damaged, or is an earlier release's. Rules "
            "and counts are stored apart from it. The daemon writes it anew when it starts."
        ) from None
    status: Status = json.loads(text)
    status["running"] = is_held(state_dir)
    return status


def read_records(state_dir: Path) -> dict[str, str]:
    return _read(state_dir, "records")


def _read(state_dir: Path, table: Table) -> dict[str, str]:
    path = state_dir / FILE_NAME
    try:
        with as_owner(state_dir):
            path.open("rb").close()  # SQLite's own error would not say why
            with reading(path) as database:
                if not version_of(database, path, MIGRATIONS):
                    raise (
                        _no_state(state_dir)
                        if path.stat().st_size
                        else _damaged(state_dir, "empty")
                    )
                return rows_of(database, table)
    except FileNotFoundError:
        raise _no_state(state_dir) from None
    except OSError as error:
        raise unusable(state_dir, error.strerror) from None
    except sqlite3.Error as error:
        raise (_damaged if is_damage(error) else unusable)(state_dir, error) from None


def _no_state(state_dir: Path) -> BotguardError:
    return BotguardError(
        f"no state in {state_dir}: the daemon has not run yet. Start it with `botguard run`, or "
        "install it with `sudo botguard setup`."
    )


def _damaged(state_dir: Path, cause: object) -> BotguardError:
    return BotguardError(
        f"{state_dir / FILE_NAME} is corrupt ({cause}). Restart the daemon: it keeps the file "
        "aside and starts afresh."
    )
