"""Whether botguard and nginx see each client's own address, and nobody can forge one."""

import re
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_network

from botguard.engine.hindsight import Hindsight
from botguard.install.doctor.finding import Finding, ok
from botguard.install.doctor.logs import Tail
from botguard.logs.parser import Parsed
from botguard.model.addresses import PRIVATE, NetworkSet, real_address
from botguard.model.bots import Directory
from botguard.model.cdns import FORWARD_AGENTS, HIDDEN_AGENT
from botguard.model.events import PublishedRanges
from botguard.model.requests import Request
from botguard.nginx.instance import Instance
from botguard.settings.schema import Settings

_WIDEST_PREFIX = 7  # fc00::/7
_BALANCER, _PRIVATE = re.compile(r"ELB-HealthChecker|GoogleHC|Envoy/HC").match, NetworkSet(PRIVATE)


def check_proxy(
    settings: Settings,
    tails: list[Tail],
    nginx: Instance | None,
    directory: Directory,
    ranges: PublishedRanges,
) -> Iterator[Finding]:
    findings = [*_trust(settings, nginx)]
    trusted = NetworkSet(settings.clients.trusted_proxies)
    logs = [(path, each.requests) for path, each in tails if isinstance(each, Parsed)]
    for path, requests in logs:
        seen = [r._replace(address=real_address(r.address, r.forwarded, trusted)) for r in requests]
        findings += _hidden(path, seen, Hindsight(settings, directory, cdns=ranges.cdns))
    yield from findings
    if not findings and any(requests for _, requests in logs):
        yield ok("The logs show clients' own addresses.")
    if not settings.nginx.pass_secret_file and (sign := _balancer(settings, nginx, logs)):
        yield Finding(
            "warning",
            f"There seems to be a load balancer: {sign}. If it has other hosts, a visitor who has "
            "passed the gate on one meets it again on the next.",
            "Set nginx.pass_secret_file to a file with the same secret on every host.",
        )


def _balancer(
    settings: Settings, nginx: Instance | None, logs: list[tuple[str, list[Request]]]
) -> str:
    """What shows one. A proxy on loopback serves this host alone."""
    for path, requests in logs:
        if checker := next(filter(None, (_BALANCER(each.agent) for each in requests)), None):
            return f"{checker[0]} is in {path}"
        if any(each.forwarded and each.address in _PRIVATE for each in requests):
            return f"a private address forwards requests in {path}"
    for network in (
        *settings.clients.trusted_proxies,
        *(nginx.site.real_ip.sources if nginx else ()),
    ):
        with suppress(ValueError):  # nginx also takes host names and unix:
            if _PRIVATE.overlaps(network):
                return f"{network} is trusted as a proxy"
    return ""


def _trust(settings: Settings, nginx: Instance | None) -> Iterator[Finding]:
    believed = {"clients.trusted_proxies": settings.clients.trusted_proxies}
    if nginx:
        believed["nginx's set_real_ip_from"] = nginx.site.real_ip.sources
        for directive in nginx.site.real_ip.too_late[:1]:
            yield Finding(
                "failed",
                f"{directive.name} at {directive.place} is inside a location, so the log shows "
                "the client but botguard's rules see the proxy.",
                "Move it up to the server or http block.",
            )
    for where, networks in believed.items():
        for network in filter(_takes_in_strangers, networks):
            yield Finding(
                "warning",
                f"{where} has {network}, so whoever can reach nginx can forge an address.",
                "List only your proxies' networks.",
            )


def _takes_in_strangers(network: str) -> bool:
    with suppress(ValueError):  # nginx also takes host names and unix:
        return ip_network(network, strict=False).prefixlen < _WIDEST_PREFIX
    return False


def _hidden(path: str, requests: list[Request], hindsight: Hindsight) -> Iterator[Finding]:
    hiding, share = hindsight.proxies([hindsight.piece(request, 0, 0) for request in requests])
    if share:
        yield Finding(
            "failed",
            f'{share:.0%} of {path} has "{HIDDEN_AGENT}" in place of the user agent, so crawlers '
            "cannot be told from people.",
            FORWARD_AGENTS,
        )
    if hiding:
        yield Finding(
            "warning",
            f"{hiding.share:.0%} of {path} shows {hiding.name} in place of the client, so no rule "
            "can name an address.",
            "\n  ".join(hiding.remedy()),
        )
