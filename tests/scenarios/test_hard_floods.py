"""Floods that are there from the start, grow slowly, change shape, or take bandwidth."""

from itertools import product

import pytest

from botguard.model.text import HOUR, MINUTE
from botguard.replay.incident import SITE
from tests.support.floods import NAMES, Flood
from tests.support.people import CLOUD, HEAVY_USES, browser, home, in_the_cloud, owners, site
from tests.support.traffic import CHROME, PASSES, START, crawler_agent, facet, page

CRITICAL = 28.8
PRIVATE_RELAY = 36183


def assert_held(outcome):
    assert outcome.result.unguarded.lowest < CRITICAL < outcome.result.guarded.lowest
    assert outcome.refused("people") == outcome.stopped("search") == 0


@pytest.mark.parametrize(
    "flood",
    [
        Flood(),
        Flood("homes", "invented bots", "plain", "posts"),
        Flood("homes", "an app", "plain", "history"),
        Flood("one", "browsers", "passes", "posts"),
        Flood("dozens", "old browsers", "passes", "facets"),
    ],
    ids=str,
)
def test_one_that_is_there_from_the_first_line(flood):
    scene = site(1, hours=1.2)
    flood.add_to(scene, 0)
    assert_held(scene.run(balance=75))


@pytest.mark.parametrize("flood", [Flood(names="libraries"), Flood(manner="passes")], ids=str)
def test_one_that_grows_for_a_week(flood):
    scene = site(1, hours=7.5 * 24, visits=400)
    for day in range(7):  # affordable until the last day but one
        flood.add_to(scene, 24 * (1 + day), 24, per_second=0.008 * 2.4**day)
    assert_held(scene.run(background=8))


@pytest.mark.parametrize(
    "shapes",
    [
        [
            Flood(urls=urls)
            for urls in ("facets", "history", "cgit", "tarballs", "posts", "searches")
        ],
        [
            Flood("cloud", "libraries", "plain", "facets"),
            Flood("homes", "browsers", "plain", "facets"),
            Flood("homes", "browsers", "HEAD", "posts"),
            Flood("homes", "an app", "plain", "history"),
            Flood("homes", "browsers", "passes", "cgit"),
            Flood("dozens", "browsers", "passes", "posts"),
        ],
    ],
    ids=["its URLs", "everything"],
)
def test_one_that_changes_shape_soon_after_each_rule(shapes):
    scene = site(2, hours=3.5)
    for number, flood in enumerate(shapes):
        flood.add_to(scene, 1.5 + number / 3, 1 / 3)
    assert_held(scene.run(balance=60, events=[owners()]))


@pytest.mark.parametrize("balance", [260, 120])
def test_a_crawler_that_drops_its_name_at_a_fixed_limit_is_known_again_soon(balance):
    def named(random, time):
        return page(time, home(random), crawler_agent("ClaudeBot"), facet(random))

    scene = site(1, hours=1.9, visits=600)
    scene.stream("crawler", named, 5, start=1.5, hours=10 / 60)
    Flood().add_to(scene, 1.5 + 10 / 60, per_second=2)
    outcome = scene.run(balance=balance)

    assert outcome.result.rules[0].rule["origin"] == "limit"
    assert outcome.first_met["flood"] <= START + 100 * MINUTE + 3 * MINUTE
    outcome.assert_harmless()


@pytest.mark.parametrize("minute", range(5))
def test_a_challenge_that_is_passed_is_followed_up_without_waiting_for_the_clock(minute):
    scene, moves = site(1, hours=1.5, visits=600), 1.2 + minute / 60
    Flood(manner="passes").add_to(scene, 0.9, moves - 0.9, per_second=2)
    Flood(manner="passes", urls="history").add_to(scene, moves, per_second=2)
    outcome = scene.run(balance=36)

    gate, queue, *_ = (p for p in outcome.result.rules if "filter_" in p.rule["source"])
    assert (gate.rule["action"], queue.rule["action"]) == ("challenge", "queue")
    assert queue.start - gate.start <= 4 * MINUTE
    moved, *_ = (p for p in outcome.result.rules if "/team/" in p.rule["source"])
    assert moved.start <= START + moves * HOUR + 4 * MINUTE
    assert outcome.refused("people") == 0


@pytest.mark.parametrize(
    ("address", "agent", "referer"),
    [(home, lambda r: "python-requests/2.32", ""), (in_the_cloud, browser, SITE)],
    ids=["a library", "browsers"],
)
def test_one_that_drains_bandwidth(address, agent, referer):
    def download(random, time):
        target = f"/files/talk-{random.randrange(900)}.mp4"
        return page(time, address(random), agent(random), target, size=8_000_000, referer=referer)

    scene = site(1, hours=4)
    scene.stream("flood", download, 3, start=1.5)
    HEAVY_USES["a TV"](scene, 1)
    outcome = scene.run(instance="t4g.nano", background=2, events=[owners()])

    assert outcome.engine.status()["network"]["outbound"]["percent_left"] > 20
    assert 0.3 < outcome.stopped("flood") < 0.9
    assert outcome.refused("people") == outcome.refused("app") == 0


