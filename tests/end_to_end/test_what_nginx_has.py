"""What the daemon says of its rules, against what a real nginx does."""

import time

import pytest

from botguard.model.text import MINUTE
from tests.support.daemon import CLAUDEBOT, Stepped
from tests.support.nginx import Nginx, free_port


@pytest.fixture
def guard_on(tmp_path):
    guards = []

    def start(nginx):
        """Its clock starts early, so that real requests come after whatever it does at first."""
        sections = {"logs": {"paths": [str(nginx.access_log)]}, "nginx": nginx.section}
        guards.append(Stepped(tmp_path / "guard", time.time() - 30, mode="enforce", **sections))
        guards[0].start().run(2)
        return guards[0]

    yield start
    for guard in guards:
        guard.kill()


def test_a_site_without_the_include_is_named_when_a_rule_refuses_nothing(tmp_path, guard_on):
    port = free_port()
    added = f"server {{ listen 127.0.0.1:{port}; server_name new.example; return 200; }}"
    with Nginx(tmp_path / "nginx", http=added) as nginx:
        guard = guard_on(nginx)
        guard.give("block", "ClaudeBot")
        guard.run(4)
        assert [rule["live"] for rule in guard.status()["rules"]] == [True]
        assert nginx.get(agent=CLAUDEBOT).status == 403

        nginx.port = port
        assert set(nginx.statuses(80, agent=CLAUDEBOT)) == {200}
        guard.run(3 * MINUTE, every=5)

    assert guard.status()["problems"] == ["The rule on ClaudeBot is not working"]
    (alert,) = guard.alerts("not working")
    assert "No rule holds on new.example" in alert.text


def test_a_rule_given_with_the_daemon_stopped_shows_as_live(install, nginx):
    guard = install(on=nginx)
    assert guard.cli("block", "/shop/**").returncode == 0

    assert nginx.get("/shop/a").status == 403
    assert [rule["live"] for rule in guard.status()["rules"]] == [True]
