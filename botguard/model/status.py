"""The shape of `botguard status --json`. Times are ISO 8601; text is already printable."""

from typing import Literal, TypedDict

from botguard.model.effects import Severity
from botguard.model.rules import Action, Kind, Origin

Pressure = Literal["calm", "draining", "critical"]


class RuleStatus(TypedDict):
    kind: Kind
    source: str
    handle: str  # what `release` and `explain` take
    action: Action
    per_minute: int | None
    shared: bool  # the rate is shared with other rules
    origin: Origin
    reason: str
    created: str
    expires: str | None


class CreditStatus(TypedDict):
    balance: float
    max_balance: float | None
    surplus: float
    mode: str | None
    estimated: bool  # carried forward from local CPU time
    measured_at: str | None  # CloudWatch's newest point
    change_per_hour: float | None
    hours_to_empty: float | None
    dollars_so_far: float | None
    dollars_per_day: float | None
    history: list[tuple[str, float]]  # the last day, by half hours
    forecast: list[tuple[str, float]]  # the next day, by hours


class BucketStatus(TypedDict):
    """An estimate: AWS publishes no network balance."""

    mbps: float
    baseline_mbps: float | None
    percent_left: float | None
    shaped: bool


class NetworkStatus(TypedDict):
    inbound: BucketStatus
    outbound: BucketStatus


class SourceStatus(TypedDict):
    kind: str  # a rule's kind, or "visitors" for all the people together
    source: str
    category: str | None
    addresses: int
    pages_per_hour: float  # asked for, refused ones included
    refused_per_hour: float
    bytes_per_hour: float
    cpu_share: float | None  # of the CPU that the host used, 0 to 1
    bandwidth_share: float  # of the bytes that the host sent, 0 to 1
    egress_dollars_per_day: float


class IncidentStatus(TypedDict):
    title: str
    severity: Severity
    opened: str
    resolved: str | None


class ProcessStatus(TypedDict):
    name: str
    cores: float


class EngineStatus(TypedDict):
    time: str
    name: str
    instance_type: str | None
    lines: int
    unparsed: int
    pressure: Pressure
    cpu_percent: float | None  # of the whole instance, lately
    cpu_seconds_per_page: float
    page_cost_learned: bool
    credits: CreditStatus | None
    network: NetworkStatus | None
    sources: list[SourceStatus]  # costliest first, at most 20
    processes: list[ProcessStatus]
    rules: list[RuleStatus]
    incidents: list[IncidentStatus]  # the open ones, then the latest to end
    problems: list[str]  # titles of what is wrong with the guard itself
    silenced_until: str | None


class ChannelStatus(TypedDict):
    name: str
    healthy: bool
    waiting: int
    last_delivered: str | None
    error: str | None


class LogStatus(TypedDict):
    path: str
    bytes_behind: int


class Status(EngineStatus):
    running: bool
    mode: Literal["observe", "enforce"]
    seconds_behind: float
    logs: list[LogStatus]
    channels: list[ChannelStatus]
