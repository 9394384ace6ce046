"""Everything that has been observed. The later stages read it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from botguard.engine.observe.addresses import Addresses
from botguard.engine.observe.backends import Backends
from botguard.engine.observe.clients import ClientTable
from botguard.engine.observe.latest import Latest
from botguard.engine.observe.ledger import Ledger
from botguard.engine.observe.lines import LineCounts
from botguard.engine.observe.meter import Meter
from botguard.engine.observe.page_cost import PageCost
from botguard.engine.observe.sample import Sample
from botguard.engine.observe.usual import Usual
from botguard.engine.observe.verification import Verification
from botguard.engine.observe.watchlist import Watchlist
from botguard.model.clock import Time
from botguard.model.owners import NO_OWNERS
from botguard.model.records import Pairs
from botguard.model.sources import Source


class Term(NamedTuple):
    """The present term of a rule on a fixed limit."""

    began: Time
    pages: int  # the source's total then
    until: Time = 0


@dataclass
class Terms:
    by_source: Pairs[Source, Term] = field(default_factory=dict)


@dataclass
class Counts:
    lines: LineCounts = field(default_factory=LineCounts)
    ledger: Ledger = field(default_factory=Ledger)
    terms: Terms = field(default_factory=Terms)
    addresses: Addresses = field(default_factory=Addresses)
    verification: Verification = field(default_factory=Verification)
    usual: Usual = field(default_factory=Usual)
    page_cost: PageCost = field(default_factory=PageCost)

    def __post_init__(self) -> None:
        self.watchlist = Watchlist()
        self.owners = NO_OWNERS
        self.forget_recent()

    def forget_recent(self) -> None:
        """What is not saved. It is soon learned again, so a clock step drops it too."""
        self.clients = ClientTable(self.addresses)
        self.sample = Sample()
        self.usual.waiting.clear()
        self.meter = Meter()
        self.backends = Backends()
        self.latest = Latest()
