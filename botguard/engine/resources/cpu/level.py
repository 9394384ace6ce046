"""Calm, draining or critical, for the CPU. Rates are in credits an hour.

Draining is judged on what would be spent without the rules that pressure brought in. Otherwise
each rule would end the pressure that justifies it, and flap. Critical is judged on what is spent.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate
from statistics import fmean

from botguard.engine import tuning
from botguard.engine.resources.cpu.balance import Balance
from botguard.engine.resources.cpu.history import SLOT, CpuHistory
from botguard.engine.resources.pressure import Savings
from botguard.model.clock import Time
from botguard.model.status import Level
from botguard.model.text import HOUR, MINUTE
from botguard.settings.policy import Credits

_NEW_INSTANCE = HOUR  # installing things on an empty balance is no incident
_USUAL_PRICE = 0.05  # per vCPU-hour, to judge a bill where AWS has published none
# On a host without credits, as shares of all its CPUs.
_AFFORDABLE, _BUSY, _SATURATED = 0.7, 0.8, 0.95
HOURS = 24  # that the forecast covers
_USUAL_SWING = 1.35  # a day this much busier than usual is still the usual shape
_PEOPLE_STAY_HOURS, _PEOPLE_LATER = 8, 1 / 3


@dataclass(frozen=True, slots=True)
class Outlook:
    used: float | None = None
    afford: float = 0  # for automated sources, all together
    shortfall: float = 0  # how far demand is above what can be kept up
    balances: list[float] = field(default_factory=list)  # by the hour, as things are
    hours_to_empty: float | None = None  # at the present rate


@dataclass
class Cpu:
    history: CpuHistory = field(default_factory=CpuHistory)
    balance: Balance = field(default_factory=Balance)
    level: Level = "calm"
    # The worst shortfall lately. A cause is measured against this, so that a few
    # crawlers are not blamed as a crowd or a runaway job tails off.
    deficit: float = 0
    pressed_at: Time = 0
    assessed_at: Time = 0
    watched_since: Time = 0  # before this, nothing says how much of the load was crawlers

    def __post_init__(self) -> None:
        self.outlook = Outlook()


class CpuLevel:
    def __init__(self, settings: Credits, cpu: Cpu) -> None:
        self._settings = settings
        self._cpu = cpu
        self._history = cpu.history
        self._balance = cpu.balance
        self._flood = 0.0

    def assess(
        self, now: float, vcpus: int, people: Callable[[], float], has_rules: bool, flood: float
    ) -> None:
        """`people` gives the load of real visitors. `has_rules`: rules are holding load back.

        `flood` is a rate to believe though it has not lasted yet, as it is no backup.
        """
        slot, self._flood = int(now // SLOT), flood
        if self._balance.net is not None:
            level, linger = self._by_credits(now, slot, self._balance.net, people, has_rules)
        else:
            level, linger = self._by_use(slot, 60 * vcpus), 10 * MINUTE
        if has_rules:
            linger = max(linger, 30 * MINUTE)
        if level != "calm":
            self._cpu.pressed_at = now
        elif self._cpu.level != "calm" and now < self._cpu.pressed_at + linger:
            level = "draining"
        faded = self._cpu.deficit * 0.5 ** (max(0, now - self._cpu.assessed_at) / (12 * HOUR))
        self._cpu.deficit = 0 if level == "calm" else max(faded, self._cpu.outlook.shortfall)
        self._cpu.level, self._cpu.assessed_at = level, now

    def affordable(self, vcpus: int) -> float:
        """The rate that can be kept up for ever."""
        return self._balance.earned or _AFFORDABLE * 60 * vcpus

    def savings(self, used: float) -> Savings:
        balance, net = self._balance, self._balance.net
        if net is None:
            return Savings(0, 0, self._cpu.level == "critical")
        if balance.bought:
            return Savings(self._above_the_mark(net), at_floor=True, bought=True)
        if balance.unlimited:  # people may run up a bill that is short of critical
            credits_a_day = self._settings.critical_dollars_per_day / self._price(1)
            at_floor = self._cpu.level == "critical"
            return Savings(self._above_the_mark(net), tuning.BUSY * credits_a_day / 24, at_floor)
        floor = balance.cap * (self._settings.critical_percent + tuning.FLOOR_POINTS) / 100
        return Savings(
            self._above_the_mark(net),
            max((net - floor) / tuning.LEVELS_OUT_HOURS, -balance.earned / 4),
            net <= floor + tuning.FLOOR_LEAD_HOURS * max(0, used - balance.earned),
        )

    def _price(self, credits: float) -> float:
        return self._balance.dollars(credits) or credits * _USUAL_PRICE / 60

    def _above_the_mark(self, net: float) -> float:
        """What lies above the mark may be spent over a day, and what is missing is made up."""
        return (net - 0.9 * self._balance.cap * self._settings.draining_percent / 100) / HOURS

    def _by_credits(
        self, now: float, slot: int, net: float, people: Callable[[], float], has_rules: bool
    ) -> tuple[Level, float]:
        history, balance = self._history, self._balance
        earned, cap = balance.earned, balance.cap
        half = cap * self._settings.draining_percent / 100
        # With plenty in hand, a short history must not make a spike look like a trend.
        unknown = earned if net >= half or not balance.measured else None
        used = history.sustained(history.used.__getitem__, slot, unknown)
        if used is None:
            self._cpu.outlook = Outlook(shortfall=earned)
            # With no trend to go by, nothing is taken to have got better.
            return ("critical" if self._is_critical(now, net, has_rules) else self._cpu.level), 0
        used = max(used, self._flood)
        wanted = max(history.sustained(history.wanted, slot, unknown) or 0, self._flood)
        if wanted <= earned and self._cpu.level == "calm" and net >= half:
            self._cpu.outlook = Outlook(used, balances=_curve(net, cap, earned, [used] * HOURS))
            return "calm", 0

        ordinary = min(history.sustained(history.ordinary, slot, unknown) or 0, wanted)
        usual = history.usual_day(slot)
        ahead = _ordinary_ahead(ordinary, 0 if usual else people(), usual)
        actual = _curve(net, cap, earned, [rate + max(0, used - ordinary) for rate in ahead])
        lowest = min(_curve(net, cap, earned, [rate + wanted - ordinary for rate in ahead]))
        afford = earned - (fmean(ahead) if usual else ordinary) + self._above_the_mark(net)
        # An empty standard instance is held to its baseline, which hides how much is wanted.
        shortfall = max(wanted - earned, earned if balance.starved else earned / 4)
        empty_in = max(net, 0) / (used - earned) if used > earned else None
        self._cpu.outlook = Outlook(used, afford, shortfall, actual, empty_in)

        if self._is_critical(now, net, has_rules):
            return "critical", 0
        if self._cpu.level == "calm":
            # A balance that AWS has not measured is only the most that there can be.
            has_fallen = net < tuning.NO_HURRY * cap or not balance.measured
            falling = has_fallen and wanted > earned and lowest < net - cap / 100
            draining = falling and (net < half or lowest <= half / 2) and not self._is_new(now)
        else:
            draining = (has_rules or wanted > earned) and lowest < min(half, net - cap / 400)
        clearly_over = wanted < earned / 2 or (net > 1.5 * half and wanted <= earned)
        linger = 0 if clearly_over else 30 * MINUTE if wanted < 0.8 * earned else 2 * HOUR
        return ("draining" if draining else "calm"), linger

    def _is_new(self, now: float) -> bool:
        return self._balance.born is not None and now < self._balance.born + _NEW_INSTANCE

    def _is_critical(self, now: float, net: float, has_rules: bool) -> bool:
        balance, used = self._balance, self._cpu.outlook.used
        low = balance.cap * self._settings.critical_percent / 100
        recovering = used is not None and used < 0.98 * balance.earned
        empty_in = self._cpu.outlook.hours_to_empty
        short = (net < low and not recovering) or (empty_in is not None and empty_in <= 1)
        if balance.held:
            return True
        if self._is_new(now):
            return False
        if balance.unlimited and not balance.bought:
            over = max(0, (used or 0) - balance.earned) * 24
            return short and self._price(over) > self._settings.critical_dollars_per_day
        # Letting go the moment that the rules work would undo them.
        return short or (self._cpu.level == "critical" and has_rules and net < 1.5 * low)

    def _by_use(self, slot: int, capacity: float) -> Level:
        history = self._history
        used = history.sustained(history.used.__getitem__, slot, 0)
        if used is None or not capacity:
            self._cpu.outlook = Outlook(shortfall=1)
            return self._cpu.level
        used = max(used, self._flood)
        wanted = max(history.sustained(history.wanted, slot, 0) or 0, self._flood)
        ordinary = history.sustained(history.ordinary, slot, 0) or 0
        affordable = _AFFORDABLE * capacity
        shortfall = max(wanted - affordable, (_BUSY - _AFFORDABLE) * capacity)
        self._cpu.outlook = Outlook(used, affordable - ordinary, shortfall)
        if used >= _SATURATED * capacity:
            return "critical"
        busy = _BUSY * capacity if self._cpu.level == "calm" else affordable
        return "draining" if wanted >= busy else "calm"


def _ordinary_ahead(now: float, people: float, usual_day: list[float] | None) -> list[float]:
    """Each coming hour's load, automated sources aside.

    It follows earlier days, so a daily peak is expected to pass. Whatever is above the usual for
    this time of day is expected to stay. With no earlier day, only people are expected to leave.
    """
    if usual_day is None:
        later = now - min(people, now) * (1 - _PEOPLE_LATER)
        return [now if hour < _PEOPLE_STAY_HOURS else later for hour in range(HOURS)]
    low, high = min(usual_day[:3]), max(usual_day[:3])
    scale, extra = 1.0, 0.0
    if now > high:
        scale = min(now / high, _USUAL_SWING) if high else 1
        extra = now - scale * high
    elif now < low:
        scale = now / low
    return [scale * usual + extra for usual in usual_day[2:]]


def _curve(balance: float, cap: float, earned: float, spent: list[float]) -> list[float]:
    """The balance now and after each hour. It goes below zero, to show how far short it falls."""
    top = max(cap, balance)
    return list(accumulate(spent, lambda had, rate: min(top, had + earned - rate), initial=balance))
