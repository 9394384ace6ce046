"""A change to the host as a list of steps, which can be shown first and undone if one fails."""

import os
import signal
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from difflib import unified_diff
from pathlib import Path

from botguard.model.errors import BotguardError
from botguard.nginx.files import content_of, write_atomically


def _nothing() -> None:
    pass


@dataclass(frozen=True)
class Act:
    """A step that is not a file. With no `summary` it is not shown."""

    summary: str = ""
    do: Callable[[], object] = _nothing
    undo: Callable[[], object] = _nothing

    def show(self) -> Iterator[str]:
        if self.summary:
            yield f"* {self.summary}"


class Write:
    """Gives a file new content, or removes it. An existing file keeps its owner and mode.

    With a `summary`, that is shown in place of the diff.
    """

    def __init__(
        self, path: Path, new: bytes | None, *, mode: int = 0o644, summary: str = ""
    ) -> None:
        self.path = path if new is None else path.resolve()
        self.old, self.new, self.summary = content_of(self.path), new, summary
        found = None if self.old is None else self.path.stat()
        self._mode = found.st_mode & 0o7777 if found else mode
        self._owner = (found.st_uid, found.st_gid) if found else None
        self._made: list[Path] = []
        self._begun = False

    @property
    def needed(self) -> bool:
        return self.old != self.new

    def show(self) -> Iterator[str]:
        if self.new is None:
            yield f"* Remove {self.path}"
        elif self.summary:
            yield f"* Write {self.path} ({self.summary})"
        else:
            old, new = ((text or b"").decode(errors="replace") for text in (self.old, self.new))
            name = str(self.path)
            before = os.devnull if self.old is None else name
            yield from unified_diff(
                old.splitlines(), new.splitlines(), before, name, n=2, lineterm=""
            )

    def do(self) -> None:
        if self.new is not None and content_of(self.path) != self.old:
            raise BotguardError(f"{self.path} was changed by something else meanwhile")
        self._begun = True
        self._put(self.new)

    def undo(self) -> None:
        if self._begun and content_of(self.path) != self.old:
            self._put(self.old)
        for folder in reversed(self._made):
            folder.rmdir()

    def _put(self, content: bytes | None) -> None:
        if content is None:
            self.path.unlink(missing_ok=True)
            return
        for folder in missing_folders(self.path):
            folder.mkdir()
            self._made.append(folder)
            folder.chmod(0o755)  # whatever the umask
        write_atomically(self.path, content, self._mode, self._owner)


# `show` gives lines to read before agreeing. `undo` is also called if `do` failed part way.
Step = Act | Write


def missing_folders(path: Path) -> list[Path]:
    """Those above `path`, outermost first."""
    return [folder for folder in reversed(path.parents) if not folder.exists()]


def run(*command: str | Path) -> None:
    words = list(map(str, command))
    result = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if result.returncode:
        raise BotguardError(f"`{' '.join(words)}` failed: {result.stderr.strip()}")


def carry_out(steps: Sequence[Step]) -> None:
    """All of the steps or none. Ctrl-C and a dropped connection count as failures."""
    stuck: list[str] = []

    def undo(step: Step) -> None:
        try:
            step.undo()
        except (BotguardError, OSError) as error:
            stuck.append(str(error))

    signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    with ExitStack() as handlers:
        for number in signals:
            earlier = signal.signal(number, signal.default_int_handler)
            handlers.callback(signal.signal, number, earlier)
        try:
            with ExitStack() as undoing:
                for step in steps:
                    undoing.callback(undo, step)
                    step.do()
                undoing.pop_all()
        except (BotguardError, OSError, KeyboardInterrupt) as error:
            outcome = "Everything was put back as it was."
            if stuck:
                outcome = f"The rest was put back, but not this: {'; '.join(stuck)}"
            raise BotguardError(f"{str(error) or 'interrupted'}\n{outcome}") from None
