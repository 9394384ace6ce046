"""`botguard status` for people."""

from collections.abc import Iterator, Sequence

from botguard.model.status import (
    BucketStatus,
    ChannelStatus,
    CreditStatus,
    IncidentStatus,
    NowStatus,
    RuleStatus,
    SourceStatus,
    Status,
    StepStatus,
)
from botguard.model.text import HOUR, duration, per_second, plural, printable, size
from botguard.report.document import Block, Chart, Document, Facts, Paragraph, Table, Tone, Verdict
from botguard.report.status_health import daemon_fault, failed_jobs, moment

_TONES: dict[str, Tone] = {"calm": "good", "draining": "warning", "critical": "critical"}
_BEHIND_SECONDS = 5
_STEADY = 0.05  # credits an hour
_SHARP_FALL = 0.01  # of the cap, in an hour
_MOST_SOURCES, _MOST_PLACES, _MOST_INCIDENTS = 10, 3, 5
# A stranger's user agent is marked, or it could pass for a crawler or an address.
_PREFIXES = {"impostor": "impostor:", "agent": "agent: "}


def status_report(status: Status, now: float) -> Document:
    credits = status["credits"]
    kind = f" ({status['instance_type']})" if status["instance_type"] else ""
    mode = "enforcing" if status["mode"] == "enforce" else "observing only"
    problems = filter(None, (daemon_fault(status, now), *status["problems"]))
    is_current = not daemon_fault(status, now) and status["seconds_behind"] <= _BEHIND_SECONDS
    facts = {
        "Overload": ", ".join(status.get("overloaded", ())),
        **(_now(status["now"], now) if "now" in status and is_current else {}),
        "Credits": _credits(credits, now) if credits else "",
        "CPU": _cpu(status),
        "Sites": _sites(status),
        "Busiest": _processes(status),
        "Network": _network(status),
        "Logs": _logs(status),
        "Alerts": _alerts(status, now),
    }
    blocks: list[Block] = [
        Verdict(
            f"{status['name']}{kind}: {status['pressure']}, {mode}", _TONES[status["pressure"]]
        ),
        *(Paragraph(f"! {problem}", "critical") for problem in problems),
        *(Paragraph(f"! {failure}", "warning") for failure in failed_jobs(status)),
        Facts(facts),
        *map(Paragraph, _caveats(status)),
        _chart(credits) if credits else Chart("", {}),
        _sources(status["sources"][:_MOST_SOURCES]),
        _rules(status, now),
        _incidents(status["incidents"][:_MOST_INCIDENTS], now),
    ]
    return Document(status["name"], blocks)


def _now(latest: NowStatus, now: float) -> dict[str, str]:
    rates = [f"{per_second(latest['requests_per_second'])} requests/s"]
    rates.append(_pages(latest["pages_served_per_second"], latest["page_seconds"]))
    if failed := latest["pages_failed_per_second"]:
        rates.append(f"{per_second(failed)}/s failed")
    who = ", ".join(f"{name} {per_second(rate)}" for name, rate in latest["sources"])
    held = [f"{per_second(latest['gated_per_second'])}/s gated", f"{latest['waiting']:,} waiting"]
    if longest := latest["longest_wait_seconds"]:
        held[-1] += f" (for up to {duration(longest)})"
    held.append(f"{per_second(latest['refused_per_second'])}/s refused")
    holds = latest["gated_per_second"] or latest["waiting"] or latest["refused_per_second"]
    step = latest["last_step"]
    return {
        "Now": ", ".join(rates),
        "Who": f"{who} (pages/s)" if who else "",
        "Held": ", ".join(held) if holds else "",
        "Last step": _step(step, now) if step else "",
    }


def _pages(served: float, seconds: float | None) -> str:
    each = "" if seconds is None else f" in {seconds:.{2 if seconds < 1 else 1}f} s each"
    return f"{per_second(served)} pages/s served{each}"


def _step(step: StepStatus, now: float) -> str:
    verdicts = {None: "too soon to tell", True: "it helped", False: "no clear gain"}
    before = _pages(step["pages_served_per_second_before"], step["page_seconds_before"])
    when = f"{duration(now - moment(step['time']))} ago"
    return f"{step['what']} {when}: {verdicts[step['helped']]}\nbefore it, {before}"


