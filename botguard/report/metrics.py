"""Prometheus metrics, as a file for node_exporter's textfile collector.

Every label takes its values from a fixed list. No crawler's name, address or path is one, since
a stranger could then create series at will.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import get_args

from botguard.model.bots import CATEGORIES
from botguard.model.rules import Action
from botguard.model.status import (
    CreditStatus,
    Level,
    NetworkStatus,
    NowStatus,
    SiteStatus,
    SourceStatus,
    Status,
)
from botguard.model.text import HOUR, MINUTE
from botguard.report.status_health import moment

# A name, its help, and either one value or a label's name with a value for each of its values.
# None is left out: no data is not zero.
Metric = tuple[str, str, float | tuple[str, Mapping[str, float | None]] | None]

_GROUPS = (*CATEGORIES, "visitors", "other")


def write_textfile(path: Path, status: Status) -> None:
    """Replaces the file in one step. Raises OSError."""
    # Imported late: a daemon that exports nothing need not hold it.
    from prometheus_client import CollectorRegistry, write_to_textfile
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
    from prometheus_client.core import Metric as Family
    from prometheus_client.registry import Collector

    class Snapshot(Collector):
        def collect(self) -> Iterator[Family]:
            for name, meaning, value in _metrics(status):
                label, values = value if isinstance(value, tuple) else ("", {"": value})
                kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
                family = kind(f"botguard_{name}", meaning, labels=[label] if label else [])
                for key, number in values.items():
                    if number is not None:
                        family.add_metric([key], number)
                if family.samples:
                    yield family

    registry = CollectorRegistry()
    registry.register(Snapshot())
    write_to_textfile(str(path), registry)
    path.chmod(0o644)  # node_exporter is another user, whatever the daemon's umask


def _metrics(status: Status) -> Iterator[Metric]:
    yield "updated_timestamp_seconds", "When these figures held.", moment(status["time"])
    yield "enforcing", "1 in enforce mode, 0 in observe mode.", status["mode"] == "enforce"
    levels = {level: level == status["pressure"] for level in get_args(Level)}
    yield "pressure", "1 for the present level.", ("level", levels)
    yield "problems", "Things wrong with the guard itself.", len(status["problems"])
    yield "lines_total", "Log lines read.", status["lines"]
    yield "unparsed_lines_total", "Log lines that did not parse.", status["unparsed"]
    yield "lag_seconds", "How far reading is behind the logs.", status["seconds_behind"]
    yield "cpu_ratio", "Recent use of the whole instance.", _scaled(status["cpu_percent"], 0.01)
    yield "page_cpu_seconds", "What a page costs.", status["cpu_seconds_per_page"]
    actions = Counter(rule["action"] for rule in status["rules"])
    yield "rules", "Rules in force.", ("action", {a: actions[a] for a in get_args(Action)})
    healthy = {channel["name"]: channel["healthy"] for channel in status["channels"]}
    yield "channel_up", "0 if alerts are failing to go out.", ("channel", healthy)
    waiting = {channel["name"]: channel["waiting"] for channel in status["channels"]}
    yield "alerts_waiting", "Alerts not yet delivered.", ("channel", waiting)
    yield (
        "overloaded_sites",
        "Sites whose backend is overloaded.",
        len(status.get("overloaded", ())),
    )
    queues = [rule["per_minute"] or 0 for rule in status["rules"] if rule["action"] == "queue"]
    yield (
        "queue_admitted_per_second",
        "The slowest queue's rate.",
        _scaled(min(queues, default=None), 1 / MINUTE),
    )
    if "now" in status:
        yield from _now(status["now"])
    yield from _sources(status["sources"])
    yield from _sites(status["sites"], status.get("overloaded", []))
    if status["credits"]:
        yield from _credits(status["credits"])
    if status["network"]:
        yield from _network(status["network"])


def _now(now: NowStatus) -> Iterator[Metric]:
    outcomes = {
        "served": now["pages_served_per_second"],
        "failed": now["pages_failed_per_second"],
        "gated": now["gated_per_second"],
        "refused": now["refused_per_second"],
    }
    yield "pages_per_second", "What became of pages, in the last 20 s.", ("outcome", outcomes)
    yield "page_duration_seconds", "The mean time of a page.", now["page_seconds"]
    yield "queue_waiting", "Visitors who are waiting.", now["waiting"]
    yield "queue_longest_wait_seconds", "Absent if nobody waits.", now["longest_wait_seconds"]


def _credits(credits: CreditStatus) -> Iterator[Metric]:
    known = not credits["assumed"]
    yield "credit_balance", "CPU credits held.", credits["balance"] if known else None
    yield "credit_assumed", "1 while the balance is unknown, and so absent.", not known
    yield "cpu_held", "1 while it seems held to its baseline.", credits["held"]
    yield "credit_balance_max", "The most that the instance can hold.", credits["max_balance"]
    yield "credit_surplus", "Credits owed in unlimited mode.", credits["surplus"] if known else None
    yield "credit_estimated", "1 if carried forward from local CPU time.", credits["estimated"]
    left = _scaled(credits["hours_to_empty"], HOUR)
    yield "credit_time_to_empty_seconds", "The forecast. Absent unless it is falling.", left
    yield "credit_daily_cost_dollars", "The projected surplus bill.", credits["dollars_per_day"]


def _network(network: NetworkStatus) -> Iterator[Metric]:
    buckets = {"in": network["inbound"], "out": network["outbound"]}
    rates = {way: bucket["mbps"] * 1e6 / 8 for way, bucket in buckets.items()}
    left = {way: _scaled(bucket["percent_left"], 0.01) for way, bucket in buckets.items()}
    shaped = {way: bucket["shaped"] for way, bucket in buckets.items()}
    yield "network_bytes_per_second", "Recent traffic.", ("direction", rates)
    yield "network_allowance_ratio", "The estimated burst allowance left.", ("direction", left)
    yield "network_shaped", "1 while held at baseline bandwidth.", ("direction", shaped)


def _sources(sources: list[SourceStatus]) -> Iterator[Metric]:
    pages, refused, cpu, sent = (dict.fromkeys(_GROUPS, 0.0) for _ in range(4))
    for source in sources:
        group = "visitors" if source["kind"] == "visitors" else source["category"]
        group = group if group in _GROUPS else "other"
        pages[group] += source["pages_per_hour"] / HOUR
        refused[group] += source["refused_per_hour"] / HOUR
        cpu[group] += source["cpu_share"] or 0
        sent[group] += source["bytes_per_hour"] / HOUR
    yield "source_pages_per_second", "Asked for by the top sources.", ("category", pages)
    yield "source_refused_per_second", "Refused to the top sources.", ("category", refused)
    yield "source_cpu_ratio", "The top sources' share of the CPU used.", ("category", cpu)
    yield "source_bytes_per_second", "Sent to the top sources.", ("category", sent)


def _sites(sites: list[SiteStatus], overloaded: list[str]) -> Iterator[Metric]:
    pages = {site["name"]: site["pages_per_hour"] / HOUR for site in sites}
    refused = {site["name"]: site["refused_per_hour"] / HOUR for site in sites}
    cpu = {site["name"]: site["cpu_share"] for site in sites}
    sent = {site["name"]: site["bytes_per_hour"] / HOUR for site in sites}
    yield (
        "site_overloaded",
        "1 while its backend is.",
        ("site", {s: s in overloaded for s in pages}),
    )
    yield "site_pages_per_second", "Asked of each site.", ("site", pages)
    yield "site_refused_per_second", "Refused at each site.", ("site", refused)
    yield "site_cpu_ratio", "Each site's share of the CPU used.", ("site", cpu)
    yield "site_bytes_per_second", "Sent by each site.", ("site", sent)


def _scaled(value: float | None, factor: float) -> float | None:
    return None if value is None else value * factor