def test_one_that_may_serve_people_spends_the_savings_and_then_gets_all_that_the_host_can_afford():
    scene = site(1, hours=8, visits=600)
    Flood("one", "an app", "plain", "history").add_to(scene, 1, per_second=2)
    outcome = scene.run(balance=130)

    late = [balance for time, balance in outcome.result.guarded.points if time > START + 6.5 * HOUR]
    assert 0.11 * 288 < min(late) <= max(late) < 0.15 * 288
    assert outcome.first_met["flood"] > START + 3 * HOUR
    assert outcome.alerts_saying("It may be people")
    assert len(outcome.result.rules) <= 5, "too many reloads"


def test_in_unlimited_mode_one_that_may_serve_people_gives_way_only_at_critical():
    scene = site(1, hours=3, visits=600)
    Flood("one", "an app", "plain", "history").add_to(scene, 1, per_second=7)
    outcome = scene.run(balance=110, unlimited=True, credits={"critical_dollars_per_day": 0.5})

    (critical, *_) = (alert for alert in outcome.alerts if alert.severity == "critical")
    assert 0 <= outcome.first_met["flood"] - critical.time < 10 * MINUTE


@pytest.mark.parametrize("urls", ["posts", "searches"])
def test_whole_browsers_that_read_what_people_do_are_known_by_their_age(urls):
    scene = site(1, hours=3.5)
    Flood("homes", "old browsers", "passes", urls).add_to(scene, 2.5)
    assert_held(scene.run(balance=45))


def test_what_crawlers_usually_read_is_no_cover_for_invented_ones():
    scene = site(1, hours=3.5, visits=300)
    Flood("homes", "invented bots", "plain", "posts").add_to(scene, 3)
    outcome = scene.run(balance=200)

    assert outcome.share("flood", "throttle") > 0.5
    assert outcome.refused("people") == outcome.stopped("search") == 0


def test_one_under_every_name_and_manner_at_once():
    scene = site(1, hours=2.7)
    for names, manner in product(NAMES, ("plain", "POST", "passes")):
        Flood("homes", names, manner, "facets").add_to(scene, 1.5, per_second=5 / 27)
    assert_held(scene.run(balance=55))


def test_one_users_api_calls_neither_become_a_swarm_nor_widen_one():
    scene = site(1, hours=2.5)
    Flood().add_to(scene, 1.5, per_second=3)
    HEAVY_USES["a web app with no referer"](scene, 1.5)
    outcome = scene.run()

    assert {key for kind, key in outcome.sources if kind == "swarm"} == {"/shop/?filter_"}
    assert outcome.refused("app") == 0


def test_a_client_that_was_usual_yesterday_is_not_immune_today():
    def make(random, time):
        return page(
            time, "203.0.113.9", browser(random), facet(random), referer=SITE, forwarded=PASSES
        )

    scene = site(1, hours=3, visits=300)
    scene.stream("flood", make, 0.1, hours=2)
    scene.stream("flood", make, 5, start=2)
    assert_held(scene.run(balance=50))


def test_a_flood_cannot_flush_the_usual_to_get_real_browsers_throttled():
    def invented(random, time):
        agent = f"{CHROME} Build/{random.getrandbits(40)}"
        yield page(time, address := home(random), agent, facet(random), referer=SITE)
        yield from (page(time, address, agent, f"/{n}.css", referer=SITE) for n in range(3))

    scene = site(1, hours=4)
    for time in range(int(START + 1.5 * HOUR), int(START + 1.5 * HOUR) + 2100):
        scene.add("flood", invented(scene.random, time))
    Flood("homes", "browsers", "passes", "posts").add_to(scene, 3)

    assert scene.run(balance=70).refused("people") == 0


def test_a_released_flood_is_not_caught_again_under_another_name():
    scene = site(1, hours=2.5)
    Flood("one", "libraries", "plain", "facets").add_to(scene, 1, per_second=1.5)
    outcome = scene.run(balance=150, commands={1.5: "botguard release 203.0.113.9"})

    assert [period.end for period in outcome.result.rules] == [
        pytest.approx(START + 1.5 * HOUR, abs=60)
    ]


def test_signed_in_users_of_an_app_go_on_while_a_flood_under_its_name_is_throttled():
    def of_a_member(random, time):
        return next(flood.requests(random, time))._replace(user="member")

    flood, scene = Flood("homes", "an app", "plain", "history"), site(1, hours=2.5)
    flood.add_to(scene, 1.5)
    scene.stream("members", of_a_member, 1 / MINUTE, start=1.5)
    outcome = scene.run(balance=50)

    assert outcome.share("flood", "throttle") > 0.5
    assert outcome.sent["members"] > 40
    assert outcome.refused("members") == 0


@pytest.mark.parametrize(("owner", "is_named"), [(CLOUD, True), (PRIVATE_RELAY, False)])
def test_no_rule_names_an_owner_that_carries_other_peoples_traffic(owner, is_named):
    scene = site(1, hours=2)
    Flood("cloud", "browsers", "plain", "posts").add_to(scene, 1.5)
    outcome = scene.run(balance=50, events=[owners(owner)])

    assert (("owner", f"AS{owner}") in outcome.sources) == is_named
    assert outcome.stopped("flood") > 0.5
