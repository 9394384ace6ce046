"""Rules on the sources that are over a fixed limit. These hold whatever the pressure."""

from collections.abc import Iterator
from dataclasses import replace

from botguard.engine import tuning
from botguard.engine.identify.limits import Reading, client_readings
from botguard.engine.observe.accounts import Account
from botguard.engine.observe.profile import crawler_limits, has_crawler_limits, is_valued
from botguard.engine.policy.rates import pass_percent, rate_within
from botguard.engine.policy.view import Make, Proposal, View
from botguard.model.rules import MAX_PER_MINUTE, Decision
from botguard.model.sources import Source
from botguard.model.text import MINUTE, size
from botguard.settings.policy import Limits

_RATES = {"failed pages": tuning.FAILING_RATE, "login posts": tuning.LOGIN_RATE}
_WINDOWS = {10: "10 minutes", 20: "20 minutes", 60: "an hour", 1440: "a day"}


def propose(view: View) -> Iterator[Proposal]:
    rules, proposed = view.rules["limit"], set[Source]()
    for account, crossed in view.found.crossed.items():
        old, limits = rules.get(account.source), crawler_limits(account, view.settings.limits)
        if old and _has_pages_left_today(old, account, limits):
            yield Make(replace(old, per_minute=_rate(limits.crawler_pages_per_hour / 60)))
            continue
        due = (r for r in crossed if not _is_left_to_its_parent(account, r, proposed, view))
        strictest: dict[Source, Decision] = {}
        for rule in sorted((_rule(account, reading, view) for reading in due), key=_laxity):
            strictest.setdefault(rule.source, rule)
        for source, rule in strictest.items():
            wider = (rules.get(source), rules.get(source.whole), strictest.get(source.whole))
            if all(
                _laxity(rule) < _laxity(other) for other in wider if other and other is not rule
            ):
                proposed.add(source)
                yield Make(rule)


def _rule(account: Account, reading: Reading, view: View) -> Decision:
    end, window = account.newest + 1, _WINDOWS[reading.minutes]
    source = _source(account, reading)
    old = view.rules["limit"].get(source)
    if reading.unit == "bytes":
        day = account.day(end)
        each = day.bytes / max(1, day.requests - day.refused_requests)
        rate = rate_within(reading.limit / each / reading.minutes)
        reason = f"{size(reading.used)} in {window}, over the limit of {size(reading.limit)}"
    else:
        rate = _rate(min(reading.limit / reading.minutes, _RATES.get(reading.unit, MAX_PER_MINUTE)))
        used = f"{reading.used:,.0f} {reading.unit} in {window}"
        reason = f"{used}, over the limit of {reading.limit:,.0f}"
    block = False
    scripted = (reading.unit, reading.minutes, reading.lenient) == ("pages", 10, False)
    if scripted and old and view.now >= old.created + tuning.BLOCK_AFTER_SECONDS:
        reason = f"kept on after a throttle: {reason}"
        # If it is a search engine after all, 429 slows it, while 403 would drop pages from it.
        block = not _may_be_search(account)
        rate = 0 if block else _rate(rate / tuning.SEARCH_RATE_DIVISOR)
    demand = max(account.usage(end, 2).pages / 2, account.usage(end, 10).pages / 10)
    return Decision(
        source,
        "block" if block else "throttle",
        "limit",
        reason,
        created=view.now,
        expires=None,
        per_minute=rate,
        pages_only=reading.unit != "bytes" and (old is None or old.pages_only),
        pass_percent=pass_percent(rate, demand),
    )


def _source(account: Account, reading: Reading) -> Source:
    """Narrowed to the offence, where other people may share the address."""
    source = account.source
    if reading.unit == "login posts":
        return source._replace(trait="post")
    if source.kind == "client" and reading.unit == "pages" and not reading.lenient:
        others = account.usage(account.newest + 1, 60).lenient >= tuning.OTHERS_AT_AN_ADDRESS
        return source._replace(trait=account.script_trait) if others else source
    return source


def _may_be_search(account: Account) -> bool:
    return account.bot is not None and account.bot.never_blocked and not account.spoofed


def _laxity(rule: Decision) -> int:
    return -1 if rule.action == "block" else rule.per_minute


def _rate(per_minute: float) -> int:
    return max(1, min(int(per_minute), MAX_PER_MINUTE))


def _has_pages_left_today(rule: Decision, account: Account, limits: Limits) -> bool:
    """A crawler that comes in bursts gets few of its daily pages at the daily rate."""
    daily = rule.pages_only and rule.per_minute == _rate(limits.crawler_pages_per_day / 1440)
    eases = rule.per_minute < _rate(limits.crawler_pages_per_hour / 60)
    if not (daily and eases and has_crawler_limits(account)):
        return False
    # Half, as a steady crawler gets well over that at the daily rate, and must keep it.
    return account.day(account.newest + 1).served < limits.crawler_pages_per_day / 2


def _is_left_to_its_parent(
    client: Account, reading: Reading, proposed: set[Source], view: View
) -> bool:
    """An address of a crawler needs no rule of its own if the crawler has one, or no limit."""
    parent = view.counts.ledger.accounts.get(client.parent) if client.parent else None
    if parent is None or reading.unit == "login posts":
        return False
    rule = view.rules.in_force.get(parent.source)
    if rule or (parent.source in proposed and not view.exemptions.reason(parent.source)):
        return rule is None or rule.action != "challenge"
    listed = parent.source.kind != "agent"  # anyone can make up a monitor's name
    return listed and is_valued(parent) and (reading.unit == "pages" or _may_be_search(parent))


def keeps_on(rule: Decision, account: Account, view: View) -> bool:
    """Refused requests are still demand, so a source that has not let up keeps its rule."""
    limits = crawler_limits(account, view.settings.limits)
    term = view.counts.terms.by_source[rule.source]
    if account.source.kind == "client":
        hour = client_readings(account, view.end, 60, limits, 60)
        if any(reading.used > reading.limit / 2 for reading in hour):
            return True
    if not has_crawler_limits(account):
        return False
    rate = min(rule.per_minute or MAX_PER_MINUTE, limits.crawler_pages_per_day / 1440)
    allowed = max(tuning.KEEPS_ON_PAGES, rate * (view.now - term.began) / MINUTE)
    downloading = not rule.pages_only and account.usage(view.end, 60).requests > 60 * rate
    return downloading or account.total_pages - term.pages > allowed
