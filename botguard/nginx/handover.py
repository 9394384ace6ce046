"""The files through which the daemon gives its rules to root, and root answers.

All are in the state folder, which the daemon owns. So root reads them as a stranger's, and writes
there only by creating a new file and renaming it.
"""

import json
import os
import re
import stat
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from botguard.model.events import Applied
from botguard.model.rules import MAX_RULES, Rule, RuleSet, upgrade_rule_1
from botguard.nginx.files import write_atomically
from botguard.nginx.snapshot import Snapshot

RULES_VERSION, RESULT_VERSION = 3, 1
MAX_BYTES = 12_000_000  # room for the most rules, of the longest kind, and every owner's networks
MAX_VALUES = 500_000  # each takes some 70 bytes once parsed, however short it is
_VALUE = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[{]|[\w.+-]++')
RULES_FILE = "rules.json"
RESULT_FILE = "applied.json"
# botguard-apply.path starts the oneshot while this exists, so no hand-over is missed.
REQUEST_FILE = "apply-requested"
# Empty, so a full disk takes it. While it exists, only what `release --all` leaves applies.
RELEASED_FILE = "released"
BUSY_FILE = "applying"  # renewed every few seconds by an applier that is slow


class HandedOver(NamedTuple):
    stamp: str  # which hand-over this is; empty if there has been none
    rule_set: RuleSet = RuleSet()
    error: str = ""


def hand_over(state_dir: Path, rule_set: RuleSet) -> None:
    document = {"version": RULES_VERSION, **asdict(rule_set)}
    try:
        write_atomically(state_dir / RULES_FILE, json.dumps(document).encode())
        (state_dir / RELEASED_FILE).unlink(missing_ok=True)
    except OSError:
        if not all(map(_outlasts_release, rule_set.rules)) or not latest_stamp(state_dir):
            raise
        write_atomically(state_dir / RELEASED_FILE, b"")
        if _outline(take_over(state_dir).rule_set) != _outline(rule_set):
            raise
    finally:
        write_atomically(state_dir / REQUEST_FILE, b"")


def _outlasts_release(rule: Rule) -> bool:
    return rule.cause == "config" or rule.action == "allow"


def _outline(rule_set: RuleSet) -> set[object]:
    return {*rule_set.allowed, *((rule.source, rule.action) for rule in rule_set.rules)}


def latest_stamp(state_dir: Path) -> str:
    """Each hand-over is a new file, made while the last still had its inode."""
    stamp = _stamp(state_dir / RULES_FILE)
    return stamp and f"{stamp} {_stamp(state_dir / RELEASED_FILE)}".strip()


def _stamp(path: Path) -> str:
    try:
        found = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return ""
    return f"{found.st_ino}-{found.st_mtime_ns}"


def take_over(state_dir: Path) -> HandedOver:
    """The latest rules, as typed values. What cannot be read is left out, as it cannot expire."""
    stamp, path = latest_stamp(state_dir), state_dir / RULES_FILE
    if not stamp:
        return HandedOver(stamp)
    try:
        document, version = _read(path, RULES_VERSION)
        if version == 1:
            document["proxies"] = document.get("fronts", ())
        entries = document.pop("rules", None)
        if not isinstance(entries, list) or len(entries) > MAX_RULES:
            raise ValueError(f"it has no list of at most {MAX_RULES} rules")
        lists = TypeAdapter(RuleSet).validate_python(document)
    except ValueError as error:
        # Neither message quotes the file, which could be a hard link to one of root's.
        why = "it holds a value of the wrong type" if isinstance(error, ValidationError) else error
        return HandedOver(stamp, error=f"{path} was ignored, so no rules apply: {why}.")
    typed, rules = TypeAdapter(Rule), []
    for entry in entries:
        try:
            rules.append(typed.validate_python(upgrade_rule_1(entry) if version == 1 else entry))
        except (ValidationError, KeyError, TypeError):
            continue
    lost = len(entries) - len(rules)
    if _stamp(state_dir / RELEASED_FILE):
        rules = list(filter(_outlasts_release, rules))
    return HandedOver(
        stamp,
        replace(lists, rules=tuple(rules)),
        f"Left out: {lost} of the entries in {path}, which are not rules." if lost else "",
    )


def write_result(
    state_dir: Path, stamp: str, applied: Applied, snapshot: Snapshot | None = None
) -> None:
    document = {"version": RESULT_VERSION, "answers": stamp, **asdict(applied)}
    document["snapshot"] = snapshot and asdict(snapshot)
    write_atomically(state_dir / RESULT_FILE, json.dumps(document).encode())


def read_result(state_dir: Path) -> Applied | None:
    """Root's answer to the latest hand-over; None until there is one."""
    try:
        document, _ = _read(state_dir / RESULT_FILE, RESULT_VERSION)
        if document["answers"] != latest_stamp(state_dir):
            return None
        return TypeAdapter(Applied).validate_python(document)
    except (OSError, ValueError, KeyError):
        return None


def read_snapshot(state_dir: Path) -> Snapshot | None:
    """From the last answer, to whichever hand-over. A false one can cause only a reload."""
    try:
        document, _ = _read(state_dir / RESULT_FILE, RESULT_VERSION)
        return TypeAdapter(Snapshot).validate_python(document["snapshot"])
    except (OSError, ValueError, KeyError):
        return None


def _read(path: Path, newest: int) -> tuple[dict[str, Any], int]:
    # Checked again once open, in case of a swap. O_NONBLOCK keeps a FIFO from hanging the open.
    if not stat.S_ISREG(path.lstat().st_mode):
        raise ValueError("it is not a plain file")
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise ValueError("it is not a plain file")
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES // 1_000_000} MB")
    if any(islice(_VALUE.finditer(content), MAX_VALUES, None)):
        raise ValueError(f"it holds more than {MAX_VALUES:,} values")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError):
        raise ValueError("it is not JSON") from None
    if not isinstance(document, dict) or document.get("version") not in range(1, newest + 1):
        raise ValueError(f"it is not in version {newest} of the format, or an earlier one")
    return document, document.pop("version")
