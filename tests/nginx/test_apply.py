"""Finding the right nginx, reloading it only when needed, and saying what went wrong."""

import os
import signal
import socket
import subprocess
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from botguard.model.events import Applied
from botguard.nginx import program, progress
from botguard.nginx.instance import Instance
from tests.support.nginx import Nginx, rule, wait_until

BAD = "203.0.113.7"


def snapshot(nginx):
    folders = (nginx.rules_file.parent, nginx.server_file.parent)
    files = [path for folder in folders for path in folder.iterdir()]
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def edit(nginx, old, new):
    assert old in nginx.config.read_text()
    nginx.config.write_text(nginx.config.read_text().replace(old, new))


def test_a_stopped_nginx_gets_its_files_and_is_not_started(tmp_path):
    nginx = Nginx(tmp_path)
    nginx.pid_file.write_text(f"{os.getpid()}\n")  # stale, and now another program's
    assert nginx.apply(rule("client", BAD)) == Applied(live=False)
    with pytest.raises(ConnectionRefusedError):
        nginx.get()
    with nginx:
        assert nginx.get(address=BAD).status == 403


def test_a_renewed_rule_costs_no_write_test_or_reload(nginx, monkeypatch):
    rules = [rule("client", BAD), rule("swarm", "/a", "challenge"), rule("crawler", "GPTBot")]
    nginx.apply(*rules)
    before = snapshot(nginx), nginx.workers()
    monkeypatch.delattr(program, "_objection")
    renewed = [replace(each, expires=each.expires + 60) for each in reversed(rules)]
    assert nginx.apply(*renewed) == Applied()
    assert (snapshot(nginx), nginx.workers()) == before


def test_only_the_named_nginx_is_reloaded(start):
    first, second = start("first"), start("second", main="worker_processes 3;")
    workers = first.workers()
    second.apply(rule("client", BAD))
    assert second.statuses(10, address=BAD) == [403] * 10
    assert first.workers() == workers


@pytest.mark.parametrize(
    ("pid_line", "arguments"),
    [
        ("pid nginx.pid;", ["-p", ".", "-c", "nginx.conf"]),
        ("", ["-p", "{folder}/", "-c", "{folder}/nginx.conf", "-g", "pid nginx.pid;"]),
    ],
    ids=["relative prefix", "pid given by -g"],
)
def test_a_daemon_with_paths_relative_to_its_prefix(tmp_path, pid_line, arguments):
    nginx = Nginx(tmp_path / "my site")
    edit(nginx, f"pid {nginx.pid_file};", pid_line)
    edit(nginx, "daemon off;", "")
    edit(nginx, f"{nginx.folder}/", "")
    nginx.apply()
    words = [word.format(folder=nginx.folder) for word in arguments]
    subprocess.run([nginx.binary, *words], cwd=nginx.folder, check=True)
    pid = int(wait_until(lambda: nginx.pid_file.exists() and nginx.pid_file.read_text()))
    try:
        assert nginx.get(address=BAD).status == 200
        assert nginx.apply(rule("client", BAD)).live
        assert nginx.get(address=BAD).status == 403
    finally:
        os.kill(pid, signal.SIGTERM)


def test_an_open_connection_does_not_delay_the_answer(nginx):
    with socket.create_connection(("127.0.0.1", nginx.port)) as slow:
        slow.sendall(b"GET / HTTP/1.1\r\n")
        nginx.get()
        nginx.apply(rule("client", BAD))
        assert nginx.get(address=BAD).status == 403


def test_a_configuration_that_was_already_broken_is_left_as_it_is(nginx):
    edit(nginx, "events", "evnets")
    before = snapshot(nginx), nginx.workers()
    applied = nginx.try_apply(rule("client", BAD))
    assert "already broken" in applied.error
    assert f'unknown directive "evnets" in {nginx.config}' in applied.error
    assert (snapshot(nginx), nginx.workers()) == before


def test_a_clash_with_the_site_is_named_and_rolled_back(start):
    nginx = start(http="limit_conn_zone $binary_remote_addr zone=botguard_6:1m;")
    before = snapshot(nginx)
    assert "clash" in nginx.try_apply(rule("client", BAD, "throttle", per_minute=6)).error
    assert snapshot(nginx) == before


def test_a_reload_that_fails_after_a_good_test_is_noticed_and_rolled_back(start):
    nginx = start(http="limit_conn_zone $binary_remote_addr zone=own:1m;")
    edit(nginx, "$binary_remote_addr", "$server_port")  # a running nginx refuses a new key
    assert nginx.test().returncode == 0
    before = snapshot(nginx)
    applied = nginx.try_apply(rule("client", BAD))
    assert "refused to reload" in applied.error
    assert not applied.live
    assert snapshot(nginx) == before
    assert nginx.get(address=BAD).status == 200


def test_a_hung_master_times_out(nginx, monkeypatch):
    monkeypatch.setattr(progress, "STALL_SECONDS", 0.2)
    before = snapshot(nginx)
    nginx.process.send_signal(signal.SIGSTOP)
    try:
        assert "did not reload" in nginx.try_apply(rule("client", BAD)).error
    finally:
        nginx.process.send_signal(signal.SIGCONT)
    assert snapshot(nginx) == before


