"""The calls that leave the host, other than alerts, and other slow work for the engine."""

from collections.abc import Callable
from functools import partial

from botguard.alerts.channels import ping
from botguard.crawlers.ranges import RangeFeeds
from botguard.crawlers.reverse_dns import ReverseDns
from botguard.daemon.background import Background
from botguard.daemon.clock import Every
from botguard.daemon.stored_engine import StoredEngine
from botguard.host.watch import AwsWatch
from botguard.logs.sites import Sites
from botguard.model.effects import Verify
from botguard.model.errors import BotguardError
from botguard.model.events import Cleared, Event, ModeRequest, OwnerTable, Trouble, Verified
from botguard.model.text import DAY, HOUR, MINUTE
from botguard.owners.feed import OwnerFeed
from botguard.settings.nginx import Logs

# A stranger decides how many addresses claim a crawler's name, and a look-up costs 100 lines' CPU.
LOOKUP_SECONDS, SAVED_LOOKUPS = 5, 30
MAX_WAITING_LOOKUPS = 200

_Outcome = tuple[list[Event], str]  # what a job learned, and what went wrong if anything did


class ExternalPolls:
    """Made anew for each set of settings."""

    def __init__(
        self, stored: StoredEngine, background: Background, heartbeat_url: str | None
    ) -> None:
        self._stored = stored
        self._background = background
        self._heartbeat_url = heartbeat_url
        self._aws = AwsWatch(stored.settings)
        self._feeds = RangeFeeds(stored.settings, stored.directory)
        self._dns = ReverseDns(stored.settings)
        self._lookups: dict[Verify, None] = {}
        self._old_logs_at, self._old_logs_pause = 0.0, 5 * MINUTE
        self._paces = {
            "AWS": Every(5 * MINUTE),
            "range feeds": Every(HOUR),
            "owners": Every(HOUR),
            "old logs": Every(MINUTE),
            "DNS": Every(LOOKUP_SECONDS, SAVED_LOOKUPS),
            "heartbeat": Every(MINUTE),
        }

    def known_already(self, now: float) -> list[Event]:
        return [self._feeds.cached(now), *([] if self._heartbeat_url else [Cleared("heartbeat")])]

    def verify(self, request: Verify) -> None:
        """What does not fit is forgotten: the engine asks again."""
        if self._stored.settings.verify.enabled and len(self._lookups) < MAX_WAITING_LOOKUPS:
            self._lookups[request] = None

    def advance(self, now: float, uptime: float, logs: Logs, sites: Sites, healthy: bool) -> None:
        if self._due("AWS", uptime):
            self._start("AWS", uptime, lambda: (self._aws.poll(now), ""))  # its faults are alerts
        # As one kind of job, so that neither tells of a mode that the other has changed.
        elif not self._background.busy("AWS") and (asked := self._stored.mode_request()):
            self._start("AWS", uptime, partial(self._switch, asked, now))
        if self._due("range feeds", uptime):
            self._start("range feeds", uptime, partial(self._refresh_feeds, now))
        if self._due("owners", uptime) and self._stored.owner_feed.enabled:
            self._start("owners", uptime, partial(_refresh_owners, self._stored.owner_feed, now))
        if uptime >= self._old_logs_at and self._due("old logs", uptime):
            self._read_old_logs(now, uptime, logs, sites)
        if self._lookups and self._due("DNS", uptime):
            del self._lookups[request := next(iter(self._lookups))]
            self._start("DNS", uptime, partial(self._look_up, request))
        if self._heartbeat_url and healthy and self._due("heartbeat", uptime):
            self._start("heartbeat", uptime, partial(_beat, self._heartbeat_url))

    def stop_buying(self, now: float) -> None:
        """It blocks, so it is only for a daemon that is stopping."""
        engine = self._stored.engine
        # A switch that is on its way might land after this one. The next start will undo it.
        overtakes = self._background.busy("AWS") and not engine.state.purchase.confirmed
        if not overtakes and (request := engine.mode_request(parting=True)):
            self._stored.tell(self._aws.switch(request, now))

    def close(self) -> None:
        if not self._background.busy("DNS"):  # otherwise its child leaves once idle
            self._dns.close()

    def _due(self, kind: str, uptime: float) -> bool:
        return not self._background.busy(kind) and self._paces[kind].due(uptime)

    def _start(self, kind: str, uptime: float, job: Callable[[], _Outcome]) -> None:
        self._background.start(kind, uptime, job, partial(self._tell, kind), crashed=([], ""))

    def _tell(self, kind: str, outcome: _Outcome) -> None:
        events, error = outcome
        if error:
            self._background.errors[kind] = error
        for event in events:
            self._stored.tell(event)

    def _read_old_logs(self, now: float, uptime: float, logs: Logs, sites: Sites) -> None:
        if pages := self._stored.engine.wants_earlier_traffic():
            from botguard.daemon.old_logs import read_old_logs  # only a first start needs it

            settings = self._stored.settings.model_copy(update={"logs": logs})
            self._start("old logs", uptime, partial(read_old_logs, settings, sites, pages, now))
            # A try costs up to half a credit, so each failure doubles the pause before the next.
            self._old_logs_at = uptime + self._old_logs_pause
            self._old_logs_pause = min(2 * self._old_logs_pause, DAY)

    def _switch(self, request: ModeRequest, now: float) -> _Outcome:
        return [self._aws.switch(request, now)], ""

    def _refresh_feeds(self, now: float) -> _Outcome:
        events = self._feeds.refresh(now)
        return events, "; ".join(self._feeds.failures)

    def _look_up(self, request: Verify) -> _Outcome:
        if not (bot := self._stored.directory.find(request.crawler)):
            return [], ""
        verdict = self._dns.verify(bot, request.address)
        return [Verified(request.crawler, request.address, verdict)], self._dns.failure


def _refresh_owners(feed: OwnerFeed, now: float) -> _Outcome:
    owners, troubles = feed.refresh(now)
    return [*troubles, OwnerTable(owners)] if owners else [*troubles], feed.failure


def _beat(url: str) -> _Outcome:
    try:
        ping(url)
    except BotguardError as error:
        # The monitor itself raises the alarm when pings stop.
        trouble = Trouble("heartbeat", "The heartbeat failed", f"{error}.", journal_only=True)
        return [trouble], str(error)
    return [Cleared("heartbeat")], ""