def _credits(credits: CreditStatus, now: float) -> str:
    if credits["held"]:
        return "seem to have run out: work is waiting while CPU time stays at the baseline"
    at_most, or_less = ("unknown: at most ", " or less") if credits["assumed"] else ("", "")
    held = f"{at_most}{credits['balance']:,.0f}"
    facts = [held + (f" of {credits['max_balance']:,.0f}" if credits["max_balance"] else "")]
    if credits["surplus"] >= 0.5:
        facts.append(f"{credits['surplus']:,.0f} owed")
    facts.append(_trend(credits))
    if credits["hours_to_empty"] and credits["balance"] >= 1:
        left = duration(credits["hours_to_empty"] * HOUR)
        facts.append(f"empty in about {left}{or_less}")
    lines = [", ".join(facts) + (f" ({credits['mode']} mode)" if credits["mode"] else "")]
    if credits["dollars_so_far"] or credits["dollars_per_day"]:
        so_far, daily = credits["dollars_so_far"] or 0, credits["dollars_per_day"] or 0
        lines.append(f"surplus costs ${so_far:,.2f} so far, and ${daily:,.2f} a day at this rate")
    if not credits["measured_at"]:
        lines.append("estimated from local CPU time alone")
    elif credits["estimated"]:
        age = duration(now - moment(credits["measured_at"]))
        lines.append(f"estimated from local CPU time since AWS's figure {age} ago")
    return "\n".join(lines)


def _trend(credits: CreditStatus) -> str:
    change, latest = credits["change_per_hour"], credits["latest_change_per_hour"] or 0
    cap = credits["max_balance"] or 0
    # The trend leaves out spikes, so for half an hour it says nothing of a new drain.
    if credits["balance"] >= 1 and (change or 0) > -_STEADY and latest < -cap * _SHARP_FALL:
        return f"falling {-latest:.0f}/h just now, too early to tell if that will last"
    if change is None:
        return "too early to tell the trend"
    if change > -_STEADY and cap and credits["balance"] >= cap - 0.5:
        return "full"
    if abs(change) < _STEADY:
        return "steady"
    return f"{'rising' if change > 0 else 'falling'} {abs(change):.1f}/h"


def _cpu(status: Status) -> str:
    used = "" if status["cpu_percent"] is None else f"{status['cpu_percent']:.0f}% of the host; "
    how = "learned" if status["page_cost_learned"] else "assumed"
    return f"{used}a page costs {status['cpu_seconds_per_page']:.2g} CPU seconds ({how})"


def _sites(status: Status) -> str:
    sites = [site for site in status["sites"] if site["cpu_seconds_per_hour"]]
    total = sum(site["cpu_seconds_per_hour"] for site in sites)
    named = [f"{site['name']} {site['cpu_seconds_per_hour'] / total:.0%}" for site in sites[:4]]
    return f"{', '.join(named)} (of the pages' CPU)" if named and len(status["sites"]) > 1 else ""


def _processes(status: Status) -> str:
    loads = [f"{process['name']} {process['cores']:.0%}" for process in status["processes"][:3]]
    return f"{', '.join(loads)} (of one core)" if loads else ""


def _network(status: Status) -> str:
    if not (network := status["network"]):
        return ""
    buckets = {"in": network["inbound"], "out": network["outbound"]}
    rates = ", ".join(f"{way} {bucket['mbps']:,.1f} Mbps" for way, bucket in buckets.items())
    if baseline := network["outbound"]["baseline_mbps"]:
        rates += f"; baseline {baseline:,g} Mbps"
    left = [f"{way} {text}" for way, bucket in buckets.items() if (text := _allowance(bucket))]
    return rates + (f"\nburst allowance (an estimate): {', '.join(left)}" if left else "")


def _allowance(bucket: BucketStatus) -> str:
    if bucket["shaped"]:
        return "spent, held at baseline"
    return "" if bucket["percent_left"] is None else f"{bucket['percent_left']:.0f}% left"


def _logs(status: Status) -> str:
    facts = [plural(len(status["logs"]), "file"), plural(status["lines"], "line")]
    if status["unparsed"]:
        facts.append(f"{status['unparsed']:,} unparsed")
    if status["seconds_behind"] > _BEHIND_SECONDS:
        backlog = size(sum(log["bytes_behind"] for log in status["logs"]))
        facts.append(f"{duration(status['seconds_behind'])} behind ({backlog})")
    elif status["running"] and status["logs"]:
        facts.append("up to date")
    return ", ".join(facts)


