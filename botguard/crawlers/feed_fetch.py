"""Downloads and checks lists of address ranges.

It runs as a child of the daemon, which would never get back the memory that AWS's list takes.
Arguments are URLs, and each gets one line of JSON: `{"url", "networks"}` or `{"url", "error"}`.
"""

import json
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from http.client import HTTPException
from ipaddress import IPv4Network, IPv6Network, collapse_addresses, ip_network
from typing import Any, NoReturn
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from botguard.model.addresses import LOOPBACK, PRIVATE, NetworkSet
from botguard.model.rules import MAX_NETWORKS
from botguard.model.text import printable

MAX_BYTES = 8_000_000
# An IPv4 /8 and an IPv6 /24. All of Cloudflare is under a tenth of each.
MAX_IPV4_ADDRESSES = 2 ** (32 - 8)
MAX_IPV6_ADDRESSES = 2 ** (128 - 24)

_SOCKET_SECONDS = 8
_LOCAL = NetworkSet((*LOOPBACK, *PRIVATE))
_RANGE_KEYS = {
    *("ipv4Prefix", "ipv6Prefix"),  # Google's shape, which most crawlers copy
    *("ip_prefix", "ipv6_prefix"),  # AWS
    *("ipv4_cidrs", "ipv6_cidrs"),  # Cloudflare
    *("addresses", "ipv6_addresses"),  # Fastly
    "ip_address",  # Ahrefs
}


class _TooSlowError(Exception):
    """Not an OSError, which the socket module would take as its cue to try the next address."""


class _SafeRedirects(HTTPRedirectHandler):
    def redirect_request(self, req: Request, *arguments: Any) -> Request | None:
        target = urlsplit(arguments[-1])
        if target.scheme != "https" and target[:2] != urlsplit(req.full_url)[:2]:
            raise ValueError("it redirects to an address without HTTPS")
        return super().redirect_request(req, *arguments)


def download(url: str) -> bytes:
    request = Request(url, headers={"User-Agent": "botguard"})
    with build_opener(_SafeRedirects).open(request, timeout=_SOCKET_SECONDS) as response:
        body: bytes = response.read(MAX_BYTES + 1)
        if len(body) > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES // 10**6} MB")
        if response.length:
            raise ValueError("it was cut short")
    return body


def networks_in(body: bytes) -> list[str]:
    """From JSON, or from text with a network at the start of each line. ValueError if unsound."""
    text = body.decode("utf-8-sig").strip()
    if text.startswith(("{", "[")):
        entries = _entries(json.loads(text), wanted=False)
    else:
        entries = (line.partition(",")[0] for line in text.splitlines())
    found: list[IPv4Network | IPv6Network] = []
    for entry in entries:
        with suppress(ValueError):
            found.append(ip_network(entry.strip(), strict=False))
    ipv4 = _collapsed((n for n in found if isinstance(n, IPv4Network)), MAX_IPV4_ADDRESSES)
    ipv6 = _collapsed((n for n in found if isinstance(n, IPv6Network)), MAX_IPV6_ADDRESSES)
    if not ipv4 + ipv6:
        raise ValueError("it holds no public address range")
    if len(ipv4 + ipv6) > MAX_NETWORKS:
        raise ValueError(f"it holds more than {MAX_NETWORKS:,} ranges")
    return ipv4 + ipv6


def _entries(node: object, wanted: bool) -> Iterator[str]:
    if isinstance(node, str) and wanted:
        yield node
    elif isinstance(node, list):
        for item in node:
            yield from _entries(item, wanted)
    # AWS lists all its services together, and anyone can rent an address in EC2's ranges.
    elif isinstance(node, dict) and str(node.get("service", "CLOUDFRONT")).startswith("CLOUDFRONT"):
        for key, value in node.items():
            yield from _entries(value, key in _RANGE_KEYS)


def _collapsed(networks: Iterable[Any], most_addresses: int) -> list[str]:
    merged = list(collapse_addresses(n for n in networks if "%" not in str(n)))
    if sum(network.num_addresses for network in merged) > most_addresses:
        raise ValueError("it claims more of the internet than any one operator has")
    # IPv6 ranges in ::/8 could cover IPv4 in its mapped form, and so evade the limit above.
    return [
        str(network)
        for network in merged
        if not _LOCAL.overlaps(str(network))
        and int(network.network_address) >> (network.max_prefixlen - 8)
    ]


def _give_up(*_: object) -> NoReturn:
    raise _TooSlowError("it took too long")


def main(seconds_each: float, urls: list[str]) -> None:
    # An alarm, because a socket's timeout starts afresh with every byte that trickles in.
    signal.signal(signal.SIGALRM, _give_up)
    for url in urls:
        result: dict[str, object] = {"url": url}
        try:
            signal.setitimer(signal.ITIMER_REAL, seconds_each)
            result["networks"] = networks_in(download(url))
        except (OSError, HTTPException, ValueError, RecursionError, _TooSlowError) as error:
            result["error"] = printable(str(error) or type(error).__name__, 100)
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]), sys.argv[2:])
