"""nginx, modelled: what the rules in force would have done to each request."""

from collections.abc import Hashable
from typing import Literal

from botguard.engine.matching import Matcher
from botguard.model.bots import Directory
from botguard.model.patterns import is_challengeable
from botguard.model.requests import HAS_PASS, Request
from botguard.model.rules import PACE_BURST, Action, Rule, RuleSet, burst_for
from botguard.model.targets import ASSET
from botguard.settings.schema import Settings

Stop = Action | Literal["pace"]
_Limit = tuple[Hashable, float, int]  # a bucket, its rate a minute, and its burst
_MAX_BUCKETS = 50_000


class SimulatedNginx:
    def __init__(self, settings: Settings, directory: Directory) -> None:
        self.matcher: Matcher | None = None  # None while there are no rules
        self.meets_overload = False
        self._clients = settings.clients
        self._directory = directory
        self._targets = settings.pages.targets()
        self._rooms: dict[str, int] = {}  # the rate of each site's waiting room
        self._buckets: dict[Hashable, tuple[float, float]] = {}  # the excess, and when

    def load(self, rules: RuleSet) -> None:
        self.matcher = Matcher(rules, self._clients, self._targets, self._directory)
        self.meets_overload = any(rule.cause == "overload" for rule in rules.rules)
        queues = (rule for rule in rules.rules if rule.action == "queue")
        slowest_last = sorted(queues, key=lambda rule: -rule.per_minute)
        self._rooms = {rule.source.site: rule.per_minute for rule in slowest_last}
        if not rules.rules:
            self.matcher = None
            self._buckets.clear()

    def stops(
        self, request: Request, holder: Hashable = None, has_turn: bool = False
    ) -> tuple[Rule, Stop] | None:
        """What keeps it from the site, if anything. `holder` tells one pass from another."""
        matcher = self.matcher
        if matcher is None or (rule := matcher.match(request)) is None:
            return None
        if rule.action == "throttle":
            limit = (self._bucket(matcher, rule, request), rule.per_minute)
            if self._admits(request.time, (*limit, burst_for(rule.per_minute))):
                return None
        if not rule.gates:
            return rule, rule.action
        if (self._targets.cache.get(request.target) or self._targets.kind(request.target)) == ASSET:
            return None
        is_in = has_turn if rule.action == "queue" else request.marks & HAS_PASS
        if not is_in and is_challengeable(request):
            return rule, rule.action
        burst = PACE_BURST if rule.pace >= PACE_BURST else burst_for(rule.pace)
        if rule.pace and not self._admits(request.time, ((holder, rule.pace), rule.pace, burst)):
            return rule, "pace"
        return None

    def gives_turn(self, now: float, site: str, since: float) -> bool:
        """To a visitor who has waited since then."""
        room = site if site in self._rooms else ""
        if not (rate := self._rooms.get(room)):
            return True
        limits: list[_Limit] = [((room, "all"), rate, burst_for(rate))]
        if now // 10 - since // 10 < 2:
            limits.append(((room, "new"), rate / 2, burst_for(rate // 2)))
        return self._admits(now, *limits)

    def _bucket(self, matcher: Matcher, rule: Rule, request: Request) -> Hashable:
        outsider = bool(rule.genuine) and not matcher.is_genuine(
            rule, matcher.client_address(request)
        )
        signed_in = rule.second_bucket and request.user != ""
        crawler = rule.source.kind == "category" and self._directory.classify(request.agent)
        return rule.bucket or rule.source, outsider, signed_in, crawler, rule.per_minute

    def _admits(self, now: float, *limits: _Limit) -> bool:
        """limit_req's leaky buckets, with nodelay. A request that one refuses counts in none."""
        filled = {}
        for key, per_minute, burst in limits:
            excess, then = self._buckets.get(key) or (-1, now)
            excess += 1 - (now - then) * per_minute / 60 if now > then else 1
            if excess > burst:
                return False
            filled[key] = (max(excess, 0), max(then, now))
        if len(self._buckets) > _MAX_BUCKETS:
            by_age = sorted(self._buckets.items(), key=lambda item: item[1][1])
            self._buckets = dict(by_age[_MAX_BUCKETS // 2 :])
        self._buckets.update(filled)
        return True
