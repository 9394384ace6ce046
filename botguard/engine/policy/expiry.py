"""When a rule is renewed, and when it ends because its time is up or its source is exempt."""

from collections.abc import Iterator

from botguard.engine import tuning
from botguard.engine.policy import limits
from botguard.engine.policy.view import End, Hold, Proposal, Renew, View
from botguard.model.rules import Decision
from botguard.settings.policy import Rules


def lead_seconds(settings: Rules) -> float:
    """How long before its end a rule is considered for renewal."""
    return min(tuning.RENEW_BEFORE_SECONDS, settings.duration / 4)


def propose(view: View) -> Iterator[Proposal]:
    soon = view.now + lead_seconds(view.settings.rules)
    for rule in view.rules if view.rules.next_expiry <= soon else ():
        if rule.expires is None or rule.expires > soon:
            continue
        if _is_still_needed(rule, view):
            yield Renew(rule)
        elif rule.expires <= view.now:
            yield End(rule, "it has slowed down" if rule.automatic else "its time is up")
    for rule in view.rules.automatic if view.thorough else ():
        lasted = view.now - rule.created
        if lasted >= tuning.SEARCH_THROTTLE_SECONDS and view.exemptions.is_search(rule.source):
            yield Hold(rule.source, view.now + tuning.SEARCH_REST_SECONDS)
            yield End(rule, "a search engine is throttled for under a day")
        elif why := view.exemptions.reason(rule.source, rule.action):
            yield End(rule, why)


def _is_still_needed(rule: Decision, view: View) -> bool:
    account = view.counts.ledger.of(rule.source)
    if account is None:
        return False
    if rule.cause == "limit":
        return limits.keeps_on(rule, account, view)
    if rule.people or rule.cause == "overload":  # `admission` ends these
        return rule.cause in view.pressed
    return rule.cause in view.pressed and account.usage(view.end + 1, 60).requests > 0
