"""The host stays in credit, by throttling just enough."""

import math
from random import Random

import pytest

from botguard.model.text import DAY, HOUR, MINUTE
from botguard.replay.incident import HOST, incident, post
from tests.support.traffic import SEEDS, START, Scene, crawler_agent, facet, page, stranger

DOZEN = (
    *("ClaudeBot", "GPTBot", "CCBot", "Bytespider", "Amazonbot", "AhrefsBot", "SemrushBot"),
    *("MJ12bot", "DotBot", "PerplexityBot", "OAI-SearchBot", "meta-externalagent"),
)


def crawl(scene, name, per_day, **when):
    agent = crawler_agent(name)

    def make(random, time):
        return page(time, f"198.19.{len(name)}.{random.randrange(1, 200)}", agent, post(random))

    scene.stream(name, make, per_day / DAY, **when)


@pytest.mark.parametrize("seed", SEEDS[:2])
def test_the_nine_day_incident(seed):
    scene = Scene(seed, hours=0)
    scene.end = math.inf
    who = {"ClaudeBot": "ClaudeBot"}
    for day in incident(Random(seed)):
        scene.entries += [
            (r.time, r, who.get(r.agent) or ("search" if "bot" in r.agent else "people"))
            for r in day
        ]
    outcome = scene.run(HOST.background_percent)

    assert 8 <= (outcome.result.unguarded.empty_at - START) / DAY < 9
    assert outcome.alerts_saying("ClaudeBot")[0].time < START + DAY
    assert outcome.result.guarded.lowest > 100
    assert outcome.stopped("people") == outcome.stopped("search") == 0
    assert outcome.stopped("ClaudeBot") <= 0.9
    assert len(outcome.alerts) <= 20


@pytest.mark.parametrize("seed", SEEDS[:2])
def test_a_dozen_crawlers_each_under_every_limit(seed):
    scene = Scene(seed, hours=4 * 24, visits=300)
    for name in DOZEN:
        crawl(scene, name, scene.random.uniform(3000, 4700))
    outcome = scene.run(background=8.8)

    assert outcome.result.unguarded.empty_at
    assert outcome.result.guarded.lowest > 50
    assert outcome.stopped("people") == outcome.stopped("search") == 0
    stopped = sum(outcome.met.values()) / sum(outcome.sent[name] for name in DOZEN)
    assert stopped <= 0.85
    assert all(period.rule["origin"] == "budget" for period in outcome.result.rules)
    # Those that serve a search give way last.
    assert outcome.stopped("OAI-SearchBot") < outcome.stopped("GPTBot")
    assert len(outcome.alerts) <= 5
    assert len({period.start for period in outcome.result.rules}) <= 4 * 6, "too many reloads"


@pytest.mark.parametrize("balance", [260, 120])
@pytest.mark.parametrize("was_there", [False, True])
def test_a_surge_under_a_name_with_no_fixed_limit_is_met_as_soon_as_any_other(balance, was_there):
    scene = Scene(1, hours=2.2, visits=600)
    if was_there:
        crawl(scene, "ChatGPT-User", 1500, hours=1.5)
    crawl(scene, "ChatGPT-User", 1.5 * DAY, start=1.5)
    outcome = scene.run(balance=balance)

    assert 0 < outcome.first_met["ChatGPT-User"] - START - 1.5 * HOUR <= 10 * MINUTE
    assert len(outcome.result.rules) == 1, "too many reloads"
    outcome.assert_harmless()


@pytest.mark.parametrize("background", [10.5, 14, 17, 20, 26.5])
def test_a_lone_crawler_gets_its_share_whatever_that_comes_to(background):
    scene = Scene(1, hours=1.3, visits=100)
    crawl(scene, "ChatGPT-User", 4 * DAY, start=1)
    outcome = scene.run(background, "t4g.large", balance=0.45 * 864)

    (period,) = outcome.result.rules
    gained = (36 - 1.2 * background) / 24  # in the hour before it came, to be spent over a day
    share = 36 - 1.2 * background + gained
    assert period.rule["per_minute"] * 0.2 == pytest.approx(share, rel=0.15)


def test_a_surging_crawlers_share_allows_for_other_load_that_came_with_it():
    scene = Scene(1, hours=1.3, visits=100)
    crawl(scene, "ChatGPT-User", 4 * DAY, start=1)
    # With no times in the log, as waiting for the CPU would make a page seem a tenth dearer.
    outcome = scene.run(
        instance="t4g.large", load=lambda hour: 5 if hour < 1 else 17, balance=389, timed=False
    )

    share = 36 - 1.2 * 17 + (36 - 1.2 * 5) / 24
    assert outcome.result.rules[0].rule["per_minute"] * 0.2 == pytest.approx(share, rel=0.15)


