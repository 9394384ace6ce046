"""What a search found, and what that means for the settings. The daemon loads only this part."""

import glob
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple, Self

from botguard.logs.formats import why_unusable
from botguard.logs.sites import NO_SITES, Sites
from botguard.logs.stand_in import StandIn, read_cuts
from botguard.model.text import printable
from botguard.nginx.snapshot import stamps
from botguard.settings.nginx import Logs

(USUAL,) = Logs().paths


class Gap(NamedTuple):
    """Traffic that botguard does not see, or may not."""

    subject: str  # the same for as long as it is the same gap, whichever lines move
    summary: str
    fix: str

    def __str__(self) -> str:
        return f"{self.summary} {self.fix}"


class Repeat(NamedTuple):
    """A second log of the same requests."""

    of: str
    format: str


class Sources(NamedTuple):
    """The files that were searched, without botguard's own, which change with every rule."""

    patterns: tuple[str, ...] = ()
    ours: tuple[str, ...] = ()

    def stamps(self) -> dict[str, str]:
        matches = (path for pattern in self.patterns for path in glob.glob(pattern))
        return stamps(path for path in matches if os.path.normpath(path) not in self.ours)


@dataclass(frozen=True)
class FoundLogs:
    # Each log that can be followed, as a glob, with the formats written to it.
    usable: dict[str, tuple[str, ...]] = field(default_factory=dict)
    unusable: dict[str, str] = field(default_factory=dict)  # with the reason
    repeats: dict[str, Repeat] = field(default_factory=dict)
    skipped: tuple[str, ...] = ()  # a sentence for each unusable one
    unseen: tuple[Gap, ...] = ()  # sites with no usable log
    unread: tuple[Gap, ...] = ()  # parts of the configuration
    has_nginx: bool = True
    sites: Sites = NO_SITES
    robots: dict[str, str] = field(default_factory=dict)  # the file that each site serves
    sources: Sources = field(default_factory=Sources)
    stamps: dict[str, str] = field(default_factory=dict)  # of the sources, as they were read

    @classmethod
    def without(cls, config: Path, why: str) -> Self:
        """When not even the main file could be read."""
        sources = Sources((glob.escape(str(config)),))
        unread, has_nginx = (unread_gap(config, why),), not _is_missing(str(config))
        return cls(unread=unread, has_nginx=has_nginx, sources=sources, stamps=sources.stamps())

    def completed_by(self, roots: "FoundLogs") -> "FoundLogs":
        """Root's search may be older, but saw files that modes or a sandbox hide from this one."""
        if self.unread:
            return replace(roots, usable=roots.usable | roots._may_use(self.usable))
        return replace(self, usable=self._may_use(roots.usable) | self.usable)

    def _may_use(self, logs: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
        return {
            path: logs[path] for path in logs if path in self.usable or not self.rules_out(path)
        }

    @property
    def paths(self) -> tuple[str, ...]:
        """The usual wildcard stands for the logs that it matches, and for any that are unknown."""
        rest = tuple(path for path in self.usable if not fnmatchcase(path, USUAL))
        wanted = self.unread or not rest or len(rest) < len(self.usable)
        return (USUAL, *rest) if wanted and not self.rules_out(USUAL) else tuple(self.usable)

    @property
    def formats(self) -> tuple[str, ...]:
        own = (text for texts in self.usable.values() for text in texts if text != "auto")
        return (*dict.fromkeys(own), "auto")

    def rules_out(self, pattern: str) -> bool:
        return bool(_among((*self.unusable, *self.repeats), [pattern]))

    def repeats_left_out(self, logs: Logs) -> list[str]:
        followed = self._followed(logs)
        return [path for path in self.repeats if path not in followed]

    def writes_any(self, logs: Logs) -> bool:
        return bool(self._followed(logs))

    def _followed(self, logs: Logs) -> set[str]:
        return _among((*self.usable, *self.unusable, *self.repeats), logs.paths)

    def absent(self) -> list[Gap]:
        """The service's sandbox hides some folders, such as /home, until setup opens them."""
        fix = "Reload nginx if it has yet to make the file. Else run: sudo botguard setup"
        return [
            Gap(f"absent {path}", f"nginx logs to {path}, which botguard cannot find.", fix)
            for path in self.usable
            if "*" not in path and _is_missing(path)
        ]

    def applied_to(self, given: Logs) -> Logs:
        """Named paths are the operator's last word, and so is a format that leaves out "auto"."""
        if given.named:
            return given
        formats = given.format
        if "auto" in formats:
            formats = tuple(dict.fromkeys((*(f for f in formats if f != "auto"), *self.formats)))
        return given.model_copy(update={"paths": self.paths, "format": formats})

    def gaps(self, logs: Logs) -> list[Gap]:
        """With these logs followed. `unread` and `absent` are apart, as they often pass."""
        gaps = [*self.unseen, *format_gaps(logs)]
        followed = self._followed(logs)
        covered = {each.of for path, each in self.repeats.items() if path in followed}
        for path in self.usable:
            if path not in covered and path not in followed:
                summary = f"nginx also writes {path}, which botguard does not follow."
                fix = "Add it to logs.paths, or remove that key to have every log found."
                gaps.append(Gap(f"unfollowed {path}", summary, fix))
        for path, why in self.unusable.items():
            if path in followed:
                summary = f"{path} is in logs.paths, but {why}."
                gaps.append(Gap(f"unusable {path}", summary, "Follow a `combined` log instead."))
        cuts = read_cuts(logs.own) if logs.own else []
        for path, shows_loopback in self.sites.second_hops.items():
            if not (shows_loopback or (logs.own and StandIn(logs.own, cuts).covers(path))):
                summary = (
                    f"nginx proxies to itself, and both hops look alike in {path}, so those "
                    "requests count twice."
                )
                fix = "Give the inner server an access_log of its own, or `access_log off;`."
                gaps.append(Gap(f"twice {path}", summary, fix))
        return gaps


def format_gaps(logs: Logs) -> list[Gap]:
    fix = "The guard leaves such lines out. Have nginx write a `combined` log as well."
    return [
        Gap(f"format {text}", f"In logs.format, {why}: {printable(text, 120)}.", fix)
        for text in logs.format
        if (why := why_unusable(text))
    ]


def unread_gap(file: Path, why: str) -> Gap:
    return Gap(
        f"unread {file}",
        f"Any log that is named only in {file} is unknown: {why}.",
        "To see what is missed, run: sudo botguard doctor",
    )


def _is_missing(path: str) -> bool:
    """One that is only closed to this user is reported by the follower."""
    try:
        os.stat(path)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return False


def _among(paths: Iterable[str], patterns: Iterable[str]) -> set[str]:
    """The paths that the patterns name, directly or through a link."""
    given, wanted = set(map(os.path.expanduser, patterns)), set(paths)
    rest = {path for path in wanted - given if not any(fnmatchcase(path, each) for each in given)}
    if rest:
        real = {os.path.realpath(path) for pattern in given for path in glob.glob(pattern)}
        rest = {path for path in rest if os.path.realpath(path) not in real}
    return wanted - rest
