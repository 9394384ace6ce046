"""The daemon, `doctor` and `analyze` call the same addresses proxies."""

import json

import pytest
from click.testing import CliRunner

from botguard.cli.main import main
from botguard.logs.parser import LogParser
from botguard.model.events import Lines
from tests.support.doctor import findings
from tests.support.engine import Guard
from tests.support.log_lines import FIREFOX, line


@pytest.mark.parametrize(
    ("address", "agents", "forwards", "percent", "is_proxy"),
    [
        ("162.158.1.1", 1, False, 100, True),
        ("162.158.1.1", 20, False, 32, True),
        ("162.158.1.1", 20, False, 25, False),
        ("10.0.0.5", 1, True, 100, True),
        ("10.0.0.5", 1, False, 100, False),
        ("10.0.0.5", 4, False, 100, True),
        ("127.0.0.1", 6, False, 100, False),
        ("127.0.0.1", 20, False, 100, True),
        ("198.51.100.1", 20, True, 100, False),
    ],
)
def test_all_three_agree(tmp_path, address, agents, forwards, percent, is_proxy):
    guard = Guard()
    text = "".join(
        line(
            f"{FIREFOX}.{n % agents}",
            guard.now,
            address if n % 100 < percent else f"192.0.2.{n % 100}",
            tail=f' "203.0.113.{n % 100}"' if forwards else "",
        )
        for n in range(300)
    )
    (log := tmp_path / "logs/access.log").parent.mkdir()
    log.write_text(text)

    for _ in range(4):
        requests = LogParser().parse(text.encode()).requests
        guard.tell(Lines("access.log", [each._replace(time=guard.now) for each in requests]))
        guard.skip(600)
    report = json.loads(CliRunner().invoke(main, ["analyze", str(log), "--json"]).stdout)

    assert any("in place of clients" in title for title in guard.titles) == is_proxy
    assert ("in place of the client" in findings("proxy", tmp_path)) == is_proxy
    assert any("probably proxies" in finding for finding in report["findings"]) == is_proxy


@pytest.mark.parametrize(("status", "minutes"), [(404, 60), (200, 10)])
def test_a_scan_that_is_relayed_through_a_cdn_is_no_sign_that_the_site_uses_it(status, minutes):
    guard = Guard()
    for minute in range(0, 120, 5):
        guard.ask(20, FIREFOX, "192.0.2.7")
        if minute < minutes:
            guard.ask(300, FIREFOX, "162.158.1.1", status=status)
        guard.skip(300)

    assert not [title for title in guard.journal if "Cloudflare" in title]
