import os

import pytest

from botguard.logs.follow import log as log_module
from botguard.logs.parser import MAX_LINE_BYTES
from botguard.model.events import Lines
from tests.support.nginx import wait_until
from tests.support.rotation import RotatingLog, line


def test_a_first_start_reads_a_recent_stretch_from_a_line_boundary(log, follow, monkeypatch):
    monkeypatch.setattr(log_module, "FIRST_READ_BYTES", 5000)
    log.write(10)
    log.rename()
    log.write(500)
    tally = follow(log.path)
    assert 40 < tally.read.total() < 60
    assert "/access.log/509" in tally.read
    assert tally.unparsed == 0


def test_history_from_before_the_first_start_is_never_read(log, follow):
    log.append(line("/old"))
    log.rename()
    tally = follow(log.path)
    tally.stop()
    log.write()
    log.rename()
    log.compress(2)
    os.utime(log.numbered(2, ".gz"))
    tally.start()
    assert tally.catch_up() == log.written


def test_a_file_that_appears_later_is_noticed_at_once_and_read_whole(tmp_path, follow, monkeypatch):
    monkeypatch.setattr(log_module, "FIRST_READ_BYTES", 5000)
    tally = follow(tmp_path / "*access.log")
    late = RotatingLog(tmp_path / "elsewhere", "shop.access.log")
    late.write(500)
    late.path.rename(tmp_path / late.path.name)
    wait_until(lambda: tally.catch_up(seconds=0) == late.written)


def test_a_log_that_appears_and_rotates_while_stopped_is_read_whole(tmp_path, follow):
    tally = follow(tmp_path / "*access.log")
    tally.stop()
    late = RotatingLog(tmp_path)
    late.write()
    late.rename()
    late.compress()
    os.utime(late.numbered(1, ".gz"))
    late.write()
    tally.start()
    assert tally.catch_up() == late.written


@pytest.mark.parametrize("pattern", ["site/access.log", "*/access.log"])
def test_a_folder_that_appears_later(tmp_path, follow, pattern):
    tally = follow(tmp_path / pattern)
    late = RotatingLog(tmp_path / "site")
    late.write()
    assert tally.catch_up(seconds=2) == late.written


def test_a_loose_glob_does_not_count_rotated_files_again(log, follow, tmp_path):
    log.write()
    tally = follow(tmp_path / "*")
    log.rename(create=False)
    tally.catch_up(seconds=61)
    log.write()
    log.compress()
    assert tally.catch_up(seconds=61) == log.written


def test_two_names_for_one_file_count_once(log, follow, tmp_path):
    (tmp_path / "a.access.log").symlink_to(log.path)
    log.write()
    assert follow(log.path, tmp_path / "*access.log").read == log.written


@pytest.mark.parametrize("stopped", [False, True])
def test_a_log_renamed_to_another_matching_name_keeps_its_place(log, follow, tmp_path, stopped):
    log.write()
    tally = follow(tmp_path / "*access.log")
    if stopped:
        tally.stop()
    log.write()
    log.path.rename(tmp_path / "old.access.log")
    log.write()
    if stopped:
        tally.start()
    assert tally.catch_up(seconds=61) == log.written


def test_half_a_line_waits_for_its_end(log, follow):
    log.append(line("/a")[:30])
    tally = follow(log.path)
    assert (tally.read, tally.unparsed, tally.follower.bytes_behind) == ({}, 0, 0)
    log.append(line("/a")[30:])
    assert tally.catch_up() == {"/a": 1}


def test_an_endless_line_counts_once_and_spares_its_neighbours(log, follow):
    log.write()
    log.append(b"x" * 20 * MAX_LINE_BYTES)
    tally = follow(log.path)
    tally.stop()
    log.append(b"y" * 3 * MAX_LINE_BYTES + b"\n")
    log.write()
    tally.start()
    assert (tally.catch_up(), tally.unparsed) == (log.written, 1)


def test_a_hole_left_by_truncation_hides_no_line(log, follow):
    log.append(b"\0" * 9 * MAX_LINE_BYTES)
    log.write()
    assert follow(log.path).read == log.written


def test_a_round_is_bounded_and_takes_the_log_that_is_furthest_behind(tmp_path, follow):
    tally = follow(tmp_path / "*.log")
    (tmp_path / "new.log").write_bytes(line("/new").replace(b":14:", b":15:") * 40_000)
    (tmp_path / "old.log").write_bytes(line("/old") * 40_000)
    events = [event for event in tally.follower.read(100) if isinstance(event, Lines)]
    assert [os.path.basename(event.path) for event in events[1:]] == ["old.log"] * 9
    assert tally.follower.bytes_behind > 4_000_000


def test_a_pipe_is_an_error_and_never_a_hang(tmp_path, follow):
    os.mkfifo(tmp_path / "access.log")
    (followed,) = follow(tmp_path / "access.log").follower.logs.values()
    assert followed.error == "it is not a regular file"


def test_a_volume_that_is_mounted_late_loses_no_place(tmp_path, follow):
    log = RotatingLog(tmp_path / "logs")
    log.write()
    tally = follow(log.path)
    tally.stop()
    log.write()
    (tmp_path / "logs").rename(tmp_path / "unmounted")
    tally.start()
    tally.catch_up()
    (tmp_path / "unmounted").rename(tmp_path / "logs")
    assert (tally.catch_up(), tally.gaps) == (log.written, [])
