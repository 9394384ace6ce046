import pytest

from botguard.model.effects import Enforce
from botguard.model.events import Lines
from botguard.model.sources import Source
from botguard.model.text import DAY, HOUR, MINUTE
from botguard.nginx.check import screen
from botguard.replay.incident import GOOGLEBOT, SITE
from tests.support.engine import CLAUDEBOT, Guard
from tests.support.traffic import CHROME, crawler_agent, directory, page

CURL = "curl/8.5.0"


def test_a_crawler_is_counted_over_all_its_addresses_and_throttled_on_the_page_that_crosses():
    guard = Guard()
    guard.ask(1000)
    assert not guard.rules

    guard.ask(1)

    rule = guard.rules["ClaudeBot"]
    assert (rule.action, rule.per_minute, rule.expires) == ("throttle", 16, guard.now + 6 * HOUR)
    assert guard.decision(rule).reason == "1,001 pages in an hour, over the limit of 1,000"
    (alert,) = guard.alerts
    assert alert.title == "blog: ClaudeBot throttled"
    assert alert.text.endswith("for 6 h. Undo: sudo botguard release ClaudeBot")


def test_the_daily_limit_gives_the_daily_rate():
    guard = Guard()
    for _ in range(6):
        guard.ask(900)
        guard.skip(2 * HOUR)

    assert guard.rules["ClaudeBot"].per_minute == 3


def come_in_bursts(guard):
    """Four hours a day, for four days. Returns its rate on each."""
    rates = []
    for _day in range(4):
        for _hour in range(4):
            rate = guard.rules["ClaudeBot"].per_minute if guard.rules else 100
            guard.ask(60 * rate)
            guard.ask(60 * (100 - rate), status=429)
            guard.skip(HOUR)
        rates.append(rate)
        guard.skip(20 * HOUR)
    return rates


def test_a_crawler_that_comes_in_bursts_still_gets_its_daily_pages():
    assert come_in_bursts(Guard()) == [3, 16, 16, 16]


def test_an_incident_stays_open_for_the_history_when_its_rule_quietly_changes_rate():
    guard = Guard()
    come_in_bursts(guard)

    opened = {incident.key: incident.opened for incident in guard.engine.open_incidents()}
    assert opened["limit:ClaudeBot"] == guard.alerts[0].time


def test_yesterday_does_not_count():
    guard = Guard()
    for _ in range(12):
        guard.ask(900)
        guard.skip(DAY / 5)

    assert not guard.alerts


def test_a_download_limit_slows_assets_too():
    guard = Guard()
    guard.ask(5100, target="/files/talk.mp4", size=1_000_000)

    rule = guard.rules["ClaudeBot"]
    assert (rule.per_minute, rule.pages_only) == (3, False)
    assert "in egress" in guard.alerts[0].text


@pytest.mark.parametrize("target", ["/site.css?v=2", "/w/load.php?modules=a", "/robots.txt"])
def test_what_is_not_a_page_is_not_counted(target):
    guard = Guard()
    guard.ask(2000, target=target)
    assert not guard.rules


def test_a_forges_blame_of_a_script_is_a_page():
    guard = Guard()
    guard.ask(1001, target="/team/repo/blame/main/x.js")
    assert "ClaudeBot" in guard.rules


def test_catching_up_is_not_a_burst_even_from_two_files():
    guard = Guard()
    for _file in range(2):
        for minutes_ago in range(4 * 60, -1, -1):
            guard.ask(8, ago=minutes_ago * MINUTE)

    assert not guard.rules


def test_a_burst_that_ended_long_ago_gets_no_rule():
    guard = Guard()
    guard.ask(5000, ago=5 * HOUR)
    assert not guard.rules


@pytest.mark.parametrize("name", ["Googlebot", "ChatGPT-User", "UptimeRobot", "Feedly", "curl"])
def test_some_categories_have_no_crawler_limit(name):
    guard = Guard()
    guard.ask(6000, "curl/8.5.0" if name == "curl" else crawler_agent(name))
    assert not guard.rules


def test_an_unlisted_crawler_is_named_by_its_whole_string():
    guard = Guard()
    guard.ask(1100, agent := crawler_agent("NeverHeardOfBot"))
    assert [rule.source for rule in guard.rule_set.rules] == [Source("agent", agent)]


