import tracemalloc

import pytest

from botguard.logs.follow import cursor
from tests.support.daemon import log_lines


@pytest.fixture
def slow_reader(monkeypatch):
    monkeypatch.setattr(cursor, "BLOCK_BYTES", 2000)


def test_it_decides_as_it_reads_and_says_how_far_behind_it_is(start, slow_reader):
    guard = start()
    for _ in range(70):
        guard.crawl(300)
        guard.run(1)
    status = guard.status()
    assert guard.rules() == [("ClaudeBot", "throttle")]
    assert 0 < status["lines"] < 70 * 300
    assert 20 < status["seconds_behind"] < 70
    assert status["logs"][0]["bytes_behind"] > 1_000_000
    assert len(guard.alerts("behind the logs")) == 1

    guard.run(120)
    status = guard.status()
    assert (status["lines"], status["seconds_behind"], status["problems"]) == (70 * 300, 0, [])


def test_the_size_of_the_backlog_does_not_show_in_memory(start):
    guard = start()
    guard.append(log_lines(guard.clock.now, 1000) * 100)
    tracemalloc.start()
    guard.run(1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert guard.daemon.follower.bytes_behind > 12_000_000
    assert peak < 8_000_000
