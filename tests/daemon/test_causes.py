"""What costs, and what would fix it, in `history` and the weekly summary."""

import pytest

from botguard.model.events import HostSample
from botguard.model.text import DAY, HOUR
from botguard.store.history import causes
from botguard.store.history.reader import opened
from tests.support.daemon import T4G_MICRO
from tests.support.log_lines import FIREFOX, GOOGLE, line


def log(guard, seconds, *each_second):
    for _ in range(seconds):
        n = int(guard.clock.now)
        filled = (
            {key: v.format(n=n, d=n % 200) if isinstance(v, str) else v for key, v in row.items()}
            for row in each_second
        )
        guard.append("".join(line(time=guard.clock.now, **row) for row in filled).encode())
        guard.run(1)
    guard.run(5)


TRAP = {"agent": GOOGLE, "target": "/shop/?orderby={n}", "tail": " 0.500"}
MISSING = {"agent": FIREFOX, "target": "/a.png", "status": 404}
POPULAR = {"agent": FIREFOX, "target": "/", "address": "198.18.{d}.1", "tail": " 0.300"}


def test_each_cause_is_told_with_its_figure_and_its_step(start, history, ask):
    guard = start()
    log(guard, 1800, TRAP, POPULAR, *[MISSING] * 20)
    found = history(guard)
    saved = {remedy["kind"]: remedy["requests"] for remedy in found["remedies"]}
    assert saved == pytest.approx({"missing": 36_000, "trap": 1800, "repeat": 1770}, rel=0.15)
    assert [path["name"] for path in found["paths"]] == ["/shop/?orderby", "/"]
    assert found["paths_by_bytes"][0]["name"] == "/a.png"
    assert "    Disallow: /*?orderby=\n" in ask(guard, "history")

    guard.run(6 * DAY, every=DAY)
    assert not history(guard)["remedies"]


def test_ordinary_traffic_has_no_remedy(start, history):
    guard = start()
    log(guard, 300, TRAP | {"target": "/post/{n}"}, POPULAR | {"target": "/news/{n}"})
    assert history(guard)["remedies"] == []


class Steady:
    def __init__(self, cores):
        self._cores = cores

    def poll(self, now):
        return [HostSample(now, self._cores * now, 2)]


@pytest.mark.parametrize(("cores", "too_small"), [(0.3, True), (0.05, False)])
def test_the_weekly_summary_has_the_remedies_and_the_size(start, cores, too_small):
    guard = start(aws=T4G_MICRO, sampler=Steady(cores))
    due = guard.daemon._summary._due
    guard.clock.now = due - 30 * HOUR
    guard.stop()
    guard.start().run(29 * HOUR - 600, every=120)
    log(guard, 150, TRAP)
    guard.run(2 * HOUR, every=120)
    (summary,) = guard.alerts("the week")
    assert '"Disallow: /*?orderby=" in robots.txt would save about 150 pages' in summary.text
    assert ("A t4g.small would fit, at $12.26 a month" in summary.text) == too_small


def test_a_stranger_cannot_fill_the_history_with_paths(start):
    guard = start()
    for day in range(3):
        for burst in range(30):
            rows = (MISSING | {"target": f"/{day}-{burst}-{n}.png"} for n in range(100))
            log(guard, 1, *rows)
            guard.run(60, every=60)
        guard.run(DAY, every=DAY)
    with opened(guard.state_dir) as database:
        (rows,) = database.execute("SELECT count(*) FROM causes").fetchone()
    assert 100 < rows <= 3 * (causes._A_DAY + 2)
