"""By default CloudFront replaces every user agent with its own name, and drops the referer."""

import pytest

from botguard.model.cdns import HIDDEN_AGENT
from botguard.model.events import PublishedRanges
from tests.support.engine import Guard
from tests.support.floods import Flood
from tests.support.people import home
from tests.support.traffic import Scene, directory, facet, page, post

RANGES = PublishedRanges({}, {"CloudFront": ("13.32.0.0/15",)})
# What the log shows as the address, and whether CloudFront's ranges have been fetched.
FRONTS = {
    "edges": (lambda random, address: f"13.32.{random.randrange(4)}.{random.randrange(9)}", True),
    "unknown edges": (lambda random, address: f"13.32.0.{random.randrange(9)}", False),
    "a load balancer": (lambda random, address: "10.0.0.5", True),
    "real addresses": (lambda random, address: address, True),
}


def run_behind(front, scene, **options):
    shown, fetched = FRONTS[front]
    scene.entries = [
        (
            time,
            r._replace(address=shown(scene.random, r.address), agent=HIDDEN_AGENT, referer=""),
            who,
        )
        for time, r, who in scene.entries
    ]
    return scene.run(events=[RANGES] * fetched, **options)


@pytest.mark.parametrize("front", FRONTS)
@pytest.mark.parametrize("start", [0, 2])
def test_a_hidden_crawl_refuses_nobody_and_the_owner_is_told_the_setting(front, start):
    scene = Scene(1, hours=start + 2, assets=False)
    scene.stream("crawler", lambda r, t: page(t, home(r), "", post(r)), 3, start)
    outcome = run_behind(front, scene, balance=100)

    assert outcome.stopped("people") == 0
    (advice,) = outcome.alerts_saying("CloudFront hides who is asking")
    assert "origin request policy" in advice.text
    assert "origin request policy" in outcome.alerts_saying("CPU credits")[-1].text
    assert not outcome.alerts_saying("agent:")
    assert len(outcome.alerts_saying("sudo botguard real-ip cloudfront")) == (front == "edges")


def test_a_hidden_crawl_is_not_taken_for_an_instance_that_is_too_small():
    scene = Scene(1, hours=30, visits=200, assets=False)
    scene.stream("crawler", lambda r, t: page(t, home(r), "", post(r)), 0.25)
    outcome = run_behind("edges", scene, background=9, balance=250)
    assert outcome.alerts_saying("hides who")
    assert not outcome.alerts_saying("too small")


def test_a_flood_on_urls_of_its_own_is_still_held():
    scene = Scene(1, hours=4, assets=False)
    Flood(urls="facets").add_to(scene, start=2, per_second=3)
    outcome = run_behind("edges", scene, balance=35)
    assert outcome.stopped("flood") > 0.5
    assert outcome.stopped("people") == 0


@pytest.mark.parametrize(("address", "target"), [(home, post), (lambda r: "203.0.113.9", facet)])
@pytest.mark.parametrize("start", [0, 2])
def test_saying_the_name_makes_nobody_immune(address, target, start):
    scene = Scene(1, hours=start + 2)  # the name lets it spend the savings first
    scene.stream("flood", lambda r, t: page(t, address(r), HIDDEN_AGENT, target(r)), 3, start)
    outcome = scene.run(balance=40, events=[RANGES])
    assert outcome.stopped("flood") > 0.5
    assert ("agent", HIDDEN_AGENT) not in outcome.sources
    outcome.assert_harmless()


def test_the_name_is_nobodys():
    assert directory().classify(HIDDEN_AGENT) is directory().find(HIDDEN_AGENT) is None
    guard = Guard(crawlers={"treat": {HIDDEN_AGENT: "allow"}})
    assert "would hit them all" in guard.give("block", f"agent:{HIDDEN_AGENT}").text
    assert not guard.rules
