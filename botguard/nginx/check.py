"""Which rules may reach nginx. Root runs this on whatever the unprivileged daemon sent."""

from dataclasses import replace
from itertools import chain

from botguard.model.addresses import NetworkSet
from botguard.model.bots import SEARCH_HOMES, Directory
from botguard.model.cdns import CDN_RANGES
from botguard.model.owners import CARRIERS
from botguard.model.rules import (
    MAX_NETWORKS,
    MAX_OWNER_NETWORKS,
    MAX_PATH_RULES,
    MAX_PER_MINUTE,
    MAX_RULES,
    MAX_SITES,
    PASS_PERCENTS,
    Rule,
    RuleSet,
)
from botguard.model.sources import check_network, is_site_name
from botguard.model.text import DAY, printable
from botguard.nginx.syntax import cidr
from botguard.settings.schema import Settings

_WIDEST_AUTOMATIC = {4: 24, 6: 48}
MAX_GENUINE = 10_000  # networks, in all the different lists of crawlers' own
_CDNS = NetworkSet(chain.from_iterable(CDN_RANGES.values()))


def screen(
    rule_set: RuleSet, settings: Settings, directory: Directory, now: float
) -> tuple[RuleSet, list[str]]:
    """The sound rules that have not expired, and what is wrong with each unsound one."""
    try:
        if len(rule_set.rules) > MAX_RULES:
            raise ValueError(f"there are more than {MAX_RULES}")
        for networks in (rule_set.allowed, rule_set.own, rule_set.proxies):
            _check_networks(networks)
    except ValueError as error:
        # Without knowing whom to spare, no rule is safe.
        return RuleSet(), [f"every rule: {error}"]
    latest_expiry = now + 8 * settings.rules.duration + DAY
    sound, faults = [], []
    paths = networks_of_owners = 0
    genuine: set[tuple[str, ...]] = set()
    left_out: set[str] = set()
    for rule in sorted(rule_set.rules, key=lambda rule: rule.automatic):
        if rule.expires is not None and rule.expires <= now:
            continue
        try:
            if sum(map(len, genuine | {rule.genuine})) > MAX_GENUINE:
                raise ValueError(f"the crawlers have more than {MAX_GENUINE} networks in all")
            if len(left_out.union(rule.not_at)) > MAX_SITES:
                raise ValueError(f"the rules leave out more than {MAX_SITES} sites in all")
            if rule.genuine not in genuine:
                _check_networks(rule.genuine)
            _check_action(rule)
            _check_source(rule, directory)
            if rule.automatic:
                _check_automatic(rule, directory, latest_expiry)
            if rule.source.pattern and paths == MAX_PATH_RULES:
                raise ValueError(f"there are more than {MAX_PATH_RULES} rules with a path")
            if networks_of_owners + len(rule.networks) > MAX_OWNER_NETWORKS:
                raise ValueError(f"the owners have more than {MAX_OWNER_NETWORKS} networks in all")
            _check_networks(rule.networks, MAX_OWNER_NETWORKS)
            paths += bool(rule.source.pattern)
            networks_of_owners += len(rule.networks)
            genuine.add(rule.genuine)
            left_out.update(rule.not_at)
            sound.append(rule)
        except ValueError as error:
            faults.append(fault(rule, str(error)))
    return replace(rule_set, rules=tuple(sound)), faults


def fault(rule: Rule, why: str) -> str:
    return (
        f"{rule.action} {rule.source.kind} {printable(rule.source.key, 80)}: {printable(why, 200)}"
    )


def _check_networks(networks: tuple[str, ...], most: int = MAX_NETWORKS) -> None:
    if len(networks) > most:
        raise ValueError(f"a list has more than {most} networks")
    for network in networks:
        check_network(network)


def _check_action(rule: Rule) -> None:
    if rule.has_rate and not 1 <= rule.per_minute <= MAX_PER_MINUTE:
        raise ValueError(f"its rate is not between 1 and {MAX_PER_MINUTE} a minute")
    if rule.action == "throttle" and rule.pass_percent not in PASS_PERCENTS:
        raise ValueError("its share is not one of the steps")
    if not 0 <= rule.pace <= (MAX_PER_MINUTE if rule.gates else 0):
        raise ValueError(f"only a gate or a queue has a pace, of up to {MAX_PER_MINUTE} a minute")


def _check_source(rule: Rule, directory: Directory) -> None:
    kind, key = rule.source.kind, rule.source.key
    rule.source.check()
    rule.subject.check()
    if len(rule.not_at) > MAX_SITES or not all(map(is_site_name, rule.not_at)):
        raise ValueError("the sites that it leaves out are not server names")
    if rule.source.matched_by == "name" and not ((bot := directory.find(key)) and bot.pattern):
        raise ValueError("no crawler of that name is in the tables or the configuration")
    if kind == "owner" and not rule.networks:
        raise ValueError("none of its networks is known")
    if kind == "impostor" and not rule.genuine:
        raise ValueError("without the crawler's own networks it would meet the crawler too")


def _check_automatic(rule: Rule, directory: Directory, latest_expiry: float) -> None:
    kind, key = rule.source.kind, rule.source.key
    if rule.expires is None or not rule.expires <= latest_expiry:
        raise ValueError("an automatic rule may not last that long")
    if kind == "list":
        raise ValueError("an automatic rule may not name a list")
    if rule.source.trait == "no-headers" and rule.action == "block":
        raise ValueError("missing headers are never blocked automatically")
    if rule.source.trait == "no-pass" and rule.action == "block":
        raise ValueError("a missing pass is never blocked automatically")
    if rule.source.matched_by == "address":
        network = cidr(key)
        if network.prefixlen < _WIDEST_AUTOMATIC[network.version]:
            raise ValueError("an automatic rule may not be wider than a /24 or a /48")
        if _CDNS.overlaps(str(network)):
            raise ValueError("an automatic rule may not name a CDN")
        if rule.action == "block" and SEARCH_HOMES.overlaps(str(network)):
            raise ValueError("a search engine is never blocked automatically")
    elif kind == "owner" and int(key.removeprefix("AS")) in CARRIERS:
        raise ValueError("an automatic rule may not name a carrier of other people's traffic")
    elif rule.action == "block":
        if kind in ("owner", "category", "swarm"):
            raise ValueError("an owner, a category or a path is never blocked automatically")
        # Nor are its impostors: root cannot tell whether the list of its networks is whole.
        bot = directory.classify(key) if kind == "agent" else directory.find(key)
        if bot and bot.never_blocked:
            raise ValueError("a search engine is never blocked automatically")
