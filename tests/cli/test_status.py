import json
import os
import pty
import select
import signal
import subprocess
import sys
import time

import pytest
from click.testing import CliRunner

from botguard.cli.main import main
from botguard.store.folder import holding
from tests.support.statuses import draining, save


@pytest.fixture
def command(tmp_path):
    (tmp_path / "botguard.toml").write_text(f'state_dir = "{tmp_path}/state"')
    return ["status", "--config", str(tmp_path / "botguard.toml")]


@pytest.fixture
def state_dir(tmp_path):
    save(tmp_path / "state", draining(time.time()))
    return tmp_path / "state"


def test_a_stopped_daemon_is_unhealthy_only_to_check(command, state_dir):
    result = CliRunner().invoke(main, [*command, "--json"])
    status = json.loads(result.stdout)
    assert (result.exit_code, status["running"], status["lines"]) == (0, False, 1_234_567)

    checked = CliRunner().invoke(main, [*command, "--json", "--check"])
    assert (checked.exit_code, checked.stdout) == (3, result.stdout)
    assert "not running" in checked.stderr


def test_a_running_daemon_passes_the_check(command, state_dir):
    with holding(state_dir):
        result = CliRunner().invoke(main, [*command, "--check"])
    assert (result.exit_code, result.stderr) == (0, "")
    assert "131 of 288" in result.stdout


def test_with_no_state_it_says_how_to_start(command):
    result = CliRunner().invoke(main, [*command, "--json"])
    assert (result.exit_code, result.stdout) == (1, "")
    assert "botguard run" in result.stderr


@pytest.mark.parametrize("options", [["--watch"], ["--watch", "--json"]])
def test_the_live_view_is_for_terminals(command, state_dir, options):
    assert CliRunner().invoke(main, [*command, *options]).exit_code == 2


def test_the_live_view_follows_the_state_and_gives_the_terminal_back(command, state_dir):
    def read_until(text):
        seen = b""
        while text not in seen:
            assert select.select([ours], [], [], 20)[0], seen
            seen += os.read(ours, 65536)

    ours, theirs = pty.openpty()
    program = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from botguard.cli import main, status; status.WATCH_SECONDS = 0.05; main.main()"
    )
    terminal = os.environ | {"TERM": "xterm", "COLUMNS": "80", "LINES": "24"}
    child = subprocess.Popen(
        [sys.executable, "-c", program, *command, "--watch"], stdout=theirs, env=terminal
    )
    try:
        read_until(b"1,234,567 lines")
        save(state_dir, draining(time.time(), lines=7_654_321))
        read_until(b"7,654,321 lines")
        child.send_signal(signal.SIGINT)
        read_until(b"\x1b[?1049l")
        assert child.wait(20) == 0
    finally:
        child.kill()
        os.close(ours)
        os.close(theirs)
