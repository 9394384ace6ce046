"""The plain sentences that open a report."""

import re
from collections import Counter
from collections.abc import Iterator

from botguard.analysis.advice import HEAVY_BYTES, Advice
from botguard.analysis.causes import size_of_host
from botguard.analysis.next_steps import Arguments, NextSteps
from botguard.analysis.sample import Samples
from botguard.analysis.selection import Selection
from botguard.analysis.stories import Stories, conduct, top_urls
from botguard.analysis.suspects import (
    FEWEST_ROWS,
    MORE_THAN_A_PERSON,
    Suspect,
    Suspects,
    shows_signs,
)
from botguard.engine.hindsight import Hindsight
from botguard.model.addresses import client_of
from botguard.model.bots import Directory
from botguard.model.owners import Owners
from botguard.model.replay import HostModel
from botguard.model.requests import Request
from botguard.model.sources import Kind, Source
from botguard.model.text import DAY, plural, printable, size
from botguard.report.analysis import Analysis, Load
from botguard.report.document import Culprit, Finding, percent
from botguard.settings.schema import Settings

_MOST_SUSPECTS = 4
_URLS_OF_ONE = 10  # in a report on one crawler or client
_HEAVY_SHARE = 0.25
_MOST_NAMED = 5


class Findings:
    def __init__(
        self,
        analysis: Analysis,
        samples: Samples,
        selection: Selection,
        settings: Settings,
        directory: Directory,
        owners: Owners,
        arguments: Arguments,
        remedies: list[Finding],
        model: HostModel | None,
    ) -> None:
        self._remedies, self._model = remedies, model
        self._analysis, self._samples, self._selection = analysis, samples, selection
        self._directory = directory
        self._is_login = re.compile("|".join(settings.pages.logins) or "(?!)", re.IGNORECASE).search
        hindsight = Hindsight(settings, directory, owners)
        self._pieces = [
            hindsight.piece(row.request, load.requests - load.assets, load.assets)
            for row in samples.pages.rows
            for load in [row.client or Load()]
        ]
        self._hiding, _ = hindsight.proxies(self._pieces)
        self._suspects = Suspects(analysis, self._pieces, hindsight)
        self._stories = Stories(analysis, self._suspects, owners)
        self._next = NextSteps(arguments, selection.site, hindsight.exempt)
        self._advice = Advice(
            analysis,
            self._pieces,
            self._suspects,
            hindsight,
            self._next,
            page_seconds=settings.pages.cpu_seconds,
            one_client=bool(selection.client),
        )

    def __iter__(self) -> Iterator[Finding]:
        analysis = self._analysis
        if analysis.only_bot:
            yield from self._about_one_crawler()
        elif self._selection.client:
            yield from self._about_one_client()
        else:
            yield from self._about_all()
        if analysis.only_bot or self._selection.client:
            yield from self._remedies
        yield from map(Finding, _about_gaps(analysis))

    def _tell(self, suspect: Suspect, selected: bool = False) -> Finding:
        story = self._stories.of(suspect, _URLS_OF_ONE) if selected else self._stories.of(suspect)
        return self._advice.added_to(story, suspect, selected)

    def _about_all(self) -> Iterator[Finding]:
        analysis = self._analysis
        files = {
            name: each
            for each in self._remedies
            if each.remedy and each.remedy.kind in ("missing", "uncached")
            for name in each.remedy.names
        }
        suspects = self._suspects.find(self._is_login, self._samples.has_agents, files.keys())
        found = list(map(self._tell, suspects[:_MOST_SUSPECTS]))
        told = list(map(_who_and_where, found))
        found += (each for each in self._about_downloads() if _who_and_where(each) not in told)
        most = max((each.culprit.requests or 0 for each in found if each.culprit), default=0)
        first = [f for f in files.values() if f.remedy and f.remedy.saves.requests > most]
        yield from (*first, *found, *(each for each in self._remedies if each not in first))
        if not found:
            text = (
                f"No crawler, client or flood stands out in {plural(analysis.load.pages, 'page')}."
            )
            yield Finding(text, top_urls(piece.row.request for piece in self._pieces))
        yield Finding(_about_bots(analysis))
        if self._model and self._model.type.earned_per_hour and not analysis.selected:
            unnamed = (s for s in suspects if s.kind in ("flood", "logins", "scanners"))
            pages = self._suspects.scale * sum(len(each.pieces) for each in unnamed)
            if analysis.ends - analysis.begins >= DAY / 2:
                yield size_of_host(analysis, self._model, pages)
            else:
                yield Finding("Under half a day of logs is too little to judge the host's size.")
        yield from map(Finding, (*_about_robots_txt(analysis), *_about_refusals(analysis)))
        if self._hiding:
            yield Finding(
                f"The heaviest addresses belong to {self._hiding.cdn or 'a private network'}, so "
                "they are probably proxies and not clients. nginx's real_ip module would log the "
                "clients."
            )

    def _about_downloads(self) -> Iterator[Finding]:
        """Pages spend the CPU, but it is bytes that are billed."""
        sent = self._analysis.load.bytes
        requests = [row.request for row in self._samples.downloads.rows]
        senders = list(map(self._sender, requests))
        for sender, count in Counter(senders).most_common(1):
            if count >= _HEAVY_SHARE * len(senders) and count * sent >= HEAVY_BYTES * len(senders):
                name, share = printable(sender.key), percent(count, len(senders))
                own = (r for r, other in zip(requests, senders, strict=True) if other == sender)
                yield Finding(
                    f"{name} downloaded about {share} of the {size(sent)} sent.",
                    top_urls(own),
                    self._next.look_at(sender),
                    Culprit("downloads", [name], None, True, None),
                )

    def _sender(self, request: Request) -> Source:
        if bot := self._directory.classify(request.agent):
            return Source("crawler", bot.name)
        return Source("client", client_of(request.address) or request.address)

    def _about_one_crawler(self) -> Iterator[Finding]:
        analysis = self._analysis
        crawler, load = analysis.crawlers[0], analysis.load
        yield self._tell(Suspect("crawler", self._pieces, crawler=crawler), selected=True)
        about = "about " if crawler.addresses_estimated else ""
        addresses = about + plural(crawler.addresses, "address", "addresses")
        yield Finding(
            f"It took {plural(load.pages, 'page')} and {size(load.bytes)}, from {addresses}."
        )
        yield Finding(_about_busiest_hour(analysis))
        if crawler.robots_txt:
            yield Finding(f"It asked for robots.txt {plural(crawler.robots_txt, 'time')}.")
        else:
            yield Finding("It did not ask for robots.txt in these logs.")

    def _about_one_client(self) -> Iterator[Finding]:
        """Or one network, or owner. Where it took no page, its downloads give the URLs."""
        analysis, name = self._analysis, self._selection.client
        load, pieces = analysis.load, self._pieces
        kind: Kind = "client" if client_of(name.partition("/")[0]) == name else "network"
        source = Source("owner" if self._selection.by_owner else kind, name)
        rows = self._samples.pages.rows or self._samples.downloads.rows
        took = f"{plural(load.pages, 'page')} and {size(load.bytes)}"
        text = f"{name} made {plural(load.requests, 'request')}, for {took}."
        suspect = Suspect("flood", pieces, (source,))
        # What is light may well be a person, who needs no rule.
        heavy = load.pages >= MORE_THAN_A_PERSON or (
            len(pieces) >= FEWEST_ROWS and not shows_signs(pieces)
        )
        urls = top_urls((row.request for row in rows), _URLS_OF_ONE)
        story = Finding(" ".join((text, *conduct(suspect))), urls)
        if heavy:
            story = story._replace(culprit=Culprit("flood", [name], load.requests, False, None))
            story = self._advice.added_to(story, suspect, selected=True)
        yield story
        yield Finding(_about_busiest_hour(analysis))


