"""An analysis for programs and spreadsheets."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from botguard.model.text import iso, printable
from botguard.report.analysis import LOSSES, Analysis, Crawler, Grouping, Heavy, Load
from botguard.report.document import Culprit, Finding
from botguard.report.periods import hour_start, iso_day

_FORMULA = re.compile(r'(?:^|(?<=;))(?=[ "]{0,64}[=+@-])')
_CRAWLER_COLUMNS = (
    *("name", "category", "operator", "requests", "pages", "bytes", "seconds"),
    *("addresses", "addresses_estimated", "first_seen", "last_seen", "robots_txt", "refused"),
)


def analysis_json(analysis: Analysis, by: Grouping | None) -> dict[str, Any]:
    document = {
        "lines": analysis.lines,
        "unparsed": analysis.unparsed,
        "unparsed_example": printable(analysis.unparsed_example) or None,
        **_load(analysis, analysis.load),
        "first_seen": None if analysis.first_seen is None else iso(analysis.first_seen),
        "last_seen": None if analysis.last_seen is None else iso(analysis.last_seen),
        "time_zone": str(analysis.zone),
        "findings": [finding.text for finding in analysis.findings],
        "culprits": [_culprit(f, f.culprit) for f in analysis.findings if f.culprit],
        "remedies": [f.remedy.as_json(f) for f in analysis.findings if f.remedy],
        "days": {iso_day(day): _load(analysis, load) for day, load in analysis.days().items()},
        "bots": [_crawler(analysis, crawler, by) for crawler in analysis.crawlers],
        "files": [
            {
                "path": printable(file.path),
                "lines": file.lines,
                "unparsed": file.unparsed,
                **_load(analysis, file.load),
                "bots": _counts(file.bots),
            }
            for file in analysis.files
        ],
        "clients": [_owned(analysis, heavy) for heavy in analysis.clients],
        "networks": [_owned(analysis, heavy) for heavy in analysis.networks],
        "owners": [_owned(analysis, heavy) for heavy in analysis.owners],
        "paths": [_heavy(analysis, heavy) for heavy in analysis.paths],
        "paths_by_bytes": [_heavy(analysis, heavy) for heavy in analysis.paths_by_bytes],
        "sites": [
            {
                "name": printable(s.name),
                **_load(analysis, s.load),
                "bots": _counts(s.bots),
                "at_least": s.at_least,
            }
            for s in analysis.sites
        ],
        "categories": [
            {"name": name, **_load(analysis, load)} for name, load in analysis.categories().items()
        ],
        "statuses": analysis.statuses,
    }
    if by == "hour":
        document["hours"] = {
            _iso_hour(analysis, hour): _load(analysis, load)
            for hour, load in analysis.hours.items()
        }
    if analysis.credits:
        document["credits"] = {iso(time): balance for time, balance in analysis.credits}
    return document


def _load(analysis: Analysis, load: Load) -> dict[str, Any]:
    seconds = round(load.seconds, 3) if load.timed else None
    counts = {"requests": load.requests, "pages": load.pages, "refused": load.refused}
    return counts | {"bytes": load.bytes, "seconds": seconds, "timed": load.timed}


def _counts(bots: Counter[str]) -> dict[str, int]:
    return {printable(name): count for name, count in bots.most_common()}


def _culprit(finding: Finding, culprit: Culprit) -> dict[str, Any]:
    return culprit._asdict() | {
        "began": None if culprit.began is None else iso(culprit.began),
        "urls": [url._asdict() | {"share": round(url.share, 3)} for url in finding.urls],
        "commands": list(finding.commands),
        "finding": finding.text,
    }


def _crawler(analysis: Analysis, crawler: Crawler, by: Grouping | None) -> dict[str, Any]:
    entry = {
        "name": printable(crawler.bot.name),
        "category": crawler.bot.category,
        "operator": crawler.bot.operator or None,
        "refusing_loses": LOSSES[crawler.bot.category],
        **_load(analysis, crawler.load),
        "addresses": crawler.addresses,
        "addresses_estimated": crawler.addresses_estimated,
        "first_seen": iso(crawler.first_seen),
        "last_seen": iso(crawler.last_seen),
        "robots_txt": crawler.robots_txt,
        "obeys_robots_txt": crawler.obeys,
        "forbidden": crawler.forbidden,
        "days": {iso_day(day): count for day, count in crawler.by_day().items()},
    }
    if by == "hour":
        entry["hours"] = {_iso_hour(analysis, h): count for h, count in crawler.by_hour().items()}
    return entry


def _heavy(analysis: Analysis, heavy: Heavy) -> dict[str, Any]:
    return {
        "name": printable(heavy.name),
        **_load(analysis, heavy.load),
        "by_bots": heavy.load.by_bots,
        "last_bot": printable(heavy.last_bot) or None,
        "at_least": heavy.at_least,
    }


def _owned(analysis: Analysis, heavy: Heavy) -> dict[str, Any]:
    owner = {"owner": printable(heavy.owner) or None, "asn": heavy.asn or None}
    return _heavy(analysis, heavy) | owner


def _iso_hour(analysis: Analysis, hour: int) -> str:
    return iso(hour_start(hour, analysis.zone))


def analysis_csv(analysis: Analysis, by: Grouping | None) -> str:
    """One row for each crawler or, with `by`, for each crawler in each period, file or site."""
    writer = csv.writer(out := io.StringIO(), lineterminator="\n")
    writer.writerow((by, "name", "category", "requests") if by else _CRAWLER_COLUMNS)
    writer.writerows(map(_as_text, row) for row in _rows(analysis, by))
    return out.getvalue()


def _rows(analysis: Analysis, by: Grouping | None) -> Iterator[list[Any]]:
    places = [(file.path, file.bots) for file in analysis.files]
    if by == "site":
        places = [(site.name, site.bots) for site in analysis.sites]
    for crawler in analysis.crawlers:
        entry = _crawler(analysis, crawler, by)
        if by is None:
            yield [entry[column] for column in _CRAWLER_COLUMNS]
            continue
        counts = {printable(place): bots[crawler.bot.name] for place, bots in places}
        for period, count in entry.get(f"{by}s", counts).items():
            yield [period, entry["name"], entry["category"], count]


def _as_text(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, and may start a cell at a semicolon."""
    return _FORMULA.sub("'", value) if isinstance(value, str) else value
