"""A little about every recent client, in bounded memory."""

from functools import lru_cache

from botguard.engine.observe.accounts import ADDRESS_SLOTS, Account
from botguard.engine.observe.addresses import Addresses
from botguard.model.addresses import AddressClass, client_of, network_of
from botguard.model.sources import fingerprint
from botguard.model.text import MINUTE

MAX_CLIENTS = 24_000
_MARKS = tuple(range(ADDRESS_SLOTS))  # shared, so that a client's mark takes no memory
_client_of = lru_cache(2048)(client_of)


class Client:
    __slots__ = (
        "account",
        "address_class",
        "agents",
        "assets",
        "bytes",
        "key",
        "mark",
        "pages",
        "served_at",
        "since",
        "total",
        "tries",
    )

    def __init__(self, key: str, address_class: AddressClass, mark: int) -> None:
        self.key = key
        self.address_class = address_class
        self.mark = mark
        self.account: Account | None = None
        self.since = 0.0  # the next three count from here, until it has an account
        self.pages = 0
        self.tries = 0  # free pages that failed, or were posts
        self.bytes = 0
        self.served_at = 0.0  # when it last had a page
        self.total = 0  # pages since it was first seen
        self.assets = 0  # that it loaded for pages
        self.agents = 0  # a bit for each user agent that it has shown

    @property
    def network(self) -> str:
        """Worked out each time: keeping it would take a sixth of the table's memory."""
        if self.address_class == "public" and ":" not in self.key:  # so a valid IPv4 address
            return self.key.rpartition(".")[0] + ".0/24"
        return network_of(self.key) or self.key

    def shows(self, agent: str) -> int:
        """Roughly how many user agents it has now shown."""
        self.agents |= 1 << fingerprint(agent) % 60
        return self.agents.bit_count()


class ClientTable:
    def __init__(self, addresses: Addresses) -> None:
        self._addresses = addresses
        self._version = addresses.version
        self.known: dict[str, Client] = {}

    def find(self, address: str) -> Client:
        """For an address that is not in `known` under its own spelling."""
        key = (_client_of(address) or address) if ":" in address else address
        client = self.known.get(key)
        if client is None:
            if len(self.known) >= MAX_CLIENTS:
                self._forget_half()
            mark = _MARKS[fingerprint(key) % ADDRESS_SLOTS]
            client = self.known[key] = Client(key, self._addresses.classes.of(key), mark)
        return client

    def _forget_half(self) -> None:
        """Keep the newest, and those that came back lately, so that a swarm hides nobody."""
        clients = list(self.known.values())
        lately = clients[-1].since - 20 * MINUTE
        back = [
            c
            for c in clients
            if (c.account and not c.account.closed) or (c.total > 1 and c.since > lately)
        ]
        kept = back[-MAX_CLIENTS // 4 :] + clients[-MAX_CLIENTS // 4 :]
        self.known.clear()
        self.known.update((client.key, client) for client in kept)

    def reclassify(self) -> None:
        if self._version != self._addresses.version:
            self._version = self._addresses.version
            for client in self.known.values():
                client.address_class = self._addresses.classes.of(client.key)
