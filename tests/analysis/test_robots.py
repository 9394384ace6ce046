"""What `robots` prints, read back by a robots.txt parser."""

from urllib.robotparser import RobotFileParser

import pytest
from click.testing import CliRunner
from protego import Protego

from botguard.cli.main import main
from tests.support.log_lines import GOOGLE, line

BING = "Mozilla/5.0 (compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm)"
NAMES = (
    *("ClaudeBot", "GPTBot", "CCBot", "Google-Extended", "Applebot-Extended"),
    *("Googlebot", "Applebot", "OAI-SearchBot", "AhrefsBot"),
)


@pytest.fixture
def robots(tmp_path):
    def run(*options, settings="", logs=("-",), old=None):
        nothing = f'logs.paths = ["{tmp_path}/none.log"]\nnginx.config = "{tmp_path}/none.conf"'
        (tmp_path / "c.toml").write_text(f"{nothing}\n{settings}")
        if old is not None:
            (tmp_path / "robots.txt").write_bytes(old if isinstance(old, bytes) else old.encode())
            options += ("--robots", str(tmp_path / "robots.txt"))
        words = ["robots", *logs, "--config", str(tmp_path / "c.toml"), *options]
        return CliRunner().invoke(main, words, input=line() + line(GOOGLE) + line(BING))

    return run


def disallowed(result):
    assert result.exit_code == 0, result.output
    parser = RobotFileParser()
    parser.parse(result.stdout.splitlines())
    return tuple(name for name in NAMES if not parser.can_fetch(name, "/"))


@pytest.mark.parametrize("logs", [("-",), ()], ids=["logs", "no logs"])
def test_a_category_is_covered_whole_with_the_tokens_that_no_log_shows(robots, logs):
    result = robots("--disallow", "AI-training", logs=logs)
    assert disallowed(result) == NAMES[:5]
    agents = [text for text in result.stdout.splitlines() if text.startswith("User-agent")]
    assert len(agents) == len(set(agents))


def test_a_name_need_not_be_in_the_logs(robots):
    result = robots("--disallow", "ahrefsbot", "--disallow", "applebot-extended")
    assert disallowed(result) == ("Applebot-Extended", "AhrefsBot")


def test_the_configuration_blocks_a_category_and_excepts_a_crawler(robots):
    treat = 'crawlers.treat = {ai-training = "block", GPTBot = "allow"}'
    for options in ((), ("--disallow", "ai-training")):
        assert disallowed(robots(*options, settings=treat)) == (NAMES[0], *NAMES[2:5])


@pytest.mark.parametrize(
    ("name", "hint"), [("ai-trainig", 'mean "ai-training"'), ("zzzz", "The categories: ai-")]
)
def test_an_unknown_name_is_refused(robots, name, hint):
    result = robots("--disallow", name)
    assert (result.exit_code, result.stdout) == (2, "")
    assert hint in result.stderr


OWNERS = "User-agent: *\nDisallow: /private/ # ours\nAllow: /private/open\n\nSitemap: /map.xml\n"
FILES = {
    "plain": OWNERS,
    "from Notepad": "\ufeff" + OWNERS.replace("\n", "\r\n").rstrip(),
    "in any case": "USER-AGENT : *\ndisallow:/private/\n",
    "two groups for all": "User-agent: *\nDisallow: /a\nUser-agent: *\nDisallow: /private/\n",
    "its own group": OWNERS + "\nUser-agent: GPTBot\nUser-agent: claudebot\nDisallow: /a\n",
    "its family's group": OWNERS + "\nUser-agent: Claude\nDisallow: /a\n",
    "a last group with no rule": OWNERS + "\nUser-agent: Other\nCrawl-delay: 3\n",
    "empty": "",
}
TARGETS = ("/", "/a", "/private/x", "/private/open")


@pytest.mark.parametrize("old", FILES.values(), ids=FILES)
def test_a_delay_changes_nothing_of_what_any_crawler_may_fetch(robots, old):
    text = robots("--disallow", "CCBot", old=old).stdout
    before, after = Protego.parse(old.lstrip("\ufeff")), Protego.parse(text)

    for name in ("ClaudeBot", "bingbot", "Googlebot", "GPTBot", "Other"):
        assert [after.can_fetch(each, name) for each in TARGETS] == [
            before.can_fetch(each, name) for each in TARGETS
        ]
    assert (after.crawl_delay("ClaudeBot"), after.crawl_delay("bingbot")) == (18, 5)
    assert not after.can_fetch("/", "CCBot")
    assert list(after.sitemaps) == list(before.sitemaps)
    assert robots("--disallow", "CCBot", old=text).stdout == text


def test_a_last_group_with_no_rule_is_closed_before_ours(robots):
    """RFC 9309 ends a group's names only at a rule, so the ban would be Other's too."""
    text = robots("--disallow", "ClaudeBot", old="User-agent: Other\nCrawl-delay: 3").stdout
    assert text.startswith("User-agent: Other\nCrawl-delay: 3\nDisallow:\n")


def test_without_the_file_nothing_that_is_printed_cancels_a_line_of_it(robots):
    result = robots("--disallow", "CCBot")
    pasted = Protego.parse(OWNERS + result.stdout)
    assert not any(pasted.can_fetch("/private/x", name) for name in (*NAMES, "bingbot"))
    assert "--robots" in result.stderr


def test_a_ban_that_an_old_allow_would_beat_is_pointed_out(robots):
    result = robots("--disallow", "ClaudeBot", old="User-agent: ClaudeBot\nAllow: /\n")
    assert "the group for ClaudeBot has Allow lines" in result.stderr


@pytest.mark.parametrize(
    ("old", "cause"), [(OWNERS.encode("utf-16"), "UTF-8"), (OWNERS * 9000, "500 KiB")], ids=[1, 2]
)
def test_a_file_that_crawlers_could_not_read_is_refused(robots, old, cause):
    result = robots(old=old)
    assert (result.exit_code, result.stdout) == (1, "")
    assert cause in result.stderr
