"""`Throttled` means that nginx has the rule."""

import pytest

from botguard.model.effects import Enforce
from botguard.model.events import Applied
from botguard.model.text import HOUR, MINUTE
from tests.support.engine import Guard
from tests.support.traffic import crawler_agent

NEW_SITE = "new.example at /etc/nginx/sites-enabled/new:1"


def live(guard):
    return {rule["source"]: rule["live"] for rule in guard.engine.status()["rules"]}


def unanswered():
    guard = Guard()
    guard.nginx = None
    guard.ask(1001)
    return guard


def test_an_alert_waits_until_nginx_has_the_rule_even_over_a_restart():
    guard = unanswered()
    guard.skip(3)
    guard.restart()
    assert (guard.alerts, live(guard)) == ([], {"ClaudeBot": False})

    guard.tell(Applied())

    assert (guard.titles, live(guard)) == (["ClaudeBot throttled"], {"ClaudeBot": True})
    assert "Pending" not in guard.alerts[0].text


@pytest.mark.parametrize(
    "answer", [None, Applied("nginx -t failed", False), Applied(live=False), Applied("Left out")]
)
def test_or_else_it_says_that_the_rule_is_pending(answer):
    guard = unanswered()
    guard.tell(answer) if answer else guard.skip(20)

    (alert,) = (alert for alert in guard.alerts if "ClaudeBot" in alert.title)
    assert alert.title.endswith("ClaudeBot throttled (pending)")
    assert live(guard) == {"ClaudeBot": False}


def test_an_alert_waits_for_a_new_rate_too_and_states_none_that_nginx_never_had():
    guard = Guard(limits={"crawler_pages_per_day": 1500})
    guard.ask(1001, crawler_agent("GPTBot"))
    guard.ask(1001)  # so soon after a reload that the next is held back
    guard.ask(600)
    guard.skip(5)

    assert guard.rules["ClaudeBot"].per_minute == 1
    assert "Throttled to 1 page/min" in guard.alerts[1].text
    assert guard.journal == ["GPTBot throttled", "ClaudeBot throttled"]

    guard.ask(600, crawler_agent("GPTBot"), ago=5)
    guard.skip(30)
    assert (guard.rules["GPTBot"].per_minute, len(guard.journal)) == (16, 2)
    guard.skip(30)
    assert (guard.rules["GPTBot"].per_minute, guard.journal[2:]) == (1, ["GPTBot throttled"])


def test_a_failed_reload_leaves_the_earlier_rules_live_and_a_stopped_nginx_has_none():
    guard = Guard()
    guard.ask(1001)
    guard.nginx = Applied("nginx -t failed", False)
    guard.give("block", "GPTBot")
    assert live(guard) == {"ClaudeBot": True, "GPTBot": False}

    guard.tell(Applied(live=False))
    assert not any(live(guard).values())


def test_each_new_sources_first_rule_goes_within_seconds():
    guard = Guard()
    for name in ("ClaudeBot", "GPTBot", "CCBot"):
        guard.ask(1001, crawler_agent(name))
        guard.skip(2)
        assert name in guard.rules


def test_a_stream_of_new_sources_gets_about_one_reload_a_minute():
    guard = Guard(limits={"client_pages_per_10_minutes": 5})
    for number in range(150):
        guard.ask(6, "curl/8", f"198.18.0.{number}")
        guard.skip(4)
    guard.skip(MINUTE)

    assert len(guard.rules) == 150
    assert len(guard.of_kind(Enforce)) <= 5 + 11 + 1


@pytest.mark.parametrize(
    ("status", "leaks"), [(200, True), (429, False), (503, False), (301, False)]
)
def test_a_rule_that_refuses_nothing_is_a_problem_and_the_site_is_named(status, leaks):
    guard = Guard()
    guard.nginx = Applied(unguarded=(NEW_SITE,))
    guard.ask(1001)
    assert NEW_SITE in guard.alerts[0].text
    guard.skip(5)
    guard.ask(900, status=status)
    guard.wait(HOUR)

    assert guard.engine.status()["problems"] == ["The rule on ClaudeBot is not working"] * leaks
    if leaks:
        assert f"No rule holds on {NEW_SITE}" in guard.alerts[1].text
        assert "sudo botguard setup" in guard.alerts[1].text
        guard.tell(Applied())
        guard.skip(MINUTE)
        assert guard.engine.status()["problems"] == []


def test_a_rule_that_holds_on_one_site_and_not_on_another_is_noticed():
    guard = Guard()
    guard.ask(1001)
    guard.wait(5 * MINUTE, each=lambda: (guard.ask(60, status=429), guard.ask(40)))
    assert guard.engine.status()["problems"] == ["The rule on ClaudeBot is not working"]


def test_a_change_of_rate_does_not_hide_a_leak():
    guard = Guard(limits={"crawler_pages_per_day": 1500})
    guard.ask(1001)
    guard.skip(MINUTE)
    guard.ask(600, ago=MINUTE)  # from before the rule
    guard.skip(MINUTE)
    assert [e.rules.rules[0].per_minute for e in guard.of_kind(Enforce)[1:]] == [16, 1]
    guard.wait(10 * MINUTE, each=lambda: guard.ask(5))
    assert guard.engine.status()["problems"] == ["The rule on ClaudeBot is not working"]


def test_nor_does_one_change_after_another():
    guard = Guard()
    for rate in range(20, 30):
        guard.give("throttle", "ClaudeBot", per_minute=rate)
        guard.wait(2 * MINUTE, each=lambda: guard.ask(30))
    assert guard.engine.status()["problems"] == ["The rule on ClaudeBot is not working"]


def test_what_was_served_at_a_higher_rate_is_no_leak_at_a_lower():
    guard = Guard()
    guard.give("throttle", "ClaudeBot", per_minute=120)
    guard.wait(10 * MINUTE, each=lambda: guard.ask(10))
    guard.give("throttle", "ClaudeBot", per_minute=1)
    guard.wait(15 * MINUTE, each=lambda: guard.ask(10, status=429))
    assert not guard.alerts


def test_what_a_throttle_allows_is_no_leak():
    guard = Guard(crawlers={"treat": {"seo": "throttle"}})
    agents = [crawler_agent(name) for name in ("AhrefsBot", "SemrushBot", "MJ12bot", "DotBot")]
    guard.wait(20 * MINUTE, each=lambda: [guard.ask(2, agent) for agent in agents])
    assert not guard.alerts


def test_many_leaks_make_one_alert():
    guard = Guard(limits={"client_pages_per_10_minutes": 10})
    guard.wait(10 * MINUTE, each=lambda: [guard.ask(9, "", f"198.18.0.{n}") for n in range(32)])
    assert sum("not working" in title for title in guard.titles) == 1
