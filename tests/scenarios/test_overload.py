"""The site stays up: a flood or a crowd that fills the backend is met in seconds."""

import pytest

from botguard.model.text import HOUR, MINUTE
from tests.support.people import browser, home
from tests.support.shop import BEGINS, CHECKOUT, add_shoppers, product, run, shop
from tests.support.traffic import SEEDS, START, crawler_agent, facet, page

BEGAN = START + BEGINS * HOUR
JUDGED = BEGINS + 45 / HOUR


def flood(scene, per_second, target=product, agent=browser, start=BEGINS, hours=None, **fields):
    def make(random, time):
        return page(time, home(random), agent(random), target(random), **fields)

    scene.stream("flood", make, per_second, start, hours)


def within(seconds, times):
    return sum(time <= seconds for time in times) / len(times)


def assert_met(outcome, first_page=3, seconds=15):
    assert outcome.result.rules[0].start <= BEGAN + seconds
    assert outcome.alerts_saying("overloaded")[0].time <= BEGAN + MINUTE
    assert within(first_page, outcome.guarded.page_times("people", JUDGED, first=True)) >= 0.95
    assert within(3, outcome.guarded.page_times("people", JUDGED, first=False)) >= 0.95
    visits = outcome.guarded.visits("people")
    assert visits.finished >= 0.9 * sum(visits)
    assert visits.finished > outcome.unguarded.visits("people").finished


@pytest.mark.parametrize(
    ("per_second", "target", "seed"), [(50, product, 1), (50, facet, 2), (200, product, 3)]
)
def test_page_loads_that_do_not_pass_the_gate(per_second, target, seed):
    scene = shop(seed, minutes=6)
    flood(scene, per_second, target)
    outcome = run(scene)

    assert_met(outcome)
    assert outcome.refused("people") == 0
    status = outcome.engine.status()
    assert (status["overloaded"], status["pressure"]) == (["replay"], "critical")
    queued = {p.rule["source"] for p in outcome.result.rules if p.rule["action"] == "queue"}
    assert queued == {{product: "/product/*/", facet: "/shop/?filter_"}[target]}


@pytest.mark.parametrize(
    ("per_second", "target", "seed"), [(50, product, 2), (50, facet, 3), (150, product, 1)]
)
def test_browsers_that_pass_and_soon_give_up(per_second, target, seed):
    scene = shop(seed, minutes=8)
    flood(scene, per_second, target)
    outcome = run(scene, passes={"flood": True}, patience={"flood": 5})

    assert_met(outcome, first_page=30)
    assert outcome.refused("people") == 0


@pytest.mark.parametrize(("per_second", "seed", "own_log"), [(50, 3, True), (200, 1, False)])
def test_shoppers_pay_during_a_flood_of_posts_to_the_checkout(per_second, seed, own_log):
    scene = shop(seed, minutes=8)
    flood(scene, per_second, lambda random: CHECKOUT, method="POST")
    assert_met(run(scene, own_log=own_log))


@pytest.mark.parametrize(
    "name", ["python-requests/2.32", "", "okhttp/4.12.0", crawler_agent("ChatGPT-User")]
)
def test_programs_are_throttled_and_nobody_is_queued(name):
    scene = shop(1, minutes=5)
    flood(scene, 50, agent=lambda random: name)
    outcome = run(scene)

    assert_met(outcome)
    assert outcome.share("people", "waited", "queue") == outcome.refused("people") == 0


def test_pulses_meet_rules_that_are_still_there():
    scene = shop(2, minutes=16)
    for minute in range(0, 13, 4):
        flood(scene, 80, start=BEGINS + minute / 60, hours=20 / HOUR)
    outcome = run(scene, passes={"flood": True}, patience={"flood": 5})

    assert_met(outcome, first_page=30)
    assert len(outcome.alerts) == 1


def test_without_upstream_times_it_goes_by_the_errors():
    scene = shop(1, minutes=8)
    flood(scene, 50)
    outcome = run(scene, timed=False, own_log=False)

    assert outcome.result.rules[0].start <= BEGAN + 30
    assert within(3, outcome.guarded.page_times("people", BEGINS + 90 / HOUR)) >= 0.95


@pytest.mark.parametrize(("seed", "think"), [(1, (1, 5)), (2, (10, 40))])
def test_twice_the_people_that_the_backend_can_serve(seed, think):
    scene = shop(seed, minutes=14)
    add_shoppers(scene, 9, BEGINS, think=think)
    outcome = run(scene)

    times = outcome.guarded.page_times("people", BEGINS + 4 / 60, first=False)
    assert within(5, times) >= 0.9
    assert len(outcome.guarded.page_times("people", BEGINS + 4 / 60)) > 10 * 8 * MINUTE
    assert outcome.refused("people") < 0.002
    assert outcome.guarded.visits("people").finished >= outcome.unguarded.visits("people").finished


def test_a_crowd_that_grows_slowly_is_queued_too():
    scene = shop(3, minutes=50)
    for minute in range(2, 42, 2):
        add_shoppers(scene, 0.3, minute / 60)
    outcome = run(scene)

    assert within(5, outcome.guarded.page_times("people", 42 / 60, first=False)) >= 0.9


def test_the_rules_go_when_the_flood_has():
    scene = shop(1, minutes=12)
    flood(scene, 50, hours=2 / 60)
    outcome = run(scene)

    assert max(period.end or scene.end for period in outcome.result.rules) < BEGAN + 8 * MINUTE
    assert [alert.title.partition(": ")[2] for alert in outcome.alerts] == [
        "The site is overloaded",
        "Resolved: The site is no longer overloaded",
    ]
    assert outcome.engine.status()["overloaded"] == []


def _after(cost):
    return lambda request: cost(request) if request.time >= BEGAN else (0.02, 0.2)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("cost", "says"),
    [
        (lambda r: (0.02, 10 if r.target == CHECKOUT else 0.2), "Pages are"),
        (lambda r: (0.02, 1.5), "Pages are"),
        (lambda r: (0, 1e6), "Is the backend running?"),
    ],
    ids=["a payment API that takes 10 s", "a backup", "a hung backend"],
)
def test_slow_pages_with_no_more_arrivals_get_an_alert_and_no_rule(cost, says, seed):
    outcome = run(shop(seed, minutes=9), cost=_after(cost))

    assert outcome.result.rules == []
    (alert,) = outcome.alerts
    assert "a rule would not help" in alert.text
    assert says in alert.title + alert.text


def test_with_the_gate_turned_off_no_browser_of_the_sites_is_refused():
    scene = shop(1, minutes=5)
    flood(scene, 50)
    outcome = run(scene, rules={"challenge": False})

    assert outcome.result.rules == []
    assert outcome.alerts_saying("The gate is not in use")


def test_a_gate_that_nobody_passes_is_lifted_and_the_alert_says_why():
    scene = shop(1, minutes=8)
    flood(scene, 50, hours=1 / 60)
    outcome = run(scene, passes={"people": False})

    assert max(period.end or scene.end for period in outcome.result.rules) < BEGAN + 4 * MINUTE
    assert outcome.alerts_saying("stripping the cookie")


def test_an_overload_of_one_site_leaves_the_others_alone():
    scene = shop(1, minutes=5)
    scene.entries = [(time, r._replace(host="blog.example"), who) for time, r, who in scene.entries]
    flood(scene, 1, start=0, host="shop.example")
    flood(scene, 50, host="shop.example")
    outcome = run(scene)

    assert_met(outcome)
    assert {period.rule["site"] for period in outcome.result.rules} == {"shop.example"}
    assert outcome.engine.status()["overloaded"] == ["shop.example"]
