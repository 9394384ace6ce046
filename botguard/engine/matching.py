"""Which rule a request meets: the choice that the generated nginx config makes, in Python."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Protocol

from botguard.model.addresses import LOCAL, AddressClass, NetworkSet, number_of, real_address
from botguard.model.bots import Bot, Directory
from botguard.model.patterns import (
    HEALTH_CHECKS,
    MAX_AGENT_BYTES,
    any_of,
    is_challengeable,
    pattern_steps,
)
from botguard.model.requests import HAS_PASS, Request
from botguard.model.rules import Rule, RuleSet
from botguard.model.sources import MatchedBy, Source
from botguard.model.targets import ASSET, EXEMPT, Targets
from botguard.settings.policy import Clients

_CACHED = 2048
_LOCAL, _IS_CHECK = NetworkSet(LOCAL), re.compile(HEALTH_CHECKS, re.IGNORECASE).match

_Ranked = tuple[int, Rule]


class _NetworkIndex:
    def __init__(self, ruled: Sequence[tuple[Sequence[str], _Ranked]]) -> None:
        self._each = [(NetworkSet(networks), ranked) for networks, ranked in ruled]
        self._all = NetworkSet(network for networks, _ in ruled for network in networks)

    def find(self, address: str) -> list[_Ranked]:
        number = number_of(address)
        if number is None or not self._all.meets(number, number):
            return []
        return [ranked for networks, ranked in self._each if networks.meets(number, number)]


class Matcher:
    def __init__(
        self, rule_set: RuleSet, clients: Clients, targets: Targets, directory: Directory
    ) -> None:
        by: dict[MatchedBy, list[_Ranked]] = defaultdict(list)
        for ranked in enumerate(sorted(rule_set.rules, key=lambda rule: rule.precedence)):
            by[ranked[1].source.matched_by].append(ranked)
        self._targets = targets
        self._trusted = NetworkSet(clients.trusted_proxies)
        self._genuine = {
            (rule.source, rule.cause): NetworkSet(rule.genuine) for rule in rule_set.rules
        }
        self._by_path = by["path"]
        classes = rule_set.address_classes(clients.allow, clients.trusted_proxies)
        self._any_path = re.compile(
            any_of(steps for _, r in by["path"] for steps in pattern_steps(r.source.key))
        ).match
        indexes = [
            _NetworkIndex([([r[1].source.key], r) for r in by["address"]]),
            _NetworkIndex([(r[1].networks, r) for r in by["owner"]]),
        ]
        agents: dict[str, list[_Ranked]] = defaultdict(list)
        for ranked in by["agent"]:
            agents[ranked[1].source.key].append(ranked)
        named: dict[Bot | None, list[_Ranked]] = defaultdict(list)
        for ranked in by["name"]:
            named[directory.find(ranked[1].source.key)].append(ranked)

        @lru_cache(_CACHED)
        def by_address(address: str) -> tuple[AddressClass, list[_Ranked]]:
            return classes.of(address), [r for index in indexes for r in index.find(address)]

        @lru_cache(_CACHED)
        def by_agent(agent: str) -> tuple[bool, bool, list[_Ranked]]:
            """Whether it is a spared crawler's, whether the gate knows its name, and its rules."""
            bot = directory.classify(agent)
            name, category = (bot.name, bot.category) if bot and bot.pattern else ("", "")
            is_named = bool(bot and name and not bot.headless)
            return (
                name in rule_set.spared_crawlers,
                is_named,
                [
                    *agents.get(agent, ()),
                    *(named.get(bot, ()) if name else ()),
                    *(
                        r
                        for r in by["category"]
                        if r[1].source.key == category and name not in r[1].excepted
                    ),
                ],
            )

        self._by_address, self._by_agent = by_address, by_agent
        self._has_networks = bool(by["address"] or by["owner"])

    def client_address(self, request: Request) -> str:
        if request.forwarded and self._trusted:
            return real_address(request.address, request.forwarded, self._trusted)
        return request.address

    def is_genuine(self, rule: Rule, address: str) -> bool:
        return bool(rule.genuine) and address in self._genuine[rule.source, rule.cause]

    def _is_check(self, request: Request) -> bool:
        """A balancer's own health check. Whatever it passes on has a forwarded address."""
        from_it = request.address in self._trusted and request.address in _LOCAL
        return from_it and not request.forwarded and bool(_IS_CHECK(request.agent))

    def match(self, request: Request) -> Rule | None:
        spared_name, is_named, found = self._by_agent(request.agent[: MAX_AGENT_BYTES + 1])
        if self._by_path and self._any_path(request.target):
            found = found + [r for r in self._by_path if r[1].source.narrows_to(request)]
        if not found and not self._has_networks:
            return None
        address = self.client_address(request) if request.forwarded else request.address
        address_class, on_address = self._by_address(address)
        if on_address:
            found = found + on_address
        if not found or address_class == "allowed":
            return None
        kind = self._targets.cache.get(request.target) or self._targets.kind(request.target)
        if kind == EXEMPT:
            return None
        may_be_spared = spared_name or address_class != "public"
        for _, rule in sorted(found) if len(found) > 1 else found:
            source = rule.source
            is_narrowed = source.trait or source.site or source.path
            if (
                (kind == ASSET and rule.action == "throttle" and rule.pages_only)
                or (kind == ASSET and rule.action == "queue")
                or (may_be_spared and _is_spared(rule, address_class, spared_name))
                or (address_class == "proxy" and rule.automatic and self._is_check(request))
                or request.host in rule.not_at
                or (source.kind == "impostor" and self.is_genuine(rule, address))
                or (is_narrowed and source.kind != "swarm" and not source.narrows_to(request))
            ):
                continue
            paced = rule.pace and request.marks & HAS_PASS and kind != ASSET
            if rule.gates and not (paced or (is_challengeable(request) and not is_named)):
                return None
            return None if rule.action == "allow" else rule
        return None


class Matchers(Protocol):
    """What the rules stage lends to those before it."""

    targets: Targets

    def in_force(self) -> Matcher: ...
    def of_sources(self, sources: Iterable[Source]) -> Matcher: ...
    def left_alone(self) -> Matcher | None: ...


def _is_spared(rule: Rule, address_class: AddressClass, spared_name: bool) -> bool:
    if address_class != "public" and rule.spares_proxies:
        return True
    named = spared_name and rule.source.matched_by in ("owner", "path")
    return rule.automatic and (named or address_class == "local")
