import signal
import time
from contextlib import ExitStack, suppress

import psutil

from tests.support.aws import FakeAws
from tests.support.channels import HANG, FakePushover, FakeSlack
from tests.support.daemon import log_lines
from tests.support.dns import SILENCE, FakeDns
from tests.support.feeds import FakeFeeds
from tests.support.nginx import wait_until
from tests.support.web import WebServer

GOOGLEBOT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"


def test_reading_goes_on_while_every_other_party_hangs(install, nginx, tmp_path):
    stuck = tmp_path / "stuck-nginx"
    stuck.write_text(f"#!/bin/sh\ntouch {tmp_path}/nginx-was-run\nexec sleep 60\n")
    stuck.chmod(0o755)
    with ExitStack() as stack:
        aws, feeds, monitor, dns, slack, pushover = (
            stack.enter_context(kind())
            for kind in (FakeAws, FakeFeeds, WebServer, FakeDns, FakeSlack, FakePushover)
        )
        aws.hanging = feeds.hanging = monitor.hanging = True
        slack.outage = pushover.outage = HANG
        dns.failures["PTR"] = SILENCE
        nginx.rules_file.unlink()  # so that there is something to apply
        guard = install(
            mode="enforce",
            nginx=nginx.section | {"binary": str(stuck)},
            aws=aws.settings | {"credit_mode": "standard"},
            verify={"dns_servers": [dns.address], "feed_mirror": feeds.url},
            heartbeat={"url": monitor.url},
            slack=slack.settings,
            pushover=pushover.settings,
        )
        guard.append(log_lines(time.time(), 100) + log_lines(time.time(), 100, GOOGLEBOT))
        guard.start()
        wait_until(lambda: aws.requests and feeds.requests and monitor.requests and dns.questions)
        wait_until(lambda: slack.attempts and pushover.attempts)
        wait_until((tmp_path / "nginx-was-run").exists)

        guard.append(log_lines(time.time(), 100, "GPTBot/1.2"))

        wait_until(lambda: ("GPTBot", "throttle") in guard.rules(), seconds=5)
        assert guard.status()["lines"] == 300
        children = psutil.Process(guard.process.pid).children()
        guard.stop(signal.SIGKILL)
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
