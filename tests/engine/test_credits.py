import pytest

from botguard.model.effects import Enforce, StopPaging
from botguard.model.events import CloudWatchPoints, CreditPoint, Processes, ProcessLoad
from botguard.model.text import DAY, HOUR, MINUTE
from botguard.replay.incident import SITE
from tests.support.engine import Guard
from tests.support.traffic import CHROME, crawler_agent


def falling(to, per_point, points=24):
    return [to + per_point * age for age in reversed(range(points))]


def test_a_falling_balance_warns_pages_and_resolves():
    guard = Guard("t4g.micro")
    guard.tell(Processes((ProcessLoad("openvpn", 0.3),)))
    guard.balances(*falling(131, 0.5))
    (warning,) = guard.alerts
    assert warning.title == "blog (t4g.micro): CPU credits run out in about 22 h"
    assert warning.text.splitlines() == [
        "Balance 131 of 288, falling 6/h.",
        "Web traffic does not explain this, so nobody is throttled for it.",
        "Busiest process: openvpn (30% of a core).",
    ]

    guard.skip(2 * HOUR)
    guard.balances(*falling(20, 4))
    assert [alert.severity for alert in guard.alerts] == ["warning", "critical"]

    guard.skip(2 * HOUR)
    guard.balances(*falling(40, -0.9))
    assert guard.titles[2:] == ["Resolved: CPU credits are recovering"]
    assert guard.of_kind(StopPaging) == [StopPaging(warning.incident)]


def test_a_balance_that_jumps_up_voids_the_old_trend():
    guard = Guard("t4g.micro")
    guard.balances(*falling(20, 8, 12))
    guard.skip(5 * MINUTE)
    guard.balances(*falling(20, 8, 5), 280)
    assert guard.titles[1:] == ["Resolved: CPU credits are safe"]


@pytest.mark.parametrize("balances", [[20], [0.02] * 12, [200, 120, 25]])
def test_a_low_balance_is_critical_even_on_little_history(balances):
    guard = Guard("t2.small")
    guard.balances(*balances)
    assert [alert.severity for alert in guard.alerts] == ["critical"]


def test_a_new_instance_climbing_from_zero_is_no_incident():
    guard = Guard("t4g.micro")
    guard.balances(0.1)
    guard.wait(15 * MINUTE, cores=1.5)  # installing things
    guard.wait(5 * HOUR, cores=0.05)
    assert not guard.alerts


def test_a_low_balance_that_is_recovering_is_no_incident():
    guard = Guard("t4g.micro")
    guard.balances(*falling(25, -0.5))
    assert not guard.alerts


def test_no_data_is_not_zero():
    guard = Guard("t4g.micro")
    guard.tell(CloudWatchPoints())
    guard.wait(2 * HOUR, cores=0.05)

    credits = guard.engine.status()["credits"]
    assert (credits["balance"], credits["estimated"], credits["measured_at"]) == (288, True, None)
    assert (credits["assumed"], credits["history"], credits["forecast"]) == (True, [], [])
    assert not guard.alerts


def test_without_cloudwatch_the_balance_is_carried_forward_and_called_an_estimate():
    guard = Guard("t4g.micro")
    guard.balances(*[200] * 12)
    guard.wait(2 * HOUR, cores=1)

    assert guard.engine.status()["credits"]["balance"] == pytest.approx(200 - 2 * 48)
    assert "estimated: AWS's last figure is 30 min old" in guard.alerts[0].text


def test_a_late_point_is_carried_forward_to_now():
    guard = Guard("t4g.micro")
    guard.wait(20 * MINUTE, cores=1)
    guard.tell(CloudWatchPoints([CreditPoint(guard.now - 10 * MINUTE, 150)]))
    assert guard.engine.status()["credits"]["balance"] == pytest.approx(150 - 8)


