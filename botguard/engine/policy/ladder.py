"""The ladder: what to do about traffic that is not a named crawler's, on a host that is short.

1. What has shown that it is no person is throttled. Browsers' page loads meet the gate.
2. At the floor, what may serve people and cannot be gated shares a throttle, and passes are paced.
3. At the floor, browsers that pass the gate are queued.

An overload is at the floor from the start, and takes all three at once. `admission` has the rules
of the last two. `budget` sets the robots' rates, and blocks those that keep hammering.
"""

from collections.abc import Iterator, Sequence

from botguard.engine import tuning
from botguard.engine.identify.excess import Excess, Piece, Traffic, load_of
from botguard.engine.identify.signature import OF_ANY, OF_PAGES, Signature
from botguard.engine.policy.admission import hold_back
from botguard.engine.policy.rates import nearest_rate, pass_percent
from botguard.engine.policy.step import Rung, Step
from botguard.engine.policy.view import Make, NoRule, Proposal, View
from botguard.engine.resources.pressure import Pressure
from botguard.model.paths import EVERYWHERE
from botguard.model.requests import HAS_PASS
from botguard.model.rules import MAX_PATH_RULES, Decision
from botguard.model.sources import Source, Trait

_TRAITS: dict[Traffic, tuple[Trait, ...]] = {"pages": OF_PAGES, "calls": ("no-pass",)}
_MOST_PATHS = MAX_PATH_RULES // 2 - 2  # the automatic half, less the two that go with a queue


def propose(view: View) -> Iterator[Proposal]:
    """Against each overload, while pages queue. For the other resources `budget` climbs it."""
    for pressure in view.pressures:
        if pressure.resource == "overload" and pressure.level != "calm" and pressure.used is None:
            steps = next_steps(view, pressure, pressure.income)
            yield from carry_out(steps, view, pressure, pressure.income)
            yield from _throttle_robots([s for s in steps if s.rung == "robots"], view, pressure)


def next_steps(view: View, pressure: Pressure, room: float) -> list[Step]:
    """Robots first and then the heaviest, until what is left fits the `room` that the host has."""
    excess = view.found.excess(pressure.resource, pressure.site)
    # What is on the last step already will be made to fit, by its rates.
    free = [piece for piece in excess.pieces if not _is_on_the_last_step(piece, view, pressure)]
    need = max(load_of(free) - room, tuning.LEAST_NEED * pressure.income)
    if load_of(free) - excess.usual_load < tuning.MOSTLY * need:
        return []
    least, room = tuning.A_PART * max(need, pressure.income), room + excess.load - load_of(free)
    groups: dict[Traffic, list[Piece]] = {}
    for piece in free:
        groups.setdefault(piece.traffic, []).append(piece)
    steps: list[Step] = []
    for traffic in sorted(groups, key=lambda each: (each != "robots", -load_of(groups[each]))):
        pieces = groups[traffic]
        if load_of(pieces) < least or not excess.goes_on(pieces):
            continue
        for signature in _signatures(traffic, pieces, view, pressure, least):
            if load_left(steps, excess) <= room:
                return steps
            step = Step.of(signature, traffic, excess, view, pressure.site)
            notable = signature.share.is_unusual or signature.load >= least
            if notable and _is_allowed(step, steps, view):
                steps.append(step._replace(rung=_rung(step, excess, view, pressure)))
    return steps


def load_left(steps: Sequence[Step], excess: Excess) -> float:
    """The load that gets no new rule."""
    taken = (step for step in steps if step.rung in ("robots", "gate", "hold"))
    return excess.load - sum(step.signature.load for step in taken)


def _is_on_the_last_step(piece: Piece, view: View, pressure: Pressure) -> bool:
    rule = piece.rule and view.rules[pressure.resource].get(piece.rule.source)
    if rule and rule.action == "queue":
        # Only a queue on the whole site decides who gets a pass to post with.
        return rule.source.key == EVERYWHERE or not _is_a_post(piece)
    return rule is not None and rule.people and not rule.gates


def _is_a_post(piece: Piece) -> bool:
    return piece.row.request.method not in ("GET", "HEAD")


