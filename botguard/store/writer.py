"""Keeping a SQLite file open for writing, though it be damaged, moved or replaced meanwhile."""

import os
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from botguard.store.database import is_damage, migrate, version_of

_PARTS = ("-shm", "-wal", "")  # the write-ahead log holds the latest commits
# NORMAL does not sync each commit. A power cut may undo the last few, but only whole.
_PRAGMAS = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA journal_size_limit = 4000000;
    PRAGMA cache_size = -256;
"""


class Writer(ABC):
    """The caller holds the folder's lock. The file is made or migrated by the first write."""

    def __init__(self, path: Path, migrations: Sequence[str]) -> None:
        self.path = path
        # These two stay set until someone has told the operator.
        self.kept_aside: Path | None = None  # where a corrupt file went
        self.moved = ""  # what became of a file that was in use
        self._migrations = migrations
        self._database: sqlite3.Connection | None = None
        self._inodes: dict[str, int] = {}  # of the parts that are open

    def _transact(self, change: Callable[[sqlite3.Connection], None]) -> None:
        try:
            with self._connection() as database:
                change(database)
        except sqlite3.Error as error:
            if not is_damage(error):
                raise
            self.close()
            self.kept_aside = self._move_aside("corrupt")
            with self._connection() as database:
                change(database)

    def _connection(self) -> sqlite3.Connection:
        if self._database and self._inodes != self._present_inodes():
            self._let_go()
        if not self.path.exists():
            self._create()
        elif not self.path.stat().st_size:
            raise sqlite3.DatabaseError("the file was emptied")
        if not self._database:
            self._database = self._open(self.path)
            self._inodes = self._present_inodes()
        return self._database

    def _present_inodes(self) -> dict[str, int]:
        inodes = {}
        for part in _PARTS:
            with suppress(FileNotFoundError):
                inodes[part] = os.stat(f"{self.path}{part}").st_ino
        return inodes

    def _let_go(self) -> None:
        """Leave the old file whole, wherever it is, and none of its log beside another."""
        self._checkpoint("TRUNCATE")
        self.close()
        present = self._present_inodes()
        if present.get("") == self._inodes[""]:
            return
        for part, inode in present.items():
            if inode == self._inodes.get(part):
                os.unlink(f"{self.path}{part}")
        self.moved = self._on_moved(replaced="" in present)

    @abstractmethod
    def _on_moved(self, replaced: bool) -> str:
        """Gives what the operator is to be told."""

    def _checkpoint(self, how: str) -> None:
        """Copy the write-ahead log into the file itself."""
        if self._database:
            with suppress(sqlite3.Error):
                self._database.execute(f"PRAGMA wal_checkpoint({how})")

    def _open(self, path: Path) -> sqlite3.Connection:
        database = sqlite3.connect(path, timeout=0.5)
        try:
            version = version_of(database, path, self._migrations)
            database.executescript(_PRAGMAS)
            migrate(database, version, self._migrations)
        except BaseException:
            database.close()
            raise
        return database

    def _create(self) -> None:
        """Whole or not at all, so that an empty file can only be damage."""
        folder, name = self.path.parent, self.path.name
        for leftover in (*folder.glob(f"{name}.new*"), *folder.glob(f"{name}-[sw]*")):
            leftover.unlink()
        draft = folder / f"{name}.new"
        self._open(draft).close()
        draft.replace(self.path)

    def _unused_name(self, why: str) -> Path:
        names = (Path(f"{self.path}.{why}-{number}") for number in count(1))
        return next(name for name in names if not os.path.lexists(name))

    def _move_aside(self, why: str) -> Path:
        aside = self._unused_name(why)
        for part in _PARTS:
            with suppress(FileNotFoundError):
                os.rename(f"{self.path}{part}", f"{aside}{part}")
        return aside

    def close(self) -> None:
        if self._database:
            self._database.close()
            self._database = None
