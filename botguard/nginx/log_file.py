"""The file of botguard's own log: made before nginx would make it, kept small, and described by
its cuts, which tell a reader from when it stands in for which of the operator's logs.

nginx's workers may own its folder, so root follows no link there.
"""

import grp
import os
import signal
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from errno import EINVAL
from pathlib import Path

import psutil

from botguard.model.errors import BotguardError
from botguard.model.own_log import (
    MAX_CUTS_BYTES,
    PREFIX,
    ROTATE_BYTES,
    Cut,
    as_seen_from,
    cuts_file,
    dump_cuts,
    load_cuts,
    rotated,
)
from botguard.model.text import DAY
from botguard.nginx.files import write_atomically
from botguard.nginx.instance import Instance
from botguard.nginx.own_log import FORMAT_NAMES, OwnLog
from botguard.settings.schema import Settings

MODE = 0o640
KEPT_BYTES = 2 * ROTATE_BYTES  # a larger file is a flood's, and is soon dropped
_ROTATE_SECONDS = 7 * DAY
_MOST_CUTS = 100
_WRITING_SECONDS = 0.1  # a cut must be on disk before its second begins


@contextmanager
def switching_to(log: OwnLog, nginx: Instance, state_dir: Path) -> Iterator[None]:
    """Around the change of nginx's files. Each cut falls while nginx writes both logs: what the
    log will lose is given up before the reload, and what it gains is claimed after it."""
    own = Path(log.path)
    if log.path and _prepare(own, nginx, state_dir):
        with suppress(FileNotFoundError):
            os.utime(nginx.site.nginx.rules_file)  # nginx may hold a deleted file
    for earlier in _paths_in_use(nginx) - {own}:
        with suppress(OSError):  # a reader soon sees for itself that the log has stopped
            _narrow(earlier, set(), set())
    if not log.path:
        yield
        return
    sites = {name.lower() for name in log.sites}
    files = {as_seen_from(own, file) for file in log.files}
    _narrow(own, sites, files)
    yield
    with suppress(OSError):  # the operator's logs are then read, and the next run tries again
        _add_cut(own, sites, files)


def _paths_in_use(nginx: Instance) -> set[Path]:
    lines = (each.args for each in nginx.site.root.descendants() if each.name == "access_log")
    return {Path(args[0]) for args in lines if len(args) > 1 and args[1] in FORMAT_NAMES}


def _narrow(own: Path, sites: set[str], files: set[str]) -> None:
    for last in _read_cuts(own)[-1:]:
        _add_cut(own, sites.intersection(last.sites), files.intersection(last.files))


def _add_cut(own: Path, sites: set[str], files: set[str]) -> None:
    """Returns once it is in force."""
    cuts = _read_cuts(own)
    cut = Cut(int(time.time() + _WRITING_SECONDS) + 1, tuple(sorted(sites)), tuple(sorted(files)))
    if cut[1:] == (cuts[-1] if cuts else Cut(0))[1:]:
        return
    kept = [each for each in cuts[-_MOST_CUTS:] if each.time < cut.time]  # the clock may step back
    write_atomically(cuts_file(own), dump_cuts([*kept, cut]))
    time.sleep(max(0, cut.time - time.time()))


def _read_cuts(own: Path) -> list[Cut]:
    with suppress(OSError):
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with open(os.open(cuts_file(own), flags), "rb") as file:
            return load_cuts(file.read(MAX_CUTS_BYTES) or b"")
    return []


def _prepare(path: Path, nginx: Instance, state_dir: Path) -> bool:
    """nginx would make it readable by everyone, and refuses to start without its folder.

    Whether the file is new.
    """
    if any(nginx.prefix / log.path == path for log in nginx.site.access_logs):
        raise OSError(EINVAL, "it is already one of nginx's logs", str(path))
    is_new = not os.path.lexists(path)
    if not path.parent.is_dir():
        path.parent.mkdir(parents=True)
        path.parent.chmod(0o755)  # the workers reopen it
    with _opened(path, os.O_CREAT) as (descriptor, found):
        if stat.S_IMODE(found.st_mode) != MODE:
            os.fchmod(descriptor, MODE)
        if os.geteuid() == 0:
            user = nginx.master.user if nginx.master else None
            owner = user.uid if user and user.uid else found.st_uid
            os.fchown(descriptor, owner, _readers(nginx, state_dir))
    return is_new


def rotate(settings: Settings, now: float) -> None:
    """By renaming, which loses no line. Where a file is emptied instead, the operator's logs tell
    a reader what it has missed."""
    if not (path := settings.logs.own):
        return
    with suppress(OSError), _opened(rotated(path)) as (descriptor, found):
        if found.st_size > KEPT_BYTES:
            os.ftruncate(descriptor, 0)
    with _opened(path) as (descriptor, found):
        if found.st_size < ROTATE_BYTES and now - _begun(descriptor, now) < _ROTATE_SECONDS:
            return
        try:
            master = Instance(settings.nginx).master
        except BotguardError:
            master = None
        if master is None:  # if nginx is running after all, it cannot be told to let go
            with suppress(OSError):  # a full disk is all the more reason to go on
                content = os.pread(descriptor, KEPT_BYTES, 0)
                write_atomically(rotated(path), content, MODE, _owner(found))
            os.ftruncate(descriptor, 0)
            return
        path.replace(rotated(path))
        write_atomically(path, b"", MODE, _owner(found))
    with suppress(psutil.Error):
        if all(_may_reopen(worker, path) for worker in master.process.children()):
            master.process.send_signal(signal.SIGUSR1)
        else:
            os.utime(settings.nginx.rules_file)  # which calls for a reload


def _may_reopen(worker: psutil.Process, path: Path) -> bool:
    """On that signal each worker opens the file itself. At a reload the master does."""
    user = worker.uids().real
    folders = (folder.stat() for folder in path.parents)
    return user == 0 or all(f.st_uid == user or f.st_mode & stat.S_IXOTH for f in folders)


def is_ours(path: Path) -> bool:
    with suppress(OSError), _opened(path):
        return True
    return False


@contextmanager
def _opened(path: Path, flags: int = 0) -> Iterator[tuple[int, os.stat_result]]:
    """OSError for anything but botguard's log, such as another that logs.own names by mistake."""
    descriptor = os.open(path, flags | os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
    try:
        found = os.fstat(descriptor)
        plain = stat.S_ISREG(found.st_mode) and found.st_nlink == 1
        if not plain or not PREFIX.encode().startswith(os.pread(descriptor, len(PREFIX), 0)):
            raise OSError(EINVAL, "it is some other file", str(path))
        yield descriptor, found
    finally:
        os.close(descriptor)


def _owner(found: os.stat_result) -> tuple[int, int] | None:
    return (found.st_uid, found.st_gid) if os.geteuid() == 0 else None


def _begun(descriptor: int, now: float) -> float:
    seconds = os.pread(descriptor, 16, len(PREFIX)).partition(b".")[0]
    return int(seconds) if seconds.isdigit() else now


def _readers(nginx: Instance, state_dir: Path) -> int:
    """The daemon's group, or adm, which the daemon is in, if that may read all of nginx's logs."""
    groups = set()
    for log in nginx.site.access_logs:
        with suppress(OSError):
            found = (nginx.prefix / log.path).stat()
            groups.add(found.st_gid if found.st_mode & stat.S_IRGRP else None)
    with suppress(KeyError):
        if groups == {adm := grp.getgrnam("adm").gr_gid}:
            return adm
    return state_dir.stat().st_gid if state_dir.exists() else 0
