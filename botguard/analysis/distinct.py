"""Counting distinct addresses: exactly while memory allows, and then from a sample."""

from collections.abc import Iterable
from zlib import crc32

BUDGET = 60_000  # addresses held, over all crawlers


class DistinctAddresses:
    def __init__(self) -> None:
        self._held: set[str] = set()
        self._one_in = 1

    def __len__(self) -> int:
        return len(self._held)

    @property
    def total(self) -> int:
        return len(self._held - {""}) * self._one_in

    @property
    def estimated(self) -> bool:
        return self._one_in > 1

    def update(self, addresses: Iterable[str]) -> None:
        self._held.update(filter(self._is_sampled, addresses) if self.estimated else addresses)

    def halve(self) -> None:
        self._one_in *= 2
        self._held = set(filter(self._is_sampled, self._held))

    def _is_sampled(self, address: str) -> bool:
        # Not hash(), which would give another estimate on each run. Multiplying mixes the CRC,
        # whose bits alone follow the pattern of consecutive addresses.
        mixed = crc32(address.encode("utf-8", "surrogateescape")) * 0x9E3779B1 & 0xFFFFFFFF
        return mixed * self._one_in < 2**32


def keep_within_budget(counters: list[DistinctAddresses]) -> None:
    while sum(map(len, counters)) > BUDGET:
        max(counters, key=len).halve()
