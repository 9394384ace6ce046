"""How often the channels may be told of each thing. The journal has no such limit."""

from typing import Literal, NamedTuple

from botguard.model.effects import Severity
from botguard.model.text import DAY, MINUTE
from botguard.settings.policy import Alerts

# "crawlers" is news of rules while the host is short, and "calm" the same while it is not.
Topic = Literal["host", "guard", "crawlers", "calm"]
MONTH = 30 * DAY

_AT_ONCE, _FIRST_GAP = 3, 15 * MINUTE


class Allowance(NamedTuple):
    name: str
    most: int
    seconds: float = DAY
    damped: bool = False  # after the first few, each waits twice as long as the last


def allowance_for(key: str, topic: Topic, severity: Severity, caps: Alerts) -> Allowance:
    """Each kind of trouble has its own, so one that clients can cause uses up no other's."""
    if topic == "calm":
        # An operator who has turned notices off gets none of these either.
        return Allowance(topic, caps.calm_per_month if caps.crawlers_per_day else 0, MONTH)
    if topic == "crawlers":
        return Allowance(topic, caps.crawlers_per_day)
    kind = key.partition(":")[0]
    if severity == "critical":
        return Allowance(f"page:{kind}", caps.host_per_day)
    return Allowance(f"{topic}:{kind}", caps.host_per_day, damped=True)


def has_room(allowance: Allowance, sent: list[float], now: float) -> bool:
    """`sent` has the times of the alerts that drew on it."""
    count = sum(time > now - allowance.seconds for time in sent)
    spaced = allowance.damped and count >= _AT_ONCE
    too_soon = spaced and now < sent[-1] + _FIRST_GAP * 2 ** (count - _AT_ONCE)
    return count < allowance.most and not too_soon
