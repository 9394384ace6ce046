"""What each EC2 size earns and may send. No API gives the credit figures, so they are shipped."""

from dataclasses import dataclass
from typing import Literal

CreditMode = Literal["standard", "unlimited"]


@dataclass(frozen=True, slots=True)
class InstanceType:
    name: str
    vcpus: int
    earned_per_hour: float | None = None  # None: the type has no CPU credits, or none published
    baseline_mbps: float | None = None
    surplus_price: float | None = None  # dollars per vCPU-hour, which is 60 credits
    learned_cap: float | None = None  # set if it, and the earnings, were learned from CloudWatch

    @property
    def max_balance(self) -> float:
        return self.learned_cap or (self.earned_per_hour or 0) * 24

    @property
    def baseline_percent(self) -> float:
        """Of the whole instance: the load that spends just what it earns."""
        return 100 * (self.earned_per_hour or 0) / 60 / self.vcpus


_SIZES = ("nano", "micro", "small", "medium", "large", "xlarge", "2xlarge")
_T2 = ((1, 3), (1, 6), (1, 12), (2, 24), (2, 36), (4, 54), (8, 81.6))  # vCPUs, credits an hour
_T3 = ((2, 6), (2, 12), (2, 24), (2, 24), (2, 36), (4, 96), (8, 192))
_T3_MBPS = (32, 64, 128, 256, 512, 1024, 2048)
_T3_FAMILIES = (("t3", 7, 0.05), ("t3a", 7, 0.05), ("t4g", 7, 0.04), ("t8i", 4, None))
# Dollars an hour, on demand, for Linux in us-east-1. Each size costs twice the one before.
_NANO_PRICES = {"t2": 0.0058, "t3": 0.0052, "t3a": 0.0047, "t4g": 0.0042}
_HOURS_A_MONTH = 730

INSTANCE_TYPES: dict[str, InstanceType] = {
    kind.name: kind
    for kind in (
        *(
            InstanceType(f"t2.{size}", vcpus, earned, None, 0.05)
            for size, (vcpus, earned) in zip(_SIZES, _T2, strict=True)
        ),
        *(
            InstanceType(f"{family}.{_SIZES[index]}", *_T3[index], _T3_MBPS[index], price)
            for family, sizes, price in _T3_FAMILIES
            for index in range(sizes)
        ),
        *(InstanceType(f"t9g.{_SIZES[index]}", 2, None, _T3_MBPS[index]) for index in range(4)),
        InstanceType("c6g.medium", 1, None, 500),
    )
}


def is_burstable(name: str) -> bool:
    return name[:1] == "t" and name[1:2].isdigit()


def what_would_fit(kind: InstanceType, credits_per_hour: float) -> str:
    """The smallest size in its family that earns that much with a tenth to spare, and its price."""
    family, _, own_size = kind.name.partition(".")
    for size in _SIZES:
        other = INSTANCE_TYPES.get(f"{family}.{size}")
        if other and (other.earned_per_hour or 0) >= 1.1 * credits_per_hour:
            new, old = _monthly(family, size), _monthly(family, own_size)
            price = f", at ${new:.2f} a month in us-east-1, which is ${new - old:.2f} more"
            return f"A {other.name} would fit{price if new > old > 0 else ''}."
    return "A type without credits would fit."


def _monthly(family: str, size: str) -> float:
    doublings = 1 << _SIZES.index(size) if size in _SIZES else 0
    return _HOURS_A_MONTH * _NANO_PRICES.get(family, 0) * doublings
