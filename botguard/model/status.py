"""The shape of `botguard status --json`. Times are ISO 8601; text is already printable."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal, NotRequired

from typing_extensions import TypedDict  # pydantic checks no other before Python 3.12

from botguard.model.effects import Severity
from botguard.model.rules import Action, Decision
from botguard.model.sources import Kind
from botguard.model.text import iso, printable


class _IsoTime:
    """An AfterValidator that leaves pydantic unloaded until something is checked."""

    def __get_pydantic_core_schema__(self, source: Any, handler: Callable[[Any], Any]) -> Any:
        from pydantic_core.core_schema import no_info_after_validator_function as checked

        return checked(lambda text: datetime.strptime(text, "%Y-%m-%dT%H:%M:%S%z"), handler(source))


Iso = Annotated[str, _IsoTime()]
Origin = Literal["limit", "budget", "config", "manual"]
Level = Literal["calm", "draining", "critical"]


class RuleStatus(TypedDict):
    kind: Kind
    source: str
    site: str | None
    path: str | None  # the pattern that narrows it
    trait: str | None
    handle: str  # what `release` and `explain` take
    action: Action
    per_minute: int | None
    shared: bool  # the rate is shared with other rules
    live: bool  # nginx has it
    origin: Origin
    reason: str
    created: Iso
    expires: Iso | None


class CreditStatus(TypedDict):
    balance: float
    max_balance: float | None
    surplus: float
    mode: str | None
    estimated: bool  # carried forward from local CPU time
    assumed: bool  # AWS has given no figure, so `balance` is only the most it can be
    held: bool  # with no current figure, the guest shows signs of being out of credits
    measured_at: Iso | None  # CloudWatch's newest point
    change_per_hour: float | None  # the trend that has lasted; None while it is too early to tell
    latest_change_per_hour: float | None  # over five minutes
    hours_to_empty: float | None
    dollars_so_far: float | None
    dollars_per_day: float | None
    history: list[tuple[Iso, float]]  # the last day, by half hours
    forecast: list[tuple[Iso, float]]  # the next day, by hours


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
    mostly: str | None  # where it spends, in words


class SiteStatus(TypedDict):
    name: str
    pages_per_hour: float
    refused_per_hour: float
    bytes_per_hour: float
    cpu_seconds_per_hour: float
    cpu_share: float | None


class IncidentStatus(TypedDict):
    title: str
    severity: Severity
    opened: Iso
    resolved: Iso | None


class ProcessStatus(TypedDict):
    name: str
    cores: float


class StepStatus(TypedDict):
    """The latest rule to reach nginx, for half an hour."""

    time: Iso
    what: str
    helped: bool | None  # None while it is too soon to tell
    pages_served_per_second_before: float
    page_seconds_before: float | None


class NowStatus(TypedDict):
    seconds: int  # that its rates are over
    requests_per_second: float
    pages_served_per_second: float
    pages_failed_per_second: float
    page_seconds: float | None  # the mean, if the log has times
    gated_per_second: float  # shown the page of the gate or the queue
    refused_per_second: float  # throttled or blocked
    waiting: int
    longest_wait_seconds: int | None
    sources: list[tuple[str, float]]  # the busiest, each with its pages a second
    last_step: StepStatus | None


class EngineStatus(TypedDict):
    time: Iso
    name: str
    instance_type: str | None
    lines: int
    unparsed: int
    pressure: Level
    overloaded: NotRequired[list[str]]  # the sites that are
    now: NotRequired[NowStatus]
    cpu_percent: float | None  # of the whole instance, lately
    cpu_seconds_per_page: float
    page_cost_learned: bool
    # Of the whole instance, what pages do not explain. None until the page cost is learned.
    background_cpu_percent: float | None
    credits: CreditStatus | None
    network: NetworkStatus | None
    sources: list[SourceStatus]  # costliest first, at most 20
    sites: list[SiteStatus]  # costliest first
    processes: list[ProcessStatus]
    rules: list[RuleStatus]
    shedding: bool  # nginx can only refuse a share of a throttled source's requests
    unguarded: list[str]  # server blocks that lack the include
    incidents: list[IncidentStatus]  # the open ones, then the latest to end
    problems: list[str]  # titles of what is wrong with the guard itself
    silenced_until: Iso | None


class ChannelStatus(TypedDict):
    name: str
    healthy: bool
    waiting: int
    last_delivered: Iso | None
    error: str | None


class LogStatus(TypedDict):
    path: str
    bytes_behind: int


class JobStatus(TypedDict):
    name: str
    error: str | None  # why its last run failed


class Status(EngineStatus):
    running: bool
    mode: Literal["observe", "enforce"]
    seconds_behind: float
    logs: list[LogStatus]
    channels: list[ChannelStatus]
    jobs: NotRequired[list[JobStatus]]  # those that have run since the daemon started


def rule_status(rule: Decision, live: bool) -> RuleStatus:
    return {
        "kind": rule.source.kind,
        "source": printable(rule.source.key),
        "site": rule.on_site or rule.source.site or None,
        "path": rule.source.path or None,
        "trait": rule.source.trait or None,
        "handle": rule.source.id,
        "action": rule.action,
        "per_minute": rule.per_minute if rule.has_rate else None,
        "shared": bool(rule.bucket) and rule.has_rate,
        "live": live,
        "origin": "budget" if rule.cause in ("cpu", "bandwidth", "overload") else rule.cause,
        "reason": rule.reason,
        "created": iso(rule.created),
        "expires": None if rule.expires is None else iso(rule.expires),
    }
