"""Which instance this is: from the config, and for the rest from IMDSv2."""

import json
import os
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

from botguard.host import nic
from botguard.host.errors import AwsError
from botguard.model.addresses import number_of
from botguard.model.text import printable
from botguard.settings.schema import Settings
from botguard.settings.services import Aws

SYS = Path("/sys")
TIMEOUT_SECONDS = 2
_MAX_BYTES = 16_384
_LIGHTSAIL_ROLE = "AmazonLightsailInstanceRole"
# What Nitro's and Xen's firmware say, in files that any user may read.
_SIGNS = (("class/dmi/id/sys_vendor", b"amazon ec2"), ("hypervisor/uuid", b"ec2"))


@dataclass(frozen=True, slots=True)
class Identity:
    region: str
    instance_id: str
    instance_type: str | None = None
    started: float = 0
    public_address: str | None = None
    lightsail: bool = False
    metadata_url: str | None = None  # where the service answered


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


def identify(settings: Settings) -> Identity:
    """Raises AwsError unless at least the region and the id are known."""
    aws, name = settings.aws, settings.lightsail.instance_name
    region = aws.region or os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    try:
        found = _discover(aws)
    except AwsError:
        if region and (known_as := name or aws.instance_id):
            return Identity(region, known_as, aws.instance_type, lightsail=bool(name))
        raise
    if not name and aws.instance_id and aws.instance_id != found.instance_id:
        # The config names another instance, so this one's type says nothing about it.
        other = Identity(region or found.region, aws.instance_id, aws.instance_type)
        return replace(other, metadata_url=found.metadata_url)
    return replace(
        found,
        region=aws.region or found.region,
        instance_id=name or found.instance_id,
        instance_type=aws.instance_type or found.instance_type,
        lightsail=found.lightsail or bool(name),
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

    ipv6, failures = nic.routes_ipv6(), []
    for url in aws.metadata_urls if ipv6 else aws.metadata_urls[:1]:
        try:
            return _read_metadata(url)
        except (OSError, HTTPException, ValueError, KeyError, TypeError) as error:
            failures.append(printable(str(error), 100))
    fix = f"Enable it (in a container it needs a hop limit of 2), or set {by_hand}."
    if ipv6:
        fix += (
            " In an IPv6-only subnet, turn on its IPv6 endpoint:\n  aws ec2 "
            "modify-instance-metadata-options --instance-id ID --http-protocol-ipv6 enabled"
        )
    why = "; ".join(dict.fromkeys(failures))
    raise AwsError("metadata", f"The instance metadata service gave no identity ({why}).", fix)


def _read_metadata(url: str) -> Identity:
    lifetime = {"X-aws-ec2-metadata-token-ttl-seconds": "60"}
    token = {"X-aws-ec2-metadata-token": _ask(url, "PUT", "api/token", lifetime)}
    document = json.loads(_ask(url, "GET", "dynamic/instance-identity/document", token))
    address = role = ""
    with suppress(FileNotFoundError):
        address = _ask(url, "GET", "meta-data/public-ipv4", token).strip()
    with suppress(FileNotFoundError):
        role = _ask(url, "GET", "meta-data/iam/security-credentials/", token).strip()
    return Identity(
        document["region"],
        document["instanceId"],
        document["instanceType"],
        datetime.fromisoformat(document["pendingTime"]).timestamp(),
        address if number_of(address) else None,
        role == _LIGHTSAIL_ROLE,
        url,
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
