"""What the daemon records, as `botguard history` and `explain` give it back."""

import pytest

from botguard.model.text import DAY, HOUR, iso
from botguard.store.history.writer import HistoryWriter
from botguard.store.store import Store
from tests.support.daemon import CLAUDEBOT, START, T4G_MICRO, log_lines
from tests.support.log_lines import FIREFOX, encoded, line
from tests.support.nginx import Nginx

WITH_SITE = (
    '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent '
    '"$http_referer" "$http_user_agent" $server_name'
)
MONDAY_AT_NINE = 1_790_586_000  # the first after START


def loads(parts):
    return {part["name"]: (part["requests"], part["pages"], part["refused"]) for part in parts}


def log(guard, count, **fields):
    guard.append(encoded(line(time=guard.clock.now, **fields)) * count)


def two_sites(start):
    guard = start()
    guard.reconfigure(logs={"paths": [str(guard.log)], "format": [WITH_SITE]})
    log(guard, 30, tail=" shop.example")
    log(guard, 4, tail=" shop.example", status=403)
    log(guard, 7, tail=" blog.example", target="/a.css")
    log(guard, 2, tail=" blog.example", agent=FIREFOX, address="198.51.100.3")
    guard.run(4)
    return guard


def test_totals_by_source_and_site(start, history):
    guard = two_sites(start)
    found = history(guard)
    assert (found["requests"], found["pages"], found["refused"]) == (43, 36, 4)
    assert loads(found["sources"]) == {"ClaudeBot": (41, 34, 4), "visitors": (2, 2, 0)}
    assert loads(found["sites"]) == {"shop.example": (34, 34, 4), "blog.example": (9, 2, 0)}
    assert found["refused_by_rules"] == found["estimates"]["saved_credits"] == 0

    blog = history(guard, "--site", "Blog.Example")
    assert loads(blog["sources"]) == {"ClaudeBot": (7, 0, 0), "visitors": (2, 2, 0)}
    assert loads(blog["sites"]) == {"blog.example": (9, 2, 0)}


def test_a_first_start_finds_nothing_damaged(start):
    guard = start()
    guard.run(5)
    assert not guard.alerts("corrupt")
    assert not list(guard.state_dir.glob("*corrupt*"))


def test_a_mistyped_site_or_time_is_named(start, ask):
    guard = two_sites(start)
    assert "shop.example" in ask(guard, "history", "--site", "shop.exmple").splitlines()[0]
    assert "--since" in ask(guard, "history", "--since", "lately", status=2)
    assert "earlier than" in ask(guard, "history", "--since", "1h", "--until", "2h", status=2)


def test_before_the_daemon_has_run_it_points_to_analyze(start, ask):
    guard = start()
    guard.stop()
    (guard.state_dir / "history.db").unlink()
    assert "botguard analyze" in ask(guard, "history", status=1)


def test_it_is_never_five_seconds_behind(start, history):
    guard = start()
    for second in range(1, 16):
        guard.crawl(1)
        guard.run(1)
        assert history(guard)["requests"] >= second - 3


