"""What the served requests cost, by path and by cause, gathered for the history."""

from collections import defaultdict
from heapq import nlargest

from botguard.engine.observe.sample import Stream
from botguard.model.bots import Bot
from botguard.model.causes import Costs, Repeats, add_cost, causes_of, cost_of
from botguard.model.history import CauseEntry
from botguard.model.paths import pattern_of
from botguard.model.requests import REPEATED, Request
from botguard.model.text import DAY, clip, printable

_A_MINUTE = 100  # requests that are looked into. Past that, each stands for several.
_MAX_ENTRIES = 100  # at once, beside the totals
_NAME_BYTES = 200


class CauseTally:
    def __init__(self) -> None:
        self.repeats, self.stream = Repeats(), Stream(_A_MINUTE, 1)
        self._costs = defaultdict[tuple[int, str], Costs](dict)  # by day and site

    def add(self, request: Request, again: bool, bot: Bot | None, page: bool, asset: bool) -> None:
        """A request at which `stream` has counted down. `again`: `repeats` has seen its answer."""
        time, _, _, target, _, _, _, _, _, site, _, _, marks = request
        cost = cost_of(request, self.stream.weigh(time, 1))
        costs = self._costs[int(time // DAY), site]
        add_cost(costs, ("page" if page else "file", pattern_of(target)), cost)
        marked = request._replace(marks=marks | REPEATED) if again else request
        for cause in causes_of(marked, page, asset, bot):
            add_cost(costs, cause, cost)

    def take(self) -> list[CauseEntry]:
        entries = [
            CauseEntry(
                day, clip(printable(site), 80), kind, clip(printable(key), _NAME_BYTES), cost
            )
            for (day, site), costs in self._costs.items()
            for (kind, key), cost in costs.items()
        ]
        self._costs.clear()
        totals = [entry for entry in entries if entry.kind == "all"]
        others = (entry for entry in entries if entry.kind != "all")
        return totals + nlargest(_MAX_ENTRIES, others, key=lambda entry: entry.cost.weight)
