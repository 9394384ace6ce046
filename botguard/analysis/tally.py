"""Adds up blocks of requests, a column at a time."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import tzinfo
from itertools import compress, count, groupby
from operator import not_

from botguard.analysis.crawlers import BotNames, CrawlerTallies
from botguard.analysis.heavy import HeavyAddresses, HeavyPaths
from botguard.analysis.obedience import Obedience
from botguard.analysis.pages import Pages, Pattern
from botguard.analysis.sample import Samples
from botguard.analysis.selection import Selection
from botguard.analysis.sites import MAX_SITES, SiteTallies
from botguard.analysis.weights import load_of, weigh
from botguard.engine.hindsight import cut_short
from botguard.logs.columns import Columns
from botguard.logs.sites import SiteOf
from botguard.model.addresses import NetworkSet, real_address
from botguard.model.bots import Directory
from botguard.model.causes import Repeats
from botguard.model.owners import Owners
from botguard.model.patterns import path_matcher
from botguard.model.requests import REFUSALS, REPEATED, Request
from botguard.report.analysis import Analysis, LogFile
from botguard.report.periods import local_hour
from botguard.settings.schema import Settings

_QUARTER_HOUR = 900.0  # every zone's offset is a multiple of it
_LONGEST_ADDRESS = 45
_SAMPLED = ("method", "status", "referer", "user", "forwarded")
_FREQUENT, _MOST_FILES = 0.05, 3  # of a block's requests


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
        owners: Owners,
        settings: Settings,
        zone: tzinfo,
        selection: Selection,
        obedience: Obedience | None,
    ) -> None:
        self._zone, self._selection, self._obedience = zone, selection, obedience
        self._came_before: set[str] = set()
        self._is_client = selection.client_test(owners) if selection.client else None
        self._trusted = NetworkSet(settings.clients.trusted_proxies)
        self._pages = Pages(settings.pages.targets())
        self._names = BotNames(directory, selection.bot or None)
        self._local_hours = _LocalHours(zone)
        self._crawlers = CrawlerTallies(self._names)
        self._hours: Counter[int] = Counter()  # of weights
        self._addresses, self._paths = HeavyAddresses(owners), HeavyPaths()
        self._repeats = Repeats()
        self._sites = SiteTallies()
        self._in_file = 0
        self._before_file: Counter[str] = Counter()
        self._statuses: Counter[int] = Counter()
        self._first, self._last = math.inf, -math.inf
        self.samples = Samples()
        self.sites_seen: set[str] = set()  # some of them, if one was selected

    def count(self, columns: Columns, site_of: SiteOf) -> None:
        columns = self._selected(columns, site_of)
        if not (times := columns.times):
            return
        first, last = min(times), max(times)
        self._first, self._last = min(self._first, first), max(self._last, last)
        hours = self._local_hours.of(times, first, last)
        addresses, agents = self._client_addresses(columns), columns.text("agent")
        names = list(map(self._names.by_agent.__getitem__, agents))
        targets, sizes, seconds = columns.targets(), columns.numbers("size"), columns.seconds()
        pages = self._pages.by_url(stems := self._pages.without_values(targets))
        corrections = self._pages.corrections(columns, pages)
        weights = weigh(sizes, pages, corrections, names, self._count_statuses(columns), seconds)
        for at, page in corrections.items():
            pages[at] = page

        self.samples.has_agents |= any(columns.as_logged("agent"))
        self._addresses.add(addresses, weights, names)
        self._paths.add(stems, pages, weights)
        self._sites.add(sites := columns.hosts(site_of), weights, names)
        if self._obedience:
            self._obedience.count(names, times, sites, targets)
        self._crawlers.count(names, zip(times, hours, addresses, pages, weights, strict=True))
        self._count_hours(hours, weights)

        asked = (sites, targets, times, sizes, addresses)
        of_pages = list(compress(count(), pages))
        again = map(self._repeats.has, *(compress(column, pages) for column in asked))
        repeated = set(compress(of_pages, again))
        methods, statuses, referers, users, forwarded = map(columns.as_logged, _SAMPLED)
        of_files = {at for at in _places(statuses, {"404", "410"}) if not pages[at]}
        for at in _places(targets, _frequent_files(targets, pages)):
            # Behind a proxy that is not trusted, one address is many browsers.
            alone = not pages[at] and (forwarded[at] in ("", "-") or self._trusted)
            if alone and self._repeats.has(addresses[at], targets[at], times[at], sizes[at]):
                repeated.add(at)
                of_files.add(at)

        def request(at: int) -> Request:
            cells = (methods[at], statuses[at], referers[at], users[at], forwarded[at])
            method, status, referer, user, hops = ["" if cell == "-" else cell for cell in cells]
            line = (times[at], "", method, targets[at], int(status or 0), sizes[at], referer)
            marks = REPEATED if at in repeated else 0
            whole = Request(*line, agents[at], user, sites[at], "", seconds[at], marks)
            short = cut_short(whole, addresses[at])
            # The last of them shows a proxy.
            return short._replace(forwarded=hops[-_LONGEST_ADDRESS:]) if hops else short

        self.samples.pages.offer(of_pages, request)
        self.samples.files.offer(sorted(of_files), request)
        self.samples.downloads.offer_bytes(sizes, request)
        if self._addresses.is_full:
            self.samples.pages.note_clients(self._addresses.lately)
            self._addresses.group()

    def _count_statuses(self, columns: Columns) -> list[bool]:
        """Gives whether each request was refused, or nothing if none was."""
        logged, refusals = columns.as_logged("status"), set()
        for text, times in Counter(logged).items():
            if text.isdigit():
                self._statuses[int(text)] += times
                if int(text) in REFUSALS:
                    refusals.add(text)
        return list(map(refusals.__contains__, logged)) if refusals else []

    def _count_hours(self, hours: list[int], weights: list[int]) -> None:
        end = 0
        for hour, run in groupby(hours):
            start, end = end, end + len(list(run))
            weight = sum(weights[start:end])
            self._hours[hour] += weight
            self._in_file += weight

    def end_file(self, file: LogFile) -> None:
        requests = self._crawlers.requests()
        file.load, file.bots = load_of(self._in_file), requests - self._before_file
        self._in_file, self._before_file = 0, requests

    def analysis(self, files: list[LogFile], unparsed_example: str) -> Analysis:
        self.samples.pages.note_clients(self._addresses.lately)
        clients, networks, owners = self._addresses.heaviest()
        paths, paths_by_bytes, timed_pages = self._paths.heaviest()
        crawlers, load = self._crawlers.heaviest_first(), load_of(self._hours.total())
        for crawler in crawlers:
            crawler.came_before = crawler.bot.name in self._came_before
            if self._obedience:
                self._obedience.judge(crawler)
        selection = self._selection
        if selection.bot and crawlers:  # as it is spelled in the table
            selection = replace(selection, bot=crawlers[0].bot.name)
        return Analysis(
            zone=self._zone,
            selected=str(selection),
            only_bot=selection.bot or None,
            files=files,
            unparsed_example=unparsed_example,
            load=load,
            first_seen=self._first if load.requests else None,
            last_seen=self._last if load.requests else None,
            hours={hour: load_of(weight) for hour, weight in sorted(self._hours.items())},
            crawlers=crawlers,
            clients=clients,
            networks=networks,
            owners=owners,
            paths=paths,
            paths_by_bytes=paths_by_bytes,
            timed_pages=timed_pages,
            sites=self._sites.heaviest_first(self._hours.total(), self._crawlers.requests()),
            statuses=dict(sorted(self._statuses.items())),
        )

    def _selected(self, columns: Columns, site_of: SiteOf) -> Columns:
        only = self._selection
        if only.site:
            sites = columns.hosts(site_of)
            if len(self.sites_seen) < MAX_SITES:
                self.sites_seen.update(filter(None, sites))
            columns = columns.where([site == only.site for site in sites])
        if only.since > -math.inf:
            earlier = compress(columns.text("agent"), map(only.since.__gt__, columns.times))
            self._came_before.update(map(self._names.by_agent.__getitem__, earlier))
        if only.since > -math.inf or only.until < math.inf:
            columns = columns.where([only.since <= time < only.until for time in columns.times])
        if only.bot:
            columns = columns.where([self._names.by_agent[a] for a in columns.text("agent")])
        if only.path:
            columns = columns.where(list(map(path_matcher(only.path), columns.targets())))
        if self._is_client:
            columns = columns.where(list(map(self._is_client, self._client_addresses(columns))))
        return columns

    def _client_addresses(self, columns: Columns) -> Sequence[str]:
        addresses = columns.addresses()
        if not self._trusted:
            return addresses
        pairs = zip(addresses, columns.text("forwarded"), strict=True)
        return [real_address(peer, hops, self._trusted) if hops else peer for peer, hops in pairs]


def _frequent_files(targets: Sequence[str], pages: Sequence[Pattern]) -> set[str]:
    """The few that may be asked for without end. Looking into all would be slow."""
    counts = Counter(compress(targets, map(not_, pages))).most_common(_MOST_FILES)
    return {target for target, times in counts if times >= _FREQUENT * len(targets)}


def _places(column: Sequence[str], wanted: set[str]) -> Iterable[int]:
    return compress(count(), map(wanted.__contains__, column)) if wanted else ()
