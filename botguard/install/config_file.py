"""Adding keys to the configuration file, while keeping whatever the operator wrote in it."""

import re
from collections.abc import Iterator, Mapping
from textwrap import indent

from botguard.settings.example import toml_value

HEADING = "# botguard's settings. After an edit: sudo systemctl reload botguard\n"
_LIST = r"""\[(?:"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|#.*|[\s,])*+\]"""
_TABLE = re.compile(r"""^[ \t]*\[\[?(?:[\w. -]|"[^"\n]*"|'[^'\n]*')+\]""", re.M)


def with_keys(text: str, values: Mapping[str, object]) -> str:
    """A key is "mode" or "section.key". The caller parses the result, to catch odd layouts."""
    text = text.removesuffix("\n") + "\n" if text else HEADING
    ending = "\r\n" if "\r\n" in text else "\n"
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        header = re.search(rf"^[ \t]*\[ *{section} *\].*\n", text, re.M) if section else None
        if section and not header and re.search(rf"^[ \t]*{section}\.", _body(text, 0), re.M):
            section, name = "", key  # TOML allows no [section] after a key such as section.name
        line = f"{name} = {toml_value(value)}"
        if section and not header:
            text += f"{ending}[{section}]{ending}{line}{ending}"
            continue
        start = header.end() if header else 0
        body = _body(text, start)
        if old := re.search(rf"""^[ \t]*{name} *= *(?:["'][^"'\n]*["']|{_LIST})""", body, re.M):
            text = text[: start + old.start()] + line + text[start + old.end() :]
        else:
            end = text.index("\n", start + len(body.rstrip()) - 1) + 1 if body.strip() else start
            gap = ending if text[end:].lstrip(" \t").startswith("[") else ""
            text = text[:end] + line + ending + gap + text[end:]
    return text


def _body(text: str, start: int) -> str:
    """From `start` to the next table."""
    following = _TABLE.search(text, start)
    return text[start : following.start() if following else None]


def as_lines(values: Mapping[str, object]) -> Iterator[str]:
    """For the operator to copy. Each says where it goes, as its section may be there already."""
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        yield f"Under [{section}]:" if section else "Above the first [section]:"
        yield indent(f"{name} = {toml_value(value)}", "  ")
