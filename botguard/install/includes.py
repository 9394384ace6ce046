"""Putting botguard's include lines into nginx's files and taking them out, with no other change.

The files are edited as bytes and never written back from a parse, so removing the lines restores
them exactly, and keeps whatever was edited in between.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import filterfalse
from pathlib import Path

from botguard.model.errors import BotguardError
from botguard.nginx.config import Directive
from botguard.nginx.own_limits import OwnLimits
from botguard.nginx.site import Site
from botguard.nginx.syntax import quoted

MAX_FILE_BYTES = 4_000_000
_BLANK = re.compile(rb"(?:\s|#[^\n]*)*+")
_GENERATED = re.compile(
    rb"(?i)(?:do not|don't|never) (?:\w+ly )?(?:edit|modify|change) (?:this file|by hand|manually)"
    rb"|(?:generated|managed)\b.{0,200}(?:do not|don't|not be) (?:edit|modif|change)"
    rb"|(?:do not|don't) (?:edit|modify).{0,200}(?:generated|managed)"
    rb"|(?:changes|edits|modifications)\b.{0,60} be (?:lost|overwritten|erased)"
    rb"|ansible.managed|managed by (?:ansible|chef|puppet|salt)"
)
_REST_OF_LINE = re.compile(rb"[ \t]*(?:#[^\n]*?)?(\r?\n)")


def lacking_includes(site: Site, to_log: Sequence[Directive]) -> list[tuple[Directive, Path]]:
    """Each block that lacks the include of a file, with that file."""
    nginx = site.nginx
    if site.http is None:
        raise BotguardError(f"{nginx.config} has no http block, so there is no site to guard")
    wanted = [
        (server.directive, nginx.server_file) for server in site.servers if not server.guarded
    ]
    wanted += ((block, site.limits_file) for block in OwnLimits(site).lacking_include)
    wanted += ((block, site.log_file) for block in to_log)
    if to_log and not site.includes_of(site.format_file):
        wanted.append((site.http, site.format_file))
    if not site.includes_of(nginx.rules_file):
        wanted.append((site.http, nginx.rules_file))
    return wanted


def with_includes(
    site: Site, wanted: Iterable[tuple[Directive, Path]], unwanted: Iterable[Directive]
) -> dict[Path, bytes]:
    """The new content of each file that changes. Generated files are left alone."""
    # Each is a span of a file, its turn among those at one place, and what replaces it.
    changes: dict[Path, set[tuple[int, int, bool, bytes]]] = defaultdict(set)
    for block, included in wanted:
        # The rules go last, as nginx refuses map_hash_bucket_size after any map.
        place = _last_in if included == site.nginx.rules_file else _first_in
        offset, addition = place(block.file.read_bytes(), block, statement(included))
        turn = included != site.nginx.server_file
        changes[block.file.resolve()].add((offset, offset, turn, addition))
    for include in unwanted:
        # Not a wildcard, which brings in other files too.
        names = [name for name in include.args if not re.search(r"[*?\[]", name)]
        for match in _removing(names).finditer(include.file.read_bytes()):
            if match.start() < include.braces[0] < match.end():
                changes[include.file.resolve()].add((*match.span(), True, b""))
    edited = {}
    for path in filterfalse(is_generated, changes):
        text = path.read_bytes()
        for start, end, _, replacement in sorted(changes[path], reverse=True):
            text = text[:start] + replacement + text[end:]
        edited[path] = text
    return edited


def with_include(block: Directive, path: Path) -> bytes:
    """The new content of the block's file."""
    refuse_if_generated(block, path)
    text = block.file.read_bytes()
    offset, addition = _first_in(text, block, statement(path))
    return text[:offset] + addition + text[offset:]


def where_else(block: Directive, included: Path) -> str:
    """Where the include belongs, if the block's file is generated and an edit would be lost."""
    if not is_generated(block.file):
        return ""
    where = f"to the {block.name} block in the template that it is made from"
    if block.name == "server" and "plesk" in str(block.file) + block.file.read_text("latin-1"):
        where = (
            'to "Additional nginx directives", in the domain\'s Apache & nginx Settings in Plesk'
        )
    return (
        f"{block.place} is in a generated file, which botguard does not edit. "
        f"Add this line {where}: {statement(included).decode()}"
    )


def refuse_if_generated(block: Directive, included: Path) -> None:
    if note := where_else(block, included):
        raise BotguardError(note)


def is_generated(path: Path) -> bool:
    header = _BLANK.match(path.read_bytes())
    assert header
    return bool(_GENERATED.search(b" ".join(header[0].replace(b"#", b" ").split())))


def without_includes(site: Site, edited_before: Iterable[Path] = ()) -> dict[Path, bytes]:
    """The new content of each file that names one of botguard's, disabled sites among them."""
    folder = site.root.file.parent
    ours = [path.absolute() for path in site.our_files]
    spellings = {
        *map(str, ours),
        *(str(path.relative_to(folder)) for path in ours if path.is_relative_to(folder)),
        *(each.args[0] for path in ours for each in site.includes_of(path, by_name=True)),
    }
    pattern = _removing(spellings)
    files = {*folder.rglob("*"), *edited_before, *(each.file for each in site.root.descendants())}
    edited = {}
    for path in sorted({file.resolve() for file in files if file.is_file()}):
        if path.stat().st_size <= MAX_FILE_BYTES:
            text = path.read_bytes()
            if (new := pattern.sub(lambda match: match[1] or b"", text)) != text:
                edited[path] = new
    return edited


def _removing(spellings: Iterable[str]) -> re.Pattern[bytes]:
    """Finds an include, with its line if it has one to itself. Group 1 is a comment, to be kept."""
    names = b"|".join(re.escape(spelling.encode()) for spelling in spellings)
    include = rb"""include\s+["']?(?:%b)["']?\s*;""" % names
    return re.compile(rb"(#[^\n]*)|^[ \t]*%b[ \t]*\r?\n| ?\b%b" % (include, include), re.M)


def statement(path: Path) -> bytes:
    name = str(path.absolute())
    return f"include {name if re.fullmatch(r'[/a-zA-Z0-9._-]+', name) else quoted(name)};".encode()


def _first_in(text: bytes, block: Directive, line: bytes) -> tuple[int, bytes]:
    inside = block.braces[0] + 1
    rest = _REST_OF_LINE.match(text, inside)
    if rest is None:
        return inside, b" " + line
    return rest.end(), _indent(text, block) + line + rest[1]


def _last_in(text: bytes, block: Directive, line: bytes) -> tuple[int, bytes]:
    closing = block.braces[1]
    line_start = text.rfind(b"\n", 0, closing) + 1
    if text[line_start:closing].strip():
        return closing, b" " + line
    ending = b"\r\n" if text[:line_start].endswith(b"\r\n") else b"\n"
    return line_start, _indent(text, block) + line + ending


def _indent(text: bytes, block: Directive) -> bytes:
    """That of the block's first directive."""
    blank = _BLANK.match(text, block.braces[0] + 1)
    assert blank
    before = text[text.rfind(b"\n", 0, blank.end()) + 1 : blank.end()]
    return before[: len(before) - len(before.lstrip(b" \t"))]
