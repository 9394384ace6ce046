"""What is learned as the site's usual traffic."""

import json

from botguard.engine.observe.usual import DAYS_KEPT
from botguard.engine.state.sections import EngineState
from botguard.model.text import HOUR
from tests.support.floods import Flood
from tests.support.people import site
from tests.support.traffic import CHROME, START, page


def targets(outcome):
    usual = outcome.engine.state.usual
    return [row.target for part in ("people", "others") for row in usual.rows(part)]


def test_it_leaves_out_what_the_host_could_not_afford_and_the_latest_half_hour():
    scene = site(1, hours=5)
    Flood(manner="passes").add_to(scene, 2, hours=0.3, per_second=2)
    scene.stream("late", lambda r, t: page(t, f"198.18.0.{t % 250}", CHROME, "/late"), 0.2, 4.5)
    seen = targets(scene.run())

    assert len(seen) > 180  # of the 200 that a day keeps of people
    assert not [target for target in seen if "filter_" in target or target == "/late"]


def test_one_heavy_client_counts_as_little_as_any_other():
    scene = site(1, hours=3)
    scene.stream("app", lambda r, t: page(t, "203.0.113.9", "okhttp/4", f"/api/{t}"), 0.2)
    assert sum(target.startswith("/api/") for target in targets(scene.run())) <= 2


def test_it_is_bounded_holds_no_querys_values_and_outlasts_a_restart():
    scene = site(1, hours=12 * 24, visits=200)
    scene.stream("app", lambda r, t: page(t, f"198.18.0.{t % 250}", "okhttp/4", "/?key=pw"), 0.002)
    engine = scene.run().engine
    rows = engine.save(everything=True)

    assert len(json.loads(rows["usual"])["days"]) == DAYS_KEPT
    assert "/?key" in rows["usual"]
    assert "key=" not in rows["usual"]
    assert len(rows["usual"]) < 700_000
    assert EngineState.load(rows).usual == engine.state.usual
    assert engine.state.usual.days[0].began > START + 48 * HOUR
