"""What is known about an automated user agent."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, get_args

from botguard.model.addresses import NetworkSet

Category = Literal[
    "ai-training",
    "ai-search",
    "ai-user",
    "search",
    "seo",
    "social",
    "feed",
    "monitor",
    "archive",
    "scanner",
    "tool",
    "unknown",
]
CATEGORIES: tuple[Category, ...] = get_args(Category)
SEND_NO_VISITORS = ("ai-training", "seo", "archive", "scanner", "unknown")
# Of robots.txt. The other categories fetch for a person or a service.
READERS = ("ai-training", "ai-search", "search", "seo", "archive", "unknown")

Verdict = Literal["verified", "spoofed", "unknown"]

# Where Google and Bing have crawled from for many years. Only ever a reason to leave one alone.
SEARCH_HOMES = NetworkSet(
    ("66.249.64.0/19", "40.77.167.0/24", "52.167.144.0/24", "157.55.39.0/24", "207.46.13.0/24")
)


@dataclass(frozen=True, slots=True)
class Bot:
    name: str
    category: Category
    operator: str = ""
    # A case-insensitive regex, valid in Python and PCRE, from a shipped table or the config.
    # Empty when the name was read from a stranger's string: that name is for reports only.
    pattern: str = ""
    range_feeds: tuple[str, ...] = ()  # URLs of the operator's published address ranges
    dns_suffixes: tuple[str, ...] = ()  # reverse DNS names, each with its leading dot
    honours_crawl_delay: bool = False
    # It belongs to a search engine that sends sites their visitors, so slowing it may cost some.
    # It has no fixed limit, and is throttled only at critical.
    protected: bool = False
    headless: bool = False  # a browser that a program drives, and so can pass the gate

    @property
    def verifiable(self) -> bool:
        return bool(self.range_feeds or self.dns_suffixes)

    @property
    def never_blocked(self) -> bool:
        """By an automatic rule: a 403 drops pages from an index, while a 429 only slows it."""
        return self.protected or self.category == "search"

    @property
    def lesser_search(self) -> bool:
        return self.category == "search" and not self.protected


class Signature(NamedTuple):
    """`bot.pattern` in its parts, from which nginx's regexes are built."""

    text: str  # in lower case; every agent that the pattern matches contains it
    bot: Bot
    anchored: bool = False  # the agent starts with it
    doubtful: bool = False  # it does not count in an agent that may be a person's
    after: str = ""  # a regex that holds where it ends


class Directory(Protocol):
    """The crawler tables. Every look-up is pure."""

    @property
    def custom(self) -> Sequence[Signature]:
        """The operator's entries. The first whose text is in an agent names it."""

    def tables(self) -> Sequence[Sequence[Signature]]:
        """The rest. The first table to match names an agent, by its leftmost, longest match."""

    @property
    def major(self) -> Sequence[Bot]:
        """The project's own table, without the long tail."""

    def classify(self, agent: str) -> Bot | None:
        """The bot behind a user agent; None for a browser or a missing one."""

    def find(self, name: str) -> Bot | None:
        """The bot of that name, in any case, if a shipped table or the config has it."""
