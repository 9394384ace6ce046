"""Telling the operator about rules: who, what was done, and how to undo it.

The words come from the rule in force, which need not be the one that has just changed.
"""

from collections.abc import Sequence
from dataclasses import replace

from botguard.engine import tuning
from botguard.engine.identify.excess import Resource
from botguard.engine.notify.allowances import MONTH
from botguard.engine.notify.incidents import Incident, Notifier
from botguard.engine.notify.text import (
    action_line,
    cost_line,
    long_name,
    others_line,
    short_name,
    source_name,
)
from botguard.engine.observe.ledger import counted_as
from botguard.engine.policy.view import NoRule, View, Why
from botguard.engine.resources.costs import Cost, at_current_rates, cost_shares, still_asking
from botguard.engine.rules.book import Change
from botguard.model.rule_text import action_word
from botguard.model.rules import Decision
from botguard.model.sources import Source
from botguard.model.text import MINUTE, duration

_MINUTES: dict[Resource, int] = {"cpu": 20, "bandwidth": 5}  # that an alert's shares are over
_LIMIT_MINUTES = 10
_WHY: dict[Why, str] = {
    "savings": "It may be people, so it is held back only once the host is down to {}.",
    "passed": "Nearly all of it passed the gate, so the gate is lifted. It is queued once the host "
    "is down to {}.",
    "ungated": "The gate is not in use, and a throttle on this would refuse the site's visitors.",
    "shut": "Nobody got through, so the gate and the queue are off for 6 hours. A CDN may be "
    "stripping the cookie. Run: sudo botguard doctor",
}


