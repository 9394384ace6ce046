"""What the report says about a known history."""

import csv
import io

import pytest

from tests.support.log_lines import CLAUDE, CLAUDE_BY_DAY, FIREFOX, START, line

CRAWLED = sum(CLAUDE_BY_DAY)
HEAVY = ("clients", "networks", "paths")


def test_it_opens_with_who_since_when_and_the_peak(report, outage):
    first, _, totals = report(outage)["findings"]
    assert first == (
        "ClaudeBot began on 25 Jan and peaked at 520 requests on 1 Feb, 62% of that day's pages."
        " It is run by Anthropic, and refusing it loses a place in AI training, but no visitors."
        " None has come since 2 Feb, so no rule is needed."
    )
    assert totals == (
        "Named bots took 31% of all pages, 100% of server time and 7% of the 13.7 MB sent."
    )


def test_totals_and_crawlers(report, outage):
    found = report(outage)
    assert (found["lines"], found["unparsed"], found["requests"]) == (6925, 0, 6925)
    assert (found["pages"], found["bytes"]) == (5605, 5725 * 512 + 1200 * 9000)
    claude, google = found["bots"]
    assert list(claude.pop("days").values()) == [count for count in CLAUDE_BY_DAY if count]
    assert claude == {
        "name": "ClaudeBot",
        "category": "ai-training",
        "operator": "Anthropic",
        "refusing_loses": "a place in AI training, but no visitors",
        "obeys_robots_txt": None,
        "forbidden": None,
        "refused": 0,
        "requests": CRAWLED,
        "pages": CRAWLED,
        "bytes": CRAWLED * 512,
        "seconds": CRAWLED / 4,
        "timed": CRAWLED,
        "addresses": 200,
        "addresses_estimated": False,
        "robots_txt": 0,
        "first_seen": "2024-01-25T00:00:00Z",
        "last_seen": "2024-02-02T23:55:02Z",
    }
    assert (google["name"], google["pages"], google["robots_txt"]) == ("Googlebot", 0, 120)


def test_what_no_rule_meets_is_not_a_page(report, tmp_path):
    (tmp_path / "c.toml").write_text('pages.exempt = ["/healthz"]')
    exempt = ("/robots.txt", "/robots.txt?a=1", "/.well-known/acme-challenge/a1", "/healthz/db")
    pages = ("/healthz/../docs", "/robots.txt/", "/docs/robots.txt")
    log = "".join(line(target=target) for target in (*exempt, *pages, "/logo.png"))
    found = report("-", "--config", tmp_path / "c.toml", input=log)
    assert (found["requests"], found["pages"], found["bots"][0]["robots_txt"]) == (8, 3, 2)
    assert {path["name"] for path in found["paths"]} == {"/healthz/*/*", *pages[1:]}


def test_files_come_in_rotation_order(report, outage):
    files = report(f"{outage}/access.log*")["files"]
    assert [file["bots"].get("ClaudeBot", 0) for file in files] == CLAUDE_BY_DAY


def test_heaviest_clients_networks_and_paths(report, outage):
    found = report(outage)
    top = {key: [(h["name"], h["pages"]) for h in found[key][:2]] for key in found if key in HEAVY}
    assert top == {
        "clients": [("2001:db8::/64", 3840), ("198.51.100.4", 14)],
        "networks": [("2001:db8::/48", 3840), ("198.51.100.0/24", CRAWLED)],
        "paths": [("/?s", 3840), ("/tag/*/", CRAWLED)],
    }
    assert found["networks"][1]["last_bot"] == "ClaudeBot"
    assert "2001:db8::/64 took 69% of all pages" in found["findings"][1]


def test_one_crawler_has_the_same_figures_alone(report, outage):
    whole, alone = report(outage), report(outage, "--bot", "claudebot")
    assert alone["bots"] == whole["bots"][:1]
    assert (alone["lines"], alone["requests"]) == (whole["lines"], CRAWLED)
    assert [file["requests"] for file in alone["files"]] == CLAUDE_BY_DAY
    assert alone["statuses"] == {"200": CRAWLED}
    assert "It did not ask for robots.txt in these logs." in alone["findings"]


@pytest.mark.parametrize("agent", ["CLAUDEBOT/1", "Yahoo! Slurp", "Café-Crawler/1", "蜘蛛蜘蛛/1"])
def test_one_crawler_is_found_by_its_agent_alone(report, agent):
    log = line(agent) + "\n" + line(FIREFOX, referer=agent, target="/ClaudeBot") + line(agent)[:-1]
    bots = report("-", input=log)["bots"]
    alone = report("-", "--bot", bots[0]["name"], input=log)
    assert (alone["lines"], alone["requests"], alone["bots"]) == (3, 2, bots)


