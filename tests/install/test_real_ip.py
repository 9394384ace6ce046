"""`botguard real-ip`, on a real nginx."""

import json
import os
import time
from http.client import HTTPConnection

import pytest
from click.testing import CliRunner

from botguard.cli import real_ip
from botguard.cli.main import main
from botguard.crawlers.directory import CrawlerDirectory
from botguard.crawlers.ranges import CDN_FEEDS, RangeFeeds
from botguard.install.real_ip import plan_real_ip, real_ip_text
from botguard.install.steps import carry_out
from botguard.model.errors import BotguardError
from botguard.model.text import DAY
from botguard.settings.load import load_settings
from botguard.settings.schema import Settings
from tests.support.daemon import Stepped
from tests.support.doctor import findings
from tests.support.feeds import FakeFeeds

SERVER = "server { LISTEN; return 200 $remote_addr; }\n"
EDGES = [f"13.32.{n}.0/25" for n in range(211)]


@pytest.fixture
def run(host, monkeypatch):
    monkeypatch.setattr(real_ip, "require_root", lambda command: None)
    with FakeFeeds() as feeds:
        entries = [{"ip_prefix": edge, "service": "CLOUDFRONT"} for edge in EDGES]
        entries.append({"ip_prefix": "3.80.0.0/12", "service": "EC2"})
        feeds.publish(*CDN_FEEDS["CloudFront"], json.dumps({"prefixes": entries}))
        host.config.write_text(f'{host.config.read_text()}[verify]\nfeed_mirror = "{feeds.url}"\n')
        yield lambda *words: CliRunner().invoke(main, ["real-ip", "--config", host.config, *words])


def seen_as(host, forwarded):
    connection = HTTPConnection("127.0.0.1", host.nginx.port)
    connection.request("GET", "/", headers={"X-Forwarded-For": forwarded})
    return connection.getresponse().read().decode()


@pytest.mark.parametrize("includes", ["", "include conf.d/*.conf;\n"])
@pytest.mark.parametrize("header", ["", "real_ip_header x-forwarded-for;\n"])
def test_nginx_sees_the_client_behind_cloudfront_and_a_load_balancer(host, run, includes, header):
    host.lay_out(f"set_real_ip_from 127.0.0.1;\n{header}{includes}{SERVER}", realip=False)
    host.nginx.start()
    result = run("cloudfront", "--yes")
    assert "211 ranges" in result.output

    assert seen_as(host, "192.0.2.66, 203.0.113.7, 13.32.210.1") == "203.0.113.7"
    assert seen_as(host, "192.0.2.66, 3.80.0.1") == "3.80.0.1"
    assert "Nothing to change" in run("CloudFront", "--yes").output


def test_nginx_sees_the_client_behind_fastlys_shield(host):
    host.lay_out(SERVER, realip=False)
    host.nginx.start()
    fastly = ["127.0.0.1/32", "151.101.0.0/16"]
    carry_out(plan_real_ip(load_settings(host.config).nginx, "Fastly", fastly).steps)
    assert seen_as(host, "192.0.2.66, 203.0.113.7, 151.101.1.1") == "203.0.113.7"


@pytest.mark.parametrize(
    ("days_old", "published", "days_since_fetched", "expected"),
    [
        (200, EDGES, 1, ""),
        (2, [*EDGES, "13.33.0.0/24"], 1, "are out of date: it has added 1 range and dropped 0."),
        (2, EDGES[2:], 1, "are out of date: it has added 0 ranges and dropped 2."),
        (2, EDGES[2:], 3, ""),  # it is the daemon's copy that is behind
        (200, EDGES, 300, "may be out of date: they are 200 days old."),
    ],
    ids=["the same", "added", "dropped", "just renewed", "old"],
)
def test_doctor_says_when_to_renew(
    host, run, tmp_path, days_old, published, days_since_fetched, expected
):
    host.lay_out(SERVER)
    run("cloudfront", "--yes")
    now, (path,) = time.time(), tmp_path.rglob("real-ip-cloudfront.conf")
    os.utime(path, (now, now - days_old * DAY))
    (state_dir := tmp_path / "doctor/state").mkdir(parents=True)
    with FakeFeeds() as feeds:
        feeds.publish(*CDN_FEEDS["CloudFront"], "\n".join(published))
        verify, nginx = {"feed_mirror": feeds.url}, {"rules_file": str(path.with_name("rules"))}
        daemons = RangeFeeds(Settings(state_dir=state_dir, verify=verify), CrawlerDirectory())
        daemons.refresh(now - days_since_fetched * DAY)
        nginx["config"] = str(tmp_path / "missing.conf")
        found = findings("real-ip", state_dir.parent, verify=verify, nginx=nginx)

    advice = f"CloudFront's addresses in {path} {expected} Run: sudo botguard real-ip cloudfront"
    assert found == (f"warning: {advice}" if expected else "")


def test_the_weekly_summary_says_so_too(tmp_path):
    guard = Stepped(tmp_path).start()
    (path := tmp_path / "etc/real-ip-fastly.conf").parent.mkdir(exist_ok=True)
    path.write_text(real_ip_text("Fastly", ["151.101.0.0/16"]))
    os.utime(path, (guard.clock.now, guard.clock.now - 80 * DAY))
    guard.run(15 * DAY, every=DAY)
    guard.stop()
    advised = ["sudo botguard real-ip fastly" in each.text for each in guard.alerts("the week")]
    assert advised == [False, True]


def test_it_can_only_show_or_print(host, run):
    host.lay_out(SERVER)
    before = host.snapshot()
    assert "real-ip-cloudfront.conf" in run("cloudfront", "--dry-run").stdout
    lines = run("cloudfront", "--print").stdout.splitlines()
    assert lines[1:] == [
        *(f"set_real_ip_from {e};" for e in EDGES),
        "real_ip_header X-Forwarded-For;",
    ]
    assert host.snapshot() == before


def test_a_failure_changes_nothing(host, run):
    host.lay_out(f"real_ip_header X-Real-IP;\n{SERVER}")
    before = host.snapshot()
    assert "nginx reads only one" in run("cloudfront", "--yes").stderr
    assert "cannot get Fastly's ranges" in run("fastly", "--yes").stderr
    assert host.snapshot() == before

    host.lay_out(SERVER)
    before = host.snapshot()
    with pytest.raises(BotguardError, match="nginx refuses the change"):
        carry_out(plan_real_ip(load_settings(host.config).nginx, "Fastly", ["1.2.3.0/99"]).steps)
    assert host.snapshot() == before


def test_a_server_that_overrides_the_ranges_is_named(host, run):
    host.lay_out("server { LISTEN; set_real_ip_from 10.0.0.5; }\n")
    assert "overrides set_real_ip_from" in run("cloudfront", "--dry-run").stderr
