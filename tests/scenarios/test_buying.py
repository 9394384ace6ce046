"""Whom credits are bought for, in the closed loop."""

import pytest

from botguard.model.text import HOUR
from tests.support.people import browser, home, owners, site
from tests.support.shop import CHECKOUT, add_shoppers
from tests.support.traffic import START, SWITCH, crawler_agent, page, stranger

BUY = {"buy_dollars_per_day": 2}


def sale(**settings):
    scene = site(1, hours=6, visits=1000)
    add_shoppers(scene, 0.7, 1, hours=3, think=(10, 90))
    return scene.run(background=1, balance=45, events=[owners()], **settings)


@pytest.fixture(scope="module")
def queued():
    return sale()


def test_the_alert_for_a_queue_gives_the_price_and_the_command(queued):
    assert queued.alerts_saying(f"for at most $1.73 a day: {SWITCH}unlimited")
    assert queued.switches == []


def test_a_crowd_is_served_in_full_and_the_mode_goes_back(queued):
    bought = sale(credits=BUY)
    (_, first), (back, last) = bought.switches
    assert (first, last) == ("unlimited", "standard")
    assert START + 4 * HOUR < back < START + 5.25 * HOUR
    visits, without = bought.guarded.visits("people"), queued.guarded.visits("people")
    assert visits.refused == 0
    assert visits.served > 0.97 * sum(visits)
    assert without.served < 0.5 * sum(without)


def test_once_the_sum_is_spent_people_are_no_worse_off_than_with_no_guard():
    bought = sale(credits={"buy_dollars_per_day": 0.02})
    assert [mode for _, mode in bought.switches] == ["unlimited", "standard"]
    assert bought.guarded.visits("people").finished >= bought.unguarded.visits("people").finished


@pytest.mark.parametrize(
    "make",
    [
        lambda r, time: page(time, stranger(r), crawler_agent("ClaudeBot"), f"/p/{r.random()}"),
        lambda r, time: page(time, stranger(r), "python-requests/2.32", f"/?s={r.random()}"),
        lambda r, time: page(time, home(r), browser(r), f"/?s={r.random()}"),
        lambda r, time: page(time, home(r), browser(r), CHECKOUT, method="POST"),
    ],
    ids=["a crawler", "a script", "browsers that fail the gate", "posts with no pass"],
)
@pytest.mark.parametrize("balance", [45, 0])
def test_nothing_is_bought_for_what_is_no_person(make, balance):
    scene = site(2, hours=3, visits=1000)
    scene.stream("flood", make, 3, 0.5)
    outcome = scene.run(background=1, balance=balance, credits=BUY)
    assert outcome.stopped("flood") > 0.5
    assert outcome.switches == []
    assert not outcome.alerts_saying("Unlimited mode would")


def test_nothing_is_bought_for_a_runaway_job():
    assert site(3, hours=3).run(background=50, balance=10, credits=BUY).switches == []
