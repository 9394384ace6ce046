"""Sources, their costs and their rules, as lines of an alert."""

from collections.abc import Collection, Sequence

from botguard.engine.observe.accounts import Account
from botguard.engine.observe.meter import Meter
from botguard.engine.resources.costs import Cost
from botguard.model.owners import Owners, owner_label
from botguard.model.rule_text import rule_phrase, rule_terms, undo_command
from botguard.model.rules import Decision
from botguard.model.sources import UNATTRIBUTED, Source
from botguard.model.text import DAY, day_and_month, iso, plural, printable, size

_BUSY_CORES = 0.02  # a process under this is not worth naming


def source_name(source: Source, owners: Owners) -> str:
    """With the owner of its addresses, where that is known."""
    if source.kind == "swarm":
        return short_name(source)
    if source.kind == "owner":
        return source.label().replace(source.key, owner_label(owners, int(source.key[2:])), 1)
    number = owners.find(source.key.partition("/")[0]) if source.matched_by == "address" else 0
    return f"{source.label()} in {owner_label(owners, number)}" if number else source.label()


def long_name(account: Account, owners: Owners) -> str:
    name = source_name(account.source, owners)
    if account.source.kind != "client" or account.bot is None:
        return name
    role = "posing as" if account.spoofed else "calling itself"
    return f"{name} ({role} {printable(account.bot.name, 40)})"


def short_name(source: Source, account: Account | None = None) -> str:
    """For a title, which has to fit a lock screen."""
    if source.kind == "agent" and account and account.bot and account.bot.category != "tool":
        return f'Unlisted crawler "{printable(account.bot.name, 32)}"'
    # It may be a crowd of customers, which "swarm" would wrong.
    return source.label(32).replace("Swarm on", "Traffic to", 1 if source.kind == "swarm" else 0)


def leading(rules: Collection[Decision]) -> list[Decision]:
    """Without those that only serve another: the gate for passes, and a queue's throttle."""
    queues = {rule.source._replace(trait="no-pass") for rule in rules if rule.action == "queue"}
    return [r for r in rules if r.source not in queues and (r.has_rate or not r.people)]


def action_line(rule: Decision, now: float, enforcing: bool) -> str:
    # The ladder retunes and lifts these within minutes, whatever their term.
    tuned = rule.people or rule.cause == "overload" or (rule.automatic and rule.gates)
    phrase = (
        f"{rule_terms(rule, enforcing)} for now" if tuned else rule_phrase(rule, now, enforcing)
    )
    action = phrase.capitalize()
    if not enforcing:
        return f"{action}, but botguard is only observing."
    if rule.cause == "config":  # which `release` refuses
        return f"{action}: {rule.reason}."
    return f"{action}. Undo: {undo_command(rule)}"


def others_line(rules: int) -> list[str]:
    return [f"{plural(rules, 'other rule')}: see sudo botguard status"] if rules > 0 else []


def cost_line(cost: Cost, now: float, owners: Owners, price_per_gb: float | None = None) -> str:
    """As in "ClaudeBot: 2,150 pages/h from 312 addresses, about 40% of CPU used".

    With a price, it is about bandwidth.
    """
    account = cost.account
    facts = [f"{cost.pages_per_hour:,.0f} pages/h"]
    if price_per_gb is not None:
        facts = [
            f"{size(cost.bytes_per_hour)}/h",
            f"{cost.bandwidth_share:.0%} of bytes sent",
            f"${cost.dollars_per_day(price_per_gb):,.2f} a day in egress",
        ]
    else:
        if (refused := cost.refused_per_hour / max(cost.pages_per_hour, 1)) >= 0.05:
            facts.append(f"{min(refused, 1):.0%} refused")
        if cost.cpu_share is not None and cost.cpu_share >= 0.01:
            facts.append(f"about {cost.cpu_share:.0%} of CPU used")
    if account.source.kind != "client" and account.distinct:
        facts[0] += f" from {plural(account.distinct, 'address', 'addresses')}"
    # A flood is counted only from its first rule, which is not when it began.
    if account.source != UNATTRIBUTED and (account.bot or account.source.kind == "client"):
        today = account.first_seen >= min(now - DAY / 2, now // DAY * DAY)
        clock = f"{iso(account.first_seen)[11:16]} UTC"
        facts.append(f"since {clock if today else day_and_month(account.first_seen)}")
    mostly = account.mostly if price_per_gb is None else None
    # A source that is named by its path has already said where.
    where = f"\nMostly {mostly}." if mostly and (mostly.site or not account.source.pattern) else ""
    return f"{long_name(account, owners)}: {', '.join(facts)}.{where}"


def busiest_line(meter: Meter, count: int) -> str:
    busy = [process for process in meter.processes[:count] if process.cores >= _BUSY_CORES]
    named = ", ".join(f"{p.name} ({p.cores:.0%} of a core)" for p in busy)
    return f"Busiest {'process' if len(busy) == 1 else 'processes'}: {named}." if busy else ""


def unguarded_line(servers: Sequence[str]) -> str:
    if not servers:
        return ""
    named = printable(servers[0], 120) + (f" and {len(servers) - 1} more" if servers[1:] else "")
    return f"No rule holds on {named}, for want of botguard's include. Run: sudo botguard setup"
