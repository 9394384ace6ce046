"""The socket in the state folder by which operator commands reach the running daemon."""

import json
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from threading import Thread

from botguard.model.effects import Reply
from botguard.model.errors import BotguardError
from botguard.model.events import Applied, Command
from botguard.settings.schema import Settings
from botguard.store.folder import as_owner, unusable

_NAME = "control.sock"
_MAX_BYTES = 65_536
_ANSWER_SECONDS = 60
NOT_CONFIRMED = "nginx has not confirmed it yet. To apply it now: sudo botguard apply."


@dataclass(frozen=True, slots=True)
class Answer:
    accepted: bool
    text: str
    note: str = ""  # worth knowing
    problem: str = ""  # accepted, but not in force
    unconfirmed: bool = False  # nginx has yet to be heard from


def answer_to(
    command: Command, reply: Reply, settings: Settings, applied: Applied | None, save_error: str
) -> Answer:
    """The engine's reply, with what came of it."""
    note = f"It will not outlast a restart yet: {save_error}." if save_error else ""
    if not reply.accepted:
        return Answer(False, reply.text)
    if command.verb in ("silence", "unsilence") or settings.mode == "observe":
        return Answer(True, reply.text, note)
    if applied is None:
        note = f"{NOT_CONFIRMED} {note}"
        return Answer(True, reply.text, note, unconfirmed=True)
    if not applied.live and not applied.error:
        note = f"nginx is not running. This holds from when it starts. {note}"
    return Answer(True, reply.text, note, applied.error)


Respond = Callable[[Answer], None]


def _encoded(message: Command | Answer) -> bytes:
    return json.dumps(asdict(message)).encode()


@contextmanager
def _address(state_dir: Path) -> Iterator[str]:
    """By way of the folder's descriptor, since a socket's path is limited to about 100 bytes."""
    folder = os.open(state_dir, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{_NAME}"
    finally:
        os.close(folder)


@contextmanager
def listening(state_dir: Path, receive: Callable[[Command, Respond], None]) -> Iterator[None]:
    """The caller holds the folder's lock. `receive` is called on another thread."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        with as_owner(state_dir), _address(state_dir) as address:
            Path(address).unlink(missing_ok=True)
            os.fchmod(server.fileno(), 0o600)  # Linux gives the file this mode as it creates it
            server.bind(address)
        server.listen()
        Thread(target=_accept, args=(server, receive), name="control", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown(socket.SHUT_RDWR)
            (state_dir / _NAME).unlink(missing_ok=True)


def _accept(server: socket.socket, receive: Callable[[Command, Respond], None]) -> None:
    with suppress(OSError):  # the server is shut down
        while True:
            client, _ = server.accept()
            client.settimeout(2)
            try:
                command = Command(**json.loads(client.recv(_MAX_BYTES)))
            except (OSError, ValueError, TypeError):
                _respond(client, Answer(False, "The daemon did not understand. Restart it."))
            else:
                receive(command, partial(_respond, client))


def _respond(client: socket.socket, answer: Answer) -> None:
    with client, suppress(OSError):  # the operator may have stopped waiting
        client.send(_encoded(answer))


def ask(state_dir: Path, command: Command) -> Answer | None:
    """None if no daemon is listening."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
        client.settimeout(_ANSWER_SECONDS)
        try:
            with as_owner(state_dir), _address(state_dir) as address:
                client.connect(address)
        except (FileNotFoundError, ConnectionRefusedError):
            return None
        except OSError as error:
            raise unusable(state_dir, error.strerror) from None
        try:
            client.send(_encoded(command))
            return Answer(**json.loads(client.recv(_MAX_BYTES)))
        except (OSError, ValueError):
            raise BotguardError(
                "the daemon did not answer, so the command may not have been taken. See `botguard "
                "status`. If the daemon is stuck, stop it and give the command again."
            ) from None