def _signatures(
    traffic: Traffic, pieces: list[Piece], view: View, pressure: Pressure, least: float
) -> Iterator[Signature]:
    search = view.found.search(pressure.resource, view.exemptions.reason)
    if pressure.resource == "overload":  # the budget would be too slow for named crawlers
        for account in dict.fromkeys(filter(None, (piece.row.named for piece in pieces))):
            own = [piece for piece in pieces if piece.row.named is account]
            if account.source.matched_by == "name" and load_of(own) >= least:
                yield search.signature({account.source: own})
                pieces = [piece for piece in pieces if piece.row.named is not account]
    if not view.exemptions.gates(pressure.site):
        yield from search.find(pieces, OF_ANY, tuning.MOST_THROTTLED)
    elif traffic == "pages" and 2 * load_of(filter(_is_a_post, pieces)) > load_of(pieces):
        yield search.signature({Source("swarm", EVERYWHERE): pieces})
    else:
        senders = tuning.MOST_GATED if traffic == "pages" else tuning.MOST_THROTTLED
        yield from search.find(pieces, _TRAITS.get(traffic, OF_ANY), senders)


def _is_allowed(step: Step, earlier: Sequence[Step], view: View) -> bool:
    sources = {rule.source for rule in view.rules.automatic}
    sources.update(source for each in (step, *earlier) for source in each.sources)
    has_room = sum(bool(source.pattern) for source in sources) <= _MOST_PATHS
    return has_room and not any(map(view.exemptions.reason, step.sources))


def _rung(step: Step, excess: Excess, view: View, pressure: Pressure) -> Rung:
    signature = step.signature
    if step.traffic == "robots" and not _meets_people(signature, excess):
        return "robots"
    if step.gated and step.traffic == "pages" and pressure.resource != "overload":
        rested = [source for source, until in view.rules.rested.items() if until > view.now]
        new = (p for p in signature.pieces if not (p.rule or p.row.request.marks & HAS_PASS))
        untried = [piece for piece in new if not _meets(rested, piece)]
        if 2 * load_of(untried) > signature.load:
            return "gate"
    may_be_browsers = step.traffic in ("pages", "calls", "hidden")
    if may_be_browsers and not (step.gated or signature.share.is_unusual):
        return "ungated"
    paid_for = pressure.savings.bought and step.traffic != "calls"
    return "hold" if pressure.savings.at_floor and not paid_for else "savings"


def _meets_people(signature: Signature, excess: Excess) -> bool:
    """Whether apps or webhooks ask for the same, usually or just now."""
    wide = [source for source in signature.parts if source.kind == "swarm"]
    met = load_of(p for p in excess.pieces if p.traffic != "robots" and _meets(wide, p))
    share = max(signature.share.unnamed, met / signature.load)
    return share > tuning.USUAL_PROGRAMS or not signature.share.is_unusual


def _meets(sources: Sequence[Source], piece: Piece) -> bool:
    """A sender's source is taken to meet only its own requests."""
    own = (piece.row.client.key, piece.row.client.network, piece.row.request.agent)
    return any(
        source.narrows_to(piece.row.request)
        for source in sources
        if source.kind in ("swarm", "owner") or source.key in own
    )


def carry_out(steps: list[Step], view: View, pressure: Pressure, room: float) -> Iterator[Proposal]:
    """All but the robots' throttles."""
    cause, excess = pressure.resource, view.found.excess(pressure.resource, pressure.site)
    for step in steps:
        for source in step.sources if step.rung == "gate" else ():
            yield Make(
                Decision(source, "challenge", cause, step.reason, view.now, None, flood=True)
            )
    held = [step for step in steps if step.rung == "hold"]
    afford = room + pressure.savings.for_people
    # What is outside the signatures is paid for first.
    load = max(afford - load_left(steps, excess), afford / 3)
    for step in sorted(held, key=lambda step: step.traffic == "pages"):  # a queue replaces a gate
        yield from hold_back(step, load / len(held), view, pressure)
    for step in sorted(steps, key=lambda step: -step.signature.load)[:1]:
        if step.rung in ("savings", "ungated") and not pressure.savings.bought:
            figures = f"{60 * step.per_minute:,.0f} requests/h"
            yield NoRule(cause, step.rung, step.sources[0], figures)


def _throttle_robots(steps: list[Step], view: View, pressure: Pressure) -> Iterator[Make]:
    rate = nearest_rate(tuning.ROBOTS_IN_OVERLOAD * pressure.income)
    sources = {source: step for step in steps for source in step.sources}
    for source, step in sources.items():
        rule = Decision(
            source,
            "throttle",
            "overload",
            step.reason,
            created=view.now,
            expires=None,
            per_minute=rate,
            pages_only=not step.assets,
            pass_percent=pass_percent(rate, sum(each.per_minute for each in steps)),
            bucket=f"robots {pressure.site}" if len(sources) > 1 else "",
            flood=True,
        )
        yield Make(rule)
