"""Forward-confirmed reverse DNS.

It runs as a child of the daemon, which so never holds dnspython. Each line of input is
`[address, suffixes]` in JSON, and gets a verdict on one line. It ends when the questions stop.
"""

import json
import select
import sys
import time
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address

import dns.exception
import dns.name
import dns.nameserver
import dns.resolver
import dns.reversename

from botguard.model.bots import Verdict

_MOST_NAMES = 3  # whoever holds an address chooses its names, and how many
# Where a missing record proves nothing, because the real crawler lacks it too.
_NO_FORWARD_RECORDS = {".baidu.com", ".baidu.jp"}
_NO_IPV6_NAMES = {".crawl.commoncrawl.org"}
_FORMER_NAMES = {".crawl.amazonbot.amazon"}  # the operator has moved on to a list of addresses


def make_resolver(servers: Sequence[tuple[str, int]]) -> dns.resolver.Resolver:
    resolver = dns.resolver.Resolver(configure=not servers)
    if servers:
        resolver.nameservers = [dns.nameserver.Do53Nameserver(*server) for server in servers]
    return resolver


def judge(
    resolver: dns.resolver.Resolver, address: str, suffixes: Sequence[str], seconds: float
) -> Verdict:
    """`spoofed` needs a definite answer. A timeout, SERVFAIL or REFUSED is `unknown`."""
    deadline = time.monotonic() + seconds

    def records(name: dns.name.Name, kind: str) -> list[str]:
        try:
            answer = resolver.resolve(name, kind, lifetime=deadline - time.monotonic())
        except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer):
            return []
        return [record.to_text() for record in answer]

    try:
        claimed = _plain(address)
        names = records(dns.reversename.from_address(str(claimed)), "PTR")
        if not names and claimed.version == 6 and _NO_IPV6_NAMES.intersection(suffixes):
            return "unknown"
        # Compared label by label: as text, `x\.googlebot.com` would end in `.googlebot.com`.
        domains = [dns.name.from_text(suffix.lstrip(".")) for suffix in suffixes]
        operators = [n for n in map(dns.name.from_text, names) if any(map(n.is_subdomain, domains))]
        for name in operators[:_MOST_NAMES]:
            found = records(name, "A" if claimed.version == 4 else "AAAA")
            if claimed in map(ip_address, found):
                return "verified"
            if not found and _NO_FORWARD_RECORDS.intersection(suffixes):
                return "unknown"
    except (dns.exception.DNSException, OSError, ValueError):
        return "unknown"
    return "unknown" if _FORMER_NAMES.intersection(suffixes) else "spoofed"


def _plain(address: str) -> IPv4Address | IPv6Address:
    parsed = ip_address(address)
    return (parsed.ipv4_mapped or parsed) if isinstance(parsed, IPv6Address) else parsed


def main(servers: list[tuple[str, int]], seconds_each: float, linger: float) -> None:
    resolver = make_resolver(servers)
    while select.select([sys.stdin], [], [], linger)[0] and (line := sys.stdin.readline()):
        address, suffixes = json.loads(line)
        print(judge(resolver, address, suffixes, seconds_each), flush=True)


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
