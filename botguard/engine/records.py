"""The engine's memory as JSON records, of which only those that changed are handed out.

These records are part of the state's format. A later version must read every one of them, so a
change to any `dump` needs a migration in the store.
"""

import json
from collections.abc import Mapping
from typing import Any, Protocol

from botguard.engine.traffic.ledger import Ledger
from botguard.model.bots import Directory

_ACCOUNT = "account:"
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Part(Protocol):
    def dump(self) -> Any: ...

    def load(self, record: Any) -> None: ...


class Records:
    def __init__(self, parts: Mapping[str, Part], ledger: Ledger) -> None:
        self._parts = parts
        self._ledger = ledger
        self._marks: dict[str, object] = {}

    def load(self, saved: Mapping[str, str], directory: Directory) -> None:
        for key, text in saved.items():
            if key.startswith(_ACCOUNT):
                self._ledger.restore(json.loads(text), directory)
            elif key in self._parts:
                self._parts[key].load(json.loads(text))

    def changes(self, marks: Mapping[str, object], everything: bool) -> dict[str, str | None]:
        """`marks` has for each part any value that differs when the part is due to be saved."""
        changes: dict[str, str | None] = {
            key: _encode(part.dump())
            for key, part in self._parts.items()
            if everything or marks[key] != self._marks.get(key)
        }
        self._marks = dict(marks)
        for source, record in self._ledger.take_changes().items():
            changes[_ACCOUNT + _encode(source)] = _encode(record) if record else None
        return changes
