"""What nginx is asked to enforce, and when. Reloads close connections, so they are paced."""

from dataclasses import replace

from botguard.engine.rules.book import Rulebook
from botguard.engine.rules.rates import pass_percent
from botguard.engine.traffic.counting import Traffic
from botguard.model.effects import Enforce
from botguard.model.events import Applied
from botguard.model.rules import PASS_PERCENTS, Rule, RuleSet, Source
from botguard.model.text import MINUTE

_PACE = MINUTE
_NEW_RANGES_AFTER = 15 * MINUTE


class Enforcement:
    def __init__(self, book: Rulebook, traffic: Traffic) -> None:
        self._urgent = False
        self._book = book
        self._traffic = traffic
        self._sent: RuleSet | None = None
        self._sent_at = 0.0
        self._versions = (-1, -1)
        self._claims_version = 0
        self._shedding = False
        self._percents: dict[Source, int] = {}
        self._live_since: dict[Source, tuple[tuple[str, int], float]] = {}

    def rule_set(self) -> RuleSet:
        addresses, in_force = self._traffic.addresses, self._book.in_force()
        rules = (self._completed(rule, in_force) for _, rule in sorted(in_force.items()))
        return RuleSet(
            tuple(filter(None, rules)),
            addresses.allowed_by_command,
            addresses.own,
            addresses.fronts,
        )

    def _completed(self, rule: Rule, in_force: dict[Source, Rule]) -> Rule | None:
        kind, name = rule.source
        if rule.action == "allow":
            return None
        rule = replace(rule, pass_percent=self._percents.get(rule.source, rule.pass_percent))
        if kind == "impostor" or (kind == "crawler" and rule.action == "throttle"):
            rule = replace(rule, genuine=self._traffic.claims.genuine(name))
        if kind != "impostor" or rule.genuine:
            return rule
        # Nowhere is known to be genuine, so a rule on the impostors is one on the name.
        on_name = replace(rule, source=Source("crawler", name))
        objects = on_name.source in in_force or self._book.protects(
            on_name.source, rule.created, rule.action
        )
        return None if objects else on_name

    def hurry(self) -> None:
        """Send the next change at once, whatever it comes from."""
        self._urgent, self._versions = True, (-1, -1)

    def due(self, now: float) -> Enforce | None:
        versions = (self._book.version, self._traffic.addresses.version)
        claims = self._traffic.claims.version
        new_ranges = claims != self._claims_version and now >= self._sent_at + _NEW_RANGES_AFTER
        if versions == self._versions and not new_ranges:
            self._urgent = False
            return None
        sent = self._sent
        too_soon = not self._urgent and 0 <= now - self._sent_at < _PACE
        # The first rule goes at once, and so does the end of the last.
        if (
            too_soon
            and sent
            and any(r.automatic for r in sent.rules) == bool(self._book.automatic())
        ):
            return None
        self._versions, self._claims_version, self._urgent = versions, claims, False
        rule_set = self.rule_set()
        if rule_set == sent:
            return None
        self._sent, self._sent_at = rule_set, now
        return Enforce(rule_set)

    def applied(self, result: Applied, now: float) -> None:
        self._shedding = result.shedding
        rules = self._sent.rules if self._sent and result.live and not result.error else ()
        before, self._live_since = self._live_since, {}
        for rule in rules:
            terms = (rule.action, rule.per_minute)
            known, since = before.get(rule.source, (None, now))
            self._live_since[rule.source] = (terms, since if known == terms else now)

    def live_for(self, seconds: float, now: float) -> list[Rule]:
        rules = self._sent.rules if self._sent else ()
        since = self._live_since
        return [r for r in rules if r.source in since and since[r.source][1] <= now - seconds]

    def retune(self, now: float) -> None:
        """Where nginx can only shed a share of requests, keep that share in step with demand."""
        if not self._shedding or self._sent is None:
            return
        throttles = [rule for rule in self._sent.rules if rule.action == "throttle"]
        demands: dict[Source | str, float] = {}
        for rule in throttles:
            if account := self._traffic.ledger.accounts.get(rule.source):
                usage = account.usage(int(now // MINUTE), 5)
                asked = (usage.pages if rule.pages_only else usage.requests) / 5
                demands[rule.bucket or rule.source] = (
                    demands.get(rule.bucket or rule.source, 0) + asked
                )
        percents = {}
        for rule in throttles:
            demand = demands.get(rule.bucket or rule.source, 0)
            wanted = pass_percent(rule.per_minute, demand) if demand else rule.pass_percent
            steps = PASS_PERCENTS.index(wanted) - PASS_PERCENTS.index(rule.pass_percent)
            # Open up a step or two at a time: a pause in a flood is not its end.
            nearer = PASS_PERCENTS[PASS_PERCENTS.index(rule.pass_percent) + min(steps, 2)]
            percents[rule.source] = nearer if abs(steps) >= 2 else rule.pass_percent
        if any(percents[rule.source] != rule.pass_percent for rule in throttles):
            self._versions = (-1, -1)
        self._percents = percents
