"""The clients, modelled: which requests are one visit, and who would get through a gate."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from botguard.logs.merge import Entry
from botguard.model.patterns import is_program
from botguard.model.replay import PEOPLE, Passes
from botguard.model.requests import REFUSALS, Request
from botguard.model.rules import MAX_SITES
from botguard.model.targets import ASSET, Targets, costs_cpu
from botguard.model.text import MINUTE
from botguard.replay.backend import Cost, Prices

PATIENCE = 40  # seconds, for a page or for a turn
_VISIT_GAP = 30 * MINUTE
_LONGEST_READ = 50  # pages: a client that asks for more is not put off by a failure
_SHARED = 5  # user agents at one address
_READ_AHEAD, _MAX_REMEMBERED = 10_000, 20_000  # lines, and clients


@dataclass(slots=True)
class Standing:
    """How a visit is going, at one site."""

    fate: str = "served"  # or "delayed" or "refused"
    has_pass: bool = False
    turn_ends: float = 0
    delay: float = 0  # by which its requests come later than in the log
    held: "list[Asked] | None" = None  # while it waits for a turn, what it would have asked for
    gone: bool = False


@dataclass(slots=True, eq=False)
class Visit:
    """The requests of one address under one user agent, until it falls silent."""

    first: Entry
    loads_assets: bool
    last: float = 0
    pages: int = 0
    label: str = ""
    passes: bool = False
    patience: float = PATIENCE
    guarded: Standing | None = None  # each is None while there is nothing to tell
    unguarded: Standing | None = None

    @property
    def kept_until(self) -> float:
        """A swarm of new addresses must not make it forget a reader between two pages."""
        return self.last + _VISIT_GAP * self.loads_assets

    @property
    def gives_up(self) -> bool:
        return self.passes and self.pages <= _LONGEST_READ


# When it comes, its line, whose it is, and its cost if it is a page.
Asked = tuple[float, Entry, Visit, Cost | None]


class Visitors:
    def __init__(self, targets: Targets, prices: Prices, passes: Passes = "guess") -> None:
        self.visits = Counter[str]()  # by label
        self._targets, self._prices, self._passes = targets, prices, passes
        # By client. At a shared address, also by client and page.
        self._latest: dict[tuple[str, ...], Visit] = {}
        self._browsers = Counter[str]()  # that each address has shown
        self._own_hosts: set[str] = set()

    def judge(self, visit: Visit) -> None:
        """A log cannot say who runs JavaScript. A browser that loads assets is taken to."""
        agent = visit.first[1].agent
        if (visit.loads_assets or self._passes == "all") and agent and not is_program(agent):
            visit.passes, visit.label = True, PEOPLE

    def follow(self, chunks: Iterable[list[Entry]]) -> Iterator[list[Asked]]:
        """It reads ahead, so that a visit is judged by what it does later too."""
        ahead: deque[tuple[list[Asked], list[Visit]]] = deque()
        lines = 0
        for entries in filter(None, chunks):
            ahead.append(self._sort(entries))
            lines += len(entries)
            while lines - len(ahead[0][0]) >= _READ_AHEAD:
                lines -= len(ahead[0][0])
                yield self._judged(*ahead.popleft())
        while ahead:
            yield self._judged(*ahead.popleft())

    def _judged(self, asked: list[Asked], begun: list[Visit]) -> list[Asked]:
        for visit in begun:
            self.judge(visit)
            self.visits[visit.label] += 1
        return asked

    def _sort(self, entries: list[Entry]) -> tuple[list[Asked], list[Visit]]:
        """Each request with its visit, and the visits that begin among them."""
        if len(self._latest) > _MAX_REMEMBERED:
            by_age = sorted(self._latest.items(), key=lambda item: item[1].kept_until)
            self._latest = dict(by_age[-_MAX_REMEMBERED // 2 :])
            self._browsers = Counter(key[0] for key in self._latest if len(key) == 3)
        latest, kinds, price = self._latest, self._targets.cache, self._prices.of
        asked: list[Asked] = []
        begun = []
        for entry in entries:
            time, request, _ = entry
            client = (request.address, request.forwarded, request.agent)
            visit = earlier = latest.get(client)
            kind = kinds.get(request.target) or self._targets.kind(request.target)
            if earlier is None:
                self._browsers[request.address] += 1
            elif is_shared := earlier.loads_assets and self._browsers[request.address] >= _SHARED:
                visit = self._led_from(client, request, kind == ASSET)
            if visit is None or time > visit.last + _VISIT_GAP:
                # One that loaded assets on an earlier visit has them cached.
                visit = latest[client] = Visit(entry, earlier is not None and earlier.loads_assets)
                begun.append(visit)
            visit.last, cost = time, None
            if kind == ASSET:
                visit.loads_assets = True
            elif earlier and is_shared:
                latest[*client, request.target] = visit
            if costs_cpu(kind, request.marks) and request.status not in REFUSALS:
                visit.pages += 1
                cost = price(request)
            asked.append((time, entry, visit, cost))
        return asked, begun

    def _led_from(self, client: tuple[str, ...], request: Request, is_asset: bool) -> Visit | None:
        """Many people at one address have the same browser. Only their referers tell them apart,
        and whoever comes from outside the site is someone new."""
        host, _, path = request.referer.partition("//")[2].partition("/")
        if is_asset and host and len(self._own_hosts) < MAX_SITES:
            self._own_hosts.add(host)
        if not is_asset and request.method == "GET" and host not in self._own_hosts:
            return None
        return self._latest.get((*client, f"/{path}")) or self._latest[client]
