"""Why a call to AWS failed, in words that say what to do."""

from typing import Literal

from botguard.model.errors import BotguardError

# `unreachable` may pass by itself. The others need the operator.
Cause = Literal["not-ec2", "metadata", "credentials", "denied", "refused", "unreachable"]


class AwsError(BotguardError):
    def __init__(self, cause: Cause, problem: str, fix: str, code: str = "") -> None:
        super().__init__(f"{problem} {fix}")
        self.cause = cause
        self.problem = problem
        self.fix = fix
        self.code = code  # AWS's own, for a call that it refused
