import os
import subprocess
import sys

import pytest

from botguard.host import processes
from botguard.host.processes import TICKS_PER_SECOND, Process, busiest, read_table


def process(name, parent=1, seconds=0, reaped=0, started=0):
    return Process(name, parent, started, seconds * TICKS_PER_SECOND, reaped * TICKS_PER_SECOND)


def loads(before, after):
    return dict(busiest(before, after, 100))


def test_workers_are_summed_by_name_busiest_first():
    before = {2: process("php", 1, 500), 3: process("mysqld", 1, 900), 4: process("idle")}
    after = before | {2: process("php", 1, 510), 3: process("mysqld", 1, 915)}
    after[5] = process("php", 1, 20)
    assert busiest(before, after, 100) == (("php", 0.3), ("mysqld", 0.15))


def test_a_worker_that_ends_counts_only_what_it_used_since_the_last_look():
    before = {2: process("php", reaped=1000), 3: process("php", 2, 400)}
    assert loads(before, {2: process("php", reaped=1430)}) == {"php": 0.3}


def test_jobs_that_were_never_seen_are_put_down_to_their_parent():
    after = {2: process("cron", reaped=45)}
    assert loads({2: process("cron", reaped=5)}, after) == {"children of cron": 0.4}


def test_a_whole_tree_that_ends_is_not_counted_twice():
    before = {2: process("cron"), 3: process("sh", 2, 1, reaped=50), 4: process("gzip", 3, 800)}
    assert loads(before, {2: process("cron", reaped=861)}) == {"children of cron": 0.1}


def test_a_reused_pid_is_a_new_process():
    after = {2: process("new", 1, 20, started=9)}
    assert loads({2: process("old", 1, 5000)}, after) == {"new": 0.2}


def test_odd_names_stay_text_and_kernel_threads_are_grouped(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "PROC", tmp_path)
    names = {
        7: (b"a) S 9 (\x1b\n\xff", 0),
        8: (b"kworker/0:1", 1 << 21),
        9: (b"kworker/1", 1 << 21),
    }
    for pid, (name, flags) in names.items():
        (tmp_path / str(pid)).mkdir()
        stat = b"%d (%s) S 1 0 0 0 -1 %d 0 0 0 0 %d 0 0 0 20 0 1 0 55 0 0\n"
        (tmp_path / f"{pid}/stat").write_bytes(stat % (pid, name, flags, 10 * TICKS_PER_SECOND))
    (tmp_path / "10").mkdir()
    assert loads({}, read_table()) == {"kworker": 0.2, r"a) S 9 (\x1B\x0A\xFF": 0.1}


def test_a_real_child_that_came_and_went_is_counted():
    def own_entry():
        return {os.getpid(): read_table()[os.getpid()]}

    before, reaped = own_entry(), sum(os.times()[2:4])
    burn = "import time\nwhile time.process_time() < 0.2: pass"
    subprocess.run([sys.executable, "-c", burn], check=True)
    name = before[os.getpid()].name
    found = dict(busiest(before, own_entry(), 1))
    burned = sum(os.times()[2:4]) - reaped
    assert burned > 0.15
    assert found[f"children of {name}"] == pytest.approx(burned, abs=0.02)
