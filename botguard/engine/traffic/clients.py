"""A little about every recent client, in bounded memory."""

from functools import lru_cache
from zlib import crc32

from botguard.engine.traffic.account import ADDRESS_SLOTS, Account
from botguard.engine.traffic.standing import Addresses, Standing
from botguard.model.addresses import client_of, network_of, number_of

GENERATION = 9000
_HOST_BITS = 2**64 - 1
_client_of = lru_cache(2048)(client_of)


def fingerprint(text: str) -> int:
    """Not `hash`, which differs from run to run, and with it the decisions."""
    return crc32(text.encode("utf-8", "surrogateescape"))


class Client:
    __slots__ = (
        "account",
        "agents",
        "bytes",
        "key",
        "loads_assets",
        "mark",
        "network",
        "noted",
        "pages",
        "referred",
        "since",
        "standing",
        "total",
    )

    def __init__(self, key: str, network: str, standing: Standing, mark: int) -> None:
        self.key = key
        self.network = network
        self.standing = standing
        self.mark = mark
        self.account: Account | None = None
        self.since = 0.0  # `pages` and `bytes` count from here, until it has an account
        self.pages = 0
        self.bytes = 0
        self.total = 0  # pages since it was first seen
        self.referred = False  # it has sent a referer with a page
        self.loads_assets = False
        self.agents = 0  # a bit for each user agent that it has shown
        self.noted = 0.0  # when it was last recorded as a visitor

    def shows(self, agent: str) -> int:
        """Roughly how many user agents it has now shown."""
        self.agents |= 1 << fingerprint(agent) % 60
        return self.agents.bit_count()


class Clients:
    """Two generations: a client not seen while the young one fills twice is forgotten."""

    def __init__(self, addresses: Addresses) -> None:
        self._addresses = addresses
        self._version = addresses.version
        self.young: dict[str, Client] = {}
        self._old: dict[str, Client] = {}

    def find(self, address: str) -> Client:
        """For an address that is not in `young` under its own spelling."""
        key = (_client_of(address) or address) if ":" in address else address
        client = self.young.get(key)
        if client is None:
            client = self._old.pop(key, None) or self._meet(key)
            if len(self.young) >= GENERATION:
                self._old = self.young.copy()
                self.young.clear()
            self.young[key] = client
        return client

    def _meet(self, key: str) -> Client:
        standing = self._standing(key)
        if standing == "public" and ":" not in key:  # so a valid IPv4 address: the quick way
            network = key.rpartition(".")[0] + ".0/24"
        else:
            network = network_of(key) or key
        return Client(key, network, standing, fingerprint(key) % ADDRESS_SLOTS)

    def _standing(self, key: str) -> Standing:
        address, _, prefix = key.partition("/")
        first = number_of(address)
        if first is None:  # a Unix socket or a host name: someone else is the client
            return "front"
        if self._addresses.special.meets(first, first | _HOST_BITS if prefix else first):
            return self._addresses.standing(key)
        return "public"

    def refresh_standings(self) -> None:
        if self._version != self._addresses.version:
            self._version = self._addresses.version
            for client in (*self.young.values(), *self._old.values()):
                client.standing = self._standing(client.key)
