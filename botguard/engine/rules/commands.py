"""The operator's commands, checked and carried out."""

from ipaddress import ip_network

from botguard.engine.rules.book import AUTOMATIC, MAX_BY_OPERATOR, RELEASE_HOLDS, Rulebook
from botguard.engine.rules.rates import pass_percent
from botguard.engine.telling.incidents import Incidents
from botguard.engine.telling.naming import done, handle, name_of, terms
from botguard.engine.traffic.conduct import SEARCH_HOMES
from botguard.engine.traffic.counting import Traffic
from botguard.model.addresses import client_of
from botguard.model.bots import Directory
from botguard.model.effects import Reply
from botguard.model.errors import BotguardError
from botguard.model.events import Command
from botguard.model.rules import MAX_PER_MINUTE, Action, Rule, Source
from botguard.model.text import HOUR, MINUTE, duration, plural, printable
from botguard.settings.load import did_you_mean
from botguard.settings.schema import Settings

_WIDEST = {4: 16, 6: 32}  # prefixes that need no --force


def find_source(target: str, book: Rulebook, directory: Directory) -> Source:
    """What the operator means by a crawler's name, an address, a network or a rule's handle."""
    target = target.strip()
    for source in book.in_force():
        if handle(source).lower() == target.lower():
            return source
    if client := client_of(target.strip("[]")):
        return Source("client", client)
    if bot := directory.find(target):
        return Source("crawler", bot.name)
    try:
        network = ip_network(target, strict=False)
    except ValueError:
        hint = did_you_mean(target, (bot.name for bot in directory.major))
        raise BotguardError(
            f'"{printable(target, 80)}" is not a known crawler, an address or a network.'
            + (hint or " Add your own crawlers under crawlers.custom.")
        ) from None
    if network.prefixlen == (32 if network.version == 4 else 64):
        return Source("client", client_of(str(network.network_address)) or "")
    return Source("network", str(network))


class Commands:
    def __init__(
        self,
        settings: Settings,
        directory: Directory,
        traffic: Traffic,
        book: Rulebook,
        incidents: Incidents,
    ) -> None:
        self._settings = settings
        self._directory = directory
        self._traffic = traffic
        self._book = book
        self._incidents = incidents

    def carry_out(self, command: Command, now: float) -> Reply:
        try:
            return Reply(command.id, True, self._carry_out(command, now))
        except BotguardError as refusal:
            return Reply(command.id, False, str(refusal))

    def _carry_out(self, command: Command, now: float) -> str:
        match command.verb:
            case "silence":
                seconds = command.seconds or HOUR
                self._incidents.silence(now + seconds)
                return f"Alerts go only to the journal for {duration(seconds)}."
            case "unsilence":
                self._incidents.silenced_until = self._incidents.silenced_until and now
                return "Alerts are on."
            case "release-all":
                return self._release_all(command, now)
            case "release":
                return self._release(command, now)
            case action:
                return self._make(action, command, now)

    def _make(self, action: Action, command: Command, now: float) -> str:
        source = find_source(command.target, self._book, self._directory)
        manual = self._book.layers["manual"]
        if source not in manual and len(manual) >= MAX_BY_OPERATOR:
            raise BotguardError(f"There are {MAX_BY_OPERATOR} manual rules already: release some.")
        if action != "allow":
            self._check(source, command.force)
        rate = command.per_minute or self._settings.crawlers.throttle_per_minute
        if not 1 <= rate <= MAX_PER_MINUTE:
            raise BotguardError(f"A rate must be from 1 to {MAX_PER_MINUTE:,} a minute.")
        account = self._traffic.ledger.accounts.get(source)
        demand = account.usage(int(now // MINUTE) + 1, 5).pages / 5 if account else 0
        rule = Rule(
            source,
            action,
            "manual",
            printable(command.note, 200) or "by command",
            now,
            now + command.seconds if command.seconds else None,
            rate if action == "throttle" else 0,
            pass_percent=pass_percent(rate, max(demand, 10 * rate)),
        )
        self._book.put("manual", rule)
        if self._settings.mode == "observe" and action != "allow":
            return (
                f'{name_of(source)} would be {done(rule)}{terms(rule, now)}, but mode is "observe".'
            )
        return f"{name_of(source)} is {done(rule)}{terms(rule, now)}."

    def _check(self, source: Source, force: bool) -> None:
        kind, key = source
        danger = None
        if kind in ("client", "network"):
            network = ip_network(key)
            addresses = self._traffic.addresses
            if source not in self._book.layers["manual"] and addresses.allows_all(key):
                raise BotguardError(f"{key} is on the allowlist, which no rule can override.")
            danger = self._danger_at(key)
            if network.prefixlen < _WIDEST[network.version]:
                danger = f"holds {network.num_addresses:,} addresses"
        elif kind == "crawler" and (bot := self._directory.find(key)) and bot.category == "search":
            danger = "is a search engine, and may drop this site from its results"
        elif kind == "swarm":
            danger = "is a path that visitors use too"
        if danger and not force:
            raise BotguardError(f"{name_of(source)} {danger}. Add --force if you mean it.")

    def _danger_at(self, network: str) -> str | None:
        addresses = self._traffic.addresses
        if addresses.has_fronts(network):
            return "is a proxy or a CDN, so the rule would hit everyone behind it"
        if addresses.has_local(network):
            return "is loopback, private or this host's own"
        if SEARCH_HOMES.overlaps(network):
            return "is used by a search engine"
        claimed = {
            account.within.key
            for account in self._traffic.ledger.clients_in(network)
            if account.within and account.within.kind == "crawler"
        }
        for name in sorted(self._traffic.claims.owners(network) | claimed):
            if (bot := self._directory.find(name)) and bot.category == "search":
                return f"is used by {name}, a search engine"
        return None

    def _release(self, command: Command, now: float) -> str:
        source = find_source(command.target, self._book, self._directory)
        rule = self._book.in_force().get(source)
        if rule is None:
            raise BotguardError(f"{name_of(source)} has no rule of its own. Try: botguard explain")
        if rule.origin == "config":
            raise BotguardError(
                f"The rule on {name_of(source)} comes from crawlers.treat in the configuration. "
                "Change it there, or override it with: botguard allow"
            )
        self._lift(source, rule, command, now)
        if rule.action == "allow":
            return f"{name_of(source)} is judged like any other again."
        hold = duration(command.seconds or RELEASE_HOLDS)
        return f"{name_of(source)} is released, and gets no automatic rule for {hold}."

    def _release_all(self, command: Command, now: float) -> str:
        rules = [rule for rule in self._book.in_force().values() if rule.action != "allow"]
        for rule in rules:
            self._lift(rule.source, rule, command, now)
        fixed = len(self._book.layers["config"])
        released = sum(rule.origin != "config" for rule in rules)
        kept = f" {plural(fixed, 'rule')} from crawlers.treat in the configuration stay." * bool(
            fixed
        )
        return f"Released {plural(released, 'rule')}.{kept}"

    def _lift(self, source: Source, rule: Rule, command: Command, now: float) -> None:
        for layer in ("manual", *AUTOMATIC):
            self._book.remove(layer, source, "it was released")
        if rule.action != "allow":
            self._book.spare(source, now + (command.seconds or RELEASE_HOLDS))
