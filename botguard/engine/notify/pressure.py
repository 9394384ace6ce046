"""One incident for each resource that is short: told as it opens, worsens and ends."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from botguard.engine.identify.excess import Resource
from botguard.engine.notify import cpu_messages, network_messages
from botguard.engine.notify.incidents import Incident, Notifier
from botguard.engine.notify.rule_messages import RuleMessages
from botguard.engine.notify.text import busiest_line, leading, others_line
from botguard.engine.policy.admission import holds_people
from botguard.engine.policy.budget import is_explained
from botguard.engine.policy.view import NoRule, View
from botguard.engine.resources.allowance import Allowance
from botguard.engine.resources.costs import Cost
from botguard.engine.resources.cpu.history import SLOT, SLOTS_PER_HOUR
from botguard.engine.resources.cpu.level import Cpu
from botguard.engine.resources.network import Network
from botguard.engine.resources.pressure import Pressure
from botguard.engine.rules.book import Change
from botguard.model.cdns import FORWARD_AGENTS
from botguard.model.effects import Severity
from botguard.model.sources import UNATTRIBUTED
from botguard.model.status import Level
from botguard.model.text import DAY, HOUR, MINUTE, duration

_NOT_THE_WEB = "Web traffic does not explain this, so nobody is throttled for it."
_HAS_STOPPED = "The traffic that caused this has stopped."
_HINT_AGAIN = 14 * DAY
_DIP = -1  # a stage that goes only to the journal: rules act on a dip, but it is not worth a phone
_HEAVY = 0.1  # of the resource, for a source to be named
# Of the cap. Whatever the rate, a drain is told with this much of its time still to run.
_NEARLY_FULL = 0.85
_LASTING = HOUR


class _Report(NamedTuple):
    key: str
    level: Level
    stage: int  # a higher one is told again
    title: str
    summary: str
    details: Callable[[], list[str]]  # costly, so worked out only if they may be told
    way_out: str = ""  # for people who are held back


class PressureMessages:
    def __init__(
        self, notifier: Notifier, view: View, changes: Sequence[Change], no_rules: Sequence[NoRule]
    ) -> None:
        self._notifier = notifier
        self._view = view
        self._changes = changes
        self._no_rules = no_rules
        self._rules = RuleMessages(notifier, view)

    def tell(self, pressure: Pressure, cpu: Cpu, network: Network) -> None:
        if pressure.resource == "cpu":
            self._tell(self._of_cpu(cpu, pressure), "cpu")
            self._hint_at_size(cpu)
        else:
            self._tell(self._of_network("inbound", network.inbound, None), None)
            self._tell(self._of_network("outbound", network.outbound, pressure), "bandwidth")

    def _tell(self, report: _Report, resource: Resource | None) -> None:
        now, known = self._view.now, self._notifier.incidents.open.get(report.key)
        if report.level == "calm":
            if known:
                text = f"{report.summary} It lasted {duration(now - known.opened)}.".strip()
                self._notifier.resolve(report.key, f"Resolved: {report.title}", text, now)
            return
        news, dip = known is None or report.stage > known.stage, report.stage == _DIP
        if not news:
            made = [c.rule for c in self._changes if c.rule.cause == resource and _is_news(c)]
            named = leading(self._view.rules[resource].values()) if resource else []
            made = [rule for rule in made if rule in named]
            self._rules.rules_added(made, resource or "bandwidth", dip, report.way_out)
        if not dip:
            self._tell_no_rules(resource, aloud=not news)
        if known and not news and not self._notifier.may_yet_tell(report.key):
            text = known.text
        else:
            text = "\n".join(filter(None, report.details()))
        severity: Severity = "critical" if report.level == "critical" else "warning"
        incident = Incident("host", severity, report.title, text, now, report.stage, dip)
        incident.about = list(self._view.rules[resource]) if resource else []
        self._notifier.open_or_update(report.key, incident)

    def _tell_no_rules(self, resource: Resource | None, aloud: bool) -> None:
        """Once for each reason. Not `aloud` if the pressure's own alert has just said it."""
        for no_rule in self._no_rules:
            for_now = no_rule.why in ("savings", "passed")
            key = f"no-rule:{resource}:{for_now}"
            is_new = no_rule.resource == resource and self._notifier.is_first(key, self._view.now)
            if is_new and aloud:
                title = f"Heavy traffic is not being limited{' yet' if for_now else ''}"
                text = self._rules.no_rule(no_rule)
                incident = Incident("host", "warning", title, text, self._view.now)
                self._notifier.notify_once(key, incident)

    def _of_cpu(self, cpu: Cpu, pressure: Pressure) -> _Report:
        view, balance, outlook = self._view, cpu.balance, cpu.outlook
        summary = cpu_messages.summary(balance, outlook, view.now)
        stage = (2 if cpu.level == "critical" else 0) + (1 if cpu_messages.is_spent(balance) else 0)
        title = cpu_messages.headline(balance, outlook, view.counts.meter.vcpus or 1)
        known = self._notifier.incidents.open.get("cpu")
        held = view.rules["cpu"] and outlook.hours_to_empty is None and cpu.level == "draining"
        if known is None or known.journal_only:  # once told, it is followed to its end
            stage = _DIP if _is_a_dip(cpu, known.opened if known else view.now, view) else stage
        if cpu.level == "calm":
            title = cpu_messages.all_clear(balance)
        elif held and known and (stage <= known.stage or known.journal_only):
            title = "Rules are keeping heavy traffic from draining the CPU"
        people = any(map(holds_people, view.rules["cpu"].values()))
        way_out = cpu_messages.way_out(balance) if people else ""

        def details() -> list[str]:
            state = f"{summary} {cpu_messages.consequence(balance, outlook)}".strip()
            return [state, *self._cause(pressure), way_out]

        return _Report("cpu", cpu.level, stage, title, summary, details, way_out)

    def _of_network(self, way: str, allowance: Allowance, pressure: Pressure | None) -> _Report:
        summary, title = network_messages.summary(allowance), network_messages.title(way, allowance)

        def details() -> list[str]:
            return [summary, *(self._cause(pressure) if pressure else self._other_work())]

        stage = int(allowance.level == "critical")
        return _Report(f"network-{way}", allowance.level, stage, title, summary, details)

    def _is_explained(self, pressure: Pressure) -> bool:
        made = any(c.rule.cause == pressure.resource and _is_news(c) for c in self._changes)
        let_be = any(no_rule.resource == pressure.resource for no_rule in self._no_rules)
        return made or let_be or is_explained(pressure, self._view)

    def _cause(self, pressure: Pressure) -> list[str]:
        """The one thing that costs most just now, and what is done about it."""
        resource, messages, view = pressure.resource, self._rules, self._view
        costs, explained = messages.costs(resource), self._is_explained(pressure)
        named = leading(view.rules[resource].values())
        rules = list(filter(None, (messages.in_force(rule.source) for rule in named)))
        lead = messages.heaviest(rules, costs)
        let_be = next((each for each in self._no_rules if each.resource == resource), None)
        if not (_is_the_web(costs, pressure) or (explained and (lead or let_be))):
            cause = [_HAS_STOPPED] if explained else self._other_work()
            return [*cause, *others_line(len(rules))]
        # The visitors together may cost more than a crawler, but they are no news.
        first = next(
            (cost for cost in costs if let_be or cost.account.source != UNATTRIBUTED), None
        )
        if lead and (lead[1] is None or lead[1] is first):
            return [*messages.describe(*lead, resource), *others_line(len(rules) - 1)]
        if self._agents_hidden(within=HOUR):
            cause = [f"CloudFront hides which are crawlers. {FORWARD_AGENTS}"]
        elif let_be and not (first and first.account.source.matched_by == "name"):
            cause = [messages.no_rule(let_be)]
        else:
            cost = first if first and _share(first, resource) >= _HEAVY else costs[0]
            cause = [messages.line(cost, resource), self._treatment(cost, explained)]
        return [*cause, *others_line(len(rules))]

    def _other_work(self) -> list[str]:
        return [_NOT_THE_WEB, busiest_line(self._view.counts.meter, 3)]

    def _treatment(self, cost: Cost, explained: bool) -> str:
        account = cost.account
        if account.source == UNATTRIBUTED:
            return "No one source stands out in it."
        if treatment := self._rules.treatment(cost):
            return treatment
        if account.bot and account.bot.protected:
            return "It has no rule: a search engine is slowed only for its verified traffic."
        return "It needs no rule yet." if explained else "A rule on it would not close the gap."

    def _agents_hidden(self, within: float) -> bool:
        return self._view.counts.addresses.agents_hidden_at > self._view.now - within

    def _hint_at_size(self, cpu: Cpu) -> None:
        now, balance = self._view.now, cpu.balance
        slot = int(now // SLOT)
        if slot % SLOTS_PER_HOUR or balance.type is None or balance.net is None:
            return
        if self._agents_hidden(within=2 * DAY):  # crawlers then pass for ordinary load
            return
        ordinary = cpu.history.ordinary_load(slot, cpu.watched_since)
        if balance.net <= 0.9 * balance.cap and ordinary > 1.05 * balance.earned:
            title = "This instance is too small for its ordinary load"
            text = cpu_messages.sizing_hint(balance.type, ordinary)
            hint = Incident("host", "info", title, text, now)
            self._notifier.notify_once("size", hint, _HINT_AGAIN)


def _is_the_web(costs: list[Cost], pressure: Pressure) -> bool:
    if pressure.resource == "cpu":
        return bool(costs) and sum(c.cpu_per_hour for c in costs) / MINUTE >= pressure.deficit / 2
    return sum(cost.bandwidth_share for cost in costs) >= 0.5


def _share(cost: Cost, resource: Resource) -> float:
    return (cost.cpu_share or 0) if resource == "cpu" else cost.bandwidth_share


def _is_news(change: Change) -> bool:
    """A new rate for a source that has a rule is not."""
    before, action = change.before, change.rule.action
    stepped_up = before is not None and before.action not in (action, "block", "queue")
    return change.what == "made" or stepped_up


def _is_a_dip(cpu: Cpu, began: float, view: View) -> bool:
    """Whether the balance is known to be nearly full, and no lasting flood is being held off."""
    balance = cpu.balance
    if cpu.level != "draining" or balance.net is None or balance.measured is None:
        return False
    mark = max(_NEARLY_FULL, view.settings.credits.draining_percent / 100)
    if balance.net < mark * balance.cap:
        return False
    if cpu.pressed_at < max(began + _LASTING, view.now - SLOT):
        return True
    # The level lags the traffic by half an hour, so ask the rules whether it is still coming.
    accounts = filter(None, map(view.counts.ledger.of, view.rules["cpu"]))
    return not any(account.usage(view.end, SLOT // MINUTE).refused_pages for account in accounts)
