"""What can be wrong with the guard itself, and the words for it."""

import os
from contextlib import suppress

from botguard.daemon.background import Background
from botguard.daemon.stored_engine import StoredEngine
from botguard.logs.follow.folders import is_shut
from botguard.logs.follow.follower import Follower
from botguard.model.text import MINUTE, duration, printable, size
from botguard.nginx.files import write_atomically
from botguard.nginx.handover import REQUEST_FILE

Problem = tuple[str, str] | None  # a title and a text

_STUCK_SECONDS = 20 * MINUTE
_REOPENING_SECONDS = 30  # for root to give back access to a folder


class DaemonHealth:
    def __init__(self, stored: StoredEngine, background: Background) -> None:
        self._stored = stored
        self._background = background
        self._since: dict[str, float] = {}
        self._shut: set[str] = set()

    def check(self, follower: Follower, now: float, uptime: float) -> bool:
        """Report what has lasted long enough to matter. Whether nothing has."""
        self._ask_root_to_reopen(follower.shut_folders())
        found = (
            # logrotate leaves a moment with no file, and a moment with the wrong owner.
            ("no-logs", MINUTE, no_logs(follower)),
            ("unreadable-logs", 2, _unreadable(follower)),
            ("shut-folder", _REOPENING_SECONDS, _shut_folder(follower, self._shut)),
            ("behind", MINUTE, _behind(follower, now)),
            ("state-not-saved", 0, _not_saved(self._stored.save_error)),
            ("stuck", 0, self._stuck(uptime)),
        )
        well = True
        for key, patience, problem in found:
            if problem is None:
                self._since.pop(key, None)
                self._stored.condition(key, None)
            elif uptime - self._since.setdefault(key, uptime) >= patience:
                self._stored.condition(key, problem)
                well &= key == "shut-folder"  # its logs are still read
        return well

    def _ask_root_to_reopen(self, shut: set[str]) -> None:
        """Each run of root's oneshot restores the access that setup gave."""
        settings = self._stored.settings
        if shut - self._shut and settings.nginx.apply == "service":
            with suppress(OSError):  # the alert follows
                write_atomically(settings.state_dir / REQUEST_FILE, b"")
        self._shut = shut

    def _stuck(self, uptime: float) -> Problem:
        for kind, started in self._background.started.items():
            if uptime - started >= _STUCK_SECONDS:
                text = "Its timeouts did not end it. All else carries on. Restart botguard."
                return f"The {kind} job has hung for {duration(_STUCK_SECONDS)}", text
        return None


def no_logs(follower: Follower) -> Problem:
    if any(log.exists or log.error for log in follower.logs.values()):
        return None
    if not follower.patterns:
        return "No access log to follow", "None of nginx's is usable. See: sudo botguard doctor"
    folders = {os.path.dirname(pattern) for pattern in follower.patterns}
    shut = sorted(filter(is_shut, folders))
    advice = (
        f"This user cannot list {shut[0]}: on Debian, the group adm can."
        if shut
        else "One that appears will be followed. If nginx logs elsewhere, set logs.paths."
    )
    return "No access log to follow", f"Nothing matches {', '.join(follower.patterns)}. {advice}"


def _unreadable(follower: Follower) -> Problem:
    failing = [log for log in follower.logs.values() if log.error and not follower.is_spared(log)]
    if not failing:
        return None
    causes = [f"{printable(log.path)}: {log.error}." for log in failing[:5]]
    advice = "Its traffic is not judged meanwhile. Reading goes on from the same place once it can."
    if any("denied" in log.error for log in failing):
        advice += (
            " `sudo botguard setup` gives the service access. On Debian, the group adm has it."
        )
    return "An access log cannot be read", "\n".join([*causes, advice])


def _shut_folder(follower: Follower, shut: set[str]) -> Problem:
    """A log that cannot be read at all has an alert of its own."""
    read = (log.folder for log in follower.logs.values() if not log.error)
    if not (folders := shut and shut.intersection(read)):
        return None
    return (
        "A log folder cannot be listed",
        f"{printable(', '.join(sorted(folders)))}: an upgrade of nginx may have reset its mode. "
        "The known logs are still read, but new and rotated ones are not seen. "
        "`sudo botguard setup` gives the service access.",
    )


def _behind(follower: Follower, now: float) -> Problem:
    if not (backlog := follower.bytes_behind):
        return None
    return (
        f"Reading is {duration(follower.seconds_behind(now))} behind the logs",
        f"{size(backlog)} is waiting. No line is skipped, and rules are made as lines are read, "
        "so they come that much later. `botguard status` shows the lag.",
    )


def _not_saved(error: str) -> Problem:
    if not error:
        return None
    return (
        "The state cannot be saved",
        f"{error}. Is the disk full? The guard carries on from memory and saves when it can. "
        "Until then `botguard status` is out of date, and a restart may repeat alerts.",
    )
