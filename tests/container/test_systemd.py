"""A host's life with botguard, from install to uninstall. Each test starts where the last ended."""

import json
import re
import time
from contextlib import suppress

import pytest

from tests.container.machine import CHECKOUT, Machine, on_host
from tests.support.nginx import BROWSER, wait_until

pytestmark = pytest.mark.container

CLAUDE = "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; ClaudeBot/1.0)"
CONFIG = "/etc/botguard/botguard.toml"
OFFLINE = """\
[limits]
crawler_pages_per_hour = 30

[aws]
enabled = false

[verify]
enabled = false
"""
SLACK = """\
from http.server import BaseHTTPRequestHandler, HTTPServer

class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        with open("/root/slack.log", "ab") as log:
            log.write(self.rfile.read(int(self.headers["Content-Length"])) + b"\\n")
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"ok")

HTTPServer(("127.0.0.1", 8099), Webhook).serve_forever()
"""
# The daemon watches the CPU for ten minutes before it reads the old logs.
BACKDATE = """\
import json, sqlite3, time

with sqlite3.connect("/var/lib/botguard/state.db") as state:
    (cpu,) = state.execute("SELECT value FROM records WHERE key = 'cpu'").fetchone()
    cpu = json.loads(cpu)
    cpu["watched_since"] = time.time() - 600
    state.execute("UPDATE records SET value = ? WHERE key = 'cpu'", [json.dumps(cpu)])
"""
BACKEND = """\
[Service]
ExecStart=python3 -m http.server --bind 127.0.0.1 --directory /var/www/html 8098

[Install]
WantedBy=multi-user.target
"""
# Only what reaches a backend is a page. The access_log calls for botguard's include beside it.
FRONT_PAGE = (
    "location = / { proxy_pass http://127.0.0.1:8098; access_log /var/log/nginx/access.log; }"
)
OWN_LOG = "/var/log/nginx/botguard.requests"
SETUP = "sudo botguard setup --yes --slack-webhook-file /root/webhook"


def fingerprint(machine):
    listing = "-printf '%p %y %m %u:%g %l\\n' -type f -exec sha256sum {} +"
    return machine.run(f"find /etc/nginx /etc/systemd/system {listing} | sort")


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("container") / "root")
    machine.write(CONFIG, OFFLINE)
    realip = "set_real_ip_from 127.0.0.1;\nreal_ip_header X-Forwarded-For;\n"
    machine.write("/etc/nginx/conf.d/realip.conf", realip)
    machine.write("/root/slack.py", SLACK)
    machine.write("/root/webhook", "http://127.0.0.1:8099/services/T/B/secret\n")
    machine.write("/etc/systemd/system/backend.service", BACKEND)
    site = machine.path("/etc/nginx/sites-available/default")
    site.write_text(site.read_text().replace("server_name _;", f"server_name _;\n\t{FRONT_PAGE}"))
    try:
        machine.boot()
        machine.run("systemctl enable --now backend")
        machine.run("systemd-run --unit slack python3 /root/slack.py")
        machine.untouched = fingerprint(machine)
        yield machine
    finally:
        machine.shut_down()


def statuses(machine, count=1, agent=BROWSER, address="198.51.100.20", target="/"):
    curl = (
        f"curl -s -o /dev/null -w '%{{http_code}} ' -A '{agent}' -H \"X-Forwarded-For: {address}\""
    )
    return machine.run(f"for n in $(seq {count}); do {curl} http://127.0.0.1{target}; done").split()


def status(machine):
    return json.loads(machine.run("botguard status --json"))


def unit(machine, name, key):
    return machine.run(f"systemctl show --value -p {key} {name}")


def is_throttled(machine):
    return "429" in statuses(machine, 5, CLAUDE, "203.0.$n.9")


def slack_has(machine, words):
    return words in machine.path("/root/slack.log").read_text()


def counts_new_lines(machine):
    """Whether five more requests reach the count."""
    before = status(machine)["lines"]
    statuses(machine, 5)
    return wait_until(lambda: status(machine)["lines"] >= before + 5)


def test_install_says_what_it_lacks(machine):
    def complaint(command):
        result = machine.attempt(f"cd /root/botguard; {command}")
        assert result.returncode != 0
        return result.stdout

    assert "with sudo" in complaint("sudo -u www-data sh deploy/install.sh")
    assert "not a wheel or a checkout" in complaint("deploy/install.sh /etc")
    machine.run("mkdir /old; for v in '' .11 .12 .13 .14; do ln -s /bin/false /old/python3$v; done")
    assert "needs Python 3.11 or later" in complaint("PATH=/old:$PATH deploy/install.sh")
    assert "Nothing was changed" in complaint("PIP_FIND_LINKS=/old deploy/install.sh")
    assert machine.run("ls -A /opt/botguard") == ""


