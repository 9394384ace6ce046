"""What the operator is told when the credits cannot be seen. One key covers every such cause."""

from botguard.host.errors import AwsError
from botguard.host.identity import Identity
from botguard.host.instance import UNNAMED
from botguard.model.events import Trouble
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


def no_data(identity: Identity) -> Trouble:
    if identity.lightsail:
        return Trouble(
            CLOUDWATCH,
            "Lightsail has no burst capacity for this instance",
            f"Check that lightsail.instance_name is this instance's name. {_MEANWHILE}",
        )
    return Trouble(
        CLOUDWATCH,
        "CloudWatch has no credit balance for this instance",
        f"There is no CPUCreditBalance for {identity.instance_id} in {identity.region}. "
        f"Check the id and the region, and that the type is burstable. {_MEANWHILE}",
    )


def stale(identity: Identity, age: float) -> Trouble:
    return Trouble(
        CLOUDWATCH,
        f"{_service(identity.lightsail)}'s credit balance is out of date",
        f"Its newest figure is {duration(age)} old. Check this host's clock and AWS's health "
        "page. Meanwhile the balance is an estimate from local CPU time.",
    )


def cannot_ask_ec2(error: AwsError) -> Trouble:
    return Trouble(
        EC2,
        "Cannot ask EC2 about this instance",
        f"{error} Or set aws.credit_mode, and network.baseline_mbps for a type that is not a T.",
        journal_only=error.cause == "unreachable",
    )


def unknown_type(kind: InstanceType) -> Trouble:
    if kind.name == UNNAMED:
        return Trouble(
            TYPE, "The instance type is not known", f"Set aws.instance_type. {_MEANWHILE}"
        )
    return Trouble(
        TYPE,
        f"No credit figures for {kind.name}",
        "Where botguard can read CloudWatch, it learns them from half an hour of metrics. "
        f"Otherwise set credits.earned_per_hour. {_MEANWHILE}",
    )


def learned_figures(kind: InstanceType) -> Trouble:
    return Trouble(
        "aws-learned",
        f"Learned the credit figures of {kind.name} from CloudWatch",
        f"It earns {kind.earned_per_hour:g} credits an hour, and saves up to "
        f"{kind.max_balance:g}. To overrule that, set credits.earned_per_hour.",
        lasting=False,
        journal_only=True,
    )
