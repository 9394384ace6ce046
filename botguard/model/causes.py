"""Work that the site need not do: what a request is a case of, and what each such cause costs."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from botguard.model.bots import READERS, Bot
from botguard.model.paths import pattern_of
from botguard.model.requests import REFUSALS, REPEATED, Request
from botguard.model.text import MINUTE

# `all` has the keys PAGES and FILES. `page`, `file` and `repeat` are by pattern, `trap` by the
# path of a Disallow line, and the last two by a file's path.
Kind = Literal["all", "page", "file", "repeat", "trap", "missing", "uncached"]
PAGES, FILES = "pages", "files"

_REMEMBERED = 5000  # answers
_LONGEST_KEY = 200
_NOT_FOUND = (404, 410)
# Two of these may be of one size and yet differ.
_PERSONAL = re.compile(
    r"(?<![a-z])(?:admin|cart|basket|checkout|account|log_?in|sign_?in|auth|api|graphql|ajax"
    r"|dashboard|profile|inbox|cron|health|token|nonce|session)",
    re.IGNORECASE,
).search
# Each finds the text that a Disallow line would name. Paging and an item's id lead to real pages.
TRAPS = {
    name: re.compile(regex, re.ASCII | re.IGNORECASE).search
    for name, regex in {
        "session ids": r"[?&;](?:\w{0,12}sess(?:ion)?_?id|sid|oscsid|zenid)=(?=[\w-]{16})",
        "filters": r"[?&](?:filter|facet|query_type_|(?:(?:min|max)_price|price|colou?r|brand)=)",
        "sort orders": r"[?&](?:order_?by|order|sort(?:_?by|_?order)?|product_list_order)=",
        "calendars": r"[?&](?:date|day|week|month|year|eventdate|tribe-bar-date|ical)="
        r"|/(?:calendar|events?|agenda)/(?:(?:day|week|month|list)/)?\d\d"
        r"(?=\d\d[-/]\d\d?(?:[-/]\d\d?)?/?(?:\?|$))",
        "old revisions": r"[?&](?:oldid=|diff=|action=history)|(?<=[^/])/(?:blame|commits?)/"
        r"|(?<=[^/])/(?:compare|archive|tree|blob|raw|diff|log)/(?=.*\b[0-9a-f]{40}\b)",
        "searches": r"\?s=|/search/?\?",
        "reply and cart links": r"[?&](?:replytocom|add[-_]to[-_](?:cart|wishlist)|redirect_to)=",
    }.items()
}


class Cost(NamedTuple):
    requests: float = 0
    bytes: float = 0
    timed: float = 0  # of the requests: those whose server time was logged
    seconds: float = 0  # theirs

    def plus(self, other: "Cost") -> "Cost":
        return Cost._make(map(sum, zip(self, other, strict=True)))

    def all_seconds(self, usual: float) -> float:
        """A request with no time counts like the others here, or else as `usual`."""
        return self.requests * (self.seconds / self.timed if self.timed else usual)

    @property
    def weight(self) -> float:
        """To choose which few to keep."""
        return self.seconds + self.requests / 10 + self.bytes / 1e6

    def as_json(self) -> dict[str, object]:
        counts = {"requests": round(self.requests), "bytes": round(self.bytes)}
        seconds = round(self.seconds, 3) if self.timed else None
        return counts | {"seconds": seconds, "timed": round(self.timed)}


Costs = dict[tuple[Kind, str], Cost]


def add_cost(costs: Costs, cause: tuple[Kind, str], cost: Cost) -> None:
    costs[cause] = cost.plus(costs.get(cause, Cost()))


def cost_of(request: Request, weight: float) -> Cost:
    timed = 0 if request.seconds is None else weight
    return Cost(weight, weight * request.size, timed, weight * (request.seconds or 0))


class Repeats:
    """A cache of one minute, which takes two answers of one size to be the same."""

    def __init__(self) -> None:
        self._kept: dict[int, tuple[float, int, str]] = {}

    def has(self, cache: str, target: str, time: float, size: int, address: str = "") -> bool:
        """Whether it has this answer: in a site's cache, from another address; or, with no
        `address`, in the cache of the browser at the address `cache`."""
        kept = self._kept.get(key := hash((cache, target)))
        if kept and size == kept[1] and -MINUTE < time - kept[0] < MINUTE:
            return address != kept[2] or not address
        if len(self._kept) >= _REMEMBERED:
            self._kept.clear()
        self._kept[key] = (time, size, address)
        return False


def causes_of(
    request: Request, page: bool, asset: bool, bot: Bot | None
) -> Iterator[tuple[Kind, str]]:
    """`page`: it reached a backend. `asset`: its URL is a static file's."""
    yield "all", PAGES if page else FILES
    if request.method not in ("GET", "HEAD") or request.status in REFUSALS:
        return
    target, again = request.target, request.marks & REPEATED and request.status == 200
    path = target.partition("?")[0][:_LONGEST_KEY]
    if asset and request.status in _NOT_FOUND:
        yield "missing", path
    elif asset and again and not page:
        yield "uncached", path
    elif page and again and request.size and not (request.user or _PERSONAL(target)):
        yield "repeat", pattern_of(target)
    if page and not asset and bot and bot.category in READERS:
        found = next(filter(None, (search(target) for search in TRAPS.values())), None)
        if found and target.startswith("/"):
            yield "trap", found[0] if found.start() == 0 else f"/*{found[0]}"
