"""The playbook under real Ansible, and the user data under real cloud-init."""

import json
import re

import pytest

from tests.container.machine import CHECKOUT, URL, Machine
from tests.container.test_systemd import CLAUDE, SLACK, fingerprint, status, statuses, unit
from tests.support.nginx import wait_until

pytestmark = pytest.mark.container

OFFLINE = "[aws]\nenabled = false\n\n[verify]\nenabled = false\n"
RECIPE = "/srv/botguard/deploy/ansible"
PLAY = (
    f"cd {RECIPE}; LC_ALL=C.UTF-8 ansible-playbook -i blog, -c local playbook.yml"
    f" -e botguard_repo={URL} -e botguard_slack_url=http://127.0.0.1:8099/services/T/B/secret"
)
BLOCK = '[[rule]]\ntarget = "%s"\naction = "block"\n'


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path / "root")
    machine.publish()
    yield machine
    machine.shut_down()


def changes(machine):
    return int(re.search(r"changed=(\d+)", machine.run(PLAY))[1])


def test_the_playbook_guards_a_host_and_then_changes_nothing(machine):
    def state():
        processes = machine.run("pgrep --full '^nginx: |botguard run' --uid www-data,botguard")
        return fingerprint(machine), processes, machine.run("ls -l /opt/botguard /etc/botguard/*")

    machine.add_packages("ansible-core", "procps", "python3-apt")
    settings = machine.path(f"{RECIPE}/botguard.toml.j2")
    settings.write_text(settings.read_text() + OFFLINE)
    # A new host has no table of owners yet, which must not fail the play.
    machine.write(f"{RECIPE}/rules.toml.j2", BLOCK % "ClaudeBot" + BLOCK % "AS64500")
    machine.write("/root/slack.py", SLACK)
    machine.boot()
    machine.run("systemd-run --unit slack python3 /root/slack.py")

    assert changes(machine)
    wait_until(lambda: statuses(machine, agent=CLAUDE) == ["403"], 60)
    wait_until(lambda: unit(machine, "botguard-apply", "ActiveState") == "inactive")
    assert statuses(machine) == ["200"]
    assert "test alert" in machine.path("/root/slack.log").read_text()
    assert status(machine)["problems"] == []
    machine.run("botguard doctor; botguard setup --check")

    before = state()
    assert changes(machine) == 0
    assert state() == before

    machine.write(f"{RECIPE}/rules.toml.j2", BLOCK % "ClaudBot")
    refusal = machine.attempt(PLAY)
    assert refusal.returncode
    assert "botguard.d/rules.toml: rule.target (item 1)" in refusal.stdout
    machine.run("systemctl restart botguard")
    quiet = "botguard status --json 2> /dev/null"  # it warns of the bad rule too
    refused = ["The new settings were refused"]
    wait_until(lambda: json.loads(machine.run(quiet))["problems"] == refused)
    assert statuses(machine, agent=CLAUDE) == ["403"]
    daemon = unit(machine, "botguard", "MainPID")
    machine.write(f"{RECIPE}/rules.toml.j2", "")
    assert changes(machine)
    wait_until(lambda: statuses(machine, agent=CLAUDE) == ["200"], 60)
    assert unit(machine, "botguard", "MainPID") == daemon

    machine.run("echo 'server { listen 81; }' > /etc/nginx/sites-enabled/new")
    drift = machine.attempt("botguard setup --check")
    assert (drift.returncode, "+server { include" in drift.stdout) == (3, True)
    assert "botguard" not in machine.path("/etc/nginx/sites-enabled/new").read_text()


def test_the_user_data_guards_a_host_at_its_first_boot(machine):
    machine.add_packages("cloud-init")
    data = (CHECKOUT / "deploy/cloud-init.yml").read_text()
    data = data.replace("GIT-URL", URL).replace("PASS-SECRET", "0123456789abcdef" * 4)
    offline = "aws.enabled = false\n      verify.enabled = false\n      mode ="
    machine.write("/var/lib/cloud/seed/nocloud/user-data", data.replace("mode =", offline))
    machine.write("/var/lib/cloud/seed/nocloud/meta-data", "instance-id: blog\n")
    # The only source of data is that folder, so the metadata service is never asked.
    machine.write(
        "/etc/cloud/cloud.cfg.d/99-test.cfg",
        "datasource_list: [NoCloud]\nnetwork: {config: disabled}\n"
        "apt: {preserve_sources_list: true}\n",
    )
    machine.boot()

    wait_until(machine.path("/var/lib/cloud/instances/blog/boot-finished").exists, 300)
    output = machine.path("/var/log/cloud-init-output.log").read_text()
    assert "botguard is guarding this host" in output, output
    machine.run("botguard block ClaudeBot")
    wait_until(lambda: statuses(machine, agent=CLAUDE) == ["403"])
    assert statuses(machine) == ["200"]
    machine.run("botguard doctor; botguard setup --check")
