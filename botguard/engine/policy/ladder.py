"""The next step against traffic that no rule or budget accounts for. It serves both resources.

A browser's page loads are challenged. What cannot be challenged, or passes, is throttled to its
share: at once if it shows no sign of people, and otherwise only at the reserve. `budget` sets the
rates, and blocks what keeps hammering. Where no signature spares people, there is no throttle.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from botguard.engine import tuning
from botguard.engine.identify.excess import Manner, Piece, load_of, split_crowd
from botguard.engine.identify.signature import MOST_SENDERS, Signature
from botguard.engine.policy.evidence import Why, commonest_sign, figures, no_rule
from botguard.engine.policy.view import NoRule, View
from botguard.engine.resources.pressure import Pressure
from botguard.model.paths import EVERYWHERE
from botguard.model.rules import MAX_PATH_RULES
from botguard.model.sources import Kind, Source
from botguard.model.text import HOUR

_MANNERS: tuple[Manner, ...] = ("program", "bare", "visitor", "signs")
_WITHOUT_SIGNS = {
    "program": "it shows no sign of people",
    "bare": "it does not act like the site's visitors",
    "visitor": "it acts like the site's visitors",
}


class Step(NamedTuple):
    action: Literal["challenge", "throttle"]
    source: Source
    reason: str
    signs: bool
    per_minute: float
    load: float
    assets: bool  # some of its cost is in what looks like them


class Ladder:
    def __init__(self, view: View, pressure: Pressure, room: float) -> None:
        """`room` is the load that the host can keep up for this traffic."""
        self.steps: list[Step] = []
        self.no_rules: list[NoRule] = []
        self._view, self._pressure = view, pressure
        self._excess = excess = view.found.excess(pressure.resource)
        self._search = view.found.search(pressure.resource)
        self.left = excess.load  # the load that gets no new rule
        need = max(excess.load - room, tuning.LEAST_NEED * pressure.income)
        self._least = tuning.A_PART * max(need, pressure.income)
        if excess.load - excess.usual_load < tuning.MOSTLY * need:
            return
        for manner in sorted(_MANNERS, key=lambda m: (m in ("visitor", "signs"), -self._load(m))):
            pieces = excess.of(manner)
            if self.left > room and load_of(pieces) >= self._least and excess.goes_on(pieces):
                self._meet(manner, pieces, room)

    def _load(self, manner: Manner) -> float:
        return load_of(self._excess.of(manner))

    def _meet(self, manner: Manner, pieces: list[Piece], room: float) -> None:
        may_be_a_crowd = manner == "signs" or (manner == "visitor" and not self._tests_visitors)
        crowd, rest = split_crowd(pieces) if may_be_a_crowd else ([], pieces)
        found = [*self._signatures(manner, rest), *self._unlike_a_crowd(crowd)]
        sparing = [signature for signature in found if signature.share.spares_people]
        # A new browser, or a new section of the site, is a clean part of any busy day.
        covered = sum(signature.load for signature in sparing)
        if manner in ("visitor", "signs") and covered < tuning.CLEAN_COVER * load_of(pieces):
            sparing = []
        waiting, left_before = [], self.left
        for signature in found:
            if self.left <= room:
                return
            if not self._take(manner, signature, signature in sparing):
                waiting += [signature] * (signature in sparing)
        unmet = load_of(pieces) - (left_before - self.left)
        if self.left > room and unmet >= load_of(pieces) / 2 and not self.no_rules:
            self._tell(waiting, crowd, pieces)

    def _signatures(self, manner: Manner, pieces: list[Piece]) -> Iterator[Signature]:
        challenge = manner in ("bare", "visitor")
        # Before the reserve, a signature with signs is only reported.
        careful = manner == "signs" and self._pressure.savings.at_reserve
        minutes = tuning.LASTING_MINUTES["signs" if careful else "bare"]
        for where in self._search.by_path(pieces, traits=not challenge):
            kinds, most = list(MOST_SENDERS), tuning.MOST_PEOPLE
            if challenge and where.share.spares_people:
                kinds = ["client"]  # all else is cheaper for it to change than its paths
            elif manner == "bare":
                most = max(most, where.share.people / 4)  # or its whole path is challenged
            senders = filter(self._is_allowed, self._senders(where, kinds, minutes, most))
            if challenge and (where.share.spares_people or manner == "bare"):
                senders = filter(lambda s: len(s.parts) <= tuning.MOST_CHALLENGED, senders)
            widest = self._everywhere(where, manner) if self._keeps_changing else None
            signature = widest or next(senders, where)
            worth_it = signature.share.spares_people or signature.load >= self._least
            if (
                worth_it
                and self._is_allowed(signature)
                and not self._is_one_person(signature, manner)
            ):
                yield signature

    def _senders(
        self, where: Signature, kinds: list[Kind], minutes: int, most: float
    ) -> Iterator[Signature]:
        return self._search.by_sender(where, kinds, minutes, most, self._view.exemptions.reason)

    def _unlike_a_crowd(self, crowd: list[Piece]) -> Iterator[Signature]:
        """A real crowd comes from all over, with all sorts of browsers."""
        for where in self._search.by_path(crowd, traits=False):
            odd = next(iter(where.parts)).trait and where.load >= tuning.NEARLY * load_of(crowd)
            if odd and where.share.spares_people and self._is_allowed(where):
                yield where
                continue
            for signature in self._senders(where, ["owner"], 0, tuning.MOST_PEOPLE):
                one = len(signature.parts) == 1 and signature.load >= tuning.NEARLY * where.load
                if one and self._is_allowed(signature):
                    yield signature

    @property
    def _tests_visitors(self) -> bool:
        """Where no assets are logged, only a challenge can tell a visitor from a forged referer."""
        return self._pressure.savings.at_reserve and not self._view.found.usual.assets_are_logged

    @property
    def _keeps_changing(self) -> bool:
        view = self._view
        rules = view.rules[self._pressure.resource].values()
        times = {r.created for r in rules if r.source.matched_by != "name"}
        return sum(time > view.now - 2 * HOUR for time in times) >= tuning.EVASIONS

    def _everywhere(self, where: Signature, manner: Manner) -> Signature | None:
        source = next(iter(where.parts))._replace(key=EVERYWHERE)
        wide = Signature({source: where.pieces}, self._search.share_of([source]))
        fits = manner == "bare" or (manner == "program" and wide.share.spares_people)
        return wide if fits and self._is_allowed(wide) else None

    def _is_allowed(self, signature: Signature) -> bool:
        view = self._view
        ruled = {*(r.source for r in view.rules.automatic), *(step.source for step in self.steps)}
        if sum(bool(s.pattern) for s in ruled | signature.parts.keys()) > MAX_PATH_RULES // 2:
            return False
        return not any(map(view.exemptions.reason, signature.parts))

    def _is_one_person(self, signature: Signature, manner: Manner) -> bool:
        """A chat client or a sync client, working at its ordinary pace."""
        pieces = signature.pieces
        per_minute = self._excess.per_minute(pieces)
        clients = len({piece.row.client.key for piece in pieces})
        slow = per_minute < clients * tuning.FASTER_THAN_A_PERSON
        return manner != "program" and clients <= 2 and slow and self._pressure.resource == "cpu"

    def _take(self, manner: Manner, signature: Signature, spares_people: bool) -> bool:
        at_reserve, pieces = self._pressure.savings.at_reserve, signature.pieces
        sign = commonest_sign(pieces) if manner == "signs" else ""
        if manner == "program" and signature.share.unnamed > tuning.USUAL_PROGRAMS:
            sign = "such programs are usual here"
        elif manner == "program" and self._meets_bystanders(signature):
            sign = "apps or people ask for the same"
        if manner in ("bare", "visitor"):
            if not (manner == "bare" or spares_people or self._tests_visitors):
                return False
        elif not spares_people or (sign and not at_reserve):
            return False
        reason = f"{figures(signature, self._excess)}; {sign or _WITHOUT_SIGNS[manner]}"
        action: Literal["challenge", "throttle"]
        action = "challenge" if manner in ("bare", "visitor") else "throttle"
        for source, part in signature.parts.items():
            per_minute = self._excess.per_minute(part)
            load, assets = load_of(part), load_of(piece for piece in part if piece.row.asset)
            costly = assets > tuning.ASSETS_COST * min(load, self._pressure.income)
            self.steps.append(Step(action, source, reason, bool(sign), per_minute, load, costly))
        self.left -= signature.load
        return True

    def _meets_bystanders(self, signature: Signature) -> bool:
        """Until the usual is known, nothing else says which apps the site has."""
        others = [] if self._view.counts.usual.known else self._excess.of("visitor", "signs")
        wide = [source for source in signature.parts if source.kind == "swarm"]
        met = sum(any(s.narrows_to(piece.row.request) for s in wide) for piece in others)
        return met > tuning.BYSTANDERS * (len(others) + tuning.PRESUMED_ROWS)

    def _tell(self, waiting: list[Signature], crowd: list[Piece], pieces: list[Piece]) -> None:
        why: Why = "signs" if waiting else "usual"
        if not waiting and load_of(crowd) >= load_of(pieces) / 2:
            why = "crowd"
        if found := waiting or list(self._search.by_path(pieces, traits=False)):
            heaviest = max(found, key=lambda signature: signature.load)
            self.no_rules.append(no_rule(heaviest, why, self._excess, self._pressure))