def test_a_hung_test_times_out(nginx, tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "STALL_SECONDS", 0.2)
    hung = tmp_path / "hung"
    hung.write_text("#!/bin/sh\nexec sleep 60\n")
    hung.chmod(0o755)
    applied = nginx.try_apply(rule("client", BAD), nginx=nginx.section | {"binary": str(hung)})
    assert "did not finish" in applied.error


@pytest.mark.parametrize(("key", "said"), [("binary", "nginx.binary"), ("config", "cannot read")])
def test_a_missing_nginx_is_an_answer_and_not_an_exception(tmp_path, key, said):
    nginx = Nginx(tmp_path)
    assert said in nginx.try_apply(nginx=nginx.section | {key: str(tmp_path / "none")}).error
    assert not nginx.rules_file.exists()


@pytest.mark.parametrize("damage", [b"}", None], ids=["garbled", "deleted"])
def test_damage_to_botguards_own_files_is_mended(nginx, damage):
    nginx.apply(rule("client", BAD))
    for path in (nginx.rules_file, nginx.server_file):
        path.write_bytes(damage) if damage else path.unlink()
    assert not Instance(nginx.settings().nginx).is_live()
    nginx.apply(rule("client", BAD))
    assert nginx.test().returncode == 0
    assert Instance(nginx.settings().nginx).is_live()


def test_rules_that_no_server_includes_are_reported(nginx):
    edit(nginx, f"include {nginx.server_file};", "")
    assert nginx.try_apply().error == ""
    assert "No server block includes" in nginx.try_apply(rule("client", BAD)).error


def test_a_rule_that_only_nginx_refuses_costs_only_itself(nginx):
    # Python takes this escape and PCRE does not. Only a throttle on pages needs the pattern.
    pages = {"assets": [r"\.css\N{DIGIT ONE}$"]}
    rules = [rule("client", f"203.0.113.{n}") for n in range(4)]
    rules.insert(2, rule("crawler", "GPTBot", "throttle", per_minute=1))
    applied = nginx.try_apply(*rules, pages=pages)
    assert applied.live
    assert "Left out: throttle crawler GPTBot: nginx says: " in applied.error
    assert {nginx.get(address=f"203.0.113.{n}").status for n in range(4)} == {403}
    workers = nginx.workers()
    assert nginx.try_apply(*rules, pages=pages) == applied
    assert nginx.workers() == workers


@pytest.mark.parametrize(("main", "most"), [("", 5), ("worker_shutdown_timeout 1h;", 9)])
def test_old_workers_are_bounded_and_few_changes_cut_a_connection(start, main, most):
    with socket.create_server(("127.0.0.1", 0)) as backend, ExitStack() as opened:
        nginx = start(
            main=main, location=f"proxy_pass http://127.0.0.1:{backend.getsockname()[1]};"
        )
        old_workers = []
        for number in range(9):
            client = opened.enter_context(socket.create_connection(("127.0.0.1", nginx.port)))
            client.sendall(b"GET / HTTP/1.0\r\n\r\n")
            opened.enter_context(backend.accept()[0])  # and never answered
            nginx.apply(rule("client", f"198.18.0.{number}"))
            old_workers.append(len(psutil.Process(nginx.process.pid).children()) - 1)
    assert old_workers[:5] == [1, 2, 3, 4, 5]
    assert old_workers[-1] == most


@pytest.mark.parametrize(
    "title",
    [
        "angie: master process v1.4.0 #1 [/usr/sbin/angie -p /srv/a]",
        "angie: master process v1.10.2 (PRO) #12 [angie -p /srv/a]",
        "nginx: master process nginx -p /srv/a",
    ],
)
def test_a_master_is_known_by_its_title(tmp_path, title):
    nginx = Nginx(tmp_path)
    with subprocess.Popen([title], executable="cat", stdin=subprocess.PIPE) as process:
        wait_until(psutil.Process(process.pid).cmdline)
        nginx.pid_file.write_text(str(process.pid))
        assert Instance(nginx.settings().nginx).master.launch == {"-p": "/srv/a"}


def test_a_server_that_calls_itself_angie_is_reloaded(tmp_path):
    nginx, angie = Nginx(tmp_path / "nginx"), tmp_path / "angie"
    angie.write_bytes(Path(nginx.binary).read_bytes().replace(b"nginx: \0", b"angie: \0"))
    angie.chmod(0o755)
    nginx.apply()
    with subprocess.Popen([angie, "-p", nginx.folder, "-c", nginx.config]) as process:
        try:
            wait_until(psutil.Process(process.pid).children)
            assert psutil.Process(process.pid).cmdline()[0].startswith("angie:")
            assert nginx.apply(rule("crawler", "GPTBot")).live
            assert nginx.get(agent="GPTBot/1.2").status == 403
        finally:
            process.terminate()
