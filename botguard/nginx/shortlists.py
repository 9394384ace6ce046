"""Trying a request against only the rules that name its address, agent or crawler.

Each different list of such rules has a label: a character, then the number of a map. That map
holds the rules of a few dozen labels, and a rule's regex begins with the characters that it is for.

User agents are sorted into slots by the hash of split_clients. A map's exact keys will not do: they
ignore case, and may hold only 46 bytes.
"""

import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from string import ascii_letters, digits
from typing import NamedTuple

from botguard.nginx.syntax import block, regex_map

_CHARACTERS = ascii_letters + digits
_SLOTS = 10_000  # split_clients counts in hundredths of a percent
_MASK = 0xFFFFFFFF


class Entry(NamedTuple):
    """One rule, or one case of it."""

    rank: int  # of those that hold, the lowest wins
    regex: str  # tried just after the label's character
    facts: frozenset[str]  # the variables whose words it looks for
    outcome: str


@dataclass
class _Map:
    labels: int = 0
    # Entries that later labels brought. Those of the first may be many, and shared by the rest.
    added: int = 0
    characters: dict[Entry, str] = field(default_factory=dict)


class Shortlists:
    """A regex sees a line with the label and the facts, and then the lines of `request`."""

    def __init__(self, label: str, outcome: str, request: str) -> None:
        self._label, self.outcome, self._request = label, outcome, request
        self._labels: dict[frozenset[Entry], str] = {frozenset(): ""}
        self._maps: list[_Map] = []

    def label(self, entries: Iterable[Entry]) -> str:
        """What the label variable must start with, for a request to be tried against these."""
        shortlist = frozenset(entries)
        if shortlist not in self._labels:
            self._labels[shortlist] = self._place(shortlist)
        return self._labels[shortlist]

    def sections(self) -> Iterator[str]:
        parts: Mapping[str, _Map] = {f"{self.outcome}{n}": m for n, m in enumerate(self._maps)}
        for variable, part in parts.items():
            facts = " ".join(sorted({fact for entry in part.characters for fact in entry.facts}))
            entries = sorted(part.characters.items(), key=lambda item: item[0].rank)
            yield regex_map(
                rf"{self._label} {facts} \n{self._request}",
                variable,
                ((f"~^[{starts}]{entry.regex}", entry.outcome) for entry, starts in entries),
            )
        choices = ((rf"~^.{n}\b", variable) for n, variable in enumerate(parts))
        yield regex_map(self._label, self.outcome, choices)

    def _place(self, shortlist: frozenset[Entry]) -> str:
        part = self._maps[-1] if self._maps else _Map()
        part.added += len(shortlist - part.characters.keys())
        if not part.labels or max(part.labels + 1, part.added) > len(_CHARACTERS):
            self._maps.append(part := _Map())
        character = _CHARACTERS[part.labels]
        part.labels += 1
        for entry in shortlist:
            part.characters[entry] = part.characters.get(entry, "") + character
        return f"{character}{len(self._maps) - 1}"


def slots_of(agent: str) -> set[int]:
    """Two, if it is near a boundary: nginx rounds each share down, so boundaries drift."""
    value = _murmur2(agent.encode("utf-8", "surrogateescape"))
    return {min((value + drift) * _SLOTS // _MASK, _SLOTS - 1) for drift in (0, _SLOTS + 1)}


def slot_map(variable: str, values: Mapping[int, str]) -> str:
    """Sets `variable` to the value of the agent's slot, or to nothing."""
    lines, reached = [], 0
    for slot in sorted(values.keys() - {_SLOTS - 1}):
        if slot > reached:
            lines.append(f'{(slot - reached) / 100:.2f}% "";')
        lines.append(f'0.01% "{values[slot]}";')
        reached = slot + 1
    if reached < _SLOTS - 1:
        lines.append(f'{(_SLOTS - 1 - reached) / 100:.2f}% "";')
    lines.append(f'* "{values.get(_SLOTS - 1, "")}";')
    return block(f"split_clients $http_user_agent {variable}", lines)


def _murmur2(data: bytes) -> int:
    """MurmurHash2 with a seed of 0, which nginx documents for split_clients."""
    factor, value = 0x5BD1E995, len(data)
    whole = len(data) - len(data) % 4
    for (word,) in struct.iter_unpack("<I", data[:whole]):
        word = word * factor & _MASK
        value = (value * factor ^ (word ^ word >> 24) * factor) & _MASK
    if whole < len(data):
        value = (value ^ int.from_bytes(data[whole:], "little")) * factor & _MASK
    value = (value ^ value >> 13) * factor & _MASK
    return value ^ value >> 15
