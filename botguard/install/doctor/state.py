"""What the daemon has saved, for the checks that need it."""

from botguard.crawlers.directory import CrawlerDirectory
from botguard.crawlers.ranges import RangeFeeds
from botguard.model.errors import BotguardError
from botguard.model.events import PublishedRanges
from botguard.model.status import Status
from botguard.settings.schema import Settings
from botguard.store.folder import as_owner
from botguard.store.reader import read_status


def saved_status(settings: Settings) -> Status | BotguardError:
    try:
        return read_status(settings.state_dir)
    except BotguardError as error:
        return error


def published_ranges(settings: Settings, now: float) -> PublishedRanges:
    directory = CrawlerDirectory(custom=settings.crawlers.custom)
    with as_owner(settings.state_dir):
        return RangeFeeds(settings, directory).cached(now)
