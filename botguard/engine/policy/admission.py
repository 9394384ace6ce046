"""The ladder's rules on what may be people: opened, kept no tighter than they need be, and ended.

Their rates follow what the host can afford, and each rule goes when it no longer does any good.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil

from botguard.engine import tuning
from botguard.engine.identify.excess import load_of
from botguard.engine.observe.accounts import REFUSED_REQUESTS
from botguard.engine.observe.ledger import counted_as
from botguard.engine.policy.rates import nearest_rate, pass_percent, rate_within
from botguard.engine.policy.step import Step, unclaimed
from botguard.engine.policy.view import End, Make, NoRule, Proposal, Rest, View
from botguard.engine.resources.pressure import Pressure
from botguard.model.paths import EVERYWHERE
from botguard.model.requests import REFUSALS
from botguard.model.rules import Action, Decision
from botguard.model.sources import Source
from botguard.model.text import MINUTE


def opening_rate(action: Action, load: float, each: float, backlog: bool = False) -> int:
    """The rate that comes to this load, if a request costs `each`. A backlog must clear first."""
    pages = load / each * (tuning.WHILE_CLEARING if backlog else 1)
    return ceil(pages / tuning.PAGES_A_VISIT) if action == "queue" else rate_within(pages)


def hold_back(step: Step, load: float, view: View, pressure: Pressure) -> Iterator[Make]:
    """The rules that keep it to this load."""
    load, first = max(load, _least(pressure)), step.sources[0]
    site = unclaimed(Source("swarm", EVERYWHERE, first.site), view)
    has_gate = (old := view.rules[pressure.resource].get(site)) and old.people
    if step.gated and not (has_gate or site in step.sources):
        each = view.counts.page_cost.per_page if pressure.resource == "cpu" else 1
        reason = "so that visitors' posts carry a pass"
        gate = Decision(site, "challenge", pressure.resource, reason, view.now, None)
        yield Make(replace(gate, flood=True, people=True, pace=_pace(each, pressure)))
    action: Action = "queue" if step.gated and step.traffic == "pages" else "throttle"
    rate, bucket = opening_rate(action, load, step.each, pressure.backlog), ""
    if len(step.sources) > 1:
        bucket = first.id
    for source in step.sources:
        rule = Decision(source, action, pressure.resource, step.reason, view.now, None, rate)
        rule = replace(rule, bucket=bucket, flood=True, people=True, each=step.each)
        if action == "queue":
            yield Make(rule := replace(rule, pace=_pace(step.each, pressure)))
            yield from _beside(rule, view, pressure)
        elif not step.gated or _hold_passes(source.site, view, pressure):
            percent = pass_percent(rate, step.per_minute)
            yield Make(replace(rule, pass_percent=percent, pages_only=not step.assets))


def _beside(queue: Decision, view: View, pressure: Pressure) -> Iterator[Make]:
    """A page load that says it is none would pass the queue, so those share a throttle."""
    source = queue.source._replace(trait="no-pass")
    if source not in view.rules[queue.cause] and _hold_passes(source.site, view, pressure):
        rate = opening_rate("throttle", _afford(pressure) / 2, queue.each)
        rule = replace(queue, source=source, action="throttle", created=view.now, expires=None)
        yield Make(replace(rule, per_minute=rate, pass_percent=100, pace=0))


def _hold_passes(site: str, view: View, pressure: Pressure) -> bool:
    """Whether the site's visitors have had time to, if there is any to give them."""
    gate = view.rules[pressure.resource].get(unclaimed(Source("swarm", EVERYWHERE, site), view))
    spread = gate is not None and gate.created <= view.now - tuning.PASSES_SPREAD_SECONDS
    return spread or pressure.resource == "overload"


def _afford(pressure: Pressure) -> float:
    spare = pressure.income + pressure.savings.for_people - pressure.background
    return max(spare, _least(pressure))


def _least(pressure: Pressure) -> float:
    """If other work alone drains the host, people get the half that an empty one would give."""
    hopeless = pressure.background > pressure.income
    return pressure.income * (0.5 if hopeless else tuning.LEAST_FOR_PEOPLE)


def _pace(each: float, pressure: Pressure) -> int:
    """No one pass may spend more than the host earns."""
    return nearest_rate(min(pressure.income / each, tuning.FASTER_THAN_A_READER))


