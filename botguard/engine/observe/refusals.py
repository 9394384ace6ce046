"""Choosing which refusals to record, so that a flood does not push out the one person.

Each is ranked within its five minutes, its rule, and its kind of client: those that act like people
are a kind apart. The n-th refusal of the m-th client has the rank n times m. High ranks go first.
"""

from collections import Counter

from botguard.engine.observe.claims import loads_assets
from botguard.engine.observe.clients import Client
from botguard.model.history import Refusal, lowest_ranks
from botguard.model.references import Reference
from botguard.model.requests import HAS_PASS, Request
from botguard.model.rules import ACTIONS, Rule
from botguard.model.text import MINUTE, clip, printable

_STRETCH = 5 * MINUTE
_HIGHEST_RANK = 3000
_MOST_CLIENTS, _ALWAYS_ROOM = 10_000, 20  # in all, and for each rule and kind
_PATH_BYTES = 100


class Refusals:
    def __init__(self) -> None:
        self._stretch = 0
        self._clients = Counter[tuple[str, bool]]()
        self._seen: dict[int, tuple[int, int]] = {}  # each client's place, and its refusals
        self._kept: list[Refusal] = []

    def note(self, request: Request, address: str, client: Client, rule: Rule | None) -> None:
        """`rule` is the one that the request meets now. Its reference, if logged, knows better."""
        reference = Reference.in_marks(request.marks)
        if reference and rule and rule.number != reference.rule:
            rule = None
        if not reference:
            if rule is None or ACTIONS[rule.action].status != request.status:
                return
            reference = Reference.of(rule.subject.id, rule.action, request.time, "")
        like_a_person = bool(request.marks & HAS_PASS) or loads_assets(client)
        if rank := self._rank((reference.rule, like_a_person), client.key, request.time):
            path = clip(printable(request.target[:200].partition("?")[0]), _PATH_BYTES)
            self._kept.append(
                Refusal(
                    request.time,
                    printable(address, 45),
                    client.address_class == "public",
                    clip(printable(request.host), _PATH_BYTES),
                    path,
                    rule.subject.id if rule else "",
                    rule.action if rule else "",
                    str(reference),
                    rank,
                )
            )
            if len(self._kept) > 2 * _HIGHEST_RANK:
                self._kept = lowest_ranks(self._kept)

    def _rank(self, kind: tuple[str, bool], client: str, time: float) -> int:
        """0 if it is not worth keeping."""
        if (stretch := int(time // _STRETCH)) > self._stretch:
            self._stretch, self._clients, self._seen = stretch, Counter(), {}
        place, count = self._seen.get(key := hash((kind, client)), (self._clients[kind] + 1, 0))
        is_full = not count and place > _ALWAYS_ROOM and len(self._seen) >= _MOST_CLIENTS
        if is_full or place * (count + 1) > _HIGHEST_RANK:
            return 0
        self._clients[kind] += not count
        self._seen[key] = place, count + 1
        return place * (count + 1)

    def take(self) -> list[Refusal]:
        kept, self._kept = self._kept, []
        return kept
