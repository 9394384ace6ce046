"""The history, for people and for programs."""

import math
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import tzinfo

from botguard.model.bots import SEND_NO_VISITORS, Bot
from botguard.model.causes import PAGES, Cost, Costs, add_cost
from botguard.model.history import History, Part, PastIncident, Totals
from botguard.model.rule_text import past_rule_phrase
from botguard.model.text import DAY, HOUR, MINUTE, PLAIN, duration, iso, size
from botguard.report.document import (
    Chart,
    Document,
    Finding,
    Findings,
    Notes,
    Paragraph,
    Table,
    percent,
)
from botguard.report.history import (
    about_costliest,
    costliest,
    credits,
    findings,
    scope,
    source_name,
    what_would_fix_it,
)
from botguard.report.periods import Dates, local_hour
from botguard.report.status_health import moment

_MAX_BARS, _MOST_PATHS = 60, 20


def history_report(
    history: History, host: str, zone: tzinfo, top: int, crawlers: Sequence[Bot]
) -> Document:
    dates = Dates(zone, history.until - history.since)
    tables = (
        _parts("Who came", "Source", history.sources),
        _parts("Sites", "Site", [] if history.site else history.sites),
        *_path_tables(history),
        _rules(history, dates),
        _incidents(history, dates),
    )
    return Document(
        f"What botguard did on {host}" + (f" for {history.site}" if history.site else ""),
        [
            Paragraph(scope(history, dates), "note"),
            Findings(
                [
                    *map(Finding, findings(history, dates, False)),
                    *_costliest(history, crawlers),
                    *what_would_fix_it(history),
                ]
            ),
            _chart(history, zone),
            *(table._replace(top=top, more="--top or --html") for table in tables),
            Notes("Notes", list(_notes(history, dates))),
        ],
    )


def _costliest(history: History, crawlers: Sequence[Bot]) -> Iterator[Finding]:
    if part := costliest(history):
        words = _next_step(part, history, crawlers)
        site = ("--site", history.site) if history.site and words[0] != "explain" else ()
        yield Finding(
            about_costliest(part), commands=[shlex.join(("sudo", "botguard", *words, *site))]
        )


def _next_step(part: Part, history: History, crawlers: Sequence[Bot]) -> tuple[str, ...]:
    """A rule only for a crawler that sends no visitors and has none. Otherwise a closer look."""
    ruled = next((rule for rule in history.rules if rule["label"] == part.name), None)
    if ruled and not ruled["ended"]:
        return "explain", ruled["handle"]
    if part.kind == "crawler" and any(
        bot.name == part.name and bot.category in SEND_NO_VISITORS for bot in crawlers
    ):
        return "throttle", part.name
    option = {"crawler": "--bot", "client": "--client"}.get(part.kind)
    return ("analyze", option, part.name) if option and PLAIN(part.name) else ("analyze",)


def _chart(history: History, zone: tzinfo) -> Chart:
    refused, automated, visitors = (Counter[int]() for _ in range(3))
    for each in history.hours:
        hour = local_hour(each.hour * HOUR, zone)
        refused[hour] += each.refused
        automated[hour] += each.automated
        visitors[hour] += each.visitors
    span = (max(refused, default=0) - min(refused, default=0) + 1) * HOUR
    by_hour = span <= _MAX_BARS * HOUR and history.since >= history.by_day_until
    return Chart(
        "The host's CPU credits" if history.site else "CPU credits",
        {"Lowest balance": history.balance},
        layers=[
            ("Refused", refused),
            ("Crawlers and heavy clients", automated),
            ("Visitors", visitors),
        ],
        greys=1,
        hours=1 if by_hour else 24 * math.ceil(span / DAY / _MAX_BARS),
        zone=zone,
        within=(history.since, history.until),
    )


def _parts(title: str, heading: str, parts: Sequence[Part]) -> Table:
    rows = [
        {
            heading: source_name(part),
            "Requests": f"{part.totals.requests:,}",
            "Pages": f"{part.totals.pages:,}",
            "Refused": f"{part.totals.refused:,}",
            "Sent": size(part.totals.bytes),
            "Credits": credits(part.totals.cpu_seconds),
            "Saved": credits(part.totals.saved_cpu_seconds),
        }
        for part in parts
    ]
    return Table(title, rows)


def _paths(history: History) -> tuple[Cost, list[tuple[str, Cost]], list[tuple[str, Cost]]]:
    """All pages; their patterns by server time; and every request's by bytes."""
    costs = Costs()
    for of_site in history.causes.values():
        for (kind, key), cost in of_site.items():
            add_cost(costs, (kind, key), cost)
            if kind == "page":
                add_cost(costs, ("file", key), cost)
    whole = costs.get(("all", PAGES), Cost())
    usual = whole.seconds / whole.timed if whole.seconds else 1
    pages, sent = (
        [(key, cost) for (kind, key), cost in costs.items() if kind == wanted]
        for wanted in ("page", "file")
    )
    pages.sort(key=lambda item: -item[1].all_seconds(usual))
    sent.sort(key=lambda item: -item[1].bytes)
    return whole, pages[:_MOST_PATHS], sent[:_MOST_PATHS]


