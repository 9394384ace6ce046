import logging

import pytest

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
