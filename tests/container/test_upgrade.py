"""install.sh over each release, with its units, daemon and rules at work."""

import json
import subprocess

import pytest

from tests.container.machine import CHECKOUT, Machine, download_wheels
from tests.container.test_systemd import (
    BACKEND,
    CLAUDE,
    CONFIG,
    FRONT_PAGE,
    OFFLINE,
    OWN_LOG,
    counts_new_lines,
    fingerprint,
    is_throttled,
    status,
    statuses,
    unit,
)
from tests.support.nginx import wait_until

pytestmark = pytest.mark.container

FIRST, SECOND = "1879cea", "865dc05"
UPGRADE = "/root/botguard/deploy/install.sh"
DATA = ("/etc/botguard", "/var/log/nginx", "/opt/botguard", "/usr/local/bin")
# A release that takes the state to a format of its own, and then fails in one way or another.
MIGRATING = """
import os, pathlib, sqlite3, time

def migrate():
    state = pathlib.Path("/var/lib/botguard")
    for name, table in (("state.db", "records"), ("history.db", "totals")):
        database = sqlite3.connect(state / name)
        database.executescript(f"DELETE FROM {table}; PRAGMA user_version = 99")
    (state / "of-the-new-release").touch()
"""
FAILURES = {
    "at its start": ("daemon/service.py", "migrate(); os._exit(1)"),
    "soon after its start": (
        "daemon/service.py",
        "import threading; threading.Timer(5, lambda: (migrate(), os._exit(1))).start()",
    ),
    "in root's step": (
        "cli/apply.py",
        "migrate(); open('/etc/nginx/snippets/botguard.conf', 'a').write('return 500;');"
        "pathlib.Path('/var/lib/botguard/rules.json').write_text('{\"version\": 99}');"
        "open('/etc/nginx/snippets/botguard-limits.conf', 'a'); os._exit(1)",
    ),
}
PROBE = """\
while [ ! -e /root/stop ]; do
    for address in 192.0.2.7 198.51.100.20; do
        echo $address $(curl -s -o /dev/null -w '%{http_code}' --retry 2 --retry-all-errors \\
            -A Mozilla/5.0 -H "X-Forwarded-For: $address" http://127.0.0.1/index.nginx-debian.html)
    done
    sleep 0.2
done > /root/probed
"""


@pytest.fixture
def machine(tmp_path, release):
    source = subprocess.run(["git", "-C", CHECKOUT, "archive", release], capture_output=True)
    if source.returncode:
        pytest.skip("needs a clone with the project's history")
    machine = Machine(tmp_path / "root")
    (released := machine.path("/root/released")).mkdir()
    subprocess.run(["tar", "x", "-C", released], input=source.stdout, check=True)
    download_wheels(released, machine.root)  # it has dependencies of its own
    machine.write(CONFIG, OFFLINE)
    realip = "set_real_ip_from 127.0.0.1;\nreal_ip_header X-Forwarded-For;\n"
    machine.write("/etc/nginx/conf.d/realip.conf", realip)
    machine.write("/root/probe", PROBE)
    machine.write("/etc/systemd/system/backend.service", BACKEND)
    site = machine.path("/etc/nginx/sites-available/default")
    site.write_text(site.read_text().replace("server_name _;", f"server_name _;\n\t{FRONT_PAGE}"))
    try:
        machine.boot()
        machine.run("systemctl enable --now backend")
        yield machine
    finally:
        machine.shut_down()


def guarding(machine):
    machine.run("""
        /root/released/deploy/install.sh
        botguard setup --yes; botguard block 192.0.2.7
    """)
    statuses(machine, 40, CLAUDE, "203.0.$n.9")
    wait_until(lambda: is_throttled(machine) and statuses(machine, address="192.0.2.7") == ["403"])


def recorded(machine):
    history = json.loads(machine.run("botguard history --json"))
    return history["requests"], {(rule["source"], rule["created"]) for rule in history["rules"]}


@pytest.mark.parametrize("release", [SECOND])
def test_after_a_failed_upgrade_the_old_release_runs_with_its_data_whole(machine):
    def files():
        listing = f"find {' '.join(DATA)} -maxdepth 1 -printf '%p %m %u %l\\n' | sort"
        return fingerprint(machine), machine.run(f"{listing}; cat {CONFIG}")

    def holding_log_text():
        kept = machine.path("/opt/botguard").glob("*/saved*/**/state.db*")
        states = (*kept, *machine.path("/var/lib/botguard").glob("state.db*"))
        return [path for path in states if b"GET / HTTP/1.1" in path.read_bytes()]

    guarding(machine)
    wait_until(lambda: len(recorded(machine)[1]) == 2)
    before, (_, rules) = files(), recorded(machine)
    machine.run("systemd-run --unit probe sh /root/probe")

    for when, (module, failure) in FAILURES.items():
        path = machine.path(f"/root/botguard/botguard/{module}")
        sound, requests = path.read_text(), recorded(machine)[0]
        path.write_text(f"{sound}{MIGRATING}{failure}\n")
        result = machine.attempt(UPGRADE)
        path.write_text(sound)

        assert (result.returncode, "the old one is back" in result.stdout) == (1, True), (
            result.stdout
        )
        assert files() == before, when
        assert not machine.path("/var/lib/botguard/of-the-new-release").exists()
        assert counts_new_lines(machine)
        assert recorded(machine)[0] > requests
        assert recorded(machine)[1] == rules
        assert is_throttled(machine)
        assert (status(machine)["problems"], when) == ([], when)

    daemon = unit(machine, "botguard", "MainPID")
    settings = machine.path(CONFIG).read_text()
    machine.write(CONFIG, f"{settings}[crawlers]\ntreat = {{ NoSuchBot = 'block' }}\n")
    assert "NoSuchBot" in machine.attempt(UPGRADE).stdout
    assert unit(machine, "botguard", "MainPID") == daemon
    machine.write(CONFIG, settings)

    assert holding_log_text()
    machine.run(f"{UPGRADE}; touch /root/stop")
    assert not holding_log_text()
    assert recorded(machine)[1] == rules
    probed = set(machine.path("/root/probed").read_text().splitlines())
    assert probed == {"192.0.2.7 403", "198.51.100.20 200"}


@pytest.mark.parametrize("release", [FIRST])
def test_rules_stay_in_force_through_an_upgrade(machine):
    untouched = fingerprint(machine)
    guarding(machine)
    lines = status(machine)["lines"]

    machine.run(f"systemd-run --unit probe sh /root/probe; {UPGRADE}")
    assert status(machine)["lines"] >= lines
    machine.run("botguard block 192.0.2.8")
    wait_until(lambda: statuses(machine, address="192.0.2.8") == ["403"], 60)
    machine.run("botguard setup --yes")
    machine.run("touch /root/stop")
    probed = set(machine.path("/root/probed").read_text().splitlines())
    assert probed == {"192.0.2.7 403", "198.51.100.20 200"}
    assert is_throttled(machine)
    assert json.loads(machine.path("/var/lib/botguard/rules.json").read_text())["version"] > 1
    assert counts_new_lines(machine)
    assert "ClaudeBot" in machine.path(OWN_LOG).read_text()
    assert status(machine)["problems"] == []
    machine.run("botguard doctor")
    history = json.loads(machine.run("botguard history --json"))
    assert {rule["source"] for rule in history["rules"]} == {"ClaudeBot", "192.0.2.7", "192.0.2.8"}

    machine.run("botguard uninstall --yes --purge")
    assert fingerprint(machine) == untouched
