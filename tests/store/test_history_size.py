"""The history's bounds, on a smaller scale. benchmarks/history.py fills a whole one."""

from contextlib import closing

import pytest

from botguard.model.history import VISITORS, Batch, Entry, InForce, Totals
from botguard.model.rules import Decision
from botguard.model.sources import Source
from botguard.model.status import rule_status
from botguard.model.text import DAY, HOUR
from botguard.store.history import upkeep
from botguard.store.history.reader import ended_rules, read_history
from botguard.store.history.writer import HistoryWriter, Present

FIRST = 20_000 * 24
ONE = Totals(requests=1, pages=1)


@pytest.fixture
def add(tmp_path):
    with closing(HistoryWriter(tmp_path)) as writer:

        def add(hour, entries=(), rules=(), refused=None):
            batch = Batch(str(hour), [Entry(hour, *entry) for entry in entries], refused or {})
            writer.write([batch], Present(hour * HOUR, 100, rules, []))

        yield add


def everything(folder, hour):
    return read_history(folder, 0, (hour + 1) * HOUR, (hour + 1) * HOUR)


def test_invented_names_and_sites_neither_fill_it_nor_hide_a_heavy_source(
    add, tmp_path, monkeypatch
):
    monkeypatch.setattr(upkeep, "MAX_BYTES", 400_000)
    hours = range(FIRST, FIRST + 6 * 24, 4)
    for hour in hours:
        names = [("", "crawler", f"{hour}-{n}".ljust(80, "x"), ONE) for n in range(300)]
        sites = [(str(n).ljust(80, "y"), VISITORS, VISITORS, ONE) for n in range(200)]
        add(hour, [*names, *sites, ("", "crawler", "ClaudeBot", Totals(1000, 1000, 0, 0, 50))])
    add(hour + 24)
    found = everything(tmp_path, hour + 24)
    assert found.totals.requests == len(hours) * 1500
    assert (found.sources[0].name, found.sources[0].totals.pages) == ("ClaudeBot", 36_000)
    with closing(HistoryWriter(tmp_path)) as writer:
        writer.write([], Present((hour + 25) * HOUR, None, [], []))
        assert upkeep._bytes_used(writer._database) <= 400_000


def test_a_light_visitors_address_is_not_kept(add, tmp_path):
    scanner = Totals(requests=30, pages=30, refused=5)
    add(FIRST, [("", "client", "192.0.2.1", Totals(30, 30)), ("", "client", "192.0.2.2", scanner)])
    add(FIRST + 1)
    sources = everything(tmp_path, FIRST + 1).sources
    assert {part.name: part.totals.requests for part in sources} == {VISITORS: 30, "192.0.2.2": 30}


def test_it_covers_thirteen_months_and_no_more(add, tmp_path):
    for day in range(450):
        add(FIRST + 24 * day, [("", VISITORS, VISITORS, ONE)])
    found = everything(tmp_path, FIRST + 24 * 449)
    assert found.totals.requests == upkeep.DAYS
    assert found.until - found.since >= (366 + 30) * DAY


def test_a_clock_set_years_ahead_erases_nothing(add, tmp_path):
    add(FIRST, [("", VISITORS, VISITORS, ONE)])
    add(FIRST + 24 * 3650)
    add(FIRST + 1)
    assert everything(tmp_path, FIRST + 1).totals.requests == 1


def test_a_strangers_many_rules_do_not_push_out_the_ones_that_mattered(add, tmp_path, monkeypatch):
    monkeypatch.setattr(upkeep, "MAX_RULES", 10)

    def in_force(address, cause="limit"):
        rule = Decision(Source("client", address), "block", cause, "a test", FIRST * HOUR, None)
        return InForce(address, rule_status(rule, True))

    add(FIRST, rules=[in_force("192.0.2.1", "manual"), in_force("192.0.2.2")])
    add(FIRST + 1, refused={"192.0.2.2": 5000})
    for hour in range(2, 30):
        add(FIRST + hour, rules=[in_force(f"198.51.100.{hour}")])
    kept = [each["source"] for each in ended_rules(tmp_path, (FIRST + 30) * HOUR)]
    assert (len(kept), {"192.0.2.1", "192.0.2.2"} <= set(kept)) == (10, True)
