"""What an analysis found, ready to be shown. Names, paths and examples are strangers' text."""

from array import array
from collections import Counter
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Literal, NamedTuple

from botguard.model.bots import Bot, Category
from botguard.report.document import Finding
from botguard.report.periods import Dates

Grouping = Literal["hour", "day", "file", "site"]

# What a site loses by refusing a crawler.
LOSSES: dict[Category, str] = {
    "ai-training": "a place in AI training, but no visitors",
    "ai-search": "citations in AI answers, and their visitors",
    "ai-user": "answers to people who ask about the site",
    "search": "its search listings, and their visitors",
    "seo": "entries in its SEO tools, but no visitors",
    "social": "previews of shared links",
    "feed": "updates for its subscribers",
    "monitor": "its checks, which would report an outage",
    "archive": "copies in its archive, but no visitors",
    "scanner": "nothing, unless you ordered the scan",
    "tool": "every script that uses it, perhaps yours",
    "unknown": "nothing that is known",
}


@dataclass(slots=True)
class Load:
    requests: int = 0
    pages: int = 0
    assets: int = 0  # requests whose URL is not a page's, whatever served them
    by_bots: int = 0  # of the requests
    bytes: int = 0
    seconds: float = 0.0  # of server time, where the log has it
    refused: int = 0  # of the requests
    timed: int = 0  # those of them that had a time

    def add(self, other: "Load") -> None:
        self.requests += other.requests
        self.pages += other.pages
        self.assets += other.assets
        self.by_bots += other.by_bots
        self.refused += other.refused
        self.timed += other.timed
        self.bytes += other.bytes
        self.seconds += other.seconds


@dataclass(slots=True)
class Heavy:
    """A client, network, owner or path pattern."""

    name: str
    load: Load
    last_bot: str  # the latest name under which a bot came from it, if any
    at_least: bool  # the table was full, so earlier requests may have been dropped
    asn: int = 0  # its owner's number, if known
    owner: str = ""  # and its label


@dataclass(slots=True)
class Crawler:
    bot: Bot
    load: Load
    addresses: int
    addresses_estimated: bool
    first_seen: float
    last_seen: float
    robots_txt: int  # requests for it
    # By local day, numbered from 1970: the requests in each of its hours, and then its pages.
    days: dict[int, "array[int]"]
    came_before: bool = False  # the period that was selected
    obeys: bool | None = None  # robots.txt, if the logs can tell
    forbidden: int | None = None  # its requests for what that forbids, if it is known

    def requests_on(self, day: int) -> int:
        return sum(self.days[day][:24]) if day in self.days else 0

    def requests_in(self, hour: int) -> int:
        return self.days[hour // 24][hour % 24] if hour // 24 in self.days else 0

    def pages_on(self, day: int) -> int:
        return self.days[day][24] if day in self.days else 0

    def by_hour(self) -> dict[int, int]:
        return {
            day * 24 + hour: count
            for day, counts in sorted(self.days.items())
            for hour, count in enumerate(counts[:24])
            if count
        }

    def by_day(self) -> dict[int, int]:
        return {day: self.requests_on(day) for day in sorted(self.days)}


@dataclass(slots=True)
class LogFile:
    path: str
    lines: int = 0
    unparsed: int = 0
    load: Load = field(default_factory=Load)
    bots: Counter[str] = field(default_factory=Counter)


class Site(NamedTuple):
    name: str
    load: Load
    bots: Counter[str]  # the requests of each
    at_least: bool


@dataclass(slots=True)
class Analysis:
    zone: tzinfo
    selected: str  # such as "from 192.0.2.10": every total but the lines covers that alone
    only_bot: str | None  # the crawler, if one was selected
    files: list[LogFile]
    unparsed_example: str
    load: Load
    first_seen: float | None
    last_seen: float | None
    hours: dict[int, Load]  # by local hour, numbered from 1970, and in order
    crawlers: list[Crawler]  # each list has the heaviest first
    clients: list[Heavy]
    networks: list[Heavy]
    owners: list[Heavy]
    paths: list[Heavy]  # of pages, by server time where the log has it
    paths_by_bytes: list[Heavy]  # of every request
    timed_pages: int
    sites: list[Site]  # empty if the logs do not say
    statuses: dict[int, int]
    begins: float = 0  # the start of what was read, whoever came then
    ends: float = 0
    logs_begin: float = 0  # these two reach outside the period that was selected
    logs_end: float = 0
    credits: list[tuple[float, float]] = field(default_factory=list)  # times and balances
    findings: list[Finding] = field(default_factory=list)

    @property
    def timed(self) -> bool:
        return self.load.timed > 0

    @property
    def lines(self) -> int:
        return sum(file.lines for file in self.files)

    @property
    def unparsed(self) -> int:
        return sum(file.unparsed for file in self.files)

    @property
    def has_refusals(self) -> bool:
        """Enough to mention. Any site answers a few requests with 403."""
        return self.load.refused >= min(100, self.load.requests / 100)

    @property
    def dates(self) -> Dates:
        return Dates(self.zone, (self.last_seen or 0) - (self.first_seen or 0))

    def categories(self) -> dict[str, Load]:
        """Of the crawlers, the heaviest first."""
        loads: dict[str, Load] = {}
        for crawler in self.crawlers:
            loads.setdefault(crawler.bot.category, Load()).add(crawler.load)
        return dict(sorted(loads.items(), key=lambda item: (-item[1].pages, -item[1].requests)))

    def days(self) -> dict[int, Load]:
        days: dict[int, Load] = {}
        for hour, load in sorted(self.hours.items()):
            days.setdefault(hour // 24, Load()).add(load)
        return days
