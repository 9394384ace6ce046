"""Keeps the list of logs in step with nginx's configuration, and tells the owner once of a gap."""

import glob
import json
import os
from contextlib import suppress
from functools import partial

from botguard.child import ChildError, in_child
from botguard.daemon.background import Background
from botguard.daemon.clock import Every
from botguard.daemon.stored_engine import StoredEngine
from botguard.discovery.found import FoundLogs, Gap, format_gaps
from botguard.discovery.handover import LOGS_FILE, read_found
from botguard.logs.formats import why_unusable
from botguard.logs.parser import LogParser
from botguard.logs.sites import NO_SITES
from botguard.model.events import Trouble
from botguard.model.sources import fingerprint
from botguard.model.text import DAY, MINUTE
from botguard.nginx.snapshot import stamp
from botguard.settings.nginx import Logs
from botguard.settings.schema import Settings

JOB = "log search"
LOOK_SECONDS = 30
# Time to finish an edit, to reload nginx so that it makes a new log, and for root to answer.
PATIENCE_SECONDS = 10 * MINUTE
_SEARCH_SECONDS = 5 * MINUTE  # a starved host is slow to start Python
_NOTE = "logs"
_MOST_FORMATS, _MOST_SHOWN = 16, 10


class LogSearch:
    """`logs` is what to follow. A search runs in a child, and only after a file has changed."""

    def __init__(self, stored: StoredEngine, background: Background, now: float) -> None:
        """ConfigError if a format is bad. Blocks if the paths are to be found."""
        settings = stored.settings
        LogParser(settings.logs.format)
        self._stored = stored
        self._background = background
        self._look, self._retry = Every(LOOK_SECONDS), Every(_SEARCH_SECONDS)
        self._own: FoundLogs | None = None
        if not settings.logs.named:
            with suppress(ChildError):  # the first round searches again, and reports a failure
                self._own = _search_aside(settings)
        self._found: FoundLogs | None = None  # with what root found
        self._roots_stamp = ""
        self.sites = NO_SITES
        self._since: dict[str, float] = {}
        note = _read_note(stored.store.rows("notes").get(_NOTE, ""))
        self._told = set(note["told"])
        self._paths, self._formats = note["paths"], note["formats"]  # as last found
        self._choose(now)

    def adopt_settings(self, now: float) -> None:
        """The logs that were found stay until the next search has answered."""
        self._own, self._look, self._retry = None, Every(LOOK_SECONDS), Every(_SEARCH_SECONDS)
        self._choose(now)

    def advance(self, now: float, uptime: float) -> None:
        if self._background.busy(JOB) or not self._look.due(uptime):
            return
        own, settings = self._own, self._stored.settings
        if own and own.sources.stamps() == own.stamps:
            if stamp(settings.state_dir / LOGS_FILE) != self._roots_stamp:
                self._choose(now)
            self._tell(uptime)
        elif own or self._retry.due(uptime):
            then = partial(self._take, settings, now, uptime)
            self._background.start(JOB, uptime, partial(_search_aside, settings), then, None)

    def _take(self, asked: Settings, now: float, uptime: float, own: FoundLogs | None) -> None:
        if asked is self._stored.settings:
            self._own = own
            self._choose(now)
            self._tell(uptime)

    def _choose(self, now: float) -> None:
        settings = self._stored.settings
        self._roots_stamp = stamp(settings.state_dir / LOGS_FILE)
        roots = read_found(settings.state_dir) if settings.nginx.apply == "service" else None
        self._found = self._own.completed_by(roots) if self._own and roots else self._own
        if (found := self._found or roots) and found.sites.names:
            self.sites = found.sites
        logs = settings.logs
        if not logs.named:
            logs = self._with_earlier(logs, now)
            self._paths, self._formats = list(logs.paths), list(logs.format)
        # Without paths every request would count as a page, and people would be refused.
        usable = tuple(text for text in logs.format if not why_unusable(text))
        self.logs = logs.model_copy(update={"format": usable or ("auto",)})

    def _with_earlier(self, given: Logs, now: float) -> Logs:
        """nginx goes on writing its old logs while its files are half edited or not yet loaded."""
        whole = self._found is not None and not self._found.unread
        found = self._found or FoundLogs()
        logs = found.applied_to(given)
        new = logs.paths if whole or not self._paths else found.usable
        kept = (
            path
            for path in self._paths
            if path not in new and not found.rules_out(path)
            if not whole or _written_since(path, now - DAY)
        )
        formats = logs.format
        if "auto" in formats:
            own = dict.fromkeys(text for text in (*formats, *self._formats) if text != "auto")
            formats = (*list(own)[: max(_MOST_FORMATS, len(formats))], "auto")
        paths = tuple(dict.fromkeys((*new, *kept)))
        return logs.model_copy(update={"paths": paths, "format": formats})

    def _gaps(self, found: FoundLogs, uptime: float) -> list[Gap]:
        given = self._stored.settings.logs
        if not found.has_nginx or (given.named and not found.writes_any(given)):
            return format_gaps(given)  # there is no nginx here, or the logs are another's
        passing = [*found.unread, *found.absent()]
        self._since = {gap.subject: self._since.get(gap.subject, uptime) for gap in passing}
        lasting = (
            gap
            for gap in passing
            if uptime - self._since[gap.subject] >= PATIENCE_SECONDS or gap.subject in self._told
        )
        return [*found.gaps(given.model_copy(update={"paths": self.logs.paths})), *lasting]

    def _tell(self, uptime: float) -> None:
        if self._found is None:
            return
        gaps = self._gaps(self._found, uptime)
        if new := [gap for gap in gaps if gap.subject not in self._told]:
            lines = [*map(str, new[:_MOST_SHOWN])]
            if len(new) > _MOST_SHOWN:
                lines.append("`sudo botguard doctor` lists the rest.")
            key = f"unseen-traffic:{fingerprint(ascii([gap.subject for gap in new])):x}"
            title = "Some traffic may go unseen"
            self._stored.tell(Trouble(key, title, "\n".join(lines), lasting=False))
        # A gap is over only if a whole search no longer finds it.
        self._told = {gap.subject for gap in gaps} | (self._told if self._found.unread else set())
        note = {"told": sorted(self._told), "paths": self._paths, "formats": self._formats}
        text = json.dumps(note) if any(note.values()) else None
        self._stored.store.update("notes", {_NOTE: text})


def _read_note(text: str) -> dict[str, list[str]]:
    """A damaged one costs only a repeated notice."""
    keys = ("told", "paths", "formats")
    with suppress(ValueError, KeyError, TypeError):
        return {key: list(map(str, json.loads(text)[key])) for key in keys}
    return {key: [] for key in keys}


def _written_since(pattern: str, time: float) -> bool:
    with suppress(OSError):
        return any(os.stat(path).st_mtime > time for path in glob.glob(pattern))
    return False


def _search_aside(settings: Settings) -> FoundLogs:
    config = settings.nginx.config
    if settings.logs.named and not os.access(config, os.R_OK):
        return FoundLogs.without(config, "it cannot be read")  # not worth a child
    return in_child(_search, settings, timeout=_SEARCH_SECONDS)


def _search(settings: Settings) -> FoundLogs:
    from botguard.discovery.search import search  # only the child needs it

    return search(settings.nginx)
