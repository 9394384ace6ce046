"""A host that the first release set up keeps its rules through an upgrade."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import RemoteDisconnected
from pathlib import Path
from threading import Event
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from botguard.cli.main import main
from botguard.nginx import files, oneshot
from botguard.nginx.handover import read_result
from tests.support.log_lines import CLAUDE, GOOGLE

FIXTURES = Path(__file__).parent / "fixtures"
WRITTEN = 1_790_000_000
ANSWERS = (
    (200, {}),
    (403, {"address": "203.0.113.7"}),
    (403, {"address": "2001:db8:7:1::1"}),
    (403, {"agent": 'Odd"Bot/1.0'}),
    (403, {"agent": "Bytespider"}),
    (200, {"agent": "Bytespider", "address": "192.0.2.1"}),
    (403, {"agent": 'Odd"Bot/1.0', "address": "10.0.0.5"}),
    (200, {"agent": GOOGLE, "address": "66.249.66.1"}),
    (429, {"target": "/shop/?filter_size=1"}),
)
THROTTLED = (CLAUDE, GOOGLE, "Mozilla/5.0 (compatible; SEOkicks)")


@pytest.fixture(params=["host-1", "host-1-own-limit"])
def released(request, host, monkeypatch):
    nginx, fixture = host.nginx, FIXTURES / request.param
    user = nginx.config.read_text().partition("daemon off;")[0]
    for source in filter(Path.is_file, fixture.rglob("*")):
        target = nginx.folder / source.relative_to(fixture)
        target.parent.mkdir(parents=True, exist_ok=True)
        text = source.read_text().replace("/srv/host", str(nginx.folder))
        target.write_text(user * (target == nginx.config) + text.replace("18080", str(nginx.port)))
    host.config, host.units = nginx.folder / "botguard.toml", nginx.folder / "units"
    host.has_own_limit = request.param.endswith("own-limit")
    monkeypatch.setattr(oneshot, "time", SimpleNamespace(time=lambda: WRITTEN + 60))
    nginx.start()
    return host


def run_the_released_unit(host):
    command = re.search(r"ExecStart=\S+ (.*)", (host.units / "botguard-apply.service").read_text())
    arguments = command[1].replace("/run/botguard-apply", str(host.folder)).split()
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 0, result.output
    return read_result(host.nginx.folder / "state")


def check_rules(nginx):
    assert [nginx.get(**request).status for _, request in ANSWERS] == [a for a, _ in ANSWERS]


def is_throttled(nginx, agent):
    return [nginx.get(f"/{n}", agent=agent).status for n in range(20)].count(429) >= 15


@contextmanager
def rules_checked_throughout(nginx):
    def keep_checking():
        while not done.is_set():
            # nginx closes a connection that a reload finds idle, whoever asked for the reload.
            with suppress(RemoteDisconnected, ConnectionResetError):
                check_rules(nginx)

    done = Event()
    with ThreadPoolExecutor() as pool:
        checking = pool.submit(keep_checking)
        try:
            yield
        finally:
            done.set()
    checking.result()
    check_rules(nginx)


def test_the_rules_hold_at_every_step_before_setup_is_run_again(released, monkeypatch):
    nginx, replace, tests = released.nginx, files.replace_keeping_old, []

    def replace_and_test(path, content):
        replace(path, content)
        tests.append(nginx.test().returncode)

    monkeypatch.setattr(files, "replace_keeping_old", replace_and_test)
    config, workers = nginx.config.read_bytes(), nginx.workers()
    assert all(is_throttled(nginx, agent) for agent in THROTTLED)
    with rules_checked_throughout(nginx):
        applied = run_the_released_unit(released)

    assert (applied.error, applied.live, applied.shedding) == ("", True, released.has_own_limit)
    assert tests == [0, 0]  # the rules file beside the released server file, and then both new
    assert nginx.workers().isdisjoint(workers)
    assert nginx.config.read_bytes() == config
    assert all(is_throttled(nginx, agent) for agent in THROTTLED)


def test_setup_then_makes_rates_exact_and_uninstall_leaves_nothing(released):
    nginx = released.nginx
    run_the_released_unit(released)
    with rules_checked_throughout(nginx):
        released.setup(test_alert=False)
    unit = released.units / "botguard-apply.service"
    unit.write_text(unit.read_text().replace(" -P -m botguard", ""))
    assert not run_the_released_unit(released).shedding
    assert nginx.statuses(4, agent=CLAUDE)[:3] == [200] * 3
    assert nginx.get(agent=CLAUDE).status == 429

    released.uninstall()
    assert "botguard" not in nginx.config.read_text()
    assert not (nginx.folder / "snippets").exists()
    assert not (nginx.folder / "conf.d").exists()
