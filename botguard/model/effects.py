"""Everything that the engine can ask for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal

from botguard.model.clock import Time
from botguard.model.rules import Decision, RuleSet
from botguard.model.sources import Source

Severity = Literal["info", "warning", "critical"]


@dataclass(frozen=True, slots=True)
class Alert:
    """Plain text, which may quote a log. Each channel escapes it in its own way."""

    time: Time
    severity: Severity
    incident: str  # the same from the opening of an incident to its end
    title: str
    text: str
    journal_only: bool = False  # silenced, over the day's cap, or not worth a phone


@dataclass(frozen=True, slots=True)
class StopPaging:
    """The incident is no longer critical: cancel its repeating page."""

    # Or an Alert that has lost a field would be read back as one of these.
    __pydantic_config__: ClassVar = {"extra": "forbid"}

    incident: str


@dataclass(frozen=True, slots=True)
class Enforce:
    """The whole desired rule set. It replaces any earlier one, and is already paced."""

    rules: RuleSet
    decisions: Mapping[Source, Decision]  # by each rule's subject


@dataclass(frozen=True, slots=True)
class Verify:
    """Check a claim by reverse DNS. No answer need come: the engine asks again later."""

    crawler: str
    address: str


@dataclass(frozen=True, slots=True)
class Reply:
    command_id: str
    accepted: bool
    text: str


Effect = Alert | StopPaging | Enforce | Verify | Reply
