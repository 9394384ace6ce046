"""A new user with sudo, a git URL and the README, whose commands are run as they stand."""

import re
import shlex

import pytest

from tests.container.machine import CHECKOUT, URL, Machine
from tests.container.test_systemd import CLAUDE, CONFIG, OFFLINE, fingerprint, status, statuses
from tests.support.nginx import wait_until

pytestmark = pytest.mark.container


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("readme") / "root")
    machine.write(CONFIG, OFFLINE)
    machine.write("/etc/sudoers.d/admin", "admin ALL=(ALL) NOPASSWD: ALL\n")
    machine.publish()
    try:
        machine.boot()
        machine.run("useradd --create-home admin")
        machine.untouched = fingerprint(machine)
        statuses(machine, 20, CLAUDE)
        yield machine
    finally:
        machine.shut_down()


def typed(machine, command, folder="/home/admin"):
    """What the terminal shows when the user presses Enter at every question."""
    terminal = f"script --quiet --return --command {shlex.quote(command)} /dev/null"
    shown = machine.run(f"cd {folder}; while sleep 1; do echo; done | sudo -u admin {terminal}")
    print(f"$ {command}\n{shown}")
    assert "Traceback" not in shown
    return shown


def test_every_command_in_the_readme_works_in_a_clone(machine):
    blocks = re.findall(r"^```sh\n(.*?)^```", (CHECKOUT / "README.md").read_text(), re.M | re.S)
    commands = [line.partition("#")[0].strip() for line in "".join(blocks).splitlines()]
    commands.remove("make test")  # its tools are not in the container

    typed(machine, f"git clone {URL}")
    shown = {command: typed(machine, command, "/home/admin/botguard") for command in commands}

    assert "Without botguard, the CPU credits run out" in shown["make demo"]
    assert "Go ahead?" in shown["sudo botguard setup"]
    assert "ClaudeBot" in shown["sudo botguard analyze"]
    assert (status(machine)["mode"], status(machine)["problems"]) == ("enforce", [])
    typed(machine, "sudo botguard doctor")
    typed(machine, "sudo botguard uninstall")
    assert fingerprint(machine) == machine.untouched


def test_pip_installs_it_from_the_url_alone(machine):
    machine.run("rm -r /opt/botguard /usr/local/bin/botguard")
    typed(machine, f"sudo python3 -m venv /opt/own && sudo /opt/own/bin/pip install -q git+{URL}")
    assert "guarding this host" in typed(machine, "sudo /opt/own/bin/botguard setup")

    typed(machine, "sudo /opt/own/bin/botguard block ClaudeBot")
    wait_until(lambda: statuses(machine, agent=CLAUDE) == ["403"])
    assert statuses(machine) == ["200"]
