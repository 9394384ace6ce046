"""One step of the ladder, with all that its rules need to know of the traffic."""

from collections import defaultdict
from typing import Literal, NamedTuple, Self

from botguard.engine import tuning
from botguard.engine.identify.excess import Excess, Traffic, load_of
from botguard.engine.identify.signature import Signature
from botguard.engine.policy.view import View
from botguard.model.sources import Source, is_site_name
from botguard.model.text import percent, plural

Rung = Literal[
    "robots",  # throttle it to its share
    "gate",
    "hold",  # queue it, or throttle it to all that the host can afford
    "savings",  # nothing yet: it may spend them
    "ungated",  # nothing: without the gate, a rule would refuse the site's visitors
]


class Step(NamedTuple):
    signature: Signature
    traffic: Traffic
    sources: list[Source]  # the signature's, at their site and the heaviest first
    gated: bool  # it is browsers', and the gate can be used there
    per_minute: float
    assets: bool  # much of its cost is in what looks like them
    reason: str
    rung: Rung = "savings"

    @classmethod
    def of(
        cls, signature: Signature, traffic: Traffic, excess: Excess, view: View, site: str
    ) -> Self:
        # `sites.place` follows robots from site to site. A gate's rules must stay together.
        site = site or ("" if traffic == "robots" else _site_of(signature, view))
        parts, pieces = signature.parts, signature.pieces
        heaviest = sorted(parts, key=lambda source: -load_of(parts[source]))
        sources = [unclaimed(source._replace(site=site), view) for source in heaviest]
        gated = traffic in ("pages", "calls") and view.exemptions.gates(site)
        assets = load_of(piece for piece in pieces if piece.row.asset)
        by_assets = excess.resource == "bandwidth" or assets > tuning.ASSETS_COST * signature.load
        reason = _figures(signature, excess)
        return cls(signature, traffic, sources, gated, excess.per_minute(pieces), by_assets, reason)

    @property
    def each(self) -> float:
        """The load of one request a minute."""
        return self.signature.load / self.per_minute


def unclaimed(source: Source, view: View) -> Source:
    """The operator's own gate keeps its place, so a rule beside it takes another name."""
    manual = view.rules.by_hand.get(source)
    return source._replace(trait="browser") if manual and manual.gates else source


def _site_of(signature: Signature, view: View) -> str:
    """Where its cost is, unless that is spread or there is only the one."""
    loads: dict[str, float] = defaultdict(float)
    for piece in signature.pieces:
        loads[piece.row.request.host] += piece.load
    site = max(sorted(loads), key=loads.__getitem__)
    mostly = loads[site] >= tuning.ONE_SITE * signature.load and len(view.counts.ledger.sites) > 1
    return site if mostly and is_site_name(site) else ""


def _figures(signature: Signature, excess: Excess) -> str:
    beyond = signature.load - signature.share.unnamed * excess.usual_load
    of_excess = min(1, max(0, beyond) / max(excess.load - excess.usual_load, 1e-9))
    others = len(signature.parts) - 1
    together = f"with {plural(others, 'other')}, " if others else ""
    usual = percent(signature.share.traffic)
    return f"{together}{of_excess:.0%} of the excess, {usual} of usual traffic"
