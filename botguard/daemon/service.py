"""The daemon as a process: its lock, its signals, its waiting and what it says as it starts."""

import gc
import signal
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from botguard.alerts.channels import CHANNEL_NAMES, configured_names
from botguard.alerts.journal import journal, open_journal
from botguard.daemon import memory
from botguard.daemon.background import Background
from botguard.daemon.clock import Clock, Every
from botguard.daemon.control_socket import Respond, listening
from botguard.daemon.health import no_logs
from botguard.daemon.last_good import keep_rules, load_and_keep, with_kept_rules
from botguard.daemon.loop import Daemon
from botguard.daemon.nginx_sync import JOB
from botguard.daemon.systemd import Systemd
from botguard.model.errors import ConfigError
from botguard.model.events import Command
from botguard.model.text import MINUTE
from botguard.nginx.progress import showing_life
from botguard.store.folder import as_owner, holding
from botguard.store.store import Store

POLL_SECONDS = 1
_ANSWERING_POLL_SECONDS = 0.1  # while an answer from nginx is awaited
_LOCK_PATIENCE_SECONDS = 2  # a command may be holding the state for a moment
_PARTING_SECONDS = 3


class Service:
    def __init__(self, config_path: Path | None, status_command: str) -> None:
        self._status_command = status_command
        self._config_path = config_path
        self._background = Background()
        self._clock = Clock()
        self._systemd = Systemd()
        self._stopping = self._reloading = False

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_signal)
        memory.share_one_heap()
        try:
            settings, is_stale = load_and_keep(self._config_path), False
        except ConfigError:
            if not (kept := with_kept_rules(self._config_path)):
                raise
            settings, is_stale = kept, True
        open_journal()
        with ExitStack() as stack:
            stack.enter_context(holding(settings.state_dir, _LOCK_PATIENCE_SECONDS))
            with showing_life(self._systemd.ask_for_time):
                with as_owner(settings.state_dir):
                    store = stack.enter_context(closing(Store(settings.state_dir)))
                    store.prepare()
                self._daemon = Daemon(settings, store, self._background, self._clock)
            try:
                stack.enter_context(listening(settings.state_dir, self._on_command))
            except OSError as error:
                journal.warning("Commands such as `block` cannot reach this daemon: %s", error)
            self._serve(is_stale)
            self._part()
        journal.info("Stopped.")

    def _serve(self, is_stale: bool) -> None:
        """With stale rules it tries a reload, which raises the alert."""
        daemon = self._daemon
        gc.set_threshold(20_000)  # each block of lines makes thousands of tuples, and no cycle
        self._systemd.notify("READY=1")
        introduced, trimming = False, Every(MINUTE)
        while not self._stopping:
            if self._reloading:
                self._reloading = False
                introduced = not self._reload()
            daemon.step()
            if not introduced:
                introduced = True
                self._introduce()
                keep_rules(daemon.stored.settings)
                self._reloading, is_stale = self._reloading or is_stale, False
                memory.settle()
            if trimming.due(self._clock.uptime()):
                memory.give_back()
            self._systemd.feed_watchdog(self._clock.uptime())
            if not (daemon.follower.bytes_behind or daemon.stored.urgent):
                hurry = daemon.commands.awaiting_nginx
                self._background.wait(_ANSWERING_POLL_SECONDS if hurry else POLL_SECONDS)

    def _reload(self) -> bool:
        stored = self._daemon.stored
        try:
            self._daemon.reconfigure(load_and_keep(self._config_path))
        except ConfigError as error:
            stored.condition("settings", None)  # so that a second, different slip is reported too
            text = f"{error}\nThe earlier settings stay in force."
            text += "" if with_kept_rules(self._config_path) else " A restart would fail."
            stored.condition("settings", ("The new settings were refused", text))
            return False
        journal.info("Took the new settings.")
        return True

    def _introduce(self) -> None:
        settings, follower = self._daemon.stored.settings, self._daemon.follower
        self._daemon.stored.condition("settings", None)
        if settings.mode == "observe":
            mode = 'Observing: it decides and alerts but changes nothing, until mode = "enforce".'
        else:
            mode = f"Enforcing, through {settings.nginx.rules_file}."
        if problem := no_logs(follower):
            logs = problem[1]
        else:
            logs = (
                f"Following {', '.join(path for path, log in follower.logs.items() if log.exists)}."
            )
        channels = ", ".join(name.title() for name in configured_names(settings))
        alerts = f"{channels} and this log" if channels else "this log only"
        closing_words = f"Alerts go to {alerts}. State is in {settings.state_dir}."
        journal.info(
            "%s\n%s\n%s See it with `%s`.", mode, logs, closing_words, self._status_command
        )
        self._systemd.notify(f"STATUS={mode.partition(':')[0]}")

    def _part(self) -> None:
        """Let a send or a reload finish, so that it is neither repeated nor left half done."""
        self._systemd.notify("STOPPING=1")
        deadline = self._clock.uptime() + _PARTING_SECONDS
        while any(map(self._background.busy, (JOB, *CHANNEL_NAMES))):
            if (left := deadline - self._clock.uptime()) <= 0:
                break
            self._background.wait(left)
            self._background.run_posted()
        self._daemon.close()

    def _on_signal(self, number: int, frame: object) -> None:
        if number == signal.SIGHUP:
            self._reloading = True
        else:
            self._stopping = True
        self._background.post(lambda: None)

    def _on_command(self, command: Command, respond: Respond) -> None:
        take = partial(self._daemon.commands.take, command, respond, self._clock.uptime())
        self._background.post(take)