def holds_people(rule: Decision) -> bool:
    """What has no pass, where every visitor is given one, is hardly a person."""
    return rule.people and rule.has_rate and rule.source.trait != "no-pass"


def propose(view: View) -> Iterator[Proposal]:
    for pressure in view.pressures:
        rules = view.rules[pressure.resource].values()
        own = [
            r for r in rules if pressure.resource != "overload" or r.source.site == pressure.site
        ]
        held = [rule for rule in own if rule.people]
        if pressure.level == "calm":
            yield from (End(rule, "the host is calm again") for rule in own)
        elif shut := next((rule for rule in own if _nobody_passes(rule, view)), None):
            yield from _open_up(shut, own, pressure, view)
        elif pressure.savings.bought and any(map(holds_people, held)):
            yield from (_stepped_down(rule, view) for rule in held if holds_people(rule))
        elif held and _are_needless(held, pressure, view):
            yield from (_stepped_down(rule, view) for rule in held)
        else:
            for rule in (rule for rule in held if rule.has_rate):
                rate, pace = _retuned(rule, pressure, view), _repaced(rule, pressure, view)
                if (rate, pace) != (rule.per_minute, rule.pace):
                    yield Make(replace(rule, per_minute=rate, pace=pace))
                if rule.action == "queue":
                    yield from _beside(rule, view, pressure)
            for gate in (rule for rule in own if rule.gates and not rule.people):
                yield from _lifted_if_useless(gate, pressure, view)


def _retuned(rule: Decision, pressure: Pressure, view: View) -> int:
    """Its rate, by how far the web's load is from what it may be."""
    rate, is_queue = rule.per_minute, rule.action == "queue"
    holds = _held_back_at(rule, view) > view.now - tuning.HOLDING_SECONDS[pressure.resource]
    afford = _afford(pressure) + (pressure.headroom if is_queue else 0)
    opening, since = opening_rate(rule.action, afford, rule.each), view.live_since(rule.source)
    if not (is_queue or holds):  # such a throttle changes nothing, and a reload has a price
        return rate
    if pressure.backlog:
        return min(rate, opening_rate(rule.action, afford, rule.each, backlog=True))
    if pressure.used is None or since is None:
        return rate
    used = max(pressure.used - pressure.background, 1e-9)
    reopens = pressure.resource == "overload" and rate < opening / 4 and used < afford / 2
    settles = tuning.SETTLES_SECONDS[pressure.resource] / (2 if used > 2 * afford else 1)
    if not reopens and view.now < since + settles:
        return rate
    if tuning.TIGHTEN_UNDER <= afford / used <= tuning.EASE_OVER[rule.action]:
        return rate
    if not is_queue:
        wanted = max(rate * rule.each + afford - used, _least(pressure))
        return rate_within(min(wanted, afford) / rule.each)
    if afford < used:
        return max(1, round(rate * max(afford / used, 1 / 3)))
    if rate < opening:
        return opening if reopens else min(ceil(rate * afford / used), opening)
    # Visits are shorter than was supposed. Who is in cannot be put out again, so go gently.
    eases = holds and view.now >= since + MINUTE
    return ceil(rate * min(afford / used, tuning.EASE_QUEUE)) if eases else rate


def _repaced(rule: Decision, pressure: Pressure, view: View) -> int:
    """Who is in cannot be put out, so if they alone spend far too much, each is slowed."""
    since, full = view.live_since(rule.source), _pace(rule.each, pressure)
    settled = since and view.now >= since + tuning.SETTLES_SECONDS[pressure.resource] / 2
    afford = _afford(pressure) + pressure.headroom
    overspent = pressure.used is None or pressure.used - pressure.background > afford
    if not (rule.pace and settled and (overspent or rule.pace < full)):
        return rule.pace
    excess = view.found.excess(pressure.resource, pressure.site)
    inside = [piece for piece in excess.pieces if piece.rule and piece.rule.source == rule.source]
    load, holders = load_of(inside), {(p.row.client, p.row.request.agent) for p in inside}
    # Only a few that each ask often can be slowed without stopping readers. A log cannot count
    # those at a shared address, as many have the same browser. There the queue's rate counts them.
    shared = len(holders) > 2 * len({client for client, _ in holders})
    readers = shared and excess.per_minute(inside) < tuning.LONGEST_VISIT * rule.per_minute
    if load > 1.5 * afford and len(inside) >= 2 * len(holders) and not readers:
        each_asks = min(rule.pace, excess.per_minute(inside) / len(holders))
        return rate_within(each_asks * afford / load)
    return (
        min(nearest_rate(2 * rule.pace), full) if load < afford / 2 and not overspent else rule.pace
    )


