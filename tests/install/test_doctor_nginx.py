import os
import re
import time

import pytest

from botguard.crawlers.directory import CrawlerDirectory
from botguard.model.events import Applied
from botguard.model.rules import RuleSet
from botguard.nginx.handover import RULES_FILE, hand_over, latest_stamp, write_result
from botguard.nginx.oneshot import apply_latest
from botguard.store.folder import holding
from tests.support.doctor import findings, run_doctor
from tests.support.nginx import Nginx, light_nginx, rule, wait_until
from tests.support.statuses import quiet, save


def examine(check, nginx, mode="enforce", **changes):
    return findings(check, nginx.folder, mode=mode, nginx=nginx.section | changes)


def give(nginx, *rules, ago=0):
    (nginx.folder / "state").mkdir(exist_ok=True)
    hand_over(nginx.folder / "state", RuleSet(rules))
    os.utime(nginx.folder / "state" / RULES_FILE, (time.time() - ago,) * 2)


def apply(nginx):
    assert not apply_latest(nginx.settings(), CrawlerDirectory(custom=()))[1].error


def test_a_sound_host_exits_0_and_with_its_daemon_stopped_3(tmp_path):
    with Nginx(tmp_path) as nginx:
        nginx.get()
        wait_until(nginx.access_log.read_bytes)
        save(tmp_path / "state", quiet(time.time()))
        with holding(tmp_path / "state"):
            result = run_doctor(tmp_path, mode="enforce", nginx=nginx.section)
        assert result.exit_code == 0, result.stdout
        assert "0 failures" in result.stdout
        result = run_doctor(tmp_path, mode="enforce", nginx=nginx.section)
    assert result.exit_code == 3
    assert "FAIL daemon    The daemon is not running" in result.stdout


def test_rules_are_followed_from_the_daemon_to_the_workers(tmp_path):
    with Nginx(tmp_path) as nginx:
        give(nginx, rule("crawler", "ClaudeBot"))
        assert examine("rules", nginx).startswith("note: The rules have just changed")
        give(nginx, rule("crawler", "ClaudeBot"), ago=600)
        assert "failed: nginx's files do not hold" in examine("rules", nginx)
        assert "failed: botguard-apply.service has not" in examine("rules", nginx, apply="service")
        apply(nginx)
        assert examine("rules", nginx) == "ok: nginx is serving with the latest files: 1 rule."
        os.utime(nginx.rules_file, (time.time() + 5,) * 2)
        assert "failed: nginx has not reloaded" in examine("rules", nginx)
        state = tmp_path / "state"
        write_result(state, latest_stamp(state), Applied("The disk is full."))
        assert "failed: The disk is full." in examine("rules", nginx)


def test_a_live_challenge_is_recognised_without_its_secret(tmp_path):
    with Nginx(tmp_path) as nginx:
        give(nginx, rule("swarm", "/a", "challenge"), ago=600)
        apply(nginx)
        assert examine("rules", nginx) == "ok: nginx is serving with the latest files: 1 rule."


def test_a_missing_module_is_named(tmp_path):
    nginx = Nginx(tmp_path)
    found = examine("nginx", nginx, binary=str(light_nginx(tmp_path)))
    assert re.search("failed: .* without ngx_http_geo_module, ngx_http_limit_req_module", found)
    assert "without" not in examine("nginx", nginx)


def test_rules_left_in_nginx_by_an_observer_are_found(tmp_path):
    with Nginx(tmp_path) as nginx:
        nginx.apply(rule("crawler", "ClaudeBot"))
        assert "failed: nginx's files" in examine("rules", nginx, mode="observe")


@pytest.mark.parametrize(
    ("http", "expected"),
    [
        ("server {{ {listen} server_name shop; }}", "failed: No rule reaches shop at"),
        ("server {{ {listen} return 301 /; {include} }}", "failed: The return at"),
        ("limit_req_dry_run on;", "refuses a share of a source's URLs"),
        ("{zone} server {{ {include} {listen} limit_req zone=a; }}", "lacks the include of"),
        ("{zone} limit_req zone=a; proxy_intercept_errors on;", "Add `limit_req_status 429;`"),
        ("no_such_directive;", "failed: nginx rejects its configuration"),
    ],
)
def test_a_fault_in_the_site_is_named(tmp_path, http, expected):
    nginx = Nginx(tmp_path)
    nginx.apply()
    parts = {
        "listen": f"listen 127.0.0.1:{nginx.port};",
        "zone": "limit_req_zone $host zone=a:1m rate=1r/s;",
        "include": f"include {nginx.server_file};",
    }
    Nginx(tmp_path, http=http.format(**parts))
    assert expected in examine("nginx", nginx)


def test_what_only_enforcing_needs_is_no_failure_for_an_observer(tmp_path):
    assert findings("nginx", tmp_path).startswith("note: ")
    assert findings("nginx", tmp_path, mode="enforce").startswith("failed: ")


def test_real_ip_that_comes_too_late_or_trusts_everyone(tmp_path):
    nginx = Nginx(tmp_path, location="set_real_ip_from 0.0.0.0/0;", realip=False)
    found = examine("proxy", nginx)
    assert "failed: set_real_ip_from at" in found
    assert "can forge an address" in found


def test_an_unfollowed_log_and_an_unknown_format_are_explained_from_nginxs_config(tmp_path):
    odd = "$time_iso8601|$status|$remote_addr|$request|$body_bytes_sent|$http_user_agent"
    http = (
        f"log_format odd '{odd}'; access_log {tmp_path}/logs/odd.access.log odd;"
        f"access_log {tmp_path}/logs/shop.log;"
    )
    with Nginx(tmp_path, http=http) as nginx:
        nginx.get()
        wait_until((tmp_path / "logs/odd.access.log").read_bytes)
        found = examine("logs", nginx)
    assert f'format = "{odd}"' in found
    assert f"warning: nginx also writes {tmp_path}/logs/shop.log" in found


def test_the_suggested_log_format_works_and_ends_the_suggestion(tmp_path):
    with Nginx(tmp_path) as nginx:
        nginx.get()
        wait_until(nginx.access_log.read_bytes)
        advice = [line for line in examine("logs", nginx).split("\n") if line.startswith("  ")]
    nginx.access_log.unlink()
    nginx = Nginx(tmp_path, http=" ".join(advice), server=f"access_log {nginx.access_log} timed;")
    with nginx:
        nginx.get()
        wait_until(nginx.access_log.read_bytes)
        assert examine("logs", nginx) == f"ok: {nginx.access_log}: 1 of the last 1 lines parse."


@pytest.mark.parametrize(
    ("name", "fix"),
    [
        ("Shop.example", None),
        ("www.shop.example", 'Write [sites."shop.example"].'),
        ("shpo.example", 'Did you mean "shop.example"?'),
    ],
)
def test_settings_for_a_site_that_nginx_does_not_have_are_found(tmp_path, name, fix):
    nginx = Nginx(tmp_path, server="server_name shop.example www.shop.example;")
    nginx.apply()
    found = findings("nginx", tmp_path, nginx=nginx.section, sites={name: {"guard": False}})
    warnings = [line for line in found.splitlines() if line.startswith("warning: ")]
    assert [line.endswith(fix) and name in line for line in warnings] == [True] * bool(fix)


def test_what_is_lost_without_upstream_times_and_the_own_log(tmp_path):
    with Nginx(tmp_path) as nginx:
        nginx.get()
        wait_until(nginx.access_log.read_text)
        assert "sees an overload later" in examine("logs", nginx)
        assert "cannot see who holds a pass" in examine("own-log", nginx)
