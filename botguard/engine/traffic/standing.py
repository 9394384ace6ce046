"""Addresses with a special standing: allowed, local, the host's own, or a proxy for others."""

from collections.abc import Iterable, Mapping
from ipaddress import ip_network
from itertools import chain
from typing import Any, Literal

from botguard.model.addresses import LOOPBACK, PRIVATE, NetworkSet
from botguard.model.cdns import CDN_RANGES
from botguard.settings.policy import Clients

# "front" is a proxy or CDN: no rule may name its address, but crawlers behind it are still judged.
Standing = Literal["public", "allowed", "local", "front"]

MAX_FRONTS = 64
MAX_OWN = 256


class Addresses:
    def __init__(self, clients: Clients) -> None:
        self._configured = clients.allow
        self.trusted = NetworkSet(clients.trusted_proxies)
        self.allowed_by_command: tuple[str, ...] = ()
        self.own: tuple[str, ...] = ()
        self.fronts: tuple[str, ...] = ()
        self._cdns = {name: NetworkSet(ranges) for name, ranges in CDN_RANGES.items()}
        self.version = 0
        self._rebuild()

    def _rebuild(self) -> None:
        self._allowed = NetworkSet((*self._configured, *self.allowed_by_command))
        self._local = NetworkSet((*LOOPBACK, *PRIVATE, *self.own))
        cdns = chain.from_iterable(ranges.networks for ranges in self._cdns.values())
        self._fronts = NetworkSet((*self.trusted.networks, *self.fronts, *cdns))
        self.special = NetworkSet(
            (*self._allowed.networks, *self._local.networks, *self._fronts.networks)
        )
        self.version += 1

    def allow(self, networks: Iterable[str]) -> None:
        if (ordered := tuple(sorted(networks))) != self.allowed_by_command:
            self.allowed_by_command = ordered
            self._rebuild()

    def add_own(self, addresses: Iterable[str]) -> None:
        if new := [address for address in addresses if address not in self.own]:
            self.own = (*self.own, *new)[-MAX_OWN:]
            self._rebuild()

    def add_fronts(self, clients: Iterable[str]) -> None:
        self.fronts = tuple(dict.fromkeys((*self.fronts, *clients)))[-MAX_FRONTS:]
        self._rebuild()

    def add_cdns(self, ranges: Mapping[str, tuple[str, ...]]) -> None:
        for name, networks in ranges.items():
            self._cdns[name] = NetworkSet(sorted({*CDN_RANGES.get(name, ()), *networks}))
        self._rebuild()

    def standing(self, network: str) -> Standing:
        """Of an address or network. One special address gives a whole network its standing."""
        if self._allowed.overlaps(network):
            return "allowed"
        if self._fronts.overlaps(network):
            return "front"
        return "local" if self._local.overlaps(network) else "public"

    def allows_all(self, network: str) -> bool:
        ends = ip_network(network)
        return str(ends[0]) in self._allowed and str(ends[-1]) in self._allowed

    def has_local(self, network: str) -> bool:
        return self._local.overlaps(network)

    def has_fronts(self, network: str) -> bool:
        return self._fronts.overlaps(network)

    def cdn_of(self, network: str) -> tuple[str, tuple[str, ...]] | None:
        """The CDN that an address belongs to, with all of its ranges."""
        for name, ranges in self._cdns.items():
            if ranges.overlaps(network):
                return name, ranges.networks
        return None

    def dump(self) -> dict[str, Any]:
        return {"fronts": self.fronts, "own": self.own}

    def load(self, record: dict[str, Any]) -> None:
        self.fronts, self.own = tuple(record["fronts"]), tuple(record["own"])
        self._rebuild()
