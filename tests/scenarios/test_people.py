"""People and their apps are never throttled or blocked, on a calm host or beside a flood."""

import pytest

from tests.support.floods import Flood
from tests.support.people import HEAVY_USES, owners, site
from tests.support.traffic import SEEDS

USES = [(use, SEEDS[number % 3]) for number, use in enumerate(HEAVY_USES)]


@pytest.mark.parametrize(("use", "seed"), USES)
def test_on_a_calm_host(use, seed):
    scene = site(seed, hours=3.5, assets=seed != SEEDS[0])
    HEAVY_USES[use](scene, 1.5)
    outcome = scene.run(events=[owners()])

    assert outcome.sent["app"] >= 300
    assert outcome.refused("app") == outcome.refused("people") == outcome.stopped("search") == 0


@pytest.mark.parametrize(("use", "seed"), USES)
def test_beside_a_flood_that_is_being_challenged(use, seed):
    scene = site(seed + 1, hours=3)
    Flood(urls=("facets", "posts")[seed % 2]).add_to(scene, 1.2, per_second=2)
    HEAVY_USES[use](scene, (1.2, 1.5)[seed > 1])
    outcome = scene.run(balance=200, events=[owners()])

    assert outcome.share("flood", "challenge") > 0.7
    assert outcome.refused("app") == outcome.refused("people") == outcome.stopped("search") == 0


@pytest.mark.parametrize("assets", [True, False])
@pytest.mark.parametrize("use", ["a flash crowd", "twenty times the readers"])
def test_even_when_they_spend_the_last_of_the_savings(use, assets):
    scene = site(2, hours=4, assets=assets)
    HEAVY_USES[use](scene, 2)
    outcome = scene.run(balance=40, background=7, events=[owners()])

    assert outcome.result.unguarded.lowest < 28.8 < outcome.result.guarded.lowest
    assert outcome.refused("app") == outcome.refused("people") == 0
    assert outcome.share("app", "waited") > 0
