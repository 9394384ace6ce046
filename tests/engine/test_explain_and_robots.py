import json
import time

import pytest
from click.testing import CliRunner

from botguard.cli.main import main
from botguard.replay.incident import GOOGLEBOT, combined
from tests.support.daemon import CLAUDEBOT, Stepped
from tests.support.floods import Flood
from tests.support.people import owners, site
from tests.support.traffic import CHROME, crawler_agent, page


@pytest.fixture
def explain(tmp_path):
    daemon = Stepped(tmp_path, start=int(time.time())).start()
    daemon.crawl()
    daemon.give("block", "203.0.113.0/24")
    daemon.run(5)
    daemon.stop()
    config = tmp_path / "botguard.toml"
    config.write_text(f'mode = "enforce"\nstate_dir = "{daemon.state_dir}"\n')

    def run(subject, *options, **given):
        arguments = ["explain", subject, "--config", str(config), *options]
        return CliRunner().invoke(main, arguments, **given)

    return run


def test_a_crawler_is_explained_with_its_evidence_and_its_end(explain):
    words = " ".join(explain("claudebot").stdout.split())

    assert "ClaudeBot (ai-training), run by Anthropic" in words
    assert "throttled to 1 page/min for 6 h" in words
    assert "100 pages in an hour, over the limit of 60" in words
    assert "Until 20" in words


@pytest.mark.parametrize(
    ("address", "agent", "target", "source"),
    [
        ("198.18.0.1", CLAUDEBOT, "/", "ClaudeBot"),
        ("198.18.0.1", CLAUDEBOT, "/robots.txt", None),
        ("203.0.113.9", CLAUDEBOT, "/", "203.0.113.0/24"),
        ("198.18.0.1", CHROME, "/", None),
    ],
)
def test_a_log_line_is_traced_to_the_rule_that_meets_it(explain, address, agent, target, source):
    line = combined(page(time.time(), address, agent, target))

    for result in (explain(line, "--json"), explain("-", "--json", input=line)):
        rule = json.loads(result.stdout)["rule"]
        assert (rule and rule["source"]) == source


def test_an_address_is_explained(explain):
    assert "203.0.113.0/24: blocked until released" in explain("203.0.113.9").stdout
    assert "a proxy or a CDN" in explain("172.70.1.1").stdout
    assert explain("nonsense").exit_code == 1


def test_robots_lines_are_for_the_crawlers_seen(tmp_path):
    names = ("ClaudeBot", "GPTBot", "Bytespider", "Made\\x0AUser-agent: *Bot")
    agents = (*map(crawler_agent, names), GOOGLEBOT, CHROME)
    log = tmp_path / "access.log"
    log.write_text("".join(combined(page(time.time(), "198.18.0.1", agent)) for agent in agents))

    words = ["robots", str(log), "--disallow", "bytespider", "--robots", "/dev/null"]
    output = CliRunner().invoke(main, words).stdout

    groups = [
        [line for line in group.split("\n") if line[:1] not in "#"]
        for group in output.split("\n\n")
    ]
    assert sorted(filter(None, groups)) == [
        ["User-agent: Bytespider", "Disallow: /"],
        ["User-agent: ClaudeBot", "Disallow:", "Crawl-delay: 18"],
    ]


def test_a_flood_is_explained_by_its_step_and_anything_else_by_why_it_has_no_rule():
    scene = site(1, hours=1.8)
    Flood("cloud", "libraries", "plain", "facets").add_to(scene, 1.5, per_second=3)
    explainer = scene.run(balance=200, events=[owners()]).engine.explainer()

    flood = explainer.target("198.19.7.7")["facts"]
    assert flood["Owner"] == "AS64500 (EXAMPLE-CLOUD)"
    assert flood["Step"] == "2 of 4, a throttle, to its share"
    assert "% of the excess, 0% of usual traffic; it is no person" in flood["Evidence"]
    assert explainer.target("/*/*/*/")["facts"]["Rule"] == "none"
    assert "not a cause" in explainer.target("203.0.113.77")["facts"]["Reason"]
