"""The rules that `crawlers.treat`, and each site's own, ask for."""

from collections.abc import Iterator
from itertools import islice

from botguard.engine.policy.view import Make, Proposal, View
from botguard.model.rules import ACTIONS, MAX_BY_OPERATOR, Action, Decision
from botguard.model.sources import Source
from botguard.settings.policy import ConfiguredAction

_FIRST_PASS_PERCENT = 50  # where nginx can only shed, until the demand has been measured


def propose(view: View) -> Iterator[Proposal]:
    actions, rules = view.exemptions.actions, view.rules["config"]
    if not actions:
        return
    wanted: dict[Source, ConfiguredAction | None] = {}
    accounts = view.counts.ledger.accounts.values() if view.thorough else view.found.crossed
    # No table has an unlisted crawler, so nginx cannot know its category.
    unlisted = [account for account in accounts if account.source.kind == "agent" and account.bot]
    keys = {}
    for site, treatment in (("", actions), *actions.sites.items()):
        keys[site] = treatment.key
        wanted |= {a.source._replace(site=site): treatment.of(a.bot) for a in unlisted}
        if view.thorough:
            # A site that excepts one crawler of a category needs its own rule for the others.
            categories = {c: a for c, a in actions.by_category.items() if treatment.changes(c)}
            categories |= treatment.by_category
            wanted |= {Source("category", name, site): a for name, a in categories.items()}
            wanted |= {Source("crawler", name, site): a for name, a in treatment.by_name.items()}
    new = (
        _rule(source, action, keys[source.site], view)
        for source, action in wanted.items()
        if action and action != "allow" and source not in rules
    )
    yield from map(Make, islice(new, max(0, MAX_BY_OPERATOR - len(rules))))


def _rule(source: Source, action: Action, key: str, view: View) -> Decision:
    rate = view.settings.crawlers.throttle_per_minute if ACTIONS[action].has_rate else 0
    reason = f"set by {key} in the configuration"
    return Decision(
        source, action, "config", reason, view.now, None, rate, pass_percent=_FIRST_PASS_PERCENT
    )
