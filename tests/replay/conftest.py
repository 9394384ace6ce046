import pytest

from botguard.discovery.search import search
from botguard.settings.nginx import Nginx
from botguard.store.reader import read_status


@pytest.fixture(autouse=True)
def state_dir(tmp_path, monkeypatch):
    """In place of this machine's nginx and daemon."""
    absent, state_dir = Nginx(config=tmp_path / "nginx.conf"), tmp_path / "state"
    monkeypatch.setattr("botguard.cli.replay.search", lambda given: search(absent))
    monkeypatch.setattr("botguard.cli.host_model.read_status", lambda given: read_status(state_dir))
    return state_dir
