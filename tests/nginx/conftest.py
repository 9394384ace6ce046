from contextlib import ExitStack

import pytest

from tests.support.nginx import Nginx


@pytest.fixture
def start(tmp_path):
    """Starts an nginx with the given additions to its configuration."""
    with ExitStack() as running:
        yield lambda name="nginx", **parts: running.enter_context(Nginx(tmp_path / name, **parts))


@pytest.fixture
def nginx(start):
    return start()
