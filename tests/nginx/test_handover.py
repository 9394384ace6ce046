"""Root trusts nothing that the daemon wrote, and its answer gets back."""

import json
import os
import time
from dataclasses import fields

import pytest
from click.testing import CliRunner

from botguard.cli.main import main
from botguard.crawlers.directory import CrawlerDirectory
from botguard.model.events import Applied
from botguard.model.rules import MAX_NETWORKS, MAX_OWNER_NETWORKS, MAX_RULES, RuleSet
from botguard.model.sources import MAX_AGENT_BYTES
from botguard.nginx import oneshot
from botguard.nginx.check import screen
from botguard.nginx.handover import (
    MAX_BYTES,
    RESULT_FILE,
    RULES_FILE,
    hand_over,
    latest_stamp,
    read_result,
    take_over,
    write_result,
)
from botguard.settings.schema import Settings
from tests.support.nginx import Nginx, rule

BAD = "203.0.113.7"


@pytest.fixture
def state(tmp_path):
    (tmp_path / "state").mkdir()
    return tmp_path / "state"


def run_apply(nginx, state, *options, mode="enforce"):
    config = state.parent / "botguard.toml"
    config.write_text(f'mode = "{mode}"\nstate_dir = "{state}"\n{nginx.toml}')
    return CliRunner().invoke(main, ["apply", "--config", str(config), *map(str, options)])


def test_rules_arrive_as_they_were_sent(state):
    rules = (
        rule("agent", 'a "b" \udcff é', lasts=None, cause="manual"),
        rule("crawler", "Googlebot", "throttle", per_minute=6, genuine=("66.249.64.0/19",)),
    )
    sent = RuleSet(rules, ("192.0.2.0/24",), ("198.51.100.1",), ("10.0.0.1",), ("Bingbot",))
    answer = Applied("It failed.", False, True, ("shop at /etc/nginx/shop.conf:1",))
    for message in (sent, answer):
        assert all(getattr(message, field.name) != field.default for field in fields(message))
    hand_over(state, sent)
    assert take_over(state)[1:] == (sent, "")
    write_result(state, latest_stamp(state), answer)
    assert read_result(state) == answer


def test_the_largest_rule_set_fits(state):
    longest = ("2001:1db8:aaaa:bbbb:cccc:dddd:eeee:ffff/128",)
    agent = "\udcff" * MAX_AGENT_BYTES  # six bytes each in JSON
    worst = rule("agent", agent, site="a" * 253)
    owner = rule("owner", "AS64500", networks=longest * MAX_OWNER_NETWORKS)
    sent = RuleSet((owner, *[worst] * (MAX_RULES - 1)), *[longest * MAX_NETWORKS] * 3)
    hand_over(state, sent)
    assert take_over(state)[1:] == (sent, "")


def test_apply_needs_no_state_and_no_running_nginx(tmp_path):
    nginx = Nginx(tmp_path / "nginx")
    result = run_apply(nginx, tmp_path / "none")
    assert (result.exit_code, result.stdout) == (0, "")
    assert result.stderr == "Wrote 0 rules. nginx is not running.\n"
    assert nginx.test().returncode == 0
    assert nginx.deny_file.exists()
    assert not (tmp_path / "none").exists()


def test_each_hand_over_gets_its_own_answer(nginx, state):
    for _ in range(2):
        hand_over(state, RuleSet((rule("client", BAD),)))
        assert read_result(state) is None
        assert run_apply(nginx, state).stderr == "nginx has 1 rule.\n"
        assert read_result(state) == Applied()
    assert nginx.get(address=BAD).status == 403
    assert "observe mode" in run_apply(nginx, state, mode="observe").stderr
    assert nginx.get(address=BAD).status == 200


def test_a_hand_over_during_a_run_is_not_lost(nginx, state, monkeypatch):
    apply_rules, later = oneshot.apply_rules, [RuleSet((rule("client", BAD),))]

    def overtaken(*arguments):
        if later:
            hand_over(state, later.pop())
        return apply_rules(*arguments)

    monkeypatch.setattr(oneshot, "apply_rules", overtaken)
    assert run_apply(nginx, state).exit_code == 0
    assert nginx.get(address=BAD).status == 403


