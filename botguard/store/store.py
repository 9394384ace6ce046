"""The writer's side of the state: changes gather in memory and commit as one transaction."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path

from botguard.model.errors import BotguardError
from botguard.store.database import (
    FILE_NAME,
    MIGRATIONS,
    TABLES,
    Table,
    is_damage,
    migrate,
    reading,
    rows_of,
    version_of,
)
from botguard.store.folder import unusable
from botguard.store.writer import Writer


class NotSavedError(BotguardError):
    """The commit failed. Its changes are still held, and go into the next one."""


class Store(Writer):
    """The whole state is small and stays in memory, so a full disk or a file that is damaged or
    deleted under the daemon loses nothing while the process lives.
    """

    def __init__(self, state_dir: Path) -> None:
        super().__init__(state_dir / FILE_NAME, MIGRATIONS)
        self._rows: dict[Table, dict[str, str]] = {table: {} for table in TABLES}
        self._changed: set[tuple[Table, str]] = set()
        self._purged = False
        try:
            if self.path.exists():
                self._load()
        except OSError as error:
            raise unusable(state_dir, error.strerror) from None
        except (sqlite3.Error, ValueError) as error:
            if isinstance(error, sqlite3.Error) and not is_damage(error):
                raise unusable(state_dir, error) from None
            self.kept_aside = self._move_aside("corrupt")

    def _load(self) -> None:
        with self.path.open("rb") as file:
            # SQLite would take an empty file for a new one, and overwrite anything else here.
            if file.read(16) != b"SQLite format 3\0":
                raise ValueError("it is not a database")
        with reading(self.path) as database, closing(sqlite3.connect(":memory:")) as copy:
            version = version_of(database, self.path, MIGRATIONS)
            if database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise ValueError("the integrity check failed")
            # The file stays as it is, so that an older release can have it back if this one fails.
            if outdated := version < len(MIGRATIONS):
                database.backup(copy)
                migrate(copy, version, MIGRATIONS)
            self._rows = {table: rows_of(copy if outdated else database, table) for table in TABLES}

    def keep_copy(self) -> Path | None:
        """Copy the file as it is, before damaged rows are written over. None if that fails."""
        copy = self._unused_name("corrupt")
        try:
            with reading(self.path) as database, closing(sqlite3.connect(copy)) as target:
                database.backup(target)
        except (sqlite3.Error, OSError):
            return None
        return copy

    def prepare(self) -> None:
        """Create the file now if the disk allows. If not, the first commit will say why."""
        with suppress(NotSavedError):
            if not self.path.exists():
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
            self._transact(self._write)
        except (sqlite3.Error, OSError) as error:
            raise NotSavedError(f"cannot write {self.path}: {error}") from None
        self._changed.clear()
        if not self._purged:
            self._purged = True
            self._purge()

    def _purge(self) -> None:
        """Free pages and the write-ahead log still have old rows, and some held lines of logs."""
        with suppress(sqlite3.Error, OSError):  # a full disk: the next start tries again
            self._connection().execute("VACUUM")
        self._checkpoint("TRUNCATE")

    def _write(self, database: sqlite3.Connection) -> None:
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

    def _create(self) -> None:
        self._changed = {(table, key) for table in TABLES for key in self._rows[table]}
        super()._create()

    def _on_moved(self, replaced: bool) -> str:
        text = "The daemon has written it again from memory, and no rule or count is lost."
        if replaced:
            text += f" The file that was put there is kept as {self._move_aside('replaced')}."
        return f"{text} To start afresh or from a copy, stop the daemon first."
