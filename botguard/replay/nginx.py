"""nginx, modelled: what the rules in force would have done to each request."""

from collections.abc import Hashable

from botguard.engine.matching import Matcher
from botguard.model.bots import Directory
from botguard.model.requests import BACKEND, REFUSALS, RULED, Request
from botguard.model.rules import Rule, RuleSet, burst_for
from botguard.model.targets import costs_cpu
from botguard.replay.visitors import Visitors
from botguard.settings.schema import Settings

_FORBIDDEN, _TOO_MANY = (403, 20), (429, 20)  # a status and a size


class SimulatedNginx:
    def __init__(
        self, settings: Settings, directory: Directory, visitors: Visitors | None = None
    ) -> None:
        self.pages_saved = 0
        self._clients = settings.clients
        self._directory = directory
        self._targets = settings.pages.targets()
        self._visitors = visitors or Visitors(self._targets)
        self._matcher: Matcher | None = None
        self._buckets: dict[Hashable, tuple[float, float]] = {}  # the excess, and when

    def load(self, rules: RuleSet) -> None:
        self._matcher = Matcher(rules, self._clients, self._targets, self._directory)
        if not rules.rules:
            self._matcher = None
            self._buckets.clear()

    def refusals(self, requests: list[Request]) -> list[tuple[int, Rule]]:
        """Which of these are refused, by what. Each is replaced by what nginx would have logged."""
        matcher, found = self._matcher, []
        if matcher is None:
            return []
        for index, request in enumerate(requests):
            rule = matcher.match(request)
            if (matcher.challenging and self._lets_in(matcher, rule, request)) or rule is None:
                continue
            if rule.action == "throttle" and self._admits(matcher, rule, request):
                continue
            found.append((index, rule))
            kind = self._targets.cache.get(request.target) or self._targets.kind(request.target)
            if costs_cpu(kind, request.marks) and request.status not in REFUSALS:
                self.pages_saved += 1
            answer = _FORBIDDEN if rule.action == "block" else _TOO_MANY
            marks = (request.marks & ~BACKEND | RULED,)
            requests[index] = tuple.__new__(Request, request[:4] + answer + request[6:-1] + marks)
        return found

    def _lets_in(self, matcher: Matcher, rule: Rule | None, request: Request) -> bool:
        challenged = rule is not None and rule.action == "challenge"
        return self._visitors.passes(request, matcher.client_address(request), challenged)

    def _admits(self, matcher: Matcher, rule: Rule, request: Request) -> bool:
        """limit_req's leaky bucket, with nodelay."""
        outsider = bool(rule.genuine) and not matcher.is_genuine(
            rule, matcher.client_address(request)
        )
        signed_in = rule.second_bucket and request.user != ""
        crawler = rule.source.kind == "category" and self._directory.classify(request.agent)
        key = (rule.bucket or rule.source, outsider, signed_in, crawler, rule.per_minute)
        excess, then = self._buckets.get(key) or (-1, request.time)
        excess += 1 - (request.time - then) * rule.per_minute / 60 if request.time > then else 1
        if excess > 2 and excess > burst_for(rule.per_minute):
            return False
        self._buckets[key] = (max(excess, 0), max(then, request.time))
        return True
