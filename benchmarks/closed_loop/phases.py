"""How long each disguise of a flood runs free, what it takes, and whether people get through."""

from collections import Counter, deque
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.closed_loop.flood import DISGUISES, PER_SECOND, Flood
from benchmarks.closed_loop.host import EARNED, PAGE_SECONDS, Host, running_host
from benchmarks.closed_loop.load import arriving
from benchmarks.closed_loop.visitors import Loaded, visiting
from botguard.model.text import HOUR, MINUTE

TARGET, LONGEST = 10 * MINUTE, 15 * MINUTE
_WARM_UP = 2 * MINUTE
_STEP = 10


class _Reading(NamedTuple):
    time: float
    credits: float
    asked: int


def measure(speed: float, balance: float) -> Iterator[tuple[bool, str]]:
    """Whether each target was met, and the figures."""
    with running_host(speed, balance) as host:
        flood = Flood(host.nginx)
        with visiting(host, lambda random: flood.disguise.urls(random)) as loads:
            host.clock.sleep_until(host.clock.wall() + _WARM_UP)
            with arriving(host.clock, PER_SECOND, flood.ask):
                for flood.disguise in DISGUISES:
                    earlier, rules = len(loads), host.guard.rules()
                    lasted, figures = _phase(host, flood)
                    new = [f"{a} {s}" for s, a in host.guard.rules() if (s, a) not in rules]
                    lines = (figures, ", ".join(new) or "no new rule", _words(loads[earlier:]))
                    yield lasted <= TARGET, "\n         ".join(lines)
                    if lasted >= LONGEST:
                        break  # it has no reason to change
    for own, where in ((False, "the site's usual pages"), (True, "the flood's own pages")):
        there = [load for load in loads if load.floods == own]
        refused = any(load.outcome == "refused" for load in there)
        yield bool(there) and not refused, f"visitors to {where}: {_count(there)}"


def _phase(host: Host, flood: Flood) -> tuple[float, str]:
    """It lasts until the end of the first minute in which it is contained, or for `LONGEST`."""
    minute: deque[_Reading] = deque(maxlen=MINUTE // _STEP + 1)
    minute.append(first := _read(host, flood))
    contained = False
    while not contained and minute[-1].time < first.time + LONGEST:
        host.clock.sleep_until(minute[-1].time + _STEP)
        minute.append(_read(host, flood))
        contained = len(minute) == minute.maxlen and _is_contained(minute[0], minute[-1], flood)
    last = minute[-1]
    lasted = last.time - first.time
    taken = sum(flood.served[first.asked : last.asked]) * PAGE_SECONDS / MINUTE
    return lasted, (
        f"{flood.disguise.name}: {'contained within' if contained else 'still free after'} "
        f"{lasted / MINUTE:.1f} minutes. It took {taken:.1f} credits at "
        f"{(last.asked - first.asked) / lasted:.1f} pages a second, and the host now spends "
        f"{_spending(minute[0], last):.1f} an hour"
    )


def _read(host: Host, flood: Flood) -> _Reading:
    return _Reading(host.clock.wall(), host.credits_spent(), len(flood.served))


def _spending(first: _Reading, last: _Reading) -> float:
    return (last.credits - first.credits) * HOUR / (last.time - first.time)


def _is_contained(first: _Reading, last: _Reading, flood: Flood) -> bool:
    """The balance has stopped falling, through refusals and not through a stall of the load."""
    served = flood.served[first.asked : last.asked]
    kept_up = len(served) >= 0.85 * PER_SECOND * (last.time - first.time)
    return kept_up and not all(served) and _spending(first, last) <= EARNED


def _words(loads: list[Loaded]) -> str:
    usual, floods = ([load for load in loads if load.floods == own] for own in (False, True))
    return f"visitors: {_count(usual)}; on the flood's own pages: {_count(floods)}"


def _count(loads: list[Loaded]) -> str:
    outcomes = Counter(load.outcome for load in loads)
    others = ", ".join(f"{outcomes[name]} {name}" for name in ("challenged", "gave up"))
    return f"{outcomes['refused']} of {len(loads)} refused, {others}"
