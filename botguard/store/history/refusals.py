"""The record of who was refused: a week of it, within a bound."""

import math
from collections.abc import Iterable
from pathlib import Path
from sqlite3 import Connection

from botguard.model.history import REFUSAL_DAYS, Refusal
from botguard.model.text import DAY
from botguard.store.history.reader import opened

MAX_ROWS = 30_000


def add(database: Connection, refusals: Iterable[Refusal]) -> None:
    marks = ", ".join("?" * len(Refusal._fields))
    database.executemany(f"INSERT INTO refusals VALUES ({marks})", refusals)


def trim(database: Connection, now: float) -> None:
    database.execute("DELETE FROM refusals WHERE time < ?", (now - REFUSAL_DAYS * DAY,))
    database.execute(
        "DELETE FROM refusals WHERE rowid IN "
        f"(SELECT rowid FROM refusals ORDER BY rank, time DESC LIMIT -1 OFFSET {MAX_ROWS})"
    )


def read_refusals(
    state_dir: Path, since: float = -math.inf, until: float = math.inf, site: str = ""
) -> list[Refusal]:
    """The latest first."""
    with opened(state_dir) as database:
        rows = database.execute(
            "SELECT * FROM refusals WHERE time >= ? AND time < ? AND ? IN ('', site) "
            "ORDER BY time DESC, rowid DESC",
            (since, until, site),
        )
        return list(map(Refusal._make, rows))