def nothing_found(analysis: Analysis) -> Finding:
    what = analysis.selected or "in that period"
    return Finding(f"There is no request {what} in {plural(analysis.lines, 'line')}.")


def _who_and_where(finding: Finding) -> tuple[list[str], list[str]]:
    sources = finding.culprit.sources if finding.culprit else []
    return sources, [url.pattern for url in finding.urls[:1]]


def _about_bots(analysis: Analysis) -> str:
    crawlers, load = analysis.crawlers, analysis.load
    if not crawlers:
        return "No request came under the name of a bot."
    pages = percent(sum(crawler.load.pages for crawler in crawlers), load.pages)
    sent = percent(sum(crawler.load.bytes for crawler in crawlers), load.bytes)
    spent = percent(sum(crawler.load.seconds for crawler in crawlers), load.seconds)
    time = f", {spent} of server time" if analysis.timed else ""
    whole = "these pages" if analysis.selected else "all pages"
    return f"Named bots took {pages} of {whole}{time} and {sent} of the {size(load.bytes)} sent."


def _about_robots_txt(analysis: Analysis) -> Iterator[str]:
    ignoring = [crawler for crawler in analysis.crawlers if crawler.obeys is False]
    names = [printable(crawler.bot.name, 40) for crawler in ignoring[:_MOST_NAMED]]
    if more := len(ignoring) - len(names):
        names.append(f"{more} more")
    if names:
        yield f"These crawlers ask for what robots.txt forbids them: {', '.join(names)}."
    elif any(crawler.obeys for crawler in analysis.crawlers):
        yield "No crawler was seen to ignore robots.txt."


def _about_refusals(analysis: Analysis) -> Iterator[str]:
    if analysis.has_refusals:
        load = analysis.load
        share, by = percent(load.refused, load.requests), "403, 429 or 444"
        yield f"{load.refused:,} of the requests, {share}, were refused with {by}."


def _about_busiest_hour(analysis: Analysis) -> str:
    hour = max(analysis.hours, key=lambda hour: analysis.hours[hour].requests)
    busiest = plural(analysis.hours[hour].requests, "request")
    return f"Its busiest hour was {analysis.dates.hour(hour)}, with {busiest}."


def about_credits(analysis: Analysis) -> Finding:
    time, lowest = min(analysis.credits, key=lambda point: int(point[1]))
    when = analysis.dates.moment(time)
    if lowest < 1 and time > analysis.credits[0][0]:
        return Finding(f"The CPU credits ran out on {when}.")
    return Finding(f"The CPU credit balance was lowest on {when}, at {lowest:.0f}.")


def _about_gaps(analysis: Analysis) -> Iterator[str]:
    if analysis.unparsed > analysis.lines / 20:
        share = percent(analysis.unparsed, analysis.lines)
        yield f"{share} of the lines could not be read, so these figures are too low."
