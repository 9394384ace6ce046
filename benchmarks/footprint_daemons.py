"""botguard and fail2ban, each in a folder of its own, behind one face for measuring."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil

from tests.support.daemon import Running, log_lines

_PATIENCE_SECONDS = 3600
_FAIL2BAN_FILES = {
    "fail2ban.conf": """[Definition]
loglevel = INFO
logtarget = {folder}/fail2ban.log
syslogsocket = auto
socket = {folder}/socket
pidfile = {folder}/pid
dbfile = {folder}/state.db
dbpurgeage = 1d
allowipv6 = yes
""",
    "jail.conf": """[crawlers]
enabled = true
backend = polling
usedns = no
logpath = {folder}/access.log
filter = crawlers
action = nothing
maxretry = 1000
findtime = 1h
bantime = 6h
""",
    "filter.d/crawlers.conf": """[Definition]
failregex = ^<ADDR> .*"[^"]*(?:ClaudeBot|GPTBot|Amazonbot|Bytespider|CCBot|PerplexityBot)[^"]*"$
datepattern = ^[^\\[]*\\[({{DATE}})
""",
    "action.d/nothing.conf": "[Definition]\nactionban =\nactionunban =\n",
}


def wait_for(condition) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("a daemon has stopped reading")
        time.sleep(0.25)


class Measured:
    log: Path
    process: psutil.Process

    def append(self, data: bytes) -> None:
        with self.log.open("ab") as file:
            file.write(data)

    def cpu_seconds(self) -> float:
        """Its own and its children's, living or not."""
        family = [self.process, *self.process.children(recursive=True)]
        return sum(sum(member.cpu_times()[:4]) for member in family)

    def mebibytes(self, field: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) / 1024


class Botguard(Measured):
    def __init__(self, folder: Path, **sections: object) -> None:
        self.guard = Running(folder, limits={}, **sections).start()
        self.log, self.process = self.guard.log, psutil.Process(self.guard.process.pid)
        self._written = 0

    def append(self, data: bytes) -> None:
        super().append(data)
        self._written += data.count(b"\n")

    def catch_up(self) -> None:
        wait_for(lambda: self.guard.status()["lines"] == self._written)

    def close(self) -> None:
        self.guard.stop()


class Fail2ban(Measured):
    """With the log level and database that Debian ships, and no command to run for a ban."""

    def __init__(self, folder: Path) -> None:
        program = shutil.which("fail2ban-server") or sys.exit("apt-get install fail2ban")
        for name, text in _FAIL2BAN_FILES.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text.format(folder=folder))
        self.log, self._journal = folder / "access.log", folder / "fail2ban.log"
        self.log.touch()
        self._journal.touch()
        command = [program, "-c", folder, "-s", folder / "socket", "-p", folder / "pid"]
        self.process = psutil.Popen([*command, "-f", "start"], stdout=subprocess.DEVNULL)
        self._markers = 0
        self.catch_up()

    def catch_up(self) -> None:
        """It gives no count of lines, so the log ends with an address for it to ban."""
        self._markers += 1
        address = f"192.0.2.{self._markers}"
        self.append(log_lines(time.time(), 1).replace(b"198.18.0.7", address.encode()) * 1000)
        wait_for(lambda: f"Ban {address}\n" in self._journal.read_text())

    def close(self) -> None:
        self.process.terminate()
        self.process.wait()
