"""The week in one quiet message."""

from botguard.alerts.channels import host_name
from botguard.alerts.journal import journal
from botguard.crawlers.ranges import RangeFeeds
from botguard.daemon.stored_engine import StoredEngine
from botguard.discovery.real_ip import outdated_ranges
from botguard.model.effects import Alert
from botguard.model.errors import BotguardError
from botguard.model.text import DAY, HOUR, printable

_WEEK = 7 * DAY
_MONDAY_AT_NINE = 4 * DAY + 9 * HOUR  # the epoch began on a Thursday
_SOONEST = 2 * DAY  # after a first start, or another summary
_NOTE = "summary_due"


class WeeklySummary:
    def __init__(self, stored: StoredEngine) -> None:
        self._stored = stored
        due = stored.store.rows("notes").get(_NOTE, "")
        self._due = int(due) if due.isdecimal() else 0

    def send_if_due(self, now: float) -> None:
        """It waits for the end of a silence. The message and its next time commit together."""
        stored = self._stored
        if self._due and self._due <= now:
            if stored.engine.state.incidents.silenced_until:
                return
            if stored.settings.alerts.weekly_summary:
                self._send(now)
        if not now < self._due <= now + _WEEK + _SOONEST:  # the clock may have been set back
            self._due = int(now + _SOONEST + (_MONDAY_AT_NINE - now - _SOONEST) % _WEEK)
            stored.store.update("notes", {_NOTE: str(self._due)})

    def _send(self, now: float) -> None:
        # Once a week, so not in an idle daemon's memory before then.
        from botguard.report.history import weekly_summary
        from botguard.store.history.reader import read_history

        settings, end = self._stored.settings, now // HOUR * HOUR
        try:
            history = read_history(settings.state_dir, end - _WEEK, end, now)
        except BotguardError as error:
            journal.warning("There is no weekly summary: %s", error)
            return
        title, text = weekly_summary(history)
        feeds = RangeFeeds(settings, self._stored.directory)
        for gap in outdated_ranges(settings.nginx, feeds, now):
            text += f"\n{gap}"
        host = printable(host_name(settings), 60)
        self._stored.hold(Alert(now, "info", "weekly-summary", f"{host}: {title}", text))