def test_install(machine):
    assert "Next: sudo botguard setup" in machine.run("cd /root/botguard; sudo deploy/install.sh")
    assert machine.run("find /opt/botguard ! -type l \\( ! -user root -o -perm /022 \\)") == ""


def test_a_setup_whose_service_does_not_start_is_undone(machine):
    failing = "/run/systemd/system/botguard.service.d/failing.conf"
    machine.run(f"mkdir $(dirname {failing}); printf '[Service]\\nExecStartPre=false' > {failing}")
    result = machine.attempt(f"{SETUP} --no-test-alert")
    machine.run(f"rm {failing}")
    assert result.returncode == 1
    assert "botguard.service did not start" in result.stdout
    assert "Everything was put back" in result.stdout
    assert fingerprint(machine) == machine.untouched
    assert machine.run("ls /etc/botguard; getent passwd botguard || true") == "botguard.toml"


def test_setup_and_a_second_run(machine):
    assert "botguard is guarding this host" in machine.run(f"umask 077; {SETUP}")
    assert slack_has(machine, "test alert")
    daemon = unit(machine, "botguard", "MainPID")
    assert machine.run(f"stat -c %U /proc/{daemon}") == "botguard"
    assert machine.run(SETUP).endswith("Nothing to change.")
    assert machine.run("/root/botguard/deploy/install.sh").endswith("Nothing to change.")
    assert unit(machine, "botguard", "MainPID") == daemon
    assert machine.attempt("sudo -u botguard cat /etc/botguard/secrets/*").returncode == 1


def test_the_units_are_sound_and_the_service_is_confined(machine):
    assert (
        machine.run("systemd-analyze verify botguard.service /etc/systemd/system/botguard-*") == ""
    )
    report = machine.run("systemd-analyze security botguard.service")
    assert float(re.search(r"Overall exposure level for \S+ ([\d.]+)", report)[1]) <= 2.0
    inside = f"nsenter -m -t {unit(machine, 'botguard', 'MainPID')} setpriv --reuid botguard"
    machine.run(f"{inside} cat /proc/stat /proc/net/dev /proc/$(cat /run/nginx.pid)/stat")


def test_a_crawler_is_throttled_through_the_daemon_and_the_oneshot(machine):
    statuses(machine, 40, CLAUDE, "203.0.$n.9")
    wait_until(lambda: is_throttled(machine))
    assert statuses(machine, 5) == ["200"] * 5
    assert statuses(machine, 5, CLAUDE, target="/robots.txt") == ["404"] * 5
    wait_until(lambda: slack_has(machine, "ClaudeBot"))
    assert status(machine)["problems"] == []


def test_its_own_log_is_written_and_is_as_private_as_nginxs(machine):
    assert "ClaudeBot" in machine.path(OWN_LOG).read_text()
    assert machine.run(f"stat -c '%a %G' {OWN_LOG}") == "640 adm"
    assert OWN_LOG in [log["path"] for log in status(machine)["logs"]]


def test_doctor_is_content(machine):
    machine.run("botguard doctor")


def test_a_burst_of_changes_wedges_nothing(machine):
    machine.run("for n in $(seq 300); do touch /var/lib/botguard/apply-requested; sleep 0.01; done")
    machine.run("for n in $(seq 8); do botguard block 192.0.2.$n & done; wait")
    wait_until(lambda: statuses(machine, 8, address="192.0.2.$n") == ["403"] * 8)
    assert unit(machine, "botguard-apply.path", "ActiveState") == "active"


def test_a_reload_with_bad_settings_keeps_the_old_ones(machine):
    good, daemon = machine.path(CONFIG).read_text(), unit(machine, "botguard", "MainPID")
    machine.write(CONFIG, f"nmae = 'blog'\n{good}")
    machine.run("systemctl reload botguard; systemctl start botguard-apply")
    wait_until(lambda: "nmae" in machine.run("journalctl -u botguard.service"))
    assert is_throttled(machine)
    machine.write(CONFIG, f"name = 'blog'\n{good}")
    machine.run("systemctl reload botguard")
    wait_until(lambda: status(machine)["name"] == "blog")
    assert unit(machine, "botguard", "MainPID") == daemon


def test_a_full_disk_leaves_the_old_rules_until_there_is_room(machine):
    machine.run("""
        cd /etc/nginx; cp -a conf.d /srv; mount -t tmpfs -o size=64k full conf.d
        cp -a /srv/conf.d/* conf.d; cat /dev/zero > conf.d/filler || true
    """)
    machine.attempt("botguard block 192.0.2.50")
    wait_until(lambda: slack_has(machine, "No space left"))
    machine.run("nginx -t")
    assert is_throttled(machine)
    # Brings forward the retry that is due in a few minutes.
    machine.run("umount /etc/nginx/conf.d; touch /var/lib/botguard/apply-requested")
    wait_until(lambda: statuses(machine, address="192.0.2.50") == ["403"])


