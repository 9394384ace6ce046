"""A running nginx: finding it, reloading it, and seeing that the reload took.

`nginx -s reload` only sends a signal, and succeeds even if the old configuration stays. But the
master starts new workers only once it has accepted the new one, so the workers are the proof. That
needs no port or socket of ours, which could clash and keep nginx from starting.
"""

import os
import re
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from botguard.model.errors import BotguardError
from botguard.nginx.config import Directive
from botguard.nginx.program import Program, User

RELOAD_SECONDS = 30
_MASTER_TITLE = "nginx: master process "


class SlowReloadError(BotguardError):
    """The master may yet finish, with whichever files it read."""


@dataclass(frozen=True)
class Master:
    process: psutil.Process
    launch: dict[str, str]  # the -c, -p, -g and -e that it was started with
    user: User

    @property
    def options(self) -> list[str]:
        return [word for option in self.launch.items() if option[0] != "-c" for word in option]

    def has_read(self, modified: float) -> bool:
        """Whether every serving worker was started after a file was modified at this time."""
        # Not psutil's boot time, which is in whole seconds. Start times are cut to 10 ms.
        booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + 0.01
        starts = [worker.create_time() - psutil.boot_time() for worker in self._workers()]
        return bool(starts) and booted + min(starts) >= modified

    def reload(self) -> None:
        """Returns once only new workers take connections. BotguardError if none were started."""
        # The workers of someone else's reload must not be taken for ours.
        for _ in _polling():
            if not self._is_busy():
                break
        old = self._workers()
        self.ask_to_reload()
        for _ in _polling():
            finished = self._is_busy() is False
            serving = self._workers()
            if serving and not serving & old:
                return
            if finished and not serving - old:
                raise BotguardError(
                    "nginx passed its test but refused to reload. Its error log says why; "
                    "a port that is in use is a common cause"
                )
        if not self._workers() - old:
            raise SlowReloadError(f"nginx did not reload within {RELOAD_SECONDS} s")

    def ask_to_reload(self) -> None:
        try:
            self.process.send_signal(signal.SIGHUP)
        except psutil.Error as error:
            raise BotguardError(f"cannot signal nginx's master process: {error}") from None

    def _workers(self) -> set[psutil.Process]:
        """Those that take connections. One just forked still has the master's title."""
        with suppress(psutil.NoSuchProcess):
            return {
                child
                for child in self.process.children()
                if (title := _title(child)) == "nginx: worker process"
                or title.startswith(_MASTER_TITLE)
            }
        return set()

    def _is_busy(self) -> bool | None:
        """The master blocks SIGHUP while it works, and unblocks it only to wait for the next.
        None where the kernel does not show that."""
        try:
            state, *masks = _status(self.process.pid, "State|SigPnd|ShdPnd|SigBlk")
        except OSError:
            raise BotguardError("nginx stopped while it was being reloaded") from None
        held = any(int(mask, 16) >> (signal.SIGHUP - 1) & 1 for mask in masks)
        return (held or not state.startswith("S")) if masks else None


def _polling() -> Iterator[None]:
    deadline, pause = time.monotonic() + RELOAD_SECONDS, 0.01
    while time.monotonic() < deadline:
        yield
        time.sleep(pause := min(pause * 1.3, 0.25))


def find_master(program: Program, config: Directive) -> Master | None:
    """The nginx that runs this configuration. Its pid file has the last word, as a host may have
    several, some of them in containers."""
    named = [Path(arg) for directive in config.children("pid") for arg in directive.args]
    if named and named[0].is_absolute():
        return _as_master(_pid_in(named[0]))
    for master in filter(None, map(_as_master, psutil.pids())):
        prefix = Path(master.launch.get("-p") or program.prefix)
        its_config = master.launch.get("-c") or program.built_with("conf-path", "conf/nginx.conf")
        given = map(Path, re.findall(r"\bpid\s+([^\s;]+)", master.launch.get("-g", "")))
        pid_file = [*named, *given, program.built_with("pid-path", "logs/nginx.pid")][0]
        if (
            # Anyone can give a process nginx's title, and with it a pid file of their choosing.
            master.user.uid in (0, os.geteuid())
            and (prefix / its_config).resolve() == config.file.resolve()
            and _pid_in(prefix / pid_file) == master.process.pid
        ):
            return master
    return None


def _as_master(pid: int | None) -> Master | None:
    with suppress(psutil.Error, OSError):
        if pid and _title(process := psutil.Process(pid)).startswith(_MASTER_TITLE):
            launch = dict(re.findall(r" (-[cpge]) ?(.+?)(?= -[cpgeq]|$)", _title(process)))
            if not launch.get("-p", "/").startswith("/"):
                launch["-p"] = os.path.join(process.cwd(), launch["-p"])
            groups = tuple(map(int, _status(pid, "Groups")[0].split()))
            return Master(process, launch, User(process.uids().real, process.gids().real, groups))
    return None


def _status(pid: int, keys: str) -> list[str]:
    status = Path(f"/proc/{pid}/status").read_text(errors="replace")
    return re.findall(rf"^(?:{keys}):\t?(.*)", status, re.M)


def _title(process: psutil.Process) -> str:
    with suppress(psutil.Error):
        return " ".join(process.cmdline()).strip()
    return ""


def _pid_in(path: Path) -> int | None:
    try:
        return max(int(path.read_bytes()), 0)
    except (OSError, ValueError):
        return None
