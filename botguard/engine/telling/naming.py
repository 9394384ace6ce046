"""Sources and rules in words."""

from shlex import quote

from botguard.engine.traffic.account import Account
from botguard.engine.traffic.clients import fingerprint
from botguard.model.rules import Rule, Source
from botguard.model.text import duration, printable


def handle(source: Source) -> str:
    """What the operator types to name a source. A stranger's string must not reach their shell."""
    if source.kind == "agent":
        return f"agent:{fingerprint(source.key):08x}"
    return f"impostor:{source.key}" if source.kind == "impostor" else source.key


def name_of(source: Source, account: Account | None = None) -> str:
    kind, key = source
    if kind == "agent":
        return f'User agent "{printable(key, 140)}"'
    if kind == "impostor":
        return f"Impostors of {key}"
    if kind == "swarm":
        return f"Swarm on {key}"
    if kind == "client" and account and account.bot:
        role = "posing as" if account.spoofed else "calling itself"
        return f"{key} ({role} {printable(account.bot.name, 40)})"
    return key


def short_name(source: Source, account: Account | None = None) -> str:
    """For a title, which has to fit a lock screen."""
    if source.kind != "agent":
        return name_of(source)
    if account and account.bot:
        return f'Unlisted crawler "{printable(account.bot.name, 32)}"'
    return f'User agent "{printable(source.key, 32)}"'


def done(rule: Rule, enforcing: bool = True) -> str:
    word = {"throttle": "throttled", "block": "blocked", "challenge": "challenged"}.get(
        rule.action, "allowed"
    )
    return word if enforcing else f"would be {word}"


def terms(rule: Rule, now: float) -> str:
    """As in " to 3 pages/min for 6 h"."""
    unit = "pages" if rule.pages_only else "requests"
    unit = unit[:-1] if rule.per_minute == 1 else unit
    rate = f" to {'a shared ' * bool(rule.bucket)}{rule.per_minute:,} {unit}/min"
    until = " until released" if rule.expires is None else f" for {duration(rule.expires - now)}"
    return rate * (rule.action == "throttle") + until * (rule.origin != "config")


def action_line(rule: Rule, now: float, enforcing: bool) -> str:
    action = f"{done(rule, enforcing).capitalize()}{terms(rule, now)}"
    if not enforcing:
        return f"{action}, but botguard is only observing."
    return f"{action}. Undo: botguard release {quote(handle(rule.source))}"
