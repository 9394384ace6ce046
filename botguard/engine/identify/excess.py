"""The recent traffic that no rule or budget accounts for, sorted by what it shows of itself.

A load is so much a minute: CPU seconds, or bytes.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Literal, NamedTuple

from botguard.engine import tuning
from botguard.engine.identify.spending import demand_of
from botguard.engine.identify.usual_share import UsualShares
from botguard.engine.matching import Matchers
from botguard.engine.observe.accounts import Account
from botguard.engine.observe.counts import Counts
from botguard.engine.observe.sample import Row
from botguard.engine.observe.signs import is_browser, loads_assets, sign_of
from botguard.model.patterns import is_challengeable
from botguard.model.requests import NO_HEADERS, REFUSALS
from botguard.model.rules import Rule
from botguard.model.text import MINUTE
from botguard.settings.treat import ConfiguredActions

Resource = Literal["cpu", "bandwidth"]
# In the order in which they give way.
Manner = Literal[
    "program",  # shows no sign, and cannot be challenged
    "bare",  # names a browser, but does not act like the site's visitors
    "visitor",  # acts like them, and has not been challenged
    "signs",  # shows some other sign, or passed a challenge
]

_TRACKING = re.compile(r"[?&](?:(?:utm|mc|mkt|ck)?_\w+|\w*clid|igsh\w*|ref|si|share\w*)=[^&]*")


class Piece(NamedTuple):
    row: Row
    load: float
    manner: Manner
    sign: str
    visitor: bool  # it acts like the site's visitors, challenged or not


class Excess:
    def __init__(
        self,
        resource: Resource,
        counts: Counts,
        matchers: Matchers,
        actions: ConfiguredActions,
        usual: UsualShares,
        budgeted: Collection[Account],
        challenge: bool,
        now: float,
    ) -> None:
        self.resource, self.now = resource, now
        self._counts, self._usual, self._challenge = counts, usual, challenge
        self._budgeted, self._actions = set(budgeted), actions
        self.spared = 0.0  # the load that the operator's word leaves alone
        self.assets: dict[Account, float] = defaultdict(float)  # each one's load in assets
        self._in_force, self._left_alone = matchers.in_force(), matchers.left_alone()
        stream = counts.sample.pages if resource == "cpu" else counts.sample.bytes
        pieces: list[Piece] = []
        self.total = until = 0.0  # the load of all that was served, ruled or not
        # A longer look tells more, but a flood that has met a rule may have changed since.
        hurried = resource == "bandwidth" or counts.watchlist.expects_a_new_shape(resource, now)
        for minutes in (tuning.NEW_SHAPE_MINUTES,) * hurried + tuning.WINDOWS_MINUTES:
            self.since = max(now - minutes * MINUTE, min(stream.complete_since, now - MINUTE))
            for row in stream.since(self.since):
                if row.request.status not in REFUSALS and not 0 < until <= row.request.time:
                    self.total += (cost := self._cost(row))
                    pieces += self._judge(row, cost) if cost else ()
            until = self.since
            if len(pieces) >= tuning.ENOUGH_ROWS[resource]:
                break
        self.minutes = (now - self.since) / MINUTE
        self.total, self.spared = self.total / self.minutes, self.spared / self.minutes
        self.assets = {account: cost / self.minutes for account, cost in self.assets.items()}
        pieces = [piece._replace(load=piece.load / self.minutes) for piece in pieces]
        if not usual.assets_are_logged:  # so a crowd cannot be expected to load them
            as_visitors = [p._replace(visitor=p.visitor or p.manner == "bare") for p in pieces]
            crowd = {id(piece.row) for piece in split_crowd(as_visitors)[0]}
            pieces = [_as_visitor(piece) if id(piece.row) in crowd else piece for piece in pieces]
        self.pieces = _bare_in_proportion(pieces, usual.visitor_ratio)
        self.load = load_of(self.pieces)
        usual_load = counts.usual.per_minute("pages" if resource == "cpu" else "bytes")
        self.usual_load = usual_load * (counts.page_cost.per_page if resource == "cpu" else 1)

    def _cost(self, row: Row) -> float:
        if self.resource == "cpu":
            return demand_of(row, self._counts)
        return row.weight * row.request.size

    def _judge(self, row: Row, cost: float) -> Iterator[Piece]:
        request, rule = row.request, self._in_force.match(row.request)
        made = self._counts.watchlist.in_force[rule.subject].created if rule else 0
        if rule and (self._accounts_for(rule) or request.time < made + tuning.LANDS_SECONDS):
            return
        account = row.named or row.client.account
        if account and row.asset:
            self.assets[account] += cost
        bot = account.bot if account and account in self._budgeted else None
        if not rule and bot and bot.category != "tool":
            return
        passed = rule is not None and rule.action == "challenge"
        if self._actions.settles(request.host, row.bot) or (
            self._left_alone and self._left_alone.match(request)
        ):
            self.spared += cost
            return
        sign, browser = sign_of(request, row.client, row.bot), is_browser(request.agent, row.bot)
        by_assets = self._usual.assets_are_logged
        referred = request.referer != "" or passed
        visitor = (
            browser
            and not request.marks & NO_HEADERS
            and (loads_assets(row.client, 2) or (referred and not by_assets))
        )
        manner: Manner = "signs" if sign else "program"
        if passed:
            manner, sign = "signs", "it passes the challenge"
        elif not row.asset and self._challenge and request.agent and is_challengeable(request):
            manner = "visitor" if visitor else "bare"
        elif browser and not sign and (row.asset or is_challengeable(request)):
            manner, sign = "signs", "it has a browser's name, and cannot be challenged"
        yield Piece(row, cost, manner, sign, visitor)

    def _accounts_for(self, rule: Rule) -> bool:
        """Not a challenge, which is passed; nor a throttle on pages, if bytes are the trouble."""
        if rule.action == "challenge":
            return False
        return self.resource == "cpu" or rule.action == "block" or not rule.pages_only

    def of(self, *manners: Manner) -> list[Piece]:
        return [piece for piece in self.pieces if piece.manner in manners]

    def per_minute(self, pieces: Iterable[Piece]) -> float:
        return sum(piece.row.weight for piece in pieces) / self.minutes

    def goes_on(self, pieces: Iterable[Piece]) -> bool:
        since, share = self.now - MINUTE, min(1, 1 / self.minutes)
        latest = [(piece.load, piece.row.request.time >= since) for piece in pieces]
        return sum(load for load, late in latest if late) >= share / 4 * sum(a for a, _ in latest)


def load_of(pieces: Iterable[Piece]) -> float:
    return sum(piece.load for piece in pieces)


def _bare_in_proportion(pieces: list[Piece], usual_ratio: float) -> list[Piece]:
    """Some visitors always look bare, as their assets are cached. A usual share is no flood."""
    visitors = load_of(piece for piece in pieces if piece.manner == "visitor")
    bare = load_of(piece for piece in pieces if piece.manner == "bare")
    ratio = min(max(usual_ratio, tuning.VISITORS_RANGE[0]), tuning.VISITORS_RANGE[1])
    if bare > tuning.BARE_SWING * visitors * (1 - ratio) / ratio:
        return pieces
    return list(map(_as_visitor, pieces))


def _as_visitor(piece: Piece) -> Piece:
    plausible = piece.manner == "bare" and not piece.row.request.marks & NO_HEADERS
    return piece._replace(manner="visitor", visitor=True) if plausible else piece


def split_crowd(pieces: list[Piece]) -> tuple[list[Piece], list[Piece]]:
    """The crowd, and the rest. People flock to a few URLs, while a crawler wants each page once."""
    articles = [_TRACKING.sub("", piece.row.request.target) for piece in pieces]
    readers = Counter(
        a for a, _ in {(a, _reader(p)) for a, p in zip(articles, pieces, strict=True)}
    )
    popular = max(tuning.CROWD_READERS, len(pieces) * tuning.CROWD_SHARE)
    crowd: list[Piece] = []
    rest: list[Piece] = []
    for article, piece in zip(articles, pieces, strict=True):
        row = piece.row
        light = row.client.account is None
        (crowd if piece.visitor and light and readers[article] >= popular else rest).append(piece)
    return crowd, rest


def _reader(piece: Piece) -> tuple[str, str]:
    return piece.row.client.key, piece.row.request.agent
