"""Reading logs into an analysis."""

import io
import math
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, tzinfo
from functools import partial
from pathlib import Path

from botguard.analysis.causes import find_remedies
from botguard.analysis.findings import Findings, nothing_found
from botguard.analysis.next_steps import Arguments
from botguard.analysis.obedience import Obedience
from botguard.analysis.selection import EVERYTHING, Selection
from botguard.analysis.sites import or_as_logged
from botguard.analysis.tally import Tally
from botguard.crawlers.directory import UNLISTED, CrawlerDirectory
from botguard.crawlers.robots_txt import RobotsTxt
from botguard.logs.archives import read_blocks
from botguard.logs.diagnosis import why_unparsed
from botguard.logs.parser import LogParser
from botguard.logs.sites import NO_SITES, SiteOf, Sites
from botguard.logs.stand_in import PastLogs
from botguard.model.errors import BotguardError
from botguard.model.owners import NO_OWNERS, Owners
from botguard.model.replay import HostModel
from botguard.model.text import did_you_mean, printable
from botguard.report.analysis import Analysis, LogFile
from botguard.settings.schema import Settings

NO_SITE = (
    "the logs do not say which site a request was for. Log $server_name or $host, or give each"
    " server block its own log."
)
_TAIL_BYTES = 20_000
_BLOCK_BYTES = 256 * 1024  # larger ones are no quicker


def analyze(
    paths: Sequence[Path],
    directory: CrawlerDirectory,
    settings: Settings,
    *,
    owners: Owners = NO_OWNERS,
    formats: Sequence[str] = (),
    sites: Sites = NO_SITES,
    selection: Selection = EVERYTHING,
    robots: Mapping[str, RobotsTxt] = {},
    arguments: Arguments | None = None,
    model: HostModel | None = None,
    zone: tzinfo = UTC,
    warn: Callable[[str], None] = lambda message: None,
    progress: Callable[[Path, int], None] = lambda path, position: None,
) -> Analysis:
    """Each file that cannot be read is one warning. BotguardError if no line at all parses."""
    obedience = Obedience(robots) if robots else None
    tally = Tally(directory, owners, settings, zone, selection, obedience)
    sieve = _sieve(directory, selection)
    past = PastLogs(paths, sites, warn)
    reader = _Reader(tally, formats or settings.logs.format, sites, sieve, past, warn)
    files = [reader.read(path, progress) for path in paths if not past.is_repeat(path)]
    if not reader.parsed_any:
        empty = not reader.warned and not any(file.lines for file in files)
        raise BotguardError("the logs are empty" if empty else "found no request to report on")
    analysis = tally.analysis(files, reader.example)
    analysis.logs_begin, analysis.logs_end = reader.earliest, reader.latest
    analysis.begins = max(selection.since, reader.earliest)
    analysis.ends = min(selection.until, reader.latest)
    if selection.site and not sieve and not analysis.load.requests:
        if not tally.sites_seen:
            raise BotguardError(NO_SITE)
        if selection.site not in tally.sites_seen:
            hint = did_you_mean(selection.site, tally.sites_seen)
            warn(printable(f'no site in these logs is called "{selection.site}".{hint}'))
    samples = tally.samples
    del tally, reader  # the search can use their memory
    if analysis.load.requests:
        given = arguments or Arguments()
        remedies = find_remedies(analysis, samples, settings, directory, robots)
        analysis.findings += Findings(
            analysis, samples, selection, settings, directory, owners, given, remedies, model
        )
    else:
        analysis.findings.append(nothing_found(analysis))
    return analysis


def _sieve(directory: CrawlerDirectory, selection: Selection) -> bytes:
    """Text in every line of that bot, however the log escapes its agent; or of that address."""
    if not (only_bot := selection.bot):
        return selection.client.encode() if re.fullmatch(r"[\d.]+", selection.client) else b""
    signature = directory.signature(only_bot)
    text = signature.text if signature else only_bot.lower().removesuffix(UNLISTED)
    return max(re.split(rb"[^a-z0-9._-]", text.encode("ascii", "replace")), key=len)


class _Reader:
    def __init__(
        self,
        tally: Tally,
        formats: Sequence[str],
        sites: Sites,
        sieve: bytes,
        past: PastLogs,
        warn: Callable[[str], None],
    ) -> None:
        self._tally, self._formats, self._sieve, self._report = tally, formats, sieve, warn
        self._past, self._sites = past, sites
        self.parsed_any = self.warned = False
        self.example = ""
        self.earliest, self.latest = math.inf, -math.inf

    def read(self, path: Path, progress: Callable[[Path, int], None]) -> LogFile:
        file, parser = LogFile(str(path)), LogParser(self._formats)
        count = partial(self._count, parser, file, or_as_logged(self._sites.in_file(str(path))))
        parsed, example = False, ""
        waiting, block = bytearray(), b""
        for block in read_blocks(path, self._warn, partial(progress, path), _BLOCK_BYTES):
            if not parsed:  # even with a sieve, or a wrong format would pass for no visits
                trial = parser.tabulate(block)
                parsed, example = bool(trial.line_numbers), example or trial.example
                self.earliest = min([self.earliest, *trial.columns.times])
            if not self._sieve:
                file.lines += count(block)
                continue
            file.lines += _count_lines(block)
            waiting += b"".join(_lines_with(self._sieve, block))
            if len(waiting) > _BLOCK_BYTES:
                count(bytes(waiting))
                waiting.clear()
        count(bytes(waiting))
        if self._sieve:  # or the logs would seem to end with the last line that it let through
            self.latest = max([self.latest, *parser.tabulate(block[-_TAIL_BYTES:]).columns.times])
        self._tally.end_file(file)
        if file.lines and not parsed:
            self._warn(f"{printable(file.path)}: {why_unparsed(example)}")
        self.parsed_any |= parsed
        return file

    def _count(self, parser: LogParser, file: LogFile, site_of: SiteOf, block: bytes) -> int:
        """Gives the number of lines."""
        table = parser.tabulate(block)
        self.latest = max([self.latest, *table.columns.times[-1:]])
        self._tally.count(self._past.counted(Path(file.path), table).columns, site_of)
        file.unparsed += table.unparsed
        self.example = self.example or table.example
        return len(table.line_numbers) + table.unparsed

    def _warn(self, message: str) -> None:
        self.warned = True
        self._report(message)


def _count_lines(block: bytes) -> int:
    lines = io.BytesIO(block).readlines()
    return len(lines) - sum(map(bytes.isspace, lines))


def _lines_with(text: bytes, block: bytes) -> list[bytes]:
    lowered, lines, end = block.lower(), [], 0
    while (found := lowered.find(text, end)) >= 0:
        start, end = block.rfind(b"\n", 0, found) + 1, block.find(b"\n", found) + 1
        lines.append(block[start:end])
    return lines
