"""Servers that nginx reaches by proxying to itself, where a request has been seen already."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from botguard.model.addresses import LOOPBACK, NetworkSet
from botguard.model.patterns import literal
from botguard.nginx.site import Server, Site
from botguard.nginx.syntax import regex_map

_PUBLIC_PORTS = {"80", "443"}
_LOOPBACK = NetworkSet(LOOPBACK)


class Endpoint(NamedTuple):
    host: str  # or the path of a Unix socket; empty for every address
    port: str  # as $server_port has it, so empty for a socket

    @property
    def is_local(self) -> bool:
        return bool(re.match(r"localhost$|127\.|\[::1]$|unix:", self.host))


class Hop(NamedTuple):
    port: str
    server: Server
    outer: Server  # that passes it requests
    by_loopback: bool


def hops_after(site: Site, has_met: Callable[[Server], bool]) -> list[Hop]:
    """Those that are reached only through servers of which `has_met` holds."""
    servers = site.servers
    hops = [
        Hop(port, inner, outer, target.is_local)
        for outer in servers
        for target in _targets(site, outer)
        for port, inner in _behind(outer, target, servers)
    ]
    unmet = {(hop.port, hop.server.name) for hop in hops if not has_met(hop.outer)}
    return [hop for hop in hops if (hop.port, hop.server.name) not in unmet]


def second_hops(site: Site) -> set[tuple[str, str]]:
    """Where a request has met the rules, each as its $server_port and $server_name."""
    return {(hop.port, hop.server.name) for hop in hops_after(site, lambda outer: outer.guarded)}


def takes_only(server: Server, ports: Collection[str]) -> bool:
    return all(at.port in ports for at in _listens(server))


def shows_loopback(site: Site, hop: Hop) -> bool:
    """Whether its lines have nginx's own address, which realip may replace with the client's."""
    around = site.http.children("set_real_ip_from") if site.http else []
    for line in hop.server.directive.children("set_real_ip_from") or around:
        for source in line.args:
            with suppress(ValueError):  # a host name
                if source in ("unix:", "localhost") or _LOOPBACK.overlaps(source):
                    return False
    return hop.by_loopback


def peer_variable(site: Site) -> str:
    """The address at the other end of the connection."""
    return "$realip_remote_addr" if site.real_ip.sources else "$remote_addr"


def hop_map(variable: str, hops: Iterable[tuple[str, str]], peer: str) -> str:
    """Only what comes from the host itself: the port may be open to the world as well."""
    local = r"(?:(?:::ffff:)?127\.|::1 |unix:|(\S+) \1\z)"
    entries = ((f"~*^{port} {literal(name)} {local}", " allow") for port, name in sorted(hops))
    return regex_map(f"$server_port $server_name {peer} $server_addr", variable, entries)


def _behind(outer: Server, target: Endpoint, servers: list[Server]) -> list[tuple[str, Server]]:
    others = [(at, server) for server in servers if server is not outer for at in _listens(server)]
    found = [(at, server) for at, server in others if _reaches(target, at)]
    if not found and target.is_local:
        # A cache such as Varnish is between. It passes requests to the same site on another port.
        taken = _PUBLIC_PORTS | {at.port for at in _listens(outer)}
        names = set(outer.names)
        found = [(at, s) for at, s in others if at.port not in taken and names & set(s.names)]
    same_site = [(at, server) for at, server in found if set(outer.names) & set(server.names)]
    # Another site on a public port may get visitors from a local proxy that is not nginx.
    private = [(at, server) for at, server in found if at.is_local or at.port not in _PUBLIC_PORTS]
    return [(at.port, server) for at, server in same_site or private]


def _reaches(target: Endpoint, listening: Endpoint) -> bool:
    if target.port != listening.port:
        return False
    either_name = {target.host, listening.host} in (
        {"localhost", "127.0.0.1"},
        {"localhost", "[::1]"},
    )
    return either_name or target.host == listening.host or (target.is_local and not listening.host)


def _listens(server: Server) -> list[Endpoint]:
    given = [each.args[0] for each in server.directive.children("listen") if each.args]
    return [_endpoint(address, "80") for address in given or ["80"]]


def _targets(site: Site, server: Server) -> Iterator[Endpoint]:
    for each in server.directive.descendants():
        url = re.match(r"(https?)://(unix:[^:]+|[^/$]+)", "".join(each.args[:1]))
        if each.name != "proxy_pass" or not url:
            continue
        upstreams = [block for block in site.find("upstream") if block.args == (url[2],)]
        members = [member for block in upstreams for member in block.children("server")]
        yield from (_endpoint(member.args[0], "80") for member in members if member.args)
        if not upstreams:
            yield _endpoint(url[2], "443" if url[1] == "https" else "80")


def _endpoint(address: str, usual_port: str) -> Endpoint:
    if address.startswith("unix:"):
        return Endpoint(address, "")
    host, _, port = address.rpartition(":")
    if not port.isdigit():
        host, port = address, usual_port
    return Endpoint("" if host in ("*", "0.0.0.0", "[::]") else host, port)
