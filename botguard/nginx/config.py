"""The operator's nginx configuration, read as a tree with its includes in place."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import crossplane

from botguard.model.errors import BotguardError

# Blocks whose lines are data, in which any word may look like a directive.
_TABLES = frozenset({"map", "geo", "types", "split_clients", "charset_map"})


@dataclass(frozen=True, slots=True)
class Directive:
    name: str
    args: tuple[str, ...]
    file: Path
    line: int
    # What an `include` brings in follows the include itself, in the same block.
    block: tuple["Directive", ...] | None = None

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


def read_config(path: Path) -> tuple[Directive, list[Path]]:
    """The main file as one block, and any files that could not be followed. Judging the
    configuration is left to `nginx -t`."""
    try:
        path.open("rb").close()
    except OSError as error:
        raise BotguardError(f"cannot read nginx's configuration {path}: {error.strerror}") from None
    files = crossplane.parse(str(path.absolute()), check_ctx=False, check_args=False)["config"]

    def expand(statements: Iterable[Any], within: tuple[int, ...]) -> Iterator[Directive]:
        file = Path(files[within[-1]]["file"])
        for statement in statements:
            inner = statement.get("block")
            yield Directive(
                statement["directive"],
                tuple(statement["args"]),
                file,
                statement["line"],
                None if inner is None else tuple(expand(inner, within)),
            )
            for index in statement.get("includes", ()):
                if index not in within:
                    yield from expand(files[index]["parsed"], (*within, index))

    root = Directive("", (), path.absolute(), 0, tuple(expand(files[0]["parsed"], (0,))))
    return root, [Path(file["file"]) for file in files if file["errors"] and not file["parsed"]]
