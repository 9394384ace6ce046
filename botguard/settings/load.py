"""Reading the configuration file, with errors that name the file, the key and the fix."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from botguard.model.errors import ConfigError
from botguard.model.rules import MAX_BY_OPERATOR
from botguard.model.text import did_you_mean, printable
from botguard.settings.file import DEFAULT_PATH, RULE_FOLDER, read_text, read_toml
from botguard.settings.rules import RuleEntry, RuleFile, numbered
from botguard.settings.schema import Settings
from botguard.settings.values import Section

_Model = TypeVar("_Model", bound=Section)
_REFUSING = re.compile(r"(?:clients\.|crawlers\.)?(?:block|black|deny|ban|disallow|throttle)").match


def load_settings(path: Path | None = None) -> Settings:
    """The given file, else the usual one, else the defaults."""
    if path is None and not os.path.lexists(DEFAULT_PATH):
        return _without_a_file()
    path = path or DEFAULT_PATH
    return with_rule_files(parse_settings(read_text(path), str(path)), path)


def with_rule_files(settings: Settings, path: Path) -> Settings:
    """With the rules of botguard.d beside that file, and the lists that any rule names."""
    rules = numbered(settings.rule, str(path.absolute()))
    for file in rule_files(path.absolute()):
        rules += numbered(_parse(RuleFile, read_text(file), str(file)).rule, str(file))
    if len(rules) > MAX_BY_OPERATOR:
        problem = f"there may be {MAX_BY_OPERATOR} rules in all. Put addresses in a list"
        raise rules[MAX_BY_OPERATOR].error("target", problem)
    return settings.with_written(rule.with_its_list() for rule in rules)


def rule_files(path: Path) -> list[Path]:
    """Not by a glob, which takes a folder that it may not read for an empty one."""
    folder = path.with_name(RULE_FOLDER)
    try:
        names = os.listdir(folder)
    except FileNotFoundError:
        return []
    except OSError as error:
        raise ConfigError(f"cannot read {folder}: {error.strerror}") from None
    return [folder / name for name in sorted(names) if name.endswith(".toml") and name[0] != "."]


def parse_settings(text: str, origin: str) -> Settings:
    return _parse(Settings, text, origin)


def _parse(model: type[_Model], text: str, origin: str) -> _Model:
    try:
        return model.model_validate(read_toml(text, origin))
    except ValidationError as error:
        problems = (
            f"{origin}: {_describe(problem, model)}" for problem in _distinct(error.errors())
        )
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


def _describe(problem: ErrorDetails, model: type[Section]) -> str:
    key = printable(".".join(part for part in problem["loc"] if isinstance(part, str)), 100)
    item = "".join(f" (item {part + 1})" for part in problem["loc"] if isinstance(part, int))
    message = problem["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
    match problem["type"]:
        case "extra_forbidden":
            message = f"unknown key.{_instead_of(key, model)}"
        case "literal_error":
            choices = re.findall(r"'([^']+)'", problem["ctx"]["expected"])
            message += f".{did_you_mean(str(problem['input']), choices)}"
        case "missing":
            message = "this key is needed"
        case "model_type" | "tuple_type" if key == "rule":
            message = "begin each rule with the line [[rule]]"
        case "model_type":
            message = f"expected a section, written [{key}]"
            message += ". Each of your own rules is a [[rule]]" if key == "rules" else ""
    return f"{key}{item}: {message.replace('a valid tuple', 'a list')}"


def _instead_of(key: str, model: type[Section]) -> str:
    if key.startswith("sites."):
        return " A site has guard and treat."
    if key.startswith("rule."):
        return f" A rule has {', '.join(RuleEntry.model_fields)}."
    if model is RuleFile:
        return f" A file in {RULE_FOLDER} holds only [[rule]] tables."
    if _REFUSING(key):  # the nearest spelling would be "allow"
        return ' To refuse something, add a [[rule]] with its target and action = "block".'
    return _nearest_key(key)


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