def _held_back_at(rule: Decision, view: View) -> float:
    """When someone last had to wait for it, or was last refused by it."""
    if rule.action == "queue":
        return view.counts.backends.waited_at(rule.source.site)
    # A client has one account, in which its queue's refusals are too.
    gated = (counted_as(each.source) for each in view.rules[rule.cause].values() if each.gates)
    account = None if counted_as(rule.source) in gated else view.counts.ledger.of(rule.source)
    cells = account.minutes.items() if account else ()
    return max(
        ((minute + 1) * MINUTE for minute, cell in cells if cell[REFUSED_REQUESTS]), default=0
    )


def _are_needless(rules: list[Decision], pressure: Pressure, view: View) -> bool:
    if pressure.resource == "overload":  # its rules end with it
        return False
    latest = max(max(rule.created, _held_back_at(rule, view)) for rule in rules)
    return latest < view.now - tuning.NEEDLESS_AFTER_SECONDS


def _stepped_down(rule: Decision, view: View) -> Proposal:
    """A queue that nobody waits in may still be stopping what cannot pass."""
    if rule.action != "queue":
        return End(rule, "the host can afford it again")
    return Make(
        Decision(rule.source, "challenge", rule.cause, rule.reason, view.now, None, flood=True)
    )


def _lifted_if_useless(gate: Decision, pressure: Pressure, view: View) -> Iterator[Proposal]:
    """What a gate saves is the requests of those who never came back with a pass."""
    if gate.created > view.now - tuning.GATE_TRIED_SECONDS:
        return
    excess, sample = view.found.excess(pressure.resource), view.counts.sample.pages
    since = max(gate.created, view.now - tuning.QUIET_SECONDS, sample.complete_since)
    account = view.counts.ledger.of(gate.source)
    rows = [row for row in sample.since(since) if account in (row.named, row.client.account)]
    refused = (row for row in rows if row.request.status in REFUSALS)
    stopped = [row for row in refused if row.client.served_at < row.request.time]
    each = pressure.income if pressure.resource == "bandwidth" else view.counts.page_cost.per_page
    saved = each * sum(row.weight for row in stopped) * MINUTE / max(view.now - since, 1)
    if saved >= tuning.WORTH_A_GATE * pressure.income:
        return
    passing = [piece for piece in excess.pieces if piece.rule and piece.rule.source == gate.source]
    if load_of(passing) < tuning.LEAST_NEED * pressure.income:
        yield End(gate, "its flood has ended")
        return
    yield End(gate, "nearly everyone passed it, so it saved nothing")
    yield Rest(gate.source, view.now + tuning.GATE_RESTS_SECONDS)
    if not pressure.savings.at_floor:  # where the queue comes next
        asked = f"{60 * excess.per_minute(passing):,.0f} requests/h"
        yield NoRule(pressure.resource, "passed", gate.source, asked)


def _nobody_passes(rule: Decision, view: View) -> bool:
    """Whether the site's usual visitors should have got through it by now, and none has."""
    since, account = view.live_since(rule.source), view.counts.ledger.of(rule.source)
    if not (rule.gates and since and account):
        return False
    minutes = min(view.end - int(since // MINUTE) - 1, 60)
    usage = account.usage(view.end + 1, minutes + 1)
    if minutes < 1 or usage.served or not usage.refused_pages:
        return False
    return minutes * view.found.usual.visits_a_minute(rule.source) >= tuning.VISITS_MISSED


def _open_up(
    shut: Decision, rules: list[Decision], pressure: Pressure, view: View
) -> Iterator[Proposal]:
    for rule in rules:
        if rule.gates or rule.source.trait == "no-pass":
            yield End(rule, "nobody got through the gate")
    yield Rest(shut.source, view.now + tuning.RELEASE_HOLDS_SECONDS, whole_site=True)
    yield NoRule(pressure.resource, "shut", shut.source, "no page was served under its gate")
