"""Keeping a resource within its budget. Crawlers and robots share what people leave.

Rules change only when they are well off the mark, since each change is a reload.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import inf

from botguard.engine import tuning
from botguard.engine.identify.excess import Excess, load_of
from botguard.engine.observe.profile import is_valued
from botguard.engine.policy.ladder import carry_out, load_left, next_steps
from botguard.engine.policy.rates import pass_percent
from botguard.engine.policy.shares import Claim, Share, share_out, spending, tier_of
from botguard.engine.policy.step import Step
from botguard.engine.policy.view import End, Make, Proposal, View
from botguard.engine.resources.pressure import Demand, Pressure
from botguard.model.rules import Decision
from botguard.model.sources import Source
from botguard.model.text import HOUR

_WORDS = {"cpu": ("CPU", "pages"), "bandwidth": ("bandwidth", "requests")}


def propose(view: View) -> Iterator[Proposal]:
    for pressure in (each for each in view.pressures if each.resource != "overload"):
        rules = view.rules[pressure.resource].values()
        if pressure.level == "calm":
            continue
        too_dear = [rule for rule in rules if _is_too_dear(rule, pressure, view)]
        if pressure.level != "critical":
            blocks = (rule for rule in rules if rule.action == "block" and rule not in too_dear)
            yield from (_unblocked(rule, view.now) for rule in blocks)
        yield from _control(pressure, view)
        yield from (End(rule, "its flood has ended") for rule in rules if _is_over(rule, view))
        if pressure.level == "critical":
            yield from (_blocked(rule, view.now) for rule in rules if _is_ignored(rule, view))
        for rule in too_dear if pressure.savings.for_people <= 0 else ():
            reason = "it hammers, and one page a minute costs more than the host can afford"
            yield Make(replace(rule, action="block", reason=reason, per_minute=1, pace=0))


def is_explained(pressure: Pressure, view: View) -> bool:
    """Whether the budgeted traffic that may be slowed is enough to be the cause."""
    rules = view.rules[pressure.resource]
    load = sum(
        _claim(demand, rules).load
        for demand in pressure.demands
        if demand.account.source in rules or not view.exemptions.reason(demand.account.source)
    )
    return load >= tuning.EXPLAINS * pressure.deficit


def _claim(demand: Demand, rules: Mapping[Source, Decision]) -> Claim:
    account, per_minute = demand.account, demand.per_minute
    bot, source, rule = account.bot, account.source, rules.get(account.source)
    if bot and bot.protected and bot.verifiable and source.kind == "crawler":
        # Anyone can send the name, so only what is verified counts toward slowing it.
        hour = account.usage(account.newest + 1, 60)
        per_minute *= hour.verified / hour.pages if hour.pages else 0
    claim = Claim(source, tier_of(account), per_minute, demand.each, rule is not None)
    if rule and rule.flood:
        return claim._replace(tier=0, evidence=rule.reason)
    return claim


def _control(pressure: Pressure, view: View) -> Iterator[Proposal]:
    rules, claims, spared = view.rules[pressure.resource], {}, 0.0
    excess = view.found.excess(pressure.resource)
    for demand in pressure.demands:
        source = demand.account.source
        if (rule := view.rules.in_force.get(source)) and (rule.gates or rule.people):
            continue  # its load is part of the excess
        if view.exemptions.reason(source):
            spared += demand.spent
        else:
            claims[source] = _claim(demand, rules)
            rule = rules.get(source)
            costly = excess.assets.get(demand.account, 0) > tuning.ASSETS_COST * pressure.income
            if costly or (rule and not rule.pages_only):
                claims[source] = claims[source]._replace(assets=True)
            if costly and rule and rule.pages_only:
                yield Make(replace(rule, pages_only=False))
    room = pressure.income - pressure.background - spared - excess.spared
    steps = next_steps(view, pressure, room)
    yield from carry_out(steps, view, pressure, room)
    robots = [claim for step in steps if step.rung == "robots" for claim in _claims(step, excess)]
    claims |= {claim.source: claim for claim in robots}
    changed_at = -inf if robots else view.rules.changed_at.get(pressure.resource, 0)
    afford, now = (
        pressure.afford - spared,
        room - load_left(steps, excess) + pressure.savings.for_all,
    )
    if any(claim.evidence for claim in claims.values()):
        afford = now  # the past hour took a flood for ordinary load
    elif not is_explained(pressure, view):
        return
    elif pressure.surging:
        afford = min(afford, now)
    yield from _rebalance([*claims.values()], afford, pressure, abs(view.now - changed_at), view)


def _claims(step: Step, excess: Excess) -> Iterator[Claim]:
    reason = f"{step.reason}; it is no person"
    for source, part in step.signature.parts.items():
        asked = excess.per_minute(part)
        yield Claim(source, 0, asked, load_of(part) / asked, False, reason, step.assets)


def _negligible(pressure: Pressure) -> float:
    return tuning.NEGLIGIBLE * min(pressure.deficit, pressure.income)


def _rebalance(
    claims: Sequence[Claim], afford: float, pressure: Pressure, waited: float, view: View
) -> Iterator[Proposal]:
    rules = view.rules[pressure.resource]
    current = {
        claim.source: Share(rules[claim.source].per_minute, rules[claim.source].bucket)
        for claim in claims
        if claim.ruled
    }
    shares = _new_shares(claims, current, afford, pressure, waited)
    if shares is None:
        return
    for source in sorted(current.keys() - shares.keys()):
        yield End(rules[source], "the host can afford it again")
    for claim in claims:
        blocked = claim.ruled and rules[claim.source].action == "block"
        account = view.counts.ledger.of(claim.source)
        has_left = account and account.has_left(view.now) and not claim.evidence
        if claim.source in shares and not (blocked or has_left):
            yield Make(_throttle(claim, claims, shares, pressure, view.now))


def _new_shares(
    claims: Sequence[Claim],
    current: dict[Source, Share],
    afford: float,
    pressure: Pressure,
    waited: float,
) -> dict[Source, Share] | None:
    """None if the current ones are near enough, or too new to change."""
    negligible = _negligible(pressure)
    slack = tuning.SLACK * min(pressure.deficit, pressure.income)
    shares = share_out(claims, afford, negligible)
    spent, planned = spending(claims, current), spending(claims, shares)
    # Rates come in steps, so both the plan and the budget must call for a change.
    overspent = spent > tuning.OVERSPENT * max(planned, afford) + slack
    underspent = spent < tuning.UNDERSPENT * min(planned, afford) - slack
    # A source is lifted only with room to spare, so that it is not throttled again at once.
    if not overspent and share_out(claims, tuning.UNDERSPENT * afford, negligible):
        shares = shares or current
    urgent = spent > tuning.URGENT_OVERSPEND * max(planned, afford)
    if overspent and (urgent or waited >= tuning.TIGHTEN_AFTER_SECONDS):
        return shares
    may_ease = waited >= (tuning.EASE_AFTER_SECONDS if shares else tuning.TIGHTEN_AFTER_SECONDS)
    return shares if may_ease and (underspent or (current and not shares)) else None


def _throttle(
    claim: Claim,
    claims: Sequence[Claim],
    shares: dict[Source, Share],
    pressure: Pressure,
    now: float,
) -> Decision:
    share, (resource, unit) = shares[claim.source], _WORDS[pressure.resource]
    together = [c for c in claims if shares.get(c.source) == share] if share.bucket else [claim]
    asked = f"{60 * claim.per_minute:,.0f} {unit} an hour"
    return Decision(
        claim.source,
        "throttle",
        pressure.resource,
        claim.evidence or f"the host is short of {resource}, and it asks for {asked}",
        created=now,
        expires=None,
        per_minute=share.per_minute,
        pages_only=pressure.resource == "cpu" and not claim.assets,
        pass_percent=pass_percent(share.per_minute, sum(c.per_minute for c in together)),
        bucket=share.bucket,
        flood=bool(claim.evidence),
    )


def _is_ignored(rule: Decision, view: View) -> bool:
    account = view.counts.ledger.of(rule.source)
    young = rule.created > view.now - tuning.IGNORED_AFTER_SECONDS
    if account is None or rule.action != "throttle" or young:
        return False
    usage = account.usage(view.end, 10)
    hammers = usage.refused_pages >= max(tuning.IGNORED_PAGES, 2 * usage.served)
    may_be_people = rule.people or usage.lenient > 0 or rule.source.matched_by in ("owner", "path")
    return hammers and not (may_be_people or is_valued(account))


def _is_too_dear(rule: Decision, pressure: Pressure, view: View) -> bool:
    """One client that keeps on, near the floor, at a cost that nginx's lowest rate cannot hold."""
    account = view.counts.ledger.of(rule.source) if rule.source.kind == "client" else None
    if not account or rule.cause != "cpu" or (rule.pace or rule.per_minute) != 1:
        return False
    usage, each = account.usage(view.end, 15), view.counts.page_cost.each(account.day(view.end))
    hammers = usage.refused_pages > max(15, usage.served)
    near_the_floor = pressure.savings.for_people < pressure.income
    return hammers and near_the_floor and each > pressure.income - pressure.background


def _blocked(rule: Decision, now: float) -> Make:
    reason = "the host is critical, and it ignored a throttle"
    return Make(replace(rule, action="block", reason=reason, created=now))


def _unblocked(rule: Decision, now: float) -> Make:
    """Back to the throttle that the block replaced."""
    return Make(replace(rule, action="throttle", reason="the host is recovering", created=now))


def _is_over(rule: Decision, view: View) -> bool:
    """A robots' throttle that has met nothing for an hour."""
    account, old = view.counts.ledger.of(rule.source), rule.created <= view.now - HOUR
    if account is None or rule.gates or rule.people:
        return False
    return rule.flood and old and not account.usage(view.end, 60).requests
