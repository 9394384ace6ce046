"""Each site's totals. A site is a server block's name, or failing that the host that was logged."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress

from botguard.analysis.heavy import HeavyTable
from botguard.analysis.weights import load_of
from botguard.logs.sites import SiteOf
from botguard.report.analysis import Site

MAX_SITES = 200  # a client can send any host
OTHERS = "(other or unknown)"


def site_name(host: str) -> str:
    name = host[:255].strip().lower()
    return (name if name.endswith("]") else name.rsplit(":", 1)[0]).removesuffix(".")


def or_as_logged(site_of: SiteOf) -> SiteOf:
    """A report may show what no rule could trust, since the logs may be another host's."""
    return lambda server_name, host: site_of(server_name, host) or site_name(host or server_name)


class SiteTallies:
    def __init__(self) -> None:
        self._table = HeavyTable()
        self._bots: Counter[tuple[str, str]] = Counter()  # requests, by site and bot

    def add(self, sites: Sequence[str], weights: Sequence[int], bots: Sequence[str]) -> None:
        if not any(sites):
            return
        self._table.add(sites, weights)
        self._bots.update(compress(zip(sites, bots, strict=True), bots))
        if len(self._table.weights) > 2 * MAX_SITES:
            self._prune()

    def heaviest_first(self, total: int, bots: Counter[str]) -> list[Site]:
        """The last row is whatever the others leave of the total weight, and of the bots."""
        self._prune()
        heaviest = self._table.heaviest(count=MAX_SITES)
        sites = {row.name: Site(row.name, row.load, Counter(), row.at_least) for row in heaviest}
        for (name, bot), count in self._bots.items():
            sites[name].bots[bot] = count
        rest = total - sum(self._table.weights.values())
        if sites and rest:
            left = bots - sum((site.bots for site in sites.values()), Counter())
            sites[OTHERS] = Site(OTHERS, load_of(rest), left, False)
        return list(sites.values())

    def _prune(self) -> None:
        self._table.weights.pop("", None)
        self._table.keep(MAX_SITES)
        kept = self._table.weights
        self._bots = Counter({key: n for key, n in self._bots.items() if key[0] in kept})
