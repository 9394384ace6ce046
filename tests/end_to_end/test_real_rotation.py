"""Real nginx and real logrotate, under a daemon that is killed as it reads."""

import random
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from tests.support.nginx import wait_until


@pytest.fixture
def rotate(nginx):
    program = shutil.which("logrotate") or pytest.skip("needs logrotate: apt-get install logrotate")

    def rotate(*directives):
        config = nginx.folder / "logrotate.conf"
        config.write_text("\n".join([f"{nginx.access_log} {{", "rotate 20", *directives, "}\n"]))
        config.chmod(0o644)
        subprocess.run([program, "-f", "-s", nginx.folder / "logrotate.state", config], check=True)

    return rotate


def test_every_line_is_counted_once_across_logrotate_and_kills(install, nginx, rotate):
    guard = install(on=nginx, mode="observe").start()
    chance, enough = random.Random(7), Event()
    reopen = ("postrotate", f"kill -USR1 {nginx.process.pid}", "endscript")
    sent = []

    def visit():
        while not enough.wait(0.002):
            sent.append(nginx.get(f"/{len(sent)}").status)

    def after_some_traffic():
        goal = len(sent) + chance.randrange(5, 60)
        wait_until(lambda: len(sent) > goal)

    with ThreadPoolExecutor() as pool:
        visitor = pool.submit(visit)
        try:
            for rotations_while_dead in (0, 1, 3):
                after_some_traffic()
                rotate("compress", "delaycompress", "create", *reopen)  # as Debian does
                after_some_traffic()
                guard.stop(signal.SIGKILL)
                for _ in range(rotations_while_dead):
                    after_some_traffic()
                    rotate("compress", "delaycompress", "create", *reopen)
                guard.start()
        finally:
            enough.set()
    visitor.result()

    nginx.statuses(30)
    rotate("copytruncate", "compress")
    nginx.statuses(30)

    wait_until(lambda: guard.status()["lines"] >= len(sent) + 60, seconds=6)
    assert guard.stop() == 0
    assert (guard.status()["lines"], guard.status()["unparsed"]) == (len(sent) + 60, 0)
    assert guard.journal.count("missing") == guard.journal.count("by copytruncate") <= 1
