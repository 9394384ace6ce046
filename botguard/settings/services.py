"""Settings for AWS, verification and outside monitoring."""

from pathlib import Path

from botguard.model.instances import CreditMode
from botguard.settings.values import SecretUrl, Section, SectionWithSecrets, Url, setting


class Aws(Section):
    """CloudWatch and EC2. The four facts about the instance are discovered when left out."""

    enabled: bool = setting(True, "Without AWS, pressure comes from local CPU time alone.")
    region: str | None = setting(None, "The instance's region.", "us-east-1")
    instance_id: str | None = setting(None, "Its id.", "i-0123456789abcdef0")
    instance_type: str | None = setting(None, "Its type.", "t4g.micro")
    credit_mode: CreditMode | None = setting(None, '"standard" or "unlimited".', "standard")
    endpoint_url: Url | None = setting(
        None, "For tests and VPC endpoints.", "http://127.0.0.1:5000"
    )


class Verify(Section):
    """Checking that a crawler is who it claims to be."""

    enabled: bool = setting(True, "DNS look-ups, and the crawlers' and CDNs' published ranges.")


class Heartbeat(SectionWithSecrets):
    """A URL to ping while all is well, so that an outside monitor notices a dead host."""

    secrets = ("url",)

    url: SecretUrl | None = setting(None, "The URL.", "https://monitor.example/ping/...")
    url_file: Path | None = setting(
        None, "Or a file that holds it.", "/etc/botguard/secrets/heartbeat_url"
    )


class Metrics(Section):
    """Prometheus metrics."""

    textfile: Path | None = setting(
        None,
        "A file for node_exporter's textfile collector.",
        "/var/lib/prometheus/node-exporter/botguard.prom",
    )
