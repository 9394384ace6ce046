"""The history's tables. Times are seconds, and hours are counted, since the epoch."""

from botguard.model.history import Totals

FILE_NAME = "history.db"

# Entry N takes a file from version N to N + 1. Add new entries; never change a released one.
MIGRATIONS = (
    """
    CREATE TABLE totals (
        hour INTEGER, site TEXT, kind TEXT, name TEXT,
        requests INTEGER, pages INTEGER, refused INTEGER, bytes REAL, cpu_seconds REAL,
        refused_by_rules INTEGER, saved_cpu_seconds REAL, saved_bytes REAL, saved_dollars REAL,
        PRIMARY KEY (hour, site, kind, name)
    ) WITHOUT ROWID;
    CREATE TABLE balance (hour INTEGER PRIMARY KEY, lowest REAL);
    CREATE TABLE rules (
        handle TEXT, label TEXT, status TEXT, manual INTEGER,
        began REAL, expires REAL, ended REAL, refused INTEGER DEFAULT 0
    );
    CREATE INDEX rules_by_handle ON rules (handle);
    CREATE TABLE incidents (
        key TEXT, opened REAL, resolved REAL, severity TEXT, title TEXT, text TEXT
    );
    CREATE TABLE marks (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
    """,
    # Only new tables, so that a reader can stand in for them with empty ones.
    """
    CREATE TABLE refusals (
        time REAL, client TEXT, own_address INTEGER, site TEXT, path TEXT,
        handle TEXT, action TEXT, reference TEXT, rank INTEGER
    );
    CREATE TABLE rule_hours (
        rule INTEGER, hour INTEGER, site TEXT, refused INTEGER, PRIMARY KEY (rule, hour, site)
    ) WITHOUT ROWID;
    CREATE TABLE service (
        hour INTEGER, site TEXT,
        slow_minutes INTEGER, waited INTEGER, gave_up INTEGER, wait_seconds REAL,
        PRIMARY KEY (hour, site)
    ) WITHOUT ROWID;
    CREATE TABLE observing (hour INTEGER PRIMARY KEY)
    """,
    """
    CREATE TABLE causes (
        day INTEGER, site TEXT, kind TEXT, key TEXT,
        requests REAL, bytes REAL, timed REAL, seconds REAL, PRIMARY KEY (day, site, kind, key)
    ) WITHOUT ROWID;
    CREATE TABLE host (
        hour INTEGER PRIMARY KEY, type TEXT, vcpus INTEGER, earned REAL, wanted REAL, ordinary REAL
    );
    CREATE TABLE bought (hour INTEGER PRIMARY KEY, dollars REAL)
    """,
)

COLUMNS = Totals._fields
SUMS = ", ".join(f"total({column})" for column in COLUMNS)
# Follows an INSERT INTO totals.
OR_ADD = "ON CONFLICT (hour, site, kind, name) DO UPDATE SET " + ", ".join(
    f"{column} = {column} + excluded.{column}" for column in COLUMNS
)
# Orders sources by cost. A refusal counts, so that what a rule held back stays in view.
WEIGHT = "cpu_seconds + saved_cpu_seconds + (bytes + saved_bytes) / 1e7 + requests / 100.0"
