"""An address, path or site from an alert leads to what it fetched."""

import csv

import pytest

from botguard.analysis import sites
from tests.support.invented import CHROME, people, spread, text_of
from tests.support.log_lines import CLAUDE, GOOGLE, line
from tests.support.owners import write_owners

SCRAPER = spread(300, agent=CHROME, address="203.0.113.9", target="/shop/?page={n}")
NEIGHBOUR = spread(20, agent=CHROME, address="203.0.113.90", target="/about/")
IPV6 = spread(50, agent=CHROME, address="2001:db8::{n}", target="/?s={n}")
# Its address is in the line, but is not the client's.
MENTION = spread(7, agent=CHROME, address="192.0.2.1", target="/whois/203.0.113.9")
REFUSED = spread(40, agent=CLAUDE, target="/shop/hats/", status=429)
LOG = text_of(people(100), SCRAPER, NEIGHBOUR, IPV6, MENTION, REFUSED)
WITH_HOST = (
    '$host $remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent'
    ' "$http_referer" "$http_user_agent"'
)


@pytest.mark.parametrize(
    ("client", "requests"),
    [
        ("203.0.113.9", 300),
        (" 203.0.113.9 ", 300),
        ("203.0.113.0/24", 320),
        ("203.0.113.9/24", 320),
        ("2001:DB8::ffff", 50),
        ("[2001:db8::1]", 50),
        ("2001:db8::/48", 50),
        ("as64500", 320),
        ("198.51.100.1", 0),
    ],
)
def test_a_client_is_an_address_a_network_or_an_owner(report, tmp_path, client, requests):
    owners = write_owners(tmp_path / "owners.tsv", {(64500, "Cloud"): ["203.0.113.0/24"]})
    (config := tmp_path / "c.toml").write_text(f'owners.file = "{owners}"')
    found = report("-", "--client", client, "--config", config, input=LOG)
    assert (found["requests"], found["lines"]) == (requests, LOG.count("\n"))


def test_a_client_leads_to_its_urls_and_a_rule(report):
    first = report("-", "--client", "203.0.113.9", input=LOG * 2)["culprits"][0]
    assert first["finding"].startswith("203.0.113.9 made 600 requests, for 600 pages")
    assert first["urls"] == [{"pattern": "/shop/?page", "share": 1, "example": "/shop/?page=0"}]
    assert first["commands"] == ["sudo botguard challenge 203.0.113.9 --for 7d"]


def test_a_light_client_may_be_a_person_and_gets_no_rule(report):
    assert report("-", "--client", "203.0.113.90", input=LOG)["culprits"] == []


def test_a_client_is_found_behind_a_trusted_proxy(report, tmp_path):
    (config := tmp_path / "c.toml").write_text('clients.trusted_proxies = ["10.0.0.0/8"]')
    log = line(address="10.0.0.1", tail=' "203.0.113.9"') + line(tail=' "203.0.113.9"')
    assert report("-", "--client", "203.0.113.9", "--config", config, input=log)["requests"] == 1


@pytest.mark.parametrize(
    ("options", "requests"),
    [
        (["--path", "/shop/?page"], 300),
        (["--path", "/shop/hats/"], 40),
        (["--path", "/?s"], 50),
        (["--path", "/shop/**", "--bot", "ClaudeBot"], 40),
        (["--path", "/about/", "--client", "203.0.113.0/24"], 20),
    ],
)
def test_a_path_selects_as_a_rule_would_and_options_combine(report, options, requests):
    assert report("-", *options, input=LOG)["requests"] == requests


@pytest.mark.parametrize(
    ("option", "value", "words"),
    [
        ("--client", "ClaudeBot", "expected an address"),
        ("--client", "203.0.113.256", "expected an address"),
        ("--client", "", "expected an address"),
        ("--path", "shop", "expected a path pattern"),
    ],
)
def test_what_selects_nothing_by_mistake_is_refused(analyze, option, value, words):
    assert words in analyze("-", option, value, input=LOG, status=2).stderr


def test_refusals_statuses_and_categories_add_up(report):
    found = report("-", input=LOG + line(GOOGLE, status=404))
    assert found["statuses"] == {"200": found["requests"] - 41, "404": 1, "429": 40}
    assert found["refused"] == 40
    by_category = [(row["name"], row["requests"], row["refused"]) for row in found["categories"]]
    assert by_category == [("ai-training", 40, 40), ("search", 1, 0)]
    claude = found["bots"][0]
    assert (claude["operator"], claude["refused"]) == ("Anthropic", 40)
    assert "no visitors" in claude["refusing_loses"]


@pytest.fixture
def with_nginx(tmp_path):
    """It serves the shop, under two names."""
    conf, config = tmp_path / "nginx.conf", tmp_path / "c.toml"
    conf.write_text("events {} http { server { server_name shop.example www.shop.example; } }")
    config.write_text(f'nginx.config = "{conf}"')
    return "--config", config


@pytest.fixture
def two_sites(tmp_path, with_nginx):
    hosts = ["shop.example"] * 5 + ["WWW.Shop.Example:443", "blog.example", "blog.example."]
    (log := tmp_path / "access.log").write_text("".join(f"{host} {line()}" for host in hosts))
    return log, "--format", WITH_HOST, *with_nginx


def test_each_site_has_its_totals_however_its_name_was_sent(report, analyze, two_sites):
    found = report(*two_sites, "--by", "site")["sites"]
    totals = [(site["name"], site["requests"]) for site in found]
    assert totals == [("shop.example", 6), ("blog.example", 2)]
    assert report(*two_sites, "--site", "BLOG.example")["requests"] == 2
    assert report(*two_sites, "--site", "www.shop.example")["requests"] == 6
    rows = list(csv.reader(analyze(*two_sites, "--by", "site", "--csv").stdout.splitlines()))
    assert rows[:2] == [
        ["site", "name", "category", "requests"],
        ["shop.example", "ClaudeBot", "ai-training", "6"],
    ]


def test_a_misspelt_site_gets_a_hint(analyze, two_sites):
    assert "shop.example" in analyze(*two_sites, "--site", "shpo.example").stderr


def test_a_log_that_names_no_site_says_so(analyze, with_nginx):
    failed = analyze("-", "--site", "shop.example", *with_nginx, input=LOG, status=1)
    assert "$server_name" in failed.stderr
    assert "$server_name" in analyze("-", "--by", "site", *with_nginx, input=LOG).stderr


def test_invented_hosts_are_pooled_and_the_total_holds(report, monkeypatch):
    monkeypatch.setattr(sites, "MAX_SITES", 5)
    hosts = ["shop.example"] * 50 + [f"x{n}.example" for n in range(100)]
    log = "".join(f"{host} {line()}" for host in hosts)
    found = report("-", "--format", WITH_HOST, input=log)["sites"]
    assert (found[0]["name"], found[0]["requests"]) == ("shop.example", 50)
    assert (len(found), sum(site["requests"] for site in found)) == (6, 150)
