"""What a name buys: a search engine's care, a higher limit, or a monitor's freedom from one."""

import pytest

from botguard.model.events import PublishedRanges
from botguard.model.sources import Source
from botguard.model.text import HOUR, MINUTE
from tests.support.engine import Guard
from tests.support.traffic import CHROME, crawler_agent

PETAL = crawler_agent("PetalBot")
PROBE = "Lantern Uptime Probe/1.0 (https://lantern.example)"
GOOGLES_KIN = ("GoogleOther", "GoogleOther-Image", "Google-CloudVertexBot")


@pytest.mark.parametrize("name", ["PetalBot", "MojeekBot", "YisouSpider"])
def test_a_lesser_search_engine_has_three_times_a_crawlers_limit(name):
    guard = Guard()
    guard.ask(3000, crawler_agent(name))
    assert not guard.rules

    guard.ask(1, crawler_agent(name))

    (made,) = guard.rules.values()
    assert (made.source.kind, made.action, made.per_minute) == ("crawler", "throttle", 50)
    assert guard.decision(made).reason == "3,001 pages in an hour, over the limit of 3,000"


def test_its_daily_limit_follows_the_setting():
    guard = Guard(limits={"crawler_pages_per_day": 1440})
    for _ in range(3):
        guard.ask(1500, PETAL)
        guard.skip(2 * HOUR)
    assert guard.rules["PetalBot"].per_minute == 3


@pytest.mark.parametrize("name", ["bingbot", "YandexBot", "Baiduspider", "Yeti", *GOOGLES_KIN])
def test_a_major_search_engine_and_googles_kin_have_no_limit_even_after_a_restart(name):
    guard = Guard()
    guard.ask(6000, crawler_agent(name))
    guard.restart(everything=True)
    guard.ask(6000, crawler_agent(name))
    assert not guard.rules


def test_a_search_engine_that_the_operator_adds_is_a_major_one():
    own = {"name": "PetalBot", "contains": "petalbot", "category": "search"}
    guard = Guard(crawlers={"custom": [own]})
    guard.ask(6000, PETAL)
    assert not guard.rules


def test_the_name_of_googles_kin_from_outside_googles_ranges_has_a_crawlers_limit():
    guard = Guard()
    guard.tell(PublishedRanges({"Google-Agent": ("192.0.2.0/24",)}, {}))
    guard.ask(1100, crawler_agent("Google-Agent"))
    assert [made.source for made in guard.rules.values()] == [Source("impostor", "Google-Agent")]


def test_throttling_googleother_by_hand_asks_for_force_and_blocking_it_does_not():
    guard = Guard()
    assert "crawls the whole site more slowly" in guard.give("throttle", "GoogleOther").text
    assert not guard.rules
    assert guard.give("block", "GoogleOther").accepted


def test_an_unlisted_uptime_probe_has_no_crawlers_limit():
    guard = Guard()
    for _ in range(24 * 6):
        for region in range(4):
            guard.ask(70, PROBE, f"203.0.{region}.9", target="/")
        guard.skip(10 * MINUTE)
    assert not guard.alerts


def test_an_address_that_makes_up_a_probes_name_keeps_a_clients_limit():
    guard = Guard()
    guard.ask(1100, PROBE, "203.0.113.9")
    assert list(guard.rules) == ["203.0.113.9"]


@pytest.mark.parametrize(
    ("agent", "name"),
    [
        ("Lightpanda/1.0", "Lightpanda"),
        (CHROME.replace("Chrome/", "HeadlessChrome/"), "HeadlessChrome"),
    ],
)
def test_a_headless_browser_is_counted_over_all_its_addresses(agent, name):
    guard = Guard()
    guard.ask(1001, agent)
    assert [made.source for made in guard.rules.values()] == [Source("crawler", name)]
