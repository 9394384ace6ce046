"""The engine joined to its stored state. Effects are held back until their cause is committed."""

import json
from collections.abc import Mapping

from botguard.alerts.channels import CHANNEL_NAMES, configured_names, host_name
from botguard.alerts.journal import journal, record
from botguard.alerts.outbox import Outbox
from botguard.crawlers.directory import CrawlerDirectory
from botguard.engine.engine import Engine
from botguard.model.effects import Alert, Effect, StopPaging, Verify
from botguard.model.events import Cleared, Event, Instance, OwnAddresses, PublishedRanges, Trouble
from botguard.model.status import LogStatus, Status
from botguard.settings.schema import Settings
from botguard.store.store import NotSavedError, Store


def channel_trouble_key(name: str) -> str:
    return f"channel-{name}"


class Core:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.store = store
        self.urgent = False  # something should be committed without delay
        self._held: list[Effect] = []
        self.save_error = ""
        self.outboxes: dict[str, Outbox] = {}
        self._facts: dict[object, Event] = {}  # what a new engine must be told again
        self._open: dict[str, bool] = {}
        self.adopt(settings)

    def adopt(self, settings: Settings) -> None:
        """Make a new engine from the records, which must be up to date."""
        directory = CrawlerDirectory(custom=settings.crawlers.custom)
        engine = Engine(settings, directory, host_name(settings), self.store.rows("records"))
        self.outboxes = {
            name: self.outboxes.get(name) or Outbox(name, self.store.rows("outbox").get(name))
            for name in configured_names(settings)
        }
        self.settings, self.directory, self.engine = settings, directory, engine

    def repeat_facts(self) -> None:
        """Tell a new engine, after its first Tick, what the last one knew of the host."""
        for fact in list(self._facts.values()):
            self.tell(fact)

    def tell(self, event: Event) -> None:
        if isinstance(event, Instance | PublishedRanges):
            self._facts[type(event)] = event
        elif isinstance(event, OwnAddresses):
            self._facts[event] = event
        try:
            effects = self.engine.handle(event)
        except Exception:
            # Dying here would only replay the same lines into the same fault after each restart.
            effects = self._survive(type(event).__name__)
        for effect in effects:
            self._held.append(effect)
            self.urgent = self.urgent or not isinstance(effect, Verify)
            if isinstance(effect, Alert | StopPaging):
                self._queue(effect)

    def _survive(self, kind: str) -> list[Effect]:
        key = f"internal-error-{kind}"
        if key in self._open:
            return []
        self._open[key] = True
        journal.exception("Internal error on a %s event.", kind)
        text = "It carries on, but may miss things. The journal has the details: please report it."
        return self.engine.handle(Trouble(key, "botguard met an internal error", text, False))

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
        everything: bool = False,
    ) -> tuple[Status, list[Effect]]:
        """Save, and release the held effects. A full disk does not hold them back."""
        self._report_corruption()
        status: Status = {
            **self.engine.status(),
            "running": True,
            "mode": self.settings.mode,
            "seconds_behind": round(seconds_behind, 1),
            "logs": logs or [],
            "channels": [outbox.status() for outbox in self.outboxes.values()],
        }
        self.store.update("records", self.engine.save(everything))
        self.store.update("notes", {"status": json.dumps(status)})
        ledgers = {name: outbox.save() for name, outbox in self.outboxes.items()}
        self.store.update("outbox", {**dict.fromkeys(CHANNEL_NAMES), **ledgers})
        if positions is not None:
            self.store.replace("positions", positions)
        try:
            self.store.commit()
            self.save_error = ""
        except NotSavedError as error:
            self.save_error = str(error)
        effects, self._held, self.urgent = self._held, [], False
        for effect in effects:
            if isinstance(effect, Alert):
                record(effect)
        return status, effects

    def _report_corruption(self) -> None:
        if aside := self.store.kept_aside:
            self.store.kept_aside = None
            text = f"It is kept as {aside}, and a new one is in use."
            if not self.store.rows("notes"):
                text += " Earlier rules and counts are lost: give any manual rules again."
            self.tell(Trouble("state-corrupt", "The state file was corrupt", text, lasting=False))
