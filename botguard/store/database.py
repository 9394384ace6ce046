"""The state's schema, and reading or migrating any of botguard's SQLite files."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal, get_args

from botguard.model.errors import BotguardError
from botguard.store.folder import as_owner, unusable

FILE_NAME = "state.db"

# Each table holds JSON by key: the engine's records, where each log has been read to, unsent
# alerts, and the daemon's own notes, such as its status.
Table = Literal["records", "positions", "outbox", "notes"]
TABLES: tuple[Table, ...] = get_args(Table)

# Entry N takes a file from version N to N + 1. Add new entries; never change a released one.
MIGRATIONS = (
    """
    CREATE TABLE records (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE positions (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE outbox (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    """,
    # The records carry versions of their own from here on, which a version 1 reader would not see.
    "SELECT 1",
    # A log's position has digests of its first bytes from here on, in place of their text.
    "SELECT 1",
)

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


def is_damage(error: Exception) -> bool:
    """Whether the file's content is at fault, rather than the disk or its permissions."""
    if not isinstance(error, sqlite3.DatabaseError):
        return False
    # An error with no code is Python's own.
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGE


def version_of(database: sqlite3.Connection, path: Path, migrations: Sequence[str]) -> int:
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > len(migrations):
        raise BotguardError(
            f"{path} was written by a newer botguard ({path.stem} version {version}; this one "
            f"knows {len(migrations)}). It was left as it is. Upgrade botguard, or move the file "
            "away to start afresh."
        )
    return version


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """One consistent view. It needs no write permission and no free space."""
    # With no write-ahead log there is no writer, and `immutable` saves creating one.
    how = "mode=ro" if os.path.exists(f"{path}-wal") else "immutable=1"
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{how}", uri=True)) as database:
        database.text_factory = lambda text: text.decode(errors="replace")
        database.execute("BEGIN")
        yield database


@contextmanager
def looking_at(
    path: Path, migrations: Sequence[str], if_missing: BotguardError, if_corrupt: str
) -> Iterator[sqlite3.Connection]:
    """`reading` for a command, with each failure put into words."""
    try:
        with as_owner(path.parent):
            path.open("rb").close()  # SQLite's own error would not say why
            with reading(path) as database:
                if not version_of(database, path, migrations):
                    raise if_missing if path.stat().st_size else sqlite3.DatabaseError("empty")
                yield database
    except FileNotFoundError:
        raise if_missing from None
    except OSError as error:
        raise unusable(path.parent, error.strerror) from None
    except sqlite3.Error as error:
        if not is_damage(error):
            raise unusable(path.parent, error) from None
        raise BotguardError(f"{path} is corrupt ({error}). {if_corrupt}") from None


def rows_of(database: sqlite3.Connection, table: Table) -> dict[str, str]:
    # Rows are ASCII. One that is not is for its own reader to refuse, and spoils no other.
    database.text_factory = lambda text: text.decode("ascii", "replace")
    query = f"SELECT CAST(key AS TEXT), CAST(value AS TEXT) FROM {table} WHERE key IS NOT NULL"
    return dict(database.execute(query))


def migrate(database: sqlite3.Connection, version: int, migrations: Sequence[str]) -> None:
    for number, script in enumerate(migrations[version:], version + 1):
        database.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT")
