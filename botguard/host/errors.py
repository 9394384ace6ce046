"""Why a call to AWS failed, in words that say what to do."""

from dataclasses import dataclass
from typing import Literal

from botguard.model.errors import BotguardError

# `unreachable` may pass by itself. The others need the operator.
Cause = Literal["not-ec2", "metadata", "credentials", "denied", "refused", "unreachable"]


@dataclass(eq=False)
class AwsError(BotguardError):
    cause: Cause
    problem: str
    fix: str
    code: str = ""  # AWS's own, for a call that it refused

    def __str__(self) -> str:
        return f"{self.problem} {self.fix}"
