"""A suspect in words: what it took, since when, from where, and on which URLs."""

from collections import Counter
from collections.abc import Iterable, Iterator
from statistics import median

from botguard.analysis.suspects import Suspect, Suspects, client_key, failed, grouped
from botguard.engine.hindsight import Piece, names_a_browser
from botguard.model.owners import Owners, owner_label
from botguard.model.paths import pattern_of
from botguard.model.requests import REFUSALS, Request
from botguard.model.sources import TRAITS, Source
from botguard.model.text import DAY, HOUR, MINUTE, plural, printable
from botguard.report.analysis import LOSSES, Analysis, Crawler
from botguard.report.document import Culprit, Finding, Url, percent

_SURGE = 10  # times what came before
_SWARM = 10  # addresses
_USUAL_GAPS = 5  # between a source's requests: a shorter silence is no absence
_ALREADY = "already there when the logs begin"
_BEFORE = "already there before this period"


def top_urls(requests: Iterable[Request], count: int = 3) -> list[Url]:
    """The commonest patterns, each with its commonest URL."""
    patterns: dict[str, Counter[str]] = {}
    for request in requests:
        patterns.setdefault(pattern_of(request.target), Counter())[request.target] += 1
    total = sum(targets.total() for targets in patterns.values())
    heaviest = sorted(patterns.items(), key=lambda item: -item[1].total())[:count]
    return [
        Url(printable(pattern), urls.total() / total, printable(urls.most_common(1)[0][0], 120))
        for pattern, urls in heaviest
        if urls is heaviest[0][1] or urls.total() >= total / 100
    ]


