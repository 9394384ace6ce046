"""`botguard run` as systemd and an operator meet it."""

import os
import signal
import socket
import sqlite3
import time
from contextlib import closing

from tests.support.daemon import log_lines
from tests.support.faults import without_privilege
from tests.support.nginx import wait_until


def test_it_notifies_systemd_refuses_a_twin_and_saves_on_sigterm(install):
    guard = install()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0botguard-test-{os.getpid()}")
        systemd.settimeout(10)
        address = f"@botguard-test-{os.getpid()}"
        guard.start(os.environ | {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "2000000"})
        heard = [systemd.recv(999) for _ in range(4)]
    assert (heard[0], heard.count(b"WATCHDOG=1")) == (b"READY=1", 2)
    assert "Observing" in guard.journal
    assert f"Following {guard.log}" in guard.journal

    guard.append(log_lines(time.time(), 5))
    twin = guard.cli("run")
    assert (twin.returncode, "already running" in twin.stderr) == (1, True)

    assert guard.status()["running"]
    assert guard.stop() == 0
    assert (guard.status()["running"], guard.status()["lines"]) == (False, 5)


def test_sighup_keeps_the_old_settings_if_the_new_are_bad(install):
    guard = install().start()
    guard.configure(limits={"crawler_pages_per_huor": 5})
    guard.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "crawler_pages_per_hour" in guard.journal)
    assert guard.status()["problems"]
    assert guard.cli("run").returncode == 78

    guard.configure(limits={"crawler_pages_per_hour": 5})
    guard.append(log_lines(time.time(), 10))
    guard.process.send_signal(signal.SIGHUP)
    wait_until(lambda: guard.rules() and not guard.status()["problems"])


def test_an_unreadable_log_is_one_message_and_loses_no_line(install):
    guard = install(prefix=without_privilege())
    guard.append(log_lines(time.time(), 5))
    guard.log.chmod(0)
    guard.start()
    wait_until(lambda: guard.status()["problems"])
    guard.log.chmod(0o644)
    wait_until(lambda: guard.status()["lines"] == 5)
    assert guard.journal.count("Permission denied") == 1


def test_with_no_log_it_says_so_and_state_from_a_newer_version_is_refused(install, tmp_path):
    guard = install(logs={"paths": [f"{tmp_path}/nowhere/*.log"]}).start()
    assert "Nothing matches" in guard.journal
    guard.stop()
    with closing(sqlite3.connect(guard.state_dir / "state.db")) as database:
        database.execute("PRAGMA user_version = 99")
    refused = guard.cli("run")
    assert (refused.returncode, "newer botguard" in refused.stderr) == (1, True)