@pytest.mark.parametrize("agent", ["", "python-requests/2.32", "node"])
def test_a_script_is_throttled_and_then_blocked_if_it_keeps_on(agent):
    guard = Guard()
    guard.ask(1001, agent, "203.0.113.9")
    assert guard.rules["203.0.113.9"].per_minute == 100

    guard.wait(12 * MINUTE, each=lambda: guard.ask(60, agent, "203.0.113.9", status=429))

    assert guard.rules["203.0.113.9"].action == "block"
    assert guard.journal == ["203.0.113.9 throttled", "203.0.113.9 blocked"]


def test_a_script_that_slows_down_is_not_blocked():
    guard = Guard()
    guard.ask(1001, CURL, "203.0.113.9")
    guard.wait(HOUR, each=lambda: guard.ask(10, CURL, "203.0.113.9"))
    assert guard.rules["203.0.113.9"].action == "throttle"


@pytest.mark.parametrize(
    ("agent", "fields"),
    [
        (CHROME, {}),
        ("Immich_Android_1.94", {}),
        ("okhttp/4.12.0", {}),
        (CURL, {"user": "editor"}),
        (CURL, {"method": "POST", "status": 201}),
    ],
)
def test_what_may_be_a_person_is_slowed_only_at_ten_times_the_limit_and_never_blocked(
    agent, fields
):
    guard = Guard()
    guard.ask(10_000, agent, "203.0.113.9", **fields)
    assert not guard.rules

    guard.wait(12 * MINUTE, each=lambda: guard.ask(400, agent, "203.0.113.9", **fields))

    rule = guard.rules["203.0.113.9"]
    assert (rule.action, rule.per_minute) == ("throttle", 1000)


def test_a_script_does_not_take_the_people_at_its_address_with_it():
    guard = Guard()
    guard.ask(50, CHROME, "203.0.113.9")
    guard.ask(1001, CURL, "203.0.113.9")

    assert guard.rules["203.0.113.9"].source.trait == "program"
    assert guard.give("release", "203.0.113.9").accepted
    assert not guard.rules


@pytest.mark.parametrize("agent", [CHROME, "okhttp/4.12.0", "Miniflux/2.1", "WordPress/6.7"])
@pytest.mark.parametrize(
    "fields", [{"status": 404, "referer": SITE}, {"status": 401, "user": "admin"}]
)
def test_a_client_whose_pages_mostly_fail_is_limited_whatever_it_shows(agent, fields):
    guard = Guard()
    guard.ask(3, agent, "203.0.113.9", target="/site.css", referer=SITE)
    guard.ask(500, agent, "203.0.113.9", **fields)
    assert not guard.rules

    guard.ask(30, agent, "203.0.113.9", **fields)

    rule = guard.rules["203.0.113.9"]
    assert rule.per_minute == 12
    assert "failed pages in 10 minutes, over the limit of 500" in guard.decision(rule).reason


def test_failures_among_more_successes_are_no_scan():
    guard = Guard()
    for _ in range(10):
        guard.ask(120, CHROME, "203.0.113.9")
        guard.ask(100, CHROME, "203.0.113.9", status=404)
    assert not guard.rules


@pytest.mark.parametrize("agent", [CHROME, GOOGLEBOT, "Jetpack by WordPress.com"])
@pytest.mark.parametrize(
    "target", ["/xmlrpc.php?x", "//xmlrpc.php", "/blog/wp-login.php/a", "/users/sign_in", "/Login/"]
)
def test_posts_to_a_login_page_are_limited_and_its_other_requests_are_not(agent, target):
    guard = Guard()
    guard.ask(130, agent, "203.0.113.9", method="POST", target=target, referer=SITE)

    rule = guard.rules["203.0.113.9"]
    assert (rule.source.trait, rule.per_minute) == ("post", 3)


def test_guessing_passwords_keeps_its_rule_only_while_it_goes_on():
    guard = Guard(rules={"duration": "1h"})

    def guess():
        guard.ask(25, CHROME, "203.0.113.9", method="POST", target="/wp-login.php", status=429)

    guard.wait(90 * MINUTE, each=guess)
    assert guard.journal == ["203.0.113.9 (posts) throttled"]
    guard.wait(2 * HOUR, each=lambda: guard.ask(10, CHROME, "203.0.113.9"))
    assert not guard.rules


