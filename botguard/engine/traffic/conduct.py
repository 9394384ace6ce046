"""What a heavy client is, going by how it behaves."""

from typing import Literal

from botguard.engine.traffic.account import Account, Usage
from botguard.engine.traffic.identity import HEAVY_PAGES
from botguard.engine.traffic.ledger import Ledger
from botguard.model.addresses import NetworkSet, network_of

Conduct = Literal["browser", "api", "tool", "script"]

# Categories with no fixed limit. The name is only a claim, so one address can forfeit it.
PROTECTED = ("search", "ai-user", "monitor", "feed")

# Where Google and Bing have crawled from for many years. Only ever a reason to leave one alone.
SEARCH_HOMES = NetworkSet(
    ("66.249.64.0/19", "40.77.167.0/24", "52.167.144.0/24", "157.55.39.0/24", "207.46.13.0/24")
)

_LONE_FACTOR, _LONE_PAGES, _MOST_LONE = 10, 300, 3
_SCRAPING_PER_MINUTE, _FLOODING_PER_MINUTE, _MANY_TARGETS = 30, 300, 60


def conduct(client: Account, usage: Usage) -> Conduct:
    if usage.pages and usage.trusted >= usage.pages / 2:
        return "api"
    if client.app and not client.loads_assets:
        return "tool"
    if client.bot is not None and (client.bot.pattern or not client.loads_assets):
        return "tool" if client.bot.category == "tool" else "script"
    sends_referers = usage.pages and usage.referred + usage.trusted >= usage.pages / 4
    return "browser" if client.loads_assets or client.shared or sends_referers else "script"


def set_lone_addresses_apart(ledger: Ledger, crawler: Account, end: int) -> bool:
    """Judge as clients the unverified addresses that are far heavier than a crawler's others."""
    if crawler.bot is None or crawler.source.kind != "crawler":
        return False
    addresses = ledger.addresses_of(crawler.source)
    category = crawler.bot.category
    if category in ("monitor", "feed"):  # these are often one address, so only conduct tells
        lone = [address for address in addresses if _scrapes(address, end)]
    else:
        lone = _far_heavier(addresses, crawler.distinct, category in PROTECTED, end)
    lone = [address for address in lone if not address.day(end).verified]
    if category == "search":
        lone = [address for address in lone if not SEARCH_HOMES.overlaps(address.source.key)]
    if category in PROTECTED:
        lone = [address for address in lone if _pace(address, end) >= _SCRAPING_PER_MINUTE]
    for address in lone:
        ledger.set_apart(address)
    return bool(lone)


def _far_heavier(heavy: list[Account], addresses: int, protected: bool, end: int) -> list[Account]:
    if all(address.total_pages < _LONE_PAGES for address in heavy):
        return []
    # By the hour as well as the day, or a newcomer would hide behind a steady crawler's total.
    for usages in ({a: a.usage(end, 60) for a in heavy}, {a: a.day(end) for a in heavy}):
        ranked = sorted(heavy, key=lambda address: -usages[address].pages)
        pages = [*(usages[address].pages for address in ranked), 0]
        for count in range(1, min(_MOST_LONE, len(ranked)) + 1):
            # With no other address to compare, the crawler's own limit serves, if it has one.
            comparable = addresses > count or (protected and count == 1)
            # A real search engine can do most of its work from two or three neighbours.
            networks = {network_of(address.source.key) for address in ranked[:count]}
            comparable &= not protected or len(networks) == count
            if comparable and pages[count - 1] >= max(_LONE_PAGES, _LONE_FACTOR * pages[count]):
                return ranked[:count]
    return []


def polls(client: Account, end: int) -> bool:
    """A monitor with a browser's user agent, or a page that refreshes itself."""
    watched = client.total_pages >= HEAVY_PAGES + 10  # its targets count only from its promotion
    return watched and client.distinct <= 3 and _pace(client, end) < _SCRAPING_PER_MINUTE


def _pace(client: Account, end: int) -> float:
    return client.usage(end, 10).pages / 10


def _scrapes(client: Account, end: int) -> bool:
    return client.distinct >= _MANY_TARGETS or _pace(client, end) >= _FLOODING_PER_MINUTE
