"""The running totals of each crawler."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress
from zlib import crc32

from botguard.analysis.pages import ROBOTS_TXT, Pattern
from botguard.analysis.weights import load_of
from botguard.model.bots import Bot, Directory
from botguard.model.cache import Cache
from botguard.report.analysis import Crawler, Load

# A stranger can invent any number of names. The tables' own are never merged.
MAX_GUESSED_NAMES = 1000
OTHERS = Bot("(other unlisted bots)", "unknown")
MAX_ADDRESSES = 60_000  # held, over all crawlers
_CACHE_BYTES = 2_000_000
_REQUESTS_BETWEEN_CHECKS = 5000

# A request's time, local hour, address, page pattern and weight.
Row = tuple[float, int, str, Pattern, int]


class BotNames:
    def __init__(self, directory: Directory, only_bot: str | None) -> None:
        self._directory = directory
        self._only = only_bot and only_bot.lower()
        self._guessed = 0
        self.bots = {OTHERS.name.lower(): OTHERS}
        self.by_agent = Cache(self._name, _CACHE_BYTES)

    def _name(self, agent: str) -> str:
        """The empty string if it is not a bot that was asked for."""
        bot = self._directory.classify(agent)
        wanted = bot and self._only in (None, bot.name.lower())
        return self._admit(bot).name if bot and wanted else ""

    def _admit(self, bot: Bot) -> Bot:
        key = bot.name.lower()
        if key not in self.bots and not bot.pattern:
            if self._guessed == MAX_GUESSED_NAMES:
                return OTHERS
            self._guessed += 1
        return self.bots.setdefault(key, bot)


class DistinctAddresses:
    """A count that is exact while memory allows, and then from a sample."""

    def __init__(self) -> None:
        self._held: set[str] = set()
        self._one_in = 1

    def __len__(self) -> int:
        return len(self._held)

    @property
    def total(self) -> int:
        return len(self._held - {""}) * self._one_in

    @property
    def estimated(self) -> bool:
        return self._one_in > 1

    def update(self, addresses: Iterable[str]) -> None:
        self._held.update(filter(self._is_sampled, addresses) if self.estimated else addresses)

    def halve(self) -> None:
        self._one_in *= 2
        self._held = set(filter(self._is_sampled, self._held))

    def _is_sampled(self, address: str) -> bool:
        # Not hash(), which would give another estimate on each run. Multiplying mixes the CRC,
        # whose bits alone follow the pattern of consecutive addresses.
        mixed = crc32(address.encode("utf-8", "surrogateescape")) * 0x9E3779B1 & 0xFFFFFFFF
        return mixed * self._one_in < 2**32


class CrawlerTallies:
    def __init__(self, names: BotNames) -> None:
        self._names = names
        self._crawlers: dict[str, Crawler] = {}
        self._addresses: defaultdict[str, DistinctAddresses] = defaultdict(DistinctAddresses)
        self._waiting: defaultdict[str, list[Row]] = defaultdict(list)
        self._waiting_count = 0

    def count(self, names: Sequence[str], rows: Iterable[Row]) -> None:
        """Rows wait until there are enough to be summed by the column, which is far quicker."""
        waiting = self._waiting
        for name, row in zip(filter(None, names), compress(rows, names), strict=True):
            waiting[name].append(row)
        self._waiting_count += len(names) - names.count("")
        if self._waiting_count > _REQUESTS_BETWEEN_CHECKS:
            self._settle()

    def requests(self) -> Counter[str]:
        self._settle()
        return Counter({name: crawler.load.requests for name, crawler in self._crawlers.items()})

    def heaviest_first(self) -> list[Crawler]:
        self._settle()
        for name, crawler in self._crawlers.items():
            addresses = self._addresses[name]
            crawler.addresses = min(addresses.total, crawler.load.requests)
            crawler.addresses_estimated = addresses.estimated
        return sorted(
            self._crawlers.values(), key=lambda c: (-c.load.pages, -c.load.requests, c.bot.name)
        )

    def _settle(self) -> None:
        for name, rows in self._waiting.items():
            self._add(name, rows)
        self._waiting.clear()
        self._waiting_count = 0
        while sum(map(len, self._addresses.values())) > MAX_ADDRESSES:
            max(self._addresses.values(), key=len).halve()

    def _add(self, name: str, rows: list[Row]) -> None:
        times, hours, addresses, pages, weights = zip(*rows, strict=True)
        if name not in self._crawlers:
            bot = self._names.bots[name.lower()]
            self._crawlers[name] = Crawler(bot, Load(), 0, False, times[0], times[0], 0, {})
        crawler = self._crawlers[name]
        crawler.load.add(load_of(sum(weights)))
        crawler.first_seen = min(crawler.first_seen, *times)
        crawler.last_seen = max(crawler.last_seen, *times)
        crawler.robots_txt += pages.count(ROBOTS_TXT)
        self._addresses[name].update(addresses)
        page_counts = Counter(compress(hours, pages))
        for hour, count in Counter(hours).items():
            day, hour_of_day = divmod(hour, 24)
            if day not in crawler.days:
                crawler.days[day] = array("I", [0] * 25)
            crawler.days[day][hour_of_day] += count
            crawler.days[day][24] += page_counts[hour]
