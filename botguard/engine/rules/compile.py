"""From decisions to the rules that nginx and the Python matcher take."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain

from botguard.engine.policy.exemptions import Exemptions
from botguard.model.cdns import CDN_RANGES
from botguard.model.rules import Decision, Rule, RuleSet
from botguard.model.sources import Source


def compile_rules(
    decisions: Iterable[Decision], facts: Exemptions, percents: Mapping[Source, int] = {}
) -> RuleSet:
    """Changes nothing. `percents` has the shares to let through, where they were measured since."""
    compiled = (_rule(d, facts, percents.get(d.source, d.pass_percent)) for d in decisions)
    return _with_lists(tuple(filter(None, compiled)), facts)


def rules_meeting(sources: Iterable[Source], facts: Exemptions) -> RuleSet:
    """Rules that meet every request of these sources, at any site."""
    rules = (Rule(source, "block", "manual", None) for source in sources)
    return _with_lists(tuple(_with_members(rule, facts) for rule in rules), facts)


def _rule(decision: Decision, facts: Exemptions, pass_percent: int) -> Rule | None:
    source = decision.source
    if _is_in_a_list(decision):
        return None
    if source.kind == "impostor" and not facts.counts.verification.genuine(source.key):
        # Nowhere is known to be genuine, so a rule on the impostors is one on the name.
        source = source._replace(kind="crawler")
        if source in facts.counts.watchlist.in_force or facts.reason(source, decision.action):
            return None
    not_at = _not_at(source, decision, facts)
    source = source._replace(site=decision.on_site or source.site)
    throttled_flood = decision.flood and decision.action == "throttle"
    rule = Rule(
        source,
        decision.action,
        decision.cause,
        decision.expires,
        decision.per_minute,
        decision.pages_only,
        pass_percent,
        decision.bucket,
        decision.pace,
        second_bucket=throttled_flood and source.matched_by != "address",
        not_at=not_at,
        decided_for=None if source == decision.source else decision.source,
    )
    return _with_members(rule, facts)


def _is_in_a_list(decision: Decision) -> bool:
    """An allowed address is in one. An allowed name must not lead past a blocked address."""
    source = decision.source
    listed = source.matched_by in ("address", "name", "category") or source.kind == "list"
    return decision.action == "allow" and listed and source == source.whole


def _not_at(source: Source, decision: Decision, facts: Exemptions) -> tuple[str, ...]:
    """The unguarded sites, and those whose own treatment wins over the rule."""
    own = {} if decision.by_hand or source.site else facts.actions.sites
    if source.kind == "category":
        treated = {name for name, treatment in own.items() if treatment.changes(source.key)}
    else:
        directory = facts.directory
        find = {"crawler": directory.find, "agent": directory.classify}.get(source.kind)
        treated = {name for name, each in own.items() if find and each.of(find(source.key))}
    return tuple(sorted(treated | facts.actions.unguarded))


def _with_members(rule: Rule, facts: Exemptions) -> Rule:
    """With the networks or the names that say who belongs to its source."""
    kind, key, site = rule.source[:3]
    if kind == "impostor" or (kind == "crawler" and rule.action == "throttle"):
        return replace(rule, genuine=facts.counts.verification.genuine(key))
    if kind == "owner":
        return replace(rule, networks=facts.counts.owners.networks(int(key[2:])))
    if kind == "list":
        return replace(rule, networks=facts.actions.lists.get(key, ()))
    if kind == "category":  # the operator's word on one crawler beats that on its category
        own = facts.actions.sites.get(site)
        names = {*_named_by_hand(facts), *(own.by_name if own else ())}
        names.update(() if own and key in own.by_category else facts.actions.by_name)
        bots = map(facts.directory.find, sorted(names))
        return replace(rule, excepted=tuple(b.name for b in bots if b and b.category == key))
    return rule


def _with_lists(rules: tuple[Rule, ...], facts: Exemptions) -> RuleSet:
    spared = set()
    if any(rule.automatic and rule.source.matched_by in ("owner", "path") for rule in rules):
        spared = {bot.name for bot in facts.directory.major if bot.protected}
        spared |= facts.actions.allowed | _named_by_hand(facts, "allow")
    known = facts.counts.addresses
    proxies = known.proxies
    if any(rule.source.kind == "list" for rule in rules):  # nobody has checked it for a CDN
        proxies += tuple(chain.from_iterable(CDN_RANGES.values()))
    return RuleSet(rules, known.allowed_by_command, known.own, proxies, tuple(sorted(spared)))


def _named_by_hand(facts: Exemptions, action: str = "") -> set[str]:
    """The crawlers that the operator has given a rule of their own."""
    manual = facts.counts.watchlist.by_hand.values()
    whole = (each for each in manual if each.source == Source("crawler", each.source.key))
    return {each.source.key for each in whole if action in ("", each.action)}
