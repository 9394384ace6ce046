"""Everything that the daemon learns from AWS, as events. Blocks, so it runs on a side thread."""

import math
import time
from dataclasses import replace

from botguard.host import ec2, troubles
from botguard.host.cloudwatch import CloudWatch
from botguard.host.errors import AwsError
from botguard.host.identity import Identity, identify
from botguard.host.instance import (
    UNNAMED,
    lacks_credit_figures,
    may_have_credits,
    since_start,
    with_learned_figures,
    with_overrides,
)
from botguard.host.lightsail import Lightsail
from botguard.host.metrics import PERIOD, STALE, Metrics
from botguard.model.errors import BotguardError
from botguard.model.events import (
    Cleared,
    CloudWatchPoints,
    CreditPoint,
    Event,
    Instance,
    ModeAnswer,
    ModeRequest,
    OwnAddresses,
)
from botguard.model.instances import INSTANCE_TYPES, CreditMode
from botguard.model.text import DAY, HOUR, MINUTE
from botguard.settings.schema import Settings

HISTORY = 2 * DAY
SETTLING = 30 * MINUTE  # points this young may still appear or change, so they are read again
ASK_EVERY = 6 * HOUR
# An operator changes the mode when credits run low, which is also when it matters.
ASK_SOONER = 30 * MINUTE
_LOW_SHARE = 0.25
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

    def switch(self, request: ModeRequest, now: float) -> ModeAnswer:
        """Never raises for a failure of AWS. After one, the mode is asked: it may have changed."""
        aws, error = self._settings.aws, ""
        try:
            identity = self._instance.identity if self._instance else identify(self._settings)
        except AwsError as failure:
            return ModeAnswer(request, error=str(failure))
        mode = request.mode if request.instance == identity.instance_id else None
        try:
            if mode:
                ec2.set_credit_mode(aws, identity, mode)
        except AwsError as failure:
            mode, error = None, str(failure)
        try:
            mode = mode or ec2.credit_mode(aws, identity)
        except AwsError as failure:
            error = error or str(failure)
        if mode and self._instance:
            self._instance.note_mode(mode, now)
        return ModeAnswer(request, identity.instance_id, mode, error)

    def _as_configured(self) -> list[Event]:
        aws = self._settings.aws
        kind = with_overrides(aws.instance_type, self._settings)
        events: list[Event] = [Cleared(troubles.EC2)]
        if aws.instance_type or kind.earned_per_hour or kind.baseline_mbps:
            events.append(Instance(kind, aws.credit_mode))
        return events + (troubles.of_type(kind) if aws.instance_type else [Cleared(troubles.TYPE)])

    def _unidentified(self, error: AwsError) -> list[Event]:
        if error.cause != "not-ec2":
            return [troubles.cannot_read(error)]
        if self._said_not_ec2:
            return []
        self._said_not_ec2 = True
        return [Cleared(troubles.CLOUDWATCH), troubles.cannot_read(error)]


class _WatchedInstance:
    """Its metrics, and what it is, with as few questions to EC2 as will do."""

    def __init__(self, settings: Settings, identity: Identity) -> None:
        self._settings = settings
        self.identity = identity
        self._metrics = metrics_of(settings, identity)
        self._newest: CreditPoint | None = None
        self._last_read: float | None = None
        self._kind = with_overrides(identity.instance_type, settings)
        self._has_credits = may_have_credits(self._kind)
        self._evidence: list[CreditPoint] = []  # kept only for a type that the table lacks
        self._mode: CreditMode | None = "standard" if identity.lightsail else None
        self._asked = self._noted = -math.inf
        self._ec2_failure: AwsError | None = None

    def poll(self, now: float) -> list[Event]:
        if self.identity.lightsail and not self._has_credits:  # its largest plans: no key needed
            return [self._instance, *map(Cleared, troubles.KEYS)]
        try:
            points = self._read(now)
        except AwsError as error:
            if error.cause == "denied":
                self._ask_if_due(now)
            # One cause gets one message: a role without the policy fails at EC2 as well.
            known = [] if lacks_credit_figures(self._kind) else [Cleared(troubles.TYPE)]
            return [self._instance, *self._after_failure(error, now), *known]
        self._ask_if_due(now)
        instance, failure = self._instance, self._ec2_failure
        stale = self._has_credits and troubles.of_balance(self.identity, self._newest, now)
        return [
            instance,
            points,
            stale or Cleared(troubles.CLOUDWATCH),
            troubles.cannot_ask_ec2(failure) if failure else Cleared(troubles.EC2),
            *troubles.of_type(instance.type),
        ]

    @property
    def _instance(self) -> Instance:
        mode = (self._settings.aws.credit_mode or self._mode) if self._has_credits else None
        switch = "" if self.identity.lightsail else ec2.switch_command(self.identity)
        return Instance(with_learned_figures(self._kind, self._evidence), mode, switch)

    def note_mode(self, mode: CreditMode, now: float) -> None:
        self._mode, self._asked, self._ec2_failure = mode, now, None
        self._noted = now

    def _read(self, now: float) -> CloudWatchPoints:
        """Reaches back over any gap since the last good read."""
        known_until = self._newest.time if self._newest else self._last_read
        start = max(now - HISTORY, min(known_until or 0, now) - SETTLING)
        credits = self._metrics.credits(start, now) if self._has_credits else []
        network = self._metrics.network(start, now)
        self._last_read = now
        if credits:
            self._newest = credits[-1]
            if lacks_credit_figures(self._kind):
                credits = self._learn(credits)
        return CloudWatchPoints(credits, network)

    def _learn(self, points: list[CreditPoint]) -> list[CreditPoint]:
        """The points to pass on. The engine has no use for any until the figures are known."""
        was_known = self._instance.type.learned_cap
        earlier = [point for point in self._evidence if point.time <= points[0].time - PERIOD]
        self._evidence = since_start([*earlier, *points][-HISTORY // PERIOD :], self.identity)
        return points if was_known else self._evidence

    def _after_failure(self, error: AwsError, now: float) -> list[Event]:
        """A blip is not worth a message while the last figures are still fresh."""
        if error.cause == "unreachable" and self._last_read and now - self._last_read < STALE:
            return []
        return [troubles.cannot_read(error, self.identity.lightsail)]

    def _ask_if_due(self, now: float) -> None:
        if self.identity.lightsail:  # EC2 does not know it, in the owner's account
            return
        newest = self._newest
        low = newest and newest.balance <= _LOW_SHARE * self._instance.type.max_balance
        if abs(now - self._asked) >= (ASK_SOONER if low or self._ec2_failure else ASK_EVERY):
            self._asked, self._ec2_failure = now, None
            try:
                self._ask()
            except AwsError as error:
                self._ec2_failure = error
        # Only unlimited mode runs up a surplus, so this holds even if EC2 may not be asked.
        # A point that spans a switch back still shows one.
        owes = newest is not None and newest.surplus > 0 and newest.time > self._noted + 2 * PERIOD
        if newest and owes and (self._ec2_failure or newest.time > self._asked):
            self._mode = "unlimited"

    def _ask(self) -> None:
        aws, kind = self._settings.aws, self._kind
        # EC2 answers "standard" for a type that has no credits at all.
        if aws.credit_mode is None and self._has_credits:
            self._mode = ec2.credit_mode(aws, self.identity)
        if kind.baseline_mbps is None and kind.name not in (*INSTANCE_TYPES, UNNAMED):
            self._kind = replace(kind, baseline_mbps=ec2.baseline_mbps(aws, self.identity))
