"""The CPU's review: what was spent on whom, and how short that leaves the host."""

from collections import deque
from collections.abc import Sequence

from botguard.engine import tuning
from botguard.engine.identify.excess import load_of
from botguard.engine.identify.findings import Findings
from botguard.engine.observe.counts import Counts
from botguard.engine.observe.meter import Interval
from botguard.engine.resources.cpu.history import RECENT, SLOT
from botguard.engine.resources.cpu.level import Cpu, CpuLevel
from botguard.engine.resources.cpu.loads import Loads
from botguard.engine.resources.pressure import Pressure
from botguard.model.events import CreditPoint
from botguard.model.text import MINUTE
from botguard.settings.policy import Credits

_SURPRISE = 0.005  # of the cap: a point nearer than this to the estimate can wait for a review
_AT_BASELINE = (0.7, 1.2)  # the guest does not see the hypervisor's work, so it reads low
# In vCPUs. The run queue is for types that report no steal. It is only glimpsed, so needs more.
_LEAST_STEAL, _LEAST_QUEUE = 0.2, 0.5
_HOLD_MINUTES, _BEGINS, _ENDS = 10, 8, 3


class CpuReview:
    def __init__(self, settings: Credits, cpu: Cpu, counts: Counts) -> None:
        self._cpu = cpu
        self._level = CpuLevel(settings, cpu)
        self._counts = counts
        self._hold = _Hold()
        self._reviewed = False
        self._reviewed_load = 0.0

    def on_sample(self, interval: Interval) -> None:
        balance, spent = self._cpu.balance, interval.cpu_seconds
        baseline, vcpus = balance.earned / 60, self._counts.meter.vcpus
        seems_held = self._hold.judge(interval, baseline, vcpus, balance.held)
        balance.held = seems_held and balance.could_be_held(interval.end)
        if balance.held:  # it spends all that it earns, whatever the guest sees of that
            spent = max(spent, baseline * interval.elapsed)
        self._cpu.history.add(interval.end, interval.elapsed, spent)
        balance.spend(interval.end, interval.elapsed, spent)

    def on_cloudwatch(self, points: Sequence[CreditPoint], now: float) -> bool:
        """Whether they call for a review at once."""
        balance = self._cpu.balance
        estimate, first = balance.net or 0, balance.measured is None
        balance.measure(points, self._cpu.history, now)
        surprising = abs((balance.net or 0) - estimate) > _SURPRISE * balance.cap
        return bool(points) and (first or surprising or not self._reviewed)

    def assess(self, found: Findings, now: float) -> Pressure:
        cpu, history, counts = self._cpu, self._cpu.history, self._counts
        slot, end, rules = int(now // SLOT), int(now // MINUTE), counts.watchlist["cpu"]
        self._reviewed = True
        cpu.watched_since = cpu.watched_since or now
        history.close_slots(slot)
        if not history.used and cpu.balance.net is None and cpu.level == "calm":
            return Pressure("cpu", "calm")
        vcpus = counts.meter.vcpus or (cpu.balance.type.vcpus if cpu.balance.type else 0)
        affordable = self._level.affordable(vcpus)
        busiest = max(history.used.get(past, 0) for past in range(slot - RECENT // 2, slot))
        over_baseline = cpu.level != "calm" or busiest > affordable
        counts.page_cost.refit(urgent=over_baseline and (slot % 3 == 0 or not rules))

        # Hindsight changes who spent what only until a cause has been found.
        loads = Loads(counts, found.budgeted)
        unsettled = not rules or any(rule.created >= cpu.assessed_at for rule in rules.values())
        loads.attribute(history, slot, RECENT if over_baseline and unsettled else 1)

        def people() -> float:
            return load_of(found.excess("cpu").of("pages", "calls", "programs", "hidden"))

        # A surge is believed sooner when the log shows that it is the web's, and no backup.
        lasted = self._reviewed_load = self._surge(now)
        latest, surge = counts.meter.lowest_load(now, 2), 0.0
        if lasted > affordable:
            web = found.excess("cpu").load + loads.spent_unruled(end)
            if web >= max(latest - affordable, affordable / 2) / 2:
                surge = latest
        # What a new rule holds back takes half an hour to show in the trend.
        cpu.pressed_at = max([cpu.pressed_at, *(rule.created for rule in rules.values())])
        self._level.assess(now, vcpus, people, bool(rules), surge)
        if cpu.level == "calm":
            return Pressure("cpu", "calm")
        outlook, used = cpu.outlook, max(latest, cpu.outlook.used or 0)
        background = counts.meter.background(now - SLOT, counts.page_cost.of)
        if background is None:  # only CloudWatch measures this host
            background = max(0, used - found.excess("cpu").total)
        if cpu.balance.starved:  # it cannot overspend, so what is asked just fills the room
            background = (background + affordable) / 2
        seconds, cpu_seconds, _ = counts.meter.lately(now - SLOT)
        return Pressure(
            "cpu",
            cpu.level,
            outlook.afford,
            cpu.deficit,
            loads.demands(end, bool(surge)),
            affordable,
            background,
            self._level.savings(used),
            bool(surge),
            MINUTE * cpu_seconds / seconds if seconds else used,
        )

    def _surge(self, now: float) -> float:
        """The load that has lasted. A flood that has met a rule is known again sooner."""
        ruled = self._counts.watchlist.expects_a_new_shape("cpu", now)
        minutes = tuning.NEW_SHAPE_MINUTES if ruled else tuning.SURGE_MINUTES
        return self._counts.meter.lowest_load(now, minutes)

    def is_due(self, now: float) -> bool:
        """Whether a hold has begun, or the load has jumped or outlasted a new rule."""
        affordable = self._level.affordable(self._counts.meter.vcpus)
        surge, before = self._surge(now), self._reviewed_load
        self._reviewed_load = min(surge, before)
        if self._cpu.balance.held and self._cpu.level != "critical":
            return True
        made = (rule.created for rule in self._counts.watchlist["cpu"].values())
        untested = any(self._cpu.assessed_at < time + tuning.SHOWS_SECONDS <= now for time in made)
        return surge > affordable and (untested or surge > tuning.JUMP * before)

    def affordable_pages(self, now: float) -> float | None:
        """A minute. None until the cost of a page has been learned, or has had time to be."""
        counts, since = self._counts, self._cpu.watched_since
        if not since or not (counts.page_cost.learned or now >= since + 2 * SLOT):
            return None
        affordable = self._level.affordable(counts.meter.vcpus)
        background = counts.meter.background(now - 2 * SLOT, counts.page_cost.of) or 0
        return max(affordable - background, affordable / 4) / counts.page_cost.per_page

    def was_affordable(self, now: float) -> bool:
        """Whether the host earned more than it spent in the last slot."""
        used = self._cpu.history.used.get(int(now // SLOT) - 1, 0)
        affordable = self._level.affordable(self._counts.meter.vcpus)
        return not self._counts.watchlist["cpu"] and (used <= affordable or not affordable)


class _Hold:
    """Tells from inside the guest that it is out of credits: it spends just what it earns, while
    more work waits. Neither sign is enough alone, as a busy neighbour causes steal too.
    """

    def __init__(self) -> None:
        self._minute: list[Interval] = []
        self._signs: deque[bool] = deque(maxlen=_HOLD_MINUTES)

    def judge(self, interval: Interval, baseline: float, vcpus: int, was_held: bool) -> bool:
        """Whether the host is held now. `baseline` is in vCPUs."""
        self._minute.append(interval)
        if sum(each.elapsed for each in self._minute) < 0.9 * MINUTE:
            return was_held
        self._signs.append(_shows_both_signs(self._minute, baseline, vcpus))
        self._minute = []
        if was_held:
            return len(self._signs) < _ENDS or any(list(self._signs)[-_ENDS:])
        return sum(self._signs) >= _BEGINS


def _shows_both_signs(intervals: list[Interval], baseline: float, vcpus: int) -> bool:
    seconds = sum(each.elapsed for each in intervals)
    used = sum(each.cpu_seconds for each in intervals) / seconds
    stolen = sum(each.steal_seconds for each in intervals) / seconds
    queued = sum(min(each.runnable, vcpus) for each in intervals) / len(intervals) - used
    waits = stolen >= max(_LEAST_STEAL, used / 2) or queued >= max(_LEAST_QUEUE, used / 2)
    return waits and _AT_BASELINE[0] * baseline < used <= _AT_BASELINE[1] * baseline
