"""An analysis for people."""

import math
import os
from collections import Counter
from collections.abc import Iterator
from http import HTTPStatus

from botguard.model.text import duration, plural, printable, size
from botguard.report.analysis import LOSSES, Analysis, Crawler, Grouping, Heavy, Load
from botguard.report.document import (
    TREND,
    TREND_MARKS,
    Block,
    Chart,
    Document,
    Findings,
    Notes,
    Paragraph,
    Table,
    percent,
)

_MAX_BARS, _NAMED_LAYERS, _TREND_MARKS = 1000, 7, 40
_MOST_DETAILS = 10  # rows, in the terminal
_NAMES = dict.fromkeys(("Last bot", "Busiest bot", "Operator"), 10)
_SPARE = ("Share", "Last bot", "Bots", "Category")
_STATUSES = {
    **{status.value: status.phrase for status in HTTPStatus},
    444: "Closed by nginx",
    499: "Closed by the client",
}


def analysis_report(analysis: Analysis, by: Grouping | None, top: int) -> Document:
    tables = (
        *_crawler_tables(analysis, top),
        *_period_tables(analysis, by, min(top, _MOST_DETAILS)),
        *_detail_tables(analysis, min(top, _MOST_DETAILS)),
    )
    blocks: list[Block] = [
        Paragraph(_scope(analysis), "note"),
        Findings(analysis.findings),
        _chart(analysis, by),
        # Cut to fit, an owner would be only its number.
        *(table._replace(aside="Owner", names=_NAMES, spare=_SPARE) for table in tables),
        Notes("Notes", list(_notes(analysis))),
    ]
    return Document(analysis.only_bot or "Who used this site", blocks)


def _scope(analysis: Analysis) -> str:
    requests = f"{plural(analysis.load.requests, 'request')} {analysis.selected}".rstrip()
    read = f"{requests} in {plural(len(analysis.files), 'file')}"
    if analysis.first_seen is None or analysis.last_seen is None:
        return read
    return f"{read}, {analysis.dates.between(analysis.first_seen, analysis.last_seen)}"


def _is_short(analysis: Analysis) -> bool:
    """Whether days are too coarse to show anything."""
    return next(reversed(analysis.hours), 0) - next(iter(analysis.hours), 0) < 36


def _chart(analysis: Analysis, by: Grouping | None) -> Chart:
    """A bar is an hour or a day, which are what the findings and the tables count by."""
    span = max(analysis.hours, default=0) - min(analysis.hours, default=0) + 1
    by_hour = span <= _MAX_BARS and (by == "hour" or (by != "day" and _is_short(analysis)))
    named = sorted(analysis.crawlers, key=lambda crawler: -crawler.load.requests)[:_NAMED_LAYERS]
    layers = [(crawler.bot.name, crawler.by_hour()) for crawler in named]
    if not analysis.only_bot:
        loads = analysis.hours.items()
        others = {h: load.by_bots - sum(c.requests_in(h) for c in named) for h, load in loads}
        unnamed = {hour: load.requests - load.by_bots for hour, load in loads}
        layers += [("Other bots", others), ("Browsers and unnamed", unnamed)]
    return Chart(
        "CPU credits",
        {"CPU credit balance": analysis.credits},
        layers=layers,
        greys=len(layers) - len(named),
        hours=1 if by_hour else 24 * math.ceil(span / 24 / _MAX_BARS),
        zone=analysis.zone,
    )


def _load_cells(analysis: Analysis, load: Load, at_least: bool = False) -> dict[str, str]:
    mark = "≥" if at_least else ""
    cells = {
        "Requests": f"{mark}{load.requests:,}",
        "Pages": f"{mark}{load.pages:,}",
        "Share": percent(load.pages, analysis.load.pages),
        "Bytes": mark + size(load.bytes),
    }
    if analysis.timed:
        cells["Time"] = mark + duration(load.seconds) if load.timed else "-"
    if analysis.has_refusals:
        cells["Refused"] = f"{mark}{load.refused:,}"
    return cells


