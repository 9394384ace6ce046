"""Reading the configuration file, with errors that name the file, the key and the fix."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from botguard.model.errors import ConfigError
from botguard.model.text import did_you_mean, printable
from botguard.settings.file import DEFAULT_PATH, read_text, read_toml
from botguard.settings.schema import Settings
from botguard.settings.values import Section


def load_settings(path: Path | None = None) -> Settings:
    """The given file, else the usual one, else the defaults."""
    if path is None and not os.path.lexists(DEFAULT_PATH):
        return _without_a_file()
    path = path or DEFAULT_PATH
    return parse_settings(read_text(path), str(path))


def parse_settings(text: str, origin: str) -> Settings:
    try:
        return Settings.model_validate(read_toml(text, origin))
    except ValidationError as error:
        problems = (f"{origin}: {_describe(problem)}" for problem in _distinct(error.errors()))
        raise ConfigError("\n".join(problems)) from None


def _without_a_file() -> Settings:
    """Someone trying botguard out is seldom root, and cannot make a folder in /var/lib."""
    settings = Settings()
    if settings.state_dir.exists() or os.access(settings.state_dir.parent, os.W_OK):
        return settings
    return Settings(state_dir=own_state_dir())


def own_state_dir() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "botguard")


def _distinct(problems: list[ErrorDetails]) -> Iterator[ErrorDetails]:
    """Leave out a list's "too short" when the real fault is one of its items."""
    parents = {problem["loc"][:-1] for problem in problems}
    return (p for p in problems if not (p["type"] == "too_short" and p["loc"] in parents))


def _describe(problem: ErrorDetails) -> str:
    key = printable(".".join(part for part in problem["loc"] if isinstance(part, str)), 100)
    if problem["type"] == "extra_forbidden":
        in_a_site = problem["loc"][0] == "sites"
        hint = " A site has guard and treat." if in_a_site else _nearest_key(key)
        return f"{key}: unknown key.{hint}"
    message = problem["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
    if problem["type"] == "literal_error":
        choices = re.findall(r"'([^']+)'", problem["ctx"]["expected"])
        return f"{key}: {message}.{did_you_mean(str(problem['input']), choices)}"
    if problem["type"] == "model_type":
        message = f"expected a section, written [{key}]"
    item = "".join(f" (item {part + 1})" for part in problem["loc"] if isinstance(part, int))
    return f"{key}{item}: {message.replace('a valid tuple', 'a list')}"


def _nearest_key(key: str) -> str:
    """A key in the wrong section is likelier than a misspelling that happens to match one."""
    keys = list(_keys(Settings))
    section, _, name = key.rpartition(".")
    moved = [known for known in keys if known.rpartition(".")[2] == name]
    if moved:
        top = ", above the first [section]" if "." not in moved[0] else ""
        return f' Did you mean "{moved[0]}"{top}?'
    siblings = [known for known in keys if known.rpartition(".")[0] == section]
    return did_you_mean(key, siblings) or did_you_mean(key, keys)


def _keys(section: type[Section], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        yield prefix + name
        inner: Any
        for inner in (field.annotation, *get_args(field.annotation)):
            if isinstance(inner, type) and issubclass(inner, Section):
                by_name = '"NAME".' if get_origin(field.annotation) is dict else ""
                yield from _keys(inner, f"{prefix}{name}.{by_name}")
