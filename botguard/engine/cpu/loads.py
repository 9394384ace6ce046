"""What automated sources and people ask of the CPU. Loads are credits an hour."""

from collections.abc import Iterator

from botguard.engine.cpu.disguise import Suspects
from botguard.engine.cpu.history import SLOT, CpuHistory
from botguard.engine.cpu.page_cost import PageCost
from botguard.engine.rules.book import Rulebook
from botguard.engine.rules.budget import TIERS, Demand, demand_of
from botguard.engine.traffic.account import Account, Usage
from botguard.engine.traffic.conduct import conduct
from botguard.engine.traffic.counting import Traffic
from botguard.model.rules import Rule
from botguard.model.text import MINUTE

_MINUTES = 30  # that demand is measured over


class Loads:
    def __init__(self, traffic: Traffic, book: Rulebook, cost: PageCost) -> None:
        self.cost = cost
        self._traffic = traffic
        self._ledger = traffic.ledger
        self._book = book
        self._rules, self._limits = book.layers["cpu"], book.layers["limit"]

    def _automated(self, end: int, minutes: int) -> Iterator[Account]:
        for account in self._ledger.active(end, minutes):
            source, bot = account.source, account.bot
            ruled = source in self._rules or source in self._limits
            named = source.kind != "client" or account.apart
            if ruled or (named and (bot is None or bot.category in TIERS)):
                yield account

    def _wanted(self, account: Account, usage: Usage, minutes: float) -> float:
        """Pages a minute that it would be served if there were no pressure."""
        source = account.source
        asked = (usage.pages if source in self._rules else usage.served) / minutes
        fixed = self._book.layers["manual"].get(source) or self._limits.get(source)
        return min(asked, fixed.per_minute) if fixed and _bites(fixed, account) else asked

    def attribute(self, history: CpuHistory, current: int, slots: int) -> None:
        """Work out again what automated sources spent, and were refused, in the latest slots."""
        minutes = SLOT // MINUTE
        accounts = list(self._automated(current * minutes, slots * minutes))
        ruled = {*self._rules, *self._limits, *self._book.layers["manual"]}
        for slot in range(current - slots, current):
            spent = held = 0.0
            for account in accounts:
                usage = account.usage((slot + 1) * minutes, minutes)
                spent += self.cost.of(usage.served, usage.seconds) / minutes
                if usage.pages and account.source in ruled:
                    refused = self._wanted(account, usage, minutes) - usage.served / minutes
                    held += refused * self.cost.each(account.usage(current * minutes, 60))
            history.automated[slot], history.held_back[slot] = round(spent, 3), round(held, 3)

    def demands(self, end: int, deficit: float) -> list[Demand]:
        demands = []
        for account in (*self._automated(end, 60), *self._heavy_tools(end, deficit)):
            minutes = account.minutes_known(end, _MINUTES)
            wanted, hour = (
                self._wanted(account, account.usage(end, minutes), minutes),
                account.usage(end, 60),
            )
            ruled = account.source in self._rules
            demands.append(demand_of(account, hour, wanted, self.cost.each(hour), ruled))
        return demands

    def taken_for_ordinary(self, demand: Demand) -> bool:
        """A heavy tool is part of the ordinary load until it has a rule."""
        account = self._ledger.accounts[demand.source]
        ruled = demand.ruled or demand.source in self._limits
        return demand.source.kind == "client" and not (account.apart or ruled)

    def _heavy_tools(self, end: int, deficit: float) -> Iterator[Account]:
        """Tools are many unrelated parties, so only one that stays heavy is among the causes."""
        for account in self._ledger.active(end, 10):
            source = account.source
            counted = account.apart or source in self._rules or source in self._limits
            if source.kind != "client" or counted:
                continue
            usage = account.usage(end, _MINUTES)
            steady = account.active_minutes(end, _MINUTES) >= 20 and usage.served >= 10 * _MINUTES
            least = 0.5 if account.app else 0.1  # there is probably a person behind an app
            heavy = self.cost.of(usage.served, usage.seconds) / _MINUTES >= least * deficit
            if steady and heavy and conduct(account, usage) == "tool":
                yield account

    def suspects(self, now: float) -> Suspects:
        return Suspects(self._traffic, self.cost, now, set(self._book.in_force()))

    def people(self, now: float) -> float:
        usage = self._ledger.pool.usage(int(now // MINUTE), 10)
        pooled = self.cost.of(usage.served, usage.seconds) / 10
        return max(0, pooled - self.suspects(now).pooled_load)


def _bites(rule: Rule, account: Account) -> bool:
    """While observing, or if a rule fails, what is really served must still count."""
    latest = account.usage(account.newest + 1, 2)
    within = latest.refused_pages > 0 or latest.pages <= 2 * rule.per_minute
    return within and rule.action != "allow"
