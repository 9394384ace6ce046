"""What `crawlers.treat`, and each site's own, say to do with each crawler and category."""

from collections.abc import Mapping

from botguard.model.bots import CATEGORIES, Bot, Directory
from botguard.model.cdns import HIDDEN_AGENT
from botguard.model.errors import ConfigError
from botguard.model.text import did_you_mean, printable
from botguard.settings.policy import ConfiguredAction
from botguard.settings.schema import Settings


class Treatment:
    def __init__(
        self, key: str, treat: Mapping[str, ConfiguredAction], directory: Directory
    ) -> None:
        self.key = key
        self.by_name: dict[str, ConfiguredAction] = {}
        self.by_category: dict[str, ConfiguredAction] = {}
        self.named: list[Bot] = []
        for name, action in treat.items():
            if name.lower() in CATEGORIES:
                self.by_category[name.lower()] = action
            elif bot := directory.find(name):
                self.by_name[bot.name] = action
                self.named.append(bot)
            elif name.strip().lower() != HIDDEN_AGENT.lower():  # an earlier release listed it
                choices = (*CATEGORIES, *(bot.name for bot in directory.major))
                hint = did_you_mean(name, choices) or " Add your own under crawlers.custom."
                raise ConfigError(
                    f'{key}: "{printable(name, 80)}" is no crawler or category.{hint}'
                )

    def of(self, bot: Bot | None) -> ConfiguredAction | None:
        if bot is None:
            return None
        by_name = self.by_name.get(bot.name) if bot.pattern else None
        return by_name or self.by_category.get(bot.category)

    def changes(self, category: str) -> bool:
        """Whether it says anything of that category, or of a crawler in it."""
        return category in self.by_category or any(b.category == category for b in self.named)


class ConfiguredActions(Treatment):
    def __init__(self, settings: Settings, directory: Directory) -> None:
        super().__init__("crawlers.treat", settings.crawlers.treat, directory)
        self.unguarded = {name for name, site in settings.sites.items() if not site.guard}
        sites = {
            name: Treatment(f'sites."{name}".treat', site.treat, directory)
            for name, site in sorted(settings.sites.items())
        }
        self.sites = {name: site for name, site in sites.items() if name not in self.unguarded}
        custom = filter(None, (directory.find(own.name) for own in settings.crawlers.custom))
        known = (*custom, *self.named, *directory.major)
        self.allowed = {bot.name for bot in known if self.of(bot) == "allow"}

    def __bool__(self) -> bool:
        return bool(self.by_name or self.by_category or self.sites)

    def settles(self, site: str, bot: Bot | None) -> bool:
        """Whether a site's own settings leave nothing to decide about this crawler there."""
        return site in self.unguarded or (site in self.sites and bool(self.sites[site].of(bot)))
