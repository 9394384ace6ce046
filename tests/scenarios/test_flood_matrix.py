"""No disguise empties the host: five pages a second, on a balance a little above the floor."""

import pytest

from botguard.model.text import HOUR, MINUTE
from tests.support.floods import every_pair
from tests.support.people import owners, site
from tests.support.traffic import SEEDS, START

CRITICAL = 28.8
CELLS = [(flood, SEEDS[number % 3]) for number, flood in enumerate(every_pair(1))]


@pytest.mark.parametrize(("flood", "seed"), CELLS, ids=str)
def test_the_host_stays_in_credit_and_nobody_is_refused(flood, seed):
    began = 1.5 + seed / 37
    scene = site(seed, began + (0.5 if flood.is_met_at_once else 0.8))
    flood.add_to(scene, began)
    outcome = scene.run(balance=52, events=[owners()])

    assert outcome.refused("people") == outcome.stopped("search") == 0
    assert outcome.result.guarded.lowest > CRITICAL
    if flood.is_met_at_once:
        assert outcome.first_met["flood"] <= START + began * HOUR + 10 * MINUTE
        assert outcome.stopped("flood") > 0.5
    else:
        assert outcome.result.unguarded.lowest < CRITICAL
