"""Where the ladder applies: the narrowest sources with most of a load, and least of the usual.

The load is first divided by where and how it asks: a path pattern and a trait. Then each part is
pinned on who asks, if a few clients, networks, owners or user agents make it up.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain
from statistics import median
from typing import NamedTuple

from botguard.engine import tuning
from botguard.engine.identify.excess import Piece, load_of
from botguard.engine.identify.usual_share import Index, Share, UsualShares
from botguard.engine.observe.claims import is_browser
from botguard.engine.observe.counts import Counts
from botguard.model.bots import Directory
from botguard.model.paths import EVERYWHERE, common_patterns, narrowness
from botguard.model.sources import TRAITS, Kind, Source, Trait, is_nameable

_OLD: tuple[Trait, ...] = ("before-2022", "before-2024")
_BROAD = ("", "browser", "program")
OF_PAGES: tuple[Trait, ...] = ("", "no-headers", *_OLD)
OF_ANY: tuple[Trait, ...] = tuple(trait for trait in TRAITS if trait != "no-pass")
MOST_SENDERS: dict[Kind, int] = {"client": 100, "network": 24, "owner": 8, "agent": 100}
_MOST_NARROWED = 8  # each path pattern costs nginx a regex
_STUDIED = 150  # rows, to choose patterns from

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
        self,
        usual: UsualShares,
        counts: Counts,
        directory: Directory,
        exempt: Callable[[Source], object],
        assets_too: bool = False,
    ) -> None:
        self._usual, self._counts, self._directory = usual, counts, directory
        self._exempt, self._assets_too = exempt, assets_too

    def find(
        self, pieces: list[Piece], traits: Sequence[Trait], senders: int
    ) -> Iterator[Signature]:
        """The heaviest first. Each names a path pattern, or up to so many `senders`."""
        # One heavy client's paths must not widen the pattern of a swarm.
        for source, own in self._senders(pieces, "client").items():
            if load_of(own) >= tuning.ONE_CLIENT * load_of(pieces):
                where = self._best(own, traits)
                yield self.signature({source._replace(trait=where.trait): own})
                pieces = [piece for piece in pieces if piece.row.client.key != source.key]
        left = pieces
        for _ in range(tuning.MOST_PATTERNS):
            if load_of(left) <= tuning.STRAGGLERS * load_of(pieces):
                return
            source = self._best(left, traits)
            if not (met := [piece for piece in left if source.narrows_to(piece.row.request)]):
                return
            left = [piece for piece in left if not source.narrows_to(piece.row.request)]
            by_path = self.signature({source: met})
            yield next(
                (s for s in self._pinned(by_path, traits) if len(s.parts) <= senders), by_path
            )

    def signature(self, parts: Parts) -> Signature:
        share = self._usual.of([*parts], max(map(_doubt, parts)), self._assets_too)
        if next(iter(parts)).kind == "client":  # its own earlier visits cannot vouch for it
            share = share._replace(people=0, unnamed=0)
        return Signature(parts, share)

    def _best(self, pieces: list[Piece], traits: Sequence[Trait]) -> Source:
        requests = [piece.row.request for piece in _by_cost(pieces)]
        index = Index(requests, self._counts.owners, self._directory)
        cover = {
            source: index.of([source]).bit_count() / len(requests)
            for pattern in common_patterns([request.target for request in requests])
            for source in (Source("swarm", pattern, trait=trait) for trait in traits)
        }
        least = min(tuning.LEAST_COVER, max(cover.values()))
        shares = {s: self.signature({s: []}).share for s in cover if cover[s] >= least}

        def narrowest(sources: list[Source]) -> Source:
            most = max(cover[source] for source in sources)
            return min(
                (source for source in sources if cover[source] >= tuning.NEARLY * most),
                key=lambda s: (shares[s], [-n for n in narrowness(s.key)], s.trait in _BROAD, s),
            )

        # A part that people seldom ask for goes first, even if it leaves some for another rule.
        # But any part of what they read may be missing from a small sample of them by chance.
        whole = narrowest([*shares])
        doubt = min(1, tuning.PRESUMED_ROWS * shares[whole].people)
        sections = [s for s in shares if cover[s] >= tuning.A_SECTION and shares[s].is_unusual]
        return narrowest([s for s in sections if self._usual.of([s], doubt).is_unusual] or [whole])

    def _pinned(self, found: Signature, traits: Sequence[Trait]) -> Iterator[Signature]:
        """For each kind of sender that can, a way to name most of it and meet fewer people."""
        (where,) = found.parts
        # All but its addresses is cheaper for a swarm of browsers to change than its paths.
        apart = traits == OF_PAGES and found.share.is_unusual and narrowness(where.key)[0]
        kinds: list[Kind] = ["client"] if apart else [*MOST_SENDERS]
        for parts in (self._senders(found.pieces, kind) for kind in kinds):
            for choice in map(self.signature, self._choices(parts, where)):
                fewer = choice.share.is_unusual or choice.share.people <= found.share.people / 4
                if fewer and choice.load >= tuning.SENDERS_COVER * found.load:
                    yield choice
                    break

    def _choices(self, parts: Parts, where: Source) -> Iterator[Parts]:
        """The gentlest first."""
        unusual = {s: part for s, part in parts.items() if not self._usual.of([s]).traffic}
        for whole in filter(None, (unusual, parts)):
            kind = next(iter(whole)).kind
            # Strangers may share an owner or a user agent with the flood, but not its paths too.
            if kind not in ("owner", "agent") or len(whole) > _MOST_NARROWED:
                yield {_narrowed(source, where, ""): part for source, part in whole.items()}
            if kind != "client" and len(whole) <= _MOST_NARROWED:
                path = "" if where.key == EVERYWHERE else where.key
                yield {_narrowed(source, where, path): part for source, part in whole.items()}

    def _senders(self, pieces: list[Piece], kind: Kind) -> Parts:
        """The heaviest of that kind that have kept it up. A passing reader is neither."""
        groups, times = defaultdict(list), [piece.row.request.time for piece in pieces]
        for piece in pieces:
            if key := self._key(piece, kind):
                groups[Source(kind, key)].append(piece)
        span = max(times, default=0) - min(times, default=0)
        lasting = [(s, part) for s, part in groups.items() if _lasts(part, kind, span)]
        lasting = sorted(lasting, key=lambda item: -load_of(item[1]))[: MOST_SENDERS[kind]]
        # The typical weight of the one that sent a given request, which stragglers cannot lower.
        weights = [load_of(part) for _, part in lasting for _ in part[:: 1 + len(pieces) // 200]]
        least = tuning.LIGHTEST_PART * median(weights or [0])
        return {s: part for s, part in lasting if load_of(part) >= least and not self._exempt(s)}

    def _key(self, piece: Piece, kind: Kind) -> str:
        client, agent = piece.row.client, piece.row.request.agent
        if kind == "agent":
            return agent if is_nameable(agent) else ""
        may_be_an_edge = piece.traffic == "hidden" and not self._counts.addresses.knows(
            "CloudFront"
        )
        if client.address_class != "public" or may_be_an_edge:
            return ""
        if kind == "owner":
            return f"AS{number}" if (number := self._counts.owners.find(client.key)) else ""
        return client.key if kind == "client" else client.network


def _lasts(part: list[Piece], kind: Kind, span: float) -> bool:
    if kind == "client":
        return len(part) >= tuning.CLIENT_ROWS
    # A swarm that takes its addresses in order is in each network only briefly.
    times = [piece.row.request.time for piece in part]
    stays = max(times) - min(times) >= 0.6 * span
    return stays and len({piece.row.client.key for piece in part}) >= 3


def _by_cost(pieces: list[Piece]) -> list[Piece]:
    """A sample in which a dear request stands as often as it is dear."""
    step = load_of(pieces) / min(len(pieces), _STUDIED)
    ends = [round(total / step) for total in accumulate((p.load for p in pieces), initial=0.0)]
    repeats = zip(pieces, ends, ends[1:], strict=False)
    return list(chain.from_iterable([piece] * (end - start) for piece, start, end in repeats))


def _narrowed(source: Source, where: Source, path: str) -> Source:
    implied = source.kind == "agent" and where.trait in ("browser", "program", *_OLD)
    return source._replace(path=path, trait="" if implied else where.trait)


def _doubt(source: Source) -> float:
    """How many people to presume under a source beside those seen: more, the wider it is."""
    named = source.kind not in ("swarm", "agent") or (
        source.pattern and narrowness(source.pattern)[0]
    )
    if named or (source.kind == "agent" and not is_browser(source.key, None)):
        return tuning.DOUBT["narrow"]
    if source.trait not in ("", "browser", *_OLD):
        return tuning.DOUBT["trait"]
    return tuning.DOUBT["browser" if source.kind == "agent" or source.trait in _OLD else "wide"]
