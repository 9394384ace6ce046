"""Run in the container: stands in for all that the daemon calls, and writes settings to match."""

import signal
import sys
import time
from pathlib import Path

from botguard.settings.example import toml_value
from tests.support.aws import FakeAws
from tests.support.dns import FakeDns
from tests.support.feeds import FakeFeeds, prefixes
from tests.support.web import WebServer


class EveryFeed(FakeFeeds):
    def answer(self, method, path, headers, body):
        return self._responses.get(path, (200, prefixes("66.249.64.0/27")))


if __name__ == "__main__":
    with FakeAws() as aws, FakeDns() as dns, EveryFeed() as feeds, WebServer() as monitor:
        aws.put_balance([(time.time() - 300 * age, 280) for age in range(12)])
        feeds.publish_owners({(64500, "EXAMPLE"): ["198.18.0.0/16"]})
        sections = {
            "mode": "enforce",
            "logs": {"own": "/var/log/nginx/botguard.requests"},
            "aws": aws.settings,
            "verify": {"feed_mirror": feeds.url, "dns_servers": [dns.address]},
            "heartbeat": {"url": monitor.url},
        }
        lines = (f"{key} = {toml_value(value)}\n" for key, value in sections.items())
        Path(sys.argv[1]).write_text("".join(lines))
        signal.pause()
