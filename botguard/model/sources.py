"""What a rule can name. Each kind of source is described here, and nowhere else."""

import re
from collections.abc import Callable
from functools import lru_cache
from ipaddress import ip_network
from typing import Literal, NamedTuple
from zlib import crc32

from botguard.model.bots import CATEGORIES
from botguard.model.patterns import (
    BEFORE_2022,
    BEFORE_2024,
    is_challengeable,
    is_program,
    path_matcher,
    swarm_regex,
)
from botguard.model.patterns import MAX_AGENT_BYTES as MAX_AGENT_BYTES
from botguard.model.requests import HAS_PASS, NO_HEADERS, Request
from botguard.model.text import printable

Kind = Literal[
    "client",
    "network",
    "agent",
    "impostor",
    "crawler",
    "category",
    "owner",
    "list",
    "swarm",
    "unattributed",
]
# The part of a request that decides whether it belongs to the source.
MatchedBy = Literal["address", "agent", "name", "category", "owner", "path"]
Trait = Literal[
    "",
    "browser",
    "program",
    "no-agent",
    "head",
    "post",
    "basic-auth",
    "no-headers",
    "no-pass",
    "before-2022",
    "before-2024",
]


@lru_cache(256)
def _is_browser_of(years: str, agent: str) -> bool:
    return not is_program(agent) and bool(re.search(years, agent, re.ASCII))


def _lacks_a_pass(request: Request) -> bool:
    """It has a browser's name and no pass, and is no page load, at which it could be given one."""
    named = request.agent != "" and not is_program(request.agent)
    return named and not (request.marks & HAS_PASS or is_challengeable(request))


# Each trait's test, and how it reads after a source's name.
TRAITS: dict[Trait, tuple[Callable[[Request], bool], str]] = {
    "browser": (lambda r: r.agent != "" and not is_program(r.agent), "browsers"),
    "program": (lambda r: is_program(r.agent), "programs"),
    "no-agent": (lambda r: r.agent == "", "no user agent"),
    "head": (lambda r: r.method == "HEAD", "HEAD requests"),
    "post": (lambda r: r.method not in ("GET", "HEAD"), "posts"),
    "basic-auth": (lambda r: r.user != "", "with a Basic header"),
    "no-headers": (lambda r: bool(r.marks & NO_HEADERS), "without a browser's headers"),
    "no-pass": (_lacks_a_pass, "browsers' posts and calls without a pass"),
    "before-2022": (lambda r: _is_browser_of(BEFORE_2022, r.agent), "browsers from before 2022"),
    "before-2024": (lambda r: _is_browser_of(BEFORE_2024, r.agent), "browsers from before 2024"),
}


class Source(NamedTuple):
    kind: Kind
    key: str
    # Each of these narrows it, unless it is empty.
    site: str = ""  # a server_name
    path: str = ""  # a path pattern; a swarm has its own in `key`
    trait: Trait = ""

    @property
    def whole(self) -> "Source":
        return Source(self.kind, self.key)

    @property
    def pattern(self) -> str:
        return self.key if self.kind == "swarm" else self.path

    def narrows_to(self, request: Request) -> bool:
        """Whether the request is on its path and site, and has its trait."""
        pattern = self.key if self.kind == "swarm" else self.path
        return bool(
            (not pattern or path_matcher(pattern)(request.target))
            and (not self.trait or TRAITS[self.trait][0](request))
            and (not self.site or self.site == request.host)
        )

    @property
    def matched_by(self) -> MatchedBy:
        return KINDS[self.kind].matched_by

    @property
    def id(self) -> str:
        """What the operator types to name it."""
        return KINDS[self.kind].id(self.key) + self._narrowing(self.trait)

    def label(self, limit: int = 140) -> str:
        """Its name in a sentence. `limit` cuts a stranger's string."""
        key = printable(self.key, limit if self.matched_by == "agent" else None)
        trait = TRAITS[self.trait][1] if self.trait else ""
        return KINDS[self.kind].label.format(key) + self._narrowing(trait)

    def _narrowing(self, trait: str) -> str:
        parts = ((" on {}", self.path), (" at {}", self.site), (" ({})", trait))
        return "".join(form.format(part) for form, part in parts if part)

    def check(self) -> "Source":
        """ValueError if no rule could name it."""
        KINDS[self.kind].check(self.key)
        if self.path:
            swarm_regex(self.path)
        if self.site and not is_site_name(self.site):
            raise ValueError("its site is not a server name")
        return self

    @property
    def precedence(self) -> tuple[int, int]:
        """Where two rules with one action could meet a request, the lower of these does."""
        if self.matched_by == "address":
            return 0, ip_network(self.key, strict=False).num_addresses
        return list(KINDS).index(self.kind), 0


