import os
import signal

import pytest
from click.testing import CliRunner

from botguard.cli.main import main
from botguard.install import survey
from botguard.install.config_file import with_keys
from botguard.install.steps import Act, carry_out
from botguard.logs.parser import LogParser
from botguard.model.errors import BotguardError
from botguard.nginx.program import Program
from botguard.settings.example import example
from botguard.settings.load import load_settings, parse_settings
from botguard.settings.services import Slack
from tests.support.channels import FakeSlack
from tests.support.nginx import wait_until

SITE = "server {\n    LISTEN;\n    root www;\n}\n"


def test_a_failure_at_any_step_puts_everything_back(host):
    def fail():
        raise BotguardError("no")

    host.lay_out(SITE)
    before = host.snapshot(host.folder)
    for done in range(len(host.plan().steps) + 1):
        with pytest.raises(BotguardError, match="Everything was put back"):
            carry_out([*host.plan().steps[:done], Act(do=fail)])
        assert (host.snapshot(host.folder), host.services) == (before, []), done


def test_nginx_is_valid_after_every_step_of_both_commands(host):
    host.lay_out("include sites/*;", {"sites/a": SITE})
    for step in host.plan().steps:
        step.do()
        assert host.nginx.test().returncode == 0
    for step in host.plan_uninstall():
        step.do()
        assert host.nginx.test().returncode == 0


def test_a_dropped_connection_undoes_the_reload_too(host):
    host.lay_out(SITE)
    host.nginx.start()
    hang_up = Act(do=lambda: os.kill(os.getpid(), signal.SIGHUP))
    seen = []
    with pytest.raises(BotguardError, match="interrupted"):
        carry_out([*host.plan().steps, Act(do=lambda: seen.append(host.nginx.workers())), hang_up])
    assert host.nginx.workers() != seen[0]
    assert "botguard.conf" not in host.nginx.config.read_text()


def test_a_broken_nginx_is_not_touched(host):
    host.lay_out(SITE.replace("root", "rot"))
    before = host.snapshot(host.folder)
    with pytest.raises(BotguardError, match='already broken: unknown directive "rot"'):
        host.setup()
    assert host.snapshot(host.folder) == before


def test_an_edit_made_while_the_diff_was_on_show_is_not_overwritten(host):
    host.lay_out(SITE)
    steps = host.plan().steps
    host.lay_out(f"# mine\n{SITE}")
    with pytest.raises(BotguardError, match="changed by something else"):
        carry_out(steps)
    assert "# mine" in host.nginx.config.read_text()


def test_secrets_are_tried_once_kept_root_only_and_never_shown(host):
    host.lay_out(SITE)
    with FakeSlack() as slack:
        channels = {"slack": Slack(webhook_url=slack.webhook_url)}
        plan = host.setup(channels=channels)
        assert host.plan(channels=channels).steps == []
        assert len(slack.saying("test alert")) == 1
    secret = host.config.parent / "secrets/slack_webhook_url"
    assert secret.stat().st_mode & 0o777 == 0o600
    assert load_settings(host.config).slack.reveal("webhook_url") == slack.webhook_url
    drop_in = (host.units / "botguard.service.d/setup.conf").read_text()
    assert f"LoadCredential=slack_webhook_url:{secret}\n" in drop_in
    shown = "".join(line for step in plan.steps for line in step.show())
    assert slack.webhook_url not in shown + host.config.read_text() + drop_in

    host.uninstall(purge=True)
    assert not host.config.parent.exists()


def test_a_key_that_does_not_work_changes_nothing(host):
    host.lay_out(SITE)
    before = host.snapshot(host.folder)
    dead = {"slack": Slack(webhook_url=f"{host.nginx.url}/services/x")}
    with pytest.raises(BotguardError, match="Slack did not take"):
        host.setup(channels=dead)
    assert host.snapshot(host.folder) == before
    assert host.setup(channels=dead, test_alert=False).settings.slack.configured


