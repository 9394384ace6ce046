"""Throttles beside the operator's own limit_req, wherever it stands."""

import time

import pytest

from botguard.crawlers.directory import CrawlerDirectory
from botguard.model.rules import RuleSet, burst_for
from botguard.nginx.apply import apply_rules
from tests.support.nginx import rule

ZONE = "limit_req_zone $binary_remote_addr zone=own:1m rate=1r/m; limit_req_status 503;"
THEIRS = "limit_req zone=own burst=5 nodelay;"
SITE = """{http}
server {{
    LISTEN; server_name blog; root www;
    {server}
    location / {{ try_files $uri /index.php; {root} }}
    location = /wp-login.php {{ {login} try_files /page =404; }}
    location ~ "\\.ph{{1}}p$"
    {{
        {php}
        try_files /page =404;
    }}
}}
"""
PLACES = ("http", "server", "root", "php", "login")
LIMITED = [200] * 6 + [503]


def lay_out(host, more="", **lines):
    host.lay_out(ZONE + SITE.format(**dict.fromkeys(PLACES, "") | lines) + more)


def apply(settings, *rules):
    applied = apply_rules(RuleSet(rules), settings, CrawlerDirectory(), time.time())
    assert not applied.error, applied.error
    return applied


def throttle(name, per_minute, **fields):
    return rule("crawler", name, "throttle", per_minute=per_minute, **fields)


def served(host, count, target, agent, site="blog"):
    """Each from a new address, as a crawler's are, so that only botguard's limit is reached."""
    addresses = (f"198.18.{n // 250}.{n % 250}" for n in range(count))
    request = {"agent": agent, "headers": {"Host": site}}
    return [host.nginx.get(target, address=a, **request).status for a in addresses].count(200)


@pytest.mark.parametrize("places", [*zip(PLACES), PLACES], ids="+".join)
def test_both_limits_hold_and_uninstall_leaves_no_trace(host, places):
    lay_out(host, **dict.fromkeys(places, THEIRS))
    before = host.snapshot()
    host.nginx.start()
    plan = host.setup()
    shown = "\n".join(line for step in plan.steps for line in step.show())
    edited = set(places) - {"http", "login"}
    assert host.nginx.config.read_text().count("-limits.conf;") == len(edited)
    assert ("-limits.conf" in shown) == bool(edited)
    assert host.plan().steps == []

    rules = (throttle("GPTBot", 1), throttle("CCBot", 1), throttle("ClaudeBot", 60_000))
    assert not apply(plan.settings, *rules).shedding
    assert served(host, 10, "/post", "GPTBot") == served(host, 10, "/index.php", "CCBot") == 3
    assert served(host, 15, "/post", "ClaudeBot") == 15
    target = "/wp-login.php" if "login" in places else "/post"
    assert host.nginx.statuses(7, target) == LIMITED

    host.uninstall()
    assert host.snapshot() == before


def test_a_source_over_its_rate_gets_that_rate(host):
    lay_out(host, server=THEIRS)
    host.nginx.start()
    apply(host.setup().settings, throttle("GPTBot", 600))
    at_once, gap = 1 + burst_for(600), 60 / 600
    began = last_served = time.monotonic()
    count = 0
    while count < at_once + 10:
        sent = time.monotonic()
        # A new address after each success keeps the operator's limit out of it.
        if host.nginx.get("/post", address=f"198.18.0.{count + 1}", agent="GPTBot").status == 200:
            count, last_served = count + 1, time.monotonic()
            assert count <= at_once + 1.05 * (last_served - began) / gap
        else:
            assert count >= at_once
            assert sent - last_served < 1.1 * gap


@pytest.mark.parametrize(
    ("login", "theirs", "ours"), [("", 503, 429), ("limit_req_status 418;", 418, 429)]
)
def test_their_status_and_their_line_in_the_error_log_are_kept(host, login, theirs, ours):
    lay_out(host, login=THEIRS + login)
    host.nginx.config.write_text(host.nginx.config.read_text().replace("limit_req_status 503;", ""))
    host.nginx.start()
    apply(host.setup().settings, throttle("GPTBot", 1))
    host.nginx.statuses(6, "/wp-login.php")
    refusal = host.nginx.get("/wp-login.php")
    assert (refusal.status, refusal.headers["Retry-After"]) == (theirs, None)
    assert 'by zone "own"' in host.nginx.error_log.read_text()
    assert host.nginx.statuses(4, agent="GPTBot")[-1] == ours


@pytest.mark.parametrize(
    "obstacle", ["limit_req zone=own burst=999 nodelay;", "limit_req_dry_run on;"]
)
def test_only_the_site_that_must_sheds_and_a_url_keeps_its_verdict(host, obstacle):
    lay_out(host, "server { LISTEN; server_name .Shop; root www; try_files /page =404; }")
    host.nginx.start()
    settings = host.setup().settings
    host.nginx.config.write_text(
        host.nginx.config.read_text().replace(".Shop;", f".Shop; {obstacle}")
    )
    assert apply(settings, throttle("GPTBot", 1, pass_percent=25)).shedding

    def get(target):
        return host.nginx.get(target, agent="GPTBot", headers={"Host": "shop"})

    first, again = zip(*((get(f"/{n}"), get(f"/{n}")) for n in range(400)), strict=True)
    refused = [response for response in first if response.status != 200]
    assert 248 < len(refused) < 352  # 300, give or take six standard deviations
    assert {(each.status, each.headers["Retry-After"]) for each in refused} == {(429, "60")}
    # The minute may turn between the two tries of one URL.
    assert sum(a.status != b.status for a, b in zip(first, again, strict=True)) <= 1
    assert {get(f"/{n}.css").status for n in range(20)} == {200}
    assert served(host, 10, "/post", "GPTBot") == 3


def test_an_include_left_behind_does_not_hide_their_outer_limit(host):
    lay_out(host, "server { LISTEN; server_name exact; }", server=THEIRS, php=f"{THEIRS} # gone")
    host.nginx.start()
    settings = host.setup().settings
    host.nginx.config.write_text(host.nginx.config.read_text().replace(f"{THEIRS} # gone", ""))
    assert apply(settings, throttle("GPTBot", 1)).shedding
    assert host.nginx.statuses(7, "/index.php") == LIMITED
    assert not apply(host.setup().settings, throttle("GPTBot", 1)).shedding
