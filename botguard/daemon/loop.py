"""One round of the daemon, and the order of things in it. Nothing here waits or blocks."""

from botguard.alerts.channels import configured_channels
from botguard.alerts.journal import journal
from botguard.daemon.alert_sender import AlertSender
from botguard.daemon.background import Background
from botguard.daemon.clock import Clock, Every, StepDetector
from botguard.daemon.health import DaemonHealth
from botguard.daemon.log_search import LogSearch
from botguard.daemon.nginx_sync import NginxSync
from botguard.daemon.pending_commands import PendingCommands
from botguard.daemon.polls import ExternalPolls
from botguard.daemon.stored_engine import StoredEngine
from botguard.daemon.weekly_summary import WeeklySummary
from botguard.host.sampler import LocalSampler
from botguard.logs.follow.follower import Follower
from botguard.logs.parser import LogParser
from botguard.model.effects import Enforce, Reply, Verify
from botguard.model.errors import ConfigError
from botguard.model.events import ClockStepped, Tick
from botguard.model.status import LogStatus, Status
from botguard.model.text import MINUTE, printable
from botguard.report.metrics import write_textfile
from botguard.settings.schema import Settings
from botguard.store.store import Store

# With the poll's one second, this keeps `status` under five seconds behind.
BUSY_COMMIT_SECONDS = 2.5
IDLE_COMMIT_SECONDS = MINUTE


class Daemon:
    def __init__(
        self, settings: Settings, store: Store, background: Background, clock: Clock
    ) -> None:
        """ConfigError if a secret or a log format is bad."""
        channels, heartbeat_url = configured_channels(settings), _heartbeat_url(settings)
        self.stored = StoredEngine(settings, store)
        self._search = LogSearch(self.stored, background, clock.wall())
        self.follower = Follower(self._search.logs, store.rows("positions"), self._search.sites)
        self.stored.note_damage(self.follower.damage)
        self.sampler = LocalSampler(settings)
        self._background = background
        self._clock = clock
        self._steps = StepDetector()
        self._polls = ExternalPolls(self.stored, background, heartbeat_url)
        self._health = DaemonHealth(self.stored, background)
        self.alert_sender = AlertSender(self.stored, background, clock)
        self._nginx = NginxSync(self.stored, background, clock)
        self.commands = PendingCommands(self.stored, self._nginx)
        self._summary = WeeklySummary(self.stored)
        self._metrics_pace = Every(MINUTE / 2)
        self._committed = float("-inf")
        self._changed = False
        self.alert_sender.channels = channels
        self._begin()
        if self.follower.damage or not store.rows("positions"):
            self.stored.recorder.skip_counted_lines(self.stored.engine)

    def _begin(self) -> None:
        """Bring a new engine up to date."""
        now = self._tick(self._clock.uptime())
        for event in self._polls.known_already(now):
            self.stored.tell(event)
        self.alert_sender.begin()
        self._nginx.adopt_mode()

    def step(self) -> None:
        uptime = self._clock.uptime()
        now = self._tick(uptime)
        self._follow_what_was_found()
        for read in self.follower.read(uptime):
            self.stored.tell(read)
            self._changed = True
        for sampled in self.sampler.poll(now):
            self.stored.tell(sampled)
        self._changed |= self._background.run_posted()
        self._summary.send_if_due(now)
        well = self._health.check(self.follower, now, uptime)

        wait = BUSY_COMMIT_SECONDS if self._changed else IDLE_COMMIT_SECONDS
        if self.stored.urgent or uptime - self._committed >= wait:
            self._commit(now, uptime)

        self._search.advance(now, uptime)
        self._nginx.advance(now, uptime)
        self.alert_sender.send_due(now, uptime)
        self.commands.answer_those_ready(uptime)
        applied = self._nginx.result
        healthy = well and not (applied and applied.error)
        self._polls.advance(now, uptime, self._search.logs, self._search.sites, healthy)

    def _follow_what_was_found(self) -> None:
        if (self._search.logs, self._search.sites) != (self.follower.settings, self.follower.sites):
            positions = self.follower.positions()
            self.follower.close()
            self.follower = Follower(self._search.logs, positions, self._search.sites)

    def _tick(self, uptime: float) -> float:
        now = self._clock.wall()
        if jump := self._steps.step(now, uptime):
            self.stored.tell(ClockStepped(jump))
        self.stored.tell(Tick(now))
        return now

    def _commit(self, now: float, uptime: float, everything: bool = False) -> None:
        logs: list[LogStatus] = [
            {"path": printable(log.path), "bytes_behind": log.bytes_behind}
            for log in self.follower.logs.values()
            if log.exists and not self.follower.is_spared(log)
        ]
        behind, jobs = self.follower.seconds_behind(now), self._background.status()
        status, effects = self.stored.commit(
            self.follower.positions(), logs, behind, jobs, everything
        )
        # The figures of a flood must not stand for a minute after it has stopped.
        busy = status is not None and status["now"]["requests_per_second"] >= 1
        self._committed, self._changed = uptime, bool(self.stored.save_error) or busy
        for effect in effects:
            if isinstance(effect, Enforce):
                self._nginx.want(effect.rules)
            elif isinstance(effect, Verify):
                self._polls.verify(effect)
            elif isinstance(effect, Reply):
                self.commands.note(effect)
        if status and self._metrics_pace.due(uptime):
            self._export(status)

    def _export(self, status: Status) -> None:
        problem = None
        if path := self.stored.settings.metrics.textfile:
            try:
                write_textfile(path, status)
            except OSError as error:
                problem = "Metrics cannot be written", f"{path}: {error.strerror}."
        self.stored.condition("metrics", problem)

    def reconfigure(self, settings: Settings) -> None:
        """Take new settings whole, or raise ConfigError and change nothing."""
        old = self.stored.settings
        if settings.state_dir != old.state_dir:
            raise ConfigError("state_dir can only be changed by a restart")
        channels, heartbeat_url = configured_channels(settings), _heartbeat_url(settings)
        LogParser(formats=settings.logs.format)
        self._commit(self._clock.wall(), self._clock.uptime(), everything=True)
        self.stored.adopt(settings)
        self._search.adopt_settings(self._clock.wall())
        self._follow_what_was_found()
        self.sampler = LocalSampler(settings)
        self._polls.close()
        self._polls = ExternalPolls(self.stored, self._background, heartbeat_url)
        self.alert_sender.channels = channels
        self._begin()

    def close(self) -> None:
        self._polls.stop_buying(self._clock.wall())
        self._commit(self._clock.wall(), self._clock.uptime(), everything=True)
        if self.stored.save_error:
            journal.error("Stopping with changes unsaved: %s", self.stored.save_error)
        self._polls.close()
        self.follower.close()
        self.stored.recorder.close()


def _heartbeat_url(settings: Settings) -> str | None:
    return settings.heartbeat.reveal("url") if settings.heartbeat.configured else None
