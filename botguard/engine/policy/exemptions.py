"""The facts that veto an automatic rule, new or old. Nothing that a client says is among them."""

from dataclasses import dataclass

from botguard.engine.observe.counts import Counts
from botguard.engine.observe.ledger import counted_as
from botguard.model.bots import SEARCH_HOMES, Bot, Directory
from botguard.model.cdns import HIDDEN_AGENT
from botguard.model.owners import CARRIERS
from botguard.model.rules import ACTIONS, MAX_OWNER_NETWORKS, Action
from botguard.model.sources import Source
from botguard.settings.treat import ConfiguredActions

_BY_ADDRESS_CLASS = {
    "allowed": "it is on the allowlist",
    "local": "it is loopback, private or the host's own",
    "proxy": "it is a proxy or a CDN",
}


@dataclass(frozen=True)
class Exemptions:
    counts: Counts
    directory: Directory
    actions: ConfiguredActions
    challenge: bool  # the setting
    critical: bool  # the CPU or the outbound allowance is
    now: float

    def reason(self, source: Source, action: Action = "throttle") -> str | None:
        """Why no automatic rule may do this to the source, or None if one may."""
        counts = self.counts
        if counts.watchlist.held_until.get(counted_as(source), 0) > self.now:
            return "it was released a short while ago"
        manual = counts.watchlist.by_hand
        if source in manual or (source.whole in manual and not manual[source.whole].gates):
            return "you have given it a rule of your own"
        if ACTIONS[action].gates and not self.challenge:
            return "the challenge is turned off"
        account = counts.ledger.of(source)
        match source.matched_by:
            case "name":
                return self._of_crawler(source, action)
            case "agent":
                return self._of_agent(source.key)
            case "owner" if source.kind == "list":
                return "it is a list of yours"
            case "owner" if int(source.key[2:]) in CARRIERS:
                return "it carries other people's traffic"
            case "owner" if self.has_too_many_networks(source):
                return "nginx would have too many networks to hold"
            case "address":
                if account and account.bot and not account.detached and self._allows(account.bot):
                    return "its user agent is one that you allow"
                return self._of_address(source)
        return None

    def gates(self, site: str) -> bool:
        """Whether the gate and the queue may be used at that site; with no name, at all."""
        shut = (name for name, until in self.counts.watchlist.ungated.items() if until > self.now)
        return self.challenge and not any(not (name and site) or name == site for name in shut)

    def _of_agent(self, agent: str) -> str | None:
        if agent == HIDDEN_AGENT:
            return "CloudFront sends it for every client"
        bot = self.directory.classify(agent)
        if bot and bot.pattern and (bot.never_blocked or self._allows(bot)):
            return f"it is a user agent of {bot.name}"
        return self._configured(bot)

    def has_too_many_networks(self, owner: Source) -> bool:
        owners = [s for s in {owner, *self.counts.watchlist.in_force} if s.kind == "owner"]
        networks = (self.counts.owners.networks(int(source.key[2:])) for source in owners)
        listed = (rule.networks for rule in self.counts.watchlist.by_hand.values())
        return sum(map(len, (*networks, *listed))) > MAX_OWNER_NETWORKS

    def lacks_networks(self, source: Source) -> bool:
        """As an owner does on a new host, until the table has been fetched."""
        return source.kind == "owner" and not self.counts.owners.networks(int(source.key[2:]))

    def is_search(self, source: Source) -> bool:
        bot = self.directory.find(source.key) if source.kind == "crawler" else None
        return bot is not None and bot.protected

    def _of_address(self, source: Source) -> str | None:
        if reason := _BY_ADDRESS_CLASS.get(self.counts.addresses.classes.of(source.key)):
            return reason
        if crawlers := self.counts.verification.crawlers_in(source.key):
            return f"{min(crawlers)} really comes from there"
        if SEARCH_HOMES.overlaps(source.key):
            return "a search engine has long crawled from there"
        return None

    def _allows(self, bot: Bot) -> bool:
        manual = self.counts.watchlist.by_hand
        named = (Source("crawler", bot.name), Source("category", bot.category))
        rule = next(filter(None, map(manual.get, named)), None) if bot.pattern else None
        return rule.action == "allow" if rule else self.actions.of(bot) == "allow"

    def _configured(self, bot: Bot | None) -> str | None:
        return "the configuration fixes its treatment" if self.actions.of(bot) else None

    def _of_crawler(self, source: Source, action: Action) -> str | None:
        bot = self.directory.find(source.key)
        if bot is None:
            return "it is in no table"
        if source.kind == "impostor":
            if not self.counts.verification.outsiders_are_impostors(bot):
                return "it cannot be told from the real one yet"
        elif reason := self._configured(bot):
            return reason
        elif self._allows(bot):
            return "you allow its category"
        elif bot.protected and not (self.critical and action == "throttle"):
            return "a search engine is only ever throttled, and only when the host is critical"
        elif bot.never_blocked and action != "throttle":
            return "a search engine is only ever throttled"
        return None