def test_the_mode_is_enforce_until_the_operator_says_otherwise(host):
    host.lay_out(SITE)
    modes = [host.setup(mode=mode).settings.mode for mode in (None, "observe", None, "enforce")]
    assert modes == ["enforce", "observe", "observe", "enforce"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        example(),
        "name = 'a'",
        "mode='observe' # mine\r\n[logs]\r\nformat = [\r\n  'auto',\r\n] # all\r\n\r\n[aws]\r\n",
    ],
)
def test_keys_are_added_to_any_file_and_its_comments_are_kept(text):
    edited = with_keys(text, {"mode": "enforce", "logs.paths": ["/a"], "nginx.binary": "/b"})
    settings = parse_settings(edited, "edited")
    assert (settings.mode, settings.logs.paths, settings.nginx.binary) == ("enforce", ("/a",), "/b")
    assert edited.count("#") >= text.count("#")


def test_the_logs_that_it_finds_can_be_read(host):
    host.lay_out("""
        log_format tabs
            '$msec\\t$remote_addr\\t$request\\t$status\\t$http_user_agent\\t$request_time';
        log_format js escape=json '{"t":"$time_iso8601","ip":"$remote_addr",'
            '"r":"$request","s":$status,"ua":"$http_user_agent"}';
        log_format bare '$request';
        server { LISTEN; server_name a; access_log logs/a.log tabs; access_log logs/twice.log; }
        server { LISTEN; server_name b; access_log logs/b.log js; }
        server { LISTEN; server_name c; access_log logs/c.log bare; access_log /dev/null; }
        server { LISTEN; server_name d; access_log logs/by-$host.log; }
    """)
    host.nginx.start()
    plan = host.setup()
    folder = host.nginx.access_log.parent
    names = ("access.log", "a.log", "b.log", "by-*.log")
    assert plan.settings.logs.paths == tuple(str(folder / name) for name in names)
    assert sum("is not followed" in finding for finding in plan.findings) == 2
    for name in "ab":
        host.nginx.get("/x", agent='A "b"', headers={"Host": name})
        line = wait_until((folder / f"{name}.log").read_bytes)
        request = LogParser(plan.settings.logs.format).parse_line(line)
        assert (request.target, request.agent) == ("/x", 'A "b"')


def test_a_dry_run_shows_the_diff_and_changes_nothing(host):
    host.lay_out(SITE)
    before = host.snapshot(host.folder)
    result = CliRunner().invoke(main, ["setup", "--dry-run", "--config", str(host.config)])
    assert result.exit_code == 0, result.output
    assert f"\n server {{\n+    include {host.nginx.server_file};\n" in result.stdout
    assert "1 server block" in result.stderr
    assert host.snapshot(host.folder) == before


@pytest.mark.parametrize("given", ["", 'binary = "own-nginx"', 'binary = "./bin/own-nginx"'])
def test_an_nginx_that_systemd_would_not_find_is_recorded_by_its_path(host, monkeypatch, given):
    host.lay_out(SITE)
    own = host.folder / "bin" / ("own-nginx" if given else "nginx")
    own.parent.mkdir()
    own.write_text(f'#!/bin/sh\nexec {Program("nginx").path} "$@"\n')
    own.chmod(0o755)
    monkeypatch.setenv("PATH", f"{own.parent}:{os.environ['PATH']}")
    monkeypatch.chdir(host.folder)
    host.config.write_text(f"{host.config.read_text()}{given}\n")
    host.setup()
    assert load_settings(host.config).nginx.binary == str(own)
    assert host.plan().steps == []


def test_the_nginx_that_systemd_finds_too_is_not_recorded(host, monkeypatch):
    host.lay_out(SITE)
    monkeypatch.setattr(survey, "SYSTEMD_PATH", os.path.dirname(Program("nginx").path))
    host.setup()
    assert "binary" not in host.config.read_text()


def test_a_key_is_added_beside_dotted_ones():
    text = with_keys('nginx.binary = "a"\n[aws]\n', {"nginx.binary": "/a", "nginx.config": "/b"})
    assert text == 'nginx.binary = "/a"\nnginx.config = "/b"\n\n[aws]\n'
