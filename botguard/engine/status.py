"""The engine's state, as `botguard status` shows it."""

from botguard.engine.cpu import wording
from botguard.engine.cpu.history import SLOT
from botguard.engine.cpu.watch import CpuWatch
from botguard.engine.network.bucket import Bucket
from botguard.engine.network.watch import BYTES_PER_MBIT
from botguard.engine.parts import Parts
from botguard.engine.telling.attribution import Attribution, Cost
from botguard.engine.telling.incidents import Incident
from botguard.engine.telling.naming import handle
from botguard.engine.traffic.ledger import EVERYONE_ELSE
from botguard.model.rules import Rule
from botguard.model.status import (
    BucketStatus,
    CreditStatus,
    EngineStatus,
    IncidentStatus,
    NetworkStatus,
    RuleStatus,
    SourceStatus,
)
from botguard.model.text import HOUR, iso, printable


def engine_status(parts: Parts, name: str, now: float) -> EngineStatus:
    meter, incidents, kind = parts.meter, parts.incidents, parts.cpu.balance.type
    seconds, cpu_seconds, _ = meter.lately(now - SLOT)
    inbound, outbound = parts.network.buckets.values()
    network: NetworkStatus = {"inbound": _bucket(inbound), "outbound": _bucket(outbound)}
    costs = _costliest(parts.attribution.costs(now, 60))
    told = [i for i in (*incidents.open.values(), *incidents.closed) if not i.journal_only]
    return {
        "time": iso(now),
        "name": name,
        "instance_type": kind.name if kind else None,
        "lines": parts.health.lines,
        "unparsed": parts.health.unparsed,
        "pressure": parts.pressure,
        "cpu_percent": round(100 * cpu_seconds / seconds / meter.vcpus, 1) if seconds else None,
        "cpu_seconds_per_page": round(parts.cost.per_page, 4),
        "page_cost_learned": parts.cost.learned,
        "credits": _credits(parts.cpu, now),
        "network": network if outbound.until else None,
        "sources": [_source(cost, parts.attribution) for cost in costs],
        "processes": [{"name": p.name, "cores": round(p.cores, 3)} for p in meter.processes],
        "rules": [rule_status(rule) for rule in parts.book.in_force().values()],
        "incidents": [_incident(incident) for incident in told],
        "problems": [i.title for i in told if i.topic == "guard" and i.resolved is None],
        "silenced_until": iso(incidents.silenced_until) if incidents.silenced_until else None,
    }


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)


def rule_status(rule: Rule) -> RuleStatus:
    return {
        "kind": rule.source.kind,
        "source": printable(rule.source.key),
        "handle": handle(rule.source),
        "action": rule.action,
        "per_minute": rule.per_minute if rule.action == "throttle" else None,
        "shared": bool(rule.bucket) and rule.action == "throttle",
        "origin": rule.origin,
        "reason": rule.reason,
        "created": iso(rule.created),
        "expires": None if rule.expires is None else iso(rule.expires),
    }


def _credits(cpu: CpuWatch, now: float) -> CreditStatus | None:
    balance, outlook = cpu.balance, cpu.pressure.outlook
    if balance.net is None:
        return None
    billed = balance.unlimited
    return {
        "balance": round(max(balance.net, 0), 2),
        "max_balance": balance.cap,
        "surplus": round(max(-balance.net, 0), 2),
        "mode": balance.mode,
        "estimated": balance.carried,
        "measured_at": iso(balance.measured.time) if balance.measured else None,
        "change_per_hour": None
        if outlook.used is None
        else round(balance.earned - outlook.used, 2),
        "hours_to_empty": _rounded(outlook.hours_to_empty, 1),
        "dollars_so_far": _rounded(balance.dollars_so_far, 4) if billed else None,
        "dollars_per_day": _rounded(wording.dollars_per_day(balance, outlook), 4)
        if billed
        else None,
        "history": [(iso(time), level) for time, level in balance.history()],
        "forecast": [
            (iso(now + hour * HOUR), round(max(level, 0), 1))
            for hour, level in enumerate(outlook.balances)
        ],
    }


def _bucket(bucket: Bucket) -> BucketStatus:
    return {
        "mbps": round(bucket.rate / BYTES_PER_MBIT, 3),
        "baseline_mbps": bucket.baseline / BYTES_PER_MBIT or None,
        "percent_left": round(100 * bucket.left, 1) if bucket.size else None,
        "shaped": bucket.level == "critical",
    }


def _source(cost: Cost, attribution: Attribution) -> SourceStatus:
    account = cost.account
    pooled = account.source == EVERYONE_ELSE
    return {
        "kind": "visitors" if pooled else account.source.kind,
        "source": "visitors" if pooled else printable(account.source.key),
        "category": account.bot.category if account.bot else None,
        "addresses": 0 if pooled else 1 if account.source.kind == "client" else account.distinct,
        "pages_per_hour": round(cost.pages_per_hour, 1),
        "refused_per_hour": round(cost.refused_per_hour, 1),
        "bytes_per_hour": round(cost.bytes_per_hour),
        "cpu_share": _rounded(cost.cpu_share, 4),
        "bandwidth_share": round(cost.bandwidth_share, 4),
        "egress_dollars_per_day": round(attribution.dollars_per_day(cost), 4),
    }


def _costliest(costs: list[Cost], count: int = 20) -> list[Cost]:
    """By CPU, keeping room for those that cost bandwidth alone."""
    downloaders = [cost for cost in costs[count - 3 :] if cost.bandwidth_share >= 0.05]
    downloaders = sorted(downloaders, key=lambda cost: -cost.bandwidth_share)[:3]
    rest = [cost for cost in costs[:count] if cost not in downloaders]
    return rest[: count - len(downloaders)] + downloaders


def _incident(incident: Incident) -> IncidentStatus:
    return {
        "title": incident.title,
        "severity": incident.severity,
        "opened": iso(incident.opened),
        "resolved": None if incident.resolved is None else iso(incident.resolved),
    }
