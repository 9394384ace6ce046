import pytest

from botguard.model.effects import Alert, Enforce, StopPaging
from botguard.model.events import Applied, Cleared, ClockStepped, Lines, Trouble
from botguard.model.text import DAY, HOUR, MINUTE
from tests.support.engine import Guard
from tests.support.traffic import CHROME, crawler_agent, page


def test_crawler_notices_overflow_into_one_digest_and_never_silence_a_credit_alert():
    limits, pages = {"crawler_pages_per_hour": 5}, {"cpu_seconds": 0.001}
    guard = Guard("t4g.micro", alerts={"crawlers_per_day": 3}, limits=limits, pages=pages)
    guard.balances(*range(140, 128, -1))
    for number in range(60):
        guard.ask(30, crawler_agent(f"Invented{number}xBot"))
        guard.skip(30)
    guard.balances(200, 120, 25)
    guard.skip(HOUR)

    assert [alert.severity for alert in guard.alerts] == [*["warning"] * 4, "critical", "info"]
    assert guard.titles[-1] == "57 more crawler notices"
    assert len(guard.of_kind(Alert)) == 63, "the journal gets every one"


def test_rules_made_together_are_one_alert():
    guard = Guard(limits={"crawler_pages_per_hour": 1})
    agents = [crawler_agent(name) for name in ("GPTBot", "CCBot", "DotBot")] * 2
    guard.tell(Lines("access.log", [page(guard.now, "198.19.0.1", agent) for agent in agents]))

    assert len(guard.alerts) == 1
    assert all(name in str(guard.alerts[0]) for name in ("GPTBot", "CCBot", "DotBot"))


def test_the_guards_own_troubles_are_capped_apart_from_the_hosts():
    guard = Guard("t4g.micro", alerts={"host_per_day": 2})
    for _ in range(5):
        guard.tell(Trouble("disk", "The disk is full", ""))
        guard.tell(Trouble("disk", "The disk is full", ""))
        guard.tell(Cleared("disk"))
    guard.balances(200, 120, 25)
    assert guard.titles[:4] == ["The disk is full", "Resolved: The disk is full"] * 2
    assert len(guard.titles) == 5

    guard.skip(DAY)
    guard.tell(Trouble("disk", "The disk is full", ""))
    assert guard.titles[-1] == "The disk is full"


def test_a_trouble_that_clients_keep_causing_is_spaced_out_and_silences_no_other():
    guard = Guard("t4g.micro")
    for number in range(100):
        guard.tell(Trouble(f"format:{number}", "Most lines do not parse", ""))
        guard.tell(Cleared(f"format:{number}"))
        guard.skip(10 * MINUTE)
    assert guard.titles.count("Most lines do not parse") == 9

    guard.tell(Applied("nginx -t failed", False))
    assert guard.titles[-1] == "Rules could not be applied to nginx"


def test_floods_of_packets_do_not_silence_the_credits():
    guard = Guard("t4g.micro", alerts={"host_per_day": 2})
    for _ in range(3):
        guard.wait(2 * MINUTE, conntrack=100)
        guard.wait(16 * MINUTE, conntrack=0)
    guard.balances(*range(140, 128, -1))
    assert guard.titles[-1].startswith("CPU credits run out")


def test_a_trouble_that_was_held_back_is_told_if_it_stays():
    guard = Guard()
    for _ in range(4):
        guard.tell(Cleared("disk"))
        guard.tell(Trouble("disk", "The disk is full", ""))
    assert guard.titles[-1].startswith("Resolved")

    guard.wait(HOUR)
    assert guard.titles[6:] == ["The disk is full"]


@pytest.mark.parametrize(("status", "leaks"), [(301, 0), (200, 1)])
def test_invented_names_that_no_rule_stops_raise_no_storm(status, leaks):
    guard = Guard(limits={"crawler_pages_per_hour": 20})
    agents = [crawler_agent(f"Invented{number}xBot") for number in range(32)]
    for _ in range(30):
        for agent in agents:
            guard.ask(15, agent, status=status)
        guard.skip(MINUTE)
    guard.tell(Applied("nginx -t failed", False))

    assert len(guard.rules) == 32
    assert len(guard.titles) == 2 + leaks
    assert guard.titles[-1] == "Rules could not be applied to nginx"


