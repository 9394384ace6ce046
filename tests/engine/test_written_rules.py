"""A [[rule]] does what the same command would."""

from dataclasses import replace

import pytest

from botguard.model.events import OwnerTable
from botguard.owners.source import open_owners
from botguard.settings.schema import Settings
from tests.support.engine import Guard
from tests.support.nginx import BROWSER
from tests.support.owners import write_owners

TARGETS = [
    {"target": target}
    for target in ("GPTBot", "seo", "192.0.2.7", "2001:db8::/48", "agent:My/1.0", "/shop/**")
] + [{"target": "GPTBot", "site": "Shop.example", "path": "/search/**"}]


def as_sent(guard):
    rules = (replace(rule, cause="", pass_percent=1) for rule in guard.rule_set.rules)
    return replace(guard.rule_set, rules=tuple(rules))


def with_list(action, *networks):
    guard = Guard(rule=[{"target": "file:/etc/list", "action": action}])
    (rule,) = guard.settings.written
    guard.settings = guard.settings.with_written([rule._replace(networks=networks)])
    guard.restart()
    return guard


@pytest.mark.parametrize("action", ["allow", "block", "throttle", "challenge", "queue"])
@pytest.mark.parametrize("keys", TARGETS, ids=str)
def test_nginx_is_sent_the_same_as_for_the_command(keys, action):
    by_command, written = Guard(), Guard(rule=[keys | {"action": action}])
    assert by_command.give(action, **keys, force=True).accepted
    assert as_sent(written) == as_sent(by_command)
    assert [rule["origin"] for rule in written.engine.status()["rules"]] == ["config"]


def test_what_is_allowed_gets_no_automatic_rule():
    guard = Guard(rule=[{"target": t, "action": "allow"} for t in ("ClaudeBot", "192.0.2.0/24")])
    guard.ask(3000)
    guard.ask(3000, "curl/8", "192.0.2.7")
    assert (guard.rules, guard.alerts) == ({}, [])
    guard.ask(3000, "curl/8", "198.51.100.7")
    assert list(guard.rules) == ["198.51.100.7"]


def test_a_new_allow_ends_the_automatic_rule_at_once():
    guard = Guard()
    guard.ask(3000)
    assert list(guard.rules) == ["ClaudeBot"]
    guard.settings = Guard(rule=[{"target": "ai-training", "action": "allow"}]).settings
    guard.restart()
    assert guard.rules == {}


def test_it_wins_over_treat_and_a_command_wins_over_it():
    rule = {"target": "GPTBot", "action": "throttle", "per_minute": 7}
    guard = Guard(rule=[rule], crawlers={"treat": {"GPTBot": "block"}})
    assert guard.rules["GPTBot"].per_minute == 7
    assert "Change it there" in guard.give("release", "GPTBot").text
    guard.give("block", "GPTBot")
    assert guard.rules["GPTBot"].action == "block"
    guard.give("release-all")
    assert guard.rules["GPTBot"].per_minute == 7


def test_an_allowed_list_is_spared_like_any_allowed_address():
    guard = with_list("allow", "192.0.2.0/24")
    guard.ask(3000, BROWSER, "192.0.2.7")
    assert (guard.rules, guard.rule_set.allowed) == ({}, ("192.0.2.0/24",))


def test_explain_finds_an_address_in_a_list():
    guard = with_list("block", "192.0.2.0/24", "10.0.0.0/8")
    explain = guard.engine.explainer().target
    assert explain("192.0.2.7")["rule"]["handle"] == "file:/etc/list"
    assert explain("file:/etc/list")["facts"]["Holds"] == "2 addresses and networks"
    assert explain("198.51.100.7")["rule"] is explain("10.0.0.7")["rule"] is None
    assert not guard.give("throttle", "file:/etc/list").accepted


def test_a_rule_on_an_owner_waits_for_the_table_and_holds_up_no_other(tmp_path):
    guard = Guard(rule=[{"target": t, "action": "block"} for t in ("AS64500", "GPTBot")])
    guard.wait(240)
    assert (list(guard.rules), guard.alerts) == (["GPTBot"], [])
    assert sorted(rule["live"] for rule in guard.engine.status()["rules"]) == [False, True]
    guard.wait(180)
    assert guard.titles == ["The rule on AS64500 meets nobody"]

    file = write_owners(tmp_path / "owners.tsv", {(64500, "EXAMPLE"): ["198.18.0.0/16"]})
    guard.tell(OwnerTable(open_owners(Settings(state_dir=tmp_path, owners={"file": file}))))
    assert guard.rules["AS64500"].networks == ("198.18.0.0/16",)
    guard.wait(60)
    assert guard.engine.status()["problems"] == []
