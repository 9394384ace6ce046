"""What automated sources ask of the CPU. Loads are credits an hour."""

from collections.abc import Sequence

from botguard.engine.observe.accounts import Account, Usage
from botguard.engine.observe.counts import Counts
from botguard.engine.resources.cpu.history import SLOT, CpuHistory
from botguard.engine.resources.pressure import Demand
from botguard.model.rules import Decision
from botguard.model.text import MINUTE

_MINUTES, _LATEST_MINUTES = 30, 5  # that demand is measured over, and spending


class Loads:
    def __init__(self, counts: Counts, accounts: Sequence[Account]) -> None:
        self._cost = counts.page_cost
        self._accounts = accounts
        self._rules, self._limits = counts.watchlist["cpu"], counts.watchlist["limit"]
        self._manual = counts.watchlist.by_hand

    def _wanted(self, account: Account, usage: Usage, minutes: float) -> float:
        """Pages a minute that it would be served if there were no pressure."""
        source = account.source
        asked = (usage.pages if source in self._rules else usage.served) / minutes
        fixed = self._manual.get(source) or self._limits.get(source)
        return min(asked, fixed.per_minute) if fixed and _is_effective(fixed, account) else asked

    def attribute(self, history: CpuHistory, current: int, slots: int) -> None:
        """Work out again what automated sources spent, and were refused, in the latest slots."""
        minutes = SLOT // MINUTE
        accounts = [a for a in self._accounts if a.newest >= (current - slots) * minutes]
        ruled = {*self._rules, *self._limits, *self._manual}
        for slot in range(current - slots, current):
            spent = held = 0.0
            for account in accounts:
                usage = account.usage((slot + 1) * minutes, minutes)
                spent += self._cost.of(usage.served, usage.seconds) / minutes
                if usage.pages and account.source in ruled:
                    refused = self._wanted(account, usage, minutes) - usage.served / minutes
                    held += refused * self._cost.each(account.usage(current * minutes, 60))
            history.automated[slot], history.held_back[slot] = round(spent, 3), round(held, 3)

    def demands(self, end: int, surge: bool) -> list[Demand]:
        """In a surge, the quiet time before it must not hide what is asked now."""
        windows = (_MINUTES, _LATEST_MINUTES) if surge else (_MINUTES,)
        return [self._demand(account, end, windows) for account in self._accounts]

    def spent_unruled(self, end: int) -> float:
        demands = self.demands(end, surge=False)
        return sum(demand.spent for demand in demands if demand.account.source not in self._rules)

    def _demand(self, account: Account, end: int, windows: Sequence[int]) -> Demand:
        known = (account.minutes_known(end, minutes) for minutes in windows)
        wanted = max(self._wanted(account, account.usage(end, span), span) for span in known)
        each = self._cost.each(account.usage(end, 60))
        served = account.usage(end, _LATEST_MINUTES).served / _LATEST_MINUTES
        return Demand(account, wanted, each, each * served)


def _is_effective(rule: Decision, account: Account) -> bool:
    """While observing, or if a rule fails, what is really served must still count."""
    latest = account.usage(account.newest + 1, 2)
    within = latest.refused_pages > 0 or latest.pages <= 2 * rule.per_minute
    return within and rule.action != "allow"
