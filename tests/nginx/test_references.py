"""The reference on a refusal names its rule, its second and its line in botguard's own log."""

import time
from dataclasses import replace

import pytest

from botguard.model.references import Reference, rule_number
from botguard.model.rules import TURN_URL
from botguard.model.sources import Source
from tests.support.nginx import rule, wait_until
from tests.support.passes import Visitor

ON_A_SITE = rule("client", "192.0.2.3", "throttle", per_minute=1, bucket="shared", site="a.example")
RULES = (
    rule("client", "192.0.2.1"),
    rule("network", "192.0.2.0/30", "throttle", per_minute=1, bucket="shared"),
    replace(ON_A_SITE, decided_for=Source("client", "192.0.2.3")),
    rule("swarm", "/shop/**", "queue", per_minute=1),
    rule("swarm", "/**", "challenge", pace=1),
)


def last_of(count, ask):
    return Reference.parse([ask() for _ in range(count)][-1].body.decode())


def test_each_refusal_names_the_rule_that_made_it_and_is_in_the_own_log(start):
    nginx, began = start(server="server_name a.example;"), time.time()
    log = nginx.folder / "logs/botguard.requests"
    nginx.apply(*RULES, logs={"own": log})
    visitor = Visitor(nginx)
    visitor.enter()
    found = [
        ("192.0.2.1", "block", last_of(1, lambda: nginx.get(address="192.0.2.1"))),
        ("192.0.2.0/30", "throttle", last_of(4, lambda: nginx.get(address="192.0.2.2"))),
        ("192.0.2.3", "throttle", last_of(1, lambda: nginx.get(address="192.0.2.3"))),
        ("/shop/**", "queue", last_of(1, lambda: nginx.get("/shop/"))),
        ("/shop/**", "queue", last_of(4, lambda: nginx.get(TURN_URL, method="POST"))),
        ("/**", "challenge", last_of(4, visitor.get)),
        ("/**", "challenge", last_of(1, nginx.get)),
    ]
    wait_until(lambda: str(found[-1][2]) in log.read_text())
    for handle, action, reference in found:
        assert reference.rule == rule_number(handle, action)
        assert len(reference.times(began, time.time())) == 1
        assert log.read_text().count(str(reference)) == 1
    for line in log.read_text().splitlines():
        refused = line.split('"')[4].split()[0] in ("403", "429")
        assert bool(Reference.parse(line.split('"')[-6])) == refused, line


@pytest.mark.parametrize(
    "typed", ["482913-007612-3f9a", "Reference: 482913\u2013007612\u20133F9A.", "4829130076123f9a"]
)
def test_it_is_read_as_people_pass_it_on(typed):
    assert str(Reference.parse(typed)) == "482913-007612-3f9a"


def test_its_second_comes_round_again():
    reference = Reference.of("ClaudeBot", "block", 1_700_000_123.9)
    assert list(reference.times(1_700_000_123.9, 1_701_000_123)) == [1_701_000_123, 1_700_000_123]
    assert not reference.times(1_700_000_124, 1_701_000_122)
    assert Reference.parse("482913-007612") is None
