"""Sharing what the host can afford among automated sources. The unit is CPU or bytes alike."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from botguard.engine.rules.rates import nearest_rate
from botguard.engine.traffic.account import Account, Usage
from botguard.model.bots import Category
from botguard.model.rules import Source

# The lowest tier gives way first.
TIERS: dict[Category, int] = {
    "scanner": 0,
    "unknown": 0,
    "seo": 0,
    "ai-training": 0,
    "ai-search": 1,
    "archive": 1,
    "social": 1,
    "tool": 1,
    "ai-user": 2,
    "search": 3,
}
_WORTH_A_RULE = 0.2  # requests a minute


class Demand(NamedTuple):
    source: Source
    tier: int
    per_minute: float
    each: float  # the cost of one request
    ruled: bool

    @property
    def load(self) -> float:
        return self.per_minute * self.each


def demand_of(
    account: Account, usage: Usage, per_minute: float, each: float, ruled: bool
) -> Demand:
    bot, kind = account.bot, account.source.kind
    tier = TIERS.get(bot.category, 0) if bot and kind != "impostor" else 0
    if bot and bot.category == "search" and bot.verifiable and kind == "crawler":
        # Anyone can send the name, so only what is verified counts toward slowing it.
        per_minute *= usage.verified / usage.pages if usage.pages else 0
    return Demand(account.source, tier, per_minute, each, ruled)


class Share(NamedTuple):
    per_minute: int
    bucket: str = ""


def share_out(demands: Sequence[Demand], afford: float, negligible: float) -> dict[Source, Share]:
    """Throttles that bring the demands within `afford`, for as few sources as will do.

    A tier that wants less than `negligible` in all is left alone: slowing it would change nothing.
    """
    shares: dict[Source, Share] = {}
    for tier in sorted({demand.tier for demand in demands}, reverse=True):
        members = [demand for demand in demands if demand.tier == tier]
        wanted = sum(demand.load for demand in members)
        if wanted > max(afford, negligible):
            shares |= _cut(members, max(afford, 0), f"tier{tier}")
        afford -= wanted
    return shares


def _cut(members: list[Demand], afford: float, bucket: str) -> dict[Source, Share]:
    # The cheapest are served whole, and the rest get equal parts of what remains.
    members.sort(key=lambda demand: demand.load)
    level = 0.0
    for index, demand in enumerate(members):
        level = afford / (len(members) - index)
        if demand.load > level:
            break
        afford -= demand.load
    cut = [d for d in members if d.ruled or (d.load > level and d.per_minute >= _WORTH_A_RULE)]
    shares = {d.source: Share(nearest_rate(level / d.each)) for d in cut if level >= 2 * d.each}
    # nginx's rates are whole pages a minute, too coarse below two: those draw on one bucket.
    slowest = [demand for demand in cut if demand.source not in shares]
    together = nearest_rate(sum(min(level, demand.load) / demand.each for demand in slowest))
    return shares | {d.source: Share(together, bucket if len(slowest) > 1 else "") for d in slowest}


def spending(demands: Iterable[Demand], shares: dict[Source, Share]) -> float:
    """What the demands would cost under these throttles."""
    total = 0.0
    buckets: dict[Share, list[Demand]] = {}
    for demand in demands:
        share = shares.get(demand.source)
        if share is None:
            total += demand.load
        elif share.bucket:
            buckets.setdefault(share, []).append(demand)
        else:
            total += min(demand.per_minute, share.per_minute) * demand.each
    for share, members in buckets.items():
        asked = sum(demand.per_minute for demand in members)
        total += sum(demand.load for demand in members) * min(1, share.per_minute / (asked or 1))
    return total
