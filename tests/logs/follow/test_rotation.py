import bz2
import gzip
import lzma
import os
import shutil

import pytest

from botguard.logs.follow.cursor import Cursor
from tests.support.rotation import RotatingLog, line


@pytest.mark.parametrize("created", [True, False])
def test_late_writes_to_the_renamed_file_are_read_however_late(log, follow, created):
    log.write()
    tally = follow(log.path)
    log.rename()
    if not created:
        log.path.unlink()
    tally.catch_up()
    tally.catch_up(seconds=7200)
    log.write(to=log.numbered(1))
    assert tally.catch_up() == log.written


@pytest.mark.parametrize(
    ("compressor", "suffix", "lines"), [(gzip, ".gz", 50_000), (bz2, ".bz2", 99), (lzma, ".xz", 99)]
)
def test_the_tail_of_a_file_compressed_while_stopped_is_read(
    log, follow, compressor, suffix, lines
):
    log.write(lines)  # 50,000 is more than one read can skip
    tally = follow(log.path)
    tally.stop()
    for _ in range(2):
        log.write()
        log.rename()
        log.compress(1, compressor, suffix)
    log.write()
    tally.start()
    assert tally.catch_up() == log.written


def test_a_tool_that_does_not_keep_the_time_of_change_causes_no_recount(log, follow):
    log.write(target="/same")
    tally = follow(log.path)
    log.rename()
    tally.catch_up()
    tally.stop()
    log.write(5, target="/same")
    log.rename()
    log.compress(2)
    os.utime(log.numbered(2, ".gz"))
    tally.start()
    assert tally.catch_up() == log.written


def test_a_half_written_archive_is_not_taken_for_a_new_file(log, follow):
    log.write(50)
    tally = follow(log.path)
    log.rename()
    log.numbered(1, ".gz").write_bytes(gzip.compress(log.numbered(1).read_bytes()))
    assert tally.catch_up() == log.written


def test_dated_names(log, follow):
    log.write()
    tally = follow(log.path)
    tally.stop()
    for day in (21, 22):
        log.write()
        log.path.rename(f"{log.path}-202609{day}")
    log.write()
    tally.start()
    assert tally.catch_up() == log.written


def test_copytruncate_loses_only_what_came_between_the_copy_and_the_cut(log, follow):
    log.write()
    tally = follow(log.path)
    log.write()
    shutil.copy2(log.path, log.numbered(1))
    log.append(line("/lost"))
    os.truncate(log.path, 0)
    log.write(20)  # past the old offset, so the size alone shows nothing
    assert (tally.catch_up(), tally.copies) == (log.written, 1)


def test_a_look_between_the_copy_and_the_cut_counts_nothing_twice(log, follow):
    tally = follow(log.path)
    log.write()
    shutil.copyfile(log.path, log.numbered(1))
    tally.catch_up()
    os.truncate(log.path, 0)
    assert tally.catch_up() == log.written


def test_lines_written_just_as_the_file_is_opened_are_counted_once(log, follow, monkeypatch):
    attach = Cursor.attach
    with monkeypatch.context() as patch:
        patch.setattr(Cursor, "attach", lambda *arguments: log.write() or attach(*arguments))
        tally = follow(log.path)
    assert tally.catch_up() == log.written


def test_a_copy_that_ends_before_the_place_reached_is_not_read_again(log, follow):
    log.write()
    tally = follow(log.path)
    shutil.copy2(log.path, log.numbered(1))
    log.write()
    tally.catch_up()
    os.truncate(log.path, 0)
    log.write()
    assert (tally.catch_up(), tally.gaps) == (log.written, [])


def test_emptying_with_no_copy_is_reported_as_a_gap(log, follow):
    log.write()
    tally = follow(log.path)
    log.append(line("/lost"))
    os.truncate(log.path, 0)
    log.write(1)
    assert tally.catch_up() == log.written
    assert ["not counted" in gap for gap in tally.gaps] == [True]


def test_a_file_rotated_away_while_stopped_is_reported_as_a_gap(log, follow):
    log.write()
    tally = follow(log.path)
    tally.stop()
    log.append(line("/lost"))
    log.rename()
    log.write()
    log.rename()
    log.numbered(2).unlink()
    tally.start()
    assert tally.catch_up() == log.written
    assert len(tally.gaps) == 1


def test_an_archive_cut_short_gives_its_whole_lines_and_a_gap(log, follow):
    log.write()
    tally = follow(log.path)
    tally.stop()
    log.write(5000)
    log.rename()
    log.compress()
    os.truncate(log.numbered(1, ".gz"), log.numbered(1, ".gz").stat().st_size // 2)
    tally.start()
    assert 1000 < tally.catch_up().total() < 5000
    assert tally.unparsed == 0
    assert ["cut short" in gap for gap in tally.gaps] == [True]


def test_a_file_moved_to_another_folder_is_read_to_its_end(log, follow, tmp_path):
    log.write()
    tally = follow(log.path)
    (tmp_path / "old").mkdir()
    log.write()
    log.path.rename(tmp_path / "old/access.log.1")
    log.write()
    assert (tally.catch_up(), tally.gaps) == (log.written, [])


def test_a_deleted_file_is_let_go_so_that_its_space_comes_back(log, follow):
    log.write()
    tally = follow(log.path)
    log.rename()
    log.compress()
    for _ in range(3):
        tally.catch_up(seconds=61)
    held = [os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]
    assert [path for path in held if path.startswith(str(log.path))] == [str(log.path)]


def test_positions_do_not_grow_with_rotations(log, follow):
    tally = follow(log.path)
    for _ in range(30):
        log.write(20)
        log.rename()
        tally.catch_up(seconds=61)
    assert tally.read == log.written
    assert len(tally.follower.positions()[str(log.path)]) < 6000


def test_a_symlink_that_is_pointed_at_each_new_file(tmp_path, follow):
    first, second = RotatingLog(tmp_path / "a", "one.log"), RotatingLog(tmp_path / "a", "two.log")
    link = tmp_path / "access.log"
    link.symlink_to(first.path)
    first.write()
    tally = follow(link)
    first.write()
    second.write()
    link.unlink()
    link.symlink_to(second.path)
    assert tally.catch_up() == first.written + second.written
