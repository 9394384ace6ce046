import io

import pytest
from rich.cells import cell_len
from rich.console import Console

from botguard.model.text import HOUR, MINUTE, iso
from botguard.report.html import render_page
from botguard.report.status import status_report
from botguard.report.status_health import faults
from botguard.report.terminal import one_screen, print_document
from tests.support.engine import Guard
from tests.support.statuses import channel, draining, quiet, rule, source

NOW = 1_800_000_000


def shown(status, width=80, height=None):
    console = Console(file=io.StringIO(), width=width)
    if height:
        console.print(one_screen(status_report(status, NOW), width, height))
    else:
        print_document(console, status_report(status, NOW))
    return console.file.getvalue()


def words(status, **size):
    return " ".join(shown(status, **size).split())


@pytest.mark.parametrize(
    "expected",
    [
        "blog (t4g.micro): draining, enforcing",
        "131 of 288, falling 6.0/h, empty in about 22 h",
        "estimated from local CPU time since AWS's figure 7 min ago",
        "php-fpm8.2 24%, mysqld 3%",
        "burst allowance (an estimate): in 100% left, out 98% left",
        "1,234,567 lines, 3 unparsed, up to date",
        "Slack ok 2 h ago; Pushover not used yet",
        "── credit balance ·· forecast",
        "ClaudeBot ai-training 312 2,160 1,800 40% 90.0 MB 25% 0.19",
        "ClaudeBot 3/min 5 h 2,160 pages/h",
        "CPU credits run out in about 22 h warning open for 2 h",
    ],
)
def test_an_incident_at_80_columns(expected):
    assert expected in words(draining(NOW))


def test_the_other_renderer_leaves_out_no_part():
    page = render_page(status_report(draining(NOW), NOW))
    for part in ("draining, enforcing", "131 of 288, falling", "forecast", "3/min", "open for 2 h"):
        assert part in page


def test_a_fall_is_never_called_steady_or_rising_while_the_trend_catches_up():
    def credits():
        return words(quiet(NOW, credits=guard.engine.status()["credits"]))

    guard = Guard("t4g.micro")
    guard.wait(10 * MINUTE, cores=0.05)
    assert "288 of 288, too early to tell" in credits()
    assert guard.engine.status()["credits"]["change_per_hour"] is None

    for calm in (0, 8 * HOUR):
        guard.wait(calm, cores=0.05)
        assert ("288 of 288, full" in credits()) == bool(calm)
        for _ in range(4):
            guard.wait(5 * MINUTE, cores=1.2)
            assert "falling 60/h just now, too early to tell" in credits()
        guard.wait(20 * MINUTE, cores=1.2)
        assert "falling 60.0/h, empty in about" in credits()


def test_a_balance_that_aws_has_not_given_is_not_shown_as_known():
    status = draining(NOW)
    status["credits"] |= {"assumed": True, "measured_at": None}
    assert "unknown: at most 131 of 288" in words(status)
    status["credits"]["held"] = True
    assert "Credits seem to have run out" in words(status)


def test_a_new_host_shows_no_empty_tables():
    assert shown(quiet(NOW)).count("\n") == 4
    assert "(assumed)" in words(quiet(NOW))


def test_what_is_wrong_is_said():
    status = draining(
        NOW - HOUR,
        running=False,
        mode="observe",
        problems=["An access log cannot be read"],
        seconds_behind=600,
        logs=[{"path": "a.log", "bytes_behind": 5_000_000}],
        silenced_until=iso(NOW + 2 * HOUR),
        channels=[channel("slack", healthy=False, waiting=4, error="no_service")],
        rules=[rule(NOW - 6 * HOUR, "GPTBot"), rule(NOW, "Bytespider", expires=None)],
    )
    status["credits"] |= {"balance": 0, "surplus": 90, "dollars_so_far": 0.06}
    status["network"]["outbound"]["shaped"] = True
    for expected in (
        "! The daemon is not running. It last saved 60 min ago ! An access log cannot be read",
        "0 of 288, 90 owed",
        "$0.06 so far",
        "out spent, held at baseline",
        "10 min behind (5.0 MB)",
        "Slack FAILING, 4 waiting: no_service silenced for 2 h",
        "Rules (not enforced)",
        "GPTBot 3/min expired",
        "Bytespider 3/min no end",
    ):
        assert expected in words(status)


def test_a_strangers_text_stays_text_and_moves_no_figure():
    agent = "[red]:smile:\x1b[2J\n\u202e" + "漢" * 300
    status = draining(NOW, sources=[source(agent, "agent")], rules=[rule(NOW, agent, "agent")])
    text = shown(status)
    assert "agent: [red]:smile:" in text
    assert "agent:1a2b3c4d [red]" in text
    assert not {"\x1b", "\u202e"} & set(text)
    assert "312 2,160 1,800 40% 90.0 MB 25% 0.19" in words(status)
    assert "3/min 5 h" in words(status)
    assert max(map(cell_len, text.splitlines())) <= 80


@pytest.mark.parametrize(("width", "height"), [(80, 24), (50, 20), (132, 50)])
def test_the_live_view_fits_the_screen_and_says_what_it_left_out(width, height):
    names = [f"Bot{n}" for n in range(40)]
    status = draining(NOW, sources=list(map(source, names)), rules=[rule(NOW, n) for n in names])
    text = shown(status, width, height)
    assert text.count("\n") == height
    assert " of 40)" in text
    assert text.count("Bot0 ") == 2
    assert all(name in shown(status) for name in names)


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"running": False}, "not running"),
        ({"time": iso(NOW - 600)}, "saved nothing for 10 min"),
        ({"pressure": "critical"}, "critical"),
        ({"problems": ["No access log"]}, "No access log"),
        ({"channels": [channel("pushover", healthy=False)]}, "Pushover"),
    ],
)
def test_each_fault_is_found_and_draining_is_none(changes, fault):
    assert not faults(draining(NOW), NOW)
    (found,) = faults(draining(NOW, **changes), NOW)
    assert fault in found
