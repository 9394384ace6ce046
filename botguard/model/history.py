"""What the daemon adds to its history, and what `botguard history` gets back."""

from dataclasses import dataclass, field
from typing import NamedTuple

from botguard.model.causes import Cost, Costs, Kind
from botguard.model.effects import Severity
from botguard.model.status import IncidentStatus, Iso, RuleStatus

# The kinds of the two rows that pool many sources. Each is also its row's name.
VISITORS, OTHERS = "visitors", "others"
REFUSAL_DAYS = 7


class Totals(NamedTuple):
    requests: int = 0
    pages: int = 0  # asked for, refused ones included
    refused: int = 0
    bytes: int = 0
    cpu_seconds: float = 0
    refused_by_rules: int = 0  # the others may be the site's own 403s and 429s
    # Estimates of what those would have cost.
    saved_cpu_seconds: float = 0
    saved_bytes: int = 0
    saved_dollars: float = 0

    def plus(self, other: "Totals") -> "Totals":
        return Totals._make(map(sum, zip(self, other, strict=True)))


class Entry(NamedTuple):
    hour: int  # since the epoch
    site: str
    kind: str  # a source's, or VISITORS or OTHERS
    name: str
    totals: Totals


class Service(NamedTuple):
    """How the visitors fared."""

    slow_minutes: int = 0
    waited: int = 0  # in a queue
    gave_up: int = 0  # of those
    wait_seconds: float = 0  # theirs in all

    def plus(self, other: "Service") -> "Service":
        return Service._make(map(sum, zip(self, other, strict=True)))


class CauseEntry(NamedTuple):
    day: int  # since the epoch
    site: str
    kind: Kind
    key: str
    cost: Cost


class HostHour(NamedTuple):
    """Rates are in credits an hour."""

    hour: int
    type: str
    vcpus: int
    earned: float
    wanted: float  # had no rule held anything back for the credits' sake
    ordinary: float  # without crawlers and floods


class Refusal(NamedTuple):
    time: float
    client: str
    own_address: bool  # and not a proxy's
    site: str
    path: str  # without its query, which may hold a secret
    handle: str  # of its rule; empty if only the reference says
    action: str
    reference: str  # without its last part, if the log had none
    rank: int  # the highest are the first to be forgotten


def lowest_ranks(refusals: list[Refusal]) -> list[Refusal]:
    """As many as may wait to be written."""
    return sorted(refusals, key=lambda refusal: refusal.rank)[:3000]


class Told(NamedTuple):
    """An incident, as it reads now."""

    key: str
    opened: float
    severity: Severity
    title: str
    text: str


class InForce(NamedTuple):
    label: str
    status: RuleStatus


@dataclass
class Batch:
    """What must be added exactly once."""

    id: str = ""
    entries: list[Entry] = field(default_factory=list)
    refused: dict[str, int] = field(default_factory=dict)  # by a rule's handle
    notices: list[Told] = field(default_factory=list)  # incidents with no end to follow
    # A rule's handle, an hour and a site, with the count.
    refused_by_hour: list[tuple[str, int, str, int]] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    service: list[tuple[int, str, Service]] = field(default_factory=list)
    causes: list[CauseEntry] = field(default_factory=list)


class PastRule(RuleStatus):
    """From when it began until it ended, through renewals, at its last rate."""

    label: str
    ended: Iso | None
    refused: int  # within the period that was asked for


class PastIncident(IncidentStatus):
    text: str


class Part(NamedTuple):
    kind: str  # empty for a site
    name: str
    totals: Totals


class HourTotals(NamedTuple):
    hour: int
    visitors: int  # requests served
    automated: int
    refused: int


@dataclass
class History:
    since: float  # no earlier than the first record
    until: float
    now: float
    recorded_until: float  # before now, if the daemon is stopped
    site: str
    totals: Totals
    sources: list[Part]  # the costliest first
    sites: list[Part]
    hours: list[HourTotals]
    balance: list[tuple[float, float]]  # the lowest in each hour
    rules: list[PastRule]  # the latest first
    incidents: list[PastIncident]
    by_day_until: float  # older totals have been joined into days
    service: Service
    stopped: list[tuple[float, float]]  # whole hours in which the daemon did not run
    observing: list[tuple[float, float]]  # hours in which it did not enforce
    causes: dict[str, Costs]  # by site, over whole days
    cause_days: int  # that have any
    host: list[HostHour]  # since it has had its present type
    bought_dollars: float
