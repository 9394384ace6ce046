"""The rules that the settings ask for: each [[rule]], `crawlers.treat`, and each site's own."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

from botguard.engine.policy.view import Make, Proposal, View
from botguard.engine.tuning import QUEUE_PER_MINUTE
from botguard.model.rules import ACTIONS, MAX_BY_OPERATOR, Action, Decision
from botguard.model.sources import Source
from botguard.model.text import printable
from botguard.settings.policy import ConfiguredAction
from botguard.settings.rules import WrittenRule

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
    written = (
        _written(source, rule, view)
        for source, rule in actions.written.items()
        if source not in rules
    )
    treated = (
        _rule(source, action, f"set by {keys[source.site]} in the configuration", view)
        for source, action in wanted.items()
        if action and action != "allow" and source not in rules and source not in actions.written
    )
    yield from map(Make, islice(chain(written, treated), max(0, MAX_BY_OPERATOR - len(rules))))


def _written(source: Source, written: WrittenRule, view: View) -> Decision:
    entry = written.entry
    why = f" ({entry.reason})" if entry.reason else ""
    rule = _rule(source, entry.action, printable(f"set in {written.file}{why}"), view)
    rate = entry.per_minute or rule.per_minute
    return replace(rule, per_minute=rate, written=True, networks=written.networks)


def default_rate(action: Action, view: View) -> int:
    return QUEUE_PER_MINUTE if action == "queue" else view.settings.crawlers.throttle_per_minute


def _rule(source: Source, action: Action, reason: str, view: View) -> Decision:
    rate = default_rate(action, view) if ACTIONS[action].has_rate else 0
    return Decision(
        source, action, "config", reason, view.now, None, rate, pass_percent=_FIRST_PASS_PERCENT
    )
