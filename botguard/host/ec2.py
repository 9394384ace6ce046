"""The calls to the EC2 API, made in a child process.

An EC2 client adds 20 MiB that Python never gives back, and the answers seldom change.
"""

import shlex
from collections.abc import Mapping
from typing import Any

from botguard.child import ChildError, in_child
from botguard.host.clients import Access, Client
from botguard.host.errors import AwsError
from botguard.host.identity import Identity
from botguard.model.instances import CreditMode
from botguard.model.text import printable
from botguard.settings.services import Aws

SWITCH = "ModifyInstanceCreditSpecification"
TIMEOUT_SECONDS = 60  # a host that is out of credits starts Python slowly


def credit_mode(aws: Aws, identity: Identity) -> CreditMode | None:
    answer = _ask(
        aws, identity, "DescribeInstanceCreditSpecifications", InstanceIds=[identity.instance_id]
    )
    entries = answer.get("InstanceCreditSpecifications") or [{}]
    mode = entries[0].get("CpuCredits")
    return mode if mode in ("standard", "unlimited") else None


def set_credit_mode(aws: Aws, identity: Identity, mode: CreditMode, dry_run: bool = False) -> None:
    wanted = [{"InstanceId": identity.instance_id, "CpuCredits": mode}]
    try:
        answer = _ask(aws, identity, SWITCH, InstanceCreditSpecifications=wanted, DryRun=dry_run)
    except AwsError as error:
        if error.code == "DryRunOperation":  # which is how EC2 says yes
            return
        if error.cause == "denied":
            error.fix = "Give the instance's role botguard's deploy/iam-buy-policy.json."
        raise
    if failures := answer.get("UnsuccessfulInstanceCreditSpecifications"):
        code = printable(str(failures[0].get("Error", {}).get("Code")), 60)
        fix = "Try it in the EC2 console, under Change credit specification."
        raise AwsError("refused", f"EC2 did not switch the mode ({code}).", fix, code)


def switch_command(identity: Identity) -> str:
    """But for its last word, which is the mode."""
    place = shlex.join(("--region", identity.region, "--instance-credit-specifications"))
    instance = shlex.quote(f"InstanceId={identity.instance_id},CpuCredits=")
    return f"aws ec2 modify-instance-credit-specification {place} {instance}"


def baseline_mbps(aws: Aws, identity: Identity) -> float | None:
    answer = _ask(aws, identity, "DescribeInstanceTypes", InstanceTypes=[identity.instance_type])
    try:
        card = answer["InstanceTypes"][0]["NetworkInfo"]["NetworkCards"][0]
        return round(float(card["BaselineBandwidthInGbps"]) * 1000, 3) or None
    except LookupError:
        return None


def _ask(aws: Aws, identity: Identity, operation: str, **parameters: object) -> Mapping[str, Any]:
    client = Client("ec2", Access.to(identity, aws))
    try:
        answer = in_child(_call, client, operation, parameters, timeout=TIMEOUT_SECONDS)
    except ChildError as error:
        fix = "Check that the host has 80 MB of memory to spare."
        raise AwsError("unreachable", f"The process that asks EC2 failed ({error}).", fix) from None
    if isinstance(answer, AwsError):
        raise answer
    return answer


def _call(client: Client, operation: str, parameters: Any) -> Mapping[str, Any] | AwsError:
    try:
        answer = client.call(operation, **parameters)
    except AwsError as error:
        return error
    # The headers there may be of botocore's own class, which the daemon would have to import.
    return {key: value for key, value in answer.items() if key != "ResponseMetadata"}
