"""The service's user, and letting it reach what it needs and no more."""

import grp
import os
import pwd
import shutil
import stat
import struct
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from glob import glob
from pathlib import Path

from botguard.install.steps import Act, Step, run
from botguard.install.units import USUAL_STATE, is_hidden, log_folders
from botguard.model.errors import BotguardError
from botguard.settings.schema import Settings

USER = "botguard"
_NOBODY = 65534
# The kernel's tags for the ACL entries that the mask limits.
_NAMED_USER, _OWNING_GROUP, _NAMED_GROUP = 2, 4, 8


def account() -> pwd.struct_passwd | None:
    try:
        return pwd.getpwnam(USER)
    except KeyError:
        return None


def user_steps(settings: Settings) -> Iterator[Step]:
    if not account():
        options = ("--system", "--user-group", "--no-create-home", "--home-dir", "/nonexistent")
        add = partial(run, "useradd", *options, "--shell", "/usr/sbin/nologin", USER)
        yield Act(f"Create the system user {USER}", add, remove_user)
    state = settings.state_dir
    if not state.exists():

        def make() -> None:
            state.mkdir(0o750, parents=True)
            shutil.chown(state, USER, USER)

        yield Act(f"Create {state}", make, partial(shutil.rmtree, state, ignore_errors=True))
    elif state != USUAL_STATE and not _may("-w", state):  # systemd sees to the usual one
        raise BotguardError(f"the service cannot write to {state}. Give it to {USER}, or move it.")


def remove_user() -> None:
    if account():
        run("userdel", USER)


def config_steps(paths: Iterable[Path]) -> Iterator[Step]:
    """A file that the operator made private, perhaps for the secrets in it, stays so to others."""
    for path in paths:
        if path.exists() and not _may("-r", path):
            found = path.stat()
            share = partial(_share, path, found.st_mode | (0o050 if path.is_dir() else 0o040))
            yield Act(f"Let the group {USER} read {path}", share, partial(_unshare, path, found))


def _share(path: Path, mode: int) -> None:
    shutil.chown(path, group=USER)
    path.chmod(mode)


def _unshare(path: Path, before: os.stat_result) -> None:
    os.chown(path, -1, before.st_gid)
    path.chmod(before.st_mode)


def missing_grants(settings: Settings) -> dict[Path, str]:
    """ACL entries for what the group adm does not reach, as with Amazon Linux's logs."""
    grants: dict[Path, str] = {}
    matches = (Path(path) for pattern in settings.logs.paths for path in glob(pattern))
    logs = [path for path in matches if not path.is_symlink()]  # a link could lead anywhere
    for folder in filter(Path.is_dir, {*log_folders(settings), *(log.parent for log in logs)}):
        closed = [log for log in logs if log.parent == folder and not _may("-r", log)]
        if closed or not _may("-r", folder):
            # The default entry covers the files that logrotate makes later.
            grants[folder] = f"u:{USER}:rx,d:u:{USER}:rx"
            grants |= dict.fromkeys(closed, f"u:{USER}:r")
            for above in () if is_hidden(folder) else folder.parents:
                if not _may("-x", above):
                    grants.setdefault(above, f"u:{USER}:x")
    textfile = settings.metrics.textfile
    if textfile and textfile.parent.is_dir() and not _may("-w", textfile.parent):
        grants[textfile.parent] = f"u:{USER}:rwx"
    if grants and not shutil.which("setfacl"):
        raise BotguardError(
            f"the service needs access to {min(grants)}, and setfacl is not there to give it. "
            "Install the package acl, and run this again."
        )
    return grants


def grant_steps(grants: dict[Path, str]) -> Iterator[Step]:
    for path, entries in sorted(grants.items()):
        give = partial(run, "setfacl", "-m", entries, path)
        yield Act(f"Give {USER} access to {path} ({entries})", give, partial(revoke, path))


def unmask(folder: Path) -> bool:
    """Makes the service's ACL entry count again after a chmod. Whether there was need, and a way.

    A chmod sets the ACL's mask, and an RPM upgrade of nginx sets its log folder to 711. The mask is
    left alone if lifting it would give anyone else more.
    """
    service = account()
    with ExitStack() as stack:
        try:
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            stack.callback(os.close, descriptor)
            acl = os.getxattr(descriptor, "system.posix_acl_access")
            mode = stat.S_IMODE(os.fstat(descriptor).st_mode)
            mask, ours, others = mode >> 3 & 7, 0, 0
            for tag, rights, uid in struct.iter_unpack("<HHI", acl[4:]):
                if service and (tag, uid) == (_NAMED_USER, service.pw_uid):
                    ours = rights & ~mask
                elif tag in (_NAMED_USER, _OWNING_GROUP, _NAMED_GROUP):
                    others |= rights & ~mask
            if not ours or ours & others:
                return False
            os.fchmod(descriptor, mode | ours << 3)
        except OSError:
            return False
    return True


def revoke(path: Path) -> None:
    if path.is_dir():
        logs = (each for each in path.iterdir() if each.is_file() and not each.is_symlink())
        run("setfacl", "-x", f"u:{USER},d:u:{USER}", path, *logs)


def _may(test: str, path: Path) -> bool:
    """Asks the kernel, as the service. The path is opened first, so only its own mode counts."""
    if os.geteuid() != 0:
        return True  # a dry run without root cannot tell
    entry = account()
    descriptor = os.open(path, os.O_PATH)
    try:
        return not subprocess.run(
            ["test", test, f"/proc/self/fd/{descriptor}"],
            pass_fds=[descriptor],
            user=entry.pw_uid if entry else _NOBODY,
            group=entry.pw_gid if entry else _NOBODY,
            extra_groups=[group.gr_gid for group in grp.getgrall() if group.gr_name == "adm"],
        ).returncode
    finally:
        os.close(descriptor)
