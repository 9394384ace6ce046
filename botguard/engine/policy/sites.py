"""An automatic rule goes on the site where the cost is, unless that is spread."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from botguard.engine import tuning
from botguard.engine.observe.spending import demand_of
from botguard.engine.policy.view import End, Make, Proposal, View
from botguard.model.rules import Decision
from botguard.model.sources import Source, is_site_name
from botguard.model.text import MINUTE

_LEFT_ALONE = "/"  # stands for the sites whose settings keep automatic rules off a request


def place(proposals: Sequence[Proposal], view: View) -> Iterator[Proposal]:
    """The same proposals with their sites, and any to widen a rule whose source has moved on."""
    if len(view.counts.ledger.sites) < 2 and not view.settings.sites:
        yield from proposals
        return
    settled = {p.rule.key for p in proposals if isinstance(p, Make | End)}
    again = [
        Make(rule)
        for rule in (view.rules.automatic if view.thorough else ())
        if rule.on_site and rule.key not in settled
    ]
    made = [p.rule for p in (*proposals, *again) if isinstance(p, Make) and _needs_a_site(p.rule)]
    costs = _costs_by_site(made, view) if made else {}
    for proposal in (*again, *proposals):
        if not (isinstance(proposal, Make) and _needs_a_site(proposal.rule)):
            yield proposal
            continue
        rule = proposal.rule
        old = view.rules[rule.cause].get(rule.source)
        site = _site(costs.get(rule.source, {}), rule, old, view)
        if site != _LEFT_ALONE:
            yield Make(replace(rule, on_site=site))


def _needs_a_site(rule: Decision) -> bool:
    """The ladder places its gates itself, with the rules that go together with them."""
    return rule.automatic and not (rule.gates or rule.people or rule.cause == "overload")


def _costs_by_site(rules: Iterable[Decision], view: View) -> dict[Source, dict[str, float]]:
    """Each source's pages a minute at each site, a dear page counting for more."""
    counts, actions = view.counts, view.exemptions.actions
    by_bytes = {rule.source: not rule.pages_only and rule.cause != "cpu" for rule in rules}
    matcher = view.found.matchers.of_sources(by_bytes)
    costs: dict[Source, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    since = view.now - tuning.PLACED_BY_MINUTES * MINUTE
    for stream, of_bytes in ((counts.sample.pages, False), (counts.sample.bytes, True)):
        minutes = max(1, (view.now - max(since, stream.complete_since)) / MINUTE)
        for row in stream.since(since):
            met = matcher.match(row.request)
            if met and by_bytes[met.source] == of_bytes:
                cost = (
                    row.weight if of_bytes else demand_of(row, counts) / counts.page_cost.per_page
                )
                site = row.request.host
                site = _LEFT_ALONE if actions.settles(site, row.bot) else site
                costs[met.source][site] += cost / minutes
    return costs


def _site(costs: dict[str, float], rule: Decision, old: Decision | None, view: View) -> str:
    """A rule is never narrowed again once it is wide, or the source would lead it to and fro."""
    total = sum(costs.values())
    if not total:
        return old.on_site if old else ""
    if old is None and costs.get(_LEFT_ALONE, 0) >= tuning.ONE_SITE * total:
        return _LEFT_ALONE
    costs = {site: cost for site, cost in costs.items() if site != _LEFT_ALONE}
    total = sum(costs.values())
    site = old.on_site if old else max(sorted(costs), key=costs.__getitem__)
    elsewhere = total - costs.get(site, 0)
    few = elsewhere <= max(rule.per_minute, tuning.ELSEWHERE_PER_MINUTE)
    mostly = old is not None or costs[site] >= tuning.ONE_SITE * total
    several = len(view.counts.ledger.sites) > 1
    return site if few and mostly and several and is_site_name(site) else ""
