"""Two real nginx behind a third, which sends each request to the next in turn."""

import re

import pytest
from playwright.sync_api import sync_playwright

from botguard.engine.matching import Matcher
from botguard.model.rules import RuleSet
from tests.support.chromium import OFFLINE, chromium_binary
from tests.support.nginx import BROWSER, VISITOR, Nginx, rule
from tests.support.passes import Visitor
from tests.support.traffic import directory, page

CHECKERS = ["ELB-HealthChecker/2.0", "GoogleHC/1.0", "kube-probe/1.30", "Envoy/HC", ""]
DOORS = {
    "gate": rule("swarm", "/**", "challenge"),
    "queue": rule("swarm", "/**", "queue", per_minute=60_000),
}


@pytest.fixture
def hosts(start):
    return start("a"), start("b")


@pytest.fixture
def balancer(tmp_path, hosts):
    servers = "".join(f"server 127.0.0.1:{host.port};" for host in hosts)
    passing = (
        f"proxy_set_header X-Forwarded-For {VISITOR}; proxy_set_header Host $http_host;"
        "proxy_pass http://hosts;"
    )
    icon = "location = /favicon.ico { return 204; }"  # or it would take a turn
    upstream = f"upstream hosts {{ {servers} }}"
    balancer = Nginx(tmp_path / "balancer", http=upstream, server=icon, location=passing)
    balancer.config.write_text(re.sub(r"include .*", "", balancer.config.read_text()))
    with balancer:
        yield balancer


def sharing(host, secret="0123456789abcdef"):
    (file := host.folder / "pass").write_text(secret)
    return {"nginx": host.section | {"pass_secret_file": str(file)}}


@pytest.mark.parametrize("door", DOORS)
def test_chromium_is_admitted_once(hosts, balancer, door):
    for host, ending in zip(hosts, ("\n", "\r\n"), strict=True):
        host.apply(DOORS[door], **sharing(host, f"0123456789abcdef{ending}"))
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium_binary(), args=OFFLINE) as browser,
    ):
        tab = browser.new_page()
        for number in range(6):
            tab.goto(f"{balancer.url}/post/{number}", wait_until="commit")
            tab.get_by_text("Welcome").wait_for(state="visible")
        tab.wait_for_load_state("networkidle")
    answers = [re.findall(r'"GET /post/.*?" (\d+)', host.access_log.read_text()) for host in hosts]
    assert sorted(answers[0] + answers[1]) == ["200"] * 6 + ["429"]
    assert all("200" in each for each in answers)


def test_without_the_secret_every_other_page_is_gated(hosts, balancer):
    for host in hosts:
        host.apply(DOORS["gate"])
    visitor = Visitor(balancer)
    visitor.enter()
    assert [visitor.get().status for _ in range(4)] == [429, 200, 429, 200]


@pytest.mark.parametrize(("door", "statuses"), [("gate", [200, 200]), ("queue", [429, 200])])
def test_a_host_with_no_rule_gives_a_pass_but_no_turn(hosts, balancer, door, statuses):
    hosts[0].apply(DOORS[door], **sharing(hosts[0]))
    hosts[1].apply(**sharing(hosts[1]))
    visitor = Visitor(balancer)
    visitor.enter()
    assert [visitor.get().status for _ in range(2)] == statuses


def test_a_bad_secret_is_reported_and_the_gate_still_works(nginx):
    error = nginx.try_apply(DOORS["gate"], **sharing(nginx, "PASS-SECRET")).error
    assert "nginx.pass_secret_file" in error
    assert "fewer than 16" in error
    visitor = Visitor(nginx)
    visitor.enter()
    assert visitor.get().status == 200


@pytest.mark.parametrize("door", DOORS)
@pytest.mark.parametrize("accept", ["", "*/*"])
def test_health_checks_are_never_gated_or_queued(nginx, door, accept):
    nginx.apply(rule("swarm", "/**", DOORS[door].action, cause="manual", per_minute=1))
    assert nginx.get().status == 429
    for agent in (*CHECKERS, "Amazon-Route53-Health-Check-Service (ref 1)", BROWSER):
        assert nginx.get(agent=agent, headers={"Accept": accept}).status == 200


@pytest.mark.parametrize(
    ("agent", "forwarded", "trusted", "spared"),
    [
        *((agent, None, "127.0.0.1", True) for agent in CHECKERS),
        (CHECKERS[0], VISITOR, "127.0.0.1", False),  # a client that takes the name
        (CHECKERS[0], "127.0.0.1", "127.0.0.1", False),  # and the balancer's address too
        (CHECKERS[0], None, "10.0.0.0/16", False),  # this proxy may forward no addresses at all
        ("curl/8", None, "127.0.0.1", False),
    ],
)
def test_no_automatic_throttle_meets_the_balancers_own_check(
    start, agent, forwarded, trusted, spared
):
    nginx = start(realip=False)
    throttle = rule("swarm", "/**", "throttle", per_minute=1)
    clients = {"trusted_proxies": [trusted]}
    nginx.apply(throttle, proxies=["127.0.0.1"], clients=clients)
    assert (429 not in nginx.statuses(8, address=forwarded, agent=agent)) == spared

    settings, rules = nginx.settings(clients=clients), RuleSet((throttle,), proxies=("127.0.0.1",))
    matcher = Matcher(rules, settings.clients, settings.pages.targets(), directory())
    request = page(0, "127.0.0.1", agent)._replace(forwarded=forwarded or "")
    assert (matcher.match(request) is None) == spared
