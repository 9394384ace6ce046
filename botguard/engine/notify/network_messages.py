"""Network alerts: of the allowance, and of packets that EC2 dropped for other reasons."""

from botguard.engine.notify.incidents import Incident, Notifier
from botguard.engine.observe.meter import Interval
from botguard.engine.resources.allowance import Allowance
from botguard.engine.resources.network import BYTES_PER_MBIT
from botguard.model.text import MINUTE, duration

_QUIET = 15 * MINUTE

# Each counter, how long it must keep rising, its title, and what to do.
_COUNTERS = {
    "pps_allowance_exceeded": (
        5 * MINUTE,  # this one also rises on microbursts
        "Packets are delayed or dropped over the packet-rate limit",
        "Look for a flood of small packets, or move to a larger size.",
    ),
    "conntrack_allowance_exceeded": (
        MINUTE / 2,
        "New connections are dropped: connection tracking is full",
        "Security-group rules that allow all addresses both ways are not tracked.",
    ),
    "linklocal_allowance_exceeded": (
        MINUTE,
        "DNS, metadata or time requests are dropped",
        "Look for a program that makes over 1,000 look-ups a second, and cache DNS locally.",
    ),
}
_LEAST_PER_SECOND = {"pps_allowance_exceeded": 50}


def title(way: str, allowance: Allowance) -> str:
    if allowance.level == "calm":
        return f"the {way} network allowance is refilling"
    if allowance.level == "critical":
        floor = allowance.baseline / BYTES_PER_MBIT
        return f"{way.capitalize()} traffic is shaped to {floor:,.0f} Mbps"
    if left := allowance.seconds_left:
        return f"The {way} network allowance runs out in about {duration(left)}"
    return f"The {way} network allowance is running out"


def summary(allowance: Allowance) -> str:
    rate, baseline = allowance.rate / BYTES_PER_MBIT, allowance.baseline / BYTES_PER_MBIT
    return (
        f"{rate:,.0f} Mbps against a baseline of {baseline:,.0f}. "
        f"About {allowance.left:.0%} of the burst allowance is left (an estimate)."
    )


class Drops:
    def __init__(self, notifier: Notifier) -> None:
        self._notifier = notifier
        self._runs: dict[str, tuple[float, int]] = {}  # seconds of rising, and packets in them
        self._quiet_for: dict[str, float] = {}

    def observe(self, interval: Interval, now: float) -> None:
        for name in _COUNTERS.keys() & interval.exceeded.keys():
            needed, what, advice = _COUNTERS[name]
            rise = interval.exceeded[name]
            if rise > _LEAST_PER_SECOND.get(name, 0) * interval.elapsed:
                seconds, packets = self._runs.get(name, (0, 0))
                seconds, packets = self._runs[name] = (seconds + interval.elapsed, packets + rise)
                self._quiet_for[name] = 0
                if seconds >= needed and name not in self._notifier.incidents.open:
                    text = f"{packets:,} packets in {seconds:.0f} s ({name}).\n{advice}"
                    incident = Incident("host", "warning", what, text, now)
                    self._notifier.open_or_update(name, incident)
                continue
            self._runs.pop(name, None)
            self._quiet_for[name] = self._quiet_for.get(name, 0) + interval.elapsed
            if self._quiet_for[name] >= _QUIET:
                self._notifier.resolve(name, f"Resolved: {what}", "None for 15 minutes.", now)
