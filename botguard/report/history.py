"""The history in words: the findings that open its report, and the weekly summary."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC
from statistics import fmean

from botguard.model.history import OTHERS, VISITORS, History, Part, Service, Totals
from botguard.model.instances import InstanceType
from botguard.model.text import MINUTE, dollars, duration, percent, plural, printable, size
from botguard.report.causes import about_size, remedies
from botguard.report.document import Finding
from botguard.report.periods import Dates

_POOLS = {VISITORS: "Visitors and light clients", OTHERS: "Other sources"}
_ON_CLIENTS = ("client", "network")
_HOURS_FOR_A_SIZE = 22
_IN_A_SUMMARY = 3  # rules and incidents, each
_SUMMARY_CHARACTERS = 990  # Pushover shows 1,024


def source_name(part: Part) -> str:
    return _POOLS.get(part.kind) or printable(part.name)


def credits(cpu_seconds: float) -> str:
    """A credit is a minute of one vCPU."""
    amount = cpu_seconds / MINUTE
    return "<0.1" if 0 < amount < 0.1 else f"{amount:,.{1 if 0 < amount < 10 else 0}f}"


def scope(history: History, dates: Dates) -> str:
    at_site = f" at {printable(history.site)}" if history.site else ""
    requests = plural(history.totals.requests, "request")
    return f"{requests}{at_site}, {dates.between(history.since, history.until)}"


def findings(history: History, dates: Dates, with_costliest: bool = True) -> Iterator[str]:
    totals = history.totals
    yield from _gaps(history, dates)
    yield from _service(history.service)
    if not totals.requests:
        yield "No request was logged."
    elif refused := totals.refused_by_rules:
        share = percent(refused / totals.requests)
        yield f"botguard refused {plural(refused, 'request')}, {share} of all."
        yield (
            f"That saved an estimated {credits(totals.saved_cpu_seconds)} CPU credits and "
            f"{size(totals.saved_bytes)}, worth {dollars(totals.saved_dollars)}."
        )
    elif unapplied := sum(rule["action"] != "allow" and not rule["live"] for rule in history.rules):
        yield f"botguard refused nothing. {plural(unapplied, 'rule')} never went to nginx."
    else:
        yield "botguard refused nothing."
    if with_costliest and (part := costliest(history)):
        yield about_costliest(part)
    if spent := history.bought_dollars:
        yield f"botguard bought CPU credits for people. The estimated cost is {dollars(spent)}."
    if history.balance:
        time, lowest = min(history.balance, key=lambda point: point[1])
        whose = "The host's" if history.site else "The"
        yield f"{whose} credit balance was at its lowest, {int(lowest):,}, on {dates.day_at(time)}."


def what_would_fix_it(history: History) -> list[Finding]:
    """The instance's size comes last, and only once there is a day to judge by."""
    totals = history.totals
    page_seconds = totals.cpu_seconds / max(1, totals.pages - totals.refused)
    found = remedies(history.causes, history.cause_days, page_seconds, estimated=True)
    if len(hours := history.host) >= _HOURS_FOR_A_SIZE and not history.site:
        kind = InstanceType(hours[-1].type, hours[-1].vcpus, hours[-1].earned)
        wanted, ordinary = fmean(h.wanted for h in hours), fmean(h.ordinary for h in hours)
        found.append(about_size(kind, wanted, ordinary))
    return found


def costliest(history: History) -> Part | None:
    return next((part for part in history.sources if part.kind not in _POOLS), None)


def about_costliest(part: Part) -> str:
    return f"The costliest source was {printable(source_name(part), 90)}: {_load(part.totals)}."


def _gaps(history: History, dates: Dates) -> Iterator[str]:
    for stretches, state, effect in (
        (history.stopped, "was not running", "Nothing was watched, and the counts may be low."),
        (history.observing, "was only observing", "No rule went to nginx."),
    ):
        spans = [(start, min(end, history.until)) for start, end in stretches]
        if not spans:
            continue
        start, end = max(spans, key=lambda span: span[1] - span[0])
        longest = f"from {dates.moment(start)} to {dates.moment(end)}"
        if len(spans) > 1:
            longest = f"for {duration(sum(b - a for a, b in spans))} in all, the longest {longest}"
        yield f"botguard {state} {longest}. {effect}"


def _service(service: Service) -> Iterator[str]:
    if service.slow_minutes:
        yield f"Pages were slow or failing for {plural(service.slow_minutes, 'minute')}."
    if service.waited:
        gave_up = f", and {service.gave_up:,} gave up" if service.gave_up else ""
        mean = duration(service.wait_seconds / service.waited)
        visitors = plural(service.waited, "visitor")
        yield f"{visitors} waited in a queue, for {mean} on average{gave_up}."


def _load(totals: Totals) -> str:
    served = totals.requests - totals.refused
    refused = f", and {totals.refused:,} refused" if totals.refused else ""
    return f"{plural(served, 'request')} served ({size(totals.bytes)}){refused}"


def weekly_summary(history: History) -> tuple[str, str]:
    """Its title and its text. It is where the rules that raised no alert are told."""
    dates, totals = Dates(UTC, history.until - history.since), history.totals
    lines = [f"{scope(history, dates)}.", *findings(history, dates)]
    rules = [rule for rule in history.rules if rule["origin"] in ("limit", "budget")]
    clients = {rule["handle"] for rule in rules if rule["kind"] in _ON_CLIENTS}
    refused = Counter[str]()
    for rule in rules:
        if rule["kind"] not in _ON_CLIENTS:
            refused[printable(rule["label"], 40)] += rule["refused"]
    named = [name for name, _ in refused.most_common(_IN_A_SUMMARY)]
    if more := len(refused) - len(named):
        named.append(plural(more, "more source"))
    if clients:
        named.append(plural(len(clients), "single client"))
    if named:
        lines.append(f"Automatic rules: {', '.join(named)}.")
    serious = Counter(each["title"] for each in history.incidents if each["severity"] != "info")
    if serious:
        titles = "; ".join(printable(title, 60) for title, _ in serious.most_common(_IN_A_SUMMARY))
        lines.append(f"{plural(serious.total(), 'incident')}: {titles}.")
    for fix in what_would_fix_it(history):
        if fix.remedy and len("\n".join((*lines, fix.remedy.brief))) < _SUMMARY_CHARACTERS:
            lines.append(fix.remedy.brief)
    lines.append("More: sudo botguard history")
    refusals = f"{totals.refused_by_rules:,} refused"
    return f"the week, {plural(totals.requests, 'request')} and {refusals}", "\n".join(lines)
