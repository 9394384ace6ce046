"""A backend that queues as php-fpm does, but sleeps where that would work."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from benchmarks.overload.clients import CHECKOUT
from tests.support.nginx import PAGE

WORKERS, PAGE_SECONDS, BACKLOG = 4, 0.2, 511
_ANSWER = b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\nContent-Length: %d\r\n\r\n%s"
_BODY = PAGE + b"<p>Some words about it.\n" * 800


class Backend:
    def __init__(self, socket: Path) -> None:
        self.location = f"proxy_pass http://unix:{socket}; proxy_set_header Host $host;"
        self.page_seconds = self.checkout_seconds = PAGE_SECONDS
        self.backlog = 0
        self._workers = asyncio.Semaphore(WORKERS)
        self._worked = 0.0
        self._working_since: list[float] = []

    def worked_seconds(self) -> float:
        return self._worked + sum(time.monotonic() - since for since in self._working_since)

    def slow_payments(self) -> None:
        self.checkout_seconds = 10

    def back_up(self) -> None:
        self.page_seconds = self.checkout_seconds = 1.5

    def die(self) -> None:
        self.server.close()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """A request runs even if its client has left. With no room for it, nginx answers 502."""
        try:
            with suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError):
                head = await reader.readuntil(b"\r\n\r\n")
                if self.backlog < BACKLOG:
                    await self._work(paying=head.startswith(f"POST {CHECKOUT}".encode()))
                    writer.write(_ANSWER % (len(_BODY), _BODY))
        finally:
            writer.close()

    async def _work(self, paying: bool) -> None:
        self.backlog += 1
        async with self._workers:
            self.backlog -= 1
            self._working_since.append(since := time.monotonic())
            await asyncio.sleep(self.checkout_seconds if paying else self.page_seconds)
            self._working_since.remove(since)
            self._worked += time.monotonic() - since


@asynccontextmanager
async def sleeping_backend(folder: Path) -> AsyncIterator[Backend]:
    socket = folder / "backend.sock"
    backend = Backend(socket)
    backend.server = await asyncio.start_unix_server(backend.serve, socket, backlog=BACKLOG)
    try:
        yield backend
    finally:
        backend.server.close()
