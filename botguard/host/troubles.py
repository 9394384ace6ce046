"""What the operator is told when the credits cannot be seen. One key covers every such cause."""

from botguard.host.errors import AwsError
from botguard.host.identity import Identity
from botguard.host.instance import UNNAMED
from botguard.model.events import Trouble
from botguard.model.instances import InstanceType
from botguard.model.text import duration

CLOUDWATCH, EC2, TYPE = "aws-cloudwatch", "aws-ec2", "aws-type"

_MEANWHILE = "Meanwhile botguard goes by local CPU time."
_TITLES = {
    "metadata": "Cannot tell which instance this is",
    "credentials": "No usable AWS credentials",
    "denied": "No permission to read CloudWatch",
    "refused": "CloudWatch refuses botguard's calls",
    "unreachable": "CloudWatch cannot be reached",
}


def cannot_read(error: AwsError) -> Trouble:
    if error.cause == "not-ec2":
        text = f"{error} Pressure comes from local CPU time."
        return Trouble("aws-absent", "No CPU credits to watch", text, False, journal_only=True)
    return Trouble(CLOUDWATCH, _TITLES[error.cause], f"{error} {_MEANWHILE}")


def no_data(identity: Identity) -> Trouble:
    return Trouble(
        CLOUDWATCH,
        "CloudWatch has no credit balance for this instance",
        f"There is no CPUCreditBalance for {identity.instance_id} in {identity.region}. "
        f"Check the id and the region, and that the type is burstable. {_MEANWHILE}",
    )


def stale(age: float) -> Trouble:
    return Trouble(
        CLOUDWATCH,
        "CloudWatch's credit balance is out of date",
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
        "botguard does not know what this type earns, and will not guess. Look up its CPU credits "
        f"per hour in the EC2 user guide and set credits.earned_per_hour. {_MEANWHILE}",
    )
