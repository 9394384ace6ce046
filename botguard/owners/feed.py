"""Keeping the daemon's copy of the table up to date."""

from pathlib import Path

from botguard.child import ChildError, in_child
from botguard.model.events import Trouble
from botguard.model.owners import NO_OWNERS, Owners
from botguard.model.text import DAY, MINUTE
from botguard.owners.source import FILE_NAME, origin_of, path_checksum
from botguard.owners.table import Origin, Table, read_table
from botguard.settings.schema import Settings

URL = "https://iptoasn.com/data/ip2asn-combined.tsv.gz"
FRESH = DAY
DOWNLOAD_SECONDS = 3 * MINUTE
_BUILD_SECONDS = 15 * MINUTE  # a nano that is out of credit has a twentieth of a core
_COMPARED = 30 * DAY  # after which a much smaller download is believed


class OwnerFeed:
    def __init__(self, settings: Settings) -> None:
        self._file, self._path = settings.owners.file, settings.state_dir / FILE_NAME
        self.enabled = bool(self._file or settings.verify.enabled)
        self._url = settings.verify.source(URL)
        self._in_use: int | None = None  # the checksum of the table last given out
        self.failure = ""

    def cached(self) -> Owners:
        """The last good table from the source that is configured."""
        table = self._stored()
        self._in_use = table.checksum if table else None
        return table or NO_OWNERS

    def refresh(self, now: float) -> tuple[Owners | None, list[Trouble]]:
        """The table, if it is not the one last given out. Blocks, and does not raise."""
        if not self.enabled:
            return None, []
        failure = self._update(self._stored(), now)
        troubles = [_trouble(failure)] if failure not in ("", self.failure) else []
        self.failure = failure
        table = self._stored()
        if not table or table.checksum == self._in_use:
            return None, troubles
        self._in_use = table.checksum
        return table, troubles

    def _stored(self) -> Table | None:
        table = read_table(self._path) if self.enabled else None
        return table if table and table.origin.file == path_checksum(self._file) else None

    def _update(self, stored: Table | None, now: float) -> str:
        """Gives what went wrong."""
        from botguard.owners.build import Download, replace_table  # only if there is to be a table

        source: Path | Download
        if self._file:
            source, origin, name = self._file, origin_of(self._file), f"owners.file: {self._file}"
            if stored and stored.origin == origin:
                return ""
        else:
            age = abs(now - stored.origin.time) if stored else _COMPARED
            if age < FRESH:
                return ""
            fewest = stored.ranges // 2 if stored and age < _COMPARED else 0
            source, origin = Download(self._url, DOWNLOAD_SECONDS, fewest), Origin(int(now))
            name = self._url
        try:
            failure = in_child(replace_table, self._path, source, origin, timeout=_BUILD_SECONDS)
        except ChildError as error:
            failure = str(error)
        return failure and f"{name}: {failure}"


def _trouble(failure: str) -> Trouble:
    return Trouble(
        "owners",
        "The table of network owners could not be refreshed",
        f"{failure}\nThe last good copy, if there is one, stays in use.",
        lasting=False,  # the guard works without it
        journal_only=True,
    )
