"""Everything that the daemon learns from AWS, as events. Blocks, so it runs on a side thread."""

import time

from botguard.host import troubles
from botguard.host.cloudwatch import CloudWatch
from botguard.host.errors import AwsError
from botguard.host.identity import Identity, identify
from botguard.host.instance import UNNAMED, lacks_credit_figures, may_have_credits, with_overrides
from botguard.host.lightsail import Lightsail
from botguard.host.metrics import PERIOD, Metrics
from botguard.host.specs import Specs
from botguard.model.errors import BotguardError
from botguard.model.events import (
    Cleared,
    CloudWatchPoints,
    CreditPoint,
    Event,
    Instance,
    OwnAddresses,
    Trouble,
)
from botguard.model.text import DAY, HOUR, MINUTE
from botguard.settings.schema import Settings

HISTORY = 2 * DAY
SETTLING = 30 * MINUTE  # points this young may still appear or change, so they are read again
STALE = 20 * MINUTE
# Each a day short of the real limit, past which CloudWatch returns nothing.
_KEPT_BY_PERIOD, _KEPT_BY_HOUR = 62 * DAY, 454 * DAY


def metrics_of(settings: Settings, identity: Identity) -> Metrics:
    if identity.lightsail:
        return Lightsail(settings, identity)
    return CloudWatch(settings.aws, identity)


def credit_history(settings: Settings, start: float, end: float) -> list[CreditPoint]:
    """The balance over a span, by the hour if it began too long ago for five-minute points."""
    if not settings.aws.enabled:
        raise BotguardError("the credit balance comes from CloudWatch, but aws.enabled is false")
    now = time.time()
    period = PERIOD if now - start < _KEPT_BY_PERIOD else HOUR
    metrics = metrics_of(settings, identify(settings))
    return metrics.credits(max(start, now - _KEPT_BY_HOUR), min(end, now), period)


class AwsWatch:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._instance: _WatchedInstance | None = None
        self._said_not_ec2 = False

    def poll(self, now: float) -> list[Event]:
        """Never raises for a failure of AWS: that is a Trouble, repeated while it lasts."""
        aws = self._settings.aws
        if not aws.enabled:
            return [*self._as_configured(), Cleared(troubles.CLOUDWATCH)]
        try:
            identity = identify(self._settings)  # each time, since an Elastic IP can be moved
        except AwsError as error:
            if self._instance:
                return self._instance.poll(now)
            return self._as_configured() + self._unidentified(error)
        self._instance = self._instance or _WatchedInstance(self._settings, identity)
        events = self._instance.poll(now)
        if identity.public_address:
            events.append(OwnAddresses((identity.public_address,)))
        return events

    def _as_configured(self) -> list[Event]:
        aws = self._settings.aws
        kind = with_overrides(aws.instance_type or UNNAMED, self._settings)
        events: list[Event] = [Cleared(troubles.EC2)]
        if aws.instance_type or kind.earned_per_hour or kind.baseline_mbps:
            events.append(Instance(kind, aws.credit_mode))
        if aws.instance_type and lacks_credit_figures(kind):
            return [*events, troubles.unknown_type(kind)]
        return [*events, Cleared(troubles.TYPE)]

    def _unidentified(self, error: AwsError) -> list[Event]:
        if error.cause != "not-ec2":
            return [troubles.cannot_read(error)]
        if self._said_not_ec2:
            return []
        self._said_not_ec2 = True
        return [Cleared(troubles.CLOUDWATCH), troubles.cannot_read(error)]


class _WatchedInstance:
    def __init__(self, settings: Settings, identity: Identity) -> None:
        self._identity = identity
        self._metrics = metrics_of(settings, identity)
        self._specs = Specs(settings, identity)
        self._newest: CreditPoint | None = None
        self._last_read: float | None = None

    def poll(self, now: float) -> list[Event]:
        if self._identity.lightsail and not self._has_credits:  # its largest plans: no key needed
            return [self._specs.instance, *map(Cleared, troubles.KEYS)]
        points: list[Event] = []
        try:
            points.append(self._read(now))
        except AwsError as error:
            health = self._after_failure(error, now)
            reachable = error.cause == "denied"
        else:
            health = [self._freshness(now)]
            reachable = True
        if reachable:
            self._specs.refresh(now, self._newest)
        # One cause gets one message: a role without the policy fails at EC2 as well.
        if points:
            failure = self._specs.failure
            health.append(troubles.cannot_ask_ec2(failure) if failure else Cleared(troubles.EC2))
        instance = self._specs.instance
        if not lacks_credit_figures(instance.type):
            health.append(Cleared(troubles.TYPE))
        elif points:
            health.append(troubles.unknown_type(instance.type))
        if instance.type.learned_cap:
            health.append(troubles.learned_figures(instance.type))
        return [instance, *points, *health]

    @property
    def _has_credits(self) -> bool:
        return may_have_credits(self._specs.instance.type)

    def _read(self, now: float) -> CloudWatchPoints:
        """Reaches back over any gap since the last good read."""
        known_until = self._newest.time if self._newest else self._last_read
        start = max(now - HISTORY, min(known_until or 0, now) - SETTLING)
        credits = self._metrics.credits(start, now) if self._has_credits else []
        network = self._metrics.network(start, now)
        self._last_read = now
        if credits:
            self._newest = credits[-1]
        return CloudWatchPoints(self._specs.learn(credits), network)

    def _after_failure(self, error: AwsError, now: float) -> list[Event]:
        """A blip is not worth a message while the last figures are still fresh."""
        if error.cause == "unreachable" and self._last_read and now - self._last_read < STALE:
            return []
        return [troubles.cannot_read(error, self._identity.lightsail)]

    def _freshness(self, now: float) -> Trouble | Cleared:
        just_started = now - self._identity.started < STALE + PERIOD
        if self._has_credits and not just_started:
            if self._newest is None:
                return troubles.no_data(self._identity)
            if now - self._newest.time > STALE:
                return troubles.stale(self._identity, now - self._newest.time)
        return Cleared(troubles.CLOUDWATCH)
