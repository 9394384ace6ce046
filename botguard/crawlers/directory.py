"""Who a user agent is: the operator's own entries, then the tables, then general rules."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from botguard.crawlers.guess import guess
from botguard.crawlers.long_tail import lesser_crawlers
from botguard.crawlers.signature import SignatureIndex, words_of
from botguard.crawlers.table import headless_browsers, major_crawlers
from botguard.model.bots import Bot, Signature
from botguard.model.cache import Cache
from botguard.model.cdns import HIDDEN_AGENT
from botguard.model.patterns import NAME_WORDS, head_of, literal

if TYPE_CHECKING:
    from botguard.settings.policy import CustomCrawler

UNLISTED = " (unlisted)"
CACHE_BYTES = 2_000_000
_NAMELESS = ("", "-", HIDDEN_AGENT)
_ENTRY_BYTES = 250  # a slot in the cache, and perhaps a guessed Bot


@cache
def _major() -> SignatureIndex:
    return SignatureIndex(major_crawlers())


@cache
def _headless() -> SignatureIndex:
    return SignatureIndex(headless_browsers())


@cache
def _lesser() -> SignatureIndex:
    taken = {*_major().by_name, *_headless().by_name, HIDDEN_AGENT.lower()}
    return SignatureIndex(
        entry for entry in lesser_crawlers() if entry.bot.name.lower() not in taken
    )


def _indexes() -> Iterator[SignatureIndex]:
    """In the order in which they are tried. Each is built when it is first needed."""
    return (build() for build in (_major, _lesser, _headless))


def _custom(own: "CustomCrawler") -> Signature:
    bot = Bot(own.name, own.category, "", literal(own.contains), protected=own.category == "search")
    return Signature(_as_nginx_compares(own.contains), bot)


def _as_nginx_compares(text: str) -> str:
    """It ignores the case of ASCII letters, and of no others."""
    return text.encode("utf-8", "surrogateescape").lower().decode("utf-8", "surrogateescape")


class CrawlerDirectory:
    def __init__(self, custom: Iterable["CustomCrawler"] = ()) -> None:
        self.custom = list(map(_custom, custom))
        self.major = tuple(entry.bot for entry in _major().by_name.values())
        # The cache's own method, since a Python call for each line would double the cost of a hit.
        self.classify: Callable[[str], Bot | None] = Cache(
            self._identify, CACHE_BYTES, _ENTRY_BYTES
        ).__getitem__

    def tables(self) -> list[list[Signature]]:
        return [list(index.by_name.values()) for index in _indexes()]

    def find(self, name: str) -> Bot | None:
        signature = self.signature(name)
        return signature.bot if signature else None

    def signature(self, name: str) -> Signature | None:
        lowered = name.strip().lower()
        own = next((entry for entry in self.custom if entry.bot.name.lower() == lowered), None)
        return own or next(filter(None, (index.by_name.get(lowered) for index in _indexes())), None)

    def _identify(self, agent: str) -> Bot | None:
        agent = head_of(agent)
        lowered = agent.lower() if agent.isascii() else _as_nginx_compares(agent)
        for text, own, *_ in self.custom:
            if text in lowered:
                return own
        words = set(in_order := words_of(lowered))
        searched = words if len(in_order) <= NAME_WORDS else set()
        for index in _indexes():
            if bot := index.match(lowered, searched):
                break
        else:
            bot = guess(agent, lowered, words) if agent.strip() not in _NAMELESS else None
        if bot and self.find(bot.name) not in (None, bot):
            # Under a listed name it would share that crawler's counts and rules.
            return replace(bot, name=bot.name + UNLISTED, pattern="")
        return bot