def test_both_limits_and_the_login_pages_are_settings():
    limits = {"failed_pages_per_10_minutes": 30, "logins_per_10_minutes": 30}
    guard = Guard(limits=limits, pages={"logins": ["^/enter$"]})
    guard.ask(60, CHROME, "203.0.113.1", status=404)
    guard.ask(60, CHROME, "203.0.113.2", method="POST", target="/enter")
    guard.ask(60, CHROME, "203.0.113.3", method="POST", target="/login")
    guard.skip(MINUTE)
    assert list(guard.rules) == ["203.0.113.1", "203.0.113.2"]


def test_link_previews_of_one_url_are_no_crawl():
    guard, agent = Guard(), "facebookexternalhit/1.1"
    guard.ask(3000, agent, target="/news/")
    assert not guard.rules
    guard.ask(1001, agent)
    assert list(guard.rules) == ["facebookexternalhit"]


def test_a_monitors_name_does_not_protect_a_scraper():
    guard = Guard()
    guard.ask(1100, "Uptime-Kuma/1.23.11", "203.0.113.9")
    assert list(guard.rules) == ["203.0.113.9"]


@pytest.mark.parametrize("agent", [CLAUDEBOT, GOOGLEBOT])
def test_a_lone_heavy_address_is_judged_as_a_client_and_the_crawler_is_not_charged(agent):
    guard = Guard()
    guard.ask(300, agent)
    for _ in range(30):
        guard.ask(50, agent, "203.0.113.9")
    guard.ask(300, agent)

    assert list(guard.rules) == ["203.0.113.9"]


def test_a_crawler_with_one_address_gets_one_rule_by_its_name():
    guard = Guard()
    guard.ask(30, address="203.0.113.9")
    guard.ask(1000, address="203.0.113.9")
    assert list(guard.rules) == ["ClaudeBot"]


def test_a_rule_expires_and_a_repeat_lasts_longer():
    guard = Guard()
    guard.ask(1001)
    guard.skip(6 * HOUR)
    assert not guard.rules
    guard.ask(10)
    assert not guard.rules, "what it did before is answered for"

    guard.ask(1000)

    assert guard.rules["ClaudeBot"].expires == guard.now + 12 * HOUR
    assert guard.journal[1] == "Resolved: ClaudeBot is no longer throttled"


def test_a_renewal_doubles_the_term_once():
    guard = Guard()
    guard.ask(5001)
    guard.wait(6 * HOUR, each=lambda: guard.ask(5, status=429))
    assert guard.rules["ClaudeBot"].expires == pytest.approx(guard.now + 12 * HOUR, abs=3 * MINUTE)


def test_refused_requests_are_demand_so_the_rule_does_not_flap():
    guard = Guard()
    guard.ask(5001)
    guard.wait(13 * HOUR, each=lambda: guard.ask(5, status=429))

    assert all(effect.rules.rules for effect in guard.of_kind(Enforce)[1:])
    assert len(guard.alerts) == 1


def test_at_the_cap_the_cheapest_rule_goes():
    guard = Guard(rules={"max_count": 2})
    for name, pages in (("GPTBot", 3000), ("CCBot", 1100), ("Bytespider", 2000), ("DotBot", 1200)):
        guard.ask(pages, crawler_agent(name))
    guard.skip(MINUTE)

    assert list(guard.rules) == ["Bytespider", "GPTBot"]


def test_an_observing_guard_says_that_nothing_was_done():
    guard = Guard(mode="observe")
    guard.ask(1001)

    assert guard.titles == ["ClaudeBot would be throttled"]
    assert "only observing" in guard.alerts[0].text


def test_the_highest_cap_that_the_settings_take_is_reached():
    guard = Guard(rules={"max_count": 1000}, limits={"client_pages_per_10_minutes": 1})
    addresses = [f"198.18.{n // 250}.{n % 250}" for n in range(1010)]
    for start in range(0, 1010, 101):
        batch = [page(guard.now, a, "curl/8") for a in addresses[start : start + 101]]
        guard.tell(Lines("access.log", batch * 2))
    guard.skip(MINUTE)

    assert len(guard.rules) == 1000
    assert screen(guard.rule_set, guard.settings, directory(), guard.now) == (guard.rule_set, [])
