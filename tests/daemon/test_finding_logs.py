import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from botguard.cli import run
from botguard.cli.main import main
from botguard.daemon import log_search
from botguard.daemon.log_search import LOOK_SECONDS, PATIENCE_SECONDS
from botguard.settings import load
from botguard.settings.example import toml_value
from tests.support.daemon import CLAUDEBOT, log_lines
from tests.support.nginx import nginx_binary

PIPES = "$msec|$remote_addr|$status|$request|$http_user_agent"
UNSEEN = "Some traffic may go unseen"


@pytest.fixture
def searches(monkeypatch):
    """Runs each in this process, which is quicker."""
    made = []

    def in_child(function, settings, timeout):
        made.append(settings)
        return function(settings)

    monkeypatch.setattr(log_search, "in_child", in_child)
    return made


@pytest.fixture
def nginx(tmp_path):
    (tmp_path / "sites").mkdir()
    (tmp_path / "main.log").touch()
    (tmp_path / "nginx.conf").write_text(
        f"events {{}} http {{ log_format pipes '{PIPES}'; access_log {tmp_path}/main.log;"
        "server {} include sites/*; }"
    )
    ours = {f"{name}_file": str(tmp_path / name) for name in ("server", "deny")}
    ours["rules_file"] = str(tmp_path / "sites/botguard.conf")
    return {"binary": nginx_binary(), "config": str(tmp_path / "nginx.conf"), **ours}


def add_site(folder, log_format=""):
    log = folder / "shop.log"
    (folder / "sites/shop").write_text(f"server {{ access_log {log} {log_format}; }}")
    return log


def followed(guard):
    return sorted(Path(path).name for path in guard.daemon.follower.logs)


def look(guard, seconds=2 * LOOK_SECONDS):
    guard.run(seconds, every=10)


def test_a_site_added_later_is_followed_in_its_own_format(start, nginx, tmp_path):
    guard = start(logs={}, nginx=nginx)
    assert followed(guard) == ["main.log"]
    (tmp_path / "main.log").write_bytes(log_lines(guard.clock.now, 40))
    line = f"{guard.clock.now}.000|203.0.113.7|200|GET /a HTTP/1.1|{CLAUDEBOT}\n"
    log = add_site(tmp_path, "pipes")
    log.touch()
    look(guard)
    assert followed(guard) == ["main.log", "shop.log"]
    assert guard.rules() == []  # the first log's 40 pages were not counted again
    log.write_text(line * 40)
    look(guard)
    assert [source for source, _ in guard.rules()] == ["ClaudeBot"]
    assert not guard.alerts(UNSEEN)


def test_only_a_change_by_the_operator_costs_a_search(start, nginx, tmp_path, searches):
    guard = start(logs={}, nginx=nginx)
    (tmp_path / "sites/botguard.conf").write_text("# a new rule")
    look(guard, 600)
    assert len(searches) == 1


@pytest.mark.usefixtures("searches")
def test_with_named_paths_the_owner_is_told_once(start, nginx, tmp_path):
    guard = start(logs={"paths": str(tmp_path / "main.log")}, nginx=nginx)
    add_site(tmp_path).touch()
    look(guard)
    guard.stop()
    guard.clock.now += 3 * 86400
    look(guard.start())
    (alert,) = guard.alerts(UNSEEN)
    assert f"nginx also writes {tmp_path}/shop.log" in alert.text
    assert followed(guard) == ["main.log"]


@pytest.mark.usefixtures("searches")
def test_logs_of_another_server_bring_no_word_of_this_one(start, nginx):
    guard = start(nginx=nginx)
    look(guard)
    assert not guard.alerts(UNSEEN)


@pytest.mark.usefixtures("searches")
def test_a_half_edited_configuration_loses_no_log(start, nginx, tmp_path):
    add_site(tmp_path).touch()
    guard = start(logs={}, nginx=nginx)
    (tmp_path / "nginx.conf").write_text("http {")
    look(guard)
    guard.stop()
    look(guard.start())
    assert (followed(guard), guard.alerts(UNSEEN)) == (["main.log", "shop.log"], [])
    look(guard, PATIENCE_SECONDS)
    assert "has no end" in guard.alerts(UNSEEN)[0].text


@pytest.mark.usefixtures("searches")
def test_a_log_that_never_comes_into_view_is_named(start, nginx, tmp_path):
    add_site(tmp_path)
    guard = start(logs={}, nginx=nginx)
    look(guard, PATIENCE_SECONDS + 120)
    (alert,) = guard.alerts(UNSEEN)
    assert "shop.log, which botguard cannot find" in alert.text


@pytest.mark.usefixtures("searches")
def test_root_finds_what_the_daemon_may_not_read(start, nginx, tmp_path, monkeypatch):
    add_site(tmp_path).touch()
    read_bytes = Path.read_bytes

    def unprivileged(path):
        if path.name == "shop":
            raise PermissionError(13, "Permission denied")
        return read_bytes(path)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_bytes", unprivileged)
        patch.setattr("botguard.discovery.found.USUAL", str(tmp_path / "usual/*"))
        guard = start(logs={}, nginx=nginx)
    assert followed(guard) == ["main.log"]
    config = tmp_path / "botguard.toml"
    config.write_text("".join(f"{k} = {toml_value(v)}\n" for k, v in guard.sections.items()))
    CliRunner().invoke(main, ["apply", "--config", str(config)], catch_exceptions=False)
    look(guard, PATIENCE_SECONDS + 120)
    assert (followed(guard), guard.alerts(UNSEEN)) == (["main.log", "shop.log"], [])


def test_a_format_with_no_path_refuses_nobody_and_is_named(start, tmp_path):
    log = tmp_path / "bare.log"
    log.touch()
    guard = start(logs={"paths": str(log), "format": "$msec|$remote_addr|$http_user_agent"})
    log.write_text(f"{guard.clock.now}.000|203.0.113.7|{CLAUDEBOT}\n" * 200)
    look(guard)
    assert guard.rules() == []
    assert "has no $request" in guard.alerts(UNSEEN)[0].text


@pytest.mark.parametrize("settings", ['mode = "enforce"\nstate_dir = "{}"', "unreadable {}"])
def test_an_ordinary_user_gets_a_trial_beside_an_installed_guard(tmp_path, monkeypatch, settings):
    installed = tmp_path / "botguard.toml"
    installed.write_text(settings.format(tmp_path))
    for module in (load, run):
        monkeypatch.setattr(module, "DEFAULT_PATH", installed)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    assert run.trial_settings() is None  # for its owner
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    own = load.load_settings(run.trial_settings())
    assert (own.mode, own.state_dir) == ("observe", tmp_path / "home/botguard")
