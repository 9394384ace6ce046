"""Who obeys robots.txt, and is therefore asked and not refused."""

import json
import os
import shlex
from unittest.mock import patch

import pytest
from click.testing import CliRunner
from protego import Protego

from botguard.cli.main import main
from botguard.model.text import DAY
from botguard.nginx.site import Site
from tests.support.invented import people, spread, text_of
from tests.support.log_lines import CLAUDE, START
from tests.support.nginx import nginx_binary

RULES = "User-agent: *\nDisallow: /private/\nDisallow: /*?sort=\nAllow: /private/open$\n"
READS = spread(2, agent=CLAUDE, target="/robots.txt")
CRAWL = spread(900, agent=CLAUDE, target="/post-{n}/")


def asks(count, target):
    return spread(count, agent=CLAUDE, target=target)


@pytest.fixture
def judged(report, tmp_path):
    def run(*parts, rules=RULES):
        (tmp_path / "robots.txt").write_text(rules)
        (tmp_path / "log").write_text(text_of(people(300), *parts))
        return report(tmp_path / "log", "--robots", tmp_path / "robots.txt")

    return run


@pytest.mark.parametrize("target", ["/private/{n}", "/shop/?sort={n}", "/%70rivate/open/more"])
def test_one_that_ignores_it_is_named_and_gets_a_rule(judged, target):
    found = judged(READS, CRAWL, asks(40, target))
    (claude,) = found["bots"]
    assert (claude["obeys_robots_txt"], claude["forbidden"]) == (False, 40)
    assert found["culprits"][0]["commands"] == ["sudo botguard throttle ClaudeBot"]
    assert "These crawlers ask for what robots.txt forbids them: ClaudeBot." in found["findings"]


@pytest.mark.parametrize(
    ("more", "rules"),
    [
        (asks(40, "/private/open"), RULES),
        (asks(2, "/private/{n}"), RULES),
        (asks(40, "/private/{n}"), RULES + "User-agent: claudebot\nDisallow: /other/\n"),
    ],
    ids=["allowed", "a stray or two", "its own group"],
)
def test_one_that_obeys_it_is_asked_to_stay_away(judged, more, rules):
    found = judged(READS, CRAWL, more, rules=rules)
    (command,) = found["culprits"][0]["commands"]
    new = CliRunner().invoke(main, shlex.split(command)[1:]).stdout

    assert found["bots"][0]["obeys_robots_txt"] is True
    assert new.startswith(rules)
    assert not Protego.parse(new).can_fetch("/post-1/", "ClaudeBot")


def test_one_that_never_read_it_is_not_said_to_obey(judged):
    found = judged(CRAWL)
    assert found["bots"][0]["obeys_robots_txt"] is None
    assert found["culprits"][0]["commands"] == ["sudo botguard throttle ClaudeBot"]


def test_a_fetch_for_a_person_is_not_judged(judged):
    found = judged(spread(900, agent="ChatGPT-User/1.0", target="/private/{n}"))
    assert found["bots"][0]["forbidden"] is None


def test_a_long_crawl_is_judged_by_a_part_of_it(judged):
    found = judged(READS, asks(9000, "/post-{n}/"), asks(3000, "/private/{n}"))
    assert found["bots"][0]["forbidden"] == pytest.approx(3000, rel=0.1)


@pytest.fixture
def host(tmp_path):
    """Two sites with a log each. The shop's robots.txt is as `shop` says."""

    def run(*words, shop="root HERE/shop;", changed=START - 2 * DAY):
        for name, rules in (("shop", RULES), ("blog", "User-agent: *\nDisallow: /post\n")):
            (tmp_path / name).mkdir(exist_ok=True)
            (tmp_path / name / "robots.txt").write_text(rules)
            os.utime(tmp_path / name / "robots.txt", (changed, changed))
        (tmp_path / "shop.log").write_text(text_of(READS, CRAWL, asks(40, "/private/{n}")))
        (tmp_path / "blog.log").write_text(text_of(asks(70, "/private/{n}")))
        sites = f"""events {{}} http {{ root HERE/blog;
            server {{ server_name shop.example; access_log HERE/shop.log; {shop} }}
            server {{ server_name blog.example; access_log HERE/blog.log; }}
        }}"""
        (tmp_path / "nginx.conf").write_text(sites.replace("HERE", str(tmp_path)))
        nginx = f'nginx.config = "{tmp_path}/nginx.conf"\nnginx.binary = "{nginx_binary()}"'
        (tmp_path / "c.toml").write_text(f'state_dir = "{tmp_path}"\n{nginx}')
        return CliRunner().invoke(main, [*words, "--config", str(tmp_path / "c.toml")])

    return run


@pytest.mark.parametrize(
    ("shop", "forbidden"),
    [
        ("root HERE/shop;", 40),
        ("location / { root HERE/shop; }", 40),
        ("root HERE/shop; location = /robots.txt { access_log HERE/shop.log; }", 40),
        ("location = /robots.txt { alias HERE/shop/robots.txt; }", 40),
        ("location / { proxy_pass http://127.0.0.1:9; }", 0),
    ],
)
def test_each_site_is_judged_by_the_file_that_it_serves(host, shop, forbidden):
    (claude,) = json.loads(host("analyze", "--json", shop=shop).stdout)["bots"]
    assert claude["forbidden"] == forbidden


@pytest.mark.parametrize("words", [["analyze"], ["robots", "--site", "shop.example"]])
def test_nginxs_configuration_is_read_once(host, words):
    with patch.object(Site, "__init__", autospec=True, side_effect=Site.__init__) as read:
        assert host(*words).exit_code == 0
    assert read.call_count == 1


def test_a_crawler_has_a_day_to_learn_of_a_change(host):
    (claude,) = json.loads(host("analyze", "--json", changed=START).stdout)["bots"]
    assert claude["obeys_robots_txt"] is None


def test_robots_adds_to_the_file_of_the_site_that_is_named(host):
    assert "--site: blog.example, shop.example" in host("robots").stderr
    assert host("robots", "--site", "shop.example").stdout.startswith(RULES)
