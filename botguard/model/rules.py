"""A rule is two things: what the engine decided, and what nginx is given to carry that out."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from botguard.model.addresses import AddressClasses
from botguard.model.clock import Time
from botguard.model.references import rule_number
from botguard.model.sources import Source

Action = Literal["throttle", "block", "queue", "challenge", "allow"]
# Each cause keeps its own rules, so that when one passes the others still hold.
Cause = Literal["limit", "cpu", "bandwidth", "overload", "config", "manual"]
AUTOMATIC: tuple[Cause, ...] = ("limit", "cpu", "bandwidth", "overload")

MAX_AUTOMATIC = 1000  # the most that `rules.max_count` may be
MAX_BY_OPERATOR = 300  # for each of "manual" and "config"
MAX_RULES = MAX_AUTOMATIC + 2 * MAX_BY_OPERATOR
MAX_PATH_RULES = 64  # half automatic, half the operator's: each costs nginx a regex
MAX_PER_MINUTE = 60_000
MAX_OWNER_NETWORKS = 30_000  # over all the rules on owners and lists
MAX_LISTED, MAX_LISTED_ALLOWED = 20_000, 1000  # of those, in lists
MAX_SITES = 200
MAX_NETWORKS = 2000  # in any one list of a rule set

# The shares that can be let through where nginx sheds requests instead of limiting their rate.
PASS_PERCENTS = (1, 2, 3, 5, 8, 12, 18, 25, 35, 50, 70, 100)


class ActionKind(NamedTuple):
    done: str  # as in "ClaudeBot is throttled"
    status: int = 0  # that a refused request gets
    has_rate: bool = False
    gates: bool = False  # it meets only a browser's page loads, with a page that lets them in


# In order of precedence. Of those that refuse, the strictest comes first.
ACTIONS: dict[Action, ActionKind] = {
    "allow": ActionKind("allowed"),
    "block": ActionKind("blocked", 403),
    "throttle": ActionKind("throttled", 429, has_rate=True),
    "queue": ActionKind("queued", 429, has_rate=True, gates=True),  # its rate is of new visitors
    "challenge": ActionKind("challenged", 429, gates=True),
}


@dataclass(frozen=True, slots=True)
class _Ruling:
    source: Source
    action: Action
    cause: Cause

    @property
    def has_rate(self) -> bool:
        return ACTIONS[self.action].has_rate

    @property
    def gates(self) -> bool:
        return ACTIONS[self.action].gates

    @property
    def automatic(self) -> bool:
        """A cause is automatic unless it is known not to be, so root checks any new one."""
        return self.cause not in ("config", "manual")

    @property
    def precedence(self) -> tuple[int, tuple[int, int], Source, bool]:
        """Of the rules that could meet a request, the lowest by this does."""
        return list(ACTIONS).index(self.action), self.source.precedence, self.source, self.automatic


@dataclass(frozen=True, slots=True)
class Decision(_Ruling):
    """What the rulebook holds, and the operator sees."""

    reason: str
    created: Time
    expires: Time | None  # None: until the operator removes it
    per_minute: int = 0
    pages_only: bool = True  # a throttle lets static assets by, unless bandwidth is the trouble
    pass_percent: int = 1  # `per_minute` as a share of demand; one of PASS_PERCENTS
    bucket: str = ""  # throttles with the same name here, and the same rate, share that rate
    on_site: str = ""  # where its source's cost is
    flood: bool = False  # its source was found by its signature, and not by its name
    people: bool = False  # its source may be people, so `admission` tunes and ends it
    pace: int = 0  # at a gate or a queue, the pages a minute of each pass; 0 for any number
    each: float = 1  # what one of its requests costs, where its rate is tuned by that
    written: bool = False  # it is a [[rule]] in the settings
    networks: tuple[str, ...] = ()  # a list's

    @property
    def by_hand(self) -> bool:
        """The operator made this very rule. `crawlers.treat` says only how to treat a name."""
        return self.cause == "manual" or self.written

    @property
    def key(self) -> tuple[Cause, Source]:
        """Two decisions with one key are the same rule, whatever their terms."""
        return self.cause, self.source


@dataclass(frozen=True, slots=True)
class Rule(_Ruling):
    """What nginx and the Python matcher take. `compile_rules` makes it from a decision."""

    expires: Time | None
    per_minute: int = 0
    pages_only: bool = True
    pass_percent: int = 1
    bucket: str = ""
    pace: int = 0
    second_bucket: bool = False  # requests that look signed in have one of their own, as large
    # The crawler's verified networks. Its name from anywhere else draws on a separate bucket.
    genuine: tuple[str, ...] = ()
    networks: tuple[str, ...] = ()  # an owner's or a list's
    excepted: tuple[str, ...] = ()  # the crawlers of a category that it does not meet
    not_at: tuple[str, ...] = ()  # sites where it does not hold
    decided_for: Source | None = None  # the decision's source, if that is not `source`

    @property
    def subject(self) -> Source:
        """The source by which the rulebook knows it."""
        return self.decided_for or self.source

    @property
    def spares_proxies(self) -> bool:
        """And local addresses. Shared lists often hold the private ranges, or a whole cloud."""
        by_address = self.source.matched_by in ("address", "owner")
        listed = self.source.kind == "list" and self.action != "allow"
        return listed or (self.automatic and by_address)

    @property
    def number(self) -> str:
        """What the reference of each of its refusals starts with."""
        return rule_number(self.subject.id, self.action)


def upgrade_rule_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had one origin, "budget", for the CPU and for bandwidth."""
    cause = fields["origin"]
    if cause == "budget":
        cause = "cpu" if fields.get("pages_only", True) else "bandwidth"
    return fields | {"cause": cause}


@dataclass(frozen=True, slots=True)
class RuleSet:
    """Everything nginx should enforce.

    A request meets at most one rule, by `Rule.precedence`. None meets an allowed address, an exempt
    path, or the agent, owner or path of an `allow` rule. No automatic rule meets a loopback,
    private or `own` address, unless that is one of the `proxies` or a trusted proxy, where rules
    that name no address or owner still hold. No automatic rule on an owner or a swarm meets one of
    the `spared_crawlers`. A throttle on a category gives each of its crawlers the rate.
    """

    rules: tuple[Rule, ...] = ()
    allowed: tuple[str, ...] = ()  # networks allowed by a rule, beside `clients.allow`
    own: tuple[str, ...] = ()  # the host's addresses
    proxies: tuple[str, ...] = ()  # local addresses seen to be proxies for other people
    # Search engines, and crawlers that the operator allows.
    spared_crawlers: tuple[str, ...] = ()

    def address_classes(self, allow: Iterable[str], trusted: Iterable[str]) -> AddressClasses:
        """With `clients.allow` and `clients.trusted_proxies`, which root reads for itself."""
        return AddressClasses((*allow, *self.allowed), (*trusted, *self.proxies), self.own)


PASS_URL = "/.botguard/pass"  # the gate's form posts here, and the waiting page's below it
TURN_URL = f"{PASS_URL}/turn"
PACE_BURST = 20


def burst_for(per_minute: int) -> int:
    """How many requests above the rate are served at once before any is refused."""
    return max(2, min(20, per_minute // 6))
