"""Which listed crawler a user agent is: the choice of `Directory.classify`, as nginx's maps.

A regex for each of 1,500 names would take milliseconds. So a table's names become a few regexes in
the shape of a tree, which find the name. Only then is it compared with those that have rules.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from string import ascii_lowercase

from botguard.model.bots import Bot, Directory, Signature
from botguard.model.patterns import (
    CONTACTS,
    NAME_BYTES,
    NAME_WORDS,
    NOT_CITED,
    PERSONAL_DEVICES,
    any_of,
    literal,
)
from botguard.nginx.syntax import LONGEST_REGEX, regex_map

CRAWLER = "$botguard_bot"

_HEAD, _MARK, _LISTED = "$botguard_head", "$botguard_mark", "$botguard_bot1"
# A name that starts with a letter starts a word.
_START = rf"(?:(?<![a-z])|(?![a-z])){NOT_CITED}"
# Most browsers send only these and words of up to three letters, and so need no search. Each step
# of a regex costs, so words that go together are one step.
_BROWSERS_PHRASES = (
    *("mozilla", "mozilla windows nt win x", "mozilla macintosh intel mac os x"),
    *("mozilla linux android", "mozilla iphone cpu iphone os like mac os x"),
    *("applewebkit khtml like gecko", "gecko", "gecko firefox", "chrome", "chrome safari"),
    *("version", "mobile", "mobile safari", "safari", "windows", "linux", "android", "ubuntu"),
    *("iphone", "ipad", "like", "cros", "crios", "fxios", "edga", "edgios", "samsungbrowser"),
    *("yabrowser", "build", "samsung", "pixel", "redmi", "fban", "fbav", "fbios", "instagram"),
)
# Of finds, each the agent from a name onwards and then that name, the one that starts leftmost.
_LEFTMOST = r"~^(?:.*+\n.*+\n)*?(.++)\n(.++)\n(?!(?:.*+\n.*+\n)*?.+\1\n)"


def listed_crawlers(directory: Directory) -> list[Bot]:
    """Without those whose name the operator has given to another."""
    entries = (entry for table in (directory.custom, *directory.tables()) for entry in table)
    return [entry.bot for entry in entries if directory.find(entry.bot.name) == entry.bot]


def crawler_maps(directory: Directory, value_of: Callable[[Bot], str], usual: str) -> Iterator[str]:
    """Maps that set CRAWLER to the value of the agent's crawler, or to nothing. Most have the
    `usual` value, and need no line of their own."""
    tables = list(directory.tables())
    while tables and not any(value_of(entry.bot) for entry in tables[-1]):
        tables.pop()
    names = [f"$botguard_in{number}" for number in range(1, len(tables) + 1)] + [""]
    head = [(rf"~^(.{{{NAME_BYTES}}}).", "$1")]
    yield regex_map("$http_user_agent", _HEAD, head, default="$http_user_agent")
    own = [(f"~*{entry.bot.pattern}", value_of(entry.bot)) for entry in directory.custom]
    too_wordy = f"~*^{'[^a-z]*+[a-z]++' * (NAME_WORDS + 1)}"
    nameless = [(_browsers_regex(tables), ""), (too_wordy, "")]
    yield regex_map(_HEAD, CRAWLER, own + nameless, default=_LISTED if tables else "")
    if any(entry.doubtful for table in tables for entry in table):
        marks = [(f"~*{CONTACTS}", r"\n"), (f"~*{PERSONAL_DEVICES}", "")]
        yield regex_map(_HEAD, _MARK, marks, default=r"\n")
    for number, table in enumerate(tables, 1):
        yield from _finder(table, names[number - 1], otherwise=names[number])
    if tables:
        valued = (entry for table in tables for entry in table if value_of(entry.bot) != usual)
        values = [(rf"~*^{literal(entry.text)}\z", value_of(entry.bot)) for entry in valued]
        yield regex_map(names[0], _LISTED, [*values, ("~.", usual)] if usual else values)


def _browsers_regex(tables: Sequence[Sequence[Signature]]) -> str:
    """Agents in which no name can be. One word of each name that could be is ruled out."""
    phrases = [phrase.split() for phrase in sorted(_BROWSERS_PHRASES, reverse=True)]
    known = {word for phrase in phrases for word in phrase if len(word) > 3}
    names = (re.findall("[a-z]+", entry.text) for table in tables for entry in table)
    telling = {
        max(words, key=lambda word: (word not in known, len(word)))
        for words in names
        if all(len(word) <= 3 or word in known for word in words)
    }
    usual = any_of(
        ["[^a-z]++" if character == " " else character for character in " ".join(phrase)]
        for phrase in phrases
        if telling.isdisjoint(phrase)
    )
    short = rf"(?!{any_of(sorted(telling))}(?![a-z]))[a-z]{{1,3}}+"
    return rf"~*^(?:(?:{usual}|{short})(?![a-z])[^a-z]*+)++\z"


def _finder(table: Sequence[Signature], variable: str, otherwise: str) -> Iterator[str]:
    """Maps that set `variable` to the table's name in the agent."""
    subject = _HEAD + _MARK if any(entry.doubtful for entry in table) else _HEAD
    finds, parts = "", list(_parts(table))
    if len(parts) == 1:  # nginx's table of variables has little room
        yield regex_map(subject, variable, [(_regex(parts[0]), "$2")], default=otherwise)
        return
    for number, part in enumerate(parts):
        find = f"{variable}{chr(ord('a') + number)}"
        yield regex_map(subject, find, [(_regex(part), r"$1\n$2\n")])
        finds += find
    yield regex_map(finds, variable, [(_LEFTMOST, "$2")], default=otherwise)


def _parts(table: Sequence[Signature]) -> Iterator[list[Signature]]:
    """Names that begin alike stay together, so that two parts never match at one place."""
    part: list[Signature] = []
    size = 0
    for _, alike in groupby(sorted(table, key=lambda e: e.text), key=lambda e: e.text[:2]):
        entries = list(alike)
        more = len(_tree(entries, {}))
        if size + more > LONGEST_REGEX:
            yield part
            part, size = [], 0
        part, size = part + entries, size + more + 1
    yield part


def _regex(entries: Sequence[Signature]) -> str:
    endings: dict[str, int] = {}
    tree = _tree(entries, endings)
    defined = "".join(f"({ending})" for ending in endings)
    # PCRE tries each of these letters that it finds. After one try, it skips the rest of the word.
    letters = "".join(sorted({entry.text[0] for entry in entries} & set(ascii_lowercase)))
    skip = f"|[{letters}][a-z]*+(*SKIP)(*FAIL)" if letters else ""
    return f"~*{_START}(({tree}).*)(?(DEFINE){defined}){skip}"


def _tree(entries: Sequence[Signature], endings: dict[str, int]) -> str:
    """The few different endings are written once, and called by their group's number."""

    def steps(entry: Signature) -> list[str]:
        ending = entry.after + r"(?=.*+\n)" if entry.doubtful else entry.after
        call = f"(?{endings.setdefault(ending, len(endings) + 3)})" if ending else ""
        anchor = f"(?<=^.{{{len(entry.text)}}})" if entry.anchored else ""
        return [*map(literal, entry.text), anchor + call]

    # Backwards, so that a name is tried before any that it starts with.
    return any_of(map(steps, reversed(entries)))
