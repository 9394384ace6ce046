"""A t4g.micro on loopback: nginx, php-fpm and the enforcing daemon, with CloudWatch stood in."""

import getpass
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from glob import glob
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from unittest.mock import patch

from benchmarks.closed_loop.scaled import FastClock, host_cpu_seconds
from botguard.engine.earlier import learn_usual
from botguard.engine.state.sections import EngineState
from botguard.model.instances import INSTANCE_TYPES
from botguard.model.text import DAY, HOUR, MINUTE
from botguard.replay.host import PERIOD, balance_after
from botguard.settings.schema import Settings
from botguard.store.store import Store
from tests.support.aws import FakeAws
from tests.support.daemon import Running
from tests.support.nginx import Nginx, wait_until
from tests.support.people import site
from tests.support.traffic import START, directory

PAGE_SECONDS = 0.06
INSTANCE = INSTANCE_TYPES["t4g.micro"]
EARNED, CAP = INSTANCE.earned_per_hour, INSTANCE.max_balance
_QUIET_SPENDING = 5  # credits an hour: about what a visitor a second costs, with the guard
TITLE = "The site"
ASSETS = ("/theme/style.css", "/theme/site.js", "/theme/header.svg")

_PAGE = f"""<?php
function cpu() {{
    $used = getrusage();
    return $used['ru_utime.tv_sec'] + $used['ru_stime.tv_sec']
        + ($used['ru_utime.tv_usec'] + $used['ru_stime.tv_usec']) / 1e6;
}}
$until = cpu() + $_SERVER['WORK'];
while (cpu() < $until);
?><!doctype html><title>{TITLE}</title><link rel="icon" href="data:,">
<link rel="stylesheet" href="{ASSETS[0]}"><script src="{ASSETS[1]}"></script>
<img src="{ASSETS[2]}"><p>Welcome
"""


class Host:
    def __init__(self, nginx: Nginx, guard: Running, php: int, clock: FastClock) -> None:
        self.nginx, self.guard, self.clock, self._php = nginx, guard, clock, php

    def credits_spent(self) -> float:
        others = (process.pid for process in (self.nginx.process, self.guard.process) if process)
        return host_cpu_seconds(self._php, others, self.clock.speed) / MINUTE


@contextmanager
def running_host(speed: float, balance: float, **sections) -> Iterator[Host]:
    """It has had a quiet day, which left it with `balance`. `sections` are more settings."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        php = stack.enter_context(_php_fpm(folder))
        nginx = stack.enter_context(_fast_nginx(folder, speed))
        aws = stack.enter_context(FakeAws())
        guard = Running(
            folder / "guard",
            mode="enforce",
            logs={"own": str(nginx.access_log.with_name("botguard.requests"))},
            nginx=nginx.section,
            aws=aws.settings | {"credit_mode": "standard"},
            **{"limits": {}} | sections,
        )
        host = Host(nginx, guard, php, _clock_of(nginx, speed))
        arguments = map(str, (*host.clock, php, nginx.process.pid))
        guard.command = [sys.executable, "-m", "benchmarks.closed_loop.guard", *arguments]
        _learn_yesterday(guard)
        latest = host.clock.wall() // PERIOD * PERIOD - PERIOD
        gained = (EARNED - _QUIET_SPENDING) / HOUR
        aws.put_balance(
            (latest - ago, balance - gained * ago) for ago in range(0, 3 * HOUR, PERIOD)
        )
        stack.callback(guard.stop)
        guard.start()
        wait_until(lambda: "GetMetricStatistics" in aws.calls, 60)
        stack.enter_context(_publishing(host, aws, balance))
        yield host


def _learn_yesterday(guard: Running) -> None:
    """As a first start would from the rotated logs, had it the time and an idle core."""
    shift = time.time() - DAY - START
    requests = sorted(
        (request._replace(time=at + shift) for at, request, _ in site(seed=1, hours=23).entries),
        key=lambda request: request.time,
    )
    settings, state = Settings.model_validate(guard.sections), EngineState()
    state.add_earlier_traffic(learn_usual(requests, settings, directory(), EARNED / PAGE_SECONDS))
    guard.state_dir.mkdir()
    with closing(Store(guard.state_dir)) as store:
        store.update("records", state.take_changes(time.time(), everything=True))
        store.commit()


@contextmanager
def _php_fpm(folder: Path) -> Iterator[int]:
    binary = _installed("/usr/sbin/php-fpm*", "php-fpm")
    (folder / "page.php").write_text(_PAGE)
    (folder / "php.conf").write_text(
        f"[global]\nerror_log = {folder}/php.log\n[www]\nuser = {getpass.getuser()}\n"
        f"listen = {folder}/php.sock\npm = static\npm.max_children = 2\n"
    )
    with subprocess.Popen([binary, "-n", "-F", "-R", "-y", folder / "php.conf"]) as process:
        try:
            wait_until((folder / "php.sock").exists)
            yield process.pid
        finally:
            process.terminate()


@contextmanager
def _fast_nginx(folder: Path, speed: float) -> Iterator[Nginx]:
    """libfaketime speeds up its log's times, its rate limits and its passes alike."""
    nginx = Nginx(
        folder / "nginx",
        # A busy machine's pauses are that many times as long on the fast clock.
        http="client_header_timeout 1h; fastcgi_read_timeout 1h; fastcgi_connect_timeout 1h;",
        server="""
            server_name blog.example;
            location /theme/ { types { text/css css; text/javascript js; } expires 1d; }
            location = /clock { access_log off; return 200 $msec; }""",
        location=f"""
            fastcgi_pass unix:{folder}/php.sock;
            fastcgi_param SCRIPT_FILENAME {folder}/page.php;
            fastcgi_param REQUEST_METHOD $request_method;
            fastcgi_param WORK {PAGE_SECONDS / speed};""",
    )
    (nginx.root / "theme").mkdir()
    for asset in ASSETS:
        (nginx.root / asset[1:]).write_text("/**/\n" * 400)
    nginx.apply()
    library = _installed("/usr/lib/*/faketime/libfaketime.so.1", "faketime")
    try:
        with patch.dict(os.environ, LD_PRELOAD=library, FAKETIME=f"+0 x{speed}"):
            nginx.start()
        yield nginx
    finally:
        nginx.stop()


def _installed(pattern: str, package: str) -> str:
    return max(glob(pattern), default="") or sys.exit(f"needs {package}: apt-get install {package}")


def _clock_of(nginx: Nginx, speed: float) -> FastClock:
    """The quickest of several answers says best when nginx's clock left the real one."""
    epochs = []
    for _ in range(50):
        told = float(nginx.get("/clock").body)
        epochs.append((speed * time.time() - told) / (speed - 1))
    return FastClock(min(epochs), speed)


@contextmanager
def _publishing(host: Host, aws: FakeAws, balance: float) -> Iterator[None]:
    """Gives CloudWatch the balance that the measured CPU time leaves, every period."""
    clock, done = host.clock, Event()
    began, spent = clock.wall(), host.credits_spent()

    def publish() -> None:
        while not done.wait(-clock.wall() % PERIOD / clock.speed):
            now = clock.wall()
            work = (host.credits_spent() - spent) * MINUTE
            left = balance_after(INSTANCE, balance, now - began, work)
            # A point bears the time at which its period began.
            aws.put_balance([((round(now / PERIOD) - 1) * PERIOD, left)])

    thread = Thread(target=publish)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
