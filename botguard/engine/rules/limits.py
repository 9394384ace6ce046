"""The fixed limits, which hold whatever the pressure. Their windows run on the log's time."""

from dataclasses import replace
from typing import Any, NamedTuple

from botguard.engine.rules.book import Rulebook
from botguard.engine.rules.rates import pass_percent, rate_within
from botguard.engine.traffic.account import Account
from botguard.engine.traffic.conduct import PROTECTED, conduct, set_lone_addresses_apart
from botguard.engine.traffic.counting import Traffic
from botguard.model.rules import MAX_PER_MINUTE, Action, Rule, Source
from botguard.model.text import HOUR, MINUTE, size
from botguard.settings.policy import Limits

_STALE = HOUR  # a backlog older than this is history, and calls for no rule
_RECHECK_PAGES = 100
_KEEPS_ON = 10 * MINUTE


class Breach(NamedTuple):
    per_minute: int
    reason: str
    pages_only: bool = True
    action: Action = "throttle"


def _rate(per_minute: float) -> int:
    return max(1, min(int(per_minute), MAX_PER_MINUTE))


class FixedLimits:
    def __init__(self, limits: Limits, traffic: Traffic, book: Rulebook) -> None:
        self._limits = limits
        self._traffic = traffic
        self._book = book
        self._rules = book.layers["limit"]
        self._terms: dict[Source, tuple[float, int]] = {}  # when each began, and the total then

    def check(self, account: Account, now: float) -> Rule | None:
        """The rule that is new or stricter, if this source has crossed a limit."""
        pages, sent = account.check_at
        if account.total_pages < pages and account.total_bytes < sent:
            return None
        if account.closed or account.newest * MINUTE < now - _STALE:
            return None
        breach = self._breach(account, now)
        end = account.newest + 1
        old = self._rules.get(account.source)
        is_news = breach and (old is None or _stricter(breach, old))
        if is_news and set_lone_addresses_apart(self._traffic.ledger, account, end):
            breach = self._breach(account, now)
        if old and self._has_pages_left_today(old, account):
            hourly = _rate(self._limits.crawler_pages_per_hour / 60)
            self._book.put("limit", replace(old, per_minute=hourly))
            return None
        if breach is None or (old and not _stricter(breach, old)):
            return None
        demand = max(account.usage(end, 2).pages / 2, account.usage(end, 10).pages / 10)
        rule = Rule(
            account.source,
            breach.action,
            "limit",
            breach.reason,
            now,
            None,
            breach.per_minute,
            breach.pages_only and (old is None or old.pages_only),
            pass_percent(breach.per_minute, demand),
        )
        made = self._book.propose("limit", rule, now)
        if made and (old is None or old.action != made.action):
            self._terms[account.source] = (now, account.total_pages)
        return made

    def _has_pages_left_today(self, rule: Rule, account: Account) -> bool:
        limits = self._limits
        daily = rule.pages_only and rule.per_minute == _rate(limits.crawler_pages_per_day / 1440)
        eases = rule.per_minute < _rate(limits.crawler_pages_per_hour / 60)
        if not (daily and eases and _has_crawler_limits(account)):
            return False
        # Half, as a steady crawler gets well over that at the daily rate, and must keep it.
        return account.day(account.newest + 1).served < limits.crawler_pages_per_day / 2

    def _breach(self, account: Account, now: float) -> Breach | None:
        """The strictest limit crossed. Also works out how long checking can be put off."""
        room = [float(self._limits.crawler_pages_per_hour), self._limits.crawler_gb_per_day * 1e9]
        breaches = []
        if account.source.kind == "client":
            breaches += self._as_client(account, room, now)
        if _has_crawler_limits(account):
            breaches += self._as_crawler(account, room)
        recheck = min(max(_RECHECK_PAGES, account.total_pages / 10), 5 * _RECHECK_PAGES)
        account.check_at = (
            account.total_pages + (room[0] + 1 if room[0] >= 0 else recheck),
            account.total_bytes + (room[1] + 1 if room[1] >= 0 else 1e8),
        )
        return min(breaches, key=lambda b: (b.action != "block", b.per_minute), default=None)

    def _as_crawler(self, account: Account, room: list[float]) -> list[Breach]:
        limits, end = self._limits, account.newest + 1
        hour, day = account.usage(end, 60), account.day(end)
        new_pages = account.total_pages - account.pardoned[0]
        # Once throttled it may still have a day's pages, even if it wants them all in a few hours.
        today = day.served if account.source in self._rules else day.pages
        breaches = []
        for pages, limit, minutes, period in (
            (hour.pages, limits.crawler_pages_per_hour, 60, "an hour"),
            (today, limits.crawler_pages_per_day, 1440, "a day"),
        ):
            pages = min(pages, new_pages)
            room[0] = min(room[0], limit - pages)
            if pages > limit:
                reason = f"{pages:,.0f} pages in {period}, over the limit of {limit:,}"
                breaches.append(Breach(_rate(limit / minutes), reason))
        sent, most = min(day.bytes, account.total_bytes - account.pardoned[1]), room[1]
        room[1] -= sent
        if sent > most:
            each = day.bytes / max(1, day.requests - day.refused_requests)
            reason = f"{size(sent)} in a day, over the limit of {size(most)}"
            breaches.append(Breach(rate_within(most / each / 1440), reason, pages_only=False))
        return breaches

    def _as_client(self, account: Account, room: list[float], now: float) -> list[Breach]:
        limit, end = self._limits.client_pages_per_10_minutes, account.newest + 1
        usage = account.usage(end, 10)
        pages = min(usage.pages, account.total_pages - account.pardoned[0])
        room[0] = limit - pages
        if pages <= limit or conduct(account, usage) in ("browser", "api"):
            return []
        if account.within is not None and not self._stands_alone(account, account.within, end):
            return []
        reason = f"{pages:,.0f} pages in 10 minutes, over the limit of {limit:,}"
        old = self._rules.get(account.source)
        if old is None or now < old.created + _KEEPS_ON:
            return [Breach(_rate(limit / 10), reason)]
        reason = f"kept on after a throttle: {reason}"
        # If it is a search engine after all, 429 slows it, while 403 would drop pages from it.
        if _may_be_search_engine(account):
            return [Breach(_rate(limit / 200), reason)]
        return [Breach(0, reason, action="block")]

    def _stands_alone(self, client: Account, within: Source, end: int) -> bool:
        """Whether a client that is part of something larger needs a rule of its own."""
        whole = self._traffic.ledger.accounts.get(within)
        if whole is None:
            return True
        set_lone_addresses_apart(self._traffic.ledger, whole, end)
        if client.apart:
            return True
        protected = whole.bot is not None and whole.bot.category in PROTECTED
        return not protected and within not in self._book.in_force()

    def renew(self, rule: Rule, now: float) -> bool:
        """Refused requests are still demand, so a source that has not let up keeps its rule."""
        account = self._traffic.ledger.accounts.get(rule.source)
        if account is None:
            return False
        began, pages_then = self._terms.get(rule.source, (rule.created, account.total_pages))
        rate = self._limits.client_pages_per_10_minutes / 20
        if _has_crawler_limits(account):
            rate = min(rule.per_minute or rate, self._limits.crawler_pages_per_day / 1440)
        keeps_on = account.total_pages - pages_then > max(10, rate * (now - began) / MINUTE)
        if not rule.pages_only:
            keeps_on |= account.usage(int(now // MINUTE), 60).requests > 60 * rate
        if keeps_on:
            self._terms[rule.source] = (now, account.total_pages)
            self._book.put("limit", replace(rule, expires=self._book.term(rule.source, now)))
        return keeps_on

    def ended(self, source: Source) -> None:
        self._terms.pop(source, None)
        if account := self._traffic.ledger.accounts.get(source):
            account.pardon()
            self._traffic.ledger.changed.add(account)

    def shift(self, seconds: float) -> None:
        self._terms = {s: (began + seconds, pages) for s, (began, pages) in self._terms.items()}

    def dump(self) -> list[Any]:
        return list(self._terms.items())

    def load(self, record: list[Any]) -> None:
        self._terms = {Source(*source): (began, pages) for source, (began, pages) in record}


def _may_be_search_engine(client: Account) -> bool:
    return client.bot is not None and client.bot.category == "search" and not client.spoofed


def _stricter(breach: Breach, old: Rule) -> bool:
    if old.action == "block":
        return False
    return breach.action == "block" or breach.per_minute < old.per_minute


def _has_crawler_limits(account: Account) -> bool:
    bot, kind = account.bot, account.source.kind
    if bot is None or bot.category == "tool" or (kind == "client" and not account.apart):
        return False
    unmasked = kind == "impostor" or account.spoofed
    return bot.category not in PROTECTED or (bot.category == "search" and unmasked)