class Stories:
    def __init__(self, analysis: Analysis, suspects: Suspects, owners: Owners) -> None:
        self._analysis, self._suspects, self._owners = analysis, suspects, owners
        self._dates, self._days = analysis.dates, analysis.days()
        self._estimated = suspects.scale > 1

    def of(self, suspect: Suspect, urls: int = 3) -> Finding:
        tell = self._of_crawler(suspect.crawler) if suspect.crawler else self._of_unnamed(suspect)
        sentences, culprit = tell
        text = " ".join((*sentences, *conduct(suspect)))
        return Finding(text, top_urls((p.row.request for p in suspect.pieces), urls), (), culprit)

    def _of_crawler(self, crawler: Crawler) -> tuple[list[str], Culprit]:
        bot, counts, day_name = crawler.bot, crawler.by_day(), self._dates.day
        first, peak = min(counts), max(counts, key=counts.__getitem__)
        name, requests = printable(bot.name), plural(counts[peak], "request")
        share = percent(crawler.pages_on(peak), self._days[peak].pages)
        of_pages = "" if self._analysis.only_bot else f", {share} of that day's pages"

        lead = crawler.first_seen - self._analysis.logs_begin
        gap = (crawler.last_seen - crawler.first_seen) / crawler.load.requests
        already = crawler.came_before or lead <= max(HOUR, min(_USUAL_GAPS * gap, DAY))
        there = f"was {_BEFORE if crawler.came_before else _ALREADY}"
        # A crawler pauses for hours, so only a whole day without it says that it began.
        seen = f"was first seen on {self._dates.moment(crawler.first_seen)}"
        start = there if already else seen
        if not already and lead >= DAY and len(counts) > 1:
            start = f"began on {day_name(first)}"
        surge = next(day for day in counts if counts[day] * _SURGE >= counts[peak])
        before = [counts.get(day, 0) for day in self._days if first <= day < surge]
        if before and median(before) * _SURGE <= counts[surge]:
            start = there if already else f"was first seen on {day_name(first)}"
            start += f", surged on {day_name(surge)}"
        story = f"{name} {start} and peaked at {requests} on {day_name(peak)}{of_pages}."
        if len(counts) == 1:
            story = f"{name} made {requests} on {day_name(peak)}{of_pages}. It {start}."

        run_by = f"It is run by {bot.operator}, and refusing" if bot.operator else "Refusing"
        began = None if already else crawler.first_seen
        culprit = Culprit("crawler", [name], crawler.load.requests, False, began)
        sentences = [story, f"{run_by} it loses {LOSSES[bot.category]}."]
        if crawler.obeys is not None:
            sentences.append(f"It {'obeys' if crawler.obeys else 'ignores'} robots.txt.")
        return sentences, culprit

    def _of_unnamed(self, suspect: Suspect) -> tuple[list[str], Culprit]:
        pieces, kind = suspect.pieces, suspect.kind
        count = round(len(pieces) * self._suspects.scale)
        amount = f"about {int(float(f'{count:.2g}')):,}" if self._estimated else f"{count:,}"
        share, whence = self._share(suspect), self._whence(pieces)
        path = printable(pieces[0].row.request.target.partition("?")[0], 80)
        where = suspect.sources[0].pattern if suspect.sources else ""
        crowd = f"A crowd on {where}" if where else "A crowd"
        opening = {
            "own": f"WordPress made {amount} requests that look like the site's own calls, {share}",
            "logins": f"{amount} posts to {path} look like password guessing: {share}, {whence}",
            "scanners": f"Scanners made {amount} requests that failed, {share}, {whence}",
            "crowd": f"{crowd} took {share}: {amount} requests {whence}. It looks like people",
            "busy": f"{where} took {share}: {amount} requests {whence}. The logs do not tell"
            " whether that is a swarm or the site's ordinary traffic",
        }.get(kind)
        if not opening:
            one = [source.kind for source in suspect.sources] == ["client"]
            opening = f"{self._name(suspect)} took {share}: {amount} requests"
            opening += "" if one else f" {whence}"
        elif opening.startswith("about"):
            opening = "A" + opening[1:]
        began, when = self._when(pieces, "They" if kind in ("own", "logins", "scanners") else "It")
        sources = [printable(source.id) for source in suspect.sources]
        culprit = Culprit(kind, sources, count, self._estimated, began)
        return [f"{opening}.", when], culprit

    def _name(self, suspect: Suspect) -> str:
        many = len(set(map(client_key, suspect.pieces))) >= _SWARM
        if not suspect.sources:
            return "A swarm all over the site" if many else "Traffic with no sign of people"
        if (first := suspect.sources[0]).kind == "swarm":
            trait = f" ({TRAITS[first.trait][1]})" if first.trait else ""
            return f"{'A swarm' if many else 'Traffic'} on {first.key}{trait}"
        senders = " and ".join(map(self._sender, suspect.sources))
        return f"A swarm from {senders}" if many and first.kind != "agent" else senders

    def _sender(self, source: Source) -> str:
        if source.kind == "owner":
            return source._replace(key=owner_label(self._owners, int(source.key[2:]))).label()
        number = self._owners.find(source.key) if source.kind == "client" else 0
        return source.label(80) + (f" in {owner_label(self._owners, number)}" if number else "")

    def _share(self, suspect: Suspect) -> str:
        days, analysis = self._suspects.by_day(suspect), self._analysis
        pages, peak = len(suspect.pieces) * self._suspects.scale, max(days, key=days.__getitem__)
        whole = f"{percent(round(pages), analysis.load.pages)} of "
        whole += "these pages" if analysis.selected else "all pages"
        if days[peak] / self._days[peak].pages < 1.5 * pages / analysis.load.pages:
            return whole
        on_its_day = percent(days[peak], self._days[peak].pages)
        return f"{on_its_day} of the pages on {self._dates.day(peak)} and {whole}"

    def _whence(self, pieces: list[Piece]) -> str:
        clients = grouped(pieces, client_key)
        key, heaviest = next(iter(clients.items()))
        if len(clients) == 1:
            return f"from {self._sender(Source('client', key))}"
        whence = f"from {'at least ' if self._estimated else ''}{len(clients):,} addresses"
        if 2 * len(heaviest) > len(pieces):
            return f"{whence}, mostly {self._sender(Source('client', key))}"
        number, owned = next(iter(grouped(pieces, self._owner_of).items()))
        if number and 2 * len(owned) > len(pieces):
            return f"{whence}, mostly in {owner_label(self._owners, number)}"
        return whence

    def _owner_of(self, piece: Piece) -> int:
        return self._owners.find(client_key(piece))

    def _when(self, pieces: list[Piece], it: str) -> tuple[float | None, str]:
        """When it began, unless it was already there; and that as a sentence, with its end."""
        times, moment = sorted(piece.row.request.time for piece in pieces), self._dates.moment
        begins, count = self._analysis.begins, len(times)
        gap = 2 * (times[count * 3 // 4] - times[count // 4]) / count
        # People may have asked for the same before. It began where the count falls furthest
        # behind a tenth of its own pace.
        onset = max(range(count // 4 + 1), key=lambda n: times[n] - n * _SURGE * gap)
        silence = max(_USUAL_GAPS * gap, MINUTE)
        was = "were" if it == "They" else "was"
        already = _ALREADY if begins == self._analysis.logs_begin else "there as this period begins"
        began = times[onset] if times[onset] - begins > silence else None
        start = f"{was} {already}" if began is None else f"began on {moment(began)}"
        if began is not None and onset > count / 20:
            seen = f"first seen on {moment(times[0])}"
            early = times[0] - begins <= max(_USUAL_GAPS * (began - times[0]) / onset, MINUTE)
            start = f"{was} {already if early else seen}, surged on {moment(began)}"
        last = max(range(count * 3 // 4, count), key=lambda n: n * _SURGE * gap - times[n])
        if self._analysis.ends - times[last] <= silence:
            return began, f"{it} {start} and kept on to the end."
        ended = "stopped" if last == count - 1 else "died down"
        return began, f"{it} {start} and {ended} on {moment(times[last])}."


def _manner(pieces: list[Piece]) -> Iterator[str]:
    """What most of it calls itself."""

    def name(piece: Piece) -> str:
        if piece.row.bot:
            return f"came as {printable(piece.row.bot.name, 40)}"
        if not piece.row.request.agent:
            return "had no user agent"
        if not names_a_browser(piece):
            return f'came as "{printable(piece.row.request.agent, 60)}"'
        loads = "and loaded assets" if piece.row.client.assets else "but loaded no assets"
        return f"named a browser {loads}"

    words, most = next(iter(grouped(pieces, name).items()))
    if 2 * len(most) >= len(pieces):
        yield f"{percent(len(most), len(pieces))} of the requests {words}."


def conduct(suspect: Suspect) -> Iterator[str]:
    """What it called itself, and how it was answered."""
    pieces = suspect.pieces
    if pieces and suspect.kind in ("logins", "scanners", "flood"):
        yield from _manner(pieces)
    if suspect.crawler:
        refused, whole = suspect.crawler.load.refused, suspect.crawler.load.requests
    else:
        refused, whole = sum(p.row.request.status in REFUSALS for p in pieces), len(pieces)
    if refused and 20 * refused >= whole:
        yield f"{percent(refused, whole)} of the requests were refused."
    if suspect.kind != "scanners" and 2 * (failures := sum(map(failed, pieces))) > len(pieces):
        yield f"{percent(failures, len(pieces))} of those pages failed."
