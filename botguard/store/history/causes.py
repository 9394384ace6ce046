"""The costs of paths and causes in the history, by the day. Only the heaviest are kept."""

from collections import defaultdict
from collections.abc import Iterable
from sqlite3 import Connection

from botguard.model.causes import Cost, Costs
from botguard.model.history import CauseEntry

DAYS = 62
_A_DAY, _WHILE_OPEN = 100, 1000  # rows, beside each site's totals
_ADD = "INSERT INTO causes VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (day, site, kind, key) "
_ADD += "DO UPDATE SET " + ", ".join(f"{name} = {name} + excluded.{name}" for name in Cost._fields)
_SUMS = ", ".join(f"total({name})" for name in Cost._fields)
_WEIGHT = "seconds + requests / 10 + bytes / 1e6"  # as Cost.weight


def add(database: Connection, entries: Iterable[CauseEntry]) -> None:
    database.executemany(_ADD, [(*entry[:4], *map(float, entry.cost)) for entry in entries])


def trim(database: Connection, today: int) -> None:
    """Days with a record are counted, not dates, so a clock set years ahead costs one day."""
    query = "SELECT day, sum(kind != 'all') FROM causes GROUP BY day ORDER BY day DESC"
    for age, (day, rows) in enumerate(database.execute(query).fetchall()):
        if age >= DAYS:
            database.execute("DELETE FROM causes WHERE day = ?", (day,))
        elif rows > (kept := _WHILE_OPEN if day == today else _A_DAY):
            named = f"FROM causes WHERE day = {day} AND kind != 'all'"
            heaviest = f"SELECT site, kind, key {named} ORDER BY {_WEIGHT} DESC LIMIT {kept}"
            database.execute(f"DELETE {named} AND (site, kind, key) NOT IN ({heaviest})")


def read(database: Connection, first: int, last: int, site: str) -> tuple[dict[str, Costs], int]:
    """By site, and the days that they cover. A cause that has gone by the last two is left out."""
    asked = "FROM causes WHERE day BETWEEN ?1 AND ?2 AND ?3 IN ('', site)"
    rows = database.execute(
        f"SELECT site, kind, key, {_SUMS} {asked} GROUP BY 1, 2, 3 "
        "HAVING kind IN ('all', 'page', 'file') OR max(day) >= ?2 - 1",
        (first, last, site),
    )
    costs = defaultdict[str, Costs](dict)
    for name, kind, key, *sums in rows:
        costs[name][kind, key] = Cost(*sums)
    query = f"SELECT count(DISTINCT day) {asked}"
    return dict(costs), database.execute(query, (first, last, site)).fetchone()[0]
