"""The narrowest sources that cover most of a flood, and least of the usual traffic.

The flood is first divided by where and how it asks: a path pattern and a trait. Then each part is
pinned on who asks, if a few clients, networks, owners or user agents make it up.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from statistics import median
from typing import NamedTuple

from botguard.engine import tuning
from botguard.engine.identify.excess import Excess, Piece, load_of
from botguard.engine.identify.usual_share import Index, Share, UsualShares
from botguard.engine.observe.counts import Counts
from botguard.engine.observe.signs import is_browser
from botguard.model.bots import Directory
from botguard.model.cdns import HIDDEN_AGENT
from botguard.model.paths import EVERYWHERE, common_patterns, narrowness
from botguard.model.sources import TRAITS, Kind, Source, Trait, is_nameable

_OLD: tuple[Trait, ...] = ("before-2022", "before-2024")
_BROAD = ("", "browser", "program")  # of the traits
_STUDIED = 150  # rows, to choose patterns from
MOST_SENDERS: dict[Kind, int] = {"client": 100, "network": 24, "owner": 8, "agent": 100}
_MOST_NARROWED = 8  # each path pattern costs nginx a regex


Parts = dict[Source, list[Piece]]


class Signature(NamedTuple):
    parts: Parts
    share: Share

    @property
    def pieces(self) -> list[Piece]:
        return [piece for pieces in self.parts.values() for piece in pieces]

    @property
    def load(self) -> float:
        return load_of(self.pieces)


class SignatureSearch:
    def __init__(
        self, excess: Excess | None, usual: UsualShares, counts: Counts, directory: Directory
    ) -> None:
        """With no `excess` the pieces are from old logs, where any heavy sender has kept it up."""
        self._excess, self._usual = excess, usual
        self._counts, self._directory = counts, directory
        self._assets_too = excess is not None and excess.resource == "bandwidth"

    def share_of(self, sources: Sequence[Source]) -> Share:
        return self._usual.of(sources, max(map(_doubt, sources)), self._assets_too)

    def by_path(self, pieces: list[Piece], traits: bool) -> Iterator[Signature]:
        """The heaviest first. The last may cover people too, as nothing else covers the rest."""
        left, whole = pieces, load_of(pieces)
        for _ in range(tuning.MOST_PATTERNS):
            if load_of(left) <= tuning.STRAGGLERS * whole:
                return
            source, share = self._best(_studied(left), traits)
            met = [piece for piece in left if source.narrows_to(piece.row.request)]
            if not met:
                return
            left = [piece for piece in left if not source.narrows_to(piece.row.request)]
            yield Signature({source: met}, share)

    def _best(self, pieces: list[Piece], traits: bool) -> tuple[Source, Share]:
        requests = [piece.row.request for piece in pieces]
        index = Index(requests, self._counts.owners, self._directory)
        choices: list[Trait] = [*TRAITS] if traits else ["", "no-headers", *_OLD]
        cover = {
            source: count / len(requests)
            for pattern in common_patterns([request.target for request in requests])
            for trait in choices
            if (count := index.of([source := Source("swarm", pattern, trait=trait)]).bit_count())
        }
        if not cover:
            return Source("swarm", EVERYWHERE), self.share_of([Source("swarm", EVERYWHERE)])
        least = min(tuning.LEAST_COVER, max(cover.values()))
        shares = {source: self.share_of([source]) for source in cover if cover[source] >= least}

        def narrowest(sources: list[Source]) -> Source:
            most = max(cover[source] for source in sources)
            return min(
                (source for source in sources if cover[source] >= tuning.NEARLY * most),
                key=lambda s: (shares[s], [-n for n in narrowness(s.key)], s.trait in _BROAD, s),
            )

        whole = narrowest([*shares])
        if shares[whole].people <= (tuning.MOST_PEOPLE if traits else tuning.FEW_CHALLENGED):
            return whole, shares[whole]
        # Any part of what people read may be missing from a small sample of them by chance.
        expected = tuning.PRESUMED_ROWS * shares[whole].people
        for source in [source for source, share in shares.items() if share.spares_people]:
            doubt = max(_doubt(source), min(tuning.DOUBT["part"], cover[source] * expected))
            shares[source] = self._usual.of([source], doubt, self._assets_too)
        best = narrowest([s for s, share in shares.items() if share.spares_people] or [whole])
        return best, shares[best]

    def by_sender(
        self,
        found: Signature,
        kinds: Sequence[Kind],
        minutes: int,
        most: float,
        exempt: Callable[[Source], object],
    ) -> Iterator[Signature]:
        """For each kind of sender that can, a way to name most of it and meet few enough people.

        `minutes` is how long a client must have kept it up.
        """
        for kind in kinds:
            heavy = self._heavy(found.pieces, kind, minutes)
            parts = {source: part for source, part in heavy.items() if not exempt(source)}
            for choice in self._choices(parts, *found.parts):
                if load_of(chain(*choice.values())) >= tuning.SENDERS_COVER * found.load:
                    share = (
                        self._clients_share(choice)
                        if kind == "client"
                        else self.share_of([*choice])
                    )
                    if share.people <= most:
                        yield Signature(choice, share)
                        break

    def _choices(self, parts: Parts, where: Source) -> Iterator[Parts]:
        """The gentlest first."""
        unusual = {s: part for s, part in parts.items() if not self._usual.of([s]).traffic}
        for whole in filter(None, (unusual, parts)):
            kind = next(iter(whole)).kind
            may_narrow = kind != "client" and len(whole) <= _MOST_NARROWED
            # Strangers may share an owner or a user agent with the flood, but not its paths too.
            if not (kind in ("owner", "agent") and may_narrow):
                yield whole
            if may_narrow:
                yield {_narrowed(source, where): part for source, part in whole.items()}

    def _clients_share(self, parts: Parts) -> Share:
        """A client's own earlier visits cannot vouch for it, unless the site has no others."""
        pieces, share = list(chain(*parts.values())), self.share_of([*parts])
        hidden = any(piece.row.request.agent == HIDDEN_AGENT for piece in pieces)
        if hidden and not self._counts.addresses.knows("CloudFront"):  # these may be its edges
            return share
        browsers = {
            (piece.row.client, piece.row.request.agent) for piece in pieces if piece.visitor
        }
        others = self._usual.people_outside([*parts])
        may_be_a_proxy = others < tuning.FEWEST_PEOPLE and len(
            browsers
        ) >= tuning.SHARED_AGENTS * len(parts)
        return share._replace(people=1 if may_be_a_proxy else 0)

    def _heavy(self, pieces: list[Piece], kind: Kind, minutes: int) -> Parts:
        """The heaviest of that kind that have kept it up. A passing reader is neither."""
        key, groups = self._key(kind), defaultdict(list)
        for piece in pieces:
            if (kind == "agent" or piece.row.client.address_class == "public") and (
                k := key(piece)
            ):
                groups[k].append(piece)
        lasting = [(k, part) for k, part in groups.items() if self._lasts(part, kind, minutes)]
        lasting = sorted(lasting, key=lambda item: -load_of(item[1]))[: MOST_SENDERS[kind]]
        if not lasting:
            return {}
        # The typical weight of the one that sent a given request, which stragglers cannot lower.
        typical = median(
            load_of(part) for _, part in lasting for _ in part[:: 1 + len(pieces) // 200]
        )
        least = tuning.LIGHTEST_PART * typical
        return {Source(kind, k): part for k, part in lasting if load_of(part) >= least}

    def _key(self, kind: Kind) -> Callable[[Piece], str]:
        if kind == "client":
            return lambda piece: piece.row.client.key
        if kind == "network":
            return lambda piece: piece.row.client.network
        if kind == "owner":
            find = self._counts.owners.find
            return lambda piece: f"AS{n}" if (n := find(piece.row.client.key)) else ""
        return lambda piece: agent if is_nameable(agent := piece.row.request.agent) else ""

    def _lasts(self, part: list[Piece], kind: Kind, minutes: int) -> bool:
        if (excess := self._excess) is None:
            return kind == "client" or len({piece.row.client.key for piece in part}) >= 3
        if kind == "client":
            account, end = part[0].row.client.account, int(excess.now // 60) + 1
            if account is None:
                return False
            if account.usage(end, 3).requests >= 3 * tuning.FASTER_THAN_A_PERSON:
                minutes = 1
            return account.active_minutes(end, 3 * minutes // 2 + 1) >= minutes
        # A swarm that takes its addresses in order is in each network only briefly.
        times = [piece.row.request.time for piece in part]
        stays = max(times) - min(times) >= 0.6 * (excess.now - excess.since)
        return stays and len({piece.row.client.key for piece in part}) >= 3


def _studied(pieces: list[Piece]) -> list[Piece]:
    """No one client has many of them, so its paths cannot widen the pattern of a swarm."""
    by_client = defaultdict(list)
    for piece in pieces:
        by_client[piece.row.client].append(piece)
    each = max(2, _STUDIED // len(by_client))
    fair = [piece for own in by_client.values() for piece in own[:: 1 + len(own) // (each + 1)]]
    return fair[:: 1 + len(fair) // _STUDIED]


def _narrowed(source: Source, where: Source) -> Source:
    implied = source.kind == "agent" and where.trait in ("browser", "program", *_OLD)
    path = "" if where.key == EVERYWHERE else where.key
    return source._replace(path=path, trait="" if implied else where.trait)


def _doubt(source: Source) -> float:
    """How many people to presume under a source beside those seen: more, the wider it is."""
    doubts = [tuning.DOUBT["wide"]]
    if source.kind == "agent":
        browser = is_browser(source.key, None)
        doubts.append(tuning.DOUBT["browser" if browser else "narrow"])
    elif source.kind != "swarm":
        doubts.append(tuning.DOUBT["narrow"])
    if source.pattern and narrowness(source.pattern)[0]:
        doubts.append(tuning.DOUBT["narrow"])
    if source.trait in _OLD:
        doubts.append(tuning.DOUBT["browser"])
    elif source.trait not in ("", "browser"):
        doubts.append(tuning.DOUBT["trait"])
    return min(doubts)
