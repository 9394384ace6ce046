"""The few pieces of nginx's syntax that the rules are written in."""

import re
from collections.abc import Iterable, Mapping
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import TypeVar

from botguard.model.errors import BotguardError

Cidr = IPv4Network | IPv6Network
_T = TypeVar("_T")

LONGEST_REGEX = 3600  # a token may hold 4 kB
MAX_OVERLAPS = 200_000  # of one network with a rule or a list that has a network around it

_IPV4_MAPPED = IPv6Network("::ffff:0:0/96")
_BROADCAST = IPv4Network("255.255.255.255")  # no client has it, and nginx reads it as an error


def quoted(text: str) -> str:
    """One token that nginx reads back as exactly this text."""
    # nginx drops a backslash only before these characters, so other regex escapes stay readable.
    return '"' + re.sub(r"""\\(?=["'\\trn]|\Z)|["]""", r"\\\g<0>", text) + '"'


def variables(text: str) -> set[str]:
    """The names of those that it uses."""
    return set(re.findall(r"\$\{?(\w+)", text.lower()))


def block(heading: str, lines: Iterable[str]) -> str:
    return "\n".join((f"{heading} {{", *(f"    {line}" for line in lines), "}"))


def constant(variable: str, value: str) -> str:
    return f'map "" {variable} {{ default "{value}"; }}'


def regex_map(
    subject: str, variable: str, entries: Iterable[tuple[str, str]], default: str = ""
) -> str:
    """A map. An exact key wins, and then the first to match of those that start with `~`."""
    lines = [f'{quoted(key)} "{value}";' for key, value in entries]
    if default:
        lines.append(f'default "{default}";')
    return block(f'map "{subject}" {variable}', lines)


def cidr(text: str) -> Cidr:
    """The network as nginx matches it: an IPv4-mapped client is looked up as IPv4."""
    network = ip_network(text, strict=False)
    first = int(network.network_address)
    if isinstance(network, IPv4Network):
        return network
    if network.subnet_of(_IPV4_MAPPED):
        return IPv4Network((first & 0xFFFFFFFF, network.prefixlen - 96))
    return IPv6Network((first, network.prefixlen))  # without any %zone, which may hold any text


def in_order(networks: Iterable[Cidr]) -> list[Cidr]:
    """By address, each network just before the ones inside it."""
    readable = set(networks) - {_BROADCAST}
    return sorted(readable, key=lambda n: (n.version, int(n.network_address), n.prefixlen))


def enclosing(pairs: Iterable[tuple[Cidr, _T]]) -> dict[Cidr, set[_T]]:
    """Each network's values, with those of the networks around it: geo finds only the narrowest."""
    values: dict[Cidr, set[_T]] = {}
    for network, value in pairs:
        values.setdefault(network, set()).add(value)
    ordered = {network: values[network] for network in in_order(values)}
    around: list[Cidr] = []
    overlaps = 0
    for inner, found in ordered.items():
        while around and inner.network_address not in around[-1]:
            around.pop()
        if around:
            found |= ordered[around[-1]]
            overlaps += len(ordered[around[-1]])
        if overlaps > MAX_OVERLAPS:
            raise BotguardError(f"The rules' networks overlap more than {MAX_OVERLAPS:,} times")
        around.append(inner)
    return ordered


def geo(variable: str, values: Mapping[Cidr, str], proxies: Iterable[str]) -> str:
    lines = [f"proxy {proxy};" for proxy in in_order(map(cidr, proxies))]
    if lines:
        lines.append("proxy_recursive;")
    lines += (f'{network} "{value}";' for network, value in values.items())
    return block(f"geo {variable}", lines)
