"""The few pieces of nginx's syntax that the rules are written in."""

import re
from collections.abc import Iterable, Mapping
from ipaddress import IPv4Network, IPv6Network, ip_network

Cidr = IPv4Network | IPv6Network

_IPV4_MAPPED = IPv6Network("::ffff:0:0/96")
_BROADCAST = IPv4Network("255.255.255.255")  # no client has it, and nginx reads it as an error


def quoted(text: str) -> str:
    """One token that nginx reads back as exactly this text."""
    # nginx drops a backslash only before these characters, so other regex escapes stay readable.
    return '"' + re.sub(r"""\\(?=["'\\trn]|\Z)|["]""", r"\\\g<0>", text) + '"'


def block(heading: str, lines: Iterable[str]) -> str:
    return "\n".join((f"{heading} {{", *(f"    {line}" for line in lines), "}"))


def constant(variable: str, value: str) -> str:
    return f'map "" {variable} {{ default "{value}"; }}'


def regex_map(subject: str, variable: str, entries: Iterable[tuple[str, str]]) -> str:
    """A map whose keys start with `~` or `~*`. The first to match wins; none gives ""."""
    lines = (f'{quoted(key)} "{value}";' for key, value in entries)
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


def labelling_geo(
    variable: str, labelled: Mapping[str, Iterable[str]], proxies: Iterable[str]
) -> str:
    """A geo that gives the labels of all the networks around the client, each after a space.

    geo finds the narrowest network only, so that one carries the labels of the wider ones too.
    """
    labels: dict[Cidr, set[str]] = {}
    for label, networks in labelled.items():
        for network in networks:
            labels.setdefault(cidr(network), set()).add(label)
    lines = [f"proxy {proxy};" for proxy in in_order(map(cidr, proxies))]
    if lines:
        lines.append("proxy_recursive;")
    around: list[Cidr] = []
    for inner in in_order(labels):
        while around and inner.network_address not in around[-1]:
            around.pop()
        if around:
            labels[inner] |= labels[around[-1]]
        around.append(inner)
        lines.append(f'{inner} " {" ".join(sorted(labels[inner]))}";')
    return block(f"geo {variable}", lines)
