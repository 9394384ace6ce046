"""Every wait lasts as long as the work goes on, and no longer."""

import os
import signal
import socket
import sys
import threading
import time
from contextlib import contextmanager, suppress

import psutil
import pytest
from click.testing import CliRunner

from botguard.cli.main import main
from botguard.model.errors import BotguardError
from botguard.nginx import files, oneshot, progress
from botguard.nginx.handover import BUSY_FILE
from tests.support.nginx import Nginx, rule, wait_until

BAD = "203.0.113.7"
STALL = 0.5


@pytest.fixture(autouse=True)
def short_patience(monkeypatch):
    monkeypatch.setattr(progress, "STALL_SECONDS", STALL)


@contextmanager
def starved(processes, share=0.25):
    """Lets them run for only that share of the time."""
    done = threading.Event()

    def signal_each(chosen, number):
        for process in chosen:
            with suppress(psutil.Error):
                process.send_signal(number)

    def throttle():
        while not done.wait(0.08 * share):
            signal_each(chosen := processes(), signal.SIGSTOP)
            done.wait(0.08 * (1 - share))
            signal_each(chosen, signal.SIGCONT)

    (thread := threading.Thread(target=throttle)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def script(folder, text):
    (path := folder / "script").write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def taking_cpu(seconds, folder):
    """Configuration that nginx needs at least so long to read, on this machine."""
    count = 1000
    while True:
        regexes = "".join(f'"~^/(a|b|c){{400}}/{n}" 1;' for n in range(count))
        trial = Nginx(folder, http=(text := f"map $uri $costly {{ {regexes} }}"))
        trial.config.write_text(trial.config.read_text().replace("include ", "# "))
        before = sum(os.times()[2:4])
        assert trial.test().returncode == 0
        if (used := sum(os.times()[2:4]) - before) >= seconds:
            return text
        count = int(count * 1.2 * seconds / max(used, 0.02))


def test_a_rule_lands_though_the_test_and_the_reload_each_outlast_the_patience(start, tmp_path):
    nginx = start(http=taking_cpu(STALL, tmp_path / "trial"))
    wrapper = script(tmp_path, f'{nginx.binary} "$@"; exit $?')
    with starved(lambda: psutil.Process().children(recursive=True)):
        began = time.monotonic()
        nginx.apply(rule("client", BAD), nginx=nginx.section | {"binary": wrapper})
        assert time.monotonic() - began > 4 * STALL
    assert nginx.get(address=BAD).status == 403


@pytest.mark.parametrize(
    "stuck",
    ["while :; do :; done", f"exec {sys.executable} -Sc 'import time\nwhile 1: time.sleep(.1)'"],
    ids=["spinning", "waking now and then"],
)
def test_a_test_that_will_never_end_is_ended(nginx, tmp_path, monkeypatch, stuck):
    monkeypatch.setattr(progress, "MAX_CPU_SECONDS", 0.2)
    section = nginx.section | {"binary": script(tmp_path, stuck)}
    assert "did not finish" in nginx.try_apply(rule("client", BAD), nginx=section).error
    assert [child.pid for child in psutil.Process().children()] == [nginx.process.pid]


@pytest.mark.parametrize("working", [True, False], ids=["working", "hung"])
def test_an_applier_waits_for_another_only_while_that_one_works(tmp_path, working):
    held, finished = threading.Event(), threading.Event()

    def hold():
        with files.locked(tmp_path / "rules"):
            held.set()
            for _ in range(30):
                finished.wait(STALL / 10 if working else None)

    (holder := threading.Thread(target=hold)).start()
    held.wait()
    try:
        with files.locked(tmp_path / "rules"):
            outcome = "had its turn"
    except BotguardError as error:
        outcome = str(error)
    finished.set()
    holder.join()
    assert ("had its turn" if working else "stopped making progress") in outcome


def test_a_slow_oneshot_tells_systemd_and_the_daemon(nginx, tmp_path, monkeypatch):
    busy, apply_rules = tmp_path / BUSY_FILE, oneshot.apply_rules
    config = tmp_path / "botguard.toml"
    config.write_text(f'state_dir = "{tmp_path}"\n{nginx.toml}')
    monkeypatch.setattr(
        oneshot, "apply_rules", lambda *given: wait_until(busy.exists) and apply_rules(*given)
    )
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(name := f"\0botguard-test-{os.getpid()}")
        environment = {"NOTIFY_SOCKET": f"@{name[1:]}"}
        assert (
            CliRunner().invoke(main, ["apply", "--config", config], env=environment).exit_code == 0
        )
        assert systemd.recv(100, socket.MSG_DONTWAIT).startswith(b"EXTEND_TIMEOUT_USEC=")
    assert not busy.exists()
