"""What dominates a log, whatever it calls itself.

Each suspect takes its pages out of the sample before the next is looked for: those that name
themselves, then those that are known by what they do, and last the floods, by their signatures.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from statistics import median, quantiles
from typing import Literal, NamedTuple, TypeVar

from botguard.analysis.crawlers import OTHERS
from botguard.engine.hindsight import (
    Hindsight,
    Piece,
    Signature,
    is_narrow,
    is_visitor,
    may_be_a_person,
    names_a_browser,
)
from botguard.model.sources import Source
from botguard.model.text import DAY, MINUTE
from botguard.report.analysis import Analysis, Crawler
from botguard.report.periods import local_hour

Kind = Literal["crawler", "own", "logins", "scanners", "flood", "crowd", "busy"]
K = TypeVar("K", bound=Hashable)

# Shares of one day's pages. The more it is like the site's visitors, the more it takes.
_NOTABLE, _LIKE_PEOPLE, _WIDE = 0.1, 0.45, 2 / 3
FEWEST_ROWS = 30  # in the sample: less is chance, or too little to matter
MORE_THAN_A_PERSON = 1000  # pages
_FEWEST_PEOPLE = 5
_SURGE = 3  # times the usual
_FAILURES = frozenset((400, 401, 404, 405, 410))
_TRACKING = re.compile(
    r"[?&](?:(?:utm|mc|mkt|ck|gad|hsa|mtm|pk)?_\w+|\w*clk?id|[gw]braid|gclsrc|srsltid"
    r"|igsh\w*|ref|si|share\w*)=[^&]*"
)
_OWN_CALL = re.compile(r"/(?:wp-cron\.php|admin-ajax\.php|wp-json/)").search


class Suspect(NamedTuple):
    kind: Kind
    pieces: list[Piece]
    sources: tuple[Source, ...] = ()  # its signature, if it has one that spares people
    crawler: Crawler | None = None


def grouped(pieces: Iterable[Piece], key: Callable[[Piece], K]) -> dict[K, list[Piece]]:
    """The largest group first."""
    groups = defaultdict(list)
    for piece in pieces:
        groups[key(piece)].append(piece)
    return dict(sorted(groups.items(), key=lambda item: -len(item[1])))


def failed(piece: Piece) -> bool:
    return piece.row.request.status in _FAILURES


def client_key(piece: Piece) -> str:
    return piece.row.client.key


def is_a_click(piece: Piece) -> bool:
    """On an advertisement or a shared link: its query only says where the browser came from."""
    target = piece.row.request.target
    return (
        "?" in target
        and names_a_browser(piece)
        and _TRACKING.sub("", target) == target.partition("?")[0]
    )


def shows_signs(pieces: list[Piece]) -> bool:
    return 2 * sum(map(may_be_a_person, pieces)) > len(pieces)


class Suspects:
    def __init__(self, analysis: Analysis, pieces: list[Piece], hindsight: Hindsight) -> None:
        self._analysis, self._hindsight, self._left = analysis, hindsight, pieces
        self.scale = analysis.load.pages / (len(pieces) or 1)  # the pages that one stands for
        self._days = {day: load.pages for day, load in analysis.days().items()}
        self._usual_day = median(self._days.values()) or 1
        times = {piece.row.request.time for piece in pieces}
        self._day_at = {time: local_hour(time, analysis.zone) // 24 for time in times}

    def find(
        self, is_login: Callable[[str], object], has_agents: bool, files: Container[str]
    ) -> list[Suspect]:
        """Ordered by each one's worst day, since a day is as much as credits can carry over.

        `files` are the site's own fault, so nobody is blamed for asking for them.
        """
        self._left = [p for p in self._left if p.row.request.target.partition("?")[0] not in files]
        found = [
            *self._crawlers(tools=False),
            *self._own_calls(),
            *self._logins(is_login),
            *self._scanners(),
            *self._clients(),
            *self._crawlers(tools=True),
            *self._floods(has_agents),
        ]
        return sorted(found, key=self._rank, reverse=True)

    def _rank(self, suspect: Suspect) -> float:
        pages = max(self.by_day(suspect).values())
        return pages / 2 if suspect.kind == "own" else pages

    def by_day(self, suspect: Suspect) -> dict[int, float]:
        """Its pages on each day."""
        if crawler := suspect.crawler:
            return {day: crawler.pages_on(day) for day in crawler.days}
        counts = Counter(self._day_at[piece.row.request.time] for piece in suspect.pieces)
        return {day: min(count * self.scale, self._days[day]) for day, count in counts.items()}

    def _worst_share(self, suspect: Suspect) -> float:
        """A quiet day, such as the log's first few minutes, would make any share look large."""
        days = self.by_day(suspect).items()
        return max(pages / max(self._days[day], self._usual_day) for day, pages in days)

    def _take(self, suspect: Suspect, least: float = _NOTABLE) -> Iterator[Suspect]:
        enough = suspect.crawler or len(suspect.pieces) >= FEWEST_ROWS
        if enough and self._worst_share(suspect) >= least:
            taken = set(map(id, suspect.pieces))
            self._left = [piece for piece in self._left if id(piece) not in taken]
            yield suspect

    def _crawlers(self, tools: bool) -> Iterator[Suspect]:
        """A library's name says little, so it counts only for what nothing else explains."""

        def is_tool(category: str) -> bool:
            return category in ("tool", "scanner")

        named = grouped(self._left, lambda piece: piece.row.bot and piece.row.bot.name.lower())
        for crawler in self._analysis.crawlers:
            bot, pieces = crawler.bot, named.get(crawler.bot.name.lower(), [])
            explained = tools and len(pieces) * self.scale < crawler.load.pages / 2
            if is_tool(bot.category) == tools and bot is not OTHERS and not explained:
                yield from self._take(Suspect("crawler", pieces, crawler=crawler))
        self._left = [
            piece
            for piece in self._left
            if not (piece.row.bot and piece.row.bot.pattern and not is_tool(piece.row.bot.category))
        ]

    def _own_calls(self) -> Iterator[Suspect]:
        """Any client can pass for these, so they are told too, only later."""
        requests = ((piece, piece.row.request) for piece in self._left)
        own = [p for p, r in requests if r.agent.startswith("WordPress/") and _OWN_CALL(r.target)]
        yield from self._take(Suspect("own", own))

    def _logins(self, is_login: Callable[[str], object]) -> Iterator[Suspect]:
        posts = [piece for piece in self._left if piece.row.request.method == "POST"]
        for path, pieces in grouped(posts, lambda p: p.row.request.target.split("?")[0]).items():
            if is_login(path):
                tries = grouped(pieces, client_key).values()
                guesses = [p for own in tries for p in own if not is_visitor(p) or len(own) >= 10]
                yield from self._take_signed(Suspect("logins", guesses))

    def _scanners(self) -> Iterator[Suspect]:
        """People meet broken links too, but few, and among pages that load."""
        probes: list[Piece] = []
        for own in grouped(self._left, client_key).values():
            failures = list(filter(failed, own))
            keeps_failing = len(failures) >= max(5, len(own) / 2)
            probes += (piece for piece in failures if keeps_failing or not is_visitor(piece))
        yield from self._take_signed(Suspect("scanners", probes))

    def _take_signed(self, suspect: Suspect) -> Iterator[Suspect]:
        """With the signature that covers most of it, if one does."""
        for taken in self._take(suspect):
            self._learn_usual(self._left)
            for found in self._hindsight.signatures(taken.pieces, browsers=False):
                if is_narrow(found) and len(found.pieces) >= _WIDE * len(taken.pieces):
                    taken = taken._replace(sources=tuple(found.parts))
                    break
            yield taken

    def _clients(self) -> Iterator[Suspect]:
        for key, pieces in grouped(self._left, client_key).items():
            if len(pieces) < FEWEST_ROWS:
                return
            may_be_a_person = shows_signs(pieces) and len(pieces) * self.scale < MORE_THAN_A_PERSON
            if pieces[0].row.client.address_class == "public" and not may_be_a_person:
                yield from self._take(Suspect("flood", pieces, (Source("client", key),)))

    def _floods(self, has_agents: bool) -> Iterator[Suspect]:
        is_person = self._learn_usual(self._left)
        programs = [p for p in self._left if not names_a_browser(p) and has_agents]
        browsers = [p for p in self._left if names_a_browser(p) or not has_agents]
        for pieces, are_browsers in (
            (programs, False),
            ([piece for piece in browsers if not is_person(piece)], True),
        ):
            for found in self._signatures(pieces, are_browsers):
                if is_narrow(found):
                    yield from self._take(Suspect("flood", found.pieces, tuple(found.parts)))
            yield from self._take(Suspect("flood", self._still_left(pieces)), _WIDE)
        yield from self._like_people(list(filter(is_person, browsers)))

    def _like_people(self, pieces: list[Piece]) -> Iterator[Suspect]:
        for found in self._signatures(pieces, browsers=True):
            sources = tuple(found.parts)
            searches = all("?" in source.pattern for source in sources)
            # Unless they load assets, nothing says that many on one search are not a swarm.
            readers = [
                piece
                for piece in found.pieces
                if not searches or is_visitor(piece) or is_a_click(piece)
            ]
            is_crowd = 2 * _on_popular_pages(readers) > len(found.pieces)
            if is_narrow(found):
                suspect = Suspect("crowd" if is_crowd else "flood", found.pieces, sources)
                yield from self._take(suspect, _LIKE_PEOPLE)
            elif searches:
                yield from self._take(Suspect("busy", found.pieces, sources), _WIDE)
        rest = self._still_left(pieces)
        days = grouped(rest, lambda piece: self._day_at[piece.row.request.time]).values()
        busy = [p for day in days if len(day) * self.scale >= _SURGE * self._usual_day for p in day]
        yield from self._take(Suspect("crowd", busy), _LIKE_PEOPLE)

    def _signatures(self, pieces: list[Piece], browsers: bool) -> Iterable[Signature]:
        return self._hindsight.signatures(pieces, browsers) if len(pieces) >= FEWEST_ROWS else ()

    def _still_left(self, pieces: list[Piece]) -> list[Piece]:
        left = set(map(id, self._left))
        return [piece for piece in pieces if id(piece) in left]

    def _learn_usual(self, pieces: list[Piece]) -> Callable[[Piece], bool]:
        """The usual is what likely people read in quiet times, on URLs that others read too.

        Gives the test for a likely person.
        """
        quiet = _in_quiet_times(pieces)
        is_person = _person_test([piece for piece in quiet if names_a_browser(piece)])
        by_url = grouped(filter(is_person, quiet), lambda piece: piece.row.request.target).values()
        shared = [
            p for readers in by_url if len(set(map(client_key, readers))) > 1 for p in readers
        ]
        self._hindsight.learn(shared)
        return is_person


