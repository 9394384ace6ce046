"""A rule set as the text of nginx's files.

A request is looked up by its address, agent, crawler, owner and path. Most are found nowhere and
meet nothing. Each find gives the outcome of its first rule that holds, and the strongest outcome
wins. `engine.matching` makes the same choice.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from botguard.model.addresses import NetworkSet
from botguard.model.bots import Bot, Directory
from botguard.model.errors import BotguardError
from botguard.model.patterns import exempt_regex
from botguard.model.rules import Rule, RuleSet
from botguard.model.sources import MatchedBy, fingerprint
from botguard.nginx.challenge import gate_maps, gate_sections, uses_passes
from botguard.nginx.conditions import FROM, Conditions, places, request_lines
from botguard.nginx.crawler_names import CRAWLER, crawler_maps, listed_crawlers
from botguard.nginx.layout import Layout
from botguard.nginx.own_log import FORMAT_LINE
from botguard.nginx.pages import page_sections
from botguard.nginx.rooms import Rooms
from botguard.nginx.second_hop import hop_map
from botguard.nginx.server import server_text
from botguard.nginx.shortlists import Entry, Shortlists, slot_map, slots_of
from botguard.nginx.site import server_map
from botguard.nginx.syntax import (
    Cidr,
    cidr,
    constant,
    enclosing,
    geo,
    in_order,
    regex_map,
    variables,
)
from botguard.nginx.throttles import Throttles
from botguard.settings.policy import Clients
from botguard.settings.schema import Settings

MAX_DENY_LINES = 30_000
_CROWDED = 110  # variables, past which nginx may warn at every test
_HEADING = "# Written by botguard, which overwrites any edit. See: botguard status"
_PLAIN = Layout()

_Ruled = Sequence[tuple[Rule, list[Entry]]]


class Texts(NamedTuple):
    rules: str
    server: str
    deny: str
    limits: str  # for blocks with a limit_req of the operator's
    log_format: str
    log: str  # for blocks with an access_log of the operator's


def render(
    rule_set: RuleSet,
    settings: Settings,
    directory: Directory,
    layout: Layout = _PLAIN,
    secret: str = "",
) -> Texts:
    """The rules must be sound: see `check.screen`. Reasons and times are left out of the text, so
    that renewing a rule costs no reload."""
    rules = sorted(rule_set.rules, key=lambda rule: rule.precedence)
    throttles, rooms = Throttles(rules, layout), Rooms(rules)

    sections = [_HEADING]
    if refuses := any(rule.action != "allow" for rule in rules):
        lookups = _Lookups(rules, rule_set, settings, directory, throttles)
        sections += lookups.sections
        sections += _decision(lookups.outcomes, rules, settings, throttles, layout)
    else:
        sections += (constant("$botguard_rule", ""), constant("$botguard_code", ""))
    sections += page_sections(settings.nginx, refuses, uses_passes(rules, settings.nginx))
    sections += gate_sections(rules, rooms, settings, secret)
    # Only the server include sets $botguard_met, so a server without it is left alone.
    sections.append(constant("$botguard_met", ""))
    sections += throttles.sections()
    senders = {str(number): servers for number, servers in enumerate(layout.headers.values())}
    sections.append(server_map("$botguard_sends", senders))
    sections += layout.log.sections(throttles.limiting)
    if layout.sets_hash_size and len(variables(" ".join(sections))) > _CROWDED:
        sections.append("variables_hash_max_size 4096;")
    return Texts(
        rules="\n\n".join(sections) + "\n",
        server=server_text(layout, throttles.limiting, rooms.limit_lines()),
        deny=_deny_text(rule_set, settings.clients),
        limits=f"{_HEADING}\n{throttles.limits_text()}",
        log_format=f"{_HEADING}\n{FORMAT_LINE}",
        log=f"{_HEADING}\n{layout.log.block_line}",
    )


class _Lookups:
    def __init__(
        self,
        rules: Sequence[Rule],
        rule_set: RuleSet,
        settings: Settings,
        directory: Directory,
        throttles: Throttles,
    ) -> None:
        self._directory, self._proxies = directory, settings.clients.trusted_proxies
        conditions = Conditions(rule_set, settings, throttles)
        by: dict[MatchedBy, list[tuple[Rule, list[Entry]]]] = defaultdict(list)
        for rule in rules:
            matched_by = rule.source.matched_by
            by["name" if matched_by == "category" else matched_by].append(
                (rule, conditions.entries(rule))
            )
        self.sections = list(conditions.sections())
        self.outcomes = ""  # in order of precedence
        if by["address"]:
            self._networks(by["address"], "$botguard_net", "$botguard_n")
        if by["agent"]:
            self._agents(by["agent"])
        spared = rule_set.spared_crawlers if CRAWLER in conditions.used else ()
        gates = any(rule.gates for rule in rules)
        if by["name"] or spared or gates:
            self._crawlers(by["name"], set(spared), " named" if gates else "")
        if by["owner"]:
            self._networks(by["owner"], "$botguard_owner", "$botguard_o")
        if by["path"]:
            self._paths(by["path"])

    def _add(self, shortlists: Shortlists) -> None:
        self.sections += shortlists.sections()
        self.outcomes += shortlists.outcome

    def _networks(self, ruled: _Ruled, label: str, outcome: str) -> None:
        shortlists = Shortlists(label, outcome, request_lines())
        pairs = (
            (cidr(network), index)
            for index, (rule, _) in enumerate(ruled)
            for network in (
                [rule.source.key] if rule.source.matched_by == "address" else rule.networks
            )
        )
        labels = {
            inner: shortlists.label(entry for index in found for entry in ruled[index][1])
            for inner, found in enclosing(pairs).items()
        }
        self.sections.append(geo(label, labels, self._proxies))
        self._add(shortlists)

    def _agents(self, ruled: _Ruled) -> None:
        shortlists = Shortlists("$botguard_ua", "$botguard_u", request_lines(agent=True))
        slots: dict[int, list[Entry]] = defaultdict(list)
        for rule, entries in ruled:
            for slot in slots_of(rule.source.key):
                slots[slot] += entries
        labels = {slot: shortlists.label(entries) for slot, entries in slots.items()}
        self.sections.append(slot_map("$botguard_ua", labels))
        self._add(shortlists)

    def _crawlers(self, ruled: _Ruled, spared: set[str], named_word: str) -> None:
        """`named_word` goes with each crawler that cannot pass the gate."""
        shortlists = Shortlists(CRAWLER, "$botguard_b", request_lines())
        named: dict[Bot | None, list[Entry]] = defaultdict(list)
        categories = [each for each in ruled if each[0].source.kind == "category"]
        for rule, entries in ruled:
            if rule.source.kind != "category":
                named[self._directory.find(rule.source.key)] += entries
        values: dict[Bot, str] = defaultdict(str)
        for bot in sorted(listed_crawlers(self._directory), key=lambda bot: bot.category):
            entries = named[bot] + [
                entry
                for rule, entries in categories
                if rule.source.key == bot.category and bot.name not in rule.excepted
                for entry in entries
            ]
            # The fingerprint names the crawler's own bucket under a category's throttle.
            label = f"{shortlists.label(entries)} -{fingerprint(bot.name):x}" if entries else ""
            values[bot] = f"{label} spared" if bot.name in spared else label
            if not bot.headless:
                values[bot] += named_word
        self.sections += crawler_maps(self._directory, values.__getitem__, named_word)
        if ruled:
            self._add(shortlists)

    def _paths(self, ruled: _Ruled) -> None:
        shortlists = Shortlists("$botguard_path", "$botguard_w", request_lines())
        label = shortlists.label(entry for _, entries in ruled for entry in entries)
        anywhere = [(f"~^{regex}", label) for regex in places(rule.source for rule, _ in ruled)]
        self.sections.append(regex_map(request_lines(), "$botguard_path", anywhere))
        self._add(shortlists)


def _decision(
    outcomes: str, rules: Sequence[Rule], settings: Settings, throttles: Throttles, layout: Layout
) -> Iterator[str]:
    # A line for each prefix, as one token may hold only 4 kB.
    exempt = [exempt_regex([prefix]) for prefix in settings.pages.exempt] or [exempt_regex(())]
    yield regex_map("$request_uri", "$botguard_for", ((f"~{each}", " allow") for each in exempt))
    strongest = [("~ allow", ""), ("~ block", "block"), *throttles.choices()]
    if any(rule.gates for rule in rules):
        yield from gate_maps(outcomes, throttles.paced)
        strongest.append(("~ (?:queue|challenge)", "$botguard_gate"))
    # An allowed address says "allowed", which also starts so.
    subject = f"{throttles.prefix}{outcomes}{FROM}$botguard_for"
    if layout.second_hops:
        yield hop_map("$botguard_again", layout.second_hops, layout.peer)
        subject += "$botguard_again"
    yield regex_map(subject, "$botguard_pick", strongest)
    yield regex_map(outcomes, "$botguard_rule", [("", "")], default="$botguard_pick")
    yield _reference_map(outcomes, any(rule.action == "queue" for rule in rules))


def _reference_map(outcomes: str, queues: bool) -> str:
    """Sets $botguard_code to a refusal's `Reference`. A turn is refused by its room's queue."""
    strongest = (rf".*? {each}\S* #" for each in ("block", r"\d+:", "queue", "challenge"))
    start = r"~^\d*(\d{6})\.\d+ (\w{4})\w*+"
    codes = [(rf"{start}{each}(\d+)", "$3-$1-$2") for each in (r" t\d+:", *strongest)]
    room = "$botguard_gets$botguard_room" if queues else ""
    return regex_map(f"$msec $request_id {room}{outcomes}", "$botguard_code", codes)


def _deny_text(rule_set: RuleSet, clients: Clients) -> str:
    """Spared addresses are cut out, since an `allow` line would beat the operator's `deny all`."""
    classes = rule_set.address_classes(clients.allow, clients.trusted_proxies)
    allowed = list(map(cidr, classes.networks["allowed"].networks))
    allowed += _allowed_owners(rule_set)
    special = [*map(cidr, classes.special.networks), *allowed]
    parts = (
        part
        for rule in rule_set.rules
        if rule.action == "block"
        and rule.source.matched_by == "address"
        and rule.source == rule.source.whole
        for part in _without(cidr(rule.source.key), special if rule.automatic else allowed)
    )
    denied = list(islice(parts, MAX_DENY_LINES + 1))
    if len(denied) > MAX_DENY_LINES:
        raise BotguardError(f"Allowed addresses cut the blocks into over {MAX_DENY_LINES:,} parts")
    heading = "# Written by botguard, which overwrites any edit. Including this file is optional.\n"
    return heading + "".join(f"deny {network};\n" for network in in_order(denied))


def _allowed_owners(rule_set: RuleSet) -> list[Cidr]:
    """Just those of their networks that hold a ruled address, as there may be thousands."""
    ruled = NetworkSet(r.source.key for r in rule_set.rules if r.source.matched_by == "address")
    allows = (rule for rule in rule_set.rules if rule.action == "allow")
    return [cidr(each) for rule in allows for each in rule.networks if ruled.overlaps(each)]


def _without(network: Cidr, holes: Iterable[Cidr]) -> Iterator[Cidr]:
    met = [hole for hole in holes if hole.version == network.version and hole.overlaps(network)]
    if not met:
        yield network
    elif all(hole.prefixlen > network.prefixlen for hole in met):
        for half in network.subnets():
            yield from _without(half, met)
