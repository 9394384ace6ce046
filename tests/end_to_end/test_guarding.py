"""The whole path: real nginx, moto's server, both channels' stand-ins and `botguard run`."""

import json
import signal
import time

import pytest

from tests.support.aws import Moto
from tests.support.channels import FakePushover, FakeSlack
from tests.support.daemon import CLAUDEBOT
from tests.support.nginx import wait_until


@pytest.fixture
def site(install, nginx):
    with Moto() as moto, FakeSlack() as slack, FakePushover() as pushover:
        channels = {"slack": slack.settings, "pushover": pushover.settings}
        guard = install(on=nginx, aws=moto.settings, rules={"duration": "3s"}, **channels)
        yield guard, moto, slack, pushover
    for secret in (slack.secret, pushover.token, pushover.user):
        assert secret not in guard.journal
        assert secret.encode() not in b"".join(map(bytes_of, guard.state_dir.iterdir()))


def bytes_of(path):
    return path.read_bytes() if path.is_file() else b""


def balances(*values):
    """CloudWatch's points for the last few hours, the newest last."""
    newest = time.time() - 330
    return [(newest - 300 * age, value) for age, value in enumerate(reversed(values))]


def test_a_crawler_is_throttled_named_and_served_again(site, nginx):
    guard, moto, slack, pushover = site
    moto.put_balance(balances(*[288] * 12))
    guard.start()
    wait_until(lambda: "nginx has 0 rules" in guard.journal)

    def crawl(count):
        return [
            nginx.get(f"/post/{n}", address=f"198.18.{n}.7", agent=CLAUDEBOT).status
            for n in range(count)
        ]

    assert set(crawl(61)) == {200}
    wait_until(lambda: 429 in crawl(4), seconds=5)
    assert nginx.statuses(5) == [200] * 5
    assert nginx.statuses(5, "/robots.txt", agent=CLAUDEBOT) == [200] * 5
    wait_until(lambda: slack.saying("ClaudeBot") and pushover.saying("ClaudeBot"), seconds=10)

    wait_until(lambda: guard.journal.count("nginx has 0 rules") == 2)
    assert set(crawl(10)) == {200}
    assert guard.stop() == 0
    status = json.loads(guard.cli("status", "--json").stdout)
    assert (status["running"], status["unparsed"]) == (False, 0)


def test_a_falling_balance_pages_and_its_recovery_ends_the_page(site):
    guard, moto, slack, pushover = site
    moto.put_balance(balances(*range(100, 2, -2)))
    guard.start()
    wait_until(lambda: slack.saying("credits") and pushover.paging, seconds=10)
    assert guard.status()["pressure"] == "critical"

    moto.reset()
    moto.put_balance(balances(*range(190, 288, 2)))
    guard.process.send_signal(signal.SIGHUP)  # CloudWatch is read at once, not in five minutes

    wait_until(lambda: not pushover.paging and len(slack.messages) == len(pushover.messages) == 2)
    status = guard.status()
    assert status["pressure"] == "calm"
    assert [bool(incident["resolved"]) for incident in status["incidents"]] == [True]
