"""Operator commands in the running daemon. An answer waits a little, to say what nginx did."""

from dataclasses import dataclass

from botguard.alerts.journal import journal
from botguard.daemon.control import Answer, Respond, answer_to
from botguard.daemon.core import Core
from botguard.daemon.enforcer import Enforcer
from botguard.model.effects import Reply
from botguard.model.events import Command

NGINX_PATIENCE_SECONDS = 10


@dataclass(slots=True)
class _Order:
    command: Command
    respond: Respond
    taken: float
    reply: Reply | None = None


class Orders:
    def __init__(self, core: Core, enforcer: Enforcer) -> None:
        self.open: dict[str, _Order] = {}
        self._core = core
        self._enforcer = enforcer

    def take(self, command: Command, respond: Respond, uptime: float) -> None:
        self.open[command.id] = _Order(command, respond, uptime)
        self._core.tell(command)
        self._enforcer.retry_if_failed()

    def note(self, reply: Reply) -> None:
        if reply.accepted:
            journal.info("By the operator: %s", reply.text)
        if order := self.open.get(reply.command_id):
            order.reply = reply

    def answer_those_ready(self, uptime: float) -> None:
        for order in list(self.open.values()):
            if answer := self._answer(order, uptime - order.taken >= NGINX_PATIENCE_SECONDS):
                del self.open[order.command.id]
                order.respond(answer)

    def _answer(self, order: _Order, overdue: bool) -> Answer | None:
        if order.reply is None:
            return Answer(False, "Internal error: see the journal.") if overdue else None
        settings, result = self._core.settings, self._enforcer.result
        answer = answer_to(order.command, order.reply, settings, result, self._core.save_error)
        return None if answer.unconfirmed and not overdue else answer
