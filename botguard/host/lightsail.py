"""A Lightsail instance's metrics. It runs on EC2's credits, and gives them as a percentage."""

from collections.abc import Iterator
from datetime import datetime

from botguard.host.clients import Access, Client
from botguard.host.errors import AwsError
from botguard.host.identity import Identity
from botguard.host.instance import may_have_credits, with_overrides
from botguard.host.metrics import PERIOD, Metrics
from botguard.model.errors import ConfigError
from botguard.model.events import CreditPoint
from botguard.model.text import MINUTE
from botguard.settings.schema import Settings

PERMISSION = "lightsail:GetInstanceMetricData"
RUN_SETUP = "run: sudo botguard setup"
NEEDS_KEYS = (
    "Lightsail gives its burst capacity only to an IAM user's access key, not to the instance. "
    f"Make a user that is allowed {PERMISSION} (botguard's deploy/iam-lightsail-policy.json), "
    f"and {RUN_SETUP} --lightsail NAME"
)
_UNITS = {"NetworkIn": "Bytes", "NetworkOut": "Bytes"}


def lacks_key(settings: Settings, identity: Identity) -> bool:
    kind = with_overrides(identity.instance_type, settings)
    return identity.lightsail and may_have_credits(kind) and not settings.lightsail.configured


class Lightsail(Metrics):
    permission = PERMISSION

    def __init__(self, settings: Settings, identity: Identity) -> None:
        self._settings = settings
        self._identity = identity
        self._kind = with_overrides(identity.instance_type, settings)
        self._client: Client | None = None

    def credits(self, start: float, now: float, period: int = PERIOD) -> list[CreditPoint]:
        capacity = self._series("BurstCapacityPercentage", "Average", start, now, period)
        if not capacity:
            return []
        if not self._kind.max_balance:
            fix = "Set aws.instance_type to the EC2 type of the plan's size, such as t3.micro."
            raise AwsError("metadata", "What a full burst capacity holds is not known.", fix)
        busy = self._series("CPUUtilization", "Average", start, now, period)
        flat_out = self._kind.vcpus * period / MINUTE
        return [
            CreditPoint(
                min(end, now),
                percent / 100 * self._kind.max_balance,
                used=busy[end] / 100 * flat_out if end in busy else None,
            )
            for end, percent in capacity.items()
        ]

    def _points(
        self, metric: str, statistic: str, start: datetime, end: datetime, period: int
    ) -> Iterator[tuple[datetime, float | None]]:
        self._client = self._client or self._connect()
        try:
            answer = self._client.call(
                "GetInstanceMetricData",
                instanceName=self._settings.lightsail.instance_name,
                metricName=metric,
                period=period,
                startTime=start,
                endTime=end,
                unit=_UNITS.get(metric, "Percent"),
                statistics=[statistic],
            )
        except AwsError as error:
            raise self._reworded(error) from None
        for point in answer.get("metricData", ()):
            yield point["timestamp"], point.get(statistic.lower())

    def _connect(self) -> Client:
        """Never with the instance's own role, which belongs to AWS and is denied everything."""
        given = self._settings.lightsail
        if not given.configured:
            raise AwsError("credentials", "This is a Lightsail instance.", NEEDS_KEYS)
        try:
            keys = given.reveal("access_key_id"), given.reveal("secret_access_key")
        except ConfigError as error:
            fix = f"To let the service read it, {RUN_SETUP}"
            raise AwsError("credentials", f"lightsail.{error}.", fix) from None
        return Client("lightsail", Access.to(self._identity, self._settings.aws), keys)

    def _reworded(self, error: AwsError) -> AwsError:
        """The usual advice is about a role, which cannot be changed here."""
        problem, fix = error.problem, error.fix
        if error.cause == "denied":
            fix = (
                "Allow the key's IAM user that, as in botguard's deploy/iam-lightsail-policy.json."
            )
        elif error.cause == "credentials":
            fix = "Check this host's clock. For a new key: sudo botguard setup --lightsail NAME"
        elif error.code == "NotFoundException":
            name, region = self._settings.lightsail.instance_name, self._identity.region
            problem = f'The key\'s account has no Lightsail instance "{name}" in {region}.'
            fix = "Give its name as Lightsail's console shows it: the case counts."
        return AwsError(error.cause, problem, fix, error.code)