def test_a_period_takes_the_hours_that_it_touches(start, history):
    guard = start()
    for count in (1, 20, 300):
        guard.crawl(count)
        guard.run(5)
        guard.run(5 * DAY, every=DAY)
    assert [history(guard, "--since", age)["requests"] for age in ("6d", "11d", "60d")] == [
        300,
        320,
        321,
    ]
    assert history(guard)["requests"] == 300
    assert history(guard, "--since", "60d", "--until", iso(START + 60))["requests"] == 1
    assert history(guard, "--since", "60d")["since"] == iso(START // HOUR * HOUR)


class KilledError(BaseException):
    pass


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize(("owner", "method"), [(Store, "commit"), (HistoryWriter, "write")])
def test_each_line_counts_once_wherever_a_kill_falls(
    start, history, monkeypatch, owner, method, when
):
    guard, real = start(), getattr(owner, method)

    def dying(*arguments):
        if when == "after":
            real(*arguments)
        raise KilledError

    for _ in range(3):  # one kill after another, with no clean commit between
        guard.crawl(7)
        with monkeypatch.context() as patch:
            patch.setattr(owner, method, dying)
            with pytest.raises(KilledError):
                guard.run(5) if guard.daemon else guard.start()
        guard.kill()
    guard.start().run(5)
    assert history(guard)["requests"] == guard.status()["lines"] == 21


def test_a_reload_and_a_command_while_stopped_lose_no_line(start, history, ask):
    guard = start()
    guard.crawl(5)
    guard.run(1)
    guard.reconfigure(name="renamed")
    guard.crawl(6)
    guard.run(1)
    guard.stop()
    ask(guard, "block", "203.0.113.7")
    found = history(guard)
    assert (found["requests"], found["rules"][0]["source"]) == (11, "203.0.113.7")


def test_a_renewed_rule_has_one_span_from_its_start_to_its_real_end(start, history, ask):
    guard = start()
    for _ in range(30):
        guard.crawl(100)
        guard.run(HOUR, every=HOUR / 2)
    (rule,) = history(guard)["rules"]
    assert (rule["source"], rule["ended"], rule["created"] < iso(START + HOUR)) == (
        "ClaudeBot",
        None,
        True,
    )
    guard.give("release", "ClaudeBot")
    released = guard.clock.now
    guard.run(4)
    (rule,) = history(guard)["rules"]
    assert iso(released) <= rule["ended"] <= iso(released + 4)
    assert " 30 h" in ask(guard, "history")


def test_a_rule_that_expired_while_it_was_stopped_ended_then(start, history):
    guard = start()
    guard.give("block", "203.0.113.7", seconds=HOUR)
    guard.run(2)
    guard.stop()
    guard.clock.now += DAY
    assert history(guard)["rules"][0]["ended"] == iso(START + HOUR)
    guard.start().run(2)
    assert history(guard)["rules"][0]["ended"] == iso(START + HOUR)


def test_what_a_rule_refused_is_priced_like_what_was_served(start, history, ask, tmp_path):
    with Nginx(tmp_path / "nginx") as nginx:
        guard = start(mode="enforce", nginx=nginx.section, aws=T4G_MICRO)
        log(guard, 10, agent=CLAUDEBOT, size=1_000_000)
        guard.give("block", "ClaudeBot")
        guard.run(5)
        log(guard, 600, agent=CLAUDEBOT, status=403, size=150)
        log(guard, 3, agent=FIREFOX, status=403, address="198.51.100.3")
        guard.run(5)
    found, page = history(guard), guard.status()["cpu_seconds_per_page"]
    assert (found["refused"], found["refused_by_rules"]) == (603, 600)
    assert [(rule["refused"], rule["live"]) for rule in found["rules"]] == [(600, True)]
    saved = found["estimates"]
    assert (saved["saved_bytes"], saved["saved_credits"]) == pytest.approx((6e8, 10 * page), 0.01)
    assert saved["saved_dollars"] == pytest.approx(0.6 * 0.09 + 10 * page * 0.04 / 60, 0.01)
    text = ask(guard, "history")
    assert "refused 600 requests" in text
    assert "saved an estimated" in text


def test_those_whom_a_whole_site_lets_in_are_its_visitors(start, history, tmp_path):
    with Nginx(tmp_path / "nginx") as nginx:
        guard = start(mode="enforce", nginx=nginx.section)
        guard.give("queue", "/**")
        guard.run(5)
        log(guard, 5, agent=FIREFOX, address="198.51.100.3")
        log(guard, 3, agent=FIREFOX, address="198.51.100.4", status=429)
        guard.run(5)
    assert loads(history(guard)["sources"]) == {"visitors": (5, 5, 0), "Swarm on /**": (3, 3, 3)}


def test_while_observing_it_claims_no_saving(start, ask):
    guard = start()
    guard.crawl()
    guard.run(5)
    text = ask(guard, "history")
    assert ("refused nothing" in text, "would be throttled" in text) == (True, True)
    assert "saved an" not in text


def test_incidents_and_the_balance_are_kept(start, history):
    guard = start(aws=T4G_MICRO)
    guard.run(2)
    guard.drain()
    guard.run(65)
    found = history(guard)
    assert any("credits" in each["title"] and not each["resolved"] for each in found["incidents"])
    assert found["balance"][0][1] < 10


def test_an_incident_does_not_grow_while_the_daemon_is_stopped(start, history, ask):
    guard = start(aws=T4G_MICRO)
    guard.run(2)
    guard.drain()
    guard.run(65)
    guard.stop()
    guard.clock.now += 20 * DAY
    assert not history(guard)["incidents"]
    assert "min so far" in ask(guard, "history", "--since", "30d")


def test_a_strangers_text_stays_text(start, ask, history, tmp_path):
    agent = "x'); DROP TABLE totals; --<script>\x1b[2J\udcff"
    guard = start()
    guard.give("block", f"agent:{agent}")
    guard.run(2)
    log(guard, 5, agent=agent)
    guard.run(4)
    page = tmp_path / "history.html"
    text = ask(guard, "history", "--html", str(page))
    assert history(guard)["requests"] == 5
    assert ("DROP TABLE" in text, "\x1b" in text) == (True, False)
    assert ("&lt;script&gt;" in page.read_text(), "<script" in page.read_text()) == (True, False)


@pytest.mark.parametrize(
    ("target", "subject"),
    [
        ("ClaudeBot", "claudebot"),
        ("ai-training", "ClaudeBot"),
        ("198.18.0.0/16", "198.18.3.7"),
        ("/post/**", log_lines(START, 1, FIREFOX).decode()),
        ("agent:Thing/1.0", "HANDLE"),
    ],
)
def test_explain_remembers_an_ended_rule(start, ask, history, target, subject):
    guard = start()
    guard.give("throttle", target, seconds=2 * HOUR, per_minute=5)
    guard.give("block", "203.0.113.7", seconds=HOUR)
    guard.run(2)
    guard.run(3 * DAY, every=DAY)
    handle = next(rule["handle"] for rule in history(guard)["rules"] if rule["per_minute"])
    found = ask(guard, "explain", subject.replace("HANDLE", handle), "--json")
    assert found["rule"] is None
    assert [rule["handle"] for rule in found["ended_rules"]] == [handle]
    assert f"to 5/min for 2 h until {iso(START + 2 * HOUR)}" in found["facts"]["Earlier"]


def test_one_quiet_summary_a_week_lists_the_rules(start, slack):
    guard = start(slack=slack.settings)
    guard.crawl()
    log(guard, 900, agent="curl/8.5", address="198.51.100.3", status=404)
    guard.run(5)
    guard.run(MONDAY_AT_NINE - guard.clock.now - HOUR, every=HOUR * 12)
    guard.clock.now = MONDAY_AT_NINE - 10
    guard.stop()
    guard.start().run(9)
    assert not guard.alerts("the week")
    guard.run(3)
    guard.kill()
    guard.start().run(6 * DAY, every=DAY)
    (summary,) = guard.alerts("the week")
    assert (summary.severity, "1,000 requests" in summary.title) == ("info", True)
    assert "ClaudeBot, 1 single client" in summary.text
    assert len(slack.saying("the week")) == 1
    guard.run(DAY, every=DAY)
    assert len(guard.alerts("the week")) == 2


def test_the_summary_can_be_turned_off(start):
    guard = start(alerts={"weekly_summary": False})
    guard.run(15 * DAY, every=DAY)
    assert not guard.alerts("the week")
