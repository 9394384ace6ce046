"""The operator's nginx configuration, read as a tree with its includes in place."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from botguard.model.errors import BotguardError

# Blocks whose lines are data, in which any word may look like a directive.
_TABLES = frozenset({"map", "geo", "types", "split_clients", "charset_map"})
_TOKEN = re.compile(
    rb"""(?:[ \t\r\n]|\#[^\n]*)*+
    (?: (?P<mark>[{};])
      | "(?P<double>(?:[^"\\]|\\.)*+)"
      | '(?P<single>(?:[^'\\]|\\.)*+)'
      | (?P<open>["'])
      | (?P<bare>(?:\\.?|\$\{*|[^ \t\r\n;{])++)
      | \Z )""",
    re.DOTALL | re.VERBOSE,
)
_LUA = re.compile(
    rb"""(?P<mark>[{}])
    | (?:--)?\[(?P<level>=*)\[ .*? (?:\](?P=level)\]|\Z)
    | --[^\n]*
    | "(?:[^"\\\n]|\\[^\n])*+"
    | '(?:[^'\\\n]|\\[^\n])*+'""",
    re.DOTALL | re.VERBOSE,
)
_ESCAPE = re.compile(r"""\\(["'\\trn])""")
_CONTROLS = {"t": "\t", "r": "\r", "n": "\n"}


@dataclass(frozen=True, slots=True)
class Directive:
    name: str
    args: tuple[str, ...]
    file: Path
    line: int
    # What an `include` brings in follows the include itself, in the same block.
    block: tuple["Directive", ...] | None = None
    braces: tuple[int, int] = (0, 0)  # where the block's are in the file, in bytes

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    def children(self, *names: str) -> list["Directive"]:
        return [child for child in self.block or () if child.name in names]

    def descendants(self) -> Iterator["Directive"]:
        for child in self.block or ():
            yield child
            if child.name not in _TABLES:
                yield from child.descendants()


def read_config(path: Path) -> tuple[Directive, dict[Path, str]]:
    """The main file as one block, and why each file that is missing from it could not be read.
    Judging the directives is left to `nginx -t`."""
    try:
        path.open("rb").close()
    except OSError as error:
        raise BotguardError(f"cannot read nginx's configuration {path}: {error.strerror}") from None
    main = path.absolute()
    reader = _Reader(main.parent)
    return Directive("", (), main, 0, reader.file(main)), reader.unread


def fixed_part(pattern: str) -> str:
    """The deepest path in an include's pattern that has no wildcard."""
    return re.split(r"(?=/[^/]*[*?\[])", pattern, maxsplit=1)[0]


class _Reader:
    def __init__(self, folder: Path) -> None:
        self.unread: dict[Path, str] = {}
        self._folder = folder
        self._within: list[Path] = []

    def file(self, path: Path) -> tuple[Directive, ...]:
        """All of it, or nothing."""
        if path in self._within:
            return ()
        self._within.append(path)
        try:
            return self._parse(path)
        except OSError as error:
            self.unread[path] = error.strerror or str(error)
        except ParseError as error:
            self.unread[path] = str(error)
        finally:
            self._within.pop()
        return ()

    def _parse(self, path: Path) -> tuple[Directive, ...]:
        block: list[Directive] = []
        around: list[list[Directive]] = []
        words: list[str] = []
        first_line = 0
        for kind, word, offset, line in _tokens(path.read_bytes()):
            if kind == "word":
                first_line = first_line if words else line
                words.append(word)
            elif kind == "}" and around and not words:
                inner, block = tuple(block), around.pop()
                block[-1] = replace(block[-1], block=inner, braces=(block[-1].braces[0], offset))
            elif kind == "}" or not words:
                raise ParseError(f'unexpected "{kind}" on line {line}')
            else:
                name, *args = words
                words = []
                block.append(Directive(name, tuple(args), path, first_line, None, (offset, offset)))
                if kind == "{":
                    around.append(block)
                    block = []
                elif name == "include" and args:
                    block += (each for file in self._matches(args[0]) for each in self.file(file))
        if words or around:
            line = first_line if words else around[-1][-1].line
            raise ParseError(f"what begins on line {line} has no end")
        return tuple(block)

    def _matches(self, include: str) -> list[Path]:
        pattern = str(self._folder / include)
        if (fixed := fixed_part(pattern)) == pattern:
            return [Path(pattern)]
        # glob passes over a folder that this user cannot list, as if it were empty.
        for folder in {fixed, *glob.glob(os.path.dirname(pattern))}:
            try:
                with suppress(FileNotFoundError, NotADirectoryError):
                    os.scandir(folder).close()
            except OSError as error:
                self.unread[Path(folder)] = error.strerror or str(error)
        return [Path(name) for name in sorted(glob.glob(pattern))]


class ParseError(ValueError):
    """It names the line, and never quotes the file, which may hold secrets."""


def _tokens(text: bytes) -> Iterator[tuple[str, str, int, int]]:
    """Each is its kind ("word", or the mark itself), its text, its offset and its line.
    A block of Lua comes as an empty block."""
    position, line, counted, directive = 0, 1, 0, None
    while (match := _TOKEN.match(text, position)) and (group := match.lastgroup):
        position, start = match.end(), match.start(group)
        line, counted = line + text.count(b"\n", counted, start), start
        word = match[group].decode("utf-8", "surrogateescape")
        if group == "open":
            raise ParseError(f"the quote on line {line} is never closed")
        if group == "mark":
            yield word, "", start, line
            if word == "{" and directive and directive.endswith("_by_lua_block"):
                position = _end_of_lua(text, position, line)
            directive = None
        else:
            if "\\" in word:
                word = _ESCAPE.sub(lambda escape: _CONTROLS.get(escape[1], escape[1]), word)
            directive = word if directive is None else directive
            yield "word", word, start, line


def _end_of_lua(text: bytes, start: int, line: int) -> int:
    depth = 1
    for match in _LUA.finditer(text, start):
        depth += {b"{": 1, b"}": -1}.get(match["mark"], 0)
        if depth == 0:
            return match.start()
    raise ParseError(f"the Lua block on line {line} has no end")
