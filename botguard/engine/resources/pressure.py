"""How short the host is of one resource, in the same terms for each of them.

A load is so much a minute: CPU seconds, which is also credits an hour; bytes; or pages.
"""

from collections.abc import Sequence
from typing import NamedTuple

from botguard.engine.identify.excess import Resource
from botguard.engine.observe.accounts import Account
from botguard.model.status import Level


class Demand(NamedTuple):
    account: Account
    per_minute: float  # requests that it would be served with no rule for this resource
    each: float  # the cost of one
    spent: float  # the load that it is really being served

    @property
    def load(self) -> float:
        return self.per_minute * self.each


class Savings(NamedTuple):
    """What may be spent beyond the host's income. It is negative while savings are made up."""

    for_all: float = 0
    for_people: float = 0  # what may be people may spend down to the floor
    at_floor: bool = False
    bought: bool = False  # more is being paid for, for people alone


class Pressure(NamedTuple):
    resource: Resource
    level: Level
    afford: float = 0  # for all the demands together, over the coming day
    deficit: float = 0  # how far the host is over what it can keep up, which a cause must explain
    demands: Sequence[Demand] = ()
    income: float = 0  # the load that it can keep up
    background: float = 0  # of other work than the web's, just now
    savings: Savings = Savings()
    surging: bool = False  # so `afford` rests on an hour that was not like this one
    used: float | None = None  # the whole load just now; None while a backlog hides it
    headroom: float = 0  # beyond its income, that people who have queued may take
    site: str = ""  # that is overloaded
    backlog: bool = False  # it has only just formed, and must clear
