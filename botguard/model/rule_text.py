"""Rules in words."""

from shlex import quote

from botguard.model.history import PastRule
from botguard.model.rules import ACTIONS, Decision
from botguard.model.text import duration, plural


def action_word(rule: Decision, enforcing: bool = True) -> str:
    done = ACTIONS[rule.action].done
    return done if enforcing else f"would be {done}"


def rule_terms(rule: Decision, enforcing: bool = True) -> str:
    """As in "throttled to 3 pages/min"."""
    phrase = action_word(rule, enforcing)
    if rule.action == "queue":
        phrase += f" at {plural(rule.per_minute, 'new visitor')}/min"
    elif rule.has_rate:
        unit = ("page" if rule.pages_only else "request") + ("" if rule.per_minute == 1 else "s")
        phrase += f" to {'a shared ' if rule.bucket else ''}{rule.per_minute:,} {unit}/min"
    return f"{phrase} at {rule.on_site}" if rule.on_site else phrase


def rule_phrase(rule: Decision, now: float, enforcing: bool = True) -> str:
    """As in "throttled to 3 pages/min for 6 h"."""
    phrase = rule_terms(rule, enforcing)
    if rule.cause == "config":
        return phrase
    until = "until released" if rule.expires is None else f"for {duration(rule.expires - now)}"
    return f"{phrase} {until}"


def past_rule_phrase(rule: PastRule) -> str:
    action = ACTIONS[rule["action"]]
    rate = f" to {rule['per_minute']:,}/min" if action.has_rate else ""
    would = "" if rule["live"] or rule["action"] == "allow" else "would be "
    return would + action.done + rate


def undo_command(rule: Decision) -> str:
    return f"sudo botguard release {quote(rule.source.id)}"