def _crawler_tables(analysis: Analysis, top: int) -> Iterator[Table]:
    costs = [
        {
            "Crawler": crawler.bot.name,
            "Category": crawler.bot.category,
            **_load_cells(analysis, crawler.load),
            "Addresses": f"{'~' if crawler.addresses_estimated else ''}{crawler.addresses:,}",
            "First": analysis.dates.day_at(crawler.first_seen),
            "Last": analysis.dates.day_at(crawler.last_seen),
            TREND: _trend(analysis, crawler),
        }
        for crawler in analysis.crawlers
    ]
    when = ["First", "Last", TREND]
    if analysis.has_refusals:
        when.insert(0, "Addresses")
    yield Table("Crawlers", costs, top=top, second=("When they came", when))
    operators = [
        {"Crawler": bot.name, "Operator": bot.operator, "Refusing it loses": LOSSES[bot.category]}
        for bot in (crawler.bot for crawler in analysis.crawlers)
    ]
    yield Table("Who runs them", operators, top=top, more="--top, --csv or --html")
    verdicts = {True: "obeys it", False: "ignores it", None: "was not seen to read it"}
    listeners = [
        {
            "Crawler": crawler.bot.name,
            "robots.txt": verdicts[crawler.obeys],
            "Read it": f"{crawler.robots_txt:,}",
            "Forbidden requests": f"{crawler.forbidden:,}",
        }
        for crawler in analysis.crawlers
        if crawler.forbidden is not None
    ]
    yield Table("Who listens", listeners, top=top)