def test_kill_9(machine):
    daemon = unit(machine, "botguard", "MainPID")
    machine.run(f"kill -9 {daemon}")
    wait_until(lambda: unit(machine, "botguard", "MainPID") not in (daemon, "0"))
    assert counts_new_lines(machine)
    assert "ClaudeBot" in [rule["source"] for rule in status(machine)["rules"]]


def test_logrotate(machine):
    for _ in range(2):
        machine.run("logrotate --force /etc/logrotate.d/nginx")
        assert counts_new_lines(machine)
    written = int(machine.run("zcat -f /var/log/nginx/access.log* | wc -l"))
    wait_until(lambda: status(machine)["lines"] == written)


def test_reboot(machine):
    machine.shut_down()
    machine.boot()
    assert is_throttled(machine)
    assert counts_new_lines(machine)
    assert machine.run("systemctl list-units --failed --no-legend 'botguard*' 'nginx*'") == ""


def test_every_background_job_finishes_under_the_shipped_unit(machine):
    settings = machine.path(CONFIG).read_text()
    on_host("cp", "-r", CHECKOUT / "tests", machine.path("/root"))
    machine.write("/root/backdate.py", BACKDATE)
    statuses(machine, 200)  # enough to learn from
    machine.run("""
        python=$(dirname $(readlink -f /usr/local/bin/botguard))/python
        systemd-run --unit outside --working-directory /root $python -m tests.container.outside ours
        systemctl set-environment AWS_ACCESS_KEY_ID=testing AWS_SECRET_ACCESS_KEY=testing
        systemctl stop botguard
        sudo -u botguard python3 < /root/backdate.py
    """)
    machine.write(CONFIG, wait_until(lambda: machine.attempt("cat /root/ours 2> /dev/null").stdout))
    machine.run("systemctl start botguard")
    statuses(machine, agent="Mozilla/5.0 (compatible; YandexBot/3.0)")  # only DNS can tell
    machine.run("touch /etc/nginx/nginx.conf")
    every = {"AWS", "DNS", "heartbeat", "log search", "nginx", "old logs", "owners", "range feeds"}

    def errors():
        time.sleep(1)
        return {job["name"]: job["error"] for job in status(machine)["jobs"]}

    with suppress(AssertionError):  # the comparison says more
        wait_until(lambda: errors().keys() >= every, 150)
    found, credits = errors(), status(machine)["credits"]
    machine.write(CONFIG, settings)
    machine.run("systemctl restart botguard; systemctl stop outside")
    assert found == dict.fromkeys(every), machine.journal()
    assert credits["balance"] > 270


def changeable_files(machine, root):
    """With their modes and owners. SQLite's side files are there only while the daemon runs."""
    places = "etc/botguard etc/nginx var/lib/botguard usr/local/bin"
    wanted = "-path '*botguard*' -type f,l ! -path '*/secrets/*' ! -name '*-wal' ! -name '*-shm'"
    found = machine.run(f"cd {root}; find {places} {wanted} -printf '%p %y %m %u:%g\\n'")
    return sorted(found.splitlines())


def test_an_upgrade_from_a_lone_wheel_keeps_the_state(machine):
    lines, daemon = status(machine)["lines"], unit(machine, "botguard", "MainPID")
    # The saved copy lasts only as long as the new version is on trial.
    said = machine.run("""
        /opt/botguard/*/bin/pip wheel --quiet --no-deps --wheel-dir /srv /root/botguard
        cp /root/botguard/deploy/install.sh /srv; cd /srv
        sudo ./install.sh botguard-*.whl & upgrade=$!
        while [ ! -d /opt/botguard/*/saved ] && kill -0 $upgrade; do sleep 0.2; done
        cp --archive /opt/botguard/*/saved /root; wait $upgrade
    """)
    assert "cp:" not in said
    assert changeable_files(machine, "/root/saved") == changeable_files(machine, "/")
    assert unit(machine, "botguard", "MainPID") not in (daemon, "0")
    assert status(machine)["lines"] >= lines
    assert machine.run("botguard setup --yes").endswith("Nothing to change.")


def test_an_upgrade_that_does_not_start_is_taken_back(machine):
    release = machine.run("readlink /usr/local/bin/botguard")
    machine.write("/root/botguard/botguard/cli/run.py", "raise SystemExit(78)\n")
    assert "the old one is back" in machine.attempt("/root/botguard/deploy/install.sh").stdout
    assert machine.run("readlink /usr/local/bin/botguard") == release
    assert counts_new_lines(machine)


