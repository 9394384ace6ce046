"""Carries the engine's totals to the history, so that each line is counted there once.

Two files cannot share a transaction. So a batch is first committed to the state, beside the log
positions, and then added to the history, which remembers the batches that it has had.
"""

import os
import sqlite3
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from botguard.engine.engine import Engine
from botguard.model.effects import Alert, Effect
from botguard.model.errors import BotguardError
from botguard.model.history import OTHERS, Batch, Entry, Told, Totals, lowest_ranks
from botguard.model.records import Format
from botguard.model.status import Status
from botguard.store.history.writer import HistoryWriter, Present
from botguard.store.store import Store

_NOTE = "for_history"
# What is held while the history cannot be written.
_MAX_ENTRIES, _MAX_CAUSES, _MAX_NOTICES, _MAX_RESTARTS = 5000, 500, 100, 10


@dataclass
class _Pending:
    batches: list[Batch] = field(default_factory=list)


_FORMAT = Format(_Pending)


class Recorder:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.writer = HistoryWriter(store.path.parent)
        stored = store.rows("notes").get(_NOTE)
        pending = _FORMAT.load(stored)[0] if stored else None
        # The history may have had these just before a crash, so they are never joined to another.
        self._inherited = pending.batches[-_MAX_RESTARTS:] if pending else []
        self._fresh: Batch | None = None
        self._skipped_until = 0.0

    def begin(self, engine: Engine) -> None:
        engine.keep_totals(after=self._skipped_until)

    def skip_counted_lines(self, engine: Engine) -> None:
        """Without its positions, the daemon reads lines again that the history already has."""
        self._skipped_until = min(self.writer.counted_until(), engine.now)
        self.begin(engine)

    def stage(self, engine: Engine, effects: Iterable[Effect]) -> None:
        """Before the state's commit."""
        batch, still_open = engine.take_totals(), {told.key for told in engine.open_incidents()}
        batch.notices = [
            Told(alert.incident, alert.time, alert.severity, _without_host(alert), alert.text)
            for alert in effects
            if isinstance(alert, Alert)
            and alert.severity != "info"
            and alert.incident not in still_open
        ]
        if batch.entries or batch.notices or batch.service:
            self._fresh = _joined(self._fresh, batch) if self._fresh else batch
            self._fresh.id = os.urandom(8).hex()
        batches = self._batches()
        self._store.update("notes", {_NOTE: _FORMAT.dump(_Pending(batches)) if batches else None})

    def write(self, engine: Engine, status: Status) -> str:
        """After the state's commit has succeeded. Returns what went wrong, if anything."""
        balance = status["credits"]["balance"] if status["credits"] else None
        rules, incidents = engine.rules_in_force(), engine.open_incidents()
        observing = status["mode"] == "observe"
        of_host = (engine.last_hour(), list(engine.state.purchase.dollars.items()))
        behind = status["seconds_behind"]
        present = Present(engine.now, balance, rules, incidents, behind, observing, *of_host)
        try:
            self.writer.write(self._batches(), present)
        except (sqlite3.Error, OSError) as error:
            return f"{self.writer.path}: {error}"
        except BotguardError as error:
            return str(error).removesuffix(".")
        self._inherited, self._fresh = [], None
        return ""

    def _batches(self) -> list[Batch]:
        return [*self._inherited, self._fresh] if self._fresh else self._inherited

    def close(self) -> None:
        self.writer.close()


def _without_host(alert: Alert) -> str:
    return alert.title.partition(": ")[2] or alert.title


def _joined(old: Batch, new: Batch) -> Batch:
    totals = {entry[:4]: entry.totals for entry in old.entries}
    for entry in new.entries:
        key = entry[:4]
        if key not in totals and len(totals) >= _MAX_ENTRIES:
            key = (entry.hour // 24 * 24, entry.site, OTHERS, OTHERS)
        totals[key] = entry.totals.plus(totals.get(key, Totals()))
    refused = Counter(old.refused) + Counter(new.refused)
    return Batch(
        entries=[Entry(*key, sums) for key, sums in totals.items()],
        refused=dict(refused.most_common(_MAX_ENTRIES)),
        notices=(old.notices + new.notices)[:_MAX_NOTICES],
        refused_by_hour=(old.refused_by_hour + new.refused_by_hour)[:_MAX_ENTRIES],
        refusals=lowest_ranks(old.refusals + new.refusals),
        service=(old.service + new.service)[:_MAX_ENTRIES],
        causes=(old.causes + new.causes)[:_MAX_CAUSES],
    )
