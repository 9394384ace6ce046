"""Rules: what the engine wants nginx to do, as plain data."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Kind = Literal["crawler", "impostor", "client", "network", "agent", "swarm"]
Action = Literal["throttle", "block", "challenge", "allow"]
Origin = Literal["limit", "budget", "config", "manual"]

MAX_RULES = 1000
MAX_PER_MINUTE = 60_000
MAX_AGENT_BYTES = 512
MAX_NETWORKS = 2000  # in any one list of a rule set

# The shares that can be let through where nginx sheds requests instead of limiting their rate.
PASS_PERCENTS = (1, 2, 3, 5, 8, 12, 18, 25, 35, 50, 70, 100)


class Source(NamedTuple):
    """What a rule names.

    crawler   a name that `Directory.find` knows
    impostor  the same name, sent from outside the rule's `genuine` networks
    client    an IPv4 address or an IPv6 /64
    network   a CIDR network
    agent     one whole user agent
    swarm     a path pattern, as in `model.patterns`
    """

    kind: Kind
    key: str


@dataclass(frozen=True, slots=True)
class Rule:
    source: Source
    action: Action
    origin: Origin
    reason: str
    created: float
    expires: float | None  # None: until the operator removes it
    per_minute: int = 0
    pages_only: bool = True  # a throttle lets static assets by, unless bandwidth is the trouble
    pass_percent: int = 1  # `per_minute` as a share of demand; one of PASS_PERCENTS
    bucket: str = ""  # throttles with the same name here, and the same rate, share that rate
    # The crawler's verified networks. Its name from anywhere else draws on a separate bucket.
    genuine: tuple[str, ...] = ()

    @property
    def automatic(self) -> bool:
        return self.origin in ("limit", "budget")


@dataclass(frozen=True, slots=True)
class RuleSet:
    """Everything nginx should enforce. It never holds an `allow` rule: see `allowed`.

    A request meets at most one rule. None meets an allowed address or an exempt path. No automatic
    rule meets a loopback, private or `own` address, unless that is one of the `fronts` or a trusted
    proxy, where rules that name no address still hold. A block comes first; then a throttle on the
    narrowest address, the agent, an impostor, the crawler; then a challenge.
    """

    rules: tuple[Rule, ...] = ()
    allowed: tuple[str, ...] = ()  # networks allowed by command, beside `clients.allow`
    own: tuple[str, ...] = ()  # the host's addresses
    fronts: tuple[str, ...] = ()  # local addresses seen to be proxies for other people


def burst_for(per_minute: int) -> int:
    """How many requests above the rate are served at once before any is refused."""
    return max(2, min(20, per_minute // 6))
