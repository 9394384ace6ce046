"""Each site, and what each request really cost."""

import pytest

from botguard.engine.matching import Matcher
from botguard.model.errors import ConfigError
from botguard.model.requests import BACKEND, NO_BACKEND, NO_HEADERS, OWN_LOG, RULED
from botguard.model.text import HOUR, MINUTE
from botguard.replay.incident import SITE
from botguard.settings.load import parse_settings
from tests.support.engine import CLAUDEBOT, Guard
from tests.support.people import browser, home, site, what_people_read
from tests.support.traffic import CHROME, FAILS, PASSES, crawler_agent, directory, page

SHOP, BLOG = "shop.example", "blog.example"
GPTBOT = crawler_agent("GPTBot")
MISS, HIT = OWN_LOG | BACKEND, OWN_LOG | NO_BACKEND


def two_sites(**settings):
    guard = Guard(**settings)
    for name in (SHOP, BLOG):
        guard.ask(10, CHROME, host=name)
    return guard


def met(guard, agent, host):
    settings = guard.settings
    matcher = Matcher(guard.rule_set, settings.clients, settings.pages.targets(), directory())
    rule = matcher.match(page(guard.now, "198.18.0.1", agent, host=host))
    return rule and rule.action


def test_a_rule_goes_on_the_site_where_the_cost_is_and_the_alert_says_where():
    guard = two_sites()
    guard.ask(50, host=BLOG)
    guard.ask(960, host=SHOP, target="/?s=a")

    assert (met(guard, CLAUDEBOT, SHOP), met(guard, CLAUDEBOT, BLOG)) == ("throttle", None)
    assert "Mostly shop.example /?s (9" in guard.alerts[0].text
    assert (
        "pages/min at shop.example for 6 h. Undo: sudo botguard release ClaudeBot"
        in guard.alerts[0].text
    )
    status = guard.engine.status()
    assert [(r["site"], r["live"]) for r in status["rules"]] == [(SHOP, True)]
    assert status["sources"][0]["mostly"].startswith("shop.example /?s")
    guard.restart()
    assert guard.engine.explainer().target("ClaudeBot")["facts"]["Mostly"].startswith(SHOP)
    assert guard.give("release", "ClaudeBot").accepted
    assert not guard.rules


def test_it_is_on_every_site_if_the_cost_is_spread_or_once_it_moves():
    guard = two_sites()
    for name in (SHOP, BLOG) * 6:
        guard.ask(100, GPTBOT, host=name)
    guard.skip(15 * MINUTE)
    guard.ask(1001, host=SHOP)
    assert (met(guard, GPTBOT, BLOG), met(guard, CLAUDEBOT, BLOG)) == ("throttle", None)

    guard.wait(10 * MINUTE, each=lambda: guard.ask(20, host=BLOG))

    assert met(guard, CLAUDEBOT, BLOG) == met(guard, CLAUDEBOT, SHOP) == "throttle"


def test_only_what_reaches_a_backend_is_a_page():
    guard = two_sites()
    guard.ask(5000, GPTBOT, host=BLOG, marks=HIT, seconds=0)
    guard.ask(1001, host=SHOP, marks=MISS, seconds=0.1, target="/thumb.jpg")

    assert list(guard.rules) == ["ClaudeBot"]
    assert guard.engine.status()["sources"][0]["source"] == "ClaudeBot"


def test_each_sites_cost_follows_its_upstream_time():
    guard = Guard()
    guard.ask(100, CHROME, host=SHOP, marks=MISS, seconds=0.3)
    guard.ask(300, CHROME, host=BLOG, marks=MISS, seconds=0.025)
    guard.restart()

    shop, blog = guard.engine.status()["sites"]
    assert (shop["name"], blog["name"]) == (SHOP, BLOG)
    assert shop["cpu_seconds_per_hour"] == pytest.approx(4 * blog["cpu_seconds_per_hour"], rel=0.01)


def test_the_sites_own_403_is_a_failed_page_and_only_botguards_is_a_refusal():
    guard = Guard()
    guard.ask(600, CHROME, "203.0.113.9", status=403, marks=MISS)
    guard.ask(600, CHROME, "203.0.113.10", status=503, marks=HIT | RULED)

    assert list(guard.rules) == ["203.0.113.9"]
    refused = {s["source"]: s["refused_per_hour"] > 0 for s in guard.engine.status()["sources"]}
    assert (refused["203.0.113.9"], refused["203.0.113.10"]) == (False, True)


