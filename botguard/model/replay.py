"""What a replay found."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from botguard.model.effects import Alert
from botguard.model.instances import InstanceType
from botguard.model.rules import RuleSet
from botguard.model.status import RuleStatus

Outcome = Literal["saved", "not saved", "never at risk", "uncertain"]
# The figures that no log holds, by their options' names.
Figure = Literal["cpu_per_page", "background_cpu"]
# Who gets through a gate: browsers that load assets, or everything with a browser's name.
Passes = Literal["guess", "all"]
PEOPLE = "people"
_AN_OUTAGE = 50  # pages that fail


@dataclass(frozen=True, slots=True)
class HostModel:
    type: InstanceType
    cpu_per_page: float = 0.2
    background_percent: float = 0
    defaults: tuple[Figure, ...] = ()  # neither given nor learned
    learned: tuple[Figure, ...] = ()  # by the daemon on this host
    # More than a small host has: a log bunches its arrivals, and that must make no backlog.
    workers: int = 64
    backlog: int = 511  # pages that may wait for a worker, as php-fpm has it


class Visits(NamedTuple):
    """A visit is refused if any of its requests was turned away, or failed for the load."""

    served: int = 0
    delayed: int = 0
    refused: int = 0

    @property
    def finished(self) -> int:
        return self.served + self.delayed


@dataclass(slots=True)
class RulePeriod:
    """One rule at one rate, from when nginx would have had it until it changed or ended."""

    rule: RuleStatus
    label: str  # its source, in words
    terms: str  # as in "throttled to 3 pages/min"
    start: float
    end: float | None = None  # None: still in force when the logs ended
    refused: int = 0


@dataclass(slots=True)
class Curve:
    """A modelled credit balance."""

    lowest: float
    lowest_at: float = 0
    empty_at: float | None = None
    points: list[tuple[float, float]] = field(default_factory=list)
    seconds_left: float | None = None  # if it was falling fast as the logs ended


@dataclass(slots=True)
class Service:
    """What the site's visitors got."""

    people: Visits = field(default_factory=Visits)
    failed_pages: int = 0  # anyone's, for the load

    @property
    def went_down(self) -> bool:
        return self.failed_pages >= _AN_OUTAGE


class Risk(NamedTuple):
    """The least value of a default figure at which the credits run out without the guard."""

    figure: Figure
    value: float
    saved: bool  # the same refusals would have been enough


@dataclass(slots=True)
class Replayed:
    lines: int = 0
    unparsed: int = 0
    requests: int = 0
    refused: int = 0
    start: float = 0
    end: float = 0
    alerts: list[Alert] = field(default_factory=list)
    rules: list[RulePeriod] = field(default_factory=list)
    fullest: RuleSet = field(default_factory=RuleSet)  # the latest of the largest rule sets
    max_balance: float = 0
    guarded: Curve | None = None
    unguarded: Curve | None = None
    host: HostModel | None = None
    with_guard: Service = field(default_factory=Service)
    without_guard: Service = field(default_factory=Service)
    passes: Passes = "guess"
    fails_with: Passes | None = None  # the other choice, if only with that the host is lost
    verdict: Outcome = "uncertain"
    risks: list[Risk] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
