"""What the operator is told when the credits cannot be seen. One key covers every such cause."""

from botguard.host.errors import AwsError
from botguard.host.identity import Identity
from botguard.host.instance import UNNAMED, lacks_credit_figures
from botguard.host.metrics import PERIOD, STALE
from botguard.model.events import Cleared, CreditPoint, Event, Trouble
from botguard.model.instances import InstanceType
from botguard.model.text import duration

KEYS = CLOUDWATCH, EC2, TYPE = "aws-cloudwatch", "aws-ec2", "aws-type"

_MEANWHILE = "Meanwhile the balance is unknown, and botguard goes by local CPU time."
_TITLES = {
    "metadata": "Cannot tell which instance this is",
    "credentials": "No usable AWS credentials",
    "denied": "No permission to read {}",
    "refused": "{} refuses botguard's calls",
    "unreachable": "{} cannot be reached",
}


def _service(lightsail: bool) -> str:
    return "Lightsail" if lightsail else "CloudWatch"


def cannot_read(error: AwsError, lightsail: bool = False) -> Trouble:
    if error.cause == "not-ec2":
        text = f"{error} Pressure comes from local CPU time."
        return Trouble("aws-absent", "No CPU credits to watch", text, False, journal_only=True)
    title = _TITLES[error.cause].format(_service(lightsail))
    return Trouble(CLOUDWATCH, title, f"{error}\n{_MEANWHILE}")


def of_balance(identity: Identity, newest: CreditPoint | None, now: float) -> Trouble | None:
    """None if it is fresh, or the instance has only just started."""
    if now - identity.started < STALE + PERIOD or (newest and now - newest.time <= STALE):
        return None
    if newest:
        title = f"{_service(identity.lightsail)}'s credit balance is out of date"
        text = (
            f"Its newest figure is {duration(now - newest.time)} old. Check this host's clock and "
            "AWS's health page. Meanwhile the balance is an estimate from local CPU time."
        )
    elif identity.lightsail:
        title = "Lightsail has no burst capacity for this instance"
        text = f"Check that lightsail.instance_name is this instance's name. {_MEANWHILE}"
    else:
        title = "CloudWatch has no credit balance for this instance"
        text = (
            f"There is no CPUCreditBalance for {identity.instance_id} in {identity.region}. "
            f"Check the id and the region, and that the type is burstable. {_MEANWHILE}"
        )
    return Trouble(CLOUDWATCH, title, text)


def cannot_ask_ec2(error: AwsError) -> Trouble:
    return Trouble(
        EC2,
        "Cannot ask EC2 about this instance",
        f"{error} Or set aws.credit_mode, and network.baseline_mbps for a type that is not a T.",
        journal_only=error.cause == "unreachable",
    )


def of_type(kind: InstanceType) -> list[Event]:
    if kind.learned_cap:
        title = f"Learned the credit figures of {kind.name} from CloudWatch"
        text = (
            f"It earns {kind.earned_per_hour:g} credits an hour, and saves up to "
            f"{kind.max_balance:g}. To overrule that, set credits.earned_per_hour."
        )
        return [Cleared(TYPE), Trouble("aws-learned", title, text, False, journal_only=True)]
    if not lacks_credit_figures(kind):
        return [Cleared(TYPE)]
    title, fix = "The instance type is not known", "Set aws.instance_type."
    if kind.name != UNNAMED:
        title = f"No credit figures for {kind.name}"
        fix = "Set credits.earned_per_hour, or wait half an hour if botguard can read CloudWatch."
    return [Trouble(TYPE, title, f"{fix} {_MEANWHILE}")]
