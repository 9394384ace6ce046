import pytest

from botguard.alerts import delivery
from botguard.alerts.channels import ping
from botguard.model.errors import BotguardError
from tests.support.web import WebServer


def test_a_ping_is_one_get():
    with WebServer() as monitor:
        ping(f"{monitor.url}/ping/s3cret")
    assert monitor.requests == [("GET", "/ping/s3cret")]


@pytest.mark.parametrize(
    ("path", "reply", "words"),
    [
        ("/s3cret", (404, "no s3cret here"), "HTTP 404"),
        ("/s3cret", None, "RemoteDisconnected"),
        ("/s3cret with a space", (200, ""), "InvalidURL"),
    ],
)
def test_a_failure_never_shows_the_url(path, reply, words):
    with WebServer() as monitor:
        monitor.answer = lambda *request: reply
        with pytest.raises(BotguardError, match=words) as failure:
            ping(monitor.url + path)
    assert "s3cret" not in str(failure.value)


def test_a_hung_monitor_is_given_up_on(monkeypatch):
    monkeypatch.setattr(delivery, "TIMEOUT_SECONDS", 0.05)
    with WebServer() as monitor:
        monitor.hanging = True
        with pytest.raises(BotguardError, match="no answer in"):
            ping(monitor.url)