def test_a_misspelt_crawler_gets_a_hint(analyze, outage):
    result = analyze(outage, "--bot", "CloudeBot")
    assert 'Did you mean "ClaudeBot"?' in result.stderr
    assert "There is no request from CloudeBot in 6,925 lines." in result.stdout


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--bot", "Googlebot"), "was already there when the logs begin and peaked"),
        (("--since", "2024-02-01"), "was already there before this period and peaked"),
        (("--since", "2024-01-25"), "began on 25 Jan and peaked"),
    ],
)
def test_a_crawler_was_already_there_only_if_it_may_have_begun_earlier(
    report, outage, options, words
):
    assert words in report(outage, *options)["findings"][0]


def test_a_surge_is_told_from_a_beginning(report):
    days = [2, 3, 2, 400, 900]
    log = "".join(line(time=START + day * 86_400) * count for day, count in enumerate(days))
    assert "when the logs begin, surged on 28 Jan" in report("-", input=log)["findings"][0]


def test_a_cdn_in_front_is_pointed_out(report):
    findings = report("-", input=line(FIREFOX, address="162.158.1.1") * 2000)["findings"]
    assert "belong to Cloudflare" in findings[-1]


@pytest.mark.parametrize("address", ["127.0.0.1", "10.0.0.5"])
@pytest.mark.parametrize(("agents", "is_proxy"), [(1, False), (20, True)])
def test_a_private_address_is_a_proxy_only_if_it_speaks_for_many(report, address, agents, is_proxy):
    log = "".join(line(f"{FIREFOX}.{n % agents}", address=address) for n in range(2000))
    findings = report("-", input=log)["findings"]
    assert any("probably proxies" in finding for finding in findings) == is_proxy


def test_since_and_until_take_whole_days(report, outage):
    found = report(outage, "--since", "2024-01-26", "--until", "2024-01-27")
    assert found["bots"][0]["days"] == {"2024-01-26": 210, "2024-01-27": 320}
    assert found["lines"] == 6925


@pytest.mark.parametrize(
    ("zone", "days"),
    [
        ("UTC", {"2024-03-30": 2, "2024-03-31": 1}),
        ("Europe/Paris", {"2024-03-30": 1, "2024-03-31": 1, "2024-04-01": 1}),  # summer time begins
        ("+05:30", {"2024-03-31": 2, "2024-04-01": 1}),
    ],
)
def test_days_follow_the_time_zone(report, zone, days):
    march_30 = START + 65 * 86_400
    log = "".join(line(time=march_30 + hours * 3600) for hours in (18.5, 23, 46))
    (bot,) = report("-", "--tz", zone, input=log)["bots"]
    assert (bot["days"], bot["first_seen"]) == (days, "2024-03-30T18:30:00Z")


@pytest.mark.parametrize(
    ("by", "row"),
    [
        ("day", ["2024-02-01", "ClaudeBot", "ai-training", "520"]),
        ("hour", ["2024-02-01T00:00:00Z", "ClaudeBot", "ai-training", "22"]),
        ("file", ["access.log.3.gz", "ClaudeBot", "ai-training", "520"]),
    ],
)
def test_csv_by_period(analyze, outage, monkeypatch, by, row):
    monkeypatch.chdir(outage)
    rows = list(csv.reader(io.StringIO(analyze(".", "--csv", "--by", by).stdout)))
    assert rows[0] == [by, "name", "category", "requests"]
    assert row in rows


@pytest.mark.parametrize(
    "options", [(), ("--bot", "ClaudeBot"), ("--by", "file"), ("--by", "hour")]
)
def test_the_terminal_report_fits_80_columns_without_cutting_a_figure(analyze, outage, options):
    long_names = line("X" * 90 + "bot", address="2001:db8:1234:5678::1", target="/a" * 3 + "b" * 19)
    text = analyze(outage, "-", *options, input=long_names, env={"COLUMNS": "80"}).stdout
    assert max(map(len, text.splitlines())) <= 80
    assert ["ClaudeBot", "ai-training", "1,765", "1,765"] in [
        t.split()[:4] for t in text.split("\n")
    ]
    assert "▂▄▅▁▃▁▂█▅" in text
    assert "\x1b" not in text


def test_the_config_names_logs_proxies_assets_and_crawlers(report, tmp_path):
    (tmp_path / "access.log.1").write_text(line("partner/1", tail=' "203.0.113.7"'))
    (tmp_path / "access.log").write_text(line(CLAUDE, target="/static/a"))
    (tmp_path / "c.toml").write_text(f"""
        logs.paths = ["{tmp_path}/*.log"]
        nginx.config = "{tmp_path}/no-nginx.conf"
        clients.trusted_proxies = ["192.0.2.0/24"]
        pages.assets = ["/static/"]
        crawlers.custom = [{{name = "Partner", contains = "partner/"}}]""")
    found = report("--config", tmp_path / "c.toml")
    assert [(bot["name"], bot["pages"]) for bot in found["bots"]] == [
        ("Partner", 1),
        ("ClaudeBot", 0),
    ]
    assert found["clients"][0]["name"] == "203.0.113.7"
