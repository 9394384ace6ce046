"""Whether the guard saved the modelled host, and whether that rests on a default."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import partial

from botguard.model.replay import Figure, Outcome, Replayed, Risk
from botguard.model.rules import ACTIONS
from botguard.model.text import DAY, HOUR, MINUTE
from botguard.replay.host import Credits, ModelledHost, balance_after

_LOW = (0.2, 0.1)  # of a full balance. The guard itself lets people spend it to between these.
_MENDED = 0.5  # of the pages that would have failed: with more, the site is still down
_HORIZON = DAY  # a balance that would last less, as the logs end, is running out
# What a default may well be wrong by. Past these, almost any traffic drains a host.
_DEAREST_PAGE = 1.0  # CPU seconds
_MOST_OF_THE_BASELINE = 0.9


def judge(host: ModelledHost, result: Replayed) -> tuple[Outcome, list[Risk]]:
    before = after = 0
    if has_credits := result.guarded is not None:
        for side in (host.guarded, host.unguarded):
            side.curve.seconds_left = _seconds_left(side)
        before, after = _danger(host.unguarded), _danger(host.guarded)
    guarded, unguarded = result.with_guard, result.without_guard
    if before or unguarded.went_down:
        stays_up = not guarded.went_down or guarded.failed_pages <= _MENDED * unguarded.failed_pages
        return "saved" if stays_up and after < max(before, 1) else "not saved", []
    risks = list(_risks(host)) if has_credits else []
    return "never at risk" if has_credits and not risks else "uncertain", risks


def rests_on_a_gate(result: Replayed) -> bool:
    """Whether it says "Saved", and might not if other clients got through."""
    says_saved = result.verdict == "saved" or any(risk.saved for risk in result.risks)
    return says_saved and any(ACTIONS[period.rule["action"]].gates for period in result.rules)


def take_the_worse(result: Replayed, other: Replayed) -> None:
    """`other` is the same replay with the other choice of who gets through a gate."""
    if other.verdict == "not saved":
        result.verdict, result.risks, result.fails_with = "not saved", [], other.passes
    elif not all(risk.saved for risk in other.risks):
        result.risks = [risk._replace(saved=False) for risk in result.risks]


def _danger(side: Credits) -> int:
    """3 if the credits run out, and 2 or 1 if they nearly do."""
    if side.curve.empty_at is not None or side.curve.seconds_left is not None:
        return 3
    return sum(side.curve.lowest < low * side.kind.max_balance for low in _LOW)


def _seconds_left(side: Credits) -> float | None:
    """By the slower of two falls, so that neither a last burst nor a stopped flood counts."""
    end, balance = side.latest[-1]
    falls = []
    for window in (HOUR, 10 * MINUTE):
        then, before = next(point for point in side.latest if point[0] >= end - window)
        falls.append((before - balance) / (end - then) if end > then else 0)
    return balance / min(falls) if balance < min(falls) * _HORIZON else None


def _risks(host: ModelledHost) -> Iterator[Risk]:
    baseline = host.model.type.baseline_percent
    hundredths = range(int(100 * _DEAREST_PAGE) + 1)
    tenths = range(int(10 * _MOST_OF_THE_BASELINE * baseline) + 1)
    trials: dict[Figure, list[float]] = {
        "background_cpu": [n / 10 for n in tenths],
        "cpu_per_page": [n / 100 for n in hundredths],
    }
    for figure, values in trials.items():
        if figure in host.model.defaults:
            runs_out = partial(_runs_out, host, figure)
            for value in values[bisect_left(values, True, key=runs_out) :][:1]:
                yield Risk(figure, value, saved=not runs_out(value, guarded=True))


def _runs_out(host: ModelledHost, figure: Figure, value: float, guarded: bool = False) -> bool:
    """With the same pages served and refused, had the figure been this."""
    model = host.model
    cpu_per_page = value if figure == "cpu_per_page" else model.cpu_per_page
    background = value if figure == "background_cpu" else model.background_percent
    balance, busy_vcpus = model.type.max_balance, background / 100 * model.type.vcpus
    for stretch in host.stretches:
        pages = stretch.guarded if guarded else stretch.unguarded
        work = busy_vcpus * stretch.seconds + pages * cpu_per_page
        balance = balance_after(model.type, balance, stretch.seconds, work)
        if balance == 0:
            return True
    return False
