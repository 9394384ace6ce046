"""Nothing that a client says lifts a rule, or earns one for somebody else."""

import pytest

from botguard.logs.parser import LogParser
from botguard.model.text import HOUR
from botguard.replay.incident import SITE, combined
from tests.support.engine import CLAUDEBOT, Guard
from tests.support.people import home, site
from tests.support.traffic import CHROME, page

INKWELLBOT = "Inkwellbot/0.3 (+https://inkwell.example)"


@pytest.mark.parametrize(
    ("crawler", "says"),
    [
        (CLAUDEBOT, CLAUDEBOT),
        (INKWELLBOT, INKWELLBOT),
        (CLAUDEBOT, f"{CHROME} ClaudeBot"),
        (long := INKWELLBOT.ljust(512, "x"), f"{long}x"),
    ],
    ids=["listed", "unlisted", "within a browser's", "too long to store"],
)
@pytest.mark.parametrize(
    "fields", [{"target": "/site.css", "referer": SITE}, {"method": "POST"}, {"user": "admin"}]
)
def test_no_sign_under_a_crawlers_name_lifts_its_rule(crawler, says, fields):
    guard = Guard()
    guard.ask(400, says, **fields)
    guard.ask(1100, crawler)
    (rule,) = guard.rule_set.rules

    guard.ask(400, says, **fields)
    guard.wait(HOUR)

    assert guard.rule_set.rules == (rule,)


def test_wordpresss_name_is_counted_like_any_other():
    guard = Guard()
    guard.ask(10_100, "WordPress/6.7; https://x.example", "203.0.113.9", target="/?s=/wp-")
    assert "203.0.113.9" in guard.rules


def test_many_browsers_names_at_one_address_buy_no_more_than_one():
    guard = Guard()
    for number in range(210):
        guard.ask(1, agent := f"{CHROME} {number}", "203.0.113.9", target="/a.css", referer=SITE)
        guard.ask(100, agent, "203.0.113.9", referer=SITE)
    assert "203.0.113.9" in guard.rules


@pytest.mark.parametrize(
    ("agent", "target"),
    [(CHROME + " " * 600 + "bot", "/a/{}"), ("", "/a/{}" + "b" * 900 + "/c/d")],
    ids=["agent", "target"],
)
def test_what_is_too_long_to_sample_whole_still_meets_its_rule(agent, target):
    scene = site(1, hours=0.6)
    scene.stream("flood", lambda r, t: page(t, home(r), agent, target.format(t)), 3)
    assert scene.run(balance=45).stopped("flood") > 0.5


@pytest.mark.parametrize(
    ("sent", "served"), [("http://a.example/shop/?a", "/shop/?a"), ("HTTPS://a.example?a", "/?a")]
)
def test_a_whole_url_in_the_request_line_is_read_as_nginx_serves_it(sent, served):
    line = combined(page(0, "203.0.113.9", CHROME, sent))
    assert LogParser().parse_line(line.encode()).target == served


def test_a_flood_of_requests_that_no_pattern_names_trips_nothing():
    scene = site(1, hours=0.5)
    scene.stream("flood", lambda r, t: page(t, home(r), "okhttp/4", "*", method="OPTIONS"), 3)
    assert scene.run(balance=70).alerts_saying("CPU credits")
