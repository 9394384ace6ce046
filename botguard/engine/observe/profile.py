"""What kind of source an account is. Every stage that needs to know asks here."""

from heapq import nlargest

from botguard.engine import tuning
from botguard.engine.observe.accounts import Account
from botguard.engine.observe.claims import has_many_owners
from botguard.engine.observe.counts import Counts
from botguard.model.bots import Bot
from botguard.model.text import MINUTE
from botguard.settings.policy import Limits


def _is_valued(bot: Bot) -> bool:
    return bot.protected or bot.category == "ai-user" or has_many_owners(bot)


def is_valued(account: Account) -> bool:
    """It has no fixed limit. Its name is only a claim, so one address can forfeit that."""
    return account.bot is not None and _is_valued(account.bot)


def has_crawler_limits(account: Account) -> bool:
    bot, kind = account.bot, account.source.kind
    if bot is None or bot.category == "tool" or (kind == "client" and not account.detached):
        return False
    spoofed = kind == "impostor" or account.spoofed
    return not _is_valued(bot) or (bot.protected and spoofed)


def crawler_limits(account: Account, limits: Limits) -> Limits:
    """A lesser search engine has more than other crawlers."""
    if not (account.bot and account.bot.lesser_search and account.source.kind == "crawler"):
        return limits
    keys = ("crawler_pages_per_hour", "crawler_pages_per_day", "crawler_gb_per_day")
    more = {key: getattr(limits, key) * tuning.LESSER_SEARCH_FACTOR for key in keys}
    return limits.model_copy(update=more)


def budgeted(counts: Counts, end: int) -> list[Account]:
    """The sources that share a budget: those with a rule, and the heaviest declared crawlers.

    Any other traffic is judged by its signature, so no choice of names can spread a flood thin.
    """
    rules = counts.watchlist
    ruled = {rule.source for rule in rules.automatic}
    accounts = list(counts.ledger.active(end, 60))
    crawlers = [a for a in accounts if a.source not in ruled and _is_declared(a, end)]
    if len(crawlers) > tuning.MOST_BUDGETED:
        crawlers = nlargest(tuning.MOST_BUDGETED, crawlers, key=lambda a: _weight(a, end))
    return [*(account for account in accounts if account.source in ruled), *crawlers]


def _is_declared(account: Account, end: int) -> bool:
    bot, kind = account.bot, account.source.kind
    if bot is None or bot.category == "tool" or has_many_owners(bot):
        return False
    if kind != "agent":
        return kind != "client" or account.detached
    usage = account.usage(end, 60)
    settled = account.first_seen < end * MINUTE - tuning.KEEPS_ITS_NAME_SECONDS
    return settled and usage.lenient < usage.pages / 2


def _weight(account: Account, end: int) -> float:
    usage = account.usage(end, 10)
    return usage.pages + usage.bytes / 1e6
