"""The ladder on hosts that replay does not model."""

from random import Random

from botguard.model.effects import Enforce
from botguard.model.events import Lines
from botguard.model.text import MINUTE
from tests.support.engine import Guard
from tests.support.floods import Flood


def flooding(guard, flood, pages):
    random = Random(1)

    def each():
        requests = [r for _ in range(pages) for r in flood.requests(random, guard.now)]
        guard.tell(Lines("access.log", requests))

    return each


def test_a_host_that_is_held_to_its_baseline_still_meets_the_flood():
    guard = Guard("t4g.micro", pages={"cpu_seconds": 0.2})
    guard.balances(2, 1, 0.1, 0.1, 0.1)
    # It serves only what it earns, so nothing shows as overspent.
    guard.wait(15 * MINUTE, cores=0.2, each=flooding(guard, Flood(), 14))

    assert guard.of_kind(Enforce)[1].rules.rules[0].source.key == "/shop/?filter_"


def test_a_flood_that_passes_the_operators_own_challenge_is_still_queued():
    guard = Guard("t4g.micro", pages={"cpu_seconds": 0.2})
    guard.balances(50)
    guard.give("challenge", "/shop/?filter_")
    guard.wait(15 * MINUTE, cores=1, each=flooding(guard, Flood(manner="referers"), 100))

    rules = {(rule.action, rule.cause, rule.source.key) for rule in guard.rule_set.rules}
    assert {("challenge", "manual", "/shop/?filter_"), ("queue", "cpu", "/shop/?filter_")} <= rules