def _path_tables(history: History) -> Iterator[Table]:
    whole, by_time, by_bytes = _paths(history)

    def row(pattern: str, cost: Cost) -> dict[str, str]:
        cells = {"Path pattern": pattern, "Served": f"{cost.requests:,.0f}"}
        if whole.timed:
            cells["Time"] = duration(cost.seconds) if cost.timed else "-"
            cells["Timed"] = percent(cost.timed, cost.requests)
        return cells | {"Sent": size(cost.bytes)}

    by = "server time" if whole.timed else "number"
    yield Table(f"Heaviest pages, by {by}", [row(*each) for each in by_time])
    yield Table("Heaviest paths, by bytes", [row(*each) for each in by_bytes])


def _rules(history: History, dates: Dates) -> Table:
    rows = [
        {
            "Source": rule["label"],
            "From": dates.moment(moment(rule["created"])),
            "For": _span(rule["created"], rule["ended"], history.now),
            "Refused": f"{rule['refused']:,}",
            "Rule": f"{past_rule_phrase(rule)}: {rule['reason']}".removesuffix(": "),
        }
        for rule in history.rules
    ]
    weights = [rule["refused"] for rule in history.rules]
    return Table("Rules", rows, weights=weights, newest="first", aside="Rule")


def _incidents(history: History, dates: Dates) -> Table:
    def lasted(incident: PastIncident) -> str:
        opened, resolved = incident["opened"], incident["resolved"]
        return "" if resolved == opened else _span(opened, resolved, history.recorded_until)

    rows = [
        {
            "Incident": each["title"],
            "Severity": each["severity"],
            "From": dates.moment(moment(each["opened"])),
            "For": lasted(each),
        }
        for each in history.incidents
    ]
    ranks = [("info", "warning", "critical").index(each["severity"]) for each in history.incidents]
    title = "Incidents on the whole host" if history.site else "Incidents"
    return Table(title, rows, weights=ranks, newest="first")


def _span(began: str, ended: str | None, now: float) -> str:
    if ended:
        return duration(moment(ended) - moment(began))
    return f"{duration(now - moment(began))} so far"


def _notes(history: History, dates: Dates) -> Iterator[str]:
    if others := history.totals.refused - history.totals.refused_by_rules:
        yield f"Refused includes {others:,} that the site itself turned away."
    yield "Credits are estimates of what the pages cost."
    if history.causes:
        yield "Paths, and what would fix their cost, are from a sample of whole days in UTC."
    if history.totals.refused_by_rules:
        yield "Saved prices each refused request like a served one, so retries make it too high."
    if history.totals.requests and not history.service.slow_minutes:
        yield "No minute is on record in which most pages were slow or failed."
    if history.since < history.by_day_until:
        yield f"Totals before {dates.moment(history.by_day_until)} are kept by the day."


def history_json(history: History) -> dict[str, object]:
    _, by_time, by_bytes = _paths(history)
    return {
        "since": iso(history.since),
        "until": iso(history.until),
        "site": history.site or None,
        **_load(history.totals),
        **history.service._asdict(),
        "stopped": [(iso(start), iso(end)) for start, end in history.stopped],
        "observing": [(iso(start), iso(end)) for start, end in history.observing],
        "sources": [
            {"name": part.name, "kind": part.kind, **_load(part.totals)} for part in history.sources
        ],
        "sites": [{"name": part.name, **_load(part.totals)} for part in history.sites],
        "paths": [{"name": name, **cost.as_json()} for name, cost in by_time],
        "paths_by_bytes": [{"name": name, **cost.as_json()} for name, cost in by_bytes],
        "remedies": [f.remedy.as_json(f) for f in what_would_fix_it(history) if f.remedy],
        "bought_dollars": round(history.bought_dollars, 4),
        "rules": history.rules,
        "incidents": history.incidents,
        "hours": [
            {
                "time": iso(hour * HOUR),
                "visitors": visitors,
                "automated": automated,
                "refused": refused,
            }
            for hour, visitors, automated, refused in history.hours
        ],
        "balance": [(iso(time // HOUR * HOUR), round(low, 1)) for time, low in history.balance],
    }


def _load(totals: Totals) -> dict[str, object]:
    return {
        "requests": totals.requests,
        "pages": totals.pages,
        "refused": totals.refused,
        "refused_by_rules": totals.refused_by_rules,
        "bytes": totals.bytes,
        "estimates": {
            "credits": round(totals.cpu_seconds / MINUTE, 3),
            "saved_credits": round(totals.saved_cpu_seconds / MINUTE, 3),
            "saved_bytes": totals.saved_bytes,
            "saved_dollars": round(totals.saved_dollars, 4),
        },
    }
