"""CloudWatch alarms: the backstop that still speaks when the host, and so botguard, is gone."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from botguard.host.clients import Access, Client
from botguard.host.cloudwatch import CloudWatch
from botguard.host.errors import AwsError
from botguard.host.identity import Identity
from botguard.host.instance import may_have_credits, with_overrides
from botguard.host.metrics import PERIOD
from botguard.model.errors import BotguardError
from botguard.model.text import MINUTE, printable
from botguard.settings.schema import Settings

_TOPIC = re.compile(r"arn:aws[a-z-]*:sns:([a-z0-9-]+):\d{12}:[\w-]{1,256}", re.ASCII)


class Alarms:
    def __init__(self, settings: Settings, identity: Identity) -> None:
        if identity.lightsail:
            raise BotguardError(
                "CloudWatch cannot see a Lightsail instance. Add alarms on its status checks and "
                "burst capacity under Metrics in Lightsail's console, or set a heartbeat."
            )
        self._settings = settings
        self._identity = identity
        self._cloudwatch = CloudWatch(settings.aws, identity)
        self._kind = with_overrides(identity.instance_type, settings)
        # By id, so that running this again replaces them and two hosts never share one.
        self.names = [f"botguard-{identity.instance_id}-{name}" for name in ("status", "credits")]

    def plan(self, topic: str, below: float | None) -> list[dict[str, Any]]:
        """PutMetricAlarm's parameters for each alarm. `below` is in credits."""
        self._check(topic)
        host = self._settings.name or self._identity.instance_id
        alarms: list[dict[str, Any]] = [
            {
                "AlarmName": self.names[0],
                "AlarmDescription": f"{host} fails its status checks, or is stopped, for 3 minutes",
                "MetricName": "StatusCheckFailed",
                "Statistic": "Maximum",
                "Period": MINUTE,
                "EvaluationPeriods": 3,
                "ComparisonOperator": "GreaterThanOrEqualToThreshold",
                "Threshold": 1,
                "TreatMissingData": "breaching",  # a host that is gone publishes nothing
            }
        ]
        if may_have_credits(self._kind):
            below = below or self._critical_balance()
            alarms.append(
                {
                    "AlarmName": self.names[1],
                    "AlarmDescription": f"{host} has under {below:g} CPU credits for 10 minutes",
                    "MetricName": "CPUCreditBalance",
                    "Statistic": "Minimum",
                    "Period": PERIOD,
                    "EvaluationPeriods": 2,
                    "ComparisonOperator": "LessThanThreshold",
                    "Threshold": below,
                    "TreatMissingData": "ignore",  # the other alarm speaks for a silent host
                }
            )
        shared = {
            "Namespace": "AWS/EC2",
            "Dimensions": self._cloudwatch.dimensions,
            "AlarmActions": [topic],
            "OKActions": [topic],
        }
        return [alarm | shared for alarm in alarms]

    def create(self, alarm: dict[str, Any]) -> None:
        with _needing_an_administrator():
            self._cloudwatch.client.call("PutMetricAlarm", **alarm)

    def remove(self) -> list[str]:
        """The names of those that existed."""
        with _needing_an_administrator():
            found = self._cloudwatch.client.call("DescribeAlarms", AlarmNames=self.names)
            if names := [alarm["AlarmName"] for alarm in found.get("MetricAlarms", ())]:
                self._cloudwatch.client.call("DeleteAlarms", AlarmNames=names)
        return names

    def doubt_about(self, topic: str) -> str:
        """Why the topic may reach nobody. CloudWatch itself takes any ARN without looking."""
        sns = Client("sns", Access.to(self._identity, self._settings.aws))
        try:
            answer = sns.call("ListSubscriptionsByTopic", TopicArn=topic)
        except AwsError as error:
            if error.code == "NotFound":
                raise BotguardError(f"there is no SNS topic {topic}") from None
            return f"The topic's subscribers could not be checked. {error.problem}"
        if any(each["SubscriptionArn"].startswith("arn:") for each in answer["Subscriptions"]):
            return ""
        return "The topic has no confirmed subscriber, so these alarms reach nobody yet."

    def _check(self, topic: str) -> None:
        if not (parts := _TOPIC.fullmatch(topic)):
            raise BotguardError(
                f'"{printable(topic, 100)}" is not the ARN of a standard SNS topic, such as '
                f"arn:aws:sns:{self._identity.region}:123456789012:alerts"
            )
        if parts[1] != self._identity.region:
            raise BotguardError(
                f"the topic is in {parts[1]}, but an alarm can only notify one in the instance's "
                f"region, {self._identity.region}"
            )

    def _critical_balance(self) -> float:
        if not self._kind.max_balance:
            raise BotguardError(
                f"the full balance of this instance ({self._kind.name}) is not known. Give --below."
            )
        # A drained balance hovers just above zero.
        return max(round(self._kind.max_balance * self._settings.credits.critical_percent / 100), 1)


@contextmanager
def _needing_an_administrator() -> Iterator[None]:
    try:
        yield
    except AwsError as error:
        if error.cause not in ("denied", "credentials"):
            raise
        raise BotguardError(
            f"{error.problem} The daemon's role is read-only, so run this with credentials that "
            "have botguard's deploy/iam-alarms-policy.json."
        ) from None
