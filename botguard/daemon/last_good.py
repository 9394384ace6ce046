"""A copy of the last valid settings, so that a slip in the file cannot disable `release`.

The copy is kept beside the file. A daemon that applies its own rules and cannot write there keeps
it in the state folder. Settings name programs to run, so root reads no copy that the daemon's user
could have written. The rules of every file, with their lists, are a comment on its last line.
"""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from botguard.daemon.usable import usable
from botguard.model.errors import ConfigError
from botguard.nginx.files import write_atomically
from botguard.settings.file import DEFAULT_PATH, MAX_BYTES, read_text
from botguard.settings.load import load_settings, parse_settings, with_rule_files
from botguard.settings.rules import WrittenRule
from botguard.settings.schema import Settings

IN_A_FOLDER, _KEPT_RULES = "last-good.toml", "last-good-rules.json"
_RULES_MARK, _MOST_BYTES = "\n# The rules as last loaded: ", 3 * MAX_BYTES


class Loaded(NamedTuple):
    settings: Settings | None  # None if the file is bad and there is no copy
    state_dir: Path  # without settings, where the bad file seems to put it
    error: ConfigError | None = None  # what is wrong with the file

    @property
    def warning(self) -> str:
        if self.settings:
            return f"{self.error}\nUsing the last settings that were valid."
        return f"{self.error}\nLooking for the state in {self.state_dir}."

    def required(self) -> Settings:
        if self.settings is None:
            raise ConfigError("no earlier settings were kept, so mend these first.")
        return self.settings


def copy_beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.last-good")


def load_and_keep(path: Path | None) -> Settings:
    """As `load_settings`, and makes the copy if this user can."""
    if path is None and not os.path.lexists(DEFAULT_PATH):
        return load_settings()
    path = path or DEFAULT_PATH
    settings = usable(with_rule_files(parse_settings(text := read_text(path), str(path)), path))
    if settings.written or _RULES_MARK in text:
        text += _RULES_MARK + _rules_adapter().dump_json(settings.written).decode()
    places = [copy_beside(path)]
    if settings.nginx.apply == "direct":
        places.append(settings.state_dir / IN_A_FOLDER)
    for copy in places:
        with suppress(OSError):
            copy.parent.mkdir(0o750, parents=True, exist_ok=True)
            if _is_trusted(copy.parent.stat(), path):
                _write(copy, text, path.stat())
                break
    return settings


def load_or_last_good(path: Path | None, *, keep: bool = False) -> Loaded:
    """ConfigError only if neither the file nor a copy can be read."""
    try:
        settings = load_and_keep(path) if keep else usable(load_settings(path))
        return Loaded(settings, settings.state_dir)
    except ConfigError as error:
        path = path or DEFAULT_PATH
        state_dir = _named_state_dir(path)
        copies = (copy_beside(path), *([state_dir / IN_A_FOLDER] if state_dir else []))
        if found := [each for copy in copies if (each := _read(copy, path))]:
            _, settings = max(found, key=lambda each: each[0])
            return Loaded(settings, settings.state_dir, error)
        if state_dir is None:
            raise
        return Loaded(None, state_dir, error)


def keep_rules(settings: Settings) -> None:
    """For the daemon's next start. Its user cannot read the copy, which may hold secrets."""
    with suppress(OSError):
        rules = _rules_adapter().dump_json(settings.written) if settings.written else b"[]"
        write_atomically(settings.state_dir / _KEPT_RULES, rules, 0o600)


def with_kept_rules(path: Path | None) -> Settings | None:
    """If only a rule or a list is bad, such as a download that failed, the host stays guarded."""
    path = path or DEFAULT_PATH
    with suppress(OSError, ConfigError, ValidationError):
        settings = parse_settings(read_text(path), str(path))
        kept = read_text(settings.state_dir / _KEPT_RULES, _MOST_BYTES)
        return usable(settings.with_written(_rules_adapter().validate_json(kept)))
    return None


def _rules_adapter() -> TypeAdapter[tuple[WrittenRule, ...]]:
    return TypeAdapter(tuple[WrittenRule, ...])


def _named_state_dir(path: Path) -> Path | None:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            line = re.search(r"^[ \t]*state_dir\s*=.*", file.read(MAX_BYTES), re.MULTILINE)
        return parse_settings(line[0] if line else "", "").state_dir
    except (OSError, ConfigError):
        return None


def _is_trusted(found: os.stat_result, original: Path) -> bool:
    """Whether it belongs to root, to this user, or to someone who could edit the settings."""
    owners = {0, os.geteuid()}
    with suppress(OSError):
        owners.add(original.stat().st_uid)
    return found.st_uid in owners


def _read(copy: Path, original: Path) -> tuple[float, Settings] | None:
    """When it was made, and what it says."""
    with suppress(OSError, ConfigError, ValidationError):
        folder, file = copy.parent.stat(), copy.lstat()
        shared = stat.S_IWGRP | stat.S_IWOTH
        if (
            _is_trusted(folder, original)
            and _is_trusted(file, original)
            and stat.S_ISREG(file.st_mode)
            and not file.st_mode & shared
            and (not folder.st_mode & stat.S_IWOTH or folder.st_mode & stat.S_ISVTX)
        ):
            text, *rules = read_text(copy, _MOST_BYTES).rsplit(_RULES_MARK, 1)
            written = _rules_adapter().validate_json(rules[0]) if rules else ()
            return file.st_mtime, parse_settings(text, str(copy)).with_written(written)
    return None


def _write(copy: Path, text: str, original: os.stat_result) -> None:
    with suppress(OSError, ConfigError):
        if stat.S_ISREG(copy.lstat().st_mode) and read_text(copy, _MOST_BYTES) == text:
            return
    owner = (original.st_uid, original.st_gid) if os.geteuid() == 0 else None
    write_atomically(copy, text.encode(), 0o600, owner)  # it may hold secrets
