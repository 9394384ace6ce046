"""Sharing what the host can afford among automated sources. The unit is CPU or bytes alike."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from botguard.engine.observe.accounts import Account
from botguard.engine.policy.rates import nearest_rate
from botguard.engine.tuning import WORTH_A_RULE
from botguard.model.bots import Category
from botguard.model.sources import Source

# The lowest tier gives way first.
TIERS: dict[Category, int] = {
    "scanner": 0,
    "unknown": 0,
    "seo": 0,
    "ai-training": 0,
    "ai-search": 1,
    "archive": 1,
    "social": 1,
    "search": 1,
    "ai-user": 2,
}
_PROTECTED_TIER = 3


class Claim(NamedTuple):
    """What one source asks of the budget."""

    source: Source
    tier: int
    per_minute: float
    each: float  # the cost of one request
    ruled: bool
    evidence: str = ""  # for a flood, which has no name to go by
    assets: bool = False  # they cost too, so its throttle must meet them

    @property
    def load(self) -> float:
        return self.per_minute * self.each


def tier_of(account: Account) -> int:
    if account.bot is None or account.source.kind == "impostor":
        return 0
    return _PROTECTED_TIER if account.bot.protected else TIERS.get(account.bot.category, 0)


class Share(NamedTuple):
    per_minute: int
    bucket: str = ""


def share_out(claims: Sequence[Claim], afford: float, negligible: float) -> dict[Source, Share]:
    """Throttles that bring the claims within `afford`, for as few sources as will do.

    A tier that wants less than `negligible` in all is left alone: slowing it would change nothing.
    """
    shares: dict[Source, Share] = {}
    for tier in sorted({claim.tier for claim in claims}, reverse=True):
        members = [claim for claim in claims if claim.tier == tier]
        wanted = sum(claim.load for claim in members)
        if wanted > max(afford, negligible):
            shares |= _cut(members, max(afford, 0), f"tier{tier}")
        afford -= wanted
    return shares


def _cut(members: list[Claim], afford: float, bucket: str) -> dict[Source, Share]:
    # The cheapest are served whole, and the rest get equal parts of what remains.
    members.sort(key=lambda claim: claim.load)
    level = 0.0
    for index, claim in enumerate(members):
        level = afford / (len(members) - index)
        if claim.load > level:
            break
        afford -= claim.load
    cut = [d for d in members if d.ruled or (d.load > level and d.per_minute >= WORTH_A_RULE)]
    shares = {d.source: Share(nearest_rate(level / d.each)) for d in cut if level >= 2 * d.each}
    # nginx's rates are whole pages a minute, too coarse below two: those draw on one bucket.
    slowest = [claim for claim in cut if claim.source not in shares]
    together = nearest_rate(sum(min(level, claim.load) / claim.each for claim in slowest))
    return shares | {d.source: Share(together, bucket if len(slowest) > 1 else "") for d in slowest}


def spending(claims: Iterable[Claim], shares: dict[Source, Share]) -> float:
    """What the claims would cost under these throttles."""
    total = 0.0
    buckets: dict[Share, list[Claim]] = {}
    for claim in claims:
        share = shares.get(claim.source)
        if share is None:
            total += claim.load
        elif share.bucket:
            buckets.setdefault(share, []).append(claim)
        else:
            total += min(claim.per_minute, share.per_minute) * claim.each
    for share, members in buckets.items():
        asked = sum(claim.per_minute for claim in members)
        total += sum(claim.load for claim in members) * min(1, share.per_minute / (asked or 1))
    return total
