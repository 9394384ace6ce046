"""Rules and incidents in the history: one row each, from its beginning to its end."""

import json
from collections.abc import Iterable, Mapping
from datetime import datetime
from sqlite3 import Connection, DatabaseError
from typing import Any

from botguard.model.history import InForce, Told
from botguard.model.text import clip, printable, printable_lines

_SEVERITIES = ("info", "warning", "critical")
_LINE_BYTES, _TEXT_BYTES = 240, 800
_RENEWED_WITHIN = 60  # seconds of its expiry, or else nginx has dropped it
OBSERVED = "observed"  # in the stored status of a rule that was made, or kept, while observing


def follow_rules(
    database: Connection, rules: Iterable[InForce], observing: bool, now: float
) -> None:
    """Ends the rows of rules that are no longer in force, and begins those of new ones."""
    in_force = {_line(rule.status["handle"]): rule for rule in rules}
    mode, lapsed = {OBSERVED: True, "live": False} if observing else {}, set()
    query = "SELECT rowid, handle, status, expires FROM rules WHERE ended IS NULL"
    for row, handle, stored, expires in database.execute(query).fetchall():
        old, rule = read_status(stored), in_force.get(handle)
        if expires is not None and expires < now - _RENEWED_WITHIN:
            lapsed.add(handle)
        if rule is None or handle in lapsed or _terms({**rule.status, **mode}) != _terms(old):
            ended = min(now, expires or now)  # it may have expired while the daemon was down
            database.execute("UPDATE rules SET ended = max(began, ?) WHERE rowid = ?", (ended, row))
            continue
        del in_force[handle]
        status = _stored({**rule.status, "live": rule.status["live"] or old["live"], **mode})
        if status != stored:
            change = "UPDATE rules SET status = ?, expires = ? WHERE rowid = ?"
            database.execute(change, (status, _seconds(rule.status["expires"]), row))
    for handle, (label, new) in in_force.items():
        manual, expires = _is_manual(new), _seconds(new["expires"])
        began = now if handle in lapsed else _seconds(new["created"])
        # A milder rule that a stricter one hid begins when that one ends.
        database.execute(
            "INSERT INTO rules (handle, label, status, manual, expires, began) "
            "SELECT ?1, ?2, ?3, ?4, ?5, max(?6, coalesce(max(ended), 0)) FROM rules "
            "WHERE handle = ?1",
            (handle, _line(label), _stored({**new, **mode}), manual, expires, began),
        )


def _is_manual(status: Mapping[str, Any]) -> bool:
    return status["origin"] in ("manual", "config")


def _terms(status: Mapping[str, Any]) -> tuple[object, ...]:
    """What makes it another rule. A renewal does not, nor does an automatic change of rate."""
    chosen = _is_manual(status) and (status["origin"], status["per_minute"])
    return status["action"], chosen, OBSERVED in status


def _stored(status: Mapping[str, Any]) -> str:
    fields = {key: _line(v) if isinstance(v, str) else v for key, v in status.items()}
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":"))


def read_status(stored: str) -> Any:
    try:
        status = json.loads(stored)
        _terms(status), status["live"]
    except (ValueError, TypeError, LookupError):
        raise DatabaseError("a rule cannot be read") from None
    return status


def _seconds(iso: str | None) -> float | None:
    return datetime.fromisoformat(iso).timestamp() if iso else None


def _line(text: str) -> str:
    return clip(printable(text), _LINE_BYTES)


def add_refusals(
    database: Connection, by_handle: Mapping[str, int], by_hour: Iterable[tuple[str, int, str, int]]
) -> None:
    database.executemany(
        "INSERT INTO rule_hours SELECT rowid, ?2, ?3, ?4 FROM rules "
        "WHERE rowid = (SELECT max(rowid) FROM rules WHERE handle = ?1) "
        "ON CONFLICT (rule, hour, site) DO UPDATE SET refused = refused + ?4",
        [(_line(handle), *rest) for handle, *rest in by_hour],
    )
    database.executemany(
        "UPDATE rules SET refused = refused + ?2 "
        "WHERE rowid = (SELECT max(rowid) FROM rules WHERE handle = ?1)",
        [(_line(handle), count) for handle, count in by_handle.items()],
    )


def follow_incidents(database: Connection, incidents: Iterable[Told], now: float) -> None:
    """Each keeps the words with which it first reached its worst."""
    still_open = {_line(incident.key): incident for incident in incidents}
    query = "SELECT rowid, key, severity FROM incidents WHERE resolved IS NULL"
    for row, key, severity in database.execute(query).fetchall():
        incident = still_open.pop(key, None)
        if incident is None:
            change = "UPDATE incidents SET resolved = max(opened, ?) WHERE rowid = ?"
            database.execute(change, (now, row))
        elif severity in _SEVERITIES[: _SEVERITIES.index(incident.severity)]:
            change = "UPDATE incidents SET severity = ?, title = ?, text = ? WHERE rowid = ?"
            database.execute(change, (*_words(incident), row))
    for incident in still_open.values():
        _insert(database, incident, None)


def add_notices(database: Connection, notices: Iterable[Told]) -> None:
    for notice in notices:
        _insert(database, notice, notice.opened)


def _insert(database: Connection, incident: Told, resolved: float | None) -> None:
    row = (_line(incident.key), incident.opened, resolved, *_words(incident))
    database.execute("INSERT INTO incidents VALUES (?, ?, ?, ?, ?, ?)", row)


def _words(incident: Told) -> tuple[str, str, str]:
    text = clip(printable_lines(incident.text), _TEXT_BYTES)
    return incident.severity, _line(incident.title), text
