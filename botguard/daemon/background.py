"""Work beside the main loop. Each kind has one job at a time, so nothing can pile up."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, TypeVar

from botguard.alerts.journal import journal
from botguard.model.errors import BotguardError
from botguard.model.status import JobStatus
from botguard.model.text import printable

T = TypeVar("T")


class Background:
    """Only `post` may be called from another thread or from a signal handler."""

    def __init__(self) -> None:
        self.started: dict[str, float] = {}  # the uptime at which each running job began
        self.errors: dict[str, str] = {}  # of each kind's last job; empty if it went well
        self._inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._arrived: list[Callable[[], None]] = []

    def busy(self, kind: str) -> bool:
        return kind in self.started

    def start(
        self,
        kind: str,
        uptime: float,
        job: Callable[[], T],
        then: Callable[[T], None],
        crashed: Any,
    ) -> None:
        """Run `job` aside, and later `then` on the main loop, with `crashed` if the job raised."""

        def work() -> None:
            result, error = crashed, ""
            try:
                result = job()
            except BotguardError as failure:
                error = str(failure)
                journal.warning("The %s job failed, and will be tried again: %s", kind, error)
            except Exception:
                error = "an internal error, which the journal shows"
                journal.exception("Internal error in the %s job. The guard carries on.", kind)
            self.post(partial(finish, result, error))

        def finish(result: T, error: str) -> None:
            del self.started[kind]
            self.errors[kind] = error
            then(result)

        self.started[kind] = uptime
        self._spawn(kind, work)

    def status(self) -> list[JobStatus]:
        return [
            {"name": kind, "error": printable(error, 300) or None}
            for kind, error in sorted(self.errors.items())
        ]

    def _spawn(self, kind: str, work: Callable[[], None]) -> None:
        Thread(target=work, name=kind, daemon=True).start()

    def post(self, call: Callable[[], None]) -> None:
        """Have the main loop make this call, and wake it."""
        self._inbox.put(call)

    def wait(self, seconds: float) -> None:
        """Sleep until something is posted, or for this long."""
        with suppress(Empty):
            self._arrived.append(self._inbox.get(timeout=seconds))

    def run_posted(self) -> bool:
        """Whether there was anything."""
        calls, self._arrived = self._arrived, []
        calls += [self._inbox.get() for _ in range(self._inbox.qsize())]
        for call in calls:
            call()
        return bool(calls)
