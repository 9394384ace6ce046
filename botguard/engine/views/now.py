"""What is happening just now, and whether the latest rule helped."""

from collections import defaultdict
from typing import NamedTuple

from botguard.engine.notify.text import short_name
from botguard.engine.observe.backends import Pace
from botguard.engine.observe.counts import Counts
from botguard.engine.observe.latest import WINDOW
from botguard.engine.observe.sample import Row
from botguard.model.rule_text import action_word
from botguard.model.rules import Decision
from botguard.model.status import NowStatus, StepStatus
from botguard.model.text import MINUTE, iso, printable

_MOST_SOURCES = 3
_SHOWN_SECONDS = 30 * MINUTE
_BETTER = 0.75  # of the pages served or of their time, before


class LastStep(NamedTuple):
    rule: Decision
    live_at: float
    before: Pace


def step_after(last: LastStep | None, counts: Counts, now: float) -> LastStep | None:
    """When nginx has just taken the rules."""
    rules = (rule for rule in counts.watchlist.in_force.values() if rule.action != "allow")
    newest = max(rules, key=lambda rule: (rule.created, rule.action == "queue"), default=None)
    if newest is None or newest.created <= (last.rule.created if last else now - 2 * MINUTE):
        return last
    # Rules that follow each other within seconds are one step.
    if last and now < last.live_at + WINDOW:
        return last._replace(rule=newest)
    return LastStep(newest, now, counts.backends.pace(now, WINDOW // 4))


def now_status(counts: Counts, last: LastStep | None, now: float) -> NowStatus:
    latest, pace = counts.latest, counts.backends.pace(now, WINDOW)
    asked: dict[str, float] = defaultdict(float)
    for row in counts.sample.pages.since(now - WINDOW):
        asked[_name(row)] += row.weight / WINDOW
    busiest = sorted(asked.items(), key=lambda item: -item[1])[:_MOST_SOURCES]
    waits = latest.waits(now)
    return {
        "seconds": WINDOW,
        "requests_per_second": latest.per_second("all", now),
        "pages_served_per_second": pace.served,
        "pages_failed_per_second": pace.failed,
        "page_seconds": None if pace.took is None else round(pace.took, 3),
        "gated_per_second": latest.per_second("gated", now),
        "refused_per_second": latest.per_second("refused", now),
        "waiting": len(waits),
        "longest_wait_seconds": round(max(waits)) if waits else None,
        "sources": [(name, round(rate, 2)) for name, rate in busiest],
        "last_step": _step(last, pace, now)
        if last and now < last.live_at + _SHOWN_SECONDS
        else None,
    }


def _name(row: Row) -> str:
    if row.named:
        return short_name(row.named.source)
    if row.bot:
        return printable(row.bot.name, 32)
    return row.client.key if row.client.account else "visitors"


def _step(last: LastStep, pace: Pace, now: float) -> StepStatus:
    before = last.before
    quicker = (
        before.took is not None and pace.took is not None and pace.took < _BETTER * before.took
    )
    lighter = pace.served + pace.failed < _BETTER * (before.served + before.failed)
    worse = pace.failed > before.failed or (pace.took or 0) > max(1, before.took or 0)
    return {
        "time": iso(last.live_at),
        "what": f"{short_name(last.rule.source)} {action_word(last.rule)}",
        "helped": None if now < last.live_at + WINDOW else (quicker or lighter) and not worse,
        "pages_served_per_second_before": before.served,
        "page_seconds_before": None if before.took is None else round(before.took, 3),
    }
