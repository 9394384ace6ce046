"""The report opens with what dominates the log, whatever it calls itself."""

import shlex
import time

import pytest
from click.testing import CliRunner

from botguard.analysis import sample
from botguard.cli.main import main
from botguard.model.text import DAY, HOUR, MINUTE
from tests.support.daemon import Stepped
from tests.support.invented import CHROME, people, spread, swarm, text_of
from tests.support.log_lines import CLAUDE, FIREFOX, GOOGLE
from tests.support.owners import write_owners

GOOGLEBOT = spread(87, agent=GOOGLE, address="66.249.66.1", target="/blog/post-{n}/")
SCANNER = spread(900, agent="-", address="203.0.113.9", target="/x{n}.php", status=404)
GUESSES = spread(
    1449,
    11 * HOUR,
    13 * HOUR,
    agent=CHROME,
    address="162.158.88.{d}",
    target="//xmlrpc.php",
    method="POST",
)
OWN_CALLS = spread(
    1397,
    agent="WordPress/6.7; https://blog.example",
    address="192.0.2.80",
    target="/wp-admin/admin-ajax.php?action=jobs",
    method="POST",
)


@pytest.fixture
def found(report):
    return lambda *parts, options=(): report("-", *options, input=text_of(*parts))


@pytest.mark.parametrize("others", [GOOGLEBOT, []], ids=["Googlebot", "no bots"])
def test_a_swarm_is_named_with_its_start_and_its_urls(found, others):
    report = found(people(113 if others else 200), others, swarm(3800, 14 * HOUR))
    first = report["culprits"][0]
    assert report["findings"][0] == (
        "A swarm on /shop/?filter_ took 95% of all pages: 3,800 requests from 3,800 addresses."
        " It began on 25 Jan 14:00 and kept on to the end."
        " 100% of the requests named a browser but loaded no assets."
        f" The rule below would have met 0 of {113 if others else 200} pages"
        " that other people read."
    )
    assert (first["began"], first["requests"]) == ("2024-01-25T14:00:00Z", 3800)
    assert [url["pattern"] for url in first["urls"]] == first["sources"] == ["/shop/?filter_"]
    assert first["urls"][0]["example"].startswith("/shop/?filter_")
    assert first["commands"] == ["sudo botguard challenge '/shop/?filter_' --for 7d"]
    assert len(report["culprits"]) == 1


@pytest.mark.parametrize("begins", [0, 14 * HOUR])
@pytest.mark.parametrize("site_shows", ["assets", "referers", "nothing"])
@pytest.mark.parametrize("swarm_shows", ["assets", "referers", "nothing"])
def test_no_sign_of_people_hides_a_swarm(found, swarm_shows, site_shows, begins):
    report = found(people(400, site_shows), swarm(900, begins, shows=swarm_shows))
    (only,) = report["culprits"]
    assert (only["sources"], only["requests"]) == (["/shop/?filter_"], 900)
    # If it was always there, and is more like people than the rest is, it may be the people.
    signs = ["nothing", "referers", "assets"].index
    unsure = not begins and signs(swarm_shows) > signs(site_shows)
    assert only["kind"] == ("busy" if unsure else "flood")
    assert (only["began"] is None) == (begins == 0)


@pytest.mark.parametrize("site_shows", ["assets", "referers", "nothing"])
def test_people_alone_are_no_culprit(found, site_shows):
    report = found(people(1500, site_shows, days=3), GOOGLEBOT[:20])
    assert report["culprits"] == []
    assert report["findings"][0].startswith("No crawler, client or flood stands out")


def test_a_log_without_user_agents_has_no_programs(report):
    common = "".join(
        row.rsplit(' "-" "')[0] + "\n" for row in text_of(people(600, "nothing")).splitlines()
    )
    assert report("-", input=common)["culprits"] == []


def test_a_crowd_is_told_as_people_and_gets_no_rule(found):
    crowd = swarm(900, 14 * HOUR, shows="assets", target="/news/we-won/")
    (only,) = found(people(300), crowd)["culprits"]
    assert (only["kind"], only["commands"]) == (
        "crowd",
        ["botguard analyze --path /news/we-won/ -"],
    )


def test_a_swarm_that_reads_what_people_read_is_told_but_gets_no_rule(found):
    (only,) = found(people(400), swarm(2000, target="/blog/post-{n}/"))["culprits"]
    assert only["finding"].startswith("A swarm all over the site took 83% of all pages")
    assert only["commands"] == ["botguard replay -"]


def test_one_day_of_a_long_log_is_found_in_a_sample(found, monkeypatch):
    monkeypatch.setattr(sample, "PAGES", 1000)
    report = found(people(4000, days=40), swarm(1000, 30.5 * DAY, 30.75 * DAY))
    (only,) = report["culprits"]
    assert (only["sources"], only["estimated"]) == (["/shop/?filter_"], True)
    assert only["requests"] == pytest.approx(1000, rel=0.2)
    assert "of the pages on 24 Feb and" in only["finding"]
    assert " about " in only["finding"]
    assert only["began"].startswith("2024-02-24T12:")


def test_scanners_are_named_though_they_name_nothing(found):
    probes = {"address": "198.51.100.{n}", "target": "/probe-{n}/.env", "status": 404}
    report = found(
        spread(770, agent="-", **probes),
        spread(170, agent=CHROME, **probes),
        people(10),
        GOOGLEBOT[:50],
    )
    assert report["findings"][0].startswith(
        "Scanners made 940 requests that failed, 94% of all pages"
    )
    assert "82% of the requests had no user agent" in report["findings"][0]
    assert report["culprits"][0]["urls"][0]["example"] == "/probe-0/.env"


