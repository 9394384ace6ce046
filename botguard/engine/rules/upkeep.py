"""The life of rules after they are made: fixed treatments, renewal and expiry."""

from dataclasses import replace

from botguard.engine.rules.book import MAX_BY_OPERATOR, Layer, Rulebook
from botguard.engine.rules.limits import FixedLimits
from botguard.engine.rules.protections import Protections
from botguard.engine.telling.notices import Notices
from botguard.engine.traffic.account import Account
from botguard.engine.traffic.counting import Traffic
from botguard.model.bots import Bot
from botguard.model.rules import Rule, Source
from botguard.model.text import MINUTE
from botguard.settings.schema import Settings

_EVER = float("inf")


class Upkeep:
    def __init__(
        self,
        settings: Settings,
        traffic: Traffic,
        book: Rulebook,
        protections: Protections,
        limits: FixedLimits,
        notices: Notices,
    ) -> None:
        self._traffic = traffic
        self._book = book
        self._treatments = protections.treatments
        self._limits = limits
        self._notices = notices
        self._rate = settings.crawlers.throttle_per_minute
        # Early enough to reach nginx before the applier drops the rule as expired.
        self._lead = min(2 * MINUTE, settings.rules.duration / 4)
        self._version = -1
        self._next_end = 0.0

    def start(self, now: float) -> None:
        for bot in self._treatments.known_in_advance:
            self._treat(Source("crawler", bot.name), bot, now)
        for account in list(self._traffic.ledger.accounts.values()):
            self.meet(account, now)
        self.follow_changes(now)

    def meet(self, account: Account, now: float) -> None:
        if self._treatments and account.bot and account.source.kind in ("crawler", "agent"):
            self._treat(account.source, account.bot, now)

    def _treat(self, source: Source, bot: Bot, now: float) -> None:
        action, fixed = self._treatments.of(bot), self._book.layers["config"]
        if action in (None, "allow") or source in fixed or len(fixed) >= MAX_BY_OPERATOR:
            return
        if source.kind == "agent" and self._traffic.visitors.send(source.key):
            return
        rate = self._rate if action == "throttle" else 0
        reason = "set by crawlers.treat in the configuration"
        # Where nginx can only shed, half is let through until the demand has been measured.
        rule = Rule(source, action or "block", "config", reason, now, None, rate, pass_percent=50)
        self._book.put("config", rule)

    def expire(self, now: float, cpu_pressed: bool) -> None:
        """Bandwidth rules need no such word: they are all released when their pressure ends."""
        if now < self._next_end - self._lead:
            return
        for layer, rule in self._book.ending(now + self._lead):
            pressed = layer == "bandwidth" or (layer == "cpu" and cpu_pressed)
            if self._renewed(layer, rule, now, pressed):
                continue
            if rule.expires is not None and rule.expires <= now:
                why = "its time is up" if layer == "manual" else "it has slowed down"
                self._book.remove(layer, rule.source, why)

    def _renewed(self, layer: Layer, rule: Rule, now: float, pressed: bool) -> bool:
        if layer == "limit":
            return self._limits.renew(rule, now)
        account = self._traffic.ledger.accounts.get(rule.source)
        if not (pressed and account and account.usage(int(now // MINUTE) + 1, 60).requests):
            return False
        expires = self._book.term(rule.source, now)
        self._book.put(layer, replace(rule, expires=expires))
        return True

    def follow_changes(self, now: float) -> None:
        """Bring everything that depends on the rules into line with them."""
        book, traffic = self._book, self._traffic
        if book.version == self._version:
            return
        manual = book.layers["manual"]
        traffic.addresses.allow(
            source.key
            for source, rule in manual.items()
            if rule.action == "allow" and source.kind in ("client", "network")
        )
        if manual:
            book.uphold_protections(now)
        dropped, book.dropped = book.dropped, []
        for layer, rule, why in dropped:
            if layer == "limit":
                self._limits.ended(rule.source)
                self._notices.limit_ended(rule, why, now)
        automatic = [rule.source for _, rule in book.automatic()]
        traffic.ledger.pinned = frozenset(automatic)
        traffic.identities.watch_floods(automatic)
        self._version = book.version
        self._next_end = min((rule.expires or 0 for _, rule in book.ending(_EVER)), default=_EVER)
