"""Settings for outside services: AWS, verification, network owners, monitoring and alerts."""

import re
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, SecretStr, model_validator

from botguard.model.instances import CreditMode
from botguard.settings.values import (
    OneOrMany,
    SecretUrl,
    Section,
    SectionWithSecrets,
    Url,
    checked_url,
    setting,
)

_METADATA_URLS = ("http://169.254.169.254", "http://[fd00:ec2::254]")


def _secret_file(name: str) -> Any:
    return setting(None, "Or a file that holds it.", f"/etc/botguard/secrets/{name}")


def _shaped_like(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        name = text.strip().lower()
        if not re.fullmatch(pattern, name, re.ASCII):
            raise ValueError(f"expected {expected}")
        return name

    return AfterValidator(check)


def _metadata_url(text: str) -> str:
    url = text.strip().rstrip("/")
    with suppress(ValueError):
        if url in _METADATA_URLS or checked_url(url).startswith("http://"):
            return url
    raise ValueError(f"expected {', '.join(_METADATA_URLS)}, or http:// on loopback")


def _instance_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,253}\w", text.strip(), re.ASCII):
        raise ValueError('expected a name as Lightsail\'s console shows it, such as "WordPress-1"')
    return text.strip()


def address_and_port(server: str) -> tuple[str, int]:
    """A DNS server written `192.0.2.1`, `192.0.2.1:5353`, `2001:db8::1` or `[2001:db8::1]:5353`."""
    parts = re.fullmatch(r"(\[.+\]|[^:]+):(\d{1,5})", server)
    address, port = (parts[1], int(parts[2])) if parts else (server, 53)
    if not 0 < port < 65536:
        raise ValueError(f"no such port: {port}")
    return str(ip_address(address.strip("[]"))), port


def _dns_server(text: str) -> str:
    try:
        address_and_port(text.strip())
    except ValueError:
        raise ValueError('expected an address, such as "10.0.0.2" or "[::1]:5353"') from None
    return text.strip()


Region = Annotated[str, _shaped_like(r"[a-z]+(-[a-z]+)+-\d+", 'a region, such as "us-east-1"')]
InstanceId = Annotated[str, _shaped_like(r"i-\w+", 'an id, such as "i-0123456789abcdef0"')]
TypeName = Annotated[str, _shaped_like(r"[\w-]+\.[\w-]+", 'a type, such as "t4g.micro"')]


class Aws(Section):
    """CloudWatch and EC2. The four facts about the instance are discovered when left out."""

    enabled: bool = setting(True, "Without AWS, pressure comes from local CPU time alone.")
    region: Region | None = setting(None, "The instance's region.", "us-east-1")
    instance_id: InstanceId | None = setting(None, "Its id.", "i-0123456789abcdef0")
    instance_type: TypeName | None = setting(None, "Its type.", "t4g.micro")
    credit_mode: CreditMode | None = setting(None, '"standard" or "unlimited".', "standard")
    endpoint_url: Url | None = setting(
        None, "For tests and VPC endpoints.", "http://127.0.0.1:5000"
    )
    metadata_url: Annotated[str, AfterValidator(_metadata_url)] | None = setting(
        None,
        "The metadata service. When left out, its IPv4 address and then its IPv6 one.",
        _METADATA_URLS[1],
    )

    @property
    def metadata_urls(self) -> tuple[str, ...]:
        return (self.metadata_url,) if self.metadata_url else _METADATA_URLS


class Lightsail(SectionWithSecrets):
    """A Lightsail instance's burst capacity can be read only with an IAM user's access key."""

    secrets = ("access_key_id", "secret_access_key")

    instance_name: Annotated[str, AfterValidator(_instance_name)] | None = setting(
        None, "As Lightsail's console shows it.", "WordPress-1"
    )
    access_key_id: SecretStr | None = setting(None, "The key's id.", "...")
    access_key_id_file: Path | None = _secret_file("lightsail_access_key_id")
    secret_access_key: SecretStr | None = setting(None, "Its secret.", "...")
    secret_access_key_file: Path | None = _secret_file("lightsail_secret_access_key")

    @model_validator(mode="after")
    def _keys_have_a_name(self) -> Self:
        if self.configured and not self.instance_name:
            raise ValueError("instance_name is needed too")
        return self


class Verify(Section):
    """Checking that a crawler is who it claims to be."""

    enabled: bool = setting(
        True, "DNS look-ups, the crawlers' and CDNs' published ranges, and the table of owners."
    )
    dns_servers: Annotated[tuple[Annotated[str, AfterValidator(_dns_server)], ...], OneOrMany] = (
        setting((), "Those in /etc/resolv.conf when left out.", ["10.0.0.2", "127.0.0.1:5353"])
    )
    feed_mirror: Url | None = setting(
        None,
        "Fetch each of these lists from MIRROR/its-host/its-path, not from its publisher.",
        "https://mirror.example/ranges",
    )

    def source(self, url: str) -> str:
        """Where to fetch what is published at `url`."""
        mirror, parts = self.feed_mirror, urlsplit(url)
        return f"{mirror.rstrip('/')}/{parts.netloc}{parts.path}" if mirror else url


class NetworkOwners(Section):
    """The table that says which network operator (autonomous system) has each address."""

    file: Path | None = setting(
        None,
        "In iptoasn's layout, plain or gzipped. When left out, the table is downloaded daily,"
        " while verify.enabled.",
        "/etc/botguard/ip2asn-combined.tsv.gz",
    )


class Heartbeat(SectionWithSecrets):
    """A URL to ping while all is well, so that an outside monitor notices a dead host."""

    secrets = ("url",)

    url: SecretUrl | None = setting(None, "The URL.", "https://monitor.example/ping/...")
    url_file: Path | None = _secret_file("heartbeat_url")


class Metrics(Section):
    """Prometheus metrics."""

    textfile: Path | None = setting(
        None,
        "A file for node_exporter's textfile collector.",
        "/var/lib/prometheus/node-exporter/botguard.prom",
    )


class Slack(SectionWithSecrets):
    """Alerts through a Slack incoming webhook."""

    secrets = ("webhook_url",)

    webhook_url: SecretUrl | None = setting(
        None, "The webhook's URL.", "https://hooks.slack.com/services/..."
    )
    webhook_url_file: Path | None = _secret_file("slack_webhook_url")


class Pushover(SectionWithSecrets):
    """Alerts through Pushover. Critical ones repeat until acknowledged or resolved."""

    secrets = ("token", "user")

    token: SecretStr | None = setting(None, "The application's token.", "...")
    token_file: Path | None = _secret_file("pushover_token")
    user: SecretStr | None = setting(None, "The user or group key.", "...")
    user_file: Path | None = _secret_file("pushover_user")
    api_url: Url = setting("https://api.pushover.net", "Where the API is.")
