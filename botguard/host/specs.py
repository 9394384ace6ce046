"""What the instance is, kept up to date with as few questions to EC2 as will do."""

import math

from botguard.host import ec2
from botguard.host.earnings import since_start, with_learned_figures
from botguard.host.errors import AwsError
from botguard.host.identity import Identity
from botguard.host.instance import UNNAMED, lacks_credit_figures, may_have_credits, with_overrides
from botguard.host.metrics import PERIOD
from botguard.model.events import CreditPoint, Instance
from botguard.model.instances import INSTANCE_TYPES, CreditMode
from botguard.model.text import DAY, HOUR, MINUTE
from botguard.settings.schema import Settings

ASK_EVERY = 6 * HOUR
# An operator changes the mode when credits run low, which is also when it matters.
ASK_SOONER = 30 * MINUTE
_LOW_SHARE = 0.25
_MOST_EVIDENCE = 2 * DAY // PERIOD


class Specs:
    def __init__(self, settings: Settings, identity: Identity) -> None:
        self._settings = settings
        self._identity = identity
        self._name = identity.instance_type or UNNAMED
        self._mode: CreditMode | None = "standard" if identity.lightsail else None
        self._mbps: float | None = None
        self._asked = -math.inf
        self._evidence: list[CreditPoint] = []  # kept only for a type that the table lacks
        self.failure: AwsError | None = None

    @property
    def instance(self) -> Instance:
        kind = with_overrides(self._name, self._settings, self._mbps)
        kind = with_learned_figures(kind, self._evidence)
        mode = self._settings.aws.credit_mode or self._mode
        return Instance(kind, mode if may_have_credits(kind) else None)

    def learn(self, points: list[CreditPoint]) -> list[CreditPoint]:
        """The points to pass on. The engine has no use for any until the figures are known."""
        if not points or not lacks_credit_figures(with_overrides(self._name, self._settings)):
            return points
        was_known = self.instance.type.learned_cap
        earlier = [point for point in self._evidence if point.time <= points[0].time - PERIOD]
        self._evidence = since_start([*earlier, *points][-_MOST_EVIDENCE:], self._identity)
        return points if was_known else self._evidence

    def refresh(self, now: float, newest: CreditPoint | None) -> None:
        if self._identity.lightsail:  # EC2 does not know it, in the owner's account
            return
        low = newest and newest.balance <= _LOW_SHARE * self.instance.type.max_balance
        if abs(now - self._asked) >= (ASK_SOONER if low or self.failure else ASK_EVERY):
            self._asked = now
            try:
                self._ask()
                self.failure = None
            except AwsError as error:
                self.failure = error
        # Only unlimited mode runs up a surplus, so this holds even if EC2 may not be asked.
        if newest and newest.surplus > 0 and (self.failure or newest.time > self._asked):
            self._mode = "unlimited"

    def _ask(self) -> None:
        aws, kind = self._settings.aws, self.instance.type
        # EC2 answers "standard" for a type that has no credits at all.
        if aws.credit_mode is None and may_have_credits(kind):
            self._mode = ec2.credit_mode(aws, self._identity)
        if kind.baseline_mbps is None and kind.name not in (*INSTANCE_TYPES, UNNAMED):
            self._mbps = ec2.baseline_mbps(aws, self._identity)
