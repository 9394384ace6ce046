import subprocess
import sys

from botguard.store.history.writer import HistoryWriter, Present

_START = """
import sys
import botguard.cli.main, botguard.daemon.service
from botguard.settings.schema import Settings
Settings()
print(*sys.modules)
"""


def test_the_daemon_starts_without_the_libraries_that_it_does_not_need():
    loaded = set(subprocess.check_output([sys.executable, "-c", _START], text=True).split())
    assert "botguard.engine.engine" in loaded
    assert not loaded & {"ssl", "rich", "jinja2", "botocore", "dns"}


def test_the_history_is_read_without_checking_the_settings(tmp_path):
    HistoryWriter(tmp_path).write([], Present(3600, 100, [], []))
    (config := tmp_path / "c.toml").write_text(f'state_dir = "{tmp_path}"\nmode = "enforec"')
    command = [sys.executable, "-X", "importtime", "-m", "botguard", "history", "--config", config]
    result = subprocess.run(command, text=True, capture_output=True, check=True)
    loaded = set(result.stderr.split())
    assert "sqlite3" in loaded
    assert not loaded & {"pydantic", "psutil", "jinja2"}
