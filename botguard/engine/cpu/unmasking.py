"""Rules on sources that hide, made only under pressure. Loads are credits an hour."""

from dataclasses import replace

from botguard.engine.cpu.disguise import Flood
from botguard.engine.cpu.loads import Loads
from botguard.engine.cpu.pressure import CpuPressure
from botguard.engine.rules.book import Rulebook
from botguard.engine.rules.control import EXPLAINS
from botguard.engine.rules.rates import pass_percent
from botguard.engine.traffic.account import Account
from botguard.engine.traffic.conduct import PROTECTED, conduct, polls, set_lone_addresses_apart
from botguard.engine.traffic.counting import Traffic
from botguard.model.rules import Rule
from botguard.model.text import MINUTE

# A crawler that names itself gets a share. One that hides gets next to nothing.
DISGUISED_RATE = 2
_BROWSER_RATE = 12  # a person can still read at this
_MAIN_CAUSE, _A_CAUSE = 0.5, 0.03  # of the deficit
_PEOPLE_BURST_MINUTES = 13  # people in web apps have been seen to keep it up for ten


def is_disguised(account: Account | None) -> bool:
    if account is None or account.bot is None:
        return account is None or not account.app
    if account.source.kind != "client":
        return False
    declared = account.apart and not account.spoofed and account.bot.category not in PROTECTED
    return not (declared or account.app or account.bot.category == "tool")


class Unmasking:
    def __init__(
        self, traffic: Traffic, book: Rulebook, loads: Loads, pressure: CpuPressure
    ) -> None:
        self._ledger = traffic.ledger
        self._visitors = traffic.visitors
        self._book = book
        self._loads = loads
        self._pressure = pressure

    def act(self, now: float) -> list[Rule] | None:
        """The new rules; or None if floods and crawlers together do not explain the pressure."""
        end, deficit, book = int(now // MINUTE), self._pressure.deficit, self._book
        for crawler in list(self._ledger.active(end, 10)):
            set_lone_addresses_apart(self._ledger, crawler, end)
        judged = filter(None, (self._judge(a, end) for a in self._ledger.active(end, 10)))
        found = [(flood, rate) for flood, rate in judged if not book.protects(flood.source, now)]
        floods = self._loads.suspects(now).floods(
            deficit, lambda source: book.protects(source, now), {f.source.key for f, _ in found}
        )
        found += [(flood, DISGUISED_RATE) for flood in floods]

        load = sum(flood.load for flood, _ in found) + sum(
            demand.load
            for demand in self._loads.demands(end, deficit)
            if demand.ruled or not book.protects(demand.source, now)
        )
        if load < EXPLAINS * deficit:
            return None
        return [rule for flood, rate in found if (rule := self._rule_on(flood, rate, now))]

    def _judge(self, account: Account, end: int) -> tuple[Flood, int] | None:
        """One client that is a cause by itself, and the rate that it should have."""
        source, pressure = account.source, self._pressure
        if source.kind != "client" or source in self._book.layers["cpu"]:
            return None
        usage = account.usage(end, 10)
        per_minute = min(usage.served / 10, account.usage(end, 3).served / 2)
        load, active = per_minute * self._loads.cost.each(usage), account.active_minutes(end, 30)
        claimed = account.bot.category if account.bot and account.apart else None
        kind = conduct(account, usage)

        if kind in ("browser", "api") or (claimed in PROTECTED and not account.spoofed):
            main_cause = load >= max(
                _MAIN_CAUSE * pressure.deficit, (pressure.outlook.used or 0) / 4
            )
            lasting = active > _PEOPLE_BURST_MINUTES and per_minute >= 2 * _BROWSER_RATE
            if not (main_cause and lasting) or (kind == "api" and pressure.level != "critical"):
                return None
            rate, sign = _BROWSER_RATE, "the main cause of the host's pressure"
        else:
            heavy = load >= _A_CAUSE * pressure.deficit and per_minute >= 3 * DISGUISED_RATE
            # One that is not hiding gets a share instead.
            if not (heavy and active >= 10 and is_disguised(account)) or polls(account, end):
                return None
            rate, sign = DISGUISED_RATE, "not acting like a browser"
        return Flood(source, per_minute, load, f"{per_minute:,.0f} pages a minute, {sign}"), rate

    def _rule_on(self, flood: Flood, rate: int, now: float) -> Rule | None:
        source, ledger = flood.source, self._ledger
        if source in self._book.layers["cpu"]:
            return None
        if source not in ledger.accounts:
            ledger.pool.split_off(
                ledger.open(source, None, now), flood.per_minute, int(now // MINUTE)
            )
        rule = Rule(source, "challenge", "budget", flood.evidence, now, None)
        # The next visitor may have a browser that none had yet, and would pass a challenge.
        unsure = source.kind == "agent" and not self._visitors.would_not_send(source.key)
        if source.kind != "swarm" and not unsure:
            percent = pass_percent(rate, flood.per_minute)
            rule = replace(rule, action="throttle", per_minute=rate, pass_percent=percent)
        return self._book.propose("cpu", rule, now)
