"""Everything that the engine can be told. Times are seconds since the epoch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from botguard.model.bots import Verdict
from botguard.model.instances import CreditMode, InstanceType
from botguard.model.owners import Owners
from botguard.model.requests import Request

SAMPLE_SECONDS = 20  # between two HostSamples


@dataclass(frozen=True, slots=True)
class Tick:
    """The time. It comes first, and before each round of other events."""

    now: float


@dataclass(frozen=True, slots=True)
class ClockStepped:
    """The wall clock jumped by this much. It comes before the Tick that shows the jump."""

    seconds: float


@dataclass(frozen=True, slots=True)
class Lines:
    """Lines from one log, in the order written. Blank lines are not counted."""

    path: str
    requests: Sequence[Request]
    unparsed: int = 0
    example: str = ""  # one of the unparsed lines


@dataclass(frozen=True, slots=True)
class HostSample:
    """Running totals, read just after the logs. A total that falls was reset."""

    time: float
    cpu_seconds: float  # busy time of all CPUs, without idle, iowait and steal
    vcpus: int
    bytes_in: int | None = None
    bytes_out: int | None = None
    allowances: Mapping[str, int] = field(default_factory=dict)  # ENA's *_allowance_* counters
    steal_seconds: float = 0  # that the hypervisor withheld from all CPUs
    runnable: int = 0  # not a total: other tasks that are on a CPU just now, or waiting for one


class ProcessLoad(NamedTuple):
    name: str
    cores: float


@dataclass(frozen=True, slots=True)
class Processes:
    """The busiest programs since the last look, summed by name, busiest first."""

    busiest: tuple[ProcessLoad, ...]


@dataclass(frozen=True, slots=True)
class Instance:
    """What the host is, with the operator's overrides applied."""

    type: InstanceType
    mode: CreditMode | None = None  # None: not known
    # The command that changes its mode, but for the last word. Empty if there is none to give.
    switch: str = field(default="", compare=False)


class ModeRequest(NamedTuple):
    mode: CreditMode | None  # to switch to; None only asks
    instance: str = ""  # no other is to be switched


@dataclass(frozen=True, slots=True)
class ModeAnswer:
    request: ModeRequest
    instance: str = ""
    mode: CreditMode | None = None  # as it is now, if that is known
    error: str = ""


@dataclass(frozen=True, slots=True)
class OwnAddresses:
    addresses: tuple[str, ...]


class CreditPoint(NamedTuple):
    time: float  # when the figures held: the end of CloudWatch's five-minute period
    balance: float
    surplus: float = 0.0
    used: float | None = None  # credits spent in the period, if that is reported


class NetworkPoint(NamedTuple):
    time: float  # the end of the five-minute period
    bytes_in: float
    bytes_out: float


@dataclass(frozen=True, slots=True)
class CloudWatchPoints:
    """Oldest first. Points may repeat earlier ones, and replace them."""

    credits: Sequence[CreditPoint] = ()
    network: Sequence[NetworkPoint] = ()


@dataclass(frozen=True, slots=True)
class Verified:
    """The answer to a Verify effect."""

    crawler: str
    address: str
    verdict: Verdict


@dataclass(frozen=True, slots=True)
class PublishedRanges:
    """All the ranges now held, by crawler's name and by CDN's name."""

    crawlers: Mapping[str, tuple[str, ...]]
    cdns: Mapping[str, tuple[str, ...]]


@dataclass(frozen=True, slots=True)
class OwnerTable:
    owners: Owners


@dataclass(frozen=True, slots=True)
class EarlierTraffic:
    """The usual traffic, as another engine learned it from the rotated logs."""

    record: str


@dataclass(frozen=True, slots=True)
class Applied:
    """What came of the latest Enforce effect."""

    error: str = ""  # what failed, what to check, and what state nginx is in
    live: bool = True  # False with no error: the files are written, but nginx is not running
    shedding: bool = False  # the site has its own limit_req, so throttles use `pass_percent`
    unguarded: tuple[str, ...] = ()  # servers that lack the include, as "name at file:line"


@dataclass(frozen=True, slots=True)
class Trouble:
    """Something is wrong with the guard itself. Repeats under one key make one alert."""

    key: str
    title: str
    text: str
    lasting: bool = True  # False: it happened once, and no Cleared will follow
    journal_only: bool = False  # worth saying, but not on a phone


@dataclass(frozen=True, slots=True)
class Cleared:
    """The Trouble under this key, if any, is over."""

    key: str


Verb = Literal[
    "block",
    "throttle",
    "queue",
    "challenge",
    "allow",
    "release",
    "release-all",
    "silence",
    "unsilence",
]


@dataclass(frozen=True, slots=True)
class Command:
    """The operator's word. The engine checks it and answers with one Reply."""

    id: str
    verb: Verb
    target: str = ""  # as typed
    seconds: float | None = None
    per_minute: int | None = None
    force: bool = False
    note: str = ""
    site: str = ""  # narrows the target to a server_name
    path: str = ""  # narrows the target to a path pattern


Event = (
    Tick
    | ClockStepped
    | Lines
    | HostSample
    | Processes
    | Instance
    | ModeAnswer
    | OwnAddresses
    | CloudWatchPoints
    | Verified
    | PublishedRanges
    | OwnerTable
    | EarlierTraffic
    | Applied
    | Trouble
    | Cleared
    | Command
)
