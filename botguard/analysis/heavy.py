"""The heaviest clients, networks and path patterns, in bounded memory."""

from collections.abc import Iterable, Sequence
from heapq import nlargest
from itertools import compress, repeat
from operator import add

from botguard.analysis.weights import load_of, rank_of
from botguard.model.addresses import client_of, network_of
from botguard.report.history import Heavy

CAPACITY = 22_000
LISTED = 20
_KEPT = 3000


class HeavyTable:
    """Exact until it fills. Then it keeps its heaviest, and marks later entries as lower bounds."""

    def __init__(self) -> None:
        self.weights: dict[str, int] = {}
        self.last_bot: dict[str, str] = {}
        self._never_dropped: set[str] | None = None

    def add(self, keys: Sequence[str], weights: Iterable[int], bots: Sequence[str] = ()) -> None:
        # The maps are lazy, so a key that repeats sees the sum that was just stored.
        sums = map(add, map(self.weights.get, keys, repeat(0)), weights)
        self.weights.update(zip(keys, sums, strict=True))
        self.last_bot.update(zip(compress(keys, bots), filter(None, bots), strict=True))

    def prune_if_full(self) -> None:
        if len(self.weights) >= CAPACITY:
            kept = self._top(_KEPT)
            self.weights = {key: self.weights[key] for key in kept}
            self.last_bot = {key: self.last_bot[key] for key in kept if key in self.last_bot}
            self._never_dropped = set(filter(self._is_exact, kept))

    def heaviest(self) -> list[Heavy]:
        return [
            Heavy(
                key, load_of(self.weights[key]), self.last_bot.get(key, ""), not self._is_exact(key)
            )
            for key in self._top(LISTED)
        ]

    def _is_exact(self, key: str) -> bool:
        return self._never_dropped is None or key in self._never_dropped

    def _top(self, count: int) -> list[str]:
        ranked = zip(map(rank_of, self.weights.values()), self.weights, strict=True)
        return [key for _, key in nlargest(count, ranked)]


class HeavyAddresses:
    """Addresses are counted as logged, and grouped only once in a while, since that is slow."""

    def __init__(self) -> None:
        self._logged, self._clients, self._networks = HeavyTable(), HeavyTable(), HeavyTable()

    def add(self, addresses: Sequence[str], weights: Iterable[int], bots: Sequence[str]) -> None:
        self._logged.add(addresses, weights, bots)
        if len(self._logged.weights) > CAPACITY:
            self._group()

    def clients_and_networks(self) -> tuple[list[Heavy], list[Heavy]]:
        self._group()
        return self._clients.heaviest(), self._networks.heaviest()

    def _group(self) -> None:
        logged, self._logged = self._logged, HeavyTable()
        bots = [logged.last_bot.get(address, "") for address in logged.weights]
        for table, keys in (
            (self._clients, [_client(address) for address in logged.weights]),
            (self._networks, [network_of(address) or "" for address in logged.weights]),
        ):
            table.add(keys, logged.weights.values(), bots)
            table.weights.pop("", None)
            table.prune_if_full()


def _client(address: str) -> str:
    return (client_of(address) or address) if ":" in address else address