def _on_popular_pages(pieces: list[Piece]) -> int:
    """People flock to a few URLs, while a crawler wants each page once."""
    articles = grouped(pieces, lambda piece: _TRACKING.sub("", piece.row.request.target)).values()
    popular = max(3, len(pieces) / 200)
    return sum(len(own) for own in articles if len(set(map(client_key, own))) >= popular)


def _person_test(browsers: list[Piece]) -> Callable[[Piece], bool]:
    """By the best sign that this log shows: behind a CDN it may have only referers."""
    visitors = {client_key(piece) for piece in browsers if is_visitor(piece)}
    referred = {client_key(piece) for piece in browsers if piece.row.request.referer}
    if len(visitors) >= max(_FEWEST_PEOPLE, len(referred) / 7):
        return lambda piece: is_visitor(piece) or is_a_click(piece)
    if len(referred) >= _FEWEST_PEOPLE:
        return lambda piece: (
            names_a_browser(piece) and (may_be_a_person(piece) or is_a_click(piece))
        )
    return lambda piece: names_a_browser(piece) or not browsers


def _in_quiet_times(pieces: list[Piece]) -> list[Piece]:
    times = [piece.row.request.time for piece in pieces]
    slot = min(max((max(times, default=0) - min(times, default=0)) / 100, MINUTE), DAY)
    slots = grouped(pieces, lambda piece: piece.row.request.time // slot).values()
    if len(slots) < 2:
        return pieces
    most = _SURGE * (quantiles(map(len, slots), method="inclusive")[0] + 1)
    return [piece for in_slot in slots if len(in_slot) <= most for piece in in_slot]
