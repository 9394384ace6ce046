"""The never-touched list. It has the last word on every automatic rule, new or standing."""

from collections.abc import Mapping

from botguard.engine.rules.treatments import Treatments
from botguard.engine.traffic.account import Account
from botguard.engine.traffic.conduct import SEARCH_HOMES
from botguard.engine.traffic.counting import Traffic
from botguard.model.bots import Bot, Directory
from botguard.model.rules import Action, Rule, Source
from botguard.settings.schema import Settings

_STANDINGS = {
    "allowed": "it is on the allowlist",
    "local": "it is loopback, private or the host's own",
    "front": "it is a proxy or a CDN",
}
_CATEGORIES = {
    "monitor": "throttling a monitor fakes an outage",
    "feed": "it is a feed reader",
    "tool": "it is a tool that many unrelated people use",
}


class Protections:
    def __init__(self, settings: Settings, directory: Directory, traffic: Traffic) -> None:
        self.treatments = Treatments(settings.crawlers, directory)
        self.manual: Mapping[Source, Rule] = {}
        self.critical: set[str] = set()  # the causes of pressure that are critical
        self._challenge = settings.rules.challenge
        self._directory = directory
        self._traffic = traffic

    def objection(self, source: Source, action: Action) -> str | None:
        """Why no automatic rule may do this, or None if one may."""
        if source in self.manual:
            return "you have given it a rule of your own"
        account = self._traffic.ledger.accounts.get(source)
        if account and source.kind != "client" and not self.critical and _delivers(account):
            return "much of what it sends is webhooks or federation"
        if source.kind in ("crawler", "impostor"):
            return self._to_crawler(source, action)
        if (source.kind == "swarm" or action == "challenge") and not self._challenge:
            return "the challenge is turned off"
        if source.kind == "swarm":
            return None
        if source.kind == "agent":
            if self._traffic.visitors.send(source.key):
                return "real visitors send this user agent"
            return self._fixed(account.bot) if account else None
        if account and account.shared:
            return "many people share this address"
        if account and account.bot and not account.apart and self.is_allowed(account.bot):
            return "its user agent is one that you allow"
        return self.to_address(source)

    def to_address(self, source: Source) -> str | None:
        if reason := _STANDINGS.get(self._traffic.addresses.standing(source.key)):
            return reason
        if owners := self._traffic.claims.owners(source.key):
            return f"{min(owners)} really comes from there"
        if SEARCH_HOMES.overlaps(source.key):
            return "a search engine has long crawled from there"
        if source.kind == "network" and self._traffic.visitors.come_from(source.key):
            return "real visitors come from there"
        return None

    def is_search(self, source: Source) -> bool:
        bot = self._directory.find(source.key) if source.kind == "crawler" else None
        return bot is not None and bot.category == "search"

    def is_allowed(self, bot: Bot) -> bool:
        rule = self.manual.get(Source("crawler", bot.name)) if bot.pattern else None
        return rule.action == "allow" if rule else self.treatments.of(bot) == "allow"

    def _fixed(self, bot: Bot | None) -> str | None:
        return "the configuration fixes its treatment" if self.treatments.of(bot) else None

    def _to_crawler(self, source: Source, action: Action) -> str | None:
        bot = self._directory.find(source.key)
        if bot is None:
            return "it is in no table"
        if source.kind == "impostor":
            if not self._traffic.claims.outsiders_are_impostors(bot):
                return "it cannot be told from the real one yet"
        elif reason := self._fixed(bot):
            return reason
        elif bot.category == "search" and not (self.critical and action == "throttle"):
            return "a search engine is only ever throttled, and only when the host is critical"
        if self._traffic.visitors.match(bot.pattern):
            return "its name is in the user agent of real visitors"
        return _CATEGORIES.get(bot.category)


def _delivers(account: Account) -> bool:
    # Not for a major crawler, or anyone could lift its rule by posting under its name.
    if account.bot is None or (account.bot.operator and account.bot.category != "social"):
        return False
    day = account.day(account.newest + 1)
    return day.trusted > 0.2 * day.pages
