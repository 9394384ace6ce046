"""botguard's own log: its format, how large it may grow, and which logs it stands in for."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from botguard.model.records import Format

PREFIX = "botguard/1 "
# Whatever a client wrote is in quotes, which nginx escapes.
FORMAT = (
    PREFIX + '$msec $remote_addr "$server_name" "$request" $status $body_bytes_sent '
    '"$http_referer" "$http_user_agent" "$remote_user" "$http_x_forwarded_for" '
    '"$upstream_response_time" "$upstream_cache_status" "$botguard_met" "$botguard_seen" '
    '"$https" "$http_sec_fetch_dest"'
)
EARLIER_FORMAT = FORMAT + ' "$http_accept_language" "$http_sec_ch_ua"'  # still in stored logs
NO_PAGE_LOAD = "none"  # in place of a Sec-Fetch-Dest that was not sent
ROTATE_BYTES = 16 * 1024 * 1024  # botguard-expire.service has the same number
MAX_CUTS_BYTES = 4_000_000


class Cut(NamedTuple):
    """From this second until the next cut, the log holds these sites, and with them every request
    of these files. It is a whole second, since most formats have no finer time."""

    time: int
    sites: tuple[str, ...] = ()  # each $server_name, in lower case
    files: tuple[str, ...] = ()  # globs, from the log's own folder


@dataclass
class _Cuts:
    cuts: list[Cut] = field(default_factory=list)


_CUTS = Format(_Cuts)


def cuts_file(own: Path) -> Path:
    """Hidden, so that no wildcard takes it for a log."""
    return own.with_name(f".{own.name}.cuts")


def rotated(own: Path) -> Path:
    return own.with_name(f"{own.name}.1")


def dump_cuts(cuts: list[Cut]) -> bytes:
    return _CUTS.dump(_Cuts(cuts)).encode()


def load_cuts(content: bytes) -> list[Cut]:
    """None at all if any is damaged. The other logs are then read, which is always safe."""
    stored, whole = _CUTS.load(content.decode("ascii", "replace"))
    return sorted(stored.cuts, key=lambda cut: cut.time) if stored and whole else []


def as_seen_from(own: Path, file: str) -> str:
    """A file as a cut names it, which stays true if the whole folder is copied."""
    return os.path.relpath(os.path.realpath(file), os.path.realpath(own.parent))
