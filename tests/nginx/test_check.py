"""What root lets through to nginx."""

import time
from functools import partial

import pytest

from botguard.crawlers.directory import CrawlerDirectory
from botguard.model.rules import MAX_OWNER_NETWORKS, RuleSet
from botguard.nginx.check import MAX_PATH_RULES, screen
from botguard.settings.schema import Settings
from tests.support.log_lines import GOOGLE
from tests.support.nginx import rule

SOME = ("192.0.2.0/24",)


def screened(*rules):
    rule_set, faults = screen(RuleSet(rules), Settings(), CrawlerDirectory(), time.time())
    return rule_set.rules, faults


@pytest.mark.parametrize(
    ("source", "action", "fields", "why"),
    [
        (("owner", "AS13335"), "challenge", {"networks": SOME}, "carrier"),
        (("owner", "AS64500"), "block", {"networks": SOME}, "never blocked"),
        (("category", "seo"), "block", {}, "never blocked"),
        (("swarm", "/a"), "block", {"trait": "program"}, "never blocked"),
        (("client", "192.0.2.1"), "block", {"trait": "no-pass"}, "never blocked"),
        (("owner", "AS13335"), "queue", {"networks": SOME, "per_minute": 9}, "carrier"),
        (("agent", GOOGLE), "block", {}, "search engine"),
        (("impostor", "googlebot"), "block", {"genuine": SOME}, "search engine"),
        (("client", "66.249.66.1"), "block", {}, "search engine"),
        (("crawler", "bingbot"), "block", {"path": "/a"}, "search engine"),
        (("crawler", "PetalBot"), "block", {}, "search engine"),
        (("crawler", "GoogleOther"), "block", {}, "search engine"),
    ],
)
def test_sources_on_which_automatic_rules_are_restricted(source, action, fields, why):
    rules, faults = screened(rule(*source, action, **fields))
    assert rules == ()
    assert why in faults[0]
    manual = rule(*source, action, cause="manual", **fields)
    assert screened(manual) == ((manual,), [])


@pytest.mark.parametrize(
    ("action", "rate", "pace", "sound"),
    [
        ("queue", 1, 60_000, True),
        ("challenge", 0, 1, True),
        ("queue", 0, 0, False),
        ("queue", 60_001, 0, False),
        ("queue", 9, -1, False),
        ("challenge", 0, 60_001, False),
        ("throttle", 9, 9, False),
    ],
)
def test_the_rate_of_a_queue_and_the_pace_are_checked(action, rate, pace, sound):
    rules, faults = screened(rule("swarm", "/**", action, per_minute=rate, pace=pace))
    assert (len(rules), len(faults)) == (sound, not sound)


def test_real_googlebot_is_served_whatever_is_blocked_automatically(nginx):
    blocks = (
        rule("network", "66.249.66.0/24"),
        rule("agent", GOOGLE),
        rule("impostor", "Googlebot", genuine=SOME),
    )
    assert "Left out" in nginx.try_apply(*blocks, rule("category", "search")).error
    assert nginx.get(agent=GOOGLE, address="66.249.66.1").status == 200


def test_past_the_cap_on_paths_an_automatic_rule_gives_way():
    automatic = [rule("swarm", f"/{n}", "challenge") for n in range(MAX_PATH_RULES)]
    manual, pathless = rule("client", SOME[0], cause="manual", path="/a"), rule("client", SOME[0])
    rules, faults = screened(*automatic, manual, pathless)
    assert set(rules) == {manual, pathless, *automatic[:-1]}
    assert len(faults) == 1


@pytest.mark.parametrize(
    ("networks", "why"),
    [((), "none of its"), (("a;",), "not an address"), (SOME * MAX_OWNER_NETWORKS, "in all")],
    ids=["none", "malformed", "too many"],
)
def test_an_owners_networks_are_checked(networks, why):
    first = rule("owner", "AS64500", "challenge", networks=SOME)
    rules, faults = screened(first, rule("owner", "AS64501", "challenge", networks=networks))
    assert rules == (first,)
    assert why in faults[0]


def networks(first, count):
    return tuple(f"11.{n >> 8}.{n & 255}.0/24" for n in range(first, first + count))


@pytest.mark.parametrize(
    ("fields", "kept", "why"),
    [
        (lambda n: {"genuine": networks(n * 2000, 2000)}, 5, "10000 networks in all"),
        (lambda n: {"not_at": tuple(f"s{n}-{m}" for m in range(100))}, 2, "200 sites in all"),
    ],
)
def test_lists_are_limited_over_all_the_rules(nginx, fields, kept, why):
    rules = (rule("client", f"198.18.0.{n}", **fields(n)) for n in range(6))
    error = nginx.try_apply(*rules).error
    assert why in error
    assert error.count("block client") == 6 - kept


def test_rules_that_multiply_each_other_are_refused_and_the_old_ones_stay(nginx):
    nginx.apply(rule("crawler", "GPTBot"))
    owner = partial(rule, "owner", cause="manual")
    wide = (owner(f"AS{n + 2}", networks=("11.0.0.0/8",)) for n in range(201))
    assert "overlap" in nginx.try_apply(owner("AS1", networks=networks(0, 1000)), *wide).error
    holes = (f"2001:db8:{n:x}::1" for n in range(400))
    block = rule("network", "2001:db8::/32", cause="manual")
    assert "30,000 parts" in nginx.try_apply(block, allowed=holes).error
    assert nginx.get(agent="GPTBot/1.2").status == 403
