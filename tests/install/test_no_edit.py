"""Setup on a host whose files belong to the operator's tooling."""

import re
from functools import partial

import pytest
from click.testing import CliRunner

from botguard.cli import setup as command
from botguard.cli.main import main
from botguard.install import units
from botguard.install.setup import Wishes
from tests.support.doctor import findings

SITE = "server {\n  LISTEN;\n  access_log logs/shop.log;\n}\n"


@pytest.fixture
def setup(host, monkeypatch):
    monkeypatch.setattr(command, "Wishes", partial(Wishes, unit_folder=host.units))
    monkeypatch.setattr(command, "require_root", lambda name: None)
    monkeypatch.setattr(units, "booted", lambda: True)
    host.lay_out("include sites/*;\n", {"sites/shop": SITE})
    arguments = ["setup", "--config", str(host.config), "--yes"]
    return lambda *options: CliRunner().invoke(main, [*arguments, *options], catch_exceptions=False)


def follow(host, printed):
    """As the operator would. Each block's opening is on the line that its place names."""
    wanted = re.findall(r"Put this (\w+) in the \w+ block at (\S+):(\d+):\n  (.*)", printed)
    for where, name, number, line in wanted:
        lines = (file := host.nginx.folder / name).read_text().splitlines()
        lines.insert(int(number) if where == "first" else len(lines) - 1, line)
        file.write_text("\n".join(lines))
    for section, line in re.findall(r"(?:Under (\S+)|Above the first \S+):\n  (.*)", printed):
        text = host.config.read_text()
        text += "" if section in text else f"{section}\n"
        host.config.write_text(text.replace(section, f"{section}\n{line}\n", 1))


def test_check_changes_nothing_and_tells_drift_by_its_status(host, setup):
    before = host.snapshot(host.folder)
    assert setup("--check").exit_code == 3
    assert host.snapshot(host.folder) == before
    setup()
    assert setup("--check").exit_code == 0
    (host.nginx.folder / "sites/new").write_text("server { listen 127.0.0.1:1; }")
    assert setup("--check").exit_code == 3


def test_check_names_a_bad_rule(host, setup):
    (folder := host.config.with_name("botguard.d")).mkdir()
    (folder / "a.toml").write_text('[[rule]]\ntarget = "Nobot"\naction = "block"')
    result = setup("--check")
    assert (result.exit_code, "a.toml: rule.target" in result.stderr) == (78, True)


def test_the_printed_lines_guard_the_host(host, setup):
    def doctor():
        section = host.plan().settings.nginx.model_dump(mode="json", exclude_none=True)
        return findings("nginx", host.folder, mode="enforce", nginx=section)

    before = host.snapshot(host.folder)
    held_up = setup("--no-edit")  # this nginx keeps its files in no usual place
    assert (held_up.exit_code, "rules_file = " in held_up.stderr) == (1, True)
    assert setup("--no-edit", "--check").exit_code == 3
    assert host.snapshot(host.folder) == before

    follow(host, held_up.stderr)
    before = host.snapshot(host.folder)
    first = setup("--no-edit")
    assert first.exit_code == 0, first.stderr + host.config.read_text()
    assert before.items() <= host.snapshot(host.folder).items()
    assert "guarding this host" not in first.stderr
    assert "No rule reaches" in doctor()
    assert setup("--no-edit", "--check").exit_code == 3

    follow(host, first.stdout)
    host.nginx.start()
    assert "failed" not in doctor()
    assert setup("--no-edit", "--check").exit_code == setup("--check").exit_code == 0


def test_a_managed_settings_file_is_never_edited(host, setup):
    setup("--no-own-log")
    text = "# Ansible managed\n" + host.config.read_text().replace('mode = "enforce"', "")
    host.config.write_text(text)
    assert 'mode = "enforce"' in setup().stdout
    assert host.config.read_text() == text