def fingerprint(text: str) -> int:
    """Not `hash`, which differs from run to run, and with it the decisions."""
    return crc32(text.encode("utf-8", "surrogateescape"))


def is_nameable(agent: str) -> bool:
    return 0 < len(agent.encode("utf-8", "surrogateescape")) <= MAX_AGENT_BYTES


def is_site_name(text: str) -> bool:
    """Not a regex, or the empty name, which a server block may also have."""
    return bool(re.fullmatch(r"[\w.*-]{1,253}", text, re.ASCII))


def check_network(text: str) -> str:
    try:
        ip_network(text, strict=False)
    except ValueError:
        raise ValueError(f"{printable(text, 50)} is not an address or a network") from None
    return text


def _check_agent(agent: str) -> None:
    if not is_nameable(agent):
        raise ValueError(f"a user agent must be 1 to {MAX_AGENT_BYTES} bytes long")


def _check_category(name: str) -> None:
    if name not in CATEGORIES:
        raise ValueError("there is no such category")


def _check_owner(name: str) -> None:
    if not re.fullmatch(r"AS[1-9]\d{0,9}", name, re.ASCII):
        raise ValueError("an owner is written like AS64500")


def _check_file(path: str) -> None:
    if not (0 < len(path) <= 250 and path.isprintable()):
        raise ValueError("a file's path must be 1 to 250 printable characters")


def _refuse(key: str) -> None:
    raise ValueError("no rule can name it")


class SourceKind(NamedTuple):
    matched_by: MatchedBy
    label: str = "{}"
    check: Callable[[str], object] = str
    id: Callable[[str], str] = str


# In order of precedence.
KINDS: dict[Kind, SourceKind] = {
    # An IPv4 address or an IPv6 /64.
    "client": SourceKind("address", check=check_network),
    # A CIDR network.
    "network": SourceKind("address", check=check_network),
    # One whole user agent. Its id is a digest, so a stranger's string never reaches a shell.
    "agent": SourceKind(
        "agent", 'User agent "{}"', _check_agent, lambda agent: f"agent:{fingerprint(agent):08x}"
    ),
    # A crawler's name, sent from outside the rule's `genuine` networks.
    "impostor": SourceKind("name", "Impostors of {}", id="impostor:{}".format),
    # A name that `Directory.find` knows.
    "crawler": SourceKind("name"),
    # Every listed crawler of one category.
    "category": SourceKind("category", "Crawlers of the category {}", _check_category),
    # An autonomous system, as in AS64500.
    "owner": SourceKind("owner", check=_check_owner),
    # The path of a file of addresses. It is matched as an owner is: by the rule's networks.
    "list": SourceKind("owner", "The addresses in {}", _check_file, "file:{}".format),
    # A path pattern, as in `model.patterns`.
    "swarm": SourceKind("path", "Swarm on {}", swarm_regex),
    # People, the site's own calls, and whatever is too light for an account of its own.
    "unattributed": SourceKind("path", "Visitors and other traffic", _refuse),
}

UNATTRIBUTED = Source("unattributed", "")
