"""The state and the history when a file is full, locked, damaged or moved under the daemon."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from botguard.model.text import HOUR
from tests.support.faults import full_disk


def test_a_full_disk_only_delays_it(start, history):
    guard = start()
    guard.crawl(9)
    with full_disk():
        guard.run(10)
    guard.run(10)
    assert history(guard)["requests"] == 9


def test_totals_wait_while_only_the_history_cannot_be_written(start, history):
    guard = start()
    with closing(sqlite3.connect(guard.state_dir / "history.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        guard.crawl(9)
        guard.run(4)
        guard.kill()
        guard.start().crawl(2)
        guard.run(4)
        assert guard.status()["lines"] == 11
    guard.crawl(1)
    guard.run(8)
    assert (history(guard)["requests"], guard.status()["problems"]) == (12, [])


@pytest.mark.parametrize("rubbish", ["", "rubbish" * 999])
def test_a_damaged_history_costs_no_rule(start, history, ask, rubbish):
    guard = start()
    guard.give("block", "203.0.113.7")
    guard.crawl(5)
    guard.run(4)
    guard.stop()
    (guard.state_dir / "history.db").write_text(rubbish)
    assert "history.db is corrupt" in ask(guard, "history", status=1)
    assert "blocked" in ask(guard, "explain", "203.0.113.7")

    guard.start().crawl(3)
    guard.run(5)
    assert "history.db.corrupt-1" in guard.alerts("history file was corrupt")[0].text
    assert (guard.rules(), guard.status()["lines"]) == ([("203.0.113.7", "block")], 8)
    assert history(guard)["sources"][0]["requests"] >= 3


def requests_in(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT total(requests) FROM totals").fetchone()[0]


def crawled(guard, count):
    guard.crawl(count)
    guard.run(5)
    return guard


def test_a_history_that_is_moved_away_is_whole_there_and_the_move_is_told(start, history, tmp_path):
    guard = crawled(start(), 5)
    guard.give("block", "203.0.113.7")
    for number, requests in enumerate((5, 3), 1):
        moved = (guard.state_dir / "history.db").rename(tmp_path / f"moved-{number}.db")
        crawled(guard, 3)
        assert len(guard.alerts("The history file was moved")) == number
        assert requests_in(moved) == requests
    found = history(guard)
    assert (found["requests"], found["rules"][0]["source"]) == (3, "203.0.113.7")


def test_a_history_that_is_put_in_its_place_is_carried_on(start, history):
    other = crawled(start(), 20)
    other.stop()
    guard = crawled(start(), 5)
    (other.state_dir / "history.db").replace(guard.state_dir / "history.db")
    crawled(guard, 3)
    assert guard.alerts("The file that was put there is in use")
    assert history(guard)["requests"] == 23


@pytest.mark.parametrize("name", ["history.db-wal", "history.db-shm", "state.db-wal"])
def test_a_deleted_write_ahead_log_loses_nothing(start, history, name):
    guard = crawled(start(), 5)
    (guard.state_dir / name).unlink()
    crawled(guard, 3)
    assert history(guard)["requests"] == guard.status()["lines"] == 8


def test_a_copy_of_the_history_file_alone_has_the_earlier_hours(start, tmp_path):
    guard = crawled(start(), 5)
    guard.run(HOUR, every=HOUR)
    assert requests_in(shutil.copy(guard.state_dir / "history.db", tmp_path)) == 5


@pytest.mark.parametrize("replaced", [False, True])
def test_a_state_that_is_moved_away_is_written_again_and_the_move_is_told(start, replaced):
    other, guard = start(), start()
    other.give("block", "198.51.100.9")
    other.stop()
    guard.give("block", "203.0.113.7")
    crawled(guard, 5)
    (guard.state_dir / "state.db").rename(guard.state_dir / "moved.db")
    if replaced:
        shutil.copy(other.state_dir / "state.db", guard.state_dir)
    crawled(guard, 3)
    (alert,) = guard.alerts("The state file was moved")
    guard.kill()
    assert (guard.start().rules(), guard.status()["lines"]) == ([("203.0.113.7", "block")], 8)
    assert b"203.0.113.7" in (guard.state_dir / "moved.db").read_bytes()
    if replaced:
        assert "state.db.replaced-1" in alert.text
        assert b"198.51.100.9" in (guard.state_dir / "state.db.replaced-1").read_bytes()


def test_a_damaged_state_costs_no_history(start, history):
    guard = start()
    guard.give("block", "203.0.113.7")
    guard.crawl(5)
    guard.run(4)
    guard.stop()
    (guard.state_dir / "state.db").write_text("rubbish" * 999)
    assert history(guard)["requests"] == 5
    guard.start().run(5)
    guard.crawl(2)
    guard.run(5)
    found = history(guard)
    assert (found["requests"], [bool(rule["ended"]) for rule in found["rules"]]) == (7, [True])
