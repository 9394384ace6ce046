"""The configuration file as text. Checking it loads pydantic, which is half of a short run."""

import re
import tomllib
from bisect import bisect
from pathlib import Path
from typing import Any

from botguard.model.errors import ConfigError
from botguard.model.text import printable

DEFAULT_PATH = Path("/etc/botguard/botguard.toml")
RULE_FOLDER = "botguard.d"  # beside the settings file
DEFAULT_STATE_DIR = "/var/lib/botguard"
MAX_BYTES = 1_000_000
_DEEPEST = 8  # tables and lists within each other
_SMALLEST, _LARGEST = 1e-12, 1e100  # between these, no sum or product of settings overflows


def read_text(path: Path, most: int = MAX_BYTES) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(most + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > most:
        raise ConfigError(f"{path}: larger than 1 MB, so not one of botguard's files")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None


def read_toml(text: str, origin: str) -> dict[str, Any]:
    """ConfigError too for values that TOML allows, but that no setting could take."""
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{origin}: not valid TOML: {error}{_typing_hint(text, error)}") from None
    except (ValueError, RecursionError):
        place = _overwhelming_line(text.split("\n"))
        raise ConfigError(
            f"{origin}: {place}: the value is too long or nested too deeply"
        ) from None
    _check_values(document, origin, ())
    return document


def _overwhelming_line(lines: list[str]) -> str:
    """tomllib does not say where Python's own limits stopped it."""

    def overwhelms(count: int) -> bool:
        try:
            tomllib.loads("\n".join(lines[:count]))
        except (ValueError, RecursionError) as error:
            return not isinstance(error, tomllib.TOMLDecodeError)
        return False

    number = bisect(range(len(lines)), False, key=overwhelms)
    key = re.match(r"\s*([\w.-]{1,80})\s*=", lines[number - 1])
    return f"{key[1]} (line {number})" if key else f"line {number}"


def _check_values(value: object, origin: str, place: tuple[str, ...]) -> None:
    if len(place) > _DEEPEST:
        problem = "the value is nested too deeply"
    elif isinstance(value, str) and "\0" in value:
        problem = "text cannot hold a NUL character"
    elif isinstance(value, int | float) and value and not _SMALLEST <= abs(value) <= _LARGEST:
        problem = "the number is out of range"
    else:
        for name, inner in value.items() if isinstance(value, dict) else ():
            _check_values(inner, origin, (*place, name))
        for item in value if isinstance(value, list) else ():
            _check_values(item, origin, (*place, ""))
        return
    raise ConfigError(f"{origin}: {printable('.'.join(filter(None, place)), 100)}: {problem}")


def _typing_hint(text: str, error: tomllib.TOMLDecodeError) -> str:
    """Name what editors and pasting do to a line. The line is not shown: it may hold a secret."""
    where = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(where[1]) - 1 if where else -1]
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        return '. The line has curly quotes: type straight ones (").'
    if re.search("[\u00a0\u200b\u3000\ufeff]", line):
        return ". The line has a no-break or invisible space: retype it."
    if line.startswith("```"):
        return ". The line is a Markdown fence: remove it, and the one at the end."
    if "\r" in line.rstrip():
        return ". Lines end in a bare carriage return: save the file with Unix line endings."
    if "\0" in text:
        return ". The file looks like UTF-16: save it as UTF-8."
    if re.match(r"\s*format\b", line):
        return ". Put a log format between single quotes, so that it can hold double ones."
    if re.search(r"=\s*[^\s\"'\[{]", line):
        return ". Text needs quotes, true and false are lower case, and numbers take no commas."
    return ""


def unchecked_state_dir(path: Path | None) -> Path | None:
    """What the file names, whatever else is wrong with it. None if it cannot be read."""
    try:
        keys = read_toml(read_text(path or DEFAULT_PATH), "")
        return Path(keys.get("state_dir", DEFAULT_STATE_DIR))
    except (ConfigError, TypeError):
        return None
