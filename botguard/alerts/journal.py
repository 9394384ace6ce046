"""The daemon's own log, on standard error. Every alert goes here, whatever else becomes of it."""

import logging
import os
import sys

from botguard.model.effects import Alert
from botguard.model.text import iso, printable

journal = logging.getLogger("botguard")

_LEVELS = {"info": logging.INFO, "warning": logging.WARNING, "critical": logging.CRITICAL}
_SYSLOG_PRIORITIES = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4}


class _ForSystemd(logging.Formatter):
    """One entry for each message, with its priority. The journal adds the time."""

    def format(self, record: logging.LogRecord) -> str:
        text = printable(super().format(record).replace("\n", " | "))
        return f"<{_SYSLOG_PRIORITIES.get(record.levelno, 6)}>{text}"


class _ForPeople(logging.Formatter):
    """Later lines are indented, so that none can pass for a message of its own."""

    def format(self, record: logging.LogRecord) -> str:
        text = "\n    ".join(map(printable, super().format(record).split("\n")))
        return f"{iso(record.created)} {record.levelname.lower()}: {text}"


def open_journal() -> None:
    stream = os.fstat(2)
    in_systemd = os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_ForSystemd() if in_systemd else _ForPeople())
    journal.addHandler(handler)
    journal.setLevel(logging.INFO)


def record(alert: Alert) -> None:
    journal.log(_LEVELS[alert.severity], "%s", f"{alert.title}\n{alert.text}".strip())
