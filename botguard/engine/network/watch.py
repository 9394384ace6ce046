"""The network allowance: estimate it, tell of it, and slow the crawlers that drain it."""

from collections.abc import Sequence
from typing import Any

from botguard.engine.meter import Interval
from botguard.engine.network.bucket import Bucket
from botguard.engine.rules.book import Rulebook
from botguard.engine.rules.budget import demand_of
from botguard.engine.rules.control import EXPLAINS, Control
from botguard.engine.telling.incidents import Incident
from botguard.engine.telling.notices import Notices
from botguard.engine.traffic.conduct import conduct
from botguard.engine.traffic.ledger import Ledger
from botguard.model.effects import Severity
from botguard.model.events import Instance, NetworkPoint
from botguard.model.rules import Rule
from botguard.model.text import HOUR, MINUTE, duration
from botguard.settings.policy import Bandwidth

BYTES_PER_MBIT = 125_000
_BUCKET_SECONDS = 5 * HOUR  # a t4g.nano sent 67 to 91 GB above its 4 MB/s before it was shaped
_AFFORDABLE = 0.8  # of the baseline, so that the bucket refills
_MINUTES = 5
_POINT_SECONDS = 300


class NetworkWatch:
    def __init__(
        self,
        settings: Bandwidth,
        ledger: Ledger,
        book: Rulebook,
        notices: Notices,
    ) -> None:
        self.buckets = {"inbound": Bucket(), "outbound": Bucket()}
        self._settings = settings
        self._ledger = ledger
        self._book = book
        self._control = Control("bandwidth", book)
        self._attribution = notices.attribution
        self._incidents = notices.incidents
        self._notices = notices
        self._controlled_at = 0.0

    def identify(self, instance: Instance) -> None:
        baseline = (instance.type.baseline_mbps or 0) * BYTES_PER_MBIT
        for bucket in self.buckets.values():
            bucket.baseline = baseline
            bucket.size = (self._settings.bucket_gb or 0) * 1e9 or baseline * _BUCKET_SECONDS

    def observe(self, interval: Interval, now: float) -> None:
        for direction, sent, counter in (
            ("inbound", interval.bytes_in, "bw_in_allowance_exceeded"),
            ("outbound", interval.bytes_out, "bw_out_allowance_exceeded"),
        ):
            if sent is not None:
                bucket = self.buckets[direction]
                bucket.spend(interval.end, interval.elapsed, sent, interval.exceeded.get(counter))
                self._review(direction, bucket, now)

    def measure(self, points: Sequence[NetworkPoint], now: float) -> None:
        """CloudWatch fills in the time before a start, and a host whose NIC cannot be seen."""
        for index, (direction, bucket) in enumerate(self.buckets.items(), 1):
            bucket.recall([(point.time, point[index]) for point in points], _POINT_SECONDS)
            self._review(direction, bucket, now)

    def _review(self, direction: str, bucket: Bucket, now: float) -> None:
        key = f"network-{direction}"
        known = self._incidents.open.get(key)
        if bucket.level == "calm":
            if known:
                title = f"Resolved: the {direction} network allowance is refilling"
                self._incidents.resolve(key, title, _standing(bucket), now)
                self._relax(direction, now)
            return
        critical = bucket.level == "critical"
        news = known is None or critical > known.stage
        made: list[Rule] = []
        if direction == "outbound" and (news or now >= self._controlled_at + MINUTE):
            self._controlled_at = now
            self._book.set_critical("bandwidth", critical, now)
            made = self._share(bucket, now)
        if known and not news:
            self._notices.joined(made, now, bandwidth=True)
            if critical == known.stage:
                return
        left = bucket.seconds_left
        title = f"The {direction} network allowance is running out"
        if critical:
            floor = bucket.baseline / BYTES_PER_MBIT
            title = f"{direction.capitalize()} traffic is shaped to {floor:,.0f} Mbps"
        elif left:
            title = f"The {direction} network allowance runs out in about {duration(left)}"
        text = "\n".join(filter(None, (_standing(bucket), *self._causes(direction, now))))
        severity: Severity = "critical" if critical else "warning"
        self._incidents.report(key, Incident("host", severity, title, text, now, int(critical)))

    def _relax(self, direction: str, now: float) -> None:
        if direction == "outbound":
            self.buckets[direction].held_back = 0
            self._book.set_critical("bandwidth", False, now)
            self._control.release(list(self._control.rules), "the network is calm again")

    def _share(self, bucket: Bucket, now: float) -> list[Rule]:
        """Costs here are bytes, and loads bytes a minute."""
        end, demands = int(now // MINUTE), []
        served = held_back = 0.0
        for account in self._ledger.active(end, _MINUTES):
            source = account.source
            usage, hour = account.usage(end, _MINUTES), account.usage(end, 60)
            people = source.kind == "client" and conduct(account, usage) in ("browser", "api")
            if (
                people
                or not hour.bytes
                or source.kind == "swarm"
                or self._book.protects(source, now)
            ):
                continue
            ruled = source in self._control.rules
            each = hour.bytes / max(1, hour.requests - hour.refused_requests)
            asked = usage.requests - (0 if ruled else usage.refused_requests)
            demand = demand_of(account, hour, asked / _MINUTES, each, ruled)
            if asked and not demand.per_minute:
                continue
            demands.append(demand)
            served += account.usage(end, 1).bytes
            held_back += ruled * usage.refused_requests * each / _MINUTES
        bucket.held_back = held_back / MINUTE
        rate, baseline = bucket.rate * MINUTE, bucket.baseline * MINUTE
        deficit = max(rate + held_back - baseline, baseline / 4)
        if sum(demand.load for demand in demands) < EXPLAINS * deficit:
            return []
        afford = _AFFORDABLE * baseline - max(0, rate - served)
        return self._control.share(demands, afford, deficit, "the host is short of bandwidth", now)

    def _causes(self, direction: str, now: float) -> list[str]:
        if direction == "outbound" and self._control.rules:
            return self._notices.causes(list(self._control.rules.values()), now, bandwidth=True)
        costs = sorted(self._attribution.costs(now, _MINUTES), key=lambda c: -c.bytes_per_hour)
        if direction == "outbound" and sum(cost.bandwidth_share for cost in costs) >= 0.5:
            return [self._attribution.line(costs[0], bandwidth=True), "Nobody is throttled for it."]
        return [
            "Web traffic does not explain this, so nobody is throttled for it.",
            self._attribution.busiest(3),
        ]

    def shift(self, seconds: float) -> None:
        self._controlled_at += seconds
        for bucket in self.buckets.values():
            bucket.shift(seconds)

    def dump(self) -> dict[str, Any]:
        return {direction: bucket.dump() for direction, bucket in self.buckets.items()}

    def load(self, record: dict[str, Any]) -> None:
        for direction, bucket in self.buckets.items():
            bucket.load(record[direction])


def _standing(bucket: Bucket) -> str:
    rate, baseline = bucket.rate / BYTES_PER_MBIT, bucket.baseline / BYTES_PER_MBIT
    return (
        f"{rate:,.0f} Mbps against a baseline of {baseline:,.0f}. "
        f"About {bucket.left:.0%} of the burst allowance is left (an estimate)."
    )
