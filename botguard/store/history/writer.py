"""Adding to the history. Any write can be repeated, and changes nothing the second time."""

import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from botguard.model.history import Batch, HostHour, InForce, Service, Told
from botguard.model.text import HOUR
from botguard.store.database import reading
from botguard.store.history import causes, refusals, spans, upkeep
from botguard.store.history.schema import COLUMNS, FILE_NAME, MIGRATIONS, OR_ADD
from botguard.store.writer import Writer

_ADD = f"INSERT INTO totals VALUES (?, ?, ?, ?{', ?' * len(COLUMNS)}) {OR_ADD}"
_ADD_SERVICE = (
    "INSERT INTO service VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (hour, site) DO UPDATE SET "
)
_ADD_SERVICE += ", ".join(f"{name} = {name} + excluded.{name}" for name in Service._fields)
_ROWS_BETWEEN_UPKEEPS = 2000


class Present(NamedTuple):
    """How things stand. What was open before and is not here has ended."""

    time: float
    balance: float | None
    rules: Sequence[InForce]
    incidents: Sequence[Told]
    seconds_behind: float = 0  # the logs
    observing: bool = False
    last_hour: HostHour | None = None
    bought: Sequence[tuple[int, float]] = ()  # dollars, by the hour


class HistoryWriter(Writer):
    def __init__(self, state_dir: Path) -> None:
        super().__init__(state_dir / FILE_NAME, MIGRATIONS)
        self._written: Present | None = None
        self._unpooled_hour = 0  # the earliest that may have rows to pool
        self._new_rows = 0

    def write(self, batches: Sequence[Batch], present: Present) -> None:
        """All or nothing. Raises sqlite3.Error, OSError, or BotguardError for a newer file."""
        self._transact(partial(self._write, batches, present))
        if self._is_new_hour(present):
            self._checkpoint("PASSIVE")  # so that a copy of the file alone lacks an hour at most
        self._written = present

    def _is_new_hour(self, present: Present) -> bool:
        return self._written is None or self._written.time // HOUR != present.time // HOUR

    def _write(
        self, batches: Sequence[Batch], present: Present, database: sqlite3.Connection
    ) -> None:
        before, hour = self._written, int(present.time // HOUR)
        new_hour = self._is_new_hour(present)
        if before is None or (before.rules, before.observing) != (present.rules, present.observing):
            spans.follow_rules(database, present.rules, present.observing, present.time)
        if present.observing and (new_hour or not (before and before.observing)):
            database.execute("REPLACE INTO observing VALUES (?)", (hour,))
        if before is None or before.incidents != present.incidents:
            spans.follow_incidents(database, present.incidents, present.time)
        if before is None or new_hour or before.balance != present.balance:
            _note_balance(database, hour, present.balance)
        if new_hour and present.last_hour:
            database.execute("REPLACE INTO host VALUES (?, ?, ?, ?, ?, ?)", present.last_hour)
        if before is None or before.bought != present.bought:
            database.executemany("REPLACE INTO bought VALUES (?, ?)", present.bought)
        if batches:
            added = str(_mark(database, "batches")).split()
            for batch in batches:
                if batch.id not in added:
                    self._add(database, batch)
            _set_mark(database, "batches", " ".join(batch.id for batch in batches))
            _set_mark(database, "counted_until", int(present.time - present.seconds_behind))
        if new_hour or self._new_rows >= _ROWS_BETWEEN_UPKEEPS:
            refusals.trim(database, present.time)
            causes.trim(database, hour // 24)
            self._keep_up(database, hour, new_hour)

    def _on_moved(self, replaced: bool) -> str:
        in_use = "The file that was put there" if replaced else "A new, empty one"
        return f"{in_use} is in use from now on. No rule or count is affected."

    def _add(self, database: sqlite3.Connection, batch: Batch) -> None:
        rows = [(*entry[:4], *map(float, entry.totals)) for entry in batch.entries]
        database.executemany(_ADD, rows)
        spans.add_refusals(database, batch.refused, batch.refused_by_hour)
        refusals.add(database, batch.refusals)
        database.executemany(_ADD_SERVICE, [(*key, *service) for *key, service in batch.service])
        causes.add(database, batch.causes)
        spans.add_notices(database, batch.notices)
        self._new_rows += len(rows) + len(batch.refusals) + len(batch.causes)
        self._unpooled_hour = min([self._unpooled_hour, *(entry.hour for entry in batch.entries)])

    def _keep_up(self, database: sqlite3.Connection, hour: int, new_hour: bool) -> None:
        upkeep.pool_light_sources(database, self._unpooled_hour, hour)
        if new_hour:
            if _mark(database, "day") != hour // 24:
                upkeep.forget_old(database)
                _set_mark(database, "day", hour // 24)
            upkeep.drop_least_notable(database)
        upkeep.join_oldest_hours(database, hour)
        self._unpooled_hour, self._new_rows = hour, 0

    def counted_until(self) -> float:
        """The time of the last line that it has, as nearly as is known."""
        if self.path.exists():  # reading would leave an empty file, which counts as damage
            with suppress(sqlite3.Error, OSError, ValueError), reading(self.path) as database:
                return float(_mark(database, "counted_until") or 0)
        return 0

    def close(self) -> None:
        super().close()
        self._written = None


def _mark(database: sqlite3.Connection, name: str) -> str | int | None:
    found = database.execute("SELECT value FROM marks WHERE name = ?", (name,)).fetchone()
    return found[0] if found else None


def _set_mark(database: sqlite3.Connection, name: str, value: str | int) -> None:
    database.execute("REPLACE INTO marks VALUES (?, ?)", (name, value))


def _note_balance(database: sqlite3.Connection, hour: int, balance: float | None) -> None:
    """Every hour in which the daemon ran has a row, with or without a balance."""
    database.execute(
        "INSERT INTO balance VALUES (?1, ?2) ON CONFLICT (hour) "
        "DO UPDATE SET lowest = coalesce(min(lowest, ?2), lowest, ?2)",
        (hour, balance),
    )
