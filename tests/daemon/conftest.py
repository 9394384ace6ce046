import json
import logging
import time

import pytest
from click.testing import CliRunner

from botguard.cli.main import main
from botguard.settings.example import toml_value
from tests.support.channels import FakePushover, FakeSlack
from tests.support.daemon import Stepped


@pytest.fixture
def start(tmp_path, caplog):
    """Starts a stepped daemon, and fails the test if it had to survive a fault of its own."""
    caplog.set_level(logging.INFO, "botguard")
    guards = []

    def start(**options):
        guards.append(Stepped(tmp_path / f"guard{len(guards)}", **options))
        return guards[-1].start()

    yield start
    for guard in guards:
        guard.kill()
    assert not [entry.exc_text for entry in caplog.get_records("call") if entry.exc_info]


@pytest.fixture
def slack():
    with FakeSlack() as slack:
        yield slack


@pytest.fixture
def pushover():
    with FakePushover() as pushover:
        yield pushover


@pytest.fixture
def ask(monkeypatch):
    """Runs a command at the guard's own time."""

    def ask(guard, *arguments, status=0):
        config = guard.log.with_name("botguard.toml")
        config.write_text("".join(f"{k} = {toml_value(v)}\n" for k, v in guard.sections.items()))
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", guard.clock.wall)
            result = CliRunner().invoke(main, [*arguments, "--config", str(config)])
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.output

    return ask


@pytest.fixture
def history(ask):
    return lambda guard, *options: ask(guard, "history", "--json", *options)