def test_a_rule_expires_while_the_daemon_is_stopped(machine):
    machine.run("botguard block 192.0.2.77 --for 15s")
    wait_until(lambda: statuses(machine, address="192.0.2.77") == ["403"])
    machine.run("systemctl stop botguard")
    assert statuses(machine, address="192.0.2.77") == ["403"]

    def lifted():
        time.sleep(1)
        return statuses(machine, address="192.0.2.77") == ["200"]

    wait_until(lifted, 100)
    assert is_throttled(machine)


def test_its_own_log_is_rotated_while_the_daemon_is_stopped(machine):
    statuses(machine)
    machine.run(f"truncate --size 17M {OWN_LOG}")
    wait_until(lambda: machine.attempt(f"stat -c %s {OWN_LOG}").stdout == "0\n", 100)
    assert machine.run(f"stat -c '%a %G %s' {OWN_LOG}.1") == f"640 adm {17 * 2**20}"


def test_uninstall(machine):
    machine.run("sudo botguard uninstall --yes --purge")
    assert fingerprint(machine) == machine.untouched
    assert not is_throttled(machine)
    assert "botguard" not in machine.run("ls /var/log/nginx")
    assert machine.run("ls -d /etc/botguard /var/lib/botguard 2> /dev/null || echo gone") == "gone"


def test_root_tests_an_unprivileged_nginx_as_its_own_user(machine):
    folders = "client_body proxy fastcgi uwsgi scgi"
    temporary = " ".join(f"{name}_temp_path {name};" for name in folders.split())
    machine.write(
        "/srv/own/nginx.conf",
        f"pid /srv/own/pid; error_log errors; events {{}} http {{ access_log off; {temporary} "
        "include rule[s]; server { listen 127.0.0.1:8080; } }",
    )
    paths = "".join(f"{key}_file = '/srv/own/{key}'\n" for key in ("rules", "server", "deny"))
    machine.write("/srv/own.toml", f"[nginx]\nconfig = '/srv/own/nginx.conf'\n{paths}")
    machine.run(
        "chown -R www-data /srv/own; sudo -u www-data nginx -p /srv/own -c nginx.conf 2> /dev/null"
    )
    assert machine.run("botguard apply --config /srv/own.toml").startswith("nginx has")
    assert machine.run("stat -c %U /srv/own/proxy; kill $(cat /srv/own/pid)") == "www-data"


def test_from_a_home_folder_with_logs_that_adm_cannot_read(machine):
    """As pipx leaves the program, and as Amazon Linux leaves the logs."""
    machine.write(CONFIG, OFFLINE)
    machine.path(CONFIG).chmod(0o600)
    machine.run("""
        rm -r /opt/botguard /usr/local/bin/botguard /var/log/nginx/*.log.*
        python3 -m venv /root/.local/venv; /root/.local/venv/bin/pip install -q /srv/*.whl
        chgrp -R root /var/log/nginx; chmod 711 /var/log/nginx
        sed -i 's/www-data adm/www-data root/' /etc/logrotate.d/nginx
        ln -s /root/.local/venv/bin/botguard /usr/bin/botguard
        botguard setup --yes
    """)
    assert counts_new_lines(machine)
    machine.run("logrotate --force /etc/logrotate.d/nginx")
    assert counts_new_lines(machine)
    assert machine.run(f"stat -c '%a %G' {OWN_LOG}") == "640 botguard"
    assert machine.run("botguard setup --yes").endswith("Nothing to change.")


def test_a_log_folder_that_an_upgrade_of_nginx_resets_is_reopened(machine):
    machine.run("chmod 711 /var/log/nginx")
    wait_until(lambda: machine.attempt("sudo -u botguard ls /var/log/nginx").returncode == 0, 60)
    assert machine.attempt("sudo -u www-data ls /var/log/nginx").returncode != 0
    machine.run("logrotate --force /etc/logrotate.d/nginx")
    assert counts_new_lines(machine)
    assert status(machine)["problems"] == []


def test_setup_mends_a_folder_that_root_may_not_reopen_by_itself(machine):
    machine.run("setfacl -m g::rx /var/log/nginx; chmod 711 /var/log/nginx")
    wait_until(lambda: "cannot be listed" in str(status(machine)["problems"]), 90)
    machine.run("botguard setup --yes")
    wait_until(lambda: status(machine)["problems"] == [])


def test_uninstall_takes_back_the_access(machine):
    machine.run("botguard uninstall --yes")
    assert "botguard" not in machine.run("getfacl -Rp /var/log/nginx")
    assert fingerprint(machine) == machine.untouched
