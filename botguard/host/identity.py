"""Which instance this is: from the config, and for the rest from IMDSv2."""

import json
import os
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

from botguard.host.errors import AwsError
from botguard.model.addresses import number_of
from botguard.model.text import printable
from botguard.settings.services import Aws

SYS = Path("/sys")
TIMEOUT_SECONDS = 2
_MAX_BYTES = 16_384
# What Nitro's and Xen's firmware say, in files that any user may read.
_SIGNS = (("class/dmi/id/sys_vendor", b"amazon ec2"), ("hypervisor/uuid", b"ec2"))


@dataclass(frozen=True, slots=True)
class Identity:
    region: str
    instance_id: str
    instance_type: str | None = None
    started: float = 0
    public_address: str | None = None


def looks_like_ec2() -> bool:
    for name, sign in _SIGNS:
        with suppress(OSError):
            if (SYS / name).read_bytes().lower().startswith(sign):
                return True
    return False


def may_ask_metadata() -> bool:
    """Elsewhere the address hangs, or belongs to another cloud."""
    disabled = os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() not in ("", "false")
    return not disabled and looks_like_ec2()


def identify(aws: Aws) -> Identity:
    """Raises AwsError unless at least the region and the id are known."""
    region = aws.region or os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    told = region and aws.instance_id and Identity(region, aws.instance_id, aws.instance_type)
    try:
        found = _discover(aws)
    except AwsError:
        if told:
            return told
        raise
    if aws.instance_id not in (None, found.instance_id):
        # The config names another instance, so this one's type says nothing about it.
        return told or Identity(found.region, aws.instance_id or "", aws.instance_type)
    return Identity(
        aws.region or found.region,
        found.instance_id,
        aws.instance_type or found.instance_type,
        found.started,
        found.public_address,
    )


def _discover(aws: Aws) -> Identity:
    by_hand = "aws.region, aws.instance_id and aws.instance_type"
    if not looks_like_ec2():
        if aws.instance_id:
            raise AwsError("metadata", "The instance's region is not known.", "Set aws.region.")
        raise AwsError(
            "not-ec2",
            "This host does not look like an EC2 instance.",
            f"If it is one, set {by_hand}; if not, set aws.enabled = false.",
        )
    if not may_ask_metadata():
        raise AwsError(
            "metadata",
            "AWS_EC2_METADATA_DISABLED is set, so the instance cannot be identified.",
            f"Unset it, or set {by_hand}.",
        )
    from http.client import HTTPException  # it brings ssl, which other hosts can do without

    try:
        return _read_metadata(aws.metadata_url)
    except (OSError, HTTPException, ValueError, KeyError, TypeError) as error:
        raise AwsError(
            "metadata",
            f"The instance metadata service gave no identity ({printable(str(error), 100)}).",
            f"Enable it (in a container it needs a hop limit of 2), or set {by_hand}.",
        ) from None


def _read_metadata(url: str) -> Identity:
    lifetime = {"X-aws-ec2-metadata-token-ttl-seconds": "60"}
    token = {"X-aws-ec2-metadata-token": _ask(url, "PUT", "api/token", lifetime)}
    document = json.loads(_ask(url, "GET", "dynamic/instance-identity/document", token))
    address = ""
    with suppress(FileNotFoundError):
        address = _ask(url, "GET", "meta-data/public-ipv4", token).strip()
    return Identity(
        document["region"],
        document["instanceId"],
        document["instanceType"],
        datetime.fromisoformat(document["pendingTime"]).timestamp(),
        address if number_of(address) else None,
    )


def _ask(url: str, method: str, path: str, headers: dict[str, str]) -> str:
    # Not urllib: the service refuses whatever came through a proxy, and never redirects.
    from http.client import HTTPConnection

    with closing(HTTPConnection(urlsplit(url).netloc, timeout=TIMEOUT_SECONDS)) as connection:
        connection.request(method, f"/latest/{path}", headers=headers)
        response = connection.getresponse()
        if response.status != 200:
            failure = FileNotFoundError if response.status == 404 else OSError
            raise failure(f"HTTP {response.status} for {path}")
        return response.read(_MAX_BYTES).decode()
