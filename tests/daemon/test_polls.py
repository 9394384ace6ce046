import pytest

from botguard.daemon.polls import MAX_WAITING_LOOKUPS
from botguard.model.effects import Verify
from botguard.model.events import Verified
from tests.support.aws import FakeAws
from tests.support.feeds import FakeFeeds
from tests.support.web import WebServer


@pytest.fixture
def monitor():
    with WebServer() as monitor:
        yield monitor


def test_the_heartbeat_is_paced_and_stops_while_the_guard_is_blind(start, monitor):
    guard = start(heartbeat={"url": f"{monitor.url}/ping"})
    guard.run(170)
    assert len(monitor.requests) == 3
    guard.log.unlink()
    guard.log.symlink_to(guard.log)
    guard.run(300)
    assert len(monitor.requests) == 3
    guard.log.unlink()
    guard.log.touch()
    guard.run(2)
    assert len(monitor.requests) == 4


def test_cloudwatch_is_asked_at_the_start_and_every_five_minutes(start):
    with FakeAws() as aws:
        guard = start(aws=aws.settings | {"credit_mode": "standard"})
        each = len(aws.calls)
        guard.run(290, every=10)
        assert len(aws.calls) == each > 0
        guard.run(20, every=10)
        assert len(aws.calls) > each


def test_look_ups_are_rate_limited_and_their_queue_is_bounded(start, monkeypatch):
    monkeypatch.setattr("botguard.crawlers.ranges._fetch", lambda urls: dict.fromkeys(urls, "404"))
    monkeypatch.setattr("botguard.crawlers.reverse_dns.ReverseDns.verify", lambda *_: "unknown")
    with FakeFeeds() as feeds:
        guard = start(verify={"feed_mirror": feeds.url})
    answers, tell = [], guard.daemon.stored.tell
    guard.daemon.stored.tell = lambda e: answers.append(e) if isinstance(e, Verified) else tell(e)
    for host in range(1000):
        guard.daemon._polls.verify(Verify("Googlebot", f"2001:db8:{host:x}::1"))
    guard.run(10, every=0.25)
    assert len(answers) == pytest.approx(30 + 2, abs=1)
    guard.run(60)
    assert len(answers) == pytest.approx(30 + 14, abs=1)
    guard.run(1000)
    assert len(answers) == MAX_WAITING_LOOKUPS


def test_a_job_that_fails_shows_until_a_later_try_works(start, monitor):
    def failing():
        return {job["name"] for job in guard.status()["jobs"] if job["error"]}

    monitor.answer = lambda *request: (500, "")
    with FakeFeeds() as feeds:
        guard = start(verify={"feed_mirror": feeds.url}, heartbeat={"url": monitor.url})
        guard.run(5)
        assert failing() == {"heartbeat", "owners", "range feeds"}
        feeds.publish_owners({(64500, "EXAMPLE"): ["198.18.0.0/16"]})
        del monitor.answer
        guard.run(3660, every=60)
    assert failing() == {"range feeds"}


def test_metrics_are_exported_and_a_failure_to_is_said_once(start, tmp_path):
    textfile = tmp_path / "exporter/botguard.prom"
    guard = start(metrics={"textfile": str(textfile)})
    guard.crawl(7)
    guard.run(300, every=5)
    assert len(guard.alerts("Metrics")) == 1
    textfile.parent.mkdir()
    guard.run(65, every=5)
    assert "botguard_lines_total 7.0" in textfile.read_text()
