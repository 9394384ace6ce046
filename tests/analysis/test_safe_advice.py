"""A command is offered only where it would do good, and spare people."""

import pytest

from botguard.model.text import DAY, HOUR
from tests.support.invented import CHROME, people, spread, swarm, text_of
from tests.support.log_lines import CLAUDE

MONTH = people(3000, days=30)


@pytest.fixture
def first(report):
    return lambda *parts, options=(): report("-", *options, input=text_of(*parts))["culprits"][0]


def rules(culprit):
    return [command for command in culprit["commands"] if command.startswith("sudo")]


@pytest.mark.parametrize("site_shows", ["assets", "referers", "nothing"])
@pytest.mark.parametrize(
    "query", ["gclid={}", "gad_source=1&gbraid={}", "utm_source=x&fbclid={}", "srsltid={}"]
)
def test_paid_clicks_are_a_crowd(first, query, site_shows):
    clicks = [row | {"target": "/?" + query.format(n)} for n, row in enumerate(swarm(3000))]
    culprit = first(people(400, site_shows), clicks)
    assert (culprit["kind"], rules(culprit)) == ("crowd", [])


@pytest.mark.parametrize("target", ["/?s={0}&gclid={0}", "/tag/t{0}/?gclid={0}"])
def test_a_click_id_hides_no_search_or_crawl(first, target):
    flood = [row | {"target": target.format(n)} for n, row in enumerate(swarm(3000))]
    culprit = first(people(400), flood)
    assert (culprit["kind"], len(rules(culprit))) == ("flood", 1)


@pytest.mark.parametrize("options", [(), ("--client", "203.0.113.9")])
def test_an_administrator_whose_dashboard_calls_all_day_is_not_throttled(first, options):
    calls = spread(3000, address="203.0.113.9", method="POST", target="/wp-admin/admin-ajax.php")
    dashboard = [row | {"agent": CHROME} for row in calls]
    script = [row | {"agent": "", "status": 500} for row in calls]
    assert rules(first(people(400), dashboard, options=options)) == []
    assert "throttle 203.0.113.9" in rules(first(people(400), script, options=options))[0]


@pytest.mark.parametrize(
    "source", [spread(2000, agent=CLAUDE), swarm(2000)], ids=["crawler", "swarm"]
)
@pytest.mark.parametrize(("day", "offered"), [(3, False), (27, False), (29, True)])
def test_only_what_is_still_there_gets_a_command(first, source, day, offered):
    culprit = first(MONTH, [row | {"time": row["time"] + day * DAY} for row in source])
    assert len(culprit["commands"]) == offered
    assert ("None has come since" in culprit["finding"]) != offered


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--bot", "ClaudeBot"), "None has come since 25 Jan"),
        (("--until", "2024-01-25"), "--until"),
    ],
)
def test_a_selection_does_not_hide_that_it_has_left(first, options, words):
    culprit = first(MONTH, spread(2000, agent=CLAUDE), options=options)
    assert (culprit["commands"], words in culprit["finding"]) == ([], True)


@pytest.mark.parametrize(
    ("count", "fields", "offered"),
    [
        (100, {}, False),
        (100, {"tail": " 2.500"}, True),
        (100, {"size": 50_000_000}, True),
        (2000, {}, True),
        (2000, {"tail": " 0.002"}, False),
    ],
)
def test_only_what_costs_enough_gets_a_command(first, count, fields, offered):
    assert len(first(people(100), spread(count, agent=CLAUDE, **fields))["commands"]) == offered


def test_a_crawler_that_has_dwindled_gets_none(first):
    culprit = first(MONTH, spread(2000, agent=CLAUDE), spread(300, DAY, 30 * DAY, agent=CLAUDE))
    assert (culprit["commands"], "cost is too small" in culprit["finding"]) == ([], True)


def test_it_says_how_many_pages_of_people_a_rule_would_have_met(first):
    shopper = {"agent": CHROME, "address": "198.51.100.7", "referer": "https://blog.example/"}
    assets = spread(4, target="/app{d}.js", **shopper)
    filters = spread(3, target="/shop/?filter_hue={d}", **shopper)
    culprit = first(people(400), assets, filters, swarm(3000, 14 * HOUR))
    assert "would have met 3 of 403 pages that other people read" in culprit["finding"]
