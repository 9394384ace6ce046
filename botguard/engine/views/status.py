"""The engine's state, as `botguard status` shows it."""

from botguard.engine.notify.cpu_messages import dollars_per_day
from botguard.engine.notify.incidents import Incident
from botguard.engine.resources.allowance import Allowance
from botguard.engine.resources.costs import Cost, cost_shares
from botguard.engine.resources.cpu.history import RECENT, SLOT
from botguard.engine.resources.cpu.level import Cpu
from botguard.engine.resources.network import BYTES_PER_MBIT
from botguard.engine.state.sections import EngineState
from botguard.model.sources import UNATTRIBUTED
from botguard.model.status import (
    BucketStatus,
    CreditStatus,
    EngineStatus,
    IncidentStatus,
    NetworkStatus,
    SiteStatus,
    SourceStatus,
    rule_status,
)
from botguard.model.text import HOUR, MINUTE, iso, printable
from botguard.settings.schema import Settings

_WORST_FIRST = ("critical", "draining", "calm")


def engine_status(state: EngineState, settings: Settings, name: str, now: float) -> EngineStatus:
    meter, incidents, kind = state.meter, state.incidents, state.cpu.balance.type
    seconds, cpu_seconds, _ = meter.lately(now - SLOT)
    inbound, outbound = state.network.inbound, state.network.outbound
    network: NetworkStatus = {"inbound": _allowance(inbound), "outbound": _allowance(outbound)}
    costs = _costliest(cost_shares(state, now, 60))
    every = (*incidents.open.values(), *incidents.closed)
    told = [incident for incident in every if incident.is_listed]
    level = min(state.cpu.level, *state.network.levels, key=_WORST_FIRST.index)
    overloaded = [site or name for site, each in state.overloads.sites.items() if each.is_on(now)]
    return {
        "time": iso(now),
        "name": name,
        "instance_type": kind.name if kind else None,
        "lines": state.lines.total,
        "unparsed": state.lines.unparsed,
        "pressure": "critical" if overloaded else level,
        "overloaded": overloaded,
        "cpu_percent": round(100 * cpu_seconds / seconds / meter.vcpus, 1) if seconds else None,
        "cpu_seconds_per_page": round(state.page_cost.per_page, 4),
        "page_cost_learned": state.page_cost.learned,
        "background_cpu_percent": _background_percent(state, now),
        "credits": _credits(state.cpu, now, MINUTE * cpu_seconds / seconds if seconds else None),
        "network": network if outbound.until else None,
        "sources": [_source(cost, settings.network.egress_price_per_gb) for cost in costs],
        "sites": [_site(cost) for cost in cost_shares(state, now, 60, sites=True)],
        "processes": [{"name": p.name, "cores": round(p.cores, 3)} for p in meter.processes],
        "rules": [
            rule_status(rule, state.nginx.since(rule) is not None)
            for rule in state.watchlist.in_force.values()
        ],
        "shedding": state.nginx.shedding,
        "unguarded": list(map(printable, state.nginx.unguarded)),
        "incidents": [_incident(incident) for incident in told],
        "problems": [i.title for i in told if i.topic == "guard" and i.resolved is None],
        "silenced_until": iso(incidents.silenced_until) if incidents.silenced_until else None,
    }


def _background_percent(state: EngineState, now: float) -> float | None:
    cost, meter = state.page_cost, state.meter
    seconds = meter.background(now - HOUR, cost.of) if cost.learned else None
    return None if seconds is None else round(100 * seconds / MINUTE / meter.vcpus, 1)


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)


def _credits(cpu: Cpu, now: float, used_lately: float | None) -> CreditStatus | None:
    balance, outlook = cpu.balance, cpu.outlook
    if balance.net is None:
        return None
    billed = balance.unlimited
    # Until there is a trend, the engine takes the host to spend just what it earns.
    too_early = outlook.used == balance.earned and len(cpu.history.used) < RECENT
    used = None if too_early else outlook.used
    can_forecast = balance.measured and not too_early
    return {
        "balance": round(max(balance.net, 0), 2),
        "max_balance": balance.cap,
        "surplus": round(max(-balance.net, 0), 2),
        "mode": balance.mode,
        "estimated": balance.carried,
        "assumed": balance.assumed,
        "held": balance.held,
        "measured_at": iso(balance.measured.time) if balance.measured else None,
        "change_per_hour": _change(balance.earned, used),
        "latest_change_per_hour": _change(balance.earned, used_lately),
        "hours_to_empty": _rounded(outlook.hours_to_empty, 1),
        "dollars_so_far": _rounded(balance.dollars_so_far, 4) if billed else None,
        "dollars_per_day": _rounded(dollars_per_day(balance, outlook), 4) if billed else None,
        "history": [(iso(time), level) for time, level in balance.history()],
        "forecast": [
            (iso(now + hour * HOUR), round(max(level, 0), 1))
            for hour, level in enumerate(outlook.balances if can_forecast else ())
        ],
    }


def _change(earned: float, used: float | None) -> float | None:
    return None if used is None else round(earned - used, 2)


def _allowance(allowance: Allowance) -> BucketStatus:
    return {
        "mbps": round(allowance.rate / BYTES_PER_MBIT, 3),
        "baseline_mbps": allowance.baseline / BYTES_PER_MBIT or None,
        "percent_left": round(100 * allowance.left, 1) if allowance.size else None,
        "shaped": allowance.level == "critical",
    }


def _source(cost: Cost, price_per_gb: float) -> SourceStatus:
    account = cost.account
    pooled = account.source == UNATTRIBUTED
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
        "egress_dollars_per_day": round(cost.dollars_per_day(price_per_gb), 4),
        "mostly": str(account.mostly) if account.mostly else None,
    }


def _site(cost: Cost) -> SiteStatus:
    return {
        "name": printable(cost.account.source.site),
        "pages_per_hour": round(cost.pages_per_hour, 1),
        "refused_per_hour": round(cost.refused_per_hour, 1),
        "bytes_per_hour": round(cost.bytes_per_hour),
        "cpu_seconds_per_hour": round(cost.cpu_per_hour, 2),
        "cpu_share": _rounded(cost.cpu_share, 4),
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
