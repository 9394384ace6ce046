"""The state folder: who holds it, and how root may safely work in it."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from botguard.model.errors import BotguardError


class InUseError(BotguardError):
    """Another process holds the state."""


@contextmanager
def holding(state_dir: Path, patience: float = 0) -> Iterator[None]:
    """Be the only writer. The lock is on the folder, so there is no lock file to go stale."""
    try:
        state_dir.mkdir(0o750, parents=True, exist_ok=True)
        folder = os.open(state_dir, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise unusable(state_dir, error.strerror) from None
    try:
        if not os.access(state_dir, os.W_OK):
            raise unusable(state_dir, "it is not writable")
        deadline = time.monotonic() + patience
        while not _lock(folder, fcntl.LOCK_EX):
            if time.monotonic() >= deadline:
                raise InUseError(f"another botguard is already running on the state in {state_dir}")
            time.sleep(0.05)
        yield
    finally:
        os.close(folder)


def is_held(state_dir: Path) -> bool:
    folder = os.open(state_dir, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return not _lock(folder, fcntl.LOCK_SH)
    finally:
        os.close(folder)


def _lock(folder: int, kind: int) -> bool:
    try:
        fcntl.flock(folder, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def unusable(state_dir: Path, cause: object) -> BotguardError:
    advice = "Check state_dir" if os.geteuid() == 0 else "Use sudo, or set state_dir to your own"
    return BotguardError(f"cannot use the state in {state_dir}: {cause}. {advice}.")


@contextmanager
def as_owner(state_dir: Path) -> Iterator[None]:
    """If this is root, act as the folder's owner meanwhile. It holds for every thread.

    Files made then belong to the daemon's user, and a symlink which that user planted leads
    nowhere that they could not already go.
    """
    owner = state_dir.stat() if os.geteuid() == 0 and state_dir.exists() else None
    if owner is None or owner.st_uid == 0:
        yield
        return
    group, groups = os.getegid(), os.getgroups()
    os.setgroups([])
    os.setegid(owner.st_gid)
    os.seteuid(owner.st_uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(group)
        os.setgroups(groups)