def test_rules_expire_on_time_even_after_a_slip_in_the_settings(nginx, state, tmp_path):
    soon = rule("client", BAD, lasts=100)
    hand_over(state, RuleSet((soon,)))
    assert run_apply(nginx, state, "--runtime-dir", tmp_path).exit_code == 0
    assert int((tmp_path / "due").read_text()) == int(soon.expires)

    hand_over(state, RuleSet((rule("client", BAD, lasts=-1),)))
    assert run_apply(nginx, state, mode="enforc").exit_code == 78
    result = run_apply(nginx, state, "--runtime-dir", tmp_path, mode="enforc")
    assert "last settings that were valid" in result.stderr
    assert nginx.get(address=BAD).status == 200


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda path: path.symlink_to(path.with_name("kept")), "not a plain file"),
        (os.mkfifo, "not a plain file"),
        (os.mkdir, "not a plain file"),
        (lambda path: path.write_text(" " * (MAX_BYTES + 1)), "larger than 12 MB"),
        (lambda path: path.write_text("[" * 100_000), "not JSON"),
        (lambda path: path.write_text("[" + "[]," * 500_000), "more than 500,000 values"),
        (lambda path: path.write_text('{"version": 4, "rules": []}'), "version 3"),
        (lambda path: path.write_text('{"version": 1, "rules": [], "own": 7}'), "wrong type"),
    ],
)
def test_an_unsound_file_lifts_every_rule_and_says_so(nginx, state, spoil, said):
    hand_over(state, RuleSet((rule("client", BAD),)))
    run_apply(nginx, state)
    (state / RULES_FILE).rename(state / "kept")
    spoil(state / RULES_FILE)
    result = run_apply(nginx, state)
    assert result.exit_code == 1
    assert said in result.stderr
    assert said in read_result(state).error
    assert nginx.get(address=BAD).status == 200


def test_one_bad_entry_is_reported_and_the_rest_apply(nginx, state):
    hand_over(state, RuleSet((rule("client", BAD), rule("crawler", "Mozilla"))))
    document = json.loads((state / RULES_FILE).read_text())
    document["rules"].append({"source": "everyone"})
    (state / RULES_FILE).write_text(json.dumps(document))
    result = run_apply(nginx, state)
    assert "1 of the entries" in result.stderr
    assert "block crawler Mozilla: no crawler of that name" in result.stderr
    assert (nginx.get(address=BAD).status, nginx.get().status) == (403, 200)


def test_the_answer_is_never_written_through_a_link(nginx, state, tmp_path):
    precious = tmp_path / "precious"
    precious.write_text("kept")
    hand_over(state, RuleSet())
    for name in (RESULT_FILE, f".{RESULT_FILE}.{os.getpid()}.new"):
        (state / name).symlink_to(precious)
    assert run_apply(nginx, state).exit_code == 0
    assert precious.read_text() == "kept"
    assert read_result(state) == Applied()


@pytest.mark.parametrize(
    ("source", "fields", "said"),
    [
        (("network", "203.0.112.0/23"), {}, "wider"),
        (("client", "2001:db8::/47"), {}, "wider"),
        (("client", "::ffff:0:0/96"), {}, "wider"),
        (("client", "104.16.0.1"), {}, "CDN"),
        (("client", BAD), {"lasts": None}, "last that long"),
        (("client", BAD), {"lasts": 30 * 86_400}, "last that long"),
        (("client", BAD), {"lasts": float("nan")}, "last that long"),
        (("crawler", "Googlebot"), {}, "search engine"),
        (("swarm", "/**"), {}, "never blocked"),
    ],
)
def test_what_only_the_operator_may_ask_for(source, fields, said):
    def screened(cause):
        rule_set = RuleSet((rule(*source, cause=cause, **fields),))
        return screen(rule_set, Settings(), CrawlerDirectory(), time.time())

    assert screened("budget")[0].rules == ()
    assert said in screened("budget")[1][0]
    assert screened("manual")[1] == []


@pytest.mark.parametrize(
    "rule_set",
    [
        RuleSet((rule("impostor", "Googlebot"),)),
        RuleSet((rule("agent", "a" * 513),)),
        RuleSet((rule("swarm", '/a" 1; "~.', "challenge"),)),
        RuleSet((rule("client", BAD),), allowed=("everyone",)),
        RuleSet((rule("client", BAD),) * (MAX_RULES + 1)),
    ],
)
def test_what_nobody_may_ask_for(rule_set):
    sound, faults = screen(rule_set, Settings(), CrawlerDirectory(), time.time())
    assert (sound.rules, len(faults)) == ((), 1)
