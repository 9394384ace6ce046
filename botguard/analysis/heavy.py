"""The heaviest clients, networks and path patterns, in bounded memory."""

from collections.abc import Iterable, Sequence
from heapq import nlargest
from typing import Any

from botguard.report.history import Heavy, Load

CAPACITY = 25_000
_KEPT = 3000
LISTED = 20

# An entry is a list, the cheapest thing to update a million times. Its leader is elected by
# Boyer and Moore's majority vote on which bot sent the requests. The lead is kept as the requests
# less the dissent, so that a vote for the leader costs nothing.
Entry = list[Any]
_PAGES, _REQUESTS, _BYTES, _SECONDS, _LEADER, _DISSENT, _AT_LEAST = range(7)


class HeavyTable:
    """Exact until it fills. Then it keeps its heaviest, and marks later entries as lower bounds."""

    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self._pruned = False

    def count(self, rows: Iterable[tuple[str, str, int, str]]) -> None:
        """Each row is a request: its key, its page pattern if any, its size and its bot's name."""
        entries, pruned = self.entries, self._pruned
        for key, page, size, bot in rows:
            if key in entries:
                entry = entries[key]
            else:
                entry = entries[key] = [0, 0, 0, 0.0, bot, 0, pruned]
            if page:
                entry[0] += 1
            entry[1] += 1
            entry[2] += size
            if entry[4] != bot:
                _vote_against(entry, bot)

    def add_seconds(self, keys: Sequence[str], seconds: Sequence[float]) -> None:
        for key, spent in zip(keys, seconds, strict=True):
            if key:
                self.entries[key][_SECONDS] += spent

    def absorb(self, key: str, other: Entry) -> None:
        entry = self.entries.get(key)
        if entry is None:
            self.entries[key] = [*other[:_AT_LEAST], self._pruned]
            return
        lead, other_lead = _lead(entry), _lead(other)
        for index in (_PAGES, _REQUESTS, _BYTES, _SECONDS):
            entry[index] += other[index]
        if entry[_LEADER] == other[_LEADER]:
            lead += other_lead
        elif (lead := lead - other_lead) < 0:
            entry[_LEADER], lead = other[_LEADER], -lead
        entry[_DISSENT] = entry[_REQUESTS] - lead

    @property
    def full(self) -> bool:
        return len(self.entries) > CAPACITY

    def prune_if_full(self) -> None:
        if self.full:
            self.entries = dict(self._top(_KEPT))
            self._pruned = True

    def heaviest(self) -> list[Heavy]:
        return [
            Heavy(
                key,
                Load(entry[_REQUESTS], entry[_PAGES], entry[_BYTES], entry[_SECONDS]),
                # A lead this large proves a majority; a smaller one might be chance.
                entry[_LEADER] if _lead(entry) > entry[_REQUESTS] / 2 else "",
                entry[_AT_LEAST],
            )
            for key, entry in self._top(LISTED)
        ]

    def _top(self, count: int) -> list[tuple[str, Entry]]:
        return nlargest(count, self.entries.items(), key=lambda item: item[1][:_SECONDS])


def _lead(entry: Entry) -> int:
    lead: int = entry[_REQUESTS] - entry[_DISSENT]
    return lead


def _vote_against(entry: Entry, bot: str) -> None:
    entry[_DISSENT] += 2
    if entry[_DISSENT] > entry[_REQUESTS]:
        entry[_LEADER], entry[_DISSENT] = bot, entry[_REQUESTS] - 1
