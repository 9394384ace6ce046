"""The operator's commands: checked, and turned into proposals."""

from collections.abc import Iterator
from ipaddress import ip_network

from botguard.engine.observe.ledger import counted_as
from botguard.engine.policy.configured import default_rate
from botguard.engine.policy.rates import pass_percent
from botguard.engine.policy.view import End, Hold, Make, Proposal, View
from botguard.engine.tuning import ASKS_FOR_FORCE, RELEASE_HOLDS_SECONDS
from botguard.model.bots import SEARCH_HOMES
from botguard.model.cdns import HIDDEN_AGENT
from botguard.model.errors import BotguardError
from botguard.model.events import Command
from botguard.model.naming import source_named
from botguard.model.owners import CARRIERS
from botguard.model.paths import narrowness
from botguard.model.rule_text import action_word, rule_phrase
from botguard.model.rules import (
    ACTIONS,
    MAX_BY_OPERATOR,
    MAX_OWNER_NETWORKS,
    MAX_PATH_RULES,
    MAX_PER_MINUTE,
    Action,
    Decision,
)
from botguard.model.sources import Source
from botguard.model.text import did_you_mean, duration, percent, plural, printable

_LISTED = 20
_WIDEST = {4: 16, 6: 32}  # prefixes that need no --force

Outcome = tuple[list[Proposal], str]  # and the reply


def judge_command(command: Command, view: View) -> Outcome:
    """BotguardError if it is refused."""
    match command.verb:
        case "release-all":
            return _release_all(command, view)
        case "release":
            return _release(command, view)
        case verb if verb in ACTIONS:
            return _make(verb, command, view)
    raise BotguardError(f"{command.verb} is no command on rules")


def find_source(target: str, view: View, site: str = "", path: str = "") -> Source:
    """By a rule's handle, or else as `source_named` reads it."""
    target = target.strip()
    for source in () if site or path else view.rules.in_force:
        if source.id == target or (not source.pattern and source.id.lower() == target.lower()):
            return source
    return source_named(target, view.exemptions.directory, site, path, _agents_seen(view))


def _agents_seen(view: View) -> Iterator[str]:
    counts = view.counts
    yield from (s.key for s in (*view.rules.in_force, *counts.ledger.accounts) if s.kind == "agent")
    for sample in (counts.sample.pages, counts.sample.bytes):
        yield from (row.request.agent for row in sample.since(0))


def usual_share(source: Source, view: View) -> tuple[str, bool]:
    """How much of the usual traffic a rule on it would meet, in words; and whether that is much."""
    usual, known = view.found.usual, view.counts.usual.known
    share = usual.of([source])
    if not (known or usual.people_seen):
        everywhere = source.kind == "swarm" and not narrowness(source.key)[0]
        return "an unknown share of the usual traffic, which is not learned yet", everywhere
    words = f"{percent(share.traffic)} of the {'usual traffic' if known else 'visitors so far'}"
    return words, share.people > ASKS_FOR_FORCE


def _make(action: Action, command: Command, view: View) -> Outcome:
    source = find_source(command.target, view, command.site, command.path)
    manual, now, (share, large) = view.rules["manual"], view.now, usual_share(source, view)
    if source.site in view.exemptions.actions.unguarded:
        raise BotguardError(f"No rule meets {source.site}, as its guard is false in the settings.")
    if source.kind == "list":
        raise BotguardError("Only a [[rule]] in the settings can name a file of addresses.")
    if source.kind == "owner":
        _check_owner(source, view)
    if source not in manual and len(manual) >= MAX_BY_OPERATOR:
        raise BotguardError(f"There are {MAX_BY_OPERATOR} manual rules already: release some.")
    if sum(bool(other.pattern) for other in {source, *view.rules.by_hand}) > MAX_PATH_RULES // 2:
        raise BotguardError(
            f"{MAX_PATH_RULES // 2} of your rules have a path already: release some."
        )
    if action not in ("allow", "queue"):  # a queue turns nobody away
        danger = _danger(source, action, view) or (large and f"is {share}")
        if danger and not command.force:
            raise BotguardError(f"{source.label()} {danger}. Add --force if you mean it.")
    rate = command.per_minute or default_rate(action, view)
    if not 1 <= rate <= MAX_PER_MINUTE:
        raise BotguardError(f"A rate must be from 1 to {MAX_PER_MINUTE:,} a minute.")
    account = view.counts.ledger.of(source)
    demand = account.usage(view.end + 1, 5).pages / 5 if account else 0
    rule = Decision(
        source,
        action,
        "manual",
        printable(command.note, 200) or "by command",
        created=now,
        expires=now + command.seconds if command.seconds else None,
        per_minute=rate if ACTIONS[action].has_rate else 0,
        pass_percent=pass_percent(rate, max(demand, 10 * rate)),
    )
    if view.settings.mode == "observe" and action != "allow":
        text = f'{source.label()} {rule_phrase(rule, now, False)}, but mode is "observe".'
    else:
        text = f"{source.label()} is {rule_phrase(rule, now)}."
    text += f" The rule meets {share}."
    if source.site and (seen := view.counts.ledger.sites) and source.site not in seen:
        text += f" No request for {source.site} has been seen.{did_you_mean(source.site, seen)}"
    if rule.gates:
        text += f" Only browsers' page loads are {ACTIONS[action].done}."
    return [Make(rule)], text


