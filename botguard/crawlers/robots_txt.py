"""A site's robots.txt: what it forbids to a crawler, and the lines that say so."""

import math
from pathlib import Path
from typing import NamedTuple

from protego import Protego

from botguard.model.errors import BotguardError
from botguard.model.text import DAY

_MAX_BYTES = 500 * 1024  # RFC 9309 lets a crawler stop there


class Group(NamedTuple):
    agents: list[str]  # in lower case
    rules: list[str]  # its Allow and Disallow lines


class RobotsTxt:
    def __init__(self, text: str, known_from: float = -math.inf) -> None:
        self.text = text
        self.known_from = known_from  # an earlier request may have followed an older file
        self._parsed = Protego.parse(text)
        self.groups: list[Group] = []
        for line in text.splitlines():
            field, _, value = (part.strip() for part in line.partition("#")[0].partition(":"))
            if field.lower() == "user-agent":
                if not self.groups or self.groups[-1].rules:
                    self.groups.append(Group([], []))
                self.groups[-1].agents.append(value.lower())
            elif field.lower() in ("allow", "disallow") and self.groups:
                self.groups[-1].rules.append(f"{field.title()}: {value}".rstrip())

    def forbids(self, name: str, target: str) -> bool:
        return not self._parsed.can_fetch(target, name)

    def delay(self, name: str) -> float:
        return self._parsed.crawl_delay(name) or 0

    def token_for(self, name: str) -> str:
        """The one whose groups it follows: its own, its family's such as "googlebot", or "*"."""
        agents = (agent for group in self.groups for agent in group.agents if agent)
        return max(filter(name.lower().startswith, agents), key=len, default="*")

    def rules_for(self, name: str) -> list[str]:
        token = self.token_for(name)
        return [rule for group in self.groups if token in group.agents for rule in group.rules]


def read_robots(path: Path, as_served: bool = False) -> RobotsTxt:
    """`as_served`: its date is when it changed, and a crawler may keep the old one for a day."""
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        known_from = path.stat().st_mtime + DAY if as_served else -math.inf
        if len(content) > _MAX_BYTES:
            raise BotguardError(f"{path} is over 500 KiB, and crawlers need not read so far")
        return RobotsTxt(content.decode("utf-8-sig"), known_from)
    except OSError as error:
        raise BotguardError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BotguardError(f"{path} is not saved as UTF-8, which crawlers expect") from None