def test_a_crawlers_short_burst_is_no_surge():
    scene = Scene(1, hours=2.2, visits=600)
    crawl(scene, "ChatGPT-User", 3 * DAY, start=1.5, hours=5 / 60)
    outcome = scene.run(balance=120)

    assert not outcome.result.rules
    assert not outcome.alerts


def test_rules_are_released_when_the_host_can_afford_the_crawlers_again():
    scene = Scene(1, hours=30, visits=300)
    for name in DOZEN:
        crawl(scene, name, 4000)
    outcome = scene.run(load=lambda hour: 12 if hour < 16 else 1)

    assert outcome.result.rules
    assert all(period.end and period.end < START + 19 * HOUR for period in outcome.result.rules)
    assert outcome.alerts[-1].title.endswith("Resolved: CPU credits are safe")


@pytest.mark.parametrize("seed", SEEDS)
def test_a_runaway_process_is_reported_and_nobody_is_throttled(seed):
    scene = Scene(seed, hours=40)
    for name in DOZEN[:3]:
        crawl(scene, name, 1500)
    began = 10 + seed * 3.37
    outcome = scene.run(load=lambda hour: 55 if began <= hour < began + 8 else 5)

    first, *later = outcome.alerts
    assert 0 < first.time - START - began * HOUR < 2 * HOUR
    assert "Web traffic does not explain" in first.text
    assert "critical" in [alert.severity for alert in later]
    assert "Resolved" in later[-1].title
    assert len(later) <= 3
    assert not outcome.result.rules


@pytest.mark.parametrize("seed", SEEDS[:2])
def test_a_month_with_a_nightly_backup_is_quiet(seed):
    scene = Scene(seed, hours=30 * 24, visits=150)
    crawl(scene, "AhrefsBot", 600)
    at = 3 + seed / 23
    outcome = scene.run(load=lambda hour: 100 if at <= hour % 24 < at + 0.25 else 7)

    assert outcome.result.guarded.lowest < 265, "the backup should show in the balance"
    assert not outcome.alerts
    assert not outcome.result.rules


def test_a_daily_peak_that_the_night_pays_back_is_no_incident():
    scene = Scene(1, hours=5 * 24, visits=100)
    # Taken at face value, each afternoon's fall of 16 an hour would reach a quarter by morning.
    peaks = [12, 22, 23, 22, 24]
    outcome = scene.run(load=lambda hour: peaks[int(hour // 24)] if 10 <= hour % 24 < 17 else 2)

    assert outcome.result.guarded.lowest < 200
    assert [alert.time // DAY for alert in outcome.alerts if alert.time > START + 3 * DAY] == []


def test_a_host_too_small_for_its_ordinary_load_gets_a_hint():
    outcome = Scene(1, hours=40, visits=300).run(background=13)

    (hint,) = outcome.alerts_saying("too small")
    assert "A t4g.small would fit" in hint.text
    assert not outcome.result.rules


def test_a_host_without_credits_is_controlled_from_sustained_use():
    scene = Scene(1, hours=5)
    crawl(scene, "GPTBot", 2.5 * DAY, start=1, hours=2.5)
    limits = {"crawler_pages_per_hour": 10**6, "crawler_pages_per_day": 10**6}
    outcome = scene.run(background=40, instance="c6g.medium", limits=limits)

    assert outcome.result.guarded is None
    assert "CPU has stayed at" in outcome.alerts[0].title
    assert outcome.sources == {("crawler", "GPTBot")}
    assert 0.2 < outcome.stopped("GPTBot") < 0.6
    assert "Resolved" in outcome.alerts[-1].title


def test_the_cost_of_a_page_is_learned_despite_a_backup():
    scene = Scene(1, hours=4, visits=4000)
    outcome = scene.run(load=lambda hour: 80 if 2 <= hour < 2.25 else 5)

    status = outcome.engine.status()
    assert status["page_cost_learned"]
    assert status["cpu_seconds_per_page"] == pytest.approx(0.2, rel=0.05)
    assert status["background_cpu_percent"] == pytest.approx(5, abs=0.2)


def test_a_lesser_search_engine_cannot_drain_the_host():
    scene = Scene(1, hours=3 * 24, visits=300)
    crawl(scene, "PetalBot", 50_000)
    outcome = scene.run(background=8)

    assert outcome.result.unguarded.empty_at
    assert outcome.result.guarded.lowest > 100
    assert outcome.share("PetalBot", "block") == 0
    outcome.assert_harmless()


def test_a_flood_under_a_made_up_monitors_name_cannot_either():
    scene, agent = Scene(1, hours=24, visits=300), "Lantern Uptime Bot/1 (https://lantern.example)"
    scene.stream("flood", lambda r, time: page(time, stranger(r), agent, facet(r)), 2, start=3)
    outcome = scene.run(balance=150)

    assert outcome.result.unguarded.empty_at
    assert (
        outcome.result.guarded.lowest > 0.12 * 288
    )  # it may serve people, so is held at the floor
    outcome.assert_harmless()