def _check_owner(source: Source, view: View) -> None:
    owners = view.counts.owners
    if not owners:
        raise BotguardError(
            "There is no table of network owners. The daemon fetches one while verify.enabled is "
            "true; or name one in owners.file."
        )
    if not owners.networks(int(source.key[2:])):
        raise BotguardError(f"The table of network owners has no addresses for {source.key}.")
    if view.exemptions.has_too_many_networks(source):
        raise BotguardError(f"Rules on owners may hold {MAX_OWNER_NETWORKS:,} networks in all.")


def _danger(source: Source, action: Action, view: View) -> str | None:
    if source.matched_by == "address":
        return _danger_at(source, view)
    if source.whole == Source("agent", HIDDEN_AGENT):
        return "is what CloudFront sends for every client, so the rule would hit them all"
    named = view.exemptions.directory.find(source.key) if source.kind == "crawler" else None
    if named and named.category == "search":
        return "is a search engine, and may drop this site from its results"
    if named and named.protected and action == "throttle":
        return "belongs to a search engine, which then crawls the whole site more slowly"
    if source.kind == "owner" and int(source.key[2:]) in CARRIERS:
        return "carries other people's traffic"
    bot = view.exemptions.directory.classify(source.key) if source.kind == "agent" else None
    if source == Source("category", "search") or (bot and bot.category == "search"):
        return "is a search engine's, which may drop this site from its results"
    return None


def _danger_at(source: Source, view: View) -> str | None:
    counts, key, network = view.counts, source.key, ip_network(source.key)
    classes = counts.addresses.classes.networks
    if source not in view.rules["manual"] and counts.addresses.allows_all(key):
        raise BotguardError(f"{key} is on the allowlist, which no rule can override.")
    if network.prefixlen < _WIDEST[network.version]:
        return f"holds {network.num_addresses:,} addresses"
    if classes["proxy"].overlaps(key):
        return "is a proxy or a CDN, so the rule would hit everyone behind it"
    if classes["local"].overlaps(key):
        return "is loopback, private or this host's own"
    if SEARCH_HOMES.overlaps(key):
        return "is used by a search engine"
    claimed = {account.parent for account in counts.ledger.clients_in(key) if account.parent}
    verified = {Source("crawler", name) for name in counts.verification.crawlers_in(key)}
    for crawler in filter(view.exemptions.is_search, sorted(claimed | verified)):
        return f"is used by {crawler.key}, a search engine"
    return None


def _release(command: Command, view: View) -> Outcome:
    source, in_force = (
        find_source(command.target, view, command.site, command.path),
        view.rules.in_force,
    )
    # A source that is named whole takes its narrowed rules with it.
    narrowed = [
        r for r in in_force.values() if source == r.source.whole != r.source and r.cause != "config"
    ]
    rule, name = in_force.get(source) or next(iter(narrowed), None), source.label()
    bot = view.exemptions.directory.find(source.key) if source.kind == "crawler" else None
    if rule is None and bot and (wider := in_force.get(Source("category", bot.category))):
        raise BotguardError(
            f"{name} meets the rule on {wider.source.key}. To except it: botguard allow"
        )
    if rule is None:
        raise BotguardError(f"{name} has no rule of its own. Try: botguard explain")
    if rule.cause == "config":
        raise BotguardError(
            f"The rule on {name} is {rule.reason}. "
            "Change it there, or override it with a command such as: botguard allow"
        )
    hold = duration(command.seconds or RELEASE_HOLDS_SECONDS)
    if rule.action == "allow":
        return _lift([rule], command, view), f"{name} is judged like any other again."
    text = f"{name} is released, and gets no automatic rule for {hold}."
    return _lift([rule, *narrowed], command, view), text


def _release_all(command: Command, view: View) -> Outcome:
    rules = [rule for rule in view.rules.in_force.values() if rule.action != "allow"]
    text = f"Released {plural(sum(rule.cause != 'config' for rule in rules), 'rule')}."
    if configured := [f"{r.source.id} ({action_word(r)})" for r in view.rules["config"].values()]:
        listed = ", ".join(configured[:_LISTED]) + (", and more" if configured[_LISTED:] else "")
        text += f" These stay, as the configuration sets them: {listed}."
    return _lift(rules, command, view), text


def _lift(in_force: list[Decision], command: Command, view: View) -> list[Proposal]:
    """End these and any weaker rules on their sources, and keep new ones off for a while."""
    sources = {rule.source for rule in in_force}
    sources |= {
        rule.source._replace(trait="no-pass") for rule in in_force if rule.action == "queue"
    }
    ended = (rule for rule in view.rules if rule.source in sources and rule.cause != "config")
    until = view.now + (command.seconds or RELEASE_HOLDS_SECONDS)
    holds = [Hold(counted_as(rule.source), until) for rule in in_force if rule.action != "allow"]
    return [*(End(rule, "it was released") for rule in ended), *holds]