class RuleMessages:
    def __init__(self, notifier: Notifier, view: View) -> None:
        self._notifier = notifier
        self._view = view
        self._ledger = view.counts.ledger
        self._enforcing = view.settings.mode == "enforce"

    def limit_changed(self, change: Change) -> None:
        source, now = change.rule.source, self._view.now
        key, rule = f"limit:{source.id}", self.in_force(source)
        if change.what == "ended" or rule is None:
            self._notifier.resolve(key, *self._ending(change, rule), now)
            return
        newcomer = self._is_newcomer(source)
        if change.what == "renewed":
            return
        calm = not self._notifier.host_is_short
        incident = Incident(
            "calm" if calm else "crawlers",
            "warning",
            self._title(rule),
            self._describe_limit(change.rule, rule),
            now,
            stage=-change.rule.per_minute,  # so only a rate stricter than any yet is told again
            journal_only=calm and not newcomer,
            about=[rule.source],
        )
        self._notifier.open_or_update(key, incident)

    def in_force(self, source: Source) -> Decision | None:
        """The rule that its requests meet: its own, or one on all of it or on its category."""
        wider = [source, source.whole]
        if source.kind == "crawler" and (bot := self._view.exemptions.directory.find(source.key)):
            wider.append(Source("category", bot.category))
        rules = filter(None, map(self._view.rules.in_force.get, wider))
        return min(rules, key=lambda rule: rule.precedence, default=None)

    def _is_newcomer(self, source: Source) -> bool:
        """A crawler with no rule for a month. Unlisted ones count as one: names cost nothing."""
        if source.kind not in ("crawler", "agent"):
            return False
        key = f"crawler:{source.key if source.kind == 'crawler' else ''}"
        first = self._notifier.is_first(key, self._view.now)
        self._notifier.incidents.quiet_until[key] = self._view.now + MONTH
        return first

    def _ending(self, change: Change, still: Decision | None) -> tuple[str, str]:
        rule, now = change.rule, self._view.now
        name, lasted = self._short_name(rule), duration(now - rule.created)
        text = f"The automatic rule ended after {lasted}: {change.why}."
        if still is None:
            return f"Resolved: {name} is no longer {action_word(rule)}", text
        return self._title(still), f"{text}\n{action_line(still, now, self._enforcing)}"

    def _describe_limit(self, limit: Decision, in_force: Decision) -> str:
        view, account = self._view, self._ledger.accounts[counted_as(limit.source)]
        # The log's time, since reading may be behind.
        now = min(view.now, (account.newest + 1) * MINUTE)
        costs = cost_shares(view.counts, now - 1 if now < view.now else now, _LIMIT_MINUTES)
        resource: Resource = "cpu" if limit.pages_only else "bandwidth"
        own = (at_current_rates(c, view.counts, now) for c in costs if c.account is account)
        who = [self.line(cost, resource) for cost in own]
        lines = (
            *(who or [f"{long_name(account, view.counts.owners)}."]),
            f"Why: {limit.reason}.",
            action_line(in_force, view.now, self._enforcing),
        )
        return "\n".join(lines)

    def rules_added(
        self, made: Sequence[Decision], resource: Resource, journal_only: bool, way_out: str
    ) -> None:
        """Rules made under pressure, after its own alert."""
        rules = list(filter(None, (self.in_force(rule.source) for rule in made)))
        if lead := self.heaviest(rules, self.costs(resource)):
            lines = (*self.describe(*lead, resource), *others_line(len(rules) - 1), way_out)
            text = "\n".join(filter(None, lines))
            title, about = self._title(lead[0]), [rule.source for rule in rules]
            notice = Incident("crawlers", "warning", title, text, self._view.now, about=about)
            self._notifier.notify_once("rules", replace(notice, journal_only=journal_only))

    def costs(self, resource: Resource) -> list[Cost]:
        """Of the sources that are still there, the one that asks for most first."""
        costs = still_asking(self._view.counts, self._view.now, _MINUTES[resource])
        if resource != "cpu":
            return sorted(costs, key=lambda cost: -cost.bytes_per_hour)
        per_page = self._view.counts.page_cost.per_page
        return sorted(costs, key=lambda cost: -cost.cpu_per_hour - per_page * cost.refused_per_hour)

    def heaviest(
        self, rules: Sequence[Decision], costs: Sequence[Cost]
    ) -> tuple[Decision, Cost | None] | None:
        """Of the rules whose sources are still there. A new flood has no cost yet."""
        by_account = {self._ledger.of(rule.source): rule for rule in reversed(rules)}
        for rule in rules:
            account = self._ledger.of(rule.source)
            is_counted = account and account.first_seen <= self._view.now - MINUTE
            is_counted = is_counted and any(cost.account is account for cost in costs)
            if rule.flood and rule.created > self._view.now - 2 * MINUTE and not is_counted:
                return rule, None
        return next(((by_account[c.account], c) for c in costs if c.account in by_account), None)

    def describe(self, rule: Decision, cost: Cost | None, resource: Resource) -> list[str]:
        """Who, and what was done."""
        name = source_name(rule.source, self._view.counts.owners)
        who = self.line(cost, resource) if cost else f"{name}: {rule.reason}."
        return [who, action_line(rule, self._view.now, self._enforcing)]

    def line(self, cost: Cost, resource: Resource) -> str:
        view, price = self._view, self._view.settings.network.egress_price_per_gb
        return cost_line(cost, view.now, view.counts.owners, None if resource == "cpu" else price)

    def no_rule(self, let_be: NoRule) -> str:
        """What the excess is, and why nothing is done about it."""
        name = source_name(let_be.source, self._view.counts.owners)
        percent = self._view.settings.credits.critical_percent + tuning.FLOOR_POINTS
        floor = f"{percent:g}% of its credits"
        why = _WHY[let_be.why].format(
            floor if let_be.resource == "cpu" else "the last of its allowance"
        )
        return f"{name}: {let_be.figures}.\n{why}"

    def treatment(self, cost: Cost) -> str:
        """What is done about a source, or why nothing may be. Empty if neither is so."""
        source = cost.account.source
        if rule := self.in_force(source):
            return action_line(rule, self._view.now, self._enforcing)
        why = self._view.exemptions.reason(source)
        return f"It has no rule: {why}." if why else ""

    def _short_name(self, rule: Decision) -> str:
        return short_name(rule.source, self._ledger.of(rule.source))

    def _title(self, rule: Decision) -> str:
        return f"{self._short_name(rule)} {action_word(rule, self._enforcing)}"
