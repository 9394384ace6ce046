import re

import pytest

from botguard.model.events import PublishedRanges
from botguard.model.sources import Source
from botguard.model.text import HOUR, MINUTE
from tests.support.engine import Guard
from tests.support.people import owners, site
from tests.support.traffic import crawler_agent


@pytest.mark.parametrize(
    ("typed", "source"),
    [
        (" claudebot ", ("crawler", "ClaudeBot")),
        ("203.0.113.9", ("client", "203.0.113.9")),
        ("203.0.113.9/32", ("client", "203.0.113.9")),
        ("::ffff:203.0.113.9", ("client", "203.0.113.9")),
        ("2001:DB8::5", ("client", "2001:db8::/64")),
        ("203.0.113.9/24", ("network", "203.0.113.0/24")),
    ],
)
def test_a_manual_rule_takes_effect_at_once_and_ends_on_time(typed, source):
    guard = Guard()
    guard.ask(1001, crawler_agent("GPTBot"))

    assert guard.give("block", typed, seconds=HOUR).accepted
    assert guard.rules[source[1]].source == Source(*source)
    guard.skip(HOUR)
    assert list(guard.rules) == ["GPTBot"]


@pytest.mark.parametrize(
    "target",
    [
        "127.0.0.1",
        "10.0.0.0/24",
        "172.70.1.1",
        "Googlebot",
        "192.0.2.7",
        "66.249.66.1",
        "198.0.0.0/8",
    ],
)
def test_a_rule_on_loopback_a_proxy_or_a_search_engine_asks_for_force(target):
    guard = Guard()
    guard.tell(PublishedRanges({"Googlebot": ("192.0.2.0/24",)}, {}))

    refusal = guard.give("throttle", target)
    assert not refusal.accepted
    assert "--force" in refusal.text
    assert not guard.rules
    assert guard.give("throttle", target, force=True).accepted
    assert len(guard.rules) == 1


def test_a_misspelt_name_is_refused_with_the_nearest():
    assert 'Did you mean "ClaudeBot"' in Guard().give("block", "CluadeBot").text


def test_a_released_source_is_left_alone_for_a_while():
    guard = Guard()
    guard.ask(1001)
    assert guard.give("release", "ClaudeBot", seconds=HOUR).accepted
    guard.ask(2000)
    assert not guard.rules

    guard.skip(HOUR + MINUTE)
    guard.ask(2000)
    assert guard.rules


def test_the_undo_line_of_an_agent_rule_works_and_holds_none_of_its_text():
    guard = Guard()
    guard.ask(1100, "EvilBot/1.0 (+http://x.example; '$(reboot)')")
    handle = guard.alerts[0].text.rpartition("botguard release ")[2]

    assert handle.replace(":", "").isalnum()
    assert guard.give("release", handle).accepted
    assert not guard.rules


def test_allow_lifts_the_rules_inside_a_network_and_keeps_new_ones_off():
    guard = Guard()
    guard.ask(1001, "curl/8", "203.0.113.9")
    assert guard.rules
    guard.give("allow", "203.0.113.0/24")
    guard.ask(5000, "curl/8", "203.0.113.10")

    assert not guard.rules
    assert guard.rule_set.allowed == ("203.0.113.0/24",)
    assert "allowlist" in guard.give("block", "203.0.113.9").text


def test_release_all_keeps_only_the_configuration_and_what_is_allowed():
    guard = Guard(crawlers={"treat": {"Bytespider": "block"}})
    guard.ask(1001)
    guard.give("block", "203.0.113.9")
    guard.give("allow", "198.51.100.1")

    reply = guard.give("release-all").text
    assert reply.startswith("Released 2 rules.")
    assert reply.endswith("Bytespider (blocked).")
    assert list(guard.rules) == ["Bytespider"]
    assert guard.rule_set.allowed == ("198.51.100.1",)


@pytest.mark.parametrize("verb", ["challenge", "throttle", "block", "allow"])
@pytest.mark.parametrize(
    ("typed", "fields", "source"),
    [
        ("/shop/**", {}, Source("swarm", "/shop/**")),
        ("/?s", {"site": "Shop.example"}, Source("swarm", "/?s", "shop.example")),
        ("as64500", {}, Source("owner", "AS64500")),
        ("AS64500", {"path": "/a/*"}, Source("owner", "AS64500", path="/a/*")),
        ("AS64500 on /a/* (post)", {}, Source("owner", "AS64500", path="/a/*", trait="post")),
        ("AI-Training", {"path": "/a/**"}, Source("category", "ai-training", path="/a/**")),
        ("agent:Odd/1 on /x (post)", {}, Source("agent", "Odd/1 on /x (post)")),
    ],
)
def test_a_rule_may_name_a_path_an_owner_a_category_or_an_agent(verb, typed, fields, source):
    guard = Guard()
    guard.tell(owners())

    assert guard.give(verb, typed, **fields).accepted

    (rule,) = guard.rule_set.rules
    assert (rule.source, rule.action) == (source, verb)
    assert rule.networks == ("198.19.0.0/16",) * (source.kind == "owner")
    assert guard.give("release", guard.engine.status()["rules"][0]["handle"]).accepted
    assert not guard.rules


@pytest.mark.parametrize(
    ("typed", "fields", "words"),
    [
        ("/a b", {}, "not a path pattern"),
        ("/a", {"path": "/b"}, "takes no other path"),
        ("GPTBot", {"site": "a;b"}, "not a server name"),
        ("AS64500", {}, "no table of network owners"),
        ("agent:", {}, "1 to 512 bytes"),
        ("agent:0123abcd", {}, "Give agent:TEXT"),
        ("ai-trainng", {}, 'Did you mean "ai-training"'),
    ],
)
def test_a_target_that_names_nothing_is_refused_with_the_cause(typed, fields, words):
    reply = Guard().give("block", typed, **fields)
    assert (reply.accepted, words in reply.text) == (False, True)


def test_a_command_says_how_much_of_the_usual_it_meets_and_asks_for_force_if_that_is_much():
    outcome = site(1, hours=3).run()

    narrow = outcome.obey("botguard throttle '/shop/?filter_'")
    assert (narrow.accepted, "meets 0% of the usual traffic" in narrow.text) == (True, True)
    wide = outcome.obey("botguard throttle '/*/*/*/'")
    assert not wide.accepted
    assert 40 < int(re.search(r"is (\d+)% of the usual traffic. Add --force", wide.text)[1]) < 70
    assert outcome.obey("botguard throttle '/*/*/*/' --force").accepted


def test_every_path_at_once_asks_for_force_even_before_the_usual_is_known():
    assert "--force" in Guard().give("block", "/**").text


def test_the_operators_word_on_a_crawler_beats_that_on_its_category():
    guard = Guard(crawlers={"treat": {"seo": "block"}})
    guard.give("allow", "AhrefsBot")
    guard.give("throttle", "MJ12bot")

    assert guard.rules["seo"].excepted == ("AhrefsBot", "MJ12bot")
    assert "botguard allow" in guard.give("release", "DotBot").text
