"""People who drain the credits: the balance is held at the floor, and no browser is refused."""

import pytest

from botguard.model.text import HOUR, MINUTE
from tests.support.people import browser, home, owners, site, what_people_read
from tests.support.shop import CHECKOUT, add_shoppers
from tests.support.traffic import PASSES, SEEDS, START, moments, page

CRITICAL = 28.8
BEGINS, HOURS = 1, 4
STRIPE = "Stripe/1.0 (+https://stripe.com/docs/webhooks)"


def shoppers(**manner):
    return lambda scene: add_shoppers(scene, 0.7, BEGINS, think=(10, 90), **manner)


def programs(agent, target, address=home, per_second=3, **fields):
    def make(random, time):
        return page(time, address(random), agent, target.format(random.randrange(9000)), **fields)

    return lambda scene: scene.stream("programs", make, per_second, BEGINS)


def drained_by(add, seed):
    """An unguarded host also spends the last 13%, so it is ahead until it has been down a while."""
    scene = site(seed, hours=8, visits=1000)
    add(scene)
    return scene.run(background=1, balance=45, events=[owners()])


CROWDS = {
    "a sale": shoppers(),
    "a newsletter": shoppers(first="/news/spring/?utm_source=mail"),
    "a viral tool": shoppers(first="/tools/resize/"),
    "a class behind one address": shoppers(address=lambda random: "203.0.113.9"),
    "one mobile carrier": shoppers(address=lambda random: f"203.0.113.{random.randrange(1, 40)}"),
}


@pytest.mark.parametrize(("crowd", "seed"), [(c, SEEDS[n % 3]) for n, c in enumerate(CROWDS)])
def test_a_crowd_is_queued_and_not_refused(crowd, seed):
    outcome = drained_by(CROWDS[crowd], seed)

    assert outcome.result.unguarded.empty_at
    assert outcome.result.guarded.lowest > CRITICAL
    assert outcome.refused("people") == outcome.stopped("search") == 0
    assert outcome.guarded.visits("people").finished >= outcome.unguarded.visits("people").finished
    assert len(outcome.alerts) <= 5


@pytest.mark.parametrize(
    ("add", "seed"),
    [
        (programs("Shop/3.1 (iPhone; iOS 17.2; Scale/3.00)", "/api/items/{}"), 1),
        (programs(STRIPE, "/?wc-api=stripe", lambda r: "203.0.113.7", method="POST"), 2),
    ],
    ids=["an app's launch", "payment webhooks"],
)
def test_programs_that_may_serve_people_are_throttled_only_at_the_floor(add, seed):
    outcome = drained_by(add, seed)

    balances = outcome.result.guarded.points
    at_first = min(balance for time, balance in balances if time <= outcome.first_met["programs"])
    assert CRITICAL < outcome.result.guarded.lowest < at_first < 55
    assert outcome.refused("people") == outcome.stopped("search") == 0
    assert outcome.guarded.visits("people").finished >= outcome.unguarded.visits("people").finished


def test_the_queue_goes_when_the_crowd_has():
    scene = site(1, HOURS)
    add_shoppers(scene, 1, BEGINS, hours=1, think=(10, 90))
    outcome = scene.run(balance=55)

    queues = [period for period in outcome.result.rules if period.rule["action"] == "queue"]
    assert max(period.end or scene.end for period in queues) < START + 2.5 * HOUR


def test_shoppers_pay_and_sign_in_beside_a_flood_on_the_checkout():
    def post(random, time):
        return page(time, home(random), browser(random), CHECKOUT, method="POST")

    scene = site(2, HOURS)
    add_shoppers(scene, 0.03, who="shoppers", think=(10, 90))
    scene.stream("flood", post, 4, BEGINS)
    outcome = scene.run(balance=70, passes={"shoppers": True})

    assert outcome.result.guarded.lowest > CRITICAL
    assert outcome.stopped("flood") > 0.5
    # But for one who had loaded the checkout just before the gate came.
    assert outcome.guarded.visits("shoppers").refused <= 2


@pytest.mark.parametrize("seed", SEEDS[:2])
def test_headless_browsers_that_read_the_usual_pages(seed):
    def read(random, time):
        return page(time, home(random), browser(random), what_people_read(random), forwarded=PASSES)

    scene = site(seed, HOURS)
    scene.stream("flood", read, 5, BEGINS)
    outcome = scene.run(balance=90, patience={"flood": 5})

    assert outcome.result.guarded.lowest > CRITICAL
    assert outcome.refused("people") == 0
    assert outcome.guarded.visits("people").finished >= outcome.unguarded.visits("people").finished


@pytest.mark.parametrize("agent", ["python-requests/2.32", "okhttp/4.12.0", "a browser"])
def test_one_address_whose_requests_take_12_cpu_seconds_each(agent):
    def export(random, time):
        return page(time, "203.0.113.9", name, f"/export/?year={random.randrange(30)}")

    scene = site(3, 6)
    name = browser(scene.random) if agent == "a browser" else agent
    scene.stream("flood", export, 0.08, BEGINS)
    outcome = scene.run(
        balance=120,
        passes={"flood": True},
        cost=lambda request: (12, 12) if request.target.startswith("/export/") else None,
    )

    assert outcome.result.unguarded.lowest == 0
    assert outcome.result.guarded.lowest > CRITICAL
    assert outcome.refused("people") == 0


@pytest.mark.parametrize(("status", "limited"), [(302, False), (200, True)])
def test_two_hundred_pupils_who_sign_in_from_one_address_are_not_guessing(status, limited):
    scene = site(1, hours=1)
    for time in moments(scene.random, START + 30 * MINUTE, 4 * MINUTE, 200 / (4 * MINUTE)):
        fields = {"method": "POST", "status": status}
        scene.add("pupils", [page(time, "203.0.113.9", browser(scene.random), "/login", **fields)])

    assert (scene.run().refused("pupils") > 0) == limited


def test_a_busy_hour_on_a_nearly_full_balance_gets_no_rule():
    scene = site(1, hours=3)
    add_shoppers(scene, 0.6, BEGINS, hours=0.3, think=(10, 90))
    outcome = scene.run()

    assert 278 < outcome.result.guarded.lowest < 284
    assert outcome.result.rules == outcome.alerts == []
