"""Checking a crawler's claim in DNS, through a child process that lives only while it is needed."""

import json
import select
import socket
import subprocess
import sys
import threading
from typing import cast, get_args

from botguard.model.bots import Bot, Verdict
from botguard.settings.schema import Settings
from botguard.settings.services import address_and_port

SECONDS_EACH = 5
LINGER_SECONDS = 60  # starting the child costs as much as a hundred look-ups
_START_SECONDS = 15


class ReverseDns:
    def __init__(self, settings: Settings) -> None:
        self._enabled = settings.verify.enabled
        self._servers = [address_and_port(server) for server in settings.verify.dns_servers]
        self._line: socket.socket | None = None
        self._lock = threading.Lock()
        self.failure = ""  # of the child, in the last look-up. A silent name server is not one.

    def verify(self, bot: Bot, address: str) -> Verdict:
        """Blocks, and does not raise: whatever goes wrong is `unknown`."""
        if not (self._enabled and bot.dns_suffixes):
            return "unknown"
        question = json.dumps([address, bot.dns_suffixes]).encode() + b"\n"
        with self._lock:
            # The child never speaks first, so a readable line means that it has left.
            if self._line and select.select([self._line], [], [], 0)[0]:
                self.close()
            try:
                self._line = self._line or self._start()
                self._line.sendall(question)
                with self._line.makefile() as replies:
                    answer = replies.readline().strip()
            except OSError:
                answer = ""
            if answer in get_args(Verdict):
                self.failure = ""
                return cast(Verdict, answer)
            self.failure = "the process that asks DNS gave no answer"
            self.close()  # a late answer must not be taken for the next one
            return "unknown"

    def close(self) -> None:
        """The child ends when it sees this."""
        if self._line:
            self._line.close()
            self._line = None

    def _start(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        plan = json.dumps([self._servers, SECONDS_EACH, LINGER_SECONDS])
        with theirs:
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", "botguard.crawlers.dns_lookup", plan],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.DEVNULL,
            )
        threading.Thread(target=child.wait, daemon=True).start()  # or it would stay a zombie
        ours.settimeout(SECONDS_EACH + _START_SECONDS)
        return ours
