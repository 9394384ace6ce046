"""Addresses, and the clients and networks that rules name."""

from bisect import bisect_right
from collections.abc import Iterable
from ipaddress import ip_network
from itertools import chain
from socket import AF_INET, AF_INET6, inet_ntop, inet_pton
from typing import Literal

_IPV4_MAPPED = 0xFFFF << 32
_MAPPED_PREFIX = _IPV4_MAPPED.to_bytes(16)[:12]

LOOPBACK = ("127.0.0.0/8", "::1/128")
# Not `ipaddress`'s is_private, which takes in the documentation and benchmarking ranges.
PRIVATE = (
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "169.254.0.0/16",
    "fc00::/7",
    "fe80::/10",
)
LOCAL = (*LOOPBACK, *PRIVATE)


def number_of(address: str) -> int | None:
    """The address as an integer, IPv4 in its IPv6-mapped place; None if it is not an address."""
    try:
        if ":" in address:
            return int.from_bytes(inet_pton(AF_INET6, address))
        return _IPV4_MAPPED | int.from_bytes(inet_pton(AF_INET, address))
    except (OSError, ValueError):
        return None


def _prefix(address: str, ipv4_bytes: int, ipv6_bytes: int) -> str | None:
    try:
        packed = inet_pton(AF_INET6 if ":" in address else AF_INET, address)
    except (OSError, ValueError):
        return None
    if len(packed) == 16 and not packed.startswith(_MAPPED_PREFIX):
        first = packed[:ipv6_bytes].ljust(16, b"\0")
        return f"{inet_ntop(AF_INET6, first)}/{8 * ipv6_bytes}"
    text = inet_ntop(AF_INET, packed[-4:][:ipv4_bytes].ljust(4, b"\0"))
    return text if ipv4_bytes == 4 else f"{text}/{8 * ipv4_bytes}"


def client_of(address: str) -> str | None:
    """The IPv4 address itself, or the IPv6 /64, which one subscriber usually holds whole."""
    return _prefix(address, 4, 8)


def network_of(address: str) -> str | None:
    """The /24 or /48 around an address or a client."""
    return _prefix(address.partition("/")[0], 3, 6)


def span_of(network: str) -> tuple[int, int]:
    parsed = ip_network(network, strict=False)
    first = int(parsed.network_address) | (_IPV4_MAPPED if parsed.version == 4 else 0)
    return first, first + parsed.num_addresses - 1


class NetworkSet:
    """Addresses and CIDR networks of both families, searched by bisection."""

    def __init__(self, networks: Iterable[str] = ()) -> None:
        self.networks = tuple(networks)
        self._firsts: list[int] = []
        self._lasts: list[int] = []
        for first, last in sorted(map(span_of, self.networks)):
            if self._lasts and first <= self._lasts[-1]:
                self._lasts[-1] = max(self._lasts[-1], last)
            else:
                self._firsts.append(first)
                self._lasts.append(last)

    def __bool__(self) -> bool:
        return bool(self._firsts)

    def __contains__(self, address: str) -> bool:
        number = number_of(address)
        return number is not None and self.meets(number, number)

    def overlaps(self, network: str) -> bool:
        return self.meets(*span_of(network))

    def meets(self, first: int, last: int) -> bool:
        """Whether any address numbered `first` to `last` is in the set."""
        index = bisect_right(self._firsts, last) - 1
        return index >= 0 and self._lasts[index] >= first


# No rule may name a proxy's address, but the crawlers behind it are still judged.
AddressClass = Literal["public", "allowed", "proxy", "local"]


class AddressClasses:
    """The addresses that automatic rules treat specially. Every other one is public."""

    def __init__(self, allowed: Iterable[str], proxies: Iterable[str], own: Iterable[str]) -> None:
        # An address in two of these has the class of the first.
        self.networks: dict[AddressClass, NetworkSet] = {
            "allowed": NetworkSet(allowed),
            "proxy": NetworkSet(proxies),
            "local": NetworkSet((*LOCAL, *own)),
        }
        self.special = NetworkSet(chain.from_iterable(n.networks for n in self.networks.values()))

    def of(self, network: str) -> AddressClass:
        """Of an address or a network, which one special address in it gives its class."""
        address, _, prefix = network.partition("/")
        number = number_of(address)
        if number is None:  # a Unix socket or a host name: someone else is the client
            return "proxy"
        first, last = span_of(network) if prefix not in ("", "64") else (number, number)
        if prefix == "64":  # by far the commonest, and `span_of` is slow
            last |= 2**64 - 1
        if not self.special.meets(first, last):
            return "public"
        return next(name for name, found in self.networks.items() if found.meets(first, last))


def real_address(peer: str, forwarded: str, trusted: NetworkSet) -> str:
    """The client behind trusted proxies, found as nginx's `geo` does with `proxy_recursive`.

    The walk goes from the right and stops at the first stranger, since anything to the left of
    that is the stranger's own invention.
    """
    address = peer
    for hop in reversed(forwarded.replace(",", " ").split()):
        if address not in trusted:
            break
        # nginx accepts a port, which some load balancers append.
        if hop.startswith("["):
            hop = hop[1:].partition("]")[0]
        elif hop.count(":") == 1:
            hop = hop.partition(":")[0]
        if number_of(hop) is None:
            break
        address = hop
    return address