def test_password_guessing_comes_before_the_sites_own_calls(found):
    first, second = found(GUESSES, OWN_CALLS, people(900))["culprits"]
    assert first["finding"].startswith("1,449 posts to //xmlrpc.php look like password guessing")
    assert (second["kind"], second["commands"]) == ("own", ["botguard analyze --bot WordPress -"])


def test_passing_for_the_sites_own_calls_hides_nothing(found):
    assert found(OWN_CALLS, people(100), GOOGLEBOT)["culprits"][0]["requests"] == 1397


def test_no_rule_is_offered_that_would_keep_the_owner_from_signing_in(found):
    guesses = swarm(500, target="/wp-login.php", method="POST")
    (only,) = found(guesses, people(300))["culprits"]
    assert (only["kind"], only["commands"]) == (
        "logins",
        ["botguard analyze --path /wp-login.php -"],
    )


@pytest.mark.parametrize(
    ("lead", "words"),
    [
        (15 * MINUTE, "was already there when the logs begin and peaked"),
        (5 * HOUR, "was first seen on 26 Jan 04:50 and peaked"),
        (30 * HOUR, "began on 27 Jan and peaked"),
    ],
)
def test_a_crawler_began_only_if_the_logs_show_a_day_without_it(found, lead, words):
    late = DAY - 10 * MINUTE
    visit = spread(1, late, agent=FIREFOX)
    report = found(visit, spread(900, late + lead, 4 * DAY, agent=CLAUDE))
    assert report["findings"][0].startswith(f"ClaudeBot {words}")


def test_a_library_on_many_addresses_is_named(found):
    report = found(people(300), spread(300, agent="python-requests/2.31", address="198.18.0.{n}"))
    assert report["findings"][0].startswith("python-requests made 300 requests")


def test_a_flood_under_ever_new_names_is_one_swarm(found):
    flood = spread(900, agent="Name{n}xBot/1.0", address="198.18.{d}.{n}", target="/?s={n}")
    assert found(people(300), flood)["culprits"][0]["requests"] == 900


def test_a_heavy_download_is_found_though_it_is_no_page(found):
    downloads = spread(40, agent=CHROME, address="203.0.113.9", target="/a.iso", size=10**9)
    (only,) = found(people(300), downloads)["culprits"]
    assert only["finding"] == "203.0.113.9 downloaded about 100% of the 40.0 GB sent."
    assert (only["urls"][0]["example"], only["commands"]) == (
        "/a.iso",
        ["botguard analyze --client 203.0.113.9 -"],
    )


def test_a_crawlers_bytes_are_told_apart_only_if_they_came_from_other_urls(found):
    crawl = spread(600, agent=CLAUDE, size=10**7)
    images = spread(40, agent=CLAUDE, target="/a.iso", size=10**9)
    assert [each["kind"] for each in found(crawl)["culprits"]] == ["crawler"]
    assert [each["kind"] for each in found(crawl, images)["culprits"]] == ["crawler", "downloads"]


@pytest.mark.parametrize("address", ["162.158.1.1", "10.0.0.5", "66.249.66.1", "192.0.2.99"])
def test_no_rule_is_offered_on_a_proxy_a_search_engine_or_an_allowed_address(
    found, tmp_path, address
):
    (tmp_path / "c.toml").write_text('clients.allow = ["192.0.2.99"]')
    heavy = spread(1500, agent=CHROME, address=address, target="/blog/post-{d}/")
    (only,) = found(people(300), heavy, options=("--config", tmp_path / "c.toml"))["culprits"]
    assert address in only["finding"]
    assert only["commands"][0].startswith(f"botguard analyze --client {address} ")


def agents_flood(agent):
    return swarm(600, agent=agent, target="/blog/post-{d}/")


FLOODS = {
    "challenge /shop/?filter_": swarm(600),
    "throttle ClaudeBot": spread(600, agent=CLAUDE),
    "throttle 203.0.113.9": SCANNER,
    f"throttle agent:{CHROME} --path //xmlrpc.php": GUESSES,
    "challenge 2001:db8::/64": spread(600, agent=CHROME, address="2001:db8::{d}"),
    "challenge AS64500": spread(
        600, agent=FIREFOX, address="100.64.{n}.1", target="/blog/post-{d}/"
    ),
    "challenge agent:Mozilla/5.0 (Odd; like (this))": agents_flood(
        "Mozilla/5.0 (Odd; like (this))"
    ),
    "analyze --bot": spread(600, agent=GOOGLE),
    "replay": agents_flood(f"{CHROME} '$(id)`\x1b[2J"),
}


@pytest.mark.parametrize("expected", FLOODS)
def test_each_next_step_is_accepted_as_a_shell_would_read_it(report, tmp_path, expected):
    daemon = Stepped(tmp_path, start=int(time.time())).start()
    daemon.stop()
    owners = write_owners(tmp_path / "owners.tsv", {(64500, "Cloud"): ["100.64.0.0/16"]})
    config, log = tmp_path / "my settings.toml", tmp_path / "it's a $log"
    config.write_text(f"""
        state_dir = "{daemon.state_dir}"
        owners.file = "{owners}"
        nginx.config = "{tmp_path}/no-nginx.conf"
    """)
    log.write_text(text_of(people(200), FLOODS[expected]))

    (command,) = report(log, "--config", config)["culprits"][0]["commands"]

    words = shlex.split(command.removeprefix("sudo "))[1:]
    assert " ".join(words).startswith(expected)
    result = CliRunner().invoke(main, words)
    assert result.exit_code == 0, result.output