def test_an_unguarded_site_is_counted_and_meets_no_rule():
    guard = two_sites(sites={"Blog.example": {"guard": False}})
    guard.ask(3000, host=BLOG)
    assert not guard.rules
    assert guard.engine.status()["sources"][0]["source"] == "ClaudeBot"

    guard.give("block", "GPTBot")
    assert (met(guard, GPTBOT, SHOP), met(guard, GPTBOT, BLOG)) == ("block", None)
    assert "guard is false" in guard.give("block", "CCBot", site=BLOG).text


@pytest.mark.parametrize(
    ("everywhere", "at_the_shop", "expected"),  # GPTBot, then ClaudeBot; at the shop, then the blog
    [
        ({}, {"ai-training": "block"}, ["block", None, "block", None]),
        ({"GPTBot": "block"}, {"ai-training": "throttle"}, ["throttle", "block", "throttle", None]),
        ({"ai-training": "block"}, {"GPTBot": "allow"}, [None, "block", "block", "block"]),
        ({"GPTBot": "allow"}, {"ai-training": "block"}, ["block", None, "block", None]),
        ({"ai-training": "block"}, {"ai-training": "allow"}, [None, "block", None, "block"]),
    ],
)
def test_a_sites_treatment_wins_over_the_general_one(everywhere, at_the_shop, expected):
    guard = Guard(crawlers={"treat": everywhere}, sites={SHOP: {"treat": at_the_shop}})
    found = [met(guard, agent, name) for agent in (GPTBOT, CLAUDEBOT) for name in (SHOP, BLOG)]
    assert found == expected


def test_a_crawler_that_a_site_allows_gets_no_automatic_rule_there():
    guard = two_sites(sites={SHOP: {"treat": {"ClaudeBot": "allow"}}})
    guard.ask(3000, host=SHOP)
    assert not guard.rules

    guard.skip(2 * HOUR)
    guard.ask(1100, host=BLOG)
    assert (met(guard, CLAUDEBOT, SHOP), met(guard, CLAUDEBOT, BLOG)) == (None, "throttle")


def test_a_misspelt_treatment_names_its_site():
    with pytest.raises(ConfigError, match=r'sites."shop.example".treat: "CluadeBot"'):
        Guard(sites={SHOP: {"treat": {"CluadeBot": "block"}}})


def test_a_sites_name_without_quotes_is_named_as_the_slip():
    with pytest.raises(ConfigError, match="put a name with dots in quotes"):
        parse_settings("[sites.shop.example]\nguard = false", "botguard.toml")


def test_a_flood_on_one_site_is_ruled_there():
    scene = site(1, hours=2)
    scene.entries = [(time, r._replace(host=BLOG), who) for time, r, who in scene.entries]
    scene.stream(
        "flood", lambda r, t: page(t, home(r), browser(r), what_people_read(r), host=SHOP), 4, 1.5
    )
    outcome = scene.run(balance=200)

    assert {period.rule["site"] for period in outcome.result.rules} == {SHOP}
    assert outcome.stopped("flood") > 0.6
    assert outcome.stopped("people") == 0


@pytest.mark.parametrize("passing", [PASSES, FAILS])
def test_missing_headers_are_a_signature_where_nothing_else_is(passing):
    def make(random, time):
        fields = {"referer": SITE, "marks": MISS | NO_HEADERS, "forwarded": passing}
        return page(time, home(random), browser(random), what_people_read(random), **fields)

    scene = site(1, hours=2.5)
    scene.stream("flood", make, 5, start=1.5)
    outcome = scene.run(balance=80)

    assert outcome.result.guarded.lowest > 288 / 5
    assert outcome.stopped("people") == outcome.share("flood", "block") == 0


@pytest.mark.parametrize("agent", ["python-requests/2.32", crawler_agent("ChatGPT-User")])
def test_assets_that_reach_a_backend_are_throttled_too(agent):
    scene = site(1, hours=3)
    scene.stream(
        "flood", lambda r, t: page(t, home(r), agent, f"/uploads/{t}.jpg", marks=MISS), 5, 1
    )
    outcome = scene.run(balance=110)

    assert outcome.result.unguarded.lowest < 288 / 5 < outcome.result.guarded.lowest
    assert outcome.refused("people") == 0
