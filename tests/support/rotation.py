"""A log folder that rotates as logrotate does, and a reader that tallies what a Follower gives."""

import gzip
import os
import shutil
from collections import Counter

from botguard.logs.follow.follower import Follower
from botguard.model.events import Lines
from botguard.settings.nginx import Logs

START = 1_790_000_000


def line(target):
    fields = f'"GET {target} HTTP/1.1" 200 512 "-" "curl/8.5.0"'
    return f"203.0.113.9 - - [21/Sep/2026:14:13:20 +0000] {fields}\n".encode()


class RotatingLog:
    """`written` tallies complete lines by target. Each change is dated a little after the last."""

    def __init__(self, folder, name="access.log"):
        folder.mkdir(exist_ok=True)
        self.path = folder / name
        self.written = Counter()
        self._changes = 0
        self.path.touch()
        self._stamp(self.path)

    def numbered(self, number, suffix=""):
        return self.path.with_name(f"{self.path.name}.{number}{suffix}")

    def write(self, count=3, to=None, target=None):
        """Lines that are all different, or all the same if a `target` is given."""
        first = self.written.total()
        targets = [target or f"/{self.path.name}/{first + index}" for index in range(count)]
        self.append(b"".join(map(line, targets)), to)
        self.written.update(targets)

    def append(self, data, to=None):
        with (to or self.path).open("ab") as file:
            file.write(data)
        self._stamp(to or self.path)

    def rename(self, create=True):
        self._make_room()
        self.path.rename(self.numbered(1))
        if create:
            self.append(b"")

    def copytruncate(self):
        self._make_room()
        shutil.copyfile(self.path, self.numbered(1))
        self._stamp(self.numbered(1))
        os.truncate(self.path, 0)
        self._stamp(self.path)

    def compress(self, number=1, compressor=gzip, suffix=".gz"):
        plain, packed = self.numbered(number), self.numbered(number, suffix)
        packed.write_bytes(compressor.compress(plain.read_bytes()))
        shutil.copystat(plain, packed)
        plain.unlink()

    def compress_and_reuse_the_inode(self):
        """As a rename, a gzip and a new file that is given the freed inode number."""
        before = self.path.stat()
        self.copytruncate()
        os.utime(self.numbered(1), ns=(before.st_atime_ns, before.st_mtime_ns))
        self.compress()

    def _make_room(self):
        old = self.path.parent.glob(f"{self.path.name}.*")
        for number, suffix in sorted(map(self._place, old), reverse=True):
            self.numbered(number, suffix).rename(self.numbered(number + 1, suffix))

    def _place(self, path):
        number, dot, suffix = path.name.removeprefix(f"{self.path.name}.").partition(".")
        return int(number), dot + suffix

    def _stamp(self, path):
        self._changes += 1
        moment = START * 10**9 + self._changes * 7_000_001
        os.utime(path, ns=(moment, moment))


class Tally:
    """Follows some globs. `kill` goes back to the last `commit`, as the daemon's state would."""

    def __init__(self, *patterns):
        self._settings = Logs(paths=tuple(map(str, patterns)))
        self._saved = {}, Counter()
        self.uptime = 0
        self.unparsed = 0
        self.gaps = []
        self.copies = 0  # warnings of what copytruncate may have lost
        self.follower = None
        self.start()

    def start(self):
        positions, read = self._saved
        self.follower, self.read = Follower(self._settings, positions), read.copy()

    def round(self, seconds=1):
        self.uptime += seconds
        for event in self.follower.read(self.uptime):
            if isinstance(event, Lines):
                self.read.update(request.target for request in event.requests)
                self.unparsed += event.unparsed
            elif "copytruncate" in event.text:
                self.copies += 1
            else:
                self.gaps.append(event.text)

    def catch_up(self, seconds=1):
        self.round(seconds)
        while self.follower.bytes_behind:
            self.round(0)
        return self.read

    def commit(self):
        self._saved = self.follower.positions(), self.read.copy()

    def kill(self):
        if self.follower:
            self.follower.close()
        self.follower = None

    def stop(self):
        self.commit()
        self.kill()
