"""What a check comes to."""

from typing import Literal, NamedTuple

Result = Literal["ok", "note", "warning", "failed"]

RUN_SETUP = "Run: sudo botguard setup"


class Finding(NamedTuple):
    result: Result
    summary: str
    fix: str = ""  # lines that start with two spaces are there to be copied


def ok(summary: str) -> Finding:
    return Finding("ok", summary)


def sentence(error: object) -> str:
    """An error's text, which is written to follow `botguard: `, made to stand alone."""
    text = str(error).rstrip(".")
    return f"{text[:1].upper()}{text[1:]}."
