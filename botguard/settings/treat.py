"""What `crawlers.treat`, and each site's own, say to do with each crawler and category, and what
each [[rule]] names."""

from collections.abc import Mapping

from botguard.model.bots import CATEGORIES, Bot, Directory
from botguard.model.cdns import HIDDEN_AGENT
from botguard.model.errors import BotguardError, ConfigError
from botguard.model.naming import LIST, source_named
from botguard.model.rules import ACTIONS, MAX_LISTED, MAX_LISTED_ALLOWED, MAX_PATH_RULES
from botguard.model.sources import Source
from botguard.model.text import did_you_mean, printable
from botguard.settings.policy import ConfiguredAction
from botguard.settings.rules import WrittenRule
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
        self.written: dict[Source, WrittenRule] = {}
        for rule in settings.written:
            self._add(rule, directory)
        self.lists = {s.key: rule.networks for s, rule in self.written.items() if s.kind == "list"}

    def _add(self, rule: WrittenRule, directory: Directory) -> None:
        entry = rule.entry
        target = f"{LIST}{rule.list_file}" if rule.list_file else entry.target
        # Each key in turn, so that an error names the one at fault.
        for key, narrowing in (
            ("target", ()),
            ("site", (entry.site,)),
            ("path", (entry.site, entry.path)),
        ):
            try:
                source = source_named(target, directory, *narrowing)
            except BotguardError as error:
                raise rule.error(key, error) from None
        if source.site in self.unguarded:
            raise rule.error("site", f"no rule meets {source.site}, as its guard is false")
        first = self.written.setdefault(source, rule)
        if (first.entry.action, first.entry.per_minute) != (entry.action, entry.per_minute):
            raise rule.error("target", f"item {first.number} of {first.file} rules it otherwise")
        if source.pattern and sum(bool(s.pattern) for s in self.written) > MAX_PATH_RULES // 2:
            raise rule.error("path", f"at most {MAX_PATH_RULES // 2} of your rules may have a path")
        for actions, most in ((["allow"], MAX_LISTED_ALLOWED), (ACTIONS, MAX_LISTED)):
            lists = (
                each.networks for each in self.written.values() if each.entry.action in actions
            )
            if rule.networks and sum(map(len, lists)) > most:
                limits = f"{MAX_LISTED:,} entries in all, of which {MAX_LISTED_ALLOWED:,} allowed"
                raise rule.error("target", f"the lists may hold {limits}")

    def __bool__(self) -> bool:
        return bool(self.by_name or self.by_category or self.sites or self.written)

    def settles(self, site: str, bot: Bot | None) -> bool:
        """Whether a site's own settings leave nothing to decide about this crawler there."""
        return site in self.unguarded or (site in self.sites and bool(self.sites[site].of(bot)))
