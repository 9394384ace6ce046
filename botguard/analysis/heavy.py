"""The heaviest clients, networks, owners and path patterns, in bounded memory."""

from collections.abc import Callable, Iterable, Sequence
from heapq import nlargest
from itertools import compress
from operator import not_

from botguard.analysis.pages import Pattern
from botguard.analysis.weights import add_to, bytes_of, load_of, rank_of, seconds_of
from botguard.model.addresses import client_of, network_of
from botguard.model.owners import NO_OWNERS, Owners, owner_label
from botguard.model.paths import pattern_of
from botguard.report.analysis import Heavy, Load

CAPACITY = 22_000
LISTED = 20
_KEPT, _WAITING_FILES = 3000, 11_000


class HeavyTable:
    """Exact until it fills. Then it keeps its heaviest, and marks later entries as lower bounds."""

    def __init__(self, rank: Callable[[int], float] = rank_of) -> None:
        self._rank = rank
        self.weights: dict[str, int] = {}
        self.last_bot: dict[str, str] = {}
        self._owner: dict[str, int] = {}
        self._never_dropped: set[str] | None = None

    def add(self, keys: Sequence[str], weights: Iterable[int], bots: Sequence[str] = ()) -> None:
        add_to(self.weights, keys, weights)
        self.last_bot.update(zip(compress(keys, bots), filter(None, bots), strict=True))

    def add_owners(self, keys: Iterable[str], numbers: Iterable[int]) -> None:
        """A network whose addresses have different owners has none."""
        for key, number in zip(keys, numbers, strict=True):
            if self._owner.setdefault(key, number) != number:
                self._owner[key] = 0

    def prune_if_full(self) -> None:
        if len(self.weights) >= CAPACITY:
            self.keep(_KEPT)

    def keep(self, count: int) -> None:
        if len(self.weights) > count:
            kept = self._top(count)
            self.weights = {key: self.weights[key] for key in kept}
            self.last_bot = {key: self.last_bot[key] for key in kept if key in self.last_bot}
            self._owner = {key: self._owner[key] for key in kept if key in self._owner}
            self._never_dropped = set(filter(self._is_exact, kept))

    def heaviest(self, owners: Owners = NO_OWNERS, count: int = LISTED) -> list[Heavy]:
        rows = []
        for key in self._top(count):
            load, bot = load_of(self.weights[key]), self.last_bot.get(key, "")
            number = self._owner.get(key, 0)
            label = owner_label(owners, number) if number else ""
            rows.append(Heavy(key, load, bot, not self._is_exact(key), number, label))
        return rows

    def _is_exact(self, key: str) -> bool:
        return self._never_dropped is None or key in self._never_dropped

    def _top(self, count: int) -> list[str]:
        ranked = zip(map(self._rank, self.weights.values()), self.weights, strict=True)
        return [key for _, key in nlargest(count, ranked)]


class HeavyPaths:
    """By the time of their pages, and by all their bytes. Files wait to be put under a pattern."""

    def __init__(self) -> None:
        self._pages = HeavyTable(lambda weight: seconds_of(weight, self._usual))
        self._sent = HeavyTable(bytes_of)
        self._patterns: dict[str, int] = {}
        self._files: dict[str, int] = {}
        self._all_pages, self._usual = 0, 1.0

    def add(self, targets: Sequence[str], pages: Sequence[Pattern], weights: list[int]) -> None:
        files = list(map(not_, pages))
        add_to(self._patterns, list(filter(None, pages)), compress(weights, pages))
        add_to(self._files, list(compress(targets, files)), compress(weights, files))
        if len(self._patterns) > _KEPT or len(self._files) > _WAITING_FILES:
            self._group()

    def heaviest(self) -> tuple[list[Heavy], list[Heavy], int]:
        """By time and by bytes; and how many pages had a time."""
        self._group()
        return self._pages.heaviest(), self._sent.heaviest(), load_of(self._all_pages).timed

    def _group(self) -> None:
        self._all_pages += sum(self._patterns.values())
        if (whole := load_of(self._all_pages)).seconds:
            self._usual = whole.seconds / whole.timed
        self._sent.add(list(map(pattern_of, self._files)), self._files.values())
        for table in (self._pages, self._sent):
            table.add(list(self._patterns), self._patterns.values())
            table.prune_if_full()
        self._patterns, self._files = {}, {}


class HeavyAddresses:
    """Addresses are counted as logged, and grouped only once in a while, since that is slow."""

    def __init__(self, owners: Owners) -> None:
        self._owners = owners
        self._logged, self._clients, self._networks = HeavyTable(), HeavyTable(), HeavyTable()
        self._by_owner = HeavyTable()

    def add(self, addresses: Sequence[str], weights: Iterable[int], bots: Sequence[str]) -> None:
        self._logged.add(addresses, weights, bots)

    @property
    def is_full(self) -> bool:
        return len(self._logged.weights) > CAPACITY

    def lately(self, address: str) -> Load:
        """What it took since the last grouping."""
        return load_of(self._logged.weights.get(address, 0))

    def heaviest(self) -> list[list[Heavy]]:
        """The clients, the networks and the owners."""
        self.group()
        tables = (self._clients, self._networks, self._by_owner)
        return [table.heaviest(self._owners) for table in tables]

    def group(self) -> None:
        logged, self._logged = self._logged, HeavyTable()
        bots = [logged.last_bot.get(address, "") for address in logged.weights]
        groups = [
            (self._clients, [_client(address) for address in logged.weights]),
            (self._networks, [network_of(address) or "" for address in logged.weights]),
        ]
        if self._owners:
            numbers = list(map(self._owners.find, logged.weights))
            groups.append((self._by_owner, [f"AS{n}" if n else "" for n in numbers]))
            for table, keys in groups:
                table.add_owners(keys, numbers)
        for table, keys in groups:
            table.add(keys, logged.weights.values(), bots)
            table.weights.pop("", None)
            table.prune_if_full()


def _client(address: str) -> str:
    return (client_of(address) or address) if ":" in address else address
