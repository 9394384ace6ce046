"""The escapes that nginx, Apache and JSON write into a log."""

import json
import re

_ESCAPE = re.compile(rb"\\x([0-9A-Fa-f]{2})|((?:\\u[0-9A-Fa-f]{4})+)|\\([bfnrtv/])")
_LETTERS = dict(zip(b"bfnrtv/", b"\b\f\n\r\t\v/", strict=True))


def hide_quotes(text: str) -> str:
    """Respell `\\\\` and `\\"` as nginx does, so that every quote left is one of the format's."""
    return text.replace("\\\\", "\\x5C").replace('\\"', "\\x22") if "\\" in text else text


def unescape(field: str) -> str:
    """What the client sent, from a field that has been through `hide_quotes`."""
    raw = field.encode("utf-8", "surrogateescape")
    return _ESCAPE.sub(_bytes_of, raw).decode("utf-8", "surrogateescape")


def _bytes_of(escape: re.Match[bytes]) -> bytes:
    byte, units, letter = escape.groups()
    if units:
        text: str = json.loads(b'"' + units + b'"')
        return text.encode("utf-8", "surrogatepass")
    return bytes((int(byte, 16) if byte else _LETTERS[letter[0]],))
