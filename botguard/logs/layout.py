"""A `log_format` string, compiled into regexes that read a line by position."""

import re
import shlex
from collections.abc import Sequence
from functools import cached_property

from botguard.logs.variables import (
    ADDRESS_OR_NAME,
    IP_ADDRESS,
    OWN_SOURCES,
    SHAPES,
    SOURCES,
    is_clients_text,
)
from botguard.model.errors import ConfigError
from botguard.model.own_log import PREFIX
from botguard.model.text import printable

Row = tuple[str, ...]

_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")
# WordOps puts the protocol where nginx.org's format has X-Forwarded-For.
_TAIL = r'(?:(?![^\n])|(?: "(?!HTTP/[0-9.]++")(?P<forwarded>[^"]*+)"|)(?P<tail>[ \t].*|))'


class Layout:
    """Reads lines that have been through `hide_quotes`, so a quoted field has only one end.

    An unquoted field can hold its own delimiter, as a user name holds a space. `read` takes no
    such line, so what it takes has one reading. `read_loosely` takes them too.
    """

    def __init__(self, log_format: str, *, own: bool, any_tail: bool) -> None:
        self.own = own  # given by the operator
        pieces = _VARIABLE.split(log_format)
        self._literals = pieces[::3]
        self._variables = [
            (a or b).lower() for a, b in zip(pieces[1::3], pieces[2::3], strict=True)
        ]
        self._tail = _TAIL if any_tail else ""
        self._field_at = _choose_fields(self._variables, log_format.startswith(PREFIX))
        self._find_renamed_request()
        fields = self._field_at.values()
        if "time" not in fields:
            raise _unusable(log_format, "$time_local, $time_iso8601 or $msec")
        if "address" not in fields and "forwarded" not in fields:
            raise _unusable(log_format, "$remote_addr")

    def _find_renamed_request(self) -> None:
        """A path that is logged through a `map`, to hide tokens, is known by its place."""
        if {"request", "target"} & set(self._field_at.values()):
            return
        names = ["", *self._variables, ""]
        for index in set(range(len(self._variables))) - self._field_at.keys():
            place = (names[index], *self._literals[index : index + 2], names[index + 2])
            if place == ("request_method", " ", " ", "server_protocol"):
                self._variables[index] = "request_uri"
            elif place == ("time_local", '] "', '" ', "status"):
                self._variables[index] = "request"
        self._field_at = _choose_fields(self._variables)

    @property
    def lacks(self) -> str:
        """What it would need to tell a page from an asset, and one client from another."""
        fields = set(self._field_at.values())
        if not fields & {"request", "target"}:
            return "$request or $request_uri"
        # A masked address in the usual place leaves only a header that any client can send.
        in_its_place = " - " in "".join(self._literals[:2]) and self._field_at.get(0) in (
            None,
            "user",
        )
        return "$remote_addr" if "address" not in fields and in_its_place else ""

    @cached_property
    def fields(self) -> Row:
        return tuple(self._strict.groupindex)

    @cached_property
    def exposed(self) -> bool:
        """Whether a client's text comes unquoted before the address, and so could pose as it."""
        return any(
            is_clients_text(self._variables[index]) and not self._is_quoted(index)
            for index in range(self._address_at)
        )

    def read(self, lines: Sequence[str]) -> list[Row | None]:
        return [match and match.groups("") for match in map(self._strict.fullmatch, lines)]

    def read_block(self, text: str) -> list[list[str]] | None:
        """A column for each field, if `read` would take every line. It is a third quicker."""
        pieces, step = self._block.split(text), len(self.fields) + 1
        columns = [pieces[index::step] for index in range(1, step)]
        times = columns[self.fields.index("time")]
        # With a match for each newline, no field has run on into the next line.
        if len(times) != text.count("\n") or not times or times[-1] is None:
            return None
        return [_without_none(column) for column in columns]

    def read_loosely(self, line: str, wary: bool) -> Row | None:
        """With `wary`, a line that offers a second address in the same position gets neither."""
        match = self._loose.fullmatch(line)
        if not match:
            return None
        row = match.groupdict("")
        if wary and "address" in row:
            unquoted = line[match.end("address") :].partition('"')[0]
            if self._second_address.search(unquoted):
                row["address"] = ""
        return tuple(row.values())

    @cached_property
    def _strict(self) -> re.Pattern[str]:
        return self._compile(loose=False)

    @cached_property
    def _block(self) -> re.Pattern[str]:
        """The first line that does not fit takes the rest, so that matching stays linear."""
        return re.compile(rf"{self._strict.pattern}\n|(?s:.+)", re.ASCII)

    @cached_property
    def _loose(self) -> re.Pattern[str]:
        return self._compile(loose=True)

    @cached_property
    def _address_at(self) -> int:
        return next((index for index, field in self._field_at.items() if field == "address"), 0)

    @cached_property
    def _second_address(self) -> re.Pattern[str]:
        before, after = self._literals[self._address_at : self._address_at + 2]
        ending = "(?:$|" + (re.escape(after.partition('"')[0]) if after else "$") + ")"
        return re.compile(re.escape(before[-1:] or " ") + IP_ADDRESS + ending)

    def _is_quoted(self, index: int) -> bool:
        return "".join(self._literals[: index + 1]).count('"') % 2 == 1

    def _compile(self, loose: bool) -> re.Pattern[str]:
        regex = re.escape(self._literals[0])
        for index, literal in enumerate(self._literals[1:]):
            regex += self._variable_regex(index, loose) + re.escape(literal)
        return re.compile(regex + self._tail, re.ASCII | re.DOTALL)

    def _variable_regex(self, index: int, loose: bool) -> str:
        variable, field = self._variables[index], self._field_at.get(index)
        if variable == "remote_addr" and index == 0:
            shape = ADDRESS_OR_NAME
        elif variable == "host" and index == 0:
            shape = r"(?!\d{4}-\d\d-\d\dT)" + self._free_text(index, loose)  # Docker's timestamp
        else:
            shape = SHAPES.get(variable) or self._free_text(index, loose)
        if field != "request":
            return f"(?P<{field}>{shape})" if field else f"(?:{shape})"
        if self._literals[index + 1].startswith('"'):
            if not loose:
                return r'(?>(?P<method>[A-Z_-]++) (?P<target>[^"]*) HTTP/|(?![A-Z_-]++ ))[^"]*+'
            return r'(?:(?P<method>[A-Z_-]++) (?P<target>[^"]*(?= HTTP/)|[^"]*+))?+[^"]*+'
        return rf"(?:(?P<method>[A-Z_-]++) (?P<target>[^ ]*) HTTP/[0-9.]++|{shape})"

    def _free_text(self, index: int, loose: bool) -> str:
        """Text up to what follows it in the format. It never backtracks: matching is linear."""
        before, after = self._literals[index : index + 2]
        following = self._variables[index + 1 : index + 2]
        if after.startswith('"'):
            return '[^"]*+'
        if not after and not following:
            return ".*+" if loose or not before else f"[^{re.escape(before[-1])}]*+"
        if not after:  # two variables side by side, as in $host$request_uri or $uri$is_args
            return r'[^/" ]*+' if "uri" in following[0] else r'[^?" ]*+'
        if not loose:
            return f'[^"{re.escape(after[0])}]*+'
        # A space after a comma is inside a list. Apache writes an empty user name as "".
        in_list = "(?<!,)" if after[0] == " " and "forwarded_for" in self._variables[index] else ""
        return f'(?>(?:""|[^"]*?){in_list}(?={self._fixed_text_after(index)}))'

    def _fixed_text_after(self, index: int) -> str:
        """A regex for all that follows a variable, up to the next free text."""
        regex = re.escape(self._literals[index + 1])
        for later, variable in enumerate(self._variables[index + 1 :], index + 1):
            if variable not in SHAPES:
                return regex
            regex += f"(?:{SHAPES[variable]})" + re.escape(self._literals[later + 1])
        return regex if self._tail else regex + r"\Z"


