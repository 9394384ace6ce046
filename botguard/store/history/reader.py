"""Asking the history, whether or not the daemon is running."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

from botguard.model.errors import BotguardError
from botguard.model.history import (
    OTHERS,
    VISITORS,
    History,
    HostHour,
    HourTotals,
    Part,
    PastIncident,
    PastRule,
    Service,
    Totals,
)
from botguard.model.text import DAY, HOUR, iso
from botguard.store.database import looking_at
from botguard.store.history import causes
from botguard.store.history.schema import COLUMNS, FILE_NAME, MIGRATIONS, SUMS, WEIGHT
from botguard.store.history.spans import OBSERVED, read_status

MAX_SOURCES = 200  # the rest are pooled

_HOURS = "hour BETWEEN :first AND :last"
_ASKED = f"{_HOURS} AND :site IN ('', site)"
# Sorting every column of every row is most of the cost of an answer, so each of these cuts the rows
# down first: by the table's own order, or by their weight alone.
_NAMED_SUMS = ", ".join(f"total({column}) AS {column}" for column in COLUMNS)
_BY_SITE = f"(SELECT site, {_NAMED_SUMS} FROM totals WHERE {_ASKED} GROUP BY hour, site)"
_OF_HEAVIEST = (
    f"totals WHERE {_ASKED} AND name IN (SELECT name FROM totals WHERE {_ASKED} "
    f"GROUP BY name ORDER BY total({WEIGHT}) DESC LIMIT {MAX_SOURCES})"
)
# A rule may have expired while the daemon is stopped.
_ENDED = "coalesce(ended, CASE WHEN expires < :now THEN expires END)"
_RULES = f"SELECT label, status, began, {_ENDED} AS over, refused - {{}} FROM rules"
# Taken from the whole count, since a rule's oldest hours may not be known.
_OUTSIDE = f"(SELECT total(refused) FROM rule_hours WHERE rule = rules.rowid AND NOT ({_ASKED}))"


class NoHistoryError(BotguardError):
    """The daemon has recorded nothing yet."""


def read_history(
    state_dir: Path, since: float, until: float, now: float, site: str = ""
) -> History:
    """Whole hours: each one that the period touches."""
    since, until = max(since, 0), min(until, now + DAY)  # a log's clock may run a little ahead
    first, last = int(since // HOUR), int(-(-until // HOUR)) - 1
    asked = {"first": first, "last": last, "site": site, "now": now}
    with opened(state_dir) as database:
        marks = dict(database.execute("SELECT name, value FROM marks"))
        by_day_until = marks.get("by_day_until", 0)
        if since < by_day_until:
            asked["first"] = first = first // 24 * 24
        (earliest,) = database.execute(
            "SELECT min(h) FROM "
            "(SELECT min(hour) AS h FROM totals UNION SELECT min(hour) FROM balance)"
        ).fetchone()
        (latest,) = database.execute("SELECT coalesce(max(hour), 0) FROM balance").fetchone()
        recorded_until = min((latest + 1) * HOUR, now)
        until = min((last + 1) * HOUR, now)
        since = min(max(first, earliest or last) * HOUR, until)
        sites = _parts(database, "'', site", _BY_SITE, asked)
        totals = _sum(sites)
        balance = database.execute(
            "SELECT hour, lowest FROM balance WHERE hour BETWEEN :first AND :last "
            "AND lowest IS NOT NULL",
            asked,
        )
        period = asked | {"since": first * HOUR, "until": until}
        rules = _rules(
            database, "began <= :until AND coalesce(over, :now) >= :since", period, _OUTSIDE
        )
        ran = {hour for (hour,) in database.execute("SELECT hour FROM balance")}
        observing = database.execute(
            "SELECT * FROM observing WHERE hour BETWEEN :first AND :last", asked
        )
        bought = database.execute(f"SELECT total(dollars) FROM bought WHERE {_HOURS}", asked)
        whole_hours = range(max(int(since // HOUR), min(ran, default=0)), int(until // HOUR))
        return History(
            since,
            until,
            now,
            recorded_until,
            site,
            totals,
            _heaviest(_parts(database, "kind, name", _OF_HEAVIEST, asked)[:MAX_SOURCES], totals),
            [part for part in sites if part.name],
            _hours(database, asked),
            [(min((hour + 0.5) * HOUR, until), lowest) for hour, lowest in balance],
            [rule for rule in rules if not site or rule["site"] in (None, site)],
            _incidents(database, period | {"now": recorded_until}),
            by_day_until,
            _service(database, asked),
            _stretches(hour for hour in whole_hours if hour not in ran),
            _stretches(hour for (hour,) in observing),
            *causes.read(database, first // 24, int(until - 1) // DAY, site),
            _host(database, asked),
            bought.fetchone()[0],
        )


def _host(database: sqlite3.Connection, asked: dict[str, Any]) -> list[HostHour]:
    hours = list(map(HostHour._make, database.execute(f"SELECT * FROM host WHERE {_HOURS}", asked)))
    return [hour for hour in hours if hour.type == hours[-1].type]


def _service(database: sqlite3.Connection, asked: dict[str, Any]) -> Service:
    sums = ", ".join(f"coalesce(sum({name}), 0)" for name in Service._fields)
    query = f"SELECT {sums} FROM service WHERE hour BETWEEN :first AND :last AND site = :site"
    return Service._make(database.execute(query, asked).fetchone())


def _stretches(hours: Iterable[int]) -> list[tuple[float, float]]:
    stretches: list[tuple[float, float]] = []
    for start in (hour * HOUR for hour in hours):
        joins = stretches and stretches[-1][1] == start
        stretches.append((stretches.pop()[0] if joins else start, start + HOUR))
    return stretches


def known_sites(state_dir: Path) -> list[str]:
    with opened(state_dir) as database:
        return [site for (site,) in database.execute("SELECT DISTINCT site FROM totals") if site]


def past_rules(state_dir: Path, now: float) -> list[PastRule]:
    """With those that are still in force."""
    with opened(state_dir) as database:
        return _rules(database, "true", {"now": now})


def ended_rules(state_dir: Path, now: float) -> list[PastRule]:
    return [rule for rule in past_rules(state_dir, now) if rule["ended"]]


@contextmanager
def opened(state_dir: Path) -> Iterator[sqlite3.Connection]:
    missing = NoHistoryError(
        f"no history in {state_dir}: it begins when the daemon next runs. For the time before "
        "that, use `botguard analyze`."
    )
    advice = "No rule depends on it. To begin a new one, move it away."
    with looking_at(state_dir / FILE_NAME, MIGRATIONS, missing, advice) as database:
        # Only the daemon upgrades the file, and it may not have run yet.
        (version,) = database.execute("PRAGMA user_version").fetchone()
        for statement in ";".join(MIGRATIONS[version:]).split(";"):
            database.execute(statement.replace("CREATE TABLE", "CREATE TEMP TABLE"))
        yield database


def _parts(
    database: sqlite3.Connection, names: str, table: str, asked: dict[str, Any]
) -> list[Part]:
    rows = database.execute(
        f"SELECT {names}, {SUMS} FROM {table} GROUP BY 1, 2 ORDER BY total({WEIGHT}) DESC, 2", asked
    )
    types = Totals.__annotations__.values()
    return [
        Part(kind, name, Totals._make(t(value) for t, value in zip(types, sums, strict=True)))
        for kind, name, *sums in rows
    ]


def _sum(parts: Sequence[Part]) -> Totals:
    return reduce(Totals.plus, (part.totals for part in parts), Totals())


def _heaviest(sources: list[Part], totals: Totals) -> list[Part]:
    """With all the rest as one."""
    named = [part for part in sources if part.kind != OTHERS]
    rest = Totals._make(
        max(whole - part, 0) for whole, part in zip(totals, _sum(named), strict=True)
    )
    return [*named, Part(OTHERS, OTHERS, rest)] if rest.requests else named


def _hours(database: sqlite3.Connection, asked: dict[str, Any]) -> list[HourTotals]:
    rows = database.execute(
        f"SELECT hour, sum((requests - refused) * (kind = '{VISITORS}')), "
        f"sum((requests - refused) * (kind != '{VISITORS}')), sum(refused) "
        f"FROM totals WHERE {_ASKED} GROUP BY hour",
        asked,
    )
    return list(map(HourTotals._make, rows))


def _rules(
    database: sqlite3.Connection, which: str, asked: dict[str, Any], left_out: str = "0"
) -> list[PastRule]:
    query = f"{_RULES.format(left_out)} WHERE {which} ORDER BY began DESC, rowid DESC"
    rules = []
    for label, stored, began, ended, refused in database.execute(query, asked):
        status = read_status(stored)
        status.pop(OBSERVED, None)
        span = {"created": iso(began), "ended": _iso(ended)}
        rules.append(status | span | {"label": label, "refused": int(refused)})
    return rules


def _incidents(database: sqlite3.Connection, period: dict[str, Any]) -> list[PastIncident]:
    rows = database.execute(
        "SELECT title, severity, opened, resolved, text FROM incidents "
        "WHERE opened <= :until AND coalesce(resolved, :now) >= :since ORDER BY opened DESC",
        period,
    )
    return [
        PastIncident(title=title, severity=how, opened=iso(opened), resolved=_iso(end), text=text)
        for title, how, opened, end, text in rows
    ]


def _iso(time: float | None) -> str | None:
    return None if time is None else iso(time)