def _trend(analysis: Analysis, crawler: Crawler) -> str:
    """By day, or by several at a time where the days outnumber the marks."""
    counts, hours = (crawler.by_hour(), 1) if _is_short(analysis) else (crawler.by_day(), 24)
    first, last = min(analysis.hours) // hours, max(analysis.hours) // hours
    step = math.ceil((last - first + 1) / _TREND_MARKS)
    peaks = [0] * ((last - first) // step + 1)
    for period, count in counts.items():
        index = (period - first) // step
        peaks[index] = max(peaks[index], count)
    return "".join(TREND_MARKS[math.ceil(8 * peak / max(peaks))] for peak in peaks)


def _period_tables(analysis: Analysis, by: Grouping | None, top: int) -> Iterator[Table]:
    """The terminal shows those that were asked for."""
    tops: dict[Grouping, int | None] = {"site": top} if len(analysis.sites) > 1 else {}
    tops |= {"hour" if by == "hour" or _is_short(analysis) else "day": 0, "file": 0}
    if analysis.only_bot and analysis.load.requests:
        tops |= {"hour" if by == "hour" else "day": None, "file": None}
    if by:
        tops[by] = None
    for grouping in sorted(tops, key=["site", "hour", "day", "file"].index):
        rows, weights = [], []
        for name, load, bots in _periods(analysis, grouping):
            row = {grouping.title(): name, **_load_cells(analysis, load)}
            if grouping != "site":
                del row["Share"]
                weights.append(load.requests)
            if not analysis.only_bot:
                most = [f"{printable(bot, 24)} {count:,}" for bot, count in bots.most_common(1)]
                row |= {"Bots": percent(bots.total(), load.requests), "Busiest bot": "".join(most)}
            rows.append(row)
        yield Table(f"By {grouping}", rows, weights=weights, newest="last", top=tops[grouping])


def _periods(analysis: Analysis, by: Grouping) -> Iterator[tuple[str, Load, Counter[str]]]:
    """Each period's, file's or site's name, its load, and the requests of each bot in it."""
    if by == "site":
        for name, load, bots, at_least in analysis.sites:
            yield f"{name} (at least)" if at_least else name, load, bots
        return
    if by == "file":
        folder = os.path.commonpath([os.path.abspath(f"{file.path}/..") for file in analysis.files])
        for file in analysis.files:
            yield os.path.relpath(file.path, folder), file.load, file.bots
        return
    dates = analysis.dates
    for period, load in (analysis.hours if by == "hour" else analysis.days()).items():
        count = Crawler.requests_in if by == "hour" else Crawler.requests_on
        bots = Counter({crawler.bot.name: count(crawler, period) for crawler in analysis.crawlers})
        yield dates.hour(period) if by == "hour" else dates.day(period), load, +bots


def _detail_tables(analysis: Analysis, top: int) -> Iterator[Table]:
    if not analysis.only_bot:
        loads = analysis.categories().items()
        rows = [{"Category": name, **_load_cells(analysis, load)} for name, load in loads]
        yield Table("By category", rows)
    by = "server time" if analysis.timed_pages else "number"
    for title, heading, heaviest in (
        ("Heaviest clients", "Client", analysis.clients),
        ("Heaviest networks", "Network", analysis.networks),
        ("Heaviest owners", "Owner", analysis.owners),
        (f"Heaviest pages, by {by}", "Path pattern", analysis.paths),
        ("Heaviest paths, by bytes", "Path pattern", analysis.paths_by_bytes),
    ):
        yield Table(title, list(_heavy_rows(analysis, heading, heaviest)), top=top)
    statuses = [
        {
            "Status": f"{status} {_STATUSES.get(status, '')}".rstrip(),
            "Requests": f"{count:,}",
            "Share": percent(count, analysis.load.requests),
        }
        for status, count in analysis.statuses.items()
    ]
    yield Table("Statuses", statuses, weights=list(analysis.statuses.values()))


def _heavy_rows(
    analysis: Analysis, heading: str, heaviest: list[Heavy]
) -> Iterator[dict[str, str]]:
    for heavy in heaviest:
        row = {heading: heavy.name, **_load_cells(analysis, heavy.load, heavy.at_least)}
        if heaviest is analysis.paths:
            del row["Requests"]  # all of which are pages
            if 0 < analysis.timed_pages < analysis.load.pages:
                row["Timed"] = percent(heavy.load.timed, heavy.load.pages)
        if heaviest is analysis.paths_by_bytes:
            row["Share"] = percent(heavy.load.bytes, analysis.load.bytes)
        if not analysis.only_bot:
            row["Bots"] = percent(heavy.load.by_bots, heavy.load.requests)
            if any(other.last_bot for other in heaviest):
                row["Last bot"] = printable(heavy.last_bot, 24)
        if any(other.owner for other in heaviest):
            row["Owner"] = heavy.owner
        yield row


def _notes(analysis: Analysis) -> Iterator[str]:
    yield "Assets, robots.txt and exempt paths are not pages. Share is of all pages, or bytes."
    if not analysis.only_bot:
        yield "Bots is the share of a row's own requests that came from bots."
    if analysis.has_refusals:
        yield "Refused is the requests answered with 403, 429 or 444, by botguard or not."
    if analysis.timed:
        yield (
            "Time is server time: the upstream's where logged, else the whole request's. It was "
            f"logged for {percent(analysis.timed_pages, analysis.load.pages)} of the pages."
        )
    else:
        yield "No request had a server time. Log $upstream_response_time to rank pages by it."
    heavies = (*analysis.clients, *analysis.networks, *analysis.owners, *analysis.paths)
    if any(c.addresses_estimated for c in analysis.crawlers) or any(h.at_least for h in heavies):
        yield "To bound memory, ~ is an estimate and ≥ a lower bound."
    if any(finding.culprit and finding.culprit.estimated for finding in analysis.findings):
        yield 'A figure with "about" or "at least" is from a random sample.'
    unparsed = f"{analysis.unparsed:,} of {analysis.lines:,} lines could not be read"
    if analysis.unparsed:
        yield f"{unparsed}, such as: {printable(analysis.unparsed_example, 200)}"
    else:
        yield f"Lines read: {analysis.lines:,}. Unparsed: 0."
