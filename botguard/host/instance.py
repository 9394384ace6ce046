"""What a type earns and may send: the operator's word, the shipped table, or what is learned."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median

from botguard.host.identity import Identity
from botguard.host.metrics import PERIOD
from botguard.model.errors import BotguardError
from botguard.model.events import CreditPoint
from botguard.model.instances import INSTANCE_TYPES, InstanceType, is_burstable
from botguard.model.text import HOUR, did_you_mean, printable
from botguard.settings.schema import Settings

UNNAMED = "type unknown"
_PER_HOUR = HOUR // PERIOD
_CAP_HOURS = 24  # of earnings, on every type so far
_RESTING_POINTS = 4
# Periods to take a rate from. A few dips from a known cap say less than the cap does.
_FEWEST, _FEWEST_BESIDE_A_CAP = 6, 24


def describe_type(name: str, settings: Settings) -> InstanceType:
    """Raises BotguardError rather than guess at a type."""
    name = name.strip().lower()
    kind = with_overrides(name, settings)
    if lacks_credit_figures(kind) or not (kind.earned_per_hour or kind.baseline_mbps):
        hint = "" if name in INSTANCE_TYPES else did_you_mean(name, INSTANCE_TYPES)
        raise BotguardError(
            f'no figures are known for the instance type "{printable(name, 60)}".{hint} '
            "For a type that the table lacks, set credits.earned_per_hour or "
            "network.baseline_mbps."
        )
    return kind


def with_overrides(name: str | None, settings: Settings) -> InstanceType:
    """Whatever is known, which may be nothing."""
    name = name or UNNAMED
    kind = INSTANCE_TYPES.get(name) or InstanceType(name, os.cpu_count() or 1)
    return replace(
        kind,
        earned_per_hour=settings.credits.earned_per_hour or kind.earned_per_hour,
        baseline_mbps=settings.network.baseline_mbps or kind.baseline_mbps,
        surplus_price=settings.credits.surplus_price or kind.surplus_price,
    )


def may_have_credits(kind: InstanceType) -> bool:
    return kind.name == UNNAMED or is_burstable(kind.name) or kind.earned_per_hour is not None


def lacks_credit_figures(kind: InstanceType) -> bool:
    return may_have_credits(kind) and kind.earned_per_hour is None


def since_start(points: Sequence[CreditPoint], identity: Identity) -> list[CreditPoint]:
    """Before it last started, the instance may have had another type."""
    return [point for point in points if point.time > identity.started]


def with_learned_figures(kind: InstanceType, points: Sequence[CreditPoint]) -> InstanceType:
    """A period's earnings are what it used plus what the balance gained, unless that rests at its
    cap or the debt at its limit. Gives `kind` itself while the points are too few to tell.
    """
    if not lacks_credit_figures(kind):
        return kind
    top = max((abs(_net(point)) for point in points), default=0)
    resting = {point for point in points if _is_at_limit(point, top)}
    cap = top if len(resting) >= _RESTING_POINTS else 0
    rates = [
        (_net(later) - _net(earlier) + later.used) * _PER_HOUR
        for earlier, later in pairwise(points)
        if later.used is not None and later.time - earlier.time == PERIOD and later not in resting
    ]
    enough = len(rates) >= (_FEWEST_BESIDE_A_CAP if cap else _FEWEST)
    earned = round(median(rates) if enough else cap / _CAP_HOURS, 1)
    if earned <= 0:
        return kind
    cap = round(cap or max(top, earned * _CAP_HOURS), 1)
    return replace(kind, earned_per_hour=earned, learned_cap=cap)


def _net(point: CreditPoint) -> float:
    return point.balance - point.surplus


def _is_at_limit(point: CreditPoint, top: float) -> bool:
    """A balance also stays level while the host uses just what it earns, as a drained one does."""
    uses_less = (point.used or 0) * _PER_HOUR < top / _CAP_HOURS
    return top >= 1 and abs(_net(point)) > top - 0.001 and (point.surplus > 0 or uses_less)
