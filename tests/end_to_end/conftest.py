import signal

import pytest

from tests.support.daemon import Running
from tests.support.nginx import Nginx


@pytest.fixture
def nginx(tmp_path):
    with Nginx(tmp_path / "nginx") as nginx:
        yield nginx


@pytest.fixture
def install(tmp_path):
    """Configures a guard, not yet started. With `on`, it follows that nginx and enforces there."""
    guards = []

    def install(on=None, folder=None, **sections):
        if on:
            logs = {"paths": [str(on.access_log)]}
            sections = {"mode": "enforce", "logs": logs, "nginx": on.section} | sections
        guards.append(Running(folder or tmp_path / "guard", **sections))
        return guards[-1]

    yield install
    for guard in guards:
        guard.stop(signal.SIGKILL)
    assert not [guard.journal for guard in guards if "Traceback" in guard.journal]
