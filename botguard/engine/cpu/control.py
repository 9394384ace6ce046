"""Sharing the CPU that is left among the sources that name themselves, and letting go again."""

from botguard.engine.cpu.loads import Loads
from botguard.engine.cpu.pressure import CpuPressure
from botguard.engine.cpu.unmasking import DISGUISED_RATE, is_disguised
from botguard.engine.rules.book import Rulebook
from botguard.engine.rules.control import Control
from botguard.engine.traffic.conduct import PROTECTED, conduct
from botguard.engine.traffic.ledger import Ledger
from botguard.model.rules import Rule
from botguard.model.text import MINUTE

_IGNORES_AFTER = 15 * MINUTE


class CpuControl:
    def __init__(self, ledger: Ledger, book: Rulebook, loads: Loads, pressure: CpuPressure) -> None:
        self._accounts = ledger.accounts
        self._book = book
        self._loads = loads
        self._pressure = pressure
        self._control = Control("cpu", book)
        self.rules = self._control.rules

    def share(self, now: float) -> list[Rule]:
        """Returns the rules that are news."""
        end, pressure = int(now // MINUTE), self._pressure
        afford, demands = pressure.outlook.afford, []
        for demand in self._loads.demands(end, pressure.deficit):
            account = self._accounts[demand.source]
            afford += demand.load * self._loads.taken_for_ordinary(demand)
            if not is_disguised(account) and not self._book.protects(demand.source, now):
                demands.append(demand)
            elif (rule := self.rules.get(demand.source)) and rule.created > now - 10 * MINUTE:
                afford -= demand.each * rule.per_minute  # too new to show in the log
            else:
                afford -= demand.each * account.usage(end, 5).served / 5
        made = self._control.share(
            demands, afford, pressure.deficit, "the host is short of CPU", now
        )
        if pressure.level == "critical":
            deaf = [rule for rule in self.rules.values() if self._is_ignored(rule, now)]
            made += filter(None, [self._control.block(rule, now) for rule in deaf])
        return made

    def _is_ignored(self, rule: Rule, now: float) -> bool:
        account = self._accounts.get(rule.source)
        if account is None or rule.action != "throttle" or rule.created > now - _IGNORES_AFTER:
            return False
        usage = account.usage(int(now // MINUTE), 10)
        valued = account.bot is not None and account.bot.category in PROTECTED
        may_be_people = rule.source.kind == "agent" and account.bot is None
        if rule.source.kind == "client":
            may_be_people = conduct(account, usage) in ("browser", "api")
        return usage.refused_pages >= max(100, 2 * usage.served) and not (valued or may_be_people)

    def relax(self, now: float) -> None:
        """Undo what the pressure no longer calls for."""
        level = self._pressure.level
        if level != "critical":
            self._control.unblock(now)
        if level == "calm":
            # A flood that hid keeps its throttle, in case it comes back.
            over = [
                source
                for source, rule in self.rules.items()
                if rule.per_minute != DISGUISED_RATE or not is_disguised(self._accounts.get(source))
            ]
            self._control.release(over, "the host is calm again")
