"""A running nginx: finding it, reloading it, and seeing that the reload took.

`nginx -s reload` only sends a signal, and succeeds even if the old configuration stays. But the
master starts new workers only once it has accepted the new one, so the workers are the proof. That
needs no port or socket of ours, which could clash and keep nginx from starting.
"""

import os
import re
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from botguard.model.errors import BotguardError
from botguard.nginx.config import Directive
from botguard.nginx.program import Program, User
from botguard.nginx.progress import Working, pauses

_WORKER_TITLE = "nginx: worker process"
_OLD_WORKER_TITLE = "nginx: worker process is shutting down"
_MASTER_TITLE = "nginx: master process "
# Old workers for each serving one. Ending several at once lets the next few reloads cut nothing.
MOST_OLD_WORKERS, _KEPT_OLD_WORKERS = 5, 2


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

    @property
    def id(self) -> str:
        return f"{self.process.pid}-{_since_boot(self.process):.2f}"

    @property
    def started(self) -> float:
        return _started(self.process)

    def has_read(self, modified: float) -> bool:
        """Whether every serving worker was started after a file was modified at this time."""
        starts = list(map(_started, self._workers()))
        return bool(starts) and min(starts) >= modified

    def predecessor(self) -> "Master | None":
        """The master that started this one for a binary upgrade, while it lives."""
        with suppress(psutil.Error):
            return _as_master(self.process.ppid())
        return None

    def serves_from_before(self, modified: float) -> bool:
        """Of a predecessor, which reads no files again."""
        return any(_title(worker) == _WORKER_TITLE for worker in self._workers()) and (
            not self.has_read(modified)
        )

    def reload(self) -> None:
        """Returns once only new workers take connections. BotguardError if none were started."""
        # The workers of someone else's reload must not be taken for ours.
        _wait_for({self.process}, lambda: not self._is_busy())
        old = self._workers()
        self.ask_to_reload()

        def finished() -> bool:
            busy = self._is_busy()
            return bool(self._workers() - old) if busy is None else not busy

        in_time = _wait_for({self.process}, finished)
        if self._workers() - old:
            _wait_for(old, lambda: not any(map(_is_serving, old)))
        elif in_time:
            raise BotguardError(
                "nginx passed its test but refused to reload. Its error log says why; "
                "a port that is in use is a common cause"
            )
        else:
            raise SlowReloadError("nginx did not reload, and has stopped making progress")

    def ask_to_reload(self) -> None:
        try:
            self.process.send_signal(signal.SIGHUP)
        except psutil.Error as error:
            raise BotguardError(f"cannot signal nginx's master process: {error}") from None

    def end_surplus_workers(self) -> None:
        """A websocket keeps its worker alive through any number of reloads. The newest are
        spared, as they may be finishing ordinary requests."""
        with suppress(psutil.Error):
            serving = len(self._workers())
            old = [each for each in self.process.children() if _title(each) == _OLD_WORKER_TITLE]
            if serving and len(old) > MOST_OLD_WORKERS * serving:
                old.sort(key=psutil.Process.create_time)
                for worker in old[: -_KEPT_OLD_WORKERS * serving]:
                    with suppress(psutil.NoSuchProcess):
                        worker.terminate()

    def _workers(self) -> set[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            return set(filter(_is_serving, self.process.children()))
        return set()

    def _is_busy(self) -> bool | None:
        """The master blocks SIGHUP while it works, and unblocks it only to wait for the next.
        None where the kernel does not show that."""
        try:
            state, *masks = _status(self.process.pid, "State|SigPnd|ShdPnd|SigBlk")
        except OSError:
            state = "Z"
        if state.startswith("Z"):
            raise BotguardError("nginx stopped while it was being reloaded")
        held = any(int(mask, 16) >> (signal.SIGHUP - 1) & 1 for mask in masks)
        return (held or not state.startswith("S")) if masks else None


def _wait_for(processes: set[psutil.Process], done: Callable[[], bool]) -> bool:
    """False if they get stuck first."""
    for pause in pauses(Working(lambda: filter(psutil.Process.is_running, processes))):
        if done():
            return True
        time.sleep(pause)
    return False


def _is_serving(child: psutil.Process) -> bool:
    """Whether it takes connections. A worker just forked still has the master's title."""
    return (title := _title(child)) == _WORKER_TITLE or title.startswith(_MASTER_TITLE)


def _since_boot(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()


def _started(process: psutil.Process) -> float:
    # Not psutil's boot time, which is in whole seconds. Start times are cut to 10 ms.
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + 0.01 + _since_boot(process)


def pid_file(program: Program, config: Directive, launch: dict[str, str]) -> Path:
    named = [arg for directive in config.children("pid") for arg in directive.args]
    named += re.findall(r"\bpid\s+([^\s;]+)", launch.get("-g", ""))
    path = Path(named[0]) if named else program.built_with("pid-path", "logs/nginx.pid")
    return path if path.is_absolute() else Path(launch.get("-p") or program.prefix, path)


def find_master(program: Program, config: Directive) -> Master | None:
    """The nginx that runs this configuration. Its pid file has the last word, as a host may have
    several, some of them in containers."""
    named = [Path(arg) for directive in config.children("pid") for arg in directive.args]
    if named and named[0].is_absolute():
        return _as_master(_pid_in(named[0]))
    for master in filter(None, map(_as_master, psutil.pids())):
        prefix = Path(master.launch.get("-p") or program.prefix)
        its_config = master.launch.get("-c") or program.built_with("conf-path", "conf/nginx.conf")
        if (
            # Anyone can give a process nginx's title, and with it a pid file of their choosing.
            master.user.uid in (0, os.geteuid())
            and (prefix / its_config).resolve() == config.file.resolve()
            and _pid_in(pid_file(program, config, master.launch)) == master.process.pid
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
    """As nginx words it. Angie has its own name, and adds its version and a count of reloads."""
    with suppress(psutil.Error):
        title = " ".join(process.cmdline()).strip()
        if title.startswith("angie: "):
            title = re.sub(r" v\d\S*(?: \(.*?\))?(?= #| \[)| #\d+", "", title)
            return re.sub(r"\[(.*)]$", r"\1", title.replace("angie", "nginx", 1))
        return title
    return ""


def _pid_in(path: Path) -> int | None:
    try:
        return max(int(path.read_bytes()), 0)
    except (OSError, ValueError):
        return None
