"""Adds up blocks of requests, a column at a time."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import tzinfo
from itertools import compress, groupby

from botguard.analysis.crawlers import BotNames, CrawlerTallies
from botguard.analysis.heavy import HeavyTable
from botguard.analysis.paths import PagePatterns
from botguard.logs.columns import Columns
from botguard.model.addresses import NetworkSet, client_of, network_of, real_address
from botguard.model.bots import Directory
from botguard.report.history import History, Load, LogFile
from botguard.report.periods import local_hour
from botguard.settings.schema import Settings

_QUARTER_HOUR = 900.0  # every zone's offset is a multiple of it


class _LocalHours(dict[float, int]):
    def __init__(self, zone: tzinfo) -> None:
        self._zone = zone

    def __missing__(self, quarter: float) -> int:
        self[quarter] = hour = local_hour(quarter * _QUARTER_HOUR, self._zone)
        return hour

    def of(self, times: list[float], first: float, last: float) -> list[int]:
        if last - first < 3600 and self[first // _QUARTER_HOUR] == self[last // _QUARTER_HOUR]:
            return [self[first // _QUARTER_HOUR]] * len(times)
        return [self[time // _QUARTER_HOUR] for time in times]


class Tally:
    def __init__(
        self,
        directory: Directory,
        settings: Settings,
        zone: tzinfo,
        window: tuple[float, float],
        only_bot: str | None,
    ) -> None:
        self._zone, self._window, self._only_bot = zone, window, only_bot
        self._trusted = NetworkSet(settings.clients.trusted_proxies)
        self._patterns = PagePatterns(settings.pages.assets, settings.pages.not_assets)
        self._names = BotNames(directory, only_bot)
        self._local_hours = _LocalHours(zone)
        self.crawlers = CrawlerTallies(self._names)
        self._hours: defaultdict[int, Load] = defaultdict(Load)
        self._addresses, self._clients, self._networks, self._paths = (
            HeavyTable() for _ in range(4)
        )
        self._statuses: Counter[int] = Counter()
        self._first, self._last = math.inf, -math.inf
        self._timed = False

    def count(self, columns: Columns, total: Load) -> None:
        """Also adds the block's load to `total`."""
        columns, names = self._wanted(columns)
        if not (times := columns.times):
            return
        first, last = min(times), max(times)
        self._first, self._last = min(self._first, first), max(self._last, last)
        hours = self._local_hours.of(times, first, last)
        addresses = self._client_addresses(columns)
        pages = list(map(self._patterns.__getitem__, columns.targets()))
        sizes = columns.numbers("size")
        seconds = [0.0] * len(times)

        self._addresses.count(zip(addresses, pages, sizes, names, strict=True))
        self._paths.count(compress(zip(pages, pages, sizes, names, strict=True), pages))
        if any(timings := columns.seconds()):
            self._timed = True
            seconds = [timing or 0.0 for timing in timings]
            self._addresses.add_seconds(addresses, seconds)
            self._paths.add_seconds(pages, seconds)
        self.crawlers.count(names, zip(times, hours, addresses, pages, sizes, seconds, strict=True))
        self._count_hours(hours, pages, sizes, seconds, total)
        if self._only_bot:
            self._statuses.update(columns.numbers("status"))
        self._paths.prune_if_full()
        if self._addresses.full:
            self._group_addresses()

    def history(self, files: list[LogFile], unparsed_example: str) -> History:
        self._group_addresses()
        crawlers, load = self.crawlers.heaviest_first(), Load()
        for file in files:
            load.add(file.load)
        return History(
            zone=self._zone,
            only_bot=crawlers[0].bot.name if self._only_bot and crawlers else self._only_bot,
            files=files,
            unparsed_example=unparsed_example,
            load=load,
            timed=self._timed,
            first_seen=self._first if load.requests else None,
            last_seen=self._last if load.requests else None,
            hours=dict(sorted(self._hours.items())),
            crawlers=crawlers,
            clients=self._clients.heaviest(),
            networks=self._networks.heaviest(),
            paths=self._paths.heaviest(),
            statuses=dict(sorted(self._statuses.items())),
        )

    def _wanted(self, columns: Columns) -> tuple[Columns, list[str]]:
        """The requests that were asked for, and the name of each one's bot."""
        since, until = self._window
        if since > -math.inf or until < math.inf:
            columns = columns.where([since <= time < until for time in columns.times])
        names = list(map(self._names.__getitem__, columns.text("agent")))
        if self._only_bot:
            return columns.where(names), list(filter(None, names))
        return columns, names

    def _client_addresses(self, columns: Columns) -> Sequence[str]:
        addresses = columns.addresses()
        if not self._trusted:
            return addresses
        pairs = zip(addresses, columns.text("forwarded"), strict=True)
        return [real_address(peer, hops, self._trusted) if hops else peer for peer, hops in pairs]

    def _count_hours(
        self,
        hours: list[int],
        pages: list[str],
        sizes: list[int],
        seconds: list[float],
        total: Load,
    ) -> None:
        end = 0
        for hour, run in groupby(hours):
            start, end = end, end + len(list(run))
            requests, assets = end - start, pages[start:end].count("")
            load = Load(requests, requests - assets, sum(sizes[start:end]), sum(seconds[start:end]))
            self._hours[hour].add(load)
            total.add(load)

    def _group_addresses(self) -> None:
        """An address is counted as logged, and read as a number only once in a while."""
        entries = self._addresses.entries
        while entries:
            address, entry = entries.popitem()
            if address:
                self._clients.absorb(client_of(address) or address, entry)
            if network := network_of(address):
                self._networks.absorb(network, entry)
        self._clients.prune_if_full()
        self._networks.prune_if_full()
