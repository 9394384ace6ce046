"""The writer's side of the state: changes gather in memory and commit as one transaction."""

import json
import sqlite3
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from botguard.model.errors import BotguardError
from botguard.store.database import (
    FILE_NAME,
    MIGRATIONS,
    TABLES,
    Table,
    is_damage,
    move_aside,
    open_to_write,
    reading,
    version_of,
)
from botguard.store.folder import unusable

T = TypeVar("T")


class NotSavedError(BotguardError):
    """The commit failed. Its changes are still held, and go into the next one."""


class Store:
    """The caller holds the folder's lock.

    The whole state is small and stays in memory, so a full disk or a file that is damaged or
    deleted under the daemon loses nothing while the process lives.
    """

    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / FILE_NAME
        self.kept_aside: Path | None = None  # where a corrupt file went, until someone says so
        self._rows: dict[Table, dict[str, str]] = {table: {} for table in TABLES}
        self._changed: set[tuple[Table, str]] = set()
        self._database: sqlite3.Connection | None = None
        try:
            if self.path.exists():
                self._load()
        except OSError as error:
            raise unusable(state_dir, error.strerror) from None
        except (sqlite3.Error, ValueError, TypeError) as error:
            if isinstance(error, sqlite3.Error) and not is_damage(error):
                raise unusable(state_dir, error) from None
            self._forget()
            self.kept_aside = move_aside(self.path)

    def _load(self) -> None:
        with self.path.open("rb") as file:
            # SQLite would read around this from its write-ahead log, and then overwrite it.
            if file.read(16) not in (b"", b"SQLite format 3\0"):
                raise ValueError("it is not a database")
        with reading(self.path) as database:
            version = version_of(database, self.path)
            if database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise ValueError("the integrity check failed")
        if not version:
            return
        if version < len(MIGRATIONS):
            open_to_write(self.path).close()
        with reading(self.path) as database:
            for table, rows in self._rows.items():
                for key, value in database.execute(f"SELECT key, value FROM {table}"):
                    json.loads(value)  # SQLite checks its own structure, not what it holds
                    rows[key] = value

    def restore(self, build: Callable[[], T]) -> T:
        """Build something from the rows. If only they stand in its way, the file is corrupt."""
        try:
            return build()
        except (ValueError, TypeError, LookupError, AttributeError):
            self._forget()
            built = build()
        self.close()
        self.kept_aside = move_aside(self.path)
        return built

    def _forget(self) -> None:
        for rows in self._rows.values():
            rows.clear()

    def prepare(self) -> None:
        """Create the file now if the disk allows. If not, the first commit will say why."""
        with suppress(NotSavedError):
            self.commit()

    def rows(self, table: Table) -> Mapping[str, str]:
        """The table as it will be after the next commit."""
        return self._rows[table]

    def update(self, table: Table, changes: Mapping[str, str | None]) -> None:
        """Set rows, and delete those given as None."""
        rows = self._rows[table]
        for key, value in changes.items():
            if rows.get(key) == value:
                continue
            self._changed.add((table, key))
            if value is None:
                del rows[key]
            else:
                rows[key] = value

    def replace(self, table: Table, rows: Mapping[str, str]) -> None:
        self.update(table, {**dict.fromkeys(self._rows[table]), **rows})

    def commit(self) -> None:
        try:
            try:
                self._write()
            except sqlite3.Error as error:
                if not is_damage(error):
                    raise
                self.close()
                self.kept_aside = move_aside(self.path)
                self._write()
        except (sqlite3.Error, OSError) as error:
            raise NotSavedError(f"cannot write {self.path}: {error}") from None

    def _write(self) -> None:
        if not self.path.exists():
            self.close()
            self._changed = {(table, key) for table in TABLES for key in self._rows[table]}
        self._database = self._database or open_to_write(self.path)
        with self._database as database:
            for table, key in self._changed:
                value = self._rows[table].get(key)
                if value is None:
                    database.execute(f"DELETE FROM {table} WHERE key = ?", (key,))
                else:
                    database.execute(
                        f"INSERT INTO {table} VALUES (?, ?) "
                        "ON CONFLICT (key) DO UPDATE SET value = excluded.value",
                        (key, value),
                    )
        self._changed.clear()

    def close(self) -> None:
        if self._database:
            self._database.close()
            self._database = None
