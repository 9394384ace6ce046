"""What nginx is asked to enforce, and when. Reloads close connections, so they are paced."""

from botguard.engine.observe.counts import Counts
from botguard.engine.policy.exemptions import Exemptions
from botguard.engine.policy.rates import pass_percent
from botguard.engine.rules.compile import compile_rules
from botguard.engine.rules.live import InNginx
from botguard.model.effects import Enforce
from botguard.model.events import Applied
from botguard.model.rules import PASS_PERCENTS, Decision, Rule, RuleSet
from botguard.model.sources import Source
from botguard.model.text import MINUTE

_PACE = MINUTE
_PROMPT_RELOADS = 5  # that may be saved up, at one a minute, for sources' first rules
_PROMPT_GAP = 2
_DEMAND_MINUTES = 5
_NEW_RANGES_AFTER = 15 * MINUTE


class ReloadPacer:
    def __init__(self, counts: Counts, nginx: InNginx) -> None:
        self._counts, self._nginx = counts, nginx
        self._urgent = False
        self._sent: RuleSet | None = None
        self._sent_rules: list[Decision] = []
        self._sent_at = 0.0
        self._unanswered_since: float | None = None
        self._sent_for: object = None  # the watchlist and the addresses that were last looked at
        self._ranges_version = 0
        self._saved_up = float(_PROMPT_RELOADS)  # as of `_sent_at`
        self._actions: set[tuple[Source, str, int]] = set()  # as sent
        self._percents: dict[Source, int] = {}

    def skip_pacing(self) -> None:
        """Send the next change at once, whatever it comes from."""
        self._urgent, self._sent_for = True, None

    def is_due(self, now: float) -> bool:
        counts, sent = self._counts, self._sent
        new_ranges = counts.verification.version != self._ranges_version
        if (counts.watchlist, counts.addresses.version) == self._sent_for:
            return new_ranges and now >= self._sent_at + _NEW_RANGES_AFTER
        if sent is None or self._urgent or not 0 <= now - self._sent_at < _PACE:
            return True
        if (now - self._sent_at >= _PROMPT_GAP or not sent.rules) and self._saved(now) >= 1:
            in_force = counts.watchlist.in_force
            if not self._actions.issuperset(map(_what_cannot_wait, in_force.values())):
                return True
        return not counts.watchlist.automatic and any(rule.automatic for rule in sent.rules)

    def _saved(self, now: float) -> float:
        return min(_PROMPT_RELOADS, self._saved_up + max(0, now - self._sent_at) / _PACE)

    def send(self, exemptions: Exemptions, now: float) -> list[Enforce]:
        counts = self._counts
        self._sent_for, self._urgent = (counts.watchlist, counts.addresses.version), False
        self._ranges_version = counts.verification.version
        in_force = counts.watchlist.in_force
        ready = [in_force[s] for s in sorted(in_force) if not exemptions.lacks_networks(s)]
        rule_set = compile_rules(ready, exemptions, self._percents)
        self._actions = set(map(_what_cannot_wait, in_force.values()))
        if rule_set == self._sent:
            return []
        self._saved_up = max(0, self._saved(now) - 1)
        self._sent, self._sent_at = rule_set, now
        self._unanswered_since = self._unanswered_since or now
        self._sent_rules = ready
        return [Enforce(rule_set, in_force)]

    def applied(self, result: Applied, now: float) -> None:
        self._unanswered_since = None
        self._nginx.update(self._sent_rules, result, now)

    def unanswered_for(self, now: float) -> float | None:
        """None if nginx has answered for all that it was sent."""
        return None if self._unanswered_since is None else abs(now - self._unanswered_since)

    def on_minute(self, now: float) -> None:
        if self._nginx.shedding and self._sent:
            throttles = [rule for rule in self._sent.rules if rule.action == "throttle"]
            self._adjust_shed_percents(throttles, int(now // MINUTE))

    def _adjust_shed_percents(self, throttles: list[Rule], end: int) -> None:
        """Where nginx can only shed a share of requests, keep that share in step with demand."""
        demands: dict[Source | str, float] = {}
        for rule in throttles:
            if account := self._counts.ledger.of(rule.subject):
                usage, bucket = account.usage(end, _DEMAND_MINUTES), rule.bucket or rule.source
                asked = (usage.pages if rule.pages_only else usage.requests) / _DEMAND_MINUTES
                demands[bucket] = demands.get(bucket, 0) + asked
        percents = {}
        for rule in throttles:
            demand = demands.get(rule.bucket or rule.source, 0)
            wanted = pass_percent(rule.per_minute, demand) if demand else rule.pass_percent
            steps = PASS_PERCENTS.index(wanted) - PASS_PERCENTS.index(rule.pass_percent)
            # Shares open up together and seldom: a pause in a flood is not its end.
            moves = steps <= -2 or (steps >= 2 and end % _DEMAND_MINUTES == 0)
            percents[rule.subject] = wanted if moves else rule.pass_percent
        if any(percents[rule.subject] != rule.pass_percent for rule in throttles):
            self._sent_for = None
        self._percents = percents


def _what_cannot_wait(rule: Decision) -> tuple[Source, str, int]:
    """A new rate can wait for the next reload, unless the site is overloaded."""
    return rule.source, rule.action, rule.per_minute if rule.cause == "overload" else 0
