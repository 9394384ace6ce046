"""The checks on settings that the schema cannot make, as they need the parts that use them."""

from botguard.crawlers.directory import CrawlerDirectory
from botguard.logs.parser import LogParser
from botguard.model.errors import ConfigError
from botguard.settings.schema import Settings
from botguard.settings.treat import ConfiguredActions


def usable(settings: Settings) -> Settings:
    """The same settings, or a ConfigError that names the key which the daemon would refuse."""
    ConfiguredActions(settings, CrawlerDirectory(custom=settings.crawlers.custom))
    try:
        LogParser(settings.logs.format)
    except ConfigError as error:
        raise ConfigError(f"logs.format: {error}") from None
    return settings
