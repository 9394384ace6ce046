import json
import logging
from math import inf

import pytest

from botguard.alerts import delivery
from botguard.alerts.channels import send_test
from botguard.model.effects import Alert, StopPaging
from botguard.model.errors import BotguardError
from tests.support.channels import DROP, HANG, FakePushover, FakeSlack

BOTH = pytest.mark.parametrize("name", ["slack", "pushover"])
SECRETS = (FakeSlack.secret, FakePushover.token, FakePushover.user)


def alert(severity="warning", incident="credits"):
    return Alert(1_790_000_000, severity, incident, "blog: credits are low", "Balance 20 of 288.")


@BOTH
def test_an_alert_arrives_with_its_title_first(connect, name):
    service, channel = connect(name)
    assert channel.send(alert()) is None
    assert service.saying("blog: credits are low\nBalance 20 of 288.")


def test_a_critical_alert_pages_until_its_own_incident_ends(connect):
    pushover, channel = connect("pushover")
    _, other_host = connect("pushover", host="shop")
    channel.send(alert("critical"))
    channel.send(StopPaging("network"))
    other_host.send(StopPaging("credits"))
    assert (pushover.messages[0]["priority"], len(pushover.paging)) == ("2", 1)
    assert channel.send(StopPaging("credits")) is None
    assert not pushover.paging


@pytest.mark.parametrize(
    ("name", "outage", "retry_after", "needs_operator"),
    [
        ("slack", (500, "rollup_error"), 2, False),
        ("slack", (429, "rate_limited", {"retry-after": "17"}), 17, False),
        ("slack", (429, "", {"Retry-After": "999999"}), 3600, False),
        ("slack", (429, "", {"Retry-After": "soon"}), 5, False),
        ("slack", (200, "\n<!DOCTYPE html><p>Sign in"), inf, True),
        ("slack", (200, '{"ok": false, "error": "not_authed"}'), None, True),
        ("slack", (200, '{"success": false}'), None, True),
        ("slack", (200, "Delivery failed"), None, True),
        ("slack", (404, "no_service"), 3600, True),
        ("slack", (400, "invalid_payload"), None, False),
        ("slack", DROP, 2, False),
        ("pushover", (500, "<html>Oops</html>"), 5, False),
        ("pushover", (200, "[1]"), 5, False),
        ("pushover", (429, '{"status": 0}'), None, True),
        ("pushover", (400, '{"status": 0, "errors": ["bad"]}'), None, True),
        ("pushover", DROP, 5, False),
    ],
)
def test_each_channel_has_its_own_rules_for_a_failure(
    connect, name, outage, retry_after, needs_operator
):
    service, channel = connect(name)
    service.outage = outage
    failure = channel.send(alert())
    assert (failure.retry_after, failure.needs_operator) == (retry_after, needs_operator)
    assert service.attempts == 1


@pytest.mark.parametrize(
    "answer", [(200, '{"success": true}'), (200, '{"id": "7"}'), (200, "1"), (202, ""), (204, "")]
)
def test_a_compatible_webhook_need_not_answer_ok(connect, answer):
    service, channel = connect("slack")
    service.outage = answer
    assert channel.send(alert()) is None


@BOTH
def test_a_service_that_never_answers_times_out(connect, name, monkeypatch):
    for module in ("delivery", "slack"):
        monkeypatch.setattr(f"botguard.alerts.{module}.TIMEOUT_SECONDS", 0.05)
    service, channel = connect(name)
    service.outage = HANG
    assert "no answer" in channel.send(alert()).error


def test_the_sending_process_gives_its_result_or_is_ended_on_time(connect, monkeypatch):
    slack, channel = connect("slack")
    slack.outage = (500, "rollup_error")
    assert delivery.send_from_child(channel, alert()).error == "HTTP 500 rollup_error"
    monkeypatch.setattr(delivery, "_DEADLINE_SECONDS", 0.3)
    slack.outage = HANG
    assert "no answer" in delivery.send_from_child(channel, alert()).error


@BOTH
def test_no_secret_is_in_an_error_or_a_log_even_if_the_service_repeats_it(connect, name, caplog):
    caplog.set_level(logging.INFO)
    service, channel = connect(name)
    own = [secret for secret in SECRETS if secret in str(service.settings)]
    for outage in (DROP, (403, json.dumps({"errors": ["x" * 150, *own]}))):
        service.outage = outage
        with pytest.raises(BotguardError) as raised:
            send_test(channel, "blog")
        assert not [secret for secret in own if secret[:12] in f"{raised.value!r} {caplog.text}"]


def test_a_webhook_url_that_cannot_be_sent_is_not_quoted(connect, stand_ins):
    _, channel = connect("slack", webhook_url=stand_ins["slack"].webhook_url + " pasted twice")
    assert FakeSlack.secret not in channel.send(alert()).error


def test_wrong_pushover_keys_are_named(connect):
    _, channel = connect("pushover", user="someone-else")
    with pytest.raises(BotguardError, match=r"not a valid user.*Check pushover"):
        send_test(channel, "blog")
