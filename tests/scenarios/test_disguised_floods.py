"""Floods that pass as browsers: 3 pages a second for 90 minutes, among ordinary visitors."""

import itertools

import pytest

from botguard.model.events import PublishedRanges, Verified
from botguard.model.text import HOUR
from botguard.replay.incident import BROWSERS, GOOGLEBOT, SITE, post, visit
from tests.support.traffic import CHROME, OLD_CHROME, SEEDS, START, Scene, facet, page, stranger

BALANCE = 240  # so that it is still under 96% when the flood comes
GOOGLES_RANGES = PublishedRanges({"Googlebot": ("192.0.2.0/27",)}, {})


def blame(random):
    return f"/team/repo{random.randrange(40)}/blame/{random.getrandbits(64):x}/src/main.js"


def in_a_64(random):
    return f"2001:db8:7:7:{random.randrange(1, 65536):x}::{random.randrange(1, 65536):x}"


def in_a_48(random):
    return f"2001:db8:7:{random.randrange(1, 65536):x}::1"


def in_a_24(random):
    return f"203.0.113.{random.randrange(1, 255)}"


def one_of_200(random):
    return f"2001:db8:{random.randrange(1, 201):x}::1"


def alone(random):
    return "203.0.113.9"


# Each flood's address, user agents, target and referer, and the source that its rule must name.
FLOODS = {
    "one address": (alone, [CHROME], facet, "", ("client", "203.0.113.9")),
    "one address, forged referer": (alone, [CHROME], facet, SITE, ("client", "203.0.113.9")),
    "a /64": (in_a_64, BROWSERS, facet, "", ("client", "2001:db8:7:7::/64")),
    "a /24": (in_a_24, BROWSERS, post, "", ("network", "203.0.113.0/24")),
    "a /24, forged referer": (in_a_24, BROWSERS, post, SITE, ("network", "203.0.113.0/24")),
    "a /48": (in_a_48, BROWSERS, post, "", ("network", "2001:db8:7::/48")),
    "one frozen agent": (stranger, [OLD_CHROME], post, "", ("swarm", "/*/*/*/")),
    "a swarm on facets": (stranger, BROWSERS, facet, "", ("swarm", "/shop/?filter_")),
    "a swarm on blame": (stranger, BROWSERS, blame, SITE, ("swarm", "/team/*/blame/*/src/main.js")),
    "a small swarm, forged referer": (
        one_of_200,
        BROWSERS,
        facet,
        SITE,
        ("swarm", "/shop/?filter_"),
    ),
    "a visitor's agent": (stranger, [CHROME], facet, "", ("swarm", "/shop/?filter_")),
    "a false Googlebot": (alone, [GOOGLEBOT], post, "", ("client", "203.0.113.9")),
}


def flooded(seed, address, agents, target, referer="", hours=1.5, **scene):
    scene = Scene(seed, hours=4 + hours, **scene)

    def make(random, time):
        return page(time, address(random), random.choice(agents), target(random), referer=referer)

    scene.stream("flood", make, 3, start=2 + seed / 7, hours=hours)
    return scene


@pytest.mark.parametrize("seed", SEEDS[:2])
@pytest.mark.parametrize("name", FLOODS)
def test_a_flood_is_stopped_by_the_narrowest_rule(name, seed):
    *flood, source = FLOODS[name]
    outcome = flooded(seed, *flood).run((0, 9)[seed % 2], balance=BALANCE)

    assert outcome.sources == {source}
    assert outcome.stopped("flood") >= 0.8
    outcome.assert_harmless()
    assert len(outcome.alerts) <= 5
    assert outcome.result.rules[0].start <= START + (2 + seed / 7) * HOUR + 10 * 60


def test_a_swarm_that_takes_its_addresses_in_order_is_not_chased_from_network_to_network():
    addresses = (f"198.19.{n // 250}.{n % 250 + 1}" for n in itertools.count())
    outcome = flooded(1, lambda random: next(addresses), BROWSERS, facet).run(balance=BALANCE)

    assert outcome.sources == {("swarm", "/shop/?filter_")}
    assert outcome.stopped("flood") >= 0.8


