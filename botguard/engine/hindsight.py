"""The guard's test for proxies and its search for a signature, run over a sample of old logs."""

from collections.abc import Iterator, Mapping, Sequence
from random import Random

from botguard.engine import tuning
from botguard.engine.identify.excess import Manner, Piece, split_crowd
from botguard.engine.identify.signature import MOST_SENDERS, Signature, SignatureSearch
from botguard.engine.identify.usual_share import UsualShares
from botguard.engine.observe.counts import Counts
from botguard.engine.observe.proxies import Hiding, ProxyTally, hidden_agents
from botguard.engine.observe.sample import Row, cut_short
from botguard.engine.observe.signs import is_browser, loads_assets, sign_of
from botguard.engine.observe.usual import Reservoir, Seen
from botguard.engine.policy.exemptions import Exemptions
from botguard.model.bots import Directory
from botguard.model.owners import NO_OWNERS, Owners
from botguard.model.paths import narrowness
from botguard.model.requests import Request
from botguard.model.sources import Kind, Source
from botguard.settings.schema import Settings
from botguard.settings.treat import ConfiguredActions

__all__ = ["Hindsight", "Piece", "Signature", "cut_short", "is_narrow", "split_crowd"]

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
        sign, browser = sign_of(request, client, bot), is_browser(request.agent, bot)
        manner: Manner = "program"
        if browser:
            manner = "visitor" if loads_assets(client, 2) else "signs" if sign else "bare"
        row = Row(request, client, bot, None, True, False, 0, 1)
        return Piece(row, 1, manner, sign, manner == "visitor")

    def proxies(self, pieces: Sequence[Piece]) -> tuple[Hiding | None, float]:
        """What hides the clients, if anything does, and the share whose user agent is hidden."""
        rows, tally = [piece.row for piece in pieces], ProxyTally(self._counts.addresses)
        tally.all_lines = len(rows)
        for row in rows:
            if row.client.address_class == "local":
                tally.examine(row.client, row.request, row.bot)
        for row in rows:
            if row.client.address_class == "proxy":
                tally.tally(row.client)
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
        self._search = SignatureSearch(None, usual, self._counts, self._directory)

    def signatures(self, pieces: list[Piece], browsers: bool) -> Iterator[Signature]:
        """The heaviest first. Each names a path pattern, or the few senders that make it up."""
        for where in self._search.by_path(pieces, traits=not browsers):
            # All else is cheaper for a swarm to change than its paths.
            kinds: list[Kind] = ["client"] if browsers and is_narrow(where) else [*MOST_SENDERS]
            senders = self._search.by_sender(where, kinds, 0, tuning.MOST_PEOPLE, self.exempt)
            yield next((s for s in senders if len(s.parts) <= tuning.MOST_CHALLENGED), where)


def is_narrow(signature: Signature) -> bool:
    """Whether it names a sender or a part of the site, and spares the usual people."""

    def names_something(source: Source) -> bool:
        return source.kind != "swarm" or narrowness(source.key)[0] > 0

    return signature.share.spares_people and all(map(names_something, signature.parts))