@pytest.mark.parametrize(
    ("instance", "dollars"), [("t4g.nano", 1.824), ("t4g.micro", 1.728), ("t3a.nano", 2.28)]
)
def test_unlimited_and_pinned_costs_what_the_price_table_says(instance, dollars):
    guard = Guard(instance, "unlimited")
    guard.balances(100)
    guard.wait(DAY / 2, cores=2)

    credits = guard.engine.status()["credits"]
    assert credits["dollars_per_day"] == pytest.approx(dollars)
    price = dollars / 24 / (120 - credits["max_balance"] / 24)
    assert credits["dollars_so_far"] == pytest.approx(dollars / 2 - 100 * price, abs=0.001)
    assert guard.titles[-1] == f"CPU credits are spent, costing ${dollars:.2f} a day"
    assert guard.alerts[-1].severity == "critical"


def test_a_small_bill_warns_but_does_not_page():
    guard = Guard("t4g.micro", "unlimited")
    guard.balances(10)
    guard.wait(3 * HOUR, cores=0.5)

    assert {alert.severity for alert in guard.alerts} == {"warning"}
    assert "$0.29 a day" in guard.alerts[-1].text


def test_surplus_that_was_billed_is_counted_once_though_points_repeat():
    guard = Guard("t4g.micro", "unlimited")
    for _ in range(3):
        guard.balances(*[0] * 13, surplus=288, used=10)

    credits = guard.engine.status()["credits"]
    assert credits["dollars_so_far"] == pytest.approx((288 + 13 * 9) * 0.04 / 60)
    assert credits["dollars_per_day"] == pytest.approx(1.728)


def test_at_critical_what_ignores_a_throttle_is_blocked_until_the_host_recovers():
    limits = {"crawler_pages_per_hour": 10**6, "crawler_pages_per_day": 10**7}
    guard = Guard("t4g.micro", limits=limits, pages={"cpu_seconds": 0.2})
    guard.balances(30)

    def crawl():
        action = getattr(guard.rules.get("ClaudeBot"), "action", None)
        guard.ask(40, status={"throttle": 429, "block": 403, None: 200}[action])

    while not guard.rules:
        guard.wait(MINUTE, cores=0.5, each=crawl)
    guard.wait(25 * MINUTE, cores=0.1, each=crawl)
    assert guard.rules["ClaudeBot"].action == "block"

    guard.wait(5 * HOUR, cores=0.1, each=crawl)
    assert guard.rules["ClaudeBot"].action == "throttle"
    assert guard.pressure == "draining"


@pytest.mark.parametrize(
    ("source", "sent"),
    [
        ("ChatGPT-User", {"agent": crawler_agent("ChatGPT-User")}),
        ("203.0.113.9", {"agent": CHROME, "address": "203.0.113.9", "referer": SITE}),
    ],
)
def test_what_may_serve_people_is_never_blocked_however_it_hammers(source, sent):
    guard = Guard("t4g.micro", pages={"cpu_seconds": 0.2}, rules={"challenge": False})
    guard.balances(25)

    def crawl():
        guard.ask(60, status=429 if guard.rules else 200, **sent)

    for _ in range(40):
        guard.wait(MINUTE, cores=0.21 if guard.rules else 0.7, each=crawl)
    guard.wait(30 * MINUTE, cores=0.21, each=crawl)

    assert guard.pressure == "critical"
    made = [rule for effect in guard.of_kind(Enforce) for rule in effect.rules.rules]
    assert {(rule.source.key, rule.action) for rule in made} == {(source, "throttle")}


def test_of_two_causes_the_stricter_rule_holds_and_the_other_outlasts_it():
    guard = Guard("t4g.micro", pages={"cpu_seconds": 0.2}, limits={"crawler_pages_per_day": 10**6})
    guard.balances(100)
    guard.ask(1001)
    assert guard.rules["ClaudeBot"].per_minute == 16

    guard.wait(40 * MINUTE, cores=0.23, each=lambda: guard.ask(5))
    assert guard.rules["ClaudeBot"].per_minute < 16

    guard.wait(3 * HOUR, cores=0.01)
    assert guard.rules["ClaudeBot"].per_minute == 16