def test_a_rule_on_a_client_is_told_only_while_the_host_is_short():
    guard = Guard("t4g.micro")
    guard.ask(1001, "curl/8", "203.0.113.9")
    assert (guard.titles, guard.journal) == ([], ["203.0.113.9 throttled"])

    guard.skip(MINUTE)
    guard.balances(*range(140, 128, -1))
    guard.skip(5)
    guard.ask(1001, "curl/8", "203.0.113.10")
    assert guard.titles[1:] == ["203.0.113.10 throttled"], guard.journal


def test_a_crawler_is_news_again_only_after_a_month_without_a_rule():
    guard = Guard()
    for days in (20, 20, 31, 0):
        guard.ask(1001)
        guard.skip(days * DAY)
        guard.restart()
    assert guard.journal.count("ClaudeBot throttled") == 4
    assert guard.titles == ["ClaudeBot throttled"] * 2


@pytest.mark.parametrize("measured", [True, False])
def test_a_dip_is_told_only_if_the_balance_is_not_known_to_be_nearly_full(measured):
    guard = Guard("t4g.micro")
    if measured:
        guard.balances(*[288] * 12)
    guard.wait(45 * MINUTE, cores=0.6)
    guard.wait(3 * HOUR, cores=0.05)

    assert guard.journal[0].startswith("CPU credits run out")
    assert guard.titles == ([] if measured else guard.journal)


def test_a_silence_stops_the_page_and_what_is_still_wrong_is_told_at_its_end():
    guard = Guard("t4g.micro")
    guard.balances(200, 120, 25)
    guard.give("silence", seconds=10 * MINUTE)
    guard.tell(Trouble("disk", "The disk is full", ""))
    assert guard.of_kind(StopPaging)
    assert len(guard.alerts) == 1

    guard.skip(10 * MINUTE)
    assert [alert.severity for alert in guard.alerts] == ["critical", "critical", "warning"]


def test_most_lines_failing_to_parse_is_one_alert_with_a_line_and_the_fix():
    guard = Guard()
    guard.ask(5000, CHROME, target="/a.css")
    for _ in range(20):
        guard.tell(Lines("access.log", [], 10, "new\x1b[2J|format"))

    (alert,) = guard.alerts
    assert "new\\x1B[2J|format" in alert.text
    assert "Set format under [logs]" in alert.text
    guard.ask(500, CHROME, target="/a.css")
    assert guard.titles[1].startswith("Resolved")


def test_a_few_bad_lines_are_no_alert():
    guard = Guard()
    for _ in range(100):
        guard.ask(5, CHROME)
        guard.tell(Lines("access.log", [], 1, "junk"))
    assert not guard.alerts


def test_lines_from_the_future_count_now_and_are_mentioned_once():
    guard = Guard()
    guard.ask(600, ago=-400 * DAY)
    guard.ask(600, ago=-DAY)

    assert guard.titles == ["A log line is dated in the future", "ClaudeBot throttled"]
    assert guard.rules["ClaudeBot"].expires == guard.now + 6 * HOUR


def test_a_clock_step_leaves_rules_their_time():
    guard = Guard()
    guard.ask(1001)
    guard.tell(ClockStepped(30 * DAY))
    guard.skip(30 * DAY + HOUR)
    assert guard.rules["ClaudeBot"].expires == guard.now + 5 * HOUR


def test_counting_goes_on_after_the_clock_steps_back():
    guard = Guard()
    guard.ask(600)
    guard.tell(ClockStepped(-3 * DAY))
    guard.skip(-3 * DAY)
    guard.ask(401)
    assert "ClaudeBot" in guard.rules


def test_where_nginx_sheds_the_share_follows_demand():
    guard = Guard()
    guard.ask(1001)
    guard.nginx = Applied(shedding=True)
    guard.tell(guard.nginx)
    assert guard.rules["ClaudeBot"].pass_percent <= 3

    guard.wait(20 * MINUTE, each=lambda: guard.ask(20))
    assert guard.rules["ClaudeBot"].pass_percent in (18, 25)  # 16 of 60 a minute
    assert len({each.rules.rules[0].pass_percent for each in guard.of_kind(Enforce)[1:]}) <= 3
