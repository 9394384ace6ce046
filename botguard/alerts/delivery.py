"""What every channel has in common."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from botguard.child import ChildError, in_child
from botguard.model.effects import Alert, StopPaging
from botguard.model.text import printable, printable_lines

TIMEOUT_SECONDS = 10

Message = Alert | StopPaging
_DEADLINE_SECONDS = 6 * TIMEOUT_SECONDS  # a starved host is slow to start Python


@dataclass(frozen=True, slots=True)
class Failure:
    error: str  # with no secret in it
    # The least to wait. inf: until there is another message. None: never send this one again.
    retry_after: float | None
    needs_operator: bool = False  # waiting will not mend it


class Channel(Protocol):
    name: str  # in lower case, as in the settings

    def send(self, message: Message) -> Failure | None:
        """Make one attempt. It blocks, with a timeout, and does not raise."""


def as_text(text: str, limit: int) -> str:
    """Visible lines with no URL for an app to make into a link: a stranger may have chosen it."""
    lines = printable_lines(text).replace("://", "[:]//")
    return lines if len(lines) <= limit else lines[: limit - 1] + "…"


def without_secrets(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, "(secret)")
    return printable(text.strip(), 200)


def why_unreachable(error: Exception) -> str:
    """The system's words or the error's kind. Other exception texts may quote the URL."""
    cause = getattr(error, "reason", error)
    if isinstance(cause, TimeoutError):
        return f"no answer in {TIMEOUT_SECONDS} s"
    return getattr(cause, "strerror", None) or f"no usable answer ({type(error).__name__})"


def request(url: str, form: bytes | None = None) -> Any:
    """A GET, or with a form a POST. Gives the open answer, whatever its status."""
    from urllib.error import HTTPError
    from urllib.request import Request, urlopen  # only a process that sends loads TLS

    try:
        return urlopen(Request(url, form, {"User-Agent": "botguard"}), timeout=TIMEOUT_SECONDS)
    except HTTPError as refusal:
        return refusal


def send_from_child(channel: Channel, message: Message) -> Failure | None:
    """TLS and slack_sdk would hold 7 MiB of the daemon's memory, to be used a few times a day."""
    try:
        return in_child(channel.send, message, timeout=_DEADLINE_SECONDS)
    except ChildError as error:
        return Failure(str(error), retry_after=5)
