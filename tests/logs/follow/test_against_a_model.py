"""Random writes, rotations, stops and kills. The model is simply the tally of what was written."""

import os
import random

import pytest

from botguard.logs.follow import cursor, follower
from tests.support.rotation import line

SEEDS = int(os.environ.get("BOTGUARD_SEEDS", 40))


class Scene:
    def __init__(self, log, tally, seed, target):
        self.log, self.tally, self.random, self.target = log, tally, random.Random(seed), target
        self.late_writer = None  # the renamed file, while nginx still has it open

    def write(self):
        self.log.write(self.random.choice((1, 2, 9, 60)), target=self.target)

    def write_in_two_parts(self):
        target = self.target or f"/split/{self.log.written.total()}"
        cut = self.random.randrange(1, len(line(target)))
        self.log.append(line(target)[:cut])
        self.read()
        self.log.append(line(target)[cut:])
        self.log.written[target] += 1

    def write_late(self):
        # A file that was empty when last seen cannot be told from one with the very same bytes.
        if self.late_writer and (self.late_writer.stat().st_size or not self.target):
            self.log.write(self.random.choice((1, 12)), to=self.late_writer, target=self.target)

    def rename(self):
        self.log.rename(create=False)
        self.late_writer = self.log.numbered(1)
        if self.random.random() < 0.3:
            self.read()
        self.log.append(b"")

    def copytruncate(self):
        # Refilled with the very same bytes between two looks, a file shows no sign of it.
        if not (self.target and self.tally.follower):
            self.log.copytruncate()
            self.late_writer = None

    def reuse_the_inode(self):
        if not self.tally.follower:
            self.log.compress_and_reuse_the_inode()
            self.late_writer = None

    def compress(self):
        number = self.random.choice((1, 2, 2))
        if self.log.numbered(number).exists():
            self.log.compress(number)
            self.late_writer = None if number == 1 else self.late_writer

    def read(self):
        if self.tally.follower:
            self.tally.round(self.random.choice((1, 1, 1, 100)))

    def commit(self):
        if self.tally.follower:
            self.tally.commit()

    def kill_or_start(self):
        (self.tally.kill if self.tally.follower else self.tally.start)()

    def play(self, steps):
        moves = (
            *[self.write, self.read] * 4,
            *[self.commit, self.kill_or_start, self.rename, self.compress] * 2,
            *[self.write_in_two_parts, self.write_late, self.copytruncate, self.reuse_the_inode],
        )
        for _ in range(steps):
            self.random.choice(moves)()


@pytest.mark.parametrize("target", [None, "/same"], ids=["distinct", "identical"])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_complete_line_is_counted_once(log, follow, monkeypatch, seed, target):
    if seed % 2:  # slow reading, so that rotations and kills also fall in the middle of a file
        monkeypatch.setattr(cursor, "BLOCK_BYTES", 700)
        monkeypatch.setattr(follower, "BLOCKS_PER_ROUND", 0)
    tally = follow(log.path)
    tally.commit()

    Scene(log, tally, seed, target).play(60)

    if not tally.follower:
        tally.start()
    assert tally.catch_up() == log.written
    assert (tally.unparsed, tally.gaps) == (0, [])