def _alerts(status: Status, now: float) -> str:
    parts = [_channel(channel, now) for channel in status["channels"]] or ["the journal only"]
    if status["silenced_until"] and (left := moment(status["silenced_until"]) - now) > 0:
        parts.append(f"silenced for {duration(left)}")
    return ("; " if all(channel["healthy"] for channel in status["channels"]) else "\n").join(parts)


def _channel(channel: ChannelStatus, now: float) -> str:
    name = channel["name"].title()
    waiting = f", {channel['waiting']:,} waiting" if channel["waiting"] else ""
    if not channel["healthy"]:
        return f"{name} FAILING{waiting}: {printable(channel['error'] or 'no answer', 100)}"
    if channel["last_delivered"]:
        return f"{name} ok {duration(now - moment(channel['last_delivered']))} ago{waiting}"
    return f"{name} not used yet{waiting}"


def _caveats(status: Status) -> Iterator[str]:
    if status["shedding"] and any(rule["action"] == "throttle" for rule in status["rules"]):
        yield "Rates are rough: beside this site's own limit_req, nginx sheds a share. See: doctor"
    if status["unguarded"] and status["mode"] == "enforce":
        yield f"No rule holds on {', '.join(status['unguarded'])}. Run: sudo botguard setup"


def _chart(credits: CreditStatus) -> Chart:
    named = {"credit balance": credits["history"], "forecast": credits["forecast"]}
    lines = {name: [(moment(time), value) for time, value in line] for name, line in named.items()}
    return Chart("", lines, credits["max_balance"])


def _sources(sources: Sequence[SourceStatus]) -> Table:
    rows = [
        {
            "Top sources": _PREFIXES.get(source["kind"], "") + source["source"],
            "Category": source["category"] or "",
            "Addrs": f"{source['addresses']:,}" if source["addresses"] else "-",
            "Pages/h": f"{source['pages_per_hour']:,.0f}",
            "Refused": f"{source['refused_per_hour']:,.0f}",
            "CPU": "-" if source["cpu_share"] is None else f"{source['cpu_share']:.0%}",
            "Sent/h": size(source["bytes_per_hour"]),
            "Net": f"{source['bandwidth_share']:.0%}",
            "$/day": f"{source['egress_dollars_per_day']:,.2f}",
            "Where": (source["mostly"] or "") if index < _MOST_PLACES else "",
        }
        for index, source in enumerate(sources)
    ]
    return Table("", rows, aside="Where", spare=("Category", "Sent/h", "Addrs", "Refused", "$/day"))


def _rules(status: Status, now: float) -> Table:
    enforcing = status["mode"] == "enforce"
    heading = "Rules" if enforcing else "Rules (not enforced)"
    rows = [
        {
            heading: rule["handle"] + (f" {rule['source']}" if rule["kind"] == "agent" else ""),
            "Action": _action(rule) + (" (pending)" if enforcing and not rule["live"] else ""),
            "Left": _time_left(rule, now),
            "Why": _site_of(rule) + rule["reason"],
        }
        for rule in status["rules"]
    ]
    return Table("", rows, aside="Why", names={heading: 28})  # the longest IPv6 /64


def _action(rule: RuleStatus) -> str:
    if rule["action"] == "queue":
        return f"queue {rule['per_minute']:,}/min"
    if rule["action"] != "throttle":
        return rule["action"]
    return f"{rule['per_minute']:,}/min" + (" shared" if rule["shared"] else "")


def _site_of(rule: RuleStatus) -> str:
    site = rule["site"]
    return f"at {site}: " if site and f" at {site}" not in rule["handle"] else ""


def _time_left(rule: RuleStatus, now: float) -> str:
    if rule["expires"] is None:
        return "no end"
    left = moment(rule["expires"]) - now
    return duration(left) if left > 0 else "expired"


def _incidents(incidents: Sequence[IncidentStatus], now: float) -> Table:
    def state(incident: IncidentStatus) -> str:
        if incident["resolved"]:
            return f"ended {duration(now - moment(incident['resolved']))} ago"
        return f"open for {duration(now - moment(incident['opened']))}"

    rows = [
        {"Incidents": i["title"], "Severity": i["severity"], "State": state(i)} for i in incidents
    ]
    return Table("", rows, tones=["note" if i["resolved"] else i["severity"] for i in incidents])
