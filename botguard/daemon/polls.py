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
from botguard.model.events import Cleared, Event, OwnerTable, Trouble, Verified
from botguard.model.text import HOUR, MINUTE
from botguard.owners.feed import OwnerFeed
from botguard.settings.nginx import Logs

# A stranger decides how many addresses claim a crawler's name, and a look-up costs 100 lines' CPU.
LOOKUP_SECONDS, SAVED_LOOKUPS = 5, 30
MAX_WAITING_LOOKUPS = 200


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
            self._start("AWS", uptime, partial(self._aws.poll, now))
        if self._due("range feeds", uptime):
            self._start("range feeds", uptime, partial(self._feeds.refresh, now))
        if self._due("owners", uptime) and self._stored.owner_feed.enabled:
            self._start("owners", uptime, partial(_refresh_owners, self._stored.owner_feed, now))
        if self._due("old logs", uptime) and (pages := self._stored.engine.wants_earlier_traffic()):
            from botguard.daemon.old_logs import read_old_logs  # only a first start needs it

            settings = self._stored.settings.model_copy(update={"logs": logs})
            self._start("old logs", uptime, partial(read_old_logs, settings, sites, pages, now))
        if self._lookups and self._due("DNS", uptime):
            del self._lookups[request := next(iter(self._lookups))]
            self._start("DNS", uptime, partial(self._look_up, request))
        if self._heartbeat_url and healthy and self._due("heartbeat", uptime):
            self._start("heartbeat", uptime, partial(_beat, self._heartbeat_url))

    def close(self) -> None:
        if not self._background.busy("DNS"):  # otherwise its child leaves once idle
            self._dns.close()

    def _due(self, kind: str, uptime: float) -> bool:
        return not self._background.busy(kind) and self._paces[kind].due(uptime)

    def _start(self, kind: str, uptime: float, job: Callable[[], list[Event]]) -> None:
        self._background.start(kind, uptime, job, self._tell, crashed=[])

    def _tell(self, events: list[Event]) -> None:
        for event in events:
            self._stored.tell(event)

    def _look_up(self, request: Verify) -> list[Event]:
        if not (bot := self._stored.directory.find(request.crawler)):
            return []
        return [Verified(request.crawler, request.address, self._dns.verify(bot, request.address))]


def _refresh_owners(feed: OwnerFeed, now: float) -> list[Event]:
    owners, troubles = feed.refresh(now)
    return [*troubles, OwnerTable(owners)] if owners else [*troubles]


def _beat(url: str) -> list[Event]:
    try:
        ping(url)
    except BotguardError as error:
        # The monitor itself raises the alarm when pings stop.
        return [Trouble("heartbeat", "The heartbeat failed", f"{error}.", journal_only=True)]
    return [Cleared("heartbeat")]
