"""The reference on a refusal's page, from which the owner finds the rule and the request."""

import hmac
import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

from botguard.model.requests import REFERENCE_SHIFT

_CYCLE = 1_000_000  # seconds, which is 11.6 days
_TYPED = re.compile(r"(?<!\d)(\d{6})\W*(\d{6})\W*([\da-f]{4})\b", re.ASCII)


class Reference(NamedTuple):
    rule: str  # its `rule_number`
    second: int  # the last six digits of the Unix time
    nonce: str  # from nginx's $request_id

    def __str__(self) -> str:
        return f"{self.rule}-{self.second:06}-{self.nonce}"

    @classmethod
    def of(cls, handle: str, action: str, time: float, nonce: str = "0000") -> Self:
        return cls(rule_number(handle, action), int(time) % _CYCLE, nonce)

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """The first in a text, as a visitor may have typed or pasted it."""
        found = _TYPED.search(text.lower())
        return cls(found[1], int(found[2]), found[3]) if found else None

    def as_marks(self) -> int:
        """For `Request.marks`. Its decimal digits pass for hexadecimal ones."""
        return int(str(self).replace("-", ""), 16) << REFERENCE_SHIFT

    @classmethod
    def in_marks(cls, marks: int) -> Self | None:
        return cls.parse(f"{marks >> REFERENCE_SHIFT:016x}") if marks >> REFERENCE_SHIFT else None

    def times(self, since: float, until: float) -> range:
        """The seconds that it may mean, the latest first."""
        return range(int(until) - (int(until) - self.second) % _CYCLE, int(since) - 1, -_CYCLE)


def rule_number(handle: str, action: str) -> str:
    """The same for every term of a rule. It is keyed, so a stranger cannot test a guess at one."""
    digest = hmac.digest(_host_key(), ascii(("botguard rule", handle, action)).encode(), "sha256")
    return f"{int.from_bytes(digest) % 999_999 + 1:06}"


@cache
def _host_key() -> bytes:
    """Root, the daemon and the commands can all read it. A container may have only its name."""
    with suppress(OSError):
        if machine_id := Path("/etc/machine-id").read_bytes().strip():
            return machine_id
    return os.fsencode(os.uname().nodename)
