"""Who is slowed, and by how much, while the CPU is under pressure. Loads are credits an hour."""

from collections.abc import Iterator

from botguard.engine.cpu.disguise import Flood, Suspects
from botguard.engine.cpu.history import SLOT, CpuHistory
from botguard.engine.cpu.page_cost import PageCost
from botguard.engine.cpu.pressure import CpuPressure
from botguard.engine.rules.book import Rulebook
from botguard.engine.rules.budget import TIERS, Demand
from botguard.engine.rules.control import EXPLAINS, Control
from botguard.engine.rules.rates import pass_percent
from botguard.engine.traffic.account import Account, Usage
from botguard.engine.traffic.conduct import PROTECTED, conduct, set_lone_addresses_apart
from botguard.engine.traffic.counting import Traffic
from botguard.model.rules import Rule, Source
from botguard.model.text import DAY, HOUR, MINUTE

# A crawler that names itself gets a share. One that hides gets next to nothing.
_DISGUISED_RATE = 2
_BROWSER_RATE = 12  # a person can still read at this
_MAIN_CAUSE = 0.5
_DEMAND_MINUTES = 30
_IGNORES_AFTER = 15 * MINUTE
_SEARCH_AT_MOST = 20 * HOUR  # Google drops pages that answer 429 for days


class CpuControl:
    def __init__(
        self, traffic: Traffic, book: Rulebook, cost: PageCost, pressure: CpuPressure
    ) -> None:
        self.explained = False  # automated web traffic is a cause of the pressure
        self._traffic = traffic
        self._ledger = traffic.ledger
        self._book = book
        self._cost = cost
        self._pressure = pressure
        self._control = Control("cpu", book)
        self.rules = self._control.rules

    def _automated(self, end: int, minutes: int) -> Iterator[Account]:
        for account in self._ledger.active(end, minutes):
            source, bot = account.source, account.bot
            ruled = source in self.rules or source in self._book.layers["limit"]
            named = source.kind != "client" or account.apart
            if ruled or (named and (bot is None or bot.category in TIERS)):
                yield account

    def _demand(self, account: Account, usage: Usage, minutes: float) -> float:
        """Pages a minute that it would be served if there were no pressure."""
        asked = usage.pages if account.source in self.rules else usage.served
        layers, source = self._book.layers, account.source
        fixed = layers["manual"].get(source) or layers["limit"].get(source)
        # While observing, or if a rule fails, what is really served must still count.
        if fixed and fixed.action != "allow" and self._bites(account, fixed):
            return min(asked / minutes, fixed.per_minute)
        return asked / minutes

    @staticmethod
    def _bites(account: Account, rule: Rule) -> bool:
        latest = account.usage(account.newest + 1, 2)
        return latest.refused_pages > 0 or latest.pages <= 2 * rule.per_minute

    def attribute(self, history: CpuHistory, current: int, slots: int) -> None:
        """Work out again what automated sources spent, and were refused, in the latest slots."""
        minutes = SLOT // MINUTE
        accounts = list(self._automated(current * minutes, slots * minutes))
        ruled = {*self.rules, *self._book.layers["limit"], *self._book.layers["manual"]}
        for slot in range(current - slots, current):
            spent = held = 0.0
            for account in accounts:
                usage = account.usage((slot + 1) * minutes, minutes)
                spent += self._cost.of(usage.served, usage.seconds) / minutes
                if usage.pages and account.source in ruled:
                    refused = self._demand(account, usage, minutes) - usage.served / minutes
                    held += refused * self._cost.each(account.usage(current * minutes, 60))
            history.automated[slot], history.held_back[slot] = round(spent, 3), round(held, 3)

    def people(self, now: float) -> float:
        """The load of real visitors."""
        usage = self._ledger.pool.usage(int(now // MINUTE), 10)
        pooled = self._cost.of(usage.served, usage.seconds) / 10
        return max(0, pooled - Suspects(self._traffic, self._cost, now).pooled_load)

    def faceless(self, now: float) -> float:
        """The load, right now, of clients that show no sign of being people."""
        ruled = {source.key for source in self._book.in_force()}
        return Suspects(self._traffic, self._cost, now).latest_load(ruled)

    def unmask(self, now: float) -> list[Rule]:
        """Rules on disguised floods, if they and the crawlers are a cause of the pressure."""
        end, deficit = int(now // MINUTE), self._pressure.deficit
        for crawler in list(self._ledger.active(end, 10)):
            set_lone_addresses_apart(self._ledger, crawler, end)
        judged = filter(None, (self._judge(a, end) for a in self._ledger.active(end, 10)))
        clients = [(flood, rate) for flood, rate in judged if self._may_rule(flood.source, now)]
        known = {flood.source.key for flood, _ in clients} | {s.key for s in self._book.in_force()}
        floods = Suspects(self._traffic, self._cost, now).floods(
            deficit, lambda source: self._may_rule(source, now), known
        )
        found = clients + [(flood, _DISGUISED_RATE) for flood in floods]
        load = sum(flood.load for flood, _ in found)
        load += sum(d.load for d in self._demands(end) if d.ruled or self._may_rule(d.source, now))
        self.explained = load >= EXPLAINS * deficit
        if not self.explained:
            return []
        return [rule for flood, rate in found if (rule := self._rule_on(flood, rate, now))]

    def _may_rule(self, source: Source, now: float) -> bool:
        return not self._book.objection(Rule(source, "throttle", "budget", "", now, None), now)

    def _judge(self, account: Account, end: int) -> tuple[Flood, int] | None:
        """One client that is a cause by itself, and the rate that it should have."""
        source = account.source
        if source.kind != "client" or source in self.rules:
            return None
        usage = account.usage(end, 10)
        per_minute = min(usage.served / 10, account.usage(end, 3).served / 2)
        load = per_minute * self._cost.each(usage)
        share, active = load / self._pressure.deficit, account.active_minutes(end, 30)
        claimed = account.bot.category if account.bot and account.apart else None
        kind = conduct(account, usage)
        if kind in ("browser", "api") or (claimed in PROTECTED and not account.spoofed):
            last_resort = kind == "api" and self._pressure.level != "critical"
            if last_resort or share < _MAIN_CAUSE or active < 14 or per_minute < 2 * _BROWSER_RATE:
                return None
            evidence = f"{per_minute:,.0f} pages a minute, the main cause of the host's pressure"
            return Flood(source, per_minute, load, evidence), _BROWSER_RATE
        if kind == "tool" or (claimed and not account.spoofed):
            return None  # it is not hiding, so it gets a share
        if share < 0.03 or active < 10 or per_minute < 3 * _DISGUISED_RATE:
            return None
        evidence = f"{per_minute:,.0f} pages a minute, not acting like a browser"
        return Flood(source, per_minute, load, evidence), _DISGUISED_RATE

    def _rule_on(self, flood: Flood, rate: int, now: float) -> Rule | None:
        source, end = flood.source, int(now // MINUTE)
        if source in self.rules:
            return None
        if source not in self._ledger.accounts:
            self._ledger.pool.split_off(self._ledger.open(source, None, now), flood.per_minute, end)
        if source.kind == "swarm":
            rule = Rule(source, "challenge", "budget", flood.evidence, now, None)
        else:
            percent = pass_percent(rate, flood.per_minute)
            rule = Rule(
                source, "throttle", "budget", flood.evidence, now, None, rate, True, percent
            )
        return self._book.propose("cpu", rule, now)

    def _demands(self, end: int) -> list[Demand]:
        demands = []
        for account in (*self._automated(end, 60), *self._heavy_tools(end)):
            minutes = max(20, min(_DEMAND_MINUTES, end - int(account.first_seen // MINUTE)))
            usage, bot = account.usage(end, minutes), account.bot
            per_minute = self._demand(account, usage, minutes)
            tier = TIERS.get(bot.category, 0) if bot and account.source.kind != "impostor" else 0
            if (
                bot
                and tier == TIERS["search"]
                and bot.verifiable
                and account.source.kind == "crawler"
            ):
                # Anyone can send the name, so only what is verified counts toward slowing it.
                per_minute *= usage.verified / usage.pages if usage.pages else 0
            each = self._cost.each(account.usage(end, 60))
            demands.append(
                Demand(account.source, tier, per_minute, each, account.source in self.rules)
            )
        return demands

    def _heavy_tools(self, end: int) -> Iterator[Account]:
        """Tools are many unrelated parties, so only one that stays heavy is among the causes."""
        for account in self._ledger.active(end, 10):
            source = account.source
            if source.kind != "client" or account.apart or source in self.rules:
                continue
            usage = account.usage(end, _DEMAND_MINUTES)
            load = self._cost.of(usage.served, usage.seconds) / _DEMAND_MINUTES
            steady = account.active_minutes(end, 30) >= 20 and usage.served >= 10 * _DEMAND_MINUTES
            heavy = steady and load >= 0.1 * self._pressure.deficit
            if (
                heavy
                and conduct(account, usage) == "tool"
                and source not in self._book.layers["limit"]
            ):
                yield account

    def _is_disguised(self, source: Source) -> bool:
        account = self._ledger.accounts.get(source)
        if account is None or account.bot is None:
            return True
        if source.kind != "client":
            return False
        declared = account.apart and not account.spoofed and account.bot.category not in PROTECTED
        return not (declared or account.bot.category == "tool")

    def share(self, now: float) -> list[Rule]:
        """Share what is left among the sources that name themselves."""
        end, pressure = int(now // MINUTE), self._pressure
        self._mind_search_engines(now)
        if pressure.level != "critical":
            self._control.unblock(now)
        if not self.explained:
            return []
        afford, demands = pressure.outlook.afford, []
        for demand in self._demands(end):
            if self._is_disguised(demand.source) or not self._may_rule(demand.source, now):
                served = self._ledger.accounts[demand.source].usage(end, 5).served / 5
                rule = self.rules.get(demand.source)
                fresh = rule is not None and rule.created > now - 10 * MINUTE
                afford -= demand.each * (rule.per_minute if rule and fresh else served)
            else:
                demands.append(demand)
        reason = "the host is short of CPU"
        made = self._control.share(demands, afford, pressure.deficit, reason, now)
        return made + (self._block_the_deaf(now) if pressure.level == "critical" else [])

    def _block_the_deaf(self, now: float) -> list[Rule]:
        blocked = []
        for rule in list(self.rules.values()):
            account = self._ledger.accounts.get(rule.source)
            if account is None or rule.action != "throttle" or rule.created > now - _IGNORES_AFTER:
                continue
            usage = account.usage(int(now // MINUTE), 10)
            valued = account.bot is not None and account.bot.category in PROTECTED
            may_be_people = rule.source.kind == "agent" and account.bot is None
            if rule.source.kind == "client":
                may_be_people = conduct(account, usage) in ("browser", "api")
            deaf = usage.refused_pages >= max(100, 2 * usage.served)
            if deaf and not valued and not may_be_people:
                blocked.append(self._control.block(rule, now))
        return [rule for rule in blocked if rule]

    def _mind_search_engines(self, now: float) -> None:
        for rule in list(self.rules.values()):
            account = self._ledger.accounts.get(rule.source)
            is_search = account and account.bot and account.bot.category == "search"
            if (
                is_search
                and rule.source.kind == "crawler"
                and now >= rule.created + _SEARCH_AT_MOST
            ):
                self._control.release([rule.source], "a search engine is slowed for under a day")
                self._book.spare(rule.source, now + 2 * DAY)

    def relax(self, now: float) -> None:
        """The pressure is over. A flood that hid keeps its throttle, in case it comes back."""
        self.explained = False
        self._control.unblock(now)
        over = [
            source
            for source, rule in self.rules.items()
            if rule.per_minute != _DISGUISED_RATE or not self._is_disguised(source)
        ]
        self._control.release(over, "the host is calm again")
