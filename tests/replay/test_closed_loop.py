"""The model by itself: given rules, and no engine."""

from collections import Counter

import pytest

from botguard.model.instances import INSTANCE_TYPES
from botguard.model.replay import PEOPLE, HostModel, Visits
from botguard.model.requests import HAS_PASS, OWN_LOG
from botguard.model.rules import PACE_BURST, PASS_URL, TURN_URL, Rule, RuleSet
from botguard.model.sources import Source
from botguard.replay.backend import Backend, Cost, Prices
from botguard.replay.host import ModelledHost
from botguard.replay.nginx import SimulatedNginx
from botguard.replay.site import Site
from botguard.replay.visitors import Visitors
from botguard.settings.schema import Settings
from tests.support.traffic import CHROME, START, directory, page

HOST = HostModel(INSTANCE_TYPES["t4g.micro"], workers=4, backlog=500)


def everywhere(action, trait="", **terms):
    return Rule(Source("swarm", "/**", trait=trait), action, "manual", None, **terms)


def asks(visitor, second, target="/", marks=OWN_LOG, **fields):
    address = f"2001:db8:{visitor + 1:x}::1"
    return page(START + second, address, CHROME, target, seconds=0.0, marks=marks, **fields)


def run(requests, *rules, passes="all", backend=None):
    nginx = SimulatedNginx(Settings(), directory())
    nginx.load(RuleSet(rules))
    site, visitors = Site(nginx, backend), Visitors(Settings().pages.targets(), Prices(0.2), passes)
    for asked in visitors.follow([(r.time, r, b"")] for r in sorted(requests)):
        site.coming += asked
    while not site.is_done:
        site.run(START + 10_000)
    return site.log, site.visits(PEOPLE, visitors.visits[PEOPLE])


@pytest.mark.parametrize(("marks", "shown"), [(OWN_LOG, HAS_PASS), (0, 0)])
def test_a_browser_passes_the_gate_once_and_only_our_log_shows_its_pass(marks, shown):
    log, visits = run([asks(0, 0, marks=marks), asks(0, 9, "/b", marks)], everywhere("challenge"))

    assert [(r.target, r.status, r.marks & HAS_PASS) for r in log] == [
        ("/", 429, 0),
        (PASS_URL, 303, 0),
        ("/", 200, shown),
        ("/b", 200, shown),
    ]
    assert visits == Visits(served=1)


def test_the_guess_takes_in_assets_that_come_later_or_were_cached_on_an_earlier_visit():
    later = [asks(0, 5000), asks(0, 5001, "/a.css")]
    cached = [asks(1, 0, "/a.css"), asks(1, 5000)]
    never = [asks(2, 5000), asks(2, 5001)]
    log, _ = run(later + cached + never, everywhere("challenge"), passes="guess")

    pages = Counter((r.address[9], r.status) for r in log if r.target == "/")
    assert pages == {("1", 429): 1, ("1", 200): 1, ("2", 429): 1, ("2", 200): 1, ("3", 429): 2}


def test_each_pass_has_its_own_pace_and_its_posts_escape_the_shared_throttle():
    greedy = [asks(0, 0, f"/{number}") for number in range(40)]
    shopper = [asks(1, 0), asks(1, 2, "/pay", method="POST")]
    flood = [asks(number, 1, "/pay", method="POST") for number in range(2, 30)]
    rules = everywhere("challenge", pace=60), everywhere("throttle", "no-pass", per_minute=1)
    log, _ = run(greedy + shopper + flood, *rules)

    served = Counter(r.address for r in log if r.status == 200)
    assert served.pop(greedy[0].address) == 1 + PACE_BURST
    assert served.pop(shopper[0].address) == 2
    assert served.total() == 3


def test_the_queue_admits_at_its_rate_moves_later_pages_and_loses_those_who_give_up():
    crowd = [asks(number, number / 4 + at, f"/{at}") for number in range(1200) for at in (0, 10)]
    log, visits = run(crowd, everywhere("queue", per_minute=60))

    first, second = (
        {r.address: r.time for r in log if r.target == target and r.status == 200}
        for target in ("/0", "/10")
    )
    assert visits.finished == len(first) == pytest.approx(340, abs=15)  # 300 s, and the last wait
    assert visits.served <= 30 * 5 + 6 < visits.delayed  # newcomers get half the rate
    assert {address: time + 10 for address, time in first.items()} == pytest.approx(second, rel=0)
    assert sum(r.target == "/10" for r in log) == len(first)
    assert sum(r.target == TURN_URL and r.status == 303 for r in log) == len(first)
    assert sum(r.target == TURN_URL and r.status == 429 for r in log) > 10 * visits.refused


def test_newcomers_get_half_the_rate_and_a_turn_ends_but_stays_a_pass():
    nginx = SimulatedNginx(Settings(), directory())
    nginx.load(RuleSet((everywhere("queue", per_minute=60),)))
    times = [START + tenth / 10 for tenth in range(6000)]
    assert sum(nginx.gives_turn(time, "", since=time) for time in times) == pytest.approx(
        305, abs=2
    )

    visit = [asks(0, 0), asks(0, 900), asks(0, 2001, method="POST"), asks(0, 2002)]
    rules = everywhere("queue", per_minute=60), everywhere("block", "no-pass")
    log, _ = run(visit, *rules)
    assert [r.status for r in log] == [429, 303, 200, 200, 200, 429, 303, 200]


def test_pages_wait_for_a_worker_until_the_client_leaves_or_the_backlog_is_full():
    log, visits = run([asks(number, 0) for number in range(600)], backend=Backend(HOST))

    statuses = Counter(r.status for r in log)
    assert statuses[502] == 600 - 4 - 500
    assert statuses[200] == visits.finished == pytest.approx(40 * 2 / 0.2, abs=4)
    assert statuses[499] == 504 - statuses[200]
    assert all(r.time - START == pytest.approx(r.seconds, abs=1e-3) for r in log)
    assert [r.time for r in log] == sorted(r.time for r in log)


def test_a_wait_on_another_service_holds_a_worker_and_no_cpu():
    backend = Backend(HOST)
    assert [backend.take(START, Cost(0, 10)) for _ in range(5)] == [10, 10, 10, 10, 20]
    assert backend.work(20, background=0) == 0


@pytest.mark.parametrize(("mode", "seconds"), [("standard", 1), ("unlimited", 0.2)])
def test_a_host_with_no_credits_serves_at_its_baseline(mode, seconds):
    host = ModelledHost(HOST, balance=0.1, mode=mode)
    host.start(START)
    host.guarded.backend.take(START, Cost(30, 30))
    host.sample(START + 60, 0)
    assert host.guarded.backend.take(START + 60, Cost(0.2, 0.2)) == pytest.approx(seconds)


def test_a_page_is_priced_by_its_logged_time_but_not_by_its_wait_in_a_real_backlog():
    prices = Prices(0.1)

    def cost(second, took):
        return prices.of(page(START + second, "203.0.113.9", CHROME, seconds=took))

    usual = [cost(second, 0.05) for second in range(2000)]
    assert usual[-1] == pytest.approx((0.1, 0.05, False))
    assert cost(2000, 0.5).cpu == pytest.approx(1, rel=0.01)
    assert [cost(2001 + number / 10, 20) for number in range(20)][-1] == (0.1, 0.1, True)
    assert not cost(2004, 0.05).queued