def test_a_current_agent_that_no_visitor_has_sent_yet_is_challenged_not_refused():
    rare = CHROME.replace("120.0.0.0", "120.0.6099.71")
    scene = flooded(1, stranger, [rare], post)
    for number in range(400):  # this site's visitors keep bringing new ones
        agent, time = CHROME.replace("0.0.0", f"0.{number}.0"), START + 60 * number
        scene.add("people", visit(scene.random, time, stranger(scene.random), agent, "/", ""))
    scene.add("people", visit(scene.random, START + 3 * HOUR, "198.18.0.1", rare, "/", ""))
    outcome = scene.run(balance=BALANCE)

    first = outcome.result.rules[0].rule
    assert (first["source"], first["action"]) == (rare, "challenge")
    assert outcome.refused("people") == 0
    assert outcome.stopped("flood") >= 0.8


def test_a_swarm_is_found_on_a_site_that_logs_no_assets():
    outcome = flooded(1, stranger, BROWSERS, facet, assets=False).run(balance=BALANCE)

    assert outcome.stopped("flood") >= 0.8
    outcome.assert_harmless()


def test_the_challenge_ends_with_the_pressure():
    outcome = flooded(1, stranger, BROWSERS, facet).run(balance=BALANCE)

    (period,) = outcome.result.rules
    assert period.end < START + 5 * HOUR
    assert outcome.engine.status()["pressure"] == "calm"


def test_a_monitor_with_a_browsers_agent_is_not_blamed_for_a_flood():
    scene = flooded(1, stranger, BROWSERS, facet)
    scene.stream("monitor", lambda r, t: page(t, "203.0.113.5", CHROME, "/"), 0.2)
    assert scene.run(balance=BALANCE).stopped("monitor") == 0


def test_the_challenge_can_be_turned_off():
    outcome = flooded(1, stranger, BROWSERS, facet).run(balance=BALANCE, rules={"challenge": False})

    assert not outcome.result.rules
    assert outcome.alerts_saying("CPU credits")


def test_a_visitors_agent_on_ordinary_pages_gets_nobody_refused():
    outcome = flooded(1, stranger, [CHROME], post).run(balance=BALANCE)

    assert outcome.share("flood", "challenge") >= 0.8
    assert outcome.refused("people") == outcome.stopped("search") == 0


def test_a_swarm_of_false_googlebots_is_slowed_and_google_is_not():
    answers = [Verified("Googlebot", f"2001:db8:{n}::1", "spoofed") for n in range(10)]
    outcome = flooded(1, stranger, [GOOGLEBOT], post).run(
        balance=BALANCE, events=[GOOGLES_RANGES, *answers]
    )

    assert outcome.sources == {("impostor", "Googlebot")}
    assert outcome.stopped("flood") >= 0.8
    outcome.assert_harmless()


def test_unverified_traffic_never_gets_a_search_engine_slowed():
    outcome = flooded(1, stranger, [GOOGLEBOT], post, hours=5).run(background=70)

    assert "critical" in [alert.severity for alert in outcome.alerts]
    assert not outcome.result.rules


@pytest.mark.parametrize(
    "agent",
    ["Mozilla/5.0 (compatible; Chrome bot; +http://x.example)", "Safari-bot", "Mozilla bot"],
)
def test_a_browser_like_bot_name_matches_only_itself(agent):
    outcome = flooded(1, stranger, [agent], post).run(balance=BALANCE)

    assert outcome.sources == {("agent", agent)}
    assert outcome.stopped("people") == outcome.stopped("search") == 0


def test_a_thousand_invented_crawlers_silence_no_credit_alert():
    scene = Scene(1, hours=7)

    def make(random, time):
        # Three at a time, so that each crosses the hourly limit.
        number = (
            (time - int(START)) // 600 * 3 + random.randrange(3) if random.random() < 0.8 else 0
        )
        agent = f"Invented{number or random.randrange(100, 1100)}Bot/1.0 (+http://x.example)"
        return page(time, stranger(random), agent, post(random))

    scene.stream("flood", make, 7, start=1, hours=5)
    outcome = scene.run(balance=BALANCE)

    assert [a.severity for a in outcome.alerts if a.incident == "cpu"] == ["warning", "info"]
    assert outcome.stopped("flood") > 0.7
    assert len(outcome.alerts) <= 14
    assert outcome.stopped("people") == outcome.stopped("search") == 0


def test_visitors_who_share_a_network_with_a_flood_are_not_refused():
    scene = flooded(1, in_a_24, BROWSERS, facet)
    scene.crowd(0.01, start=0, hours=5, address=in_a_24)
    outcome = scene.run(balance=BALANCE)

    assert outcome.refused("people") == 0
    assert outcome.stopped("flood") >= 0.8
