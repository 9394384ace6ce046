"""The network allowance in both directions, and who asks for the outbound one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from botguard.engine import tuning
from botguard.engine.identify.findings import Findings
from botguard.engine.observe.accounts import Account
from botguard.engine.observe.counts import Counts
from botguard.engine.observe.meter import Interval
from botguard.engine.resources.allowance import Allowance
from botguard.engine.resources.pressure import Demand, Pressure, Savings
from botguard.model.events import NetworkPoint
from botguard.model.instances import InstanceType
from botguard.model.status import Level
from botguard.model.text import HOUR, MINUTE

BYTES_PER_MBIT = 125_000
_BUCKET_SECONDS = 5 * HOUR  # a t4g.nano sent 67 to 91 GB above its 4 MB/s before it was shaped
_AFFORDABLE = 0.8  # of the baseline, so that the allowance refills
_MINUTES = 5  # that demand is measured over
_POINT_SECONDS = 300


@dataclass
class Network:
    inbound: Allowance = field(default_factory=Allowance)
    outbound: Allowance = field(default_factory=Allowance)

    @property
    def levels(self) -> tuple[Level, Level]:
        return self.inbound.level, self.outbound.level

    def identify(self, kind: InstanceType, bucket_gb: float | None) -> None:
        baseline = (kind.baseline_mbps or 0) * BYTES_PER_MBIT
        for allowance in (self.inbound, self.outbound):
            allowance.baseline = baseline
            allowance.size = (bucket_gb or 0) * 1e9 or baseline * _BUCKET_SECONDS

    def on_sample(self, interval: Interval) -> None:
        for allowance, sent, counter in (
            (self.inbound, interval.bytes_in, "bw_in_allowance_exceeded"),
            (self.outbound, interval.bytes_out, "bw_out_allowance_exceeded"),
        ):
            if sent is not None:
                allowance.spend(
                    interval.end, interval.elapsed, sent, interval.exceeded.get(counter)
                )

    def on_cloudwatch(self, points: Sequence[NetworkPoint]) -> None:
        """CloudWatch fills in the time before a start, and a host whose NIC cannot be seen."""
        self.inbound.backfill([(point.time, point.bytes_in) for point in points], _POINT_SECONDS)
        self.outbound.backfill([(point.time, point.bytes_out) for point in points], _POINT_SECONDS)

    def assess(self, counts: Counts, found: Findings, now: float) -> Pressure:
        allowance = self.outbound
        if allowance.level == "calm":
            allowance.held_back = 0
            return Pressure("bandwidth", "calm")
        end, rules = int(now // MINUTE), counts.watchlist["bandwidth"]
        demands = list(_demands(counts, found.budgeted, end))
        held_back = sum(
            demand.account.usage(end, _MINUTES).refused_requests * demand.each / _MINUTES
            for demand in demands
            if demand.account.source in rules
        )
        allowance.held_back = held_back / MINUTE
        rate, baseline = allowance.rate * MINUTE, allowance.baseline * MINUTE
        others = max(0, rate - sum(demand.spent for demand in demands))
        deficit = max(rate + held_back - baseline, baseline / 4)
        afford = _AFFORDABLE * baseline - others
        excess = found.excess("bandwidth")
        seconds, _, sent = counts.meter.lately(excess.since)
        background = max(0, (MINUTE * sent / seconds if seconds else rate) - excess.total)
        # It can go in minutes, so the lead is short.
        soon = allowance.left - 2 * max(0, rate - baseline) / (allowance.size or 1)
        savings = Savings(0, 0, soon <= tuning.NETWORK_FLOOR)
        income = _AFFORDABLE * baseline
        return Pressure(
            "bandwidth",
            allowance.level,
            afford,
            deficit,
            demands,
            income,
            background,
            savings,
            used=rate,
        )


def _demands(counts: Counts, accounts: Sequence[Account], end: int) -> Iterator[Demand]:
    for account in accounts:
        usage, hour = account.usage(end, _MINUTES), account.usage(end, 60)
        if hour.bytes and usage.requests:
            ruled = account.source in counts.watchlist["bandwidth"]
            asked = usage.requests - (0 if ruled else usage.refused_requests)
            each = hour.bytes / max(1, hour.requests - hour.refused_requests)
            yield Demand(account, asked / _MINUTES, each, account.usage(end, 1).bytes)
