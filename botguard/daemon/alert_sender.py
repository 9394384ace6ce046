"""Carries each outbox to its channel. Channels share nothing, so none can delay another."""

from functools import partial

from botguard.alerts.channels import CHANNEL_NAMES
from botguard.alerts.delivery import Channel, Failure, Message, send_from_child
from botguard.alerts.journal import journal
from botguard.alerts.outbox import Outbox
from botguard.daemon.background import Background
from botguard.daemon.clock import Clock
from botguard.daemon.stored_engine import StoredEngine, channel_trouble_key
from botguard.model.text import MINUTE

_PATIENCE_SECONDS = 10 * MINUTE  # before an outage of one channel is news for the other


class AlertSender:
    def __init__(self, stored: StoredEngine, background: Background, clock: Clock) -> None:
        self._stored = stored
        self._background = background
        self._clock = clock
        self.channels: list[Channel] = []
        self.send = send_from_child

    def begin(self) -> None:
        """New settings may have mended a channel, so nothing waits out its old delay."""
        for outbox in self._stored.outboxes.values():
            outbox.retry_now()
        for name in CHANNEL_NAMES:
            if name not in self._stored.outboxes:
                self._stored.condition(channel_trouble_key(name), None)

    def send_due(self, now: float, uptime: float) -> None:
        for channel in self.channels:
            outbox = self._stored.outboxes[channel.name]
            if not self._background.busy(channel.name) and (message := outbox.due(uptime)):
                self._background.start(
                    channel.name,
                    uptime,
                    partial(self.send, channel, outbox.as_sent(message, now)),
                    partial(self._settle, outbox, message),
                    crashed=Failure("internal error", retry_after=MINUTE),
                )

    def _settle(self, outbox: Outbox, message: Message, failure: Failure | None) -> None:
        name, uptime, before = outbox.name.title(), self._clock.uptime(), outbox.failure
        outbox.settle(message, failure, self._clock.wall(), uptime)
        self._stored.urgent = True  # until the ledger is saved, a crash would send it again
        key = channel_trouble_key(outbox.name)
        if failure is None:
            if before:
                journal.info("%s is taking alerts again.", name)
            self._stored.condition(key, None)
            return
        fate = "That alert is dropped." if failure.retry_after is None else "Alerts wait for it."
        if failure.needs_operator or outbox.failing_for(uptime) >= _PATIENCE_SECONDS:
            problem = f"Alerts are not reaching {name}", f"{failure.error}. {fate}"
            self._stored.condition(key, problem)
        elif before is None or failure.retry_after is None:
            journal.warning("%s did not take an alert: %s. %s", name, failure.error, fate)
