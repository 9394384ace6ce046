"""The plain sentences that open a report."""

import re
from collections import Counter
from collections.abc import Iterator
from statistics import fmean

from botguard.analysis.next_steps import Arguments, NextSteps
from botguard.analysis.sample import Samples
from botguard.analysis.selection import Selection
from botguard.analysis.stories import Stories, conduct, top_urls
from botguard.analysis.suspects import (
    FEWEST_ROWS,
    MORE_THAN_A_PERSON,
    Suspect,
    Suspects,
    failed,
    shows_signs,
)
from botguard.engine.hindsight import Hindsight, Piece, may_be_a_person, names_a_browser
from botguard.model.addresses import client_of
from botguard.model.bots import Directory
from botguard.model.owners import Owners
from botguard.model.requests import Request
from botguard.model.sources import Kind, Source
from botguard.model.text import DAY, plural, printable, size
from botguard.report.analysis import Analysis, Load
from botguard.report.document import Culprit, Finding, percent
from botguard.report.periods import local_hour
from botguard.settings.schema import Settings

_MOST_SUSPECTS = 4
_URLS_OF_ONE = 10  # in a report on one crawler or client
_HEAVY_BYTES, _HEAVY_SHARE = 10**9, 0.25
_WORTH_SECONDS = 50  # of server time: less is under 1% of what the smallest instance earns in a day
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
    ) -> None:
        self._analysis, self._samples, self._selection = analysis, samples, selection
        self._directory, self._page_seconds = directory, settings.pages.cpu_seconds
        self._is_login = re.compile("|".join(settings.pages.logins) or "(?!)", re.IGNORECASE).search
        self._hindsight = hindsight = Hindsight(settings, directory, owners)
        self._pieces = [
            hindsight.piece(row.request, load.requests - load.assets, load.assets)
            for row in samples.pages.rows
            for load in [row.client or Load()]
        ]
        self._hiding, _ = hindsight.proxies(self._pieces)
        self._suspects = Suspects(analysis, self._pieces, hindsight)
        self._stories = Stories(analysis, self._suspects, owners)
        self._next = NextSteps(arguments, selection.site, hindsight.exempt)

    def __iter__(self) -> Iterator[Finding]:
        analysis = self._analysis
        if analysis.only_bot:
            yield from self._about_one_crawler()
        elif self._selection.client:
            yield from self._about_one_client()
        else:
            yield from self._about_all()
        yield from map(Finding, _about_gaps(analysis))

    def _tell(self, suspect: Suspect, selected: bool = False) -> Finding:
        story = self._stories.of(suspect, _URLS_OF_ONE) if selected else self._stories.of(suspect)
        return self._advised(story, suspect, selected)

    def _advised(self, story: Finding, suspect: Suspect, selected: bool) -> Finding:
        if needless := self._why_needless(suspect):
            return story._replace(text=f"{story.text} {needless}")
        if not (rules := self._next.rules(suspect)):
            return story._replace(commands=self._next.of(suspect, selected))
        text = f"{story.text} {self._people_met(suspect)}"
        return story._replace(text=text.rstrip(), commands=rules)

    def _why_needless(self, suspect: Suspect) -> str:
        """Empty if it is still there as the logs end, and then costs enough to act on."""
        analysis, crawler = self._analysis, suspect.crawler
        requests = [piece.row.request for piece in suspect.pieces]
        last = crawler.last_seen if crawler else max(request.time for request in requests)
        if last < analysis.ends - DAY:
            return f"None has come since {analysis.dates.day_at(last)}, so no rule is needed."
        if last < analysis.logs_end - DAY:
            return "Leave out --until to see whether this still goes on."
        today = local_hour(analysis.ends, analysis.zone) // 24
        pages = sum(self._suspects.by_day(suspect).get(day, 0) for day in (today - 1, today))
        took = [request.seconds for request in requests if request.seconds is not None]
        seconds = pages * (fmean(took) if took else self._page_seconds)
        # The sample holds no downloads, so take all that it was sent where that is known.
        whole = crawler.load if crawler else analysis.load if self._selection.client else None
        sent = whole.bytes if whole else pages * fmean(request.size for request in requests)
        if seconds < _WORTH_SECONDS and sent < _HEAVY_BYTES:
            return "Of late the cost is too small to need a rule."
        return ""

    def _people_met(self, suspect: Suspect) -> str:
        """Nothing, where the selection has left the other visitors out."""
        if self._selection.client:
            return ""
        own = set(map(id, suspect.pieces))
        people = [piece for piece in self._pieces if id(piece) not in own and _is_a_persons(piece)]
        met, scale = self._hindsight.met_by(suspect.sources, people), self._suspects.scale
        about = "about " if scale > 1 else ""
        return (
            f"The rule below would have met {about}{round(met * scale):,} of "
            f"{about}{plural(round(len(people) * scale), 'page')} that other people read."
        )

    def _about_all(self) -> Iterator[Finding]:
        analysis = self._analysis
        suspects = self._suspects.find(self._is_login, self._samples.has_agents)[:_MOST_SUSPECTS]
        found = list(map(self._tell, suspects))
        told = list(map(_who_and_where, found))
        found += (each for each in self._about_downloads() if _who_and_where(each) not in told)
        yield from found
        if not found:
            text = (
                f"No crawler, client or flood stands out in {plural(analysis.load.pages, 'page')}."
            )
            yield Finding(text, top_urls(piece.row.request for piece in self._pieces))
        yield Finding(_about_bots(analysis))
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
            if count >= _HEAVY_SHARE * len(senders) and count * sent >= _HEAVY_BYTES * len(senders):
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
            story = self._advised(story, suspect, selected=True)
        yield story
        yield Finding(_about_busiest_hour(analysis))


def nothing_found(analysis: Analysis) -> Finding:
    what = analysis.selected or "in that period"
    return Finding(f"There is no request {what} in {plural(analysis.lines, 'line')}.")


def _is_a_persons(piece: Piece) -> bool:
    return names_a_browser(piece) and may_be_a_person(piece) and not failed(piece)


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
