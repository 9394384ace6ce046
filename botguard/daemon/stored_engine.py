"""The engine joined to its stored state. Effects are held back until their cause is committed."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from botguard.alerts.channels import CHANNEL_NAMES, configured_names, host_name
from botguard.alerts.journal import journal, record
from botguard.alerts.outbox import Outbox
from botguard.crawlers.directory import CrawlerDirectory
from botguard.daemon.recorder import Recorder
from botguard.engine.engine import Engine
from botguard.engine.state.sections import EngineState
from botguard.model.clock import shift
from botguard.model.effects import Alert, Effect, StopPaging, Verify
from botguard.model.events import Cleared, ClockStepped, Event, ModeRequest, Trouble
from botguard.model.records import Damage
from botguard.model.sources import fingerprint
from botguard.model.status import JobStatus, LogStatus, Status
from botguard.owners.feed import OwnerFeed
from botguard.settings.schema import Settings
from botguard.store.store import NotSavedError, Store
from botguard.store.writer import Writer

T = TypeVar("T")

_CARRIES_ON = "It carries on, but may miss things. The journal has the details: please report it."


def channel_trouble_key(name: str) -> str:
    return f"channel-{name}"


class StoredEngine:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.store = store
        self.urgent = False  # something should be committed without delay
        self._held: list[Effect] = []
        self.save_error = ""
        self.outboxes: dict[str, Outbox] = {}
        self.corruption = ""  # what the operator was last told of it
        self._open: dict[str, bool] = {}
        self._state = EngineState.load(store.rows("records"))
        self._saved_purchase = self._state.purchase.instance
        self._damage = list(self._state.damage)
        self.recorder = Recorder(store)
        self.adopt(settings)
        self.note_damage(
            Damage(f"the alerts waiting for {name.title()}")
            for name, outbox in self.outboxes.items()
            if not outbox.whole
        )

    def adopt(self, settings: Settings) -> None:
        """Make a new engine on the same state, so that nothing is copied or forgotten."""
        directory = CrawlerDirectory(custom=settings.crawlers.custom)
        engine = Engine(settings, directory, host_name(settings), self._state)
        self.outboxes = {
            name: self.outboxes.get(name) or Outbox(name, self.store.rows("outbox").get(name))
            for name in configured_names(settings)
        }
        self.owner_feed = OwnerFeed(settings)
        self._state.owners = self.owner_feed.cached()
        self.recorder.begin(engine)
        self.settings, self.directory, self.engine = settings, directory, engine

    def note_damage(self, damage: Iterable[Damage]) -> None:
        """Found as the state was read. It is told at the next commit, before it is written over."""
        self._damage += damage

    def tell(self, event: Event) -> None:
        if isinstance(event, ClockStepped):
            for outbox in self.outboxes.values():
                shift(outbox.unsent, event.seconds)
        for effect in self._guarded(type(event).__name__, lambda: self.engine.handle(event)) or ():
            self.hold(effect)

    def mode_request(self) -> ModeRequest | None:
        """Nothing is bought until the purchase is on the disk, where a restart will find it."""
        purchase = self._state.purchase
        if purchase.instance not in ("", self._saved_purchase) and not purchase.confirmed:
            self.urgent = self.urgent or not self.save_error
            return None
        return self._guarded("mode", self.engine.mode_request)

    def hold(self, effect: Effect) -> None:
        """Until the next commit."""
        self._held.append(effect)
        self.urgent = self.urgent or not isinstance(effect, Verify)
        if isinstance(effect, Alert | StopPaging):
            self._queue(effect)

    def _guarded(self, work: str, call: Callable[[], T]) -> T | None:
        """Dying would only replay the same lines into the same fault after each restart."""
        try:
            return call()
        except Exception:
            key = f"internal-error-{work}"
            if key not in self._open:
                self._open[key] = True
                journal.exception("Internal error in the engine, on %s.", work)
                self.tell(Trouble(key, "botguard met an internal error", _CARRIES_ON, False))
            return None

    def _queue(self, message: Alert | StopPaging) -> None:
        if isinstance(message, Alert) and message.journal_only:
            return
        for name, outbox in self.outboxes.items():
            if message.incident.endswith(channel_trouble_key(name)):
                continue  # a channel cannot carry the news of its own failure
            if isinstance(message, StopPaging) and name != "pushover":
                continue
            if isinstance(dropped := outbox.add(message), Alert):
                journal.warning("Too many alerts wait for %s. Dropped: %s", name, dropped.title)

    def condition(self, key: str, problem: tuple[str, str] | None) -> None:
        """Report a (title, text) or its absence as often as you like; the engine hears changes."""
        if self._open.get(key) != bool(problem):
            self._open[key] = bool(problem)
            self.tell(Trouble(key, *problem) if problem else Cleared(key))

    def commit(
        self,
        positions: Mapping[str, str] | None = None,
        logs: list[LogStatus] | None = None,
        seconds_behind: float = 0,
        jobs: list[JobStatus] | None = None,
        everything: bool = False,
    ) -> tuple[Status | None, list[Effect]]:
        """Save, and release the held effects. A full disk does not hold them back."""
        self._report_damage()
        status: Status | None = None
        if of_engine := self._guarded("status", self.engine.status):
            status = {
                **of_engine,
                "running": True,
                "mode": self.settings.mode,
                "seconds_behind": round(seconds_behind, 1),
                "logs": logs or [],
                "channels": [outbox.status() for outbox in self.outboxes.values()],
                "jobs": jobs or [],
            }
            self.store.update("notes", {"status": json.dumps(status)})
        records = self._guarded("save", lambda: self.engine.save(everything))
        self.store.update("records", records or {})
        ledgers = {name: outbox.save() for name, outbox in self.outboxes.items()}
        self.store.update("outbox", {**dict.fromkeys(CHANNEL_NAMES), **ledgers})
        if positions is not None and records is not None:  # lines and their counts go together
            self.store.replace("positions", positions)
        if records is not None:
            self._guarded("history", lambda: self.recorder.stage(self.engine, self._held))
        try:
            self.store.commit()
            self.save_error = ""
            if records is not None:
                self._saved_purchase = self._state.purchase.instance
        except NotSavedError as error:
            self.save_error = str(error)
        effects, self._held, self.urgent = self._held, [], False
        for effect in effects:
            if isinstance(effect, Alert):
                record(effect)
        self._tell_if_moved("state", self.store)
        if status and records is not None and not self.save_error:
            self._guarded("history", lambda: self._write_history(status))
        return status, effects

    def _write_history(self, status: Status) -> None:
        error = self.recorder.write(self.engine, status)
        text = f"{error}. The guard carries on, and holds the totals until it can."
        self.condition("history", ("The history cannot be written", text) if error else None)
        history = self.recorder.writer
        self._tell_if_moved("history", history)
        if aside := history.kept_aside:
            history.kept_aside = None
            text = f"It is kept as {aside}, and a new one is in use. No rule or count is affected."
            self._tell_corruption("The history file was corrupt", text)

    def _tell_if_moved(self, what: str, file: Writer) -> None:
        if file.moved:
            key, title = f"{what}-moved:{self.engine.now:.0f}", f"The {what} file was moved"
            text = f"{file.path} was moved, deleted or replaced while in use. {file.moved}"
            file.moved = ""
            self.tell(Trouble(key, title, text, lasting=False))

    def _report_damage(self) -> None:
        if aside := self.store.kept_aside:
            self.store.kept_aside = None
            text = f"It is kept as {aside}, and a new one is in use."
            if not self.store.rows("notes"):
                text += " Earlier rules and counts are lost: give any manual rules again."
            self._tell_corruption("The state file was corrupt", text)
        damage, self._damage = dict.fromkeys(self._damage), []
        if caches := [each.holds for each in damage if each.disposable]:
            journal.warning("Dropped what was damaged, to learn again: %s.", ", ".join(caches))
        if lost := [each.holds for each in damage if not each.disposable]:
            copy = self.store.keep_copy()
            text = f"Some or all of this could not be read: {'; '.join(lost)}. The rest is in use."
            text += f" The file as it was is kept as {copy}." if copy else ""
            self._tell_corruption("Part of the state was corrupt", text)

    def _tell_corruption(self, title: str, text: str) -> None:
        self.corruption = f"{title}. {text}"
        self.tell(Trouble(f"state-corrupt:{fingerprint(text):x}", title, text, lasting=False))
