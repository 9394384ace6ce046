"""Why an address, a crawler or one request is treated as it is."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TypedDict, cast

from botguard.engine.commands import find_source, usual_share
from botguard.engine.identify.limits import client_readings
from botguard.engine.observe.accounts import Account
from botguard.engine.observe.profile import has_crawler_limits
from botguard.engine.policy.view import View
from botguard.engine.rules.compile import compile_rules
from botguard.engine.rules.live import InNginx
from botguard.model.addresses import NetworkSet, client_of
from botguard.model.bots import Bot
from botguard.model.errors import BotguardError
from botguard.model.history import PastRule
from botguard.model.owners import owner_label
from botguard.model.requests import REFUSALS, Request
from botguard.model.rule_text import past_rule_phrase, rule_phrase, undo_command
from botguard.model.rules import Decision
from botguard.model.sources import Source, Trait
from botguard.model.status import RuleStatus, rule_status
from botguard.model.targets import ASSET, EXEMPT, PAGE
from botguard.model.text import MINUTE, duration, iso, plural, printable, size

_KINDS = {PAGE: "a page", ASSET: "a static asset", EXEMPT: "exempt from every rule"}
_ENDED_IN_WORDS = 3
_STEPS = {
    "challenge": "1 of 4, the gate. What passes it is queued if the host runs short",
    "queue": "3 of 4, the queue, which lets in as many as the host can afford",
    "block": "4 of 4, a block, for as long as the host is critical",
}


class Explanation(TypedDict):
    subject: str
    facts: dict[str, str]  # for people: the keys and wording may change
    rule: RuleStatus | None
    ended_rules: list[PastRule]  # the latest first


class Explainer:
    def __init__(self, view: View, nginx: InNginx, ended: Sequence[PastRule]) -> None:
        self._ended = ended
        self._nginx = nginx
        self._view = view
        self._counts = view.counts
        self._settings = view.settings
        self._directory = view.exemptions.directory
        self._now = view.now

    def target(self, target: str, site: str = "") -> Explanation:
        try:
            source = find_source(target, self._view, site)
        except BotguardError:  # the history may know a digest that the engine has forgotten
            if not (ended := [rule for rule in self._ended if rule["handle"] == target.strip()]):
                raise
            return _explanation(ended[0]["label"], {"Rule": "none"}, None, ended)
        account = self._counts.ledger.of(source)
        facts: dict[str, str] = {}
        if source.matched_by == "name":
            facts |= self._crawler(self._directory.find(source.key))
        elif source.kind == "client" and account and account.bot:
            facts |= self._crawler(account.bot, source.key.partition("/")[0])
        facts |= self._owner(source)
        rule = self._view.rules.in_force.get(source) or self._covering(source, account)
        wider = self._wider(source)
        ended = self._ended_on(lambda past: past.whole == source.whole or wider(past))
        return self._finish(source.label(), source, facts, rule, ended)

    def request(self, request: Request) -> Explanation:
        matcher, targets = self._view.found.matchers.in_force(), self._view.found.matchers.targets
        address, bot = matcher.client_address(request), self._directory.classify(request.agent)
        via = f", forwarded by {request.address}" if address != request.address else ""
        kind = _KINDS[targets.kind(request.target)]
        facts = {
            "Address": printable(address + via),
            "Request": f"{printable(f'{request.method} {request.target}', 120)} is {kind}",
            **self._crawler(bot, address),
            **self._owner(Source("client", address)),
        }
        met = matcher.match(request)
        if not (met or request.host) and request.status in REFUSALS:  # its log names no site
            sites = {
                rule.on_site or rule.source.site for rule in self._view.rules.in_force.values()
            }
            at_each = (matcher.match(request._replace(host=site)) for site in sorted(sites))
            met = next(filter(None, at_each), None)
        rule = self._view.rules.in_force[met.subject] if met else None
        client = source = Source("client", client_of(address) or "127.0.0.1")
        senders = [client, Source("agent", request.agent)]
        senders += [Source("crawler", bot.name)] if bot else []
        wider = [self._wider(sender) for sender in senders]
        ended = self._ended_on(
            lambda past: (
                (past.kind == "swarm" or past.whole in senders or any(f(past) for f in wider))
                and past.narrows_to(request)
            )
        )
        if rule:
            source = rule.source
        elif bot and bot.pattern and bot.category != "tool":
            source = Source("crawler", bot.name)
        return self._finish(f"The request of {iso(request.time)}", source, facts, rule, ended)

    def _covering(self, source: Source, account: Account | None) -> Decision | None:
        """A rule on part of its requests, or on something that it is part of."""
        rules = self._view.rules.in_force
        if narrowed := [rule for rule in rules.values() if rule.source.whole == source]:
            return narrowed[0]
        wider = self._wider(source)
        for rule in (rule for rule in rules.values() if wider(rule.source)):
            compiled = compile_rules([rule], self._view.exemptions).rules
            if source.kind != "crawler" or any(source.key not in r.excepted for r in compiled):
                return rule
        if source.matched_by != "address" or self._counts.addresses.allows_all(source.key):
            return None
        return rules.get(account.parent) if account and account.parent else None

    def _wider(self, source: Source) -> Callable[[Source], bool]:
        """A test for the categories, networks and owners that it is part of."""
        if source.kind == "crawler" and (bot := self._directory.find(source.key)):
            category = bot.category
            return lambda other: other[:2] == ("category", category)
        if source.matched_by != "address" or self._counts.addresses.allows_all(source.key):
            return lambda other: False
        network = NetworkSet([source.key])
        wider = [("owner", f"AS{self._counts.owners.find(source.key.partition('/')[0])}")]
        for file, listed in self._view.exemptions.actions.lists.items():
            is_public = self._counts.addresses.classes.of(source.key) == "public"
            if is_public and NetworkSet(listed).overlaps(source.key):
                wider.append(("list", file))
        return lambda other: (
            network.overlaps(other.key) if other.kind == "network" else other[:2] in wider
        )

    def _ended_on(self, concerns: Callable[[Source], bool]) -> list[PastRule]:
        def source(rule: PastRule) -> Source:
            narrowing = rule["site"] or "", rule["path"] or "", cast(Trait, rule["trait"] or "")
            return Source(rule["kind"], rule["source"], *narrowing)

        return [rule for rule in self._ended if concerns(source(rule))]

    def _owner(self, source: Source) -> dict[str, str]:
        owners, number = self._counts.owners, 0
        if source.kind == "owner":
            number = int(source.key[2:])
        elif source.matched_by == "address":
            number = owners.find(source.key.partition("/")[0])
        return {"Owner": owner_label(owners, number)} if number else {}

    def _crawler(self, bot: Bot | None, address: str = "") -> dict[str, str]:
        if bot is None:
            return {"Classified": "a browser, or no user agent: judged as a client"}
        owner = f", run by {bot.operator}" if bot.operator else ""
        guess = "" if bot.pattern else ", a name taken from the user agent itself"
        facts = {"Classified": f"{printable(bot.name)} ({bot.category}){owner}{guess}"}
        proofs = {"published ranges": bot.range_feeds, "reverse DNS": bot.dns_suffixes}
        ways = [way for way, published in proofs.items() if published]
        if ways and address:
            facts["Claim"] = self._counts.verification.verdict(bot, address, self._now)
        elif bot.pattern:
            facts["Verified by"] = " and ".join(ways) or "nothing: its operator publishes no way"
        return facts

    def _finish(
        self,
        subject: str,
        source: Source,
        facts: dict[str, str],
        rule: Decision | None,
        ended: list[PastRule],
    ) -> Explanation:
        if rule and rule.expires is not None and rule.expires <= self._now:
            rule = None
        facts["Traffic"] = self._traffic_of(source)
        if (account := self._counts.ledger.of(source)) and account.mostly:
            facts["Mostly"] = str(account.mostly)
        if source.kind == "list":
            listed = self._view.exemptions.actions.lists.get(source.key, ())
            facts["Holds"] = f"{len(listed):,} addresses and networks"
        else:
            facts["Usual"] = f"it is {usual_share(source, self._view)[0]}"
        live = rule is not None and self._nginx.since(rule) is not None
        if rule is None:
            facts["Rule"] = "none"
            if why := self._view.exemptions.reason(source):
                facts["Protected"] = f"no automatic rule, since {why}"
            else:
                facts["Reason"] = self._why_none(source)
        else:
            enforcing = self._settings.mode == "enforce" or rule.action == "allow"
            facts["Rule"] = f"{rule.source.label()}: {rule_phrase(rule, self._now, enforcing)}"
            if self._settings.mode == "enforce" and not live:
                facts["Rule"] += " (pending: nginx does not have it)"
            if rule.automatic:
                facts["Step"] = _step(rule)
            since = "" if rule.cause == "config" else f" ({iso(rule.created)})"
            facts["Evidence"] = rule.reason + since
            if rule.expires is not None:
                facts["Until"] = iso(rule.expires) + (
                    ", unless it keeps on" if rule.automatic else ""
                )
            if rule.cause != "config":
                facts["Undo"] = undo_command(rule)
        return _explanation(subject, facts, rule_status(rule, live) if rule else None, ended)

    def _why_none(self, source: Source) -> str:
        account, limits = self._counts.ledger.of(source), self._settings.limits
        under = "it is under every fixed limit"
        if account and source.kind == "client":
            readings = client_readings(account, self._view.end + 1, 10, limits, 10)
            nearest = max(readings, key=lambda reading: reading.used / reading.limit)
            under += f" ({nearest.used:,.0f} of {nearest.limit:,.0f} {nearest.unit} in 10 minutes)"
        elif account and not has_crawler_limits(account):
            under = "it has no fixed limit"
        if not self._view.pressed:
            return f"{under}, and the host is calm"
        hour = account.usage(self._view.end + 1, 60) if account else None
        if hour and hour.lenient > hour.pages / 2:
            return f"{under}, and it may be a person's, so it gives way only at the floor"
        return f"{under}, and it is not a cause of the host's pressure, or is within its share"

    def _traffic_of(self, source: Source) -> str:
        account, end = self._counts.ledger.of(source), int(self._now // MINUTE) + 1
        if account is None:
            if source.matched_by not in ("address", "name", "agent"):
                return "not counted by itself until it has a rule"
            light = source.kind != "crawler"
            return "too little lately to be counted by itself" if light else "none in the last day"
        hour, day = account.usage(end, 60), account.day(end)
        spread = plural(account.distinct, "address", "addresses")
        return (
            f"{hour.pages:,.0f} pages in the last hour, {hour.refused_pages:,.0f} of them refused; "
            f"{day.pages:,.0f} pages and {size(day.bytes)} in the last day"
            + ("" if source.kind == "client" else f", from about {spread}")
        )


def _explanation(
    subject: str, facts: dict[str, str], rule: RuleStatus | None, ended: list[PastRule]
) -> Explanation:
    lines = list(map(_ended_phrase, ended[:_ENDED_IN_WORDS]))
    if more := len(ended) - len(lines):
        lines.append(f"and {more:,} more: see --json")
    earlier = {"Earlier": "\n".join(lines)} if lines else {}
    return {"subject": subject, "facts": facts | earlier, "rule": rule, "ended_rules": ended}


def _ended_phrase(rule: PastRule) -> str:
    began, ended = (datetime.fromisoformat(t or "") for t in (rule["created"], rule["ended"]))
    span = f"for {duration((ended - began).total_seconds())} until {rule['ended']}"
    return printable(
        f"{rule['label']}: {past_rule_phrase(rule)} {span}, {rule['refused']:,} refused. "
        + rule["reason"]
    )


def _step(rule: Decision) -> str:
    if rule.cause == "limit":
        return "a fixed limit, which holds whatever the pressure"
    if rule.action == "throttle":
        share = "all that the host can afford" if rule.people else "its share"
        return f"2 of 4, a throttle{'' if rule.pages_only else ' on assets too'}, to {share}"
    return _STEPS[rule.action]
