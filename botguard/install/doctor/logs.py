"""The access logs: that they are there, can be read, parse, and are all of them."""

import os
from collections.abc import Iterator
from glob import glob
from typing import NamedTuple

from botguard.discovery.found import FoundLogs
from botguard.install.doctor.finding import Finding, ok
from botguard.logs.parser import LogParser, Parsed
from botguard.model.text import plural, printable
from botguard.settings.example import toml_value
from botguard.settings.schema import Settings

TAIL_BYTES = 256 * 1024
_ODD_SHARE = 0.05  # of lines; a few always come from scanners and crashes

_TIMED_FORMAT = """\
Without it, botguard cannot tell a costly page from a cheap one. It also sees an overload later:
only by 499s, 502s, 504s and the run queue. Run `sudo botguard setup --own-log`,
or add it to your own log. In nginx's http block:
  log_format timed '$remote_addr - $remote_user [$time_local] '
      '"$request" $status $body_bytes_sent "$http_referer" '
      '"$http_user_agent" urt="$upstream_response_time"';
Then add the word timed to each access_log line."""


class Tail(NamedTuple):
    path: str
    parsed: Parsed | OSError


def read_tails(settings: Settings) -> list[Tail]:
    """ConfigError if logs.format is bad."""
    LogParser(formats=settings.logs.format)
    paths = {path for pattern in settings.logs.paths for path in glob(os.path.expanduser(pattern))}
    return [
        Tail(path, _parse_end(path, settings)) for path in sorted(filter(os.path.isfile, paths))
    ]


def _parse_end(path: str, settings: Settings) -> Parsed | OSError:
    try:
        with open(path, "rb") as file:
            start = file.seek(max(os.fstat(file.fileno()).st_size - TAIL_BYTES, 0))
            block = file.read(TAIL_BYTES)
    except OSError as error:
        return error
    whole_lines = block[block.find(b"\n") + 1 if start else 0 : block.rfind(b"\n") + 1]
    return LogParser(formats=settings.logs.format).parse(whole_lines)


def check_logs(settings: Settings, tails: list[Tail], found: FoundLogs) -> Iterator[Finding]:
    written = {os.path.realpath(path): formats[-1] for path, formats in found.usable.items()}
    written |= {os.path.realpath(path): repeat.format for path, repeat in found.repeats.items()}
    yield from (Finding("note", sentence) for sentence in found.skipped)
    if not settings.logs.paths:
        fix = "Have nginx write a `combined` log as well."
        yield Finding("failed", "nginx writes no access log that botguard can follow.", fix)
    elif not tails:
        yield Finding(
            "failed",
            f"Nothing that this user can see matches {', '.join(settings.logs.paths)}.",
            "Set logs.paths to nginx's access logs, or try it with sudo.",
        )
    for tail in tails:
        yield _judge(tail, written.get(os.path.realpath(tail.path)))
    for gap in found.gaps(settings.logs):
        yield Finding("warning", gap.summary, gap.fix)
    for path in found.repeats_left_out(settings.logs) if settings.logs.paths != found.paths else ():
        summary = f"nginx also writes {path}, which botguard does not follow."
        fix = f"It repeats {found.repeats[path].of}. Follow only one of the two."
        yield Finding("warning", summary, fix)
    untimed = [
        path
        for path, parsed in tails
        if isinstance(parsed, Parsed)
        and parsed.requests
        and all(request.seconds is None for request in parsed.requests)
        and "$upstream_response_time" not in written.get(os.path.realpath(path), "")
    ]
    if untimed and not settings.logs.own:
        where = untimed[0] if len(untimed) == 1 else plural(len(untimed), "log")
        yield Finding("note", f"$upstream_response_time is not in {where}.", _TIMED_FORMAT)


def _judge(tail: Tail, nginx_format: str | None) -> Finding:
    path, parsed = tail
    if isinstance(parsed, OSError):
        fix = "Try it with sudo. The daemon's user needs the file's group, which is adm on Debian."
        return Finding("failed", f"{path} cannot be read: {parsed.strerror}.", fix)
    lines = len(parsed.requests) + parsed.unparsed
    if not lines:
        return Finding("note", f"{path} is empty, so its format could not be checked.")
    if parsed.unparsed <= _ODD_SHARE * lines:
        return ok(f"{path}: {len(parsed.requests):,} of the last {lines:,} lines parse.")
    fix = "Set logs.format to the text of the log_format that nginx uses for it."
    if nginx_format not in (None, "auto"):
        fix = f"Under [logs], set:\n  format = {toml_value(nginx_format)}"
    return Finding(
        "failed" if parsed.unparsed > len(parsed.requests) else "warning",
        f"{path}: {parsed.unparsed:,} of the last {lines:,} lines do not parse, such as:\n"
        f"  {printable(parsed.example, 200)}",
        fix,
    )