def _without_none(column: list[str]) -> list[str]:
    if all(column):
        return column
    return [value or "" for value in column] if any(column) else [""] * len(column)


def _choose_fields(variables: list[str], botguards: bool = False) -> dict[int, str]:
    chosen = {}
    for field, sources in (SOURCES | OWN_SOURCES if botguards else SOURCES).items():
        if source := next((name for name in sources if name in variables), None):
            chosen[field] = variables.index(source)
    if "request" in chosen:
        for part in ("method", "target", "query"):
            chosen.pop(part, None)
    return {index: field for field, index in chosen.items()}


def _unusable(log_format: str, needed: str) -> ConfigError:
    return ConfigError(
        f"the log format has no {needed}: {printable(log_format, 120)}\n"
        'Give "auto", or the text of the log_format in nginx\'s configuration, in single quotes.'
    )


def format_text(pasted: str) -> str:
    """The format itself, also when it was pasted with its quotes or its whole directive."""
    text = pasted.strip()
    if text.startswith(("log_format", "'", "escape=")):
        try:
            words = shlex.split(text.removesuffix(";"), comments=True)
        except ValueError:
            raise ConfigError(f"the log format has an open quote: {printable(text, 120)}") from None
        strings = words[2:] if words[0] == "log_format" else words
        text = "".join(string for string in strings if not string.startswith("escape="))
    return text.replace("\\t", "\t").replace('\\"', '"').strip()
