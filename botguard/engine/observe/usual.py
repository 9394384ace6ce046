"""The site's usual traffic: a sample of each day's hours in which the host could afford it.

Every day has the same number of rows, so a flood that grows for a week does not take it over.
"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import countOf, itemgetter
from random import Random
from sys import intern
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator

from botguard.engine.observe.claims import is_browser, loads_assets, shows_no_person
from botguard.engine.observe.sample import Row, Sample
from botguard.model.cdns import HIDDEN_AGENT
from botguard.model.clock import Time
from botguard.model.requests import NO_HEADERS, REFUSALS, Request
from botguard.model.text import DAY, MINUTE

DAYS_KEPT = 9
STRETCH = 5 * MINUTE
_LEFT_OUT = 30 * MINUTE  # or a flood's first minutes would be usual, and protect it
_ASSETS_FOLLOW = MINUTE
_ENOUGH_MINUTES = 15
_ROWS_A_STRETCH = 30
_ROWS_A_VISITOR = 2  # in a day, so that no one client's habits are the site's

# Pages that may be people's, others, and those that failed or name a crawler; then bytes.
Part = Literal["people", "others", "crawlers", "downloads"]
_ROWS_A_DAY: dict[Part, int] = {"people": 200, "others": 50, "crawlers": 40, "downloads": 40}

_Shared = Annotated[str, AfterValidator(intern)]


class Seen(NamedTuple):
    time: Time
    client: str
    agent: _Shared
    method: _Shared
    target: str  # without the values of its parameters, which may be secrets
    signed_in: bool = False
    browser: bool = False
    assets: bool = False  # its client loaded several
    referred: bool = False
    proxied: bool = False  # so its address is not its client's
    marks: int = 0
    site: _Shared = ""

    @property
    def request(self) -> Request:
        address, user = self.client.partition("/")[0], "-" if self.signed_in else ""
        fields = (self.time, address, self.method, self.target, 200, 0, "", self.agent, user)
        return Request(*fields, marks=self.marks)


_client, _browser = itemgetter(1), itemgetter(1, 2)


@dataclass
class Reservoir:
    """A fair sample of all that it has been offered."""

    rows: list[Seen] = field(default_factory=list)
    offered: int = 0

    def offer(self, rows: Iterable[Seen], size: int, each: int, random: Random) -> None:
        """It holds `each` rows of a browser at most, and those of three at one address."""
        held, at = self.rows.copy(), Counter(map(_client, self.rows))
        for row in rows:
            if (here := at.get(row.client, 0)) >= each and (
                (here >= 3 * each and not row.proxied)
                or countOf(map(_browser, held), _browser(row)) >= each
            ):
                continue
            self.offered += 1
            place = len(self.rows) if len(self.rows) < size else random.randrange(self.offered)
            if place < size:
                self.rows[place : place + 1] = [row]
                held.append(row)
                at[row.client] += 1


@dataclass
class Day:
    began: Time
    minutes: float = 0
    # Of the traffic that names no crawler.
    pages: float = 0
    bytes: float = 0
    parts: dict[Part, Reservoir] = field(default_factory=dict)


class _Stretch(NamedTuple):
    end: float
    pages: float
    bytes: float
    parts: dict[Part, list[Seen]]


@dataclass
class Usual:
    days: list[Day] = field(default_factory=list)  # the oldest first
    stand_in: Reservoir = field(default_factory=Reservoir)  # likely people, until there are days
    read_old_logs: bool = False

    def __post_init__(self) -> None:
        self.version = 0
        self.waiting: deque[_Stretch] = deque()

    @property
    def known(self) -> bool:
        return sum(day.minutes for day in self.days) >= _ENOUGH_MINUTES

    def rows(self, part: Part) -> list[Seen]:
        """The oldest first."""
        if not self.known:
            return sorted(self.stand_in.rows) if part == "people" else []
        return sorted(row for day in self.days if part in day.parts for row in day.parts[part].rows)

    def offered(self, part: Part) -> int:
        """How much traffic the part's rows stand for, beside the other parts'."""
        if not self.known:
            return int(part == "people")
        return sum(day.parts[part].offered for day in self.days if part in day.parts)

    def per_minute(self, unit: Literal["pages", "bytes"]) -> float:
        total = sum(day.pages if unit == "pages" else day.bytes for day in self.days)
        return total / (sum(day.minutes for day in self.days) or 1)

    def learn(self, sample: Sample, now: float, affordable: bool, seed: int) -> None:
        """Call after each stretch. A client cannot know `seed`, so cannot aim at the sample."""
        end = now - _ASSETS_FOLLOW
        if affordable:
            self.waiting.append(_stretch(sample, end))
        elif self.waiting and self.waiting[-1].end > end - 1.5 * STRETCH:
            self.waiting.pop()  # the trouble may have begun in it
        while self.waiting and self.waiting[0].end <= end - _LEFT_OUT:
            self._admit(self.waiting.popleft(), Random(seed))
        self.note_visitors(sample, now, seed)

    def note_visitors(self, sample: Sample, now: float, seed: int) -> None:
        """Until the usual is known, those who act most like people stand in for it, once each."""
        if self.known:
            self.stand_in = Reservoir()
        else:
            rows = sample.pages.since(now - _ASSETS_FOLLOW - STRETCH)
            served = list(_served(rows, now + 1))
            likely = [row for row in served if _is_visit(row)]
            # Where CloudFront hides every browser, anyone may be a visitor.
            no_browsers = not (likely or any(seen.browser for seen in self.stand_in.rows))
            hidden = (row for row in served if row.request.agent == HIDDEN_AGENT)
            likely += (row for row in hidden if no_browsers or row.client.address_class == "proxy")
            (random := Random(seed)).shuffle(likely)  # or each would be known by its last page
            self.stand_in.offer(map(_seen, likely), _ROWS_A_DAY["people"], 1, random)
            self.version += 1

    def add_earlier(self, days: list[Day]) -> None:
        first = self.days[0].began if self.days else float("inf")
        self.days = [*(day for day in days if day.began < first), *self.days][-DAYS_KEPT:]
        self.read_old_logs = True
        self.version += 1

    def _admit(self, stretch: _Stretch, random: Random) -> None:
        if not self.days or stretch.end >= self.days[-1].began + DAY:
            self.days = [*self.days[1 - DAYS_KEPT :], Day(stretch.end)]
        day = self.days[-1]
        day.minutes += STRETCH / MINUTE
        day.pages, day.bytes = round(day.pages + stretch.pages), round(day.bytes + stretch.bytes)
        for part, rows in stretch.parts.items():
            if rows:
                reservoir = day.parts.setdefault(part, Reservoir())
                reservoir.offer(rows, _ROWS_A_DAY[part], _ROWS_A_VISITOR, random)
        self.version += 1


def _served(rows: Iterable[Row], end: float) -> Iterator[Row]:
    return (row for row in rows if row.request.time < end and row.request.status not in REFUSALS)


def _stretch(sample: Sample, end: float) -> _Stretch:
    pages, sent = (list(_served(s.since(end - STRETCH), end)) for s in (sample.pages, sample.bytes))
    parts: dict[Part, list[Row]] = {"people": [], "others": [], "crawlers": []}
    for row in pages:
        failed = row.request.status >= 400
        if not failed and _may_be_a_persons(row):
            parts["people"].append(row)
        else:
            parts["crawlers" if failed or row.named else "others"].append(row)
    parts["downloads"] = [row for row in sent if row.bot is None or row.named is None]
    return _Stretch(
        end,
        sum(row.weight for row in pages if row.page and row.named is None),
        sum(row.weight * row.request.size for row in sent if row.named is None),
        {p: [*map(_seen, rows[:: 1 + len(rows) // _ROWS_A_STRETCH])] for p, rows in parts.items()},
    )


def _may_be_a_persons(row: Row) -> bool:
    """Scrapers under a browser's name are part of any day, and should not shape what is spared."""
    if is_browser(row.request.agent, row.bot) and row.request.method in ("GET", "HEAD"):
        return bool(row.request.referer) or loads_assets(row.client)
    return not shows_no_person(row.request, row.bot)


def _is_visit(row: Row) -> bool:
    """More than a crawler would bother with: several assets, or a second page with a referer."""
    request, client = row.request, row.client
    if client.account or request.status >= 400 or not is_browser(request.agent, row.bot):
        return False
    return loads_assets(client, 2) or (2 <= client.total <= 5 and request.referer != "")


def _seen(row: Row) -> Seen:
    request = row.request
    path, mark, query = request.target.partition("?")
    names = query and "&".join([each.partition("=")[0][:40] for each in query.split("&")[:10]])
    return Seen(
        int(request.time),
        row.client.key,
        intern(request.agent),
        intern(request.method),
        path + mark + names,
        request.user != "",
        is_browser(request.agent, row.bot),
        loads_assets(row.client, 2),
        request.referer != "",
        row.client.address_class == "proxy",
        request.marks & NO_HEADERS,
        intern(request.host),
    )
