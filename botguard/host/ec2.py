"""The two questions for the EC2 API, asked in a child process.

An EC2 client adds 20 MiB that Python never gives back, and the answers seldom change.
"""

import json
import subprocess
import sys
from typing import Any

from botguard.host.clients import Access, Client
from botguard.host.errors import AwsError
from botguard.host.identity import Identity
from botguard.model.instances import CreditMode
from botguard.settings.services import Aws

TIMEOUT_SECONDS = 60  # a host that is out of credits starts Python slowly


def credit_mode(aws: Aws, identity: Identity) -> CreditMode | None:
    answer = _ask(
        aws, identity, "DescribeInstanceCreditSpecifications", InstanceIds=[identity.instance_id]
    )
    modes: list[CreditMode] = [
        entry["CpuCredits"]
        for entry in answer.get("InstanceCreditSpecifications", ())
        if entry.get("CpuCredits") in ("standard", "unlimited")
    ]
    return modes[0] if modes else None


def baseline_mbps(aws: Aws, identity: Identity) -> float | None:
    answer = _ask(aws, identity, "DescribeInstanceTypes", InstanceTypes=[identity.instance_type])
    try:
        card = answer["InstanceTypes"][0]["NetworkInfo"]["NetworkCards"][0]
        return round(float(card["BaselineBandwidthInGbps"]) * 1000, 3) or None
    except LookupError:
        return None


def _ask(aws: Aws, identity: Identity, operation: str, **parameters: object) -> dict[str, Any]:
    question = [Access.to(identity.region, aws), operation, parameters]
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=json.dumps(question).encode(),
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
            check=True,
        )
        reply: dict[str, dict[str, Any]] = json.loads(child.stdout)
    except (OSError, subprocess.SubprocessError, ValueError) as error:
        raise AwsError(
            "unreachable",
            f"The process that asks EC2 failed ({type(error).__name__}).",
            "Check that the host has 80 MB of memory to spare.",
        ) from None
    if "error" in reply:
        raise AwsError(**reply["error"])
    return reply["answer"]


def _answer() -> dict[str, object]:
    access, operation, parameters = json.load(sys.stdin)
    try:
        return {"answer": Client("ec2", Access(*access)).call(operation, **parameters)}
    except AwsError as error:
        return {"error": vars(error)}


if __name__ == "__main__":
    json.dump(_answer(), sys.stdout, default=str)
