"""Keeping the history to 13 months and under 50 MB, whatever is sent. No request is ever dropped.

Light sources are pooled, hour by hour. If that is not enough, the oldest hours become days.
"""

from sqlite3 import Connection

from botguard.model.history import OTHERS, VISITORS
from botguard.model.text import HOUR
from botguard.store.history.schema import OR_ADD, SUMS, WEIGHT

DAYS = 397
MAX_BYTES = 36_000_000  # leaves room for a day's growth and the write-ahead log
MAX_RULES, MAX_INCIDENTS = 8000, 3000  # that have ended
MAX_RULE_HOURS = 50_000
ROWS_AN_HOUR = 80  # beside each site's two pools
_SITES_A_DAY = 50  # once its hours have been joined
_ROWS_WHILE_OPEN = 500  # a source may yet grow heavy

_VISITORS, _OTHERS = (f"site, '{pool}', '{pool}'" for pool in (VISITORS, OTHERS))
_NAMED = f"kind NOT IN ('{VISITORS}', '{OTHERS}')"
# Such a client is most likely a person, whose address is not worth keeping.
_LIGHT_CLIENT = "kind = 'client' AND NOT refused AND pages < 100 AND bytes < 5e7"


def pool_light_sources(database: Connection, first_hour: int, open_hour: int) -> None:
    _pool(database, _VISITORS, f"hour >= {first_hour} AND hour < {open_hour} AND {_LIGHT_CLIENT}")
    crowded = database.execute(
        f"SELECT hour FROM totals WHERE hour >= ? AND {_NAMED} GROUP BY hour HAVING count(*) > ?",
        (first_hour, ROWS_AN_HOUR),
    )
    for (hour,) in crowded.fetchall():
        _keep_heaviest(database, hour, ROWS_AN_HOUR if hour < open_hour else _ROWS_WHILE_OPEN)


def _keep_heaviest(database: Connection, hour: int, count: int) -> None:
    named = f"hour = {hour} AND {_NAMED}"
    kept = f"SELECT site, kind, name FROM totals WHERE {named} ORDER BY {WEIGHT} DESC LIMIT {count}"
    _pool(database, _OTHERS, f"{named} AND (site, kind, name) NOT IN ({kept})")


def _keep_busiest_sites(database: Connection, hour: int) -> None:
    named = f"hour = {hour} AND site != ''"
    ranked = f"SELECT site FROM totals WHERE {named} GROUP BY 1 ORDER BY total({WEIGHT}) DESC"
    _pool(database, "'', kind, name", f"{named} AND site NOT IN ({ranked} LIMIT {_SITES_A_DAY})")


def _pool(database: Connection, into: str, rows: str) -> None:
    """`into` is SQL for the site, kind and name that each of those rows is added to."""
    database.execute(
        f"INSERT INTO totals SELECT hour, {into}, {SUMS} FROM totals WHERE {rows} "
        f"GROUP BY 1, 2, 3, 4 {OR_ADD}"
    )
    database.execute(f"DELETE FROM totals WHERE {rows}")


def forget_old(database: Connection) -> None:
    """Days with a record are counted, not dates, so a clock set years ahead costs one day."""
    oldest = database.execute(
        "SELECT DISTINCT hour / 24 FROM balance ORDER BY 1 DESC LIMIT 1 OFFSET ?", (DAYS - 1,)
    ).fetchone()
    hour = 24 * oldest[0] if oldest else 0
    for table in ("totals", "balance", "service", "observing", "host", "bought"):
        database.execute(f"DELETE FROM {table} WHERE hour < ?", (hour,))
    database.execute("DELETE FROM rules WHERE ended < ?", (hour * HOUR,))
    database.execute("DELETE FROM incidents WHERE resolved < ?", (hour * HOUR,))
    database.execute(
        "DELETE FROM rule_hours WHERE hour <= "
        f"(SELECT hour FROM rule_hours ORDER BY hour DESC LIMIT 1 OFFSET {MAX_RULE_HOURS})"
    )


def drop_least_notable(database: Connection) -> None:
    """A stranger can cause any number of rules. The operator's own are the last to go."""
    for table, ended, order, count in (
        ("rules", "ended", "manual DESC, refused DESC", MAX_RULES),
        ("incidents", "resolved", "severity = 'critical' DESC, severity = 'info'", MAX_INCIDENTS),
    ):
        database.execute(
            f"DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table} WHERE {ended} "
            f"ORDER BY {order}, {ended} DESC LIMIT -1 OFFSET {count})"
        )
    database.execute("DELETE FROM rule_hours WHERE rule NOT IN (SELECT rowid FROM rules)")


def join_oldest_hours(database: Connection, open_hour: int) -> None:
    start = 0
    while _bytes_used(database) > MAX_BYTES:
        query = "SELECT min(hour) FROM totals WHERE hour >= ? AND hour % 24"
        (hour,) = database.execute(query, (start,)).fetchone()
        if hour is None or hour // 24 >= open_hour // 24:
            return
        start = hour // 24 * 24
        later = f"hour BETWEEN {start + 1} AND {start + 23}"
        database.execute(
            f"INSERT INTO totals SELECT {start}, site, kind, name, {SUMS} FROM totals "
            f"WHERE {later} GROUP BY site, kind, name {OR_ADD}"
        )
        database.execute(f"DELETE FROM totals WHERE {later}")
        _keep_heaviest(database, start, ROWS_AN_HOUR)
        _keep_busiest_sites(database, start)
        database.execute(
            "INSERT INTO marks VALUES ('by_day_until', ?) "
            "ON CONFLICT (name) DO UPDATE SET value = max(value, excluded.value)",
            ((start + 24) * HOUR,),
        )


def _bytes_used(database: Connection) -> int:
    pages, free, size = (
        int(database.execute(f"PRAGMA {name}").fetchone()[0])
        for name in ("page_count", "freelist_count", "page_size")
    )
    return (pages - free) * size
