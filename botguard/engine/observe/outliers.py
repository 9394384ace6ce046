"""Single addresses that use a crawler's name, and are far heavier than the crawler's others."""

from botguard.engine import tuning
from botguard.engine.observe.accounts import Account
from botguard.engine.observe.claims import has_many_owners
from botguard.engine.observe.ledger import Ledger
from botguard.engine.observe.profile import is_valued
from botguard.model.addresses import network_of
from botguard.model.bots import SEARCH_HOMES


def detach_outliers(ledger: Ledger, crawler: Account, end: int) -> bool:
    """From now on they are judged as clients, unless verified. Returns whether there were any."""
    if crawler.bot is None or crawler.source.kind != "crawler":
        return False
    addresses, valued = ledger.addresses_of(crawler.source), is_valued(crawler)
    if has_many_owners(crawler.bot):  # the real ones are often one address too
        outliers = [address for address in addresses if _scrapes(address, end)]
    else:
        outliers = _far_heavier(addresses, crawler.distinct, valued, end)
    outliers = [
        address
        for address in outliers
        if not address.day(end).verified
        and not (crawler.bot.protected and SEARCH_HOMES.overlaps(address.source.key))
        and (not valued or _per_minute(address, end) >= tuning.SCRAPING_PER_MINUTE)
    ]
    for address in outliers:
        ledger.detach(address)
    return bool(outliers)


def _far_heavier(heavy: list[Account], addresses: int, valued: bool, end: int) -> list[Account]:
    if all(address.total_pages < tuning.OUTLIER_PAGES for address in heavy):
        return []
    # By the hour as well as the day, or a newcomer would hide behind a steady crawler's total.
    for usages in ({a: a.usage(end, 60) for a in heavy}, {a: a.day(end) for a in heavy}):
        ranked = sorted(heavy, key=lambda address: -usages[address].pages)
        pages = [*(usages[address].pages for address in ranked), 0]
        for count in range(1, min(tuning.MOST_OUTLIERS, len(ranked)) + 1):
            # With no other address to compare, the crawler's own limit serves, if it has one.
            comparable = addresses > count or (valued and count == 1)
            # A real search engine can do most of its work from two or three neighbours.
            networks = {network_of(address.source.key) for address in ranked[:count]}
            comparable &= not valued or len(networks) == count
            least = max(tuning.OUTLIER_PAGES, tuning.OUTLIER_FACTOR * pages[count])
            if comparable and pages[count - 1] >= least:
                return ranked[:count]
    return []


def _per_minute(client: Account, end: int) -> float:
    return client.usage(end, 10).pages / 10


def _scrapes(client: Account, end: int) -> bool:
    flooding = _per_minute(client, end) >= tuning.FLOODING_PER_MINUTE
    return flooding or client.distinct >= tuning.SCRAPING_TARGETS
