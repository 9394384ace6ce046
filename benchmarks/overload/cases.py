"""Each kind of trouble, and the targets that it is judged by."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from math import inf
from statistics import median
from typing import NamedTuple

from benchmarks.overload.backend import PAGE_SECONDS, WORKERS, Backend
from benchmarks.overload.clients import PAGES, PATIENCE_SECONDS, Browser, Visit

CAPACITY = WORKERS / PAGE_SECONDS / (PAGES + 1)  # visitors a second
_SLOW_FOR_MINUTES = 300


@dataclass
class Result:
    """Times are seconds since the trouble began."""

    visits: list[Visit] = field(default_factory=list)
    seconds: float = 0
    busy: float = 0
    reloads: int = 0
    lag: float = 0  # the most that the benchmark itself fell behind
    first_rule: tuple[float, str] | None = None
    first_alert: tuple[float, str] | None = None
    story: list[str] = field(default_factory=list)


class Row(NamedTuple):
    target: str
    measured: str
    met: bool | None = None  # None if it is not judged


def _share(what: str, percent: int, times: Iterable[float], limit: float) -> Row:
    times = list(times)
    good, done = sum(time <= limit for time in times), [time for time in times if time < inf]
    measured = f"{good / max(len(times), 1):.0%}, {good} of {len(times)}"
    measured += f"; median {median(done):.1f} s" if done else ""
    return Row(f"{percent}% of {what}", measured, 100 * good >= percent * len(times) > 0)


def _let_in(result: Result) -> list[Visit]:
    return [visit for visit in result.visits if visit.pages[0] < inf]


def pages(result: Result) -> Row:
    times = (time for visit in result.visits for time in visit.pages)
    return _share("pages within 3 s", 95, times, 3)


def first_pages(result: Result) -> Row:
    return _share("first pages within 30 s", 95, (visit.pages[0] for visit in result.visits), 30)


def later_pages(result: Result) -> Row:
    times = (time for visit in _let_in(result) for time in visit.pages[1:])
    return _share("later pages within 3 s", 95, times, 3)


def checkouts(result: Result) -> Row:
    times = (visit.checkout for visit in result.visits)
    return _share("checkouts succeed", 90, times, PATIENCE_SECONDS)


def browse_and_pay(result: Result) -> Row:
    slowest = (max(*visit.pages[1:], visit.checkout) for visit in _let_in(result))
    return _share("those let in pay, 5 s a page", 90, slowest, 5)


def half_busy(result: Result) -> Row:
    return Row("the backend over half busy", f"{result.busy:.0%}", result.busy > 0.5)


def _when(event: tuple[float, str] | None) -> str:
    return f"{event[0]:.0f} s: {event[1][:60]}" if event else "none"


def rule_in_time(result: Result) -> Row:
    rule = result.first_rule
    return Row("a rule live within 15 s", _when(rule), bool(rule and 0 <= rule[0] <= 15))


def alert_in_time(result: Result) -> Row:
    alert = result.first_alert
    return Row("an alert out within 60 s", _when(alert), bool(alert and alert[0] <= 60))


def no_rule(result: Result) -> Row:
    return Row("no rule", _when(result.first_rule), not result.first_rule)


def alert_if_it_lasts(result: Result) -> Row:
    judged = result.first_alert or result.seconds >= _SLOW_FOR_MINUTES
    met = bool(result.first_alert) if judged else None
    return Row(f"an alert, if it lasts {_SLOW_FOR_MINUTES} s", _when(result.first_alert), met)


def overall(result: Result) -> Row:
    paid = sum(visit.checkout < inf for visit in result.visits)
    visitors = f"{len(result.visits)} came, {len(_let_in(result))} got in, {paid} paid"
    lag = f"; this machine stalled for {result.lag:.1f} s" if result.lag >= 1 else ""
    return Row("", f"{visitors}; {result.busy:.0%} busy; reloads: {result.reloads}{lag}")


Target = Callable[[Result], Row]


class Case(NamedTuple):
    for_visitors: tuple[Target, ...] = ()
    for_botguard: tuple[Target, ...] = (rule_in_time, alert_in_time)
    flood: Callable | None = None  # what each of its browsers does
    pulse: tuple[float, float] = (inf, inf)  # seconds on, and from one pulse to the next
    visitors_per_second: float = 1
    fault: Callable[[Backend], None] | None = None


_NOT_TRAFFIC = (no_rule, alert_if_it_lasts)
CASES = {
    "loads": Case((pages,), flood=Browser.load_without_passing),
    "browsers": Case((first_pages, later_pages), flood=Browser.pass_and_read_one),
    "posts": Case((pages, checkouts), flood=Browser.post_to_checkout),
    "crowd": Case((half_busy, browse_and_pay), visitors_per_second=2 * CAPACITY),
    "pulses": Case((pages,), flood=Browser.load_without_passing, pulse=(20, 60)),
    "payment": Case((), _NOT_TRAFFIC, fault=Backend.slow_payments),
    "dead": Case((), _NOT_TRAFFIC, fault=Backend.die),
    "backup": Case((), _NOT_TRAFFIC, fault=Backend.back_up),
}
