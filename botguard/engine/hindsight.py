"""The guard's test for proxies and its search for a signature, run over a sample of old logs."""

from collections.abc import Iterator, Mapping, Sequence
from random import Random

from botguard.engine import tuning
from botguard.engine.identify.excess import Piece
from botguard.engine.identify.signature import OF_ANY, OF_PAGES, Signature, SignatureSearch
from botguard.engine.identify.usual_share import Index, UsualShares
from botguard.engine.observe.claims import is_browser, loads_assets, shows_no_person
from botguard.engine.observe.counts import Counts
from botguard.engine.observe.proxies import Hiding, ProxyTally, hidden_agents
from botguard.engine.observe.sample import Row, cut_short
from botguard.engine.observe.usual import Reservoir, Seen
from botguard.engine.policy.exemptions import Exemptions
from botguard.model.bots import Directory
from botguard.model.owners import NO_OWNERS, Owners
from botguard.model.paths import narrowness
from botguard.model.requests import Request
from botguard.model.sources import Source
from botguard.settings.schema import Settings
from botguard.settings.treat import ConfiguredActions

__all__ = ["Hindsight", "Piece", "Signature", "cut_short", "is_narrow"]

_PEOPLE = 600  # rows: enough to clear any path at all


class Hindsight:
    def __init__(
        self,
        settings: Settings,
        directory: Directory,
        owners: Owners = NO_OWNERS,
        cdns: Mapping[str, tuple[str, ...]] = {},
    ) -> None:
        self._directory, self._counts = directory, Counts()
        self._counts.owners = owners
        self._counts.addresses.configure(settings.clients)
        self._counts.addresses.add_cdns(cdns)
        actions = ConfiguredActions(settings, directory)
        # Why no automatic rule could name a source, if none could.
        self.exempt = Exemptions(self._counts, directory, actions, True, False, 0).reason
        self.learn([])

    def piece(self, request: Request, pages: int, assets: int) -> Piece:
        """One sampled request, from an address that took so many pages and assets in all."""
        clients, bot = self._counts.clients, self._directory.classify(request.agent)
        client = clients.known.get(request.address) or clients.find(request.address)
        client.total, client.assets = pages, assets
        return Piece(Row(request, client, bot, None, True, False, 0, 1), 1)

    def proxies(self, pieces: Sequence[Piece]) -> tuple[Hiding | None, float]:
        """What hides the clients, if anything does, and the share whose user agent is hidden."""
        rows, tally = [piece.row for piece in pieces], ProxyTally(self._counts.addresses)
        tally.all_lines = len(rows)
        for row in rows:
            if row.client.address_class == "local":
                tally.examine(row.client, row.request, row.bot)
        for row in rows:
            if row.client.address_class == "proxy":
                tally.tally(row.client, row.request)
        return tally.hiding(), hidden_agents(rows)

    def learn(self, people: Sequence[Piece]) -> None:
        """These stand in for the usual traffic, which a signature is to spare."""
        seen = (
            Seen(int(r.time), piece.row.client.key, r.agent, r.method, r.target, r.user != "")
            for piece in people
            for r in [piece.row.request]
        )
        self._counts.usual.stand_in = Reservoir()
        self._counts.usual.stand_in.offer(seen, _PEOPLE, 2, Random(0))
        usual = UsualShares(self._counts, self._directory)
        self._search = SignatureSearch(usual, self._counts, self._directory, self.exempt)

    def met_by(self, sources: Sequence[Source], pieces: Sequence[Piece]) -> int:
        """How many of these pieces rules on those sources would meet."""
        requests = [piece.row.request for piece in pieces]
        return Index(requests, self._counts.owners, self._directory).of(sources).bit_count()

    def signatures(self, pieces: list[Piece], browsers: bool) -> Iterator[Signature]:
        """The heaviest first. Each names a path pattern, or the few senders that make it up."""
        return self._search.find(pieces, OF_PAGES if browsers else OF_ANY, tuning.MOST_GATED)


def names_a_browser(piece: Piece) -> bool:
    return is_browser(piece.row.request.agent, piece.row.bot)


def is_visitor(piece: Piece) -> bool:
    return names_a_browser(piece) and loads_assets(piece.row.client, 2)


def may_be_a_person(piece: Piece) -> bool:
    request = piece.row.request
    if names_a_browser(piece) and request.method == "GET":
        return bool(request.referer or request.user) or loads_assets(piece.row.client)
    return not shows_no_person(request, piece.row.bot)


def is_narrow(signature: Signature) -> bool:
    """Whether it names a sender or a part of the site, and spares the usual people."""

    def names_something(source: Source) -> bool:
        return source.kind != "swarm" or narrowness(source.key)[0] > 0

    return signature.share.is_unusual and all(map(names_something, signature.parts))
