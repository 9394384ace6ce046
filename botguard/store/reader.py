"""Looking at the state from outside, whether or not the daemon is running."""

import json
from pathlib import Path

from pydantic import TypeAdapter

from botguard.model.errors import BotguardError
from botguard.model.status import Status
from botguard.store.database import FILE_NAME, MIGRATIONS, Table, looking_at, rows_of
from botguard.store.folder import is_held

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
    advice = "Restart the daemon: it keeps the file aside and starts afresh."
    with looking_at(state_dir / FILE_NAME, MIGRATIONS, _no_state(state_dir), advice) as database:
        return rows_of(database, table)


def _no_state(state_dir: Path) -> BotguardError:
    return BotguardError(
        f"no state in {state_dir}: the daemon has not run yet. Start it with `botguard run`, or "
        "install it with `sudo botguard setup`."
    )
