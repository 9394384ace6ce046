"""A replay, for people and for programs."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from botguard.model.replay import Curve, Figure, HostModel, Replayed, Risk, RulePeriod
from botguard.model.text import duration, iso, plural
from botguard.report.document import Alerts, Chart, Document, Notes, Table, Tone, Verdict
from botguard.report.periods import Dates

_TONES: dict[str, Tone] = {
    "saved": "good",
    "never at risk": "good",
    "not saved": "critical",
    "uncertain": "warning",
}
_PASSERS = {"guess": "only browsers that load assets", "all": "all clients with a browser's name"}
_TITLE = "What botguard would have done"
_when = Dates().moment


class _Refused(NamedTuple):
    """One source, over all of its rules."""

    label: str
    first: RulePeriod
    actions: list[str]
    refused: int
    seconds: float


def replay_report(result: Replayed) -> Document:
    alerts = [(_when(alert.time), alert) for alert in result.alerts]
    return Document(
        _TITLE,
        [
            _opening(result),
            Chart("CPU credit balance", _curves(result), result.max_balance, top=9),
            *_tables(result),
            Alerts("Alerts, as they would have been sent (UTC)", alerts),
            Notes("Assumptions", result.assumptions),
        ],
    )


def replay_in_brief(result: Replayed) -> Document:
    first = [(_when(alert.time), alert) for alert in result.alerts[:1]]
    return Document(_TITLE, [_opening(result), Alerts("The first alert (UTC)", first)])


def _opening(result: Replayed) -> Verdict:
    headline, *reasons = _summary(result)
    return Verdict(headline, _TONES[result.verdict], reasons)


def replay_json(result: Replayed) -> dict[str, Any]:
    host, guarded, unguarded = result.host, result.guarded, result.unguarded
    return {
        "verdict": result.verdict,
        "summary": _summary(result),
        "start": iso(result.start),
        "end": iso(result.end),
        "requests": result.requests,
        "lines": result.lines,
        "unparsed": result.unparsed,
        "refused": result.refused,
        "passes": result.passes,
        "people": {
            "guarded": result.with_guard.people._asdict(),
            "unguarded": result.without_guard.people._asdict(),
        },
        "failed_pages": {
            "guarded": result.with_guard.failed_pages,
            "unguarded": result.without_guard.failed_pages,
        },
        "sources": [
            {
                "name": source.label,
                **{key: source.first.rule[key] for key in ("kind", "source", "handle")},
                "actions": source.actions,
                "refused": source.refused,
            }
            for source in _refused_sources(result)
        ],
        "alerts": [
            {"time": iso(a.time), "severity": a.severity, "title": a.title, "text": a.text}
            for a in result.alerts
        ],
        "rules": [
            {
                **period.rule,
                "created": iso(period.start),
                "ended": None if period.end is None else iso(period.end),
                "seconds": round(_seconds(period, result)),
                "refused": period.refused,
            }
            for period in result.rules
        ],
        "credits": {
            "lowest_guarded": round(guarded.lowest, 2),
            "lowest_unguarded": round(unguarded.lowest, 2),
            "max_balance": result.max_balance,
            "guarded": [(iso(time), balance) for time, balance in guarded.points],
            "unguarded": [(iso(time), balance) for time, balance in unguarded.points],
        }
        if guarded and unguarded
        else None,
        "host": {
            "instance_type": host.type.name,
            "cpu_per_page": host.cpu_per_page,
            "background_cpu": host.background_percent,
            "defaults": host.defaults,
            "learned": host.learned,
            "runs_out_at": {risk.figure: risk.value for risk in result.risks},
        }
        if host
        else None,
        "assumptions": result.assumptions,
    }


def _seconds(period: RulePeriod, result: Replayed) -> float:
    return max(0, (result.end if period.end is None else period.end) - period.start)


def _refused_sources(result: Replayed) -> list[_Refused]:
    by_handle = defaultdict(list)
    for period in result.rules:
        by_handle[period.rule["handle"]].append(period)
    sources = (
        _Refused(
            periods[0].label,
            periods[0],
            list(dict.fromkeys(period.rule["action"] for period in periods)),
            sum(period.refused for period in periods),
            sum(_seconds(period, result) for period in periods),
        )
        for periods in by_handle.values()
    )
    return sorted((each for each in sources if each.refused), key=lambda each: -each.refused)


def _tables(result: Replayed) -> list[Table]:
    sources = [
        {
            "Source": source.label,
            "Refused": f"{source.refused:,}",
            "By": ", ".join(source.actions),
            "From": _when(source.first.start),
            "Under a rule": duration(source.seconds),
        }
        for source in _refused_sources(result)
    ]
    rules = [
        {
            "Source": period.label,
            "Rule": period.terms,
            "From": _when(period.start),
            "For": duration(_seconds(period, result)) + ("+" if period.end is None else ""),
            "Refused": f"{period.refused:,}",
        }
        for period in result.rules
    ]
    note = "A rule is renewed while its cause lasts, so it can outlast the time in its alert."
    if any(period.end is None for period in result.rules):
        note += " + means still in force as the logs end."
    return [
        Table("Who was refused", sources),
        Table(
            "Rules",
            rules,
            note,
            weights=[period.refused for period in result.rules],
            newest="last",
            aside="Rule",
        ),
    ]


def _curves(result: Replayed) -> dict[str, list[tuple[float, float]]]:
    if not (result.guarded and result.unguarded):
        return {}
    curves = {"with botguard": result.guarded, "without": result.unguarded}
    # The lowest moment usually lies between two points.
    return {
        name: sorted([*curve.points, (curve.lowest_at, curve.lowest)])
        if curve.lowest_at
        else curve.points
        for name, curve in curves.items()
    }


def _summary(result: Replayed) -> list[str]:
    unparsed = f" {plural(result.unparsed, 'line')} did not parse." if result.unparsed else ""
    return [
        *_verdict(result),
        _people(result),
        f"It would have refused {result.refused:,} of {plural(result.requests, 'request')} and "
        f"sent {plural(len(result.alerts), 'alert')}, from {_when(result.start)} to "
        f"{_when(result.end)} UTC.{unparsed}",
    ]


def _people(result: Replayed) -> str:
    guarded, unguarded = result.with_guard.people, result.without_guard.people
    if not sum(guarded):
        if result.passes == "guess":
            return "No visits by people were found: no browser loaded an asset. Try --passes all."
        return "No visits by people were found."
    fates = "{:,} are served, {:,} delayed and {:,} refused".format
    return (
        f"Of {plural(sum(guarded), 'visit')} by people, {fates(*guarded)} with botguard. "
        f"Without it, {fates(*unguarded)}."
    )


def _verdict(result: Replayed) -> Iterator[str]:
    host, guarded, unguarded = result.host, result.guarded, result.unguarded
    if host is None:
        yield "No verdict: add --instance-type, so that the CPU credits can be modelled."
        return
    if result.verdict == "uncertain" and not unguarded:
        yield f"No verdict: a {host.type.name} has no CPU credits to run out of."
        return
    if result.risks and unguarded:
        yield from _doubts(host, result.risks)
        yield f"On the defaults, {_fate(unguarded, result.max_balance)} without botguard."
        return
    yield result.verdict.capitalize() + (", on default figures." if host.defaults else ".")
    yield from _origins(host)
    if result.fails_with:
        passers = _PASSERS[result.fails_with]
        yield f"The host is lost if {passers} pass the gate: see --passes {result.fails_with}."
    if guarded and unguarded:
        yield f"Without botguard, {_fate(unguarded, result.max_balance)}."
        yield f"With it, {_fate(guarded, result.max_balance)}."
    if result.without_guard.went_down:
        before, after = result.without_guard.failed_pages, result.with_guard.failed_pages
        yield f"The site is overloaded: {before:,} pages fail without botguard, {after:,} with it."
    baseline = host.type.baseline_percent
    if result.verdict == "not saved" and host.background_percent >= baseline > 0:
        yield f"Other work alone takes all that the host earns, which is {baseline:.3g}% of it."


def _doubts(host: HostModel, risks: list[Risk]) -> Iterator[str]:
    first, *others = risks
    yield f"{'Saved' if first.saved else 'At risk'}, if {_claim(first.figure, first.value)}."
    also = "".join(f", or if {_claim(risk.figure, risk.value)}," for risk in others)
    yield f"Then{also} the CPU credits run out without botguard. With less, they last."
    yield from _origins(host)


def _origins(host: HostModel) -> Iterator[str]:
    values = {"cpu_per_page": host.cpu_per_page, "background_cpu": host.background_percent}

    def claims(figures: tuple[Figure, ...]) -> str:
        return " and ".join(_claim(figure, values[figure]) for figure in figures)

    if host.defaults:
        options = " and ".join(f"--{figure.replace('_', '-')}" for figure in host.defaults)
        yield f"It is only a default that {claims(host.defaults)}. Give yours with {options}."
    if host.learned:
        yield f"As learned on this host, {claims(host.learned)}."


def _claim(figure: Figure, value: float) -> str:
    if figure == "cpu_per_page":
        return f"a page costs {value:.3g} CPU seconds"
    return f"other work takes {value:.3g}% of the instance"


def _fate(curve: Curve, cap: float) -> str:
    if curve.empty_at is not None:
        return f"the CPU credits run out on {_when(curve.empty_at)}"
    lowest = f"{int(curve.lowest)} of {cap:g}"
    if curve.seconds_left is not None:
        left = duration(curve.seconds_left)
        return f"the balance falls to {lowest}, and has about {left} left as the logs end"
    return f"the balance stays at {lowest} or more"
