"""The ladder: what to do about traffic that is not a named crawler's, on a host that is short.

1. What has shown that it is no person is throttled. Browsers' page loads meet the gate.
2. At the floor, what may serve people and cannot be gated shares a throttle, and passes are paced.
3. At the floor, browsers that pass the gate are queued.

An overload is at the floor from the start, and takes all three at once. `admission` then tunes the
rates, and `budget` sets those of the robots and blocks the ones that keep hammering.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from botguard.engine import tuning
from botguard.engine.identify.excess import Piece, Traffic, load_of
from botguard.engine.identify.signature import OF_ANY, OF_PAGES, Signature
from botguard.engine.policy.admission import opening_rate
from botguard.engine.policy.rates import nearest_rate, pass_percent
from botguard.engine.policy.view import Make, NoRule, Proposal, View
from botguard.engine.resources.pressure import Pressure
from botguard.model.paths import EVERYWHERE
from botguard.model.rules import MAX_PATH_RULES, Action, Decision
from botguard.model.sources import Source, Trait, is_site_name
from botguard.model.text import percent, plural

_TRAITS: dict[Traffic, tuple[Trait, ...]] = {"pages": OF_PAGES, "calls": ("no-pass",)}


class Robot(NamedTuple):
    source: Source
    reason: str
    per_minute: float
    load: float
    assets: bool  # some of its cost is in what looks like them


class Ladder:
    def __init__(self, view: View, pressure: Pressure, room: float) -> None:
        """`room` is the load that the host can keep up for this traffic."""
        self.robots: list[Robot] = []
        self.proposals: list[Proposal] = []
        self._view, self._pressure, self._room = view, pressure, room
        self._excess = excess = view.found.excess(pressure.resource, pressure.site)
        self._search = view.found.search(pressure.resource, view.exemptions.reason)
        self._ruled = {rule.source for rule in view.rules.automatic}
        self.left = excess.load  # the load that gets no new rule
        need = max(excess.load - room, tuning.LEAST_NEED * pressure.income)
        self._least = tuning.A_PART * max(need, pressure.income)
        if excess.load - excess.usual_load < tuning.MOSTLY * need:
            return
        steps = [
            (traffic, signature, self._climb(traffic, signature))
            for traffic, signature in self._signatures()
        ]
        for traffic, signature, step in steps:
            if step == "hold":
                self._hold(traffic, signature, sum(step == "hold" for _, _, step in steps))

    def _signatures(self) -> Iterator[tuple[Traffic, Signature]]:
        """Robots first and then the heaviest, until what is left has room."""
        groups: dict[Traffic, list[Piece]] = {"robots": []}
        for piece in self._excess.pieces:
            if not self._is_held(piece):
                groups.setdefault(piece.traffic, []).append(piece)
        for traffic in sorted(groups, key=lambda t: (t != "robots", -load_of(groups[t]))):
            pieces = groups[traffic]
            if load_of(pieces) < self._least or not self._excess.goes_on(pieces):
                continue
            for signature in self._find(traffic, pieces):
                if self.left <= self._room:
                    return
                notable = signature.share.is_unusual or signature.load >= self._least
                if notable and self._is_allowed(signature):
                    yield traffic, signature

    def _is_held(self, piece: Piece) -> bool:
        """Whether it is on the last step already."""
        rule = piece.rule and self._view.rules[self._pressure.resource].get(piece.rule.source)
        if rule and rule.action == "queue":
            # Only a queue on the whole site decides who gets a pass to post with.
            return rule.source.key == EVERYWHERE or piece.row.request.method in ("GET", "HEAD")
        return rule is not None and rule.signs and rule.has_rate

    def _find(self, traffic: Traffic, pieces: list[Piece]) -> Iterator[Signature]:
        if self._pressure.resource == "overload":  # its named crawlers are in no budget yet
            for account in {piece.row.named for piece in pieces if piece.row.named}:
                own = [piece for piece in pieces if piece.row.named is account]
                if account.source.matched_by == "name" and load_of(own) >= self._least:
                    yield self._search.signature({account.source: own})
                    pieces = [piece for piece in pieces if piece.row.named is not account]
        posts = [piece for piece in pieces if piece.row.request.method not in ("GET", "HEAD")]
        if traffic == "pages" and 2 * load_of(posts) > load_of(pieces):
            yield self._search.signature({Source("swarm", EVERYWHERE): pieces})
            return
        gates = self._view.exemptions.gates(self._pressure.site)
        traits = _TRAITS.get(traffic, OF_ANY) if gates else OF_ANY
        senders = tuning.MOST_GATED if gates and traffic == "pages" else tuning.MOST_THROTTLED
        yield from self._search.find(pieces, traits, senders)

    def _is_allowed(self, signature: Signature) -> bool:
        sources = self._ruled | signature.parts.keys()
        if sum(bool(source.pattern) for source in sources) > MAX_PATH_RULES // 2 - 2:
            return False
        return not any(self._view.exemptions.reason(self._free(s)) for s in signature.parts)

    def _climb(self, traffic: Traffic, signature: Signature) -> str:
        """Takes the next step against it, but for the last, which it only names."""
        view, pressure, site = self._view, self._pressure, self._site(signature)
        can_gate = traffic in ("pages", "calls") and view.exemptions.gates(site)
        untried = [piece for piece in signature.pieces if self._is_untried(piece)]
        step = ""
        if traffic == "robots" and not self._meets_people(signature):
            self.robots += (self._robot(source, signature) for source in signature.parts)
        elif can_gate and traffic == "pages" and 2 * load_of(untried) > signature.load:
            for source in signature.parts:
                self._make(source._replace(site=site), "challenge", self._figures(signature))
        elif (
            not can_gate
            and traffic in ("pages", "calls", "hidden")
            and not signature.share.is_unusual
        ):
            return self._let_be(signature, "ungated")
        elif not pressure.savings.at_floor:
            return self._let_be(signature, "savings")
        else:
            step = "hold"
        self.left -= signature.load
        self._ruled |= signature.parts.keys()
        return step

    def _is_untried(self, piece: Piece) -> bool:
        """Whether the gate alone may yet stop it. An overload has no time to find out."""
        if piece.rule or self._pressure.resource == "overload":
            return False
        rested = (s for s, until in self._view.rules.rested.items() if until > self._view.now)
        return not any(source.narrows_to(piece.row.request) for source in rested)

    def _meets_people(self, signature: Signature) -> bool:
        """Whether apps or webhooks ask for the same, usually or just now."""
        wide = [source for source in signature.parts if source.kind == "swarm"]
        others = [piece for piece in self._excess.pieces if piece.traffic != "robots"]
        met = [piece for piece in others if any(s.narrows_to(piece.row.request) for s in wide)]
        usual = signature.share.unnamed > tuning.USUAL_PROGRAMS or not signature.share.is_unusual
        return usual or load_of(met) > tuning.USUAL_PROGRAMS * signature.load

    def _robot(self, source: Source, signature: Signature) -> Robot:
        part, reason = signature.parts[source], f"{self._figures(signature)}; it is no person"
        return Robot(
            source, reason, self._excess.per_minute(part), load_of(part), self._has_assets(part)
        )

    def _has_assets(self, pieces: list[Piece]) -> bool:
        assets = load_of(piece for piece in pieces if piece.row.asset)
        return assets > tuning.ASSETS_COST * min(load_of(pieces), self._pressure.income)

    def _hold(self, traffic: Traffic, signature: Signature, among: int) -> None:
        """Steps 2 and 3. It may have all that the host can afford, shared `among` so many."""
        pressure, site, reason = self._pressure, self._site(signature), self._figures(signature)
        afford = self._room + pressure.savings.for_people
        load = (
            max(afford - self.left, afford / 3, tuning.LEAST_FOR_PEOPLE * pressure.income) / among
        )
        asked = self._excess.per_minute(signature.pieces)
        each, bucket = (
            signature.load / asked,
            min(signature.parts).id if len(signature.parts) > 1 else "",
        )
        gated = traffic in ("pages", "calls") and self._view.exemptions.gates(site)
        action: Action = "queue" if gated and traffic == "pages" else "throttle"
        rate = opening_rate(action, load, each, pressure.backlog)
        pages_only = pressure.resource != "bandwidth" and not self._has_assets(signature.pieces)
        for source in (source._replace(site=site) for source in signature.parts):
            if action == "queue":
                self._make(
                    source, "queue", reason, per_minute=rate, pace=self._pace(each), each=each
                )
                # A page load that says it is none would pass the queue.
                source, rate = (
                    source._replace(trait="no-pass"),
                    opening_rate("throttle", load / 2, each),
                )
            self._make(
                source,
                "throttle",
                reason,
                per_minute=rate,
                pages_only=pages_only or action == "queue",
                pass_percent=pass_percent(rate, asked if action == "throttle" else 0),
                bucket=bucket,
                each=each,
            )
        if gated:
            pace = self._pace(
                1
                if pressure.resource == "overload"
                else self._excess.total / max(1, self._excess.per_minute(self._excess.pieces))
            )
            self._make(
                Source("swarm", EVERYWHERE, site),
                "challenge",
                "so that visitors' posts carry a pass",
                pace=pace,
            )

    def _pace(self, each: float) -> int:
        """No one pass may spend more than the host earns."""
        return nearest_rate(min(self._pressure.income / each, tuning.FASTER_THAN_A_READER))

    def _make(self, source: Source, action: Action, reason: str, **terms: object) -> None:
        """Never a step down from a rule that it has, or has just been given."""
        cause, source = self._pressure.resource, self._free(source)
        rule = Decision(source, action, cause, reason, self._view.now, None, flood=True)
        rule = replace(rule, signs=bool(terms), **terms)  # type: ignore[arg-type]
        made = {p.rule.source: p.rule for p in self.proposals if isinstance(p, Make)}
        old = made.get(source) or self._view.rules[cause].get(source)
        if not (old and old.signs and old.precedence <= rule.precedence):
            self.proposals.append(Make(rule))

    def _free(self, source: Source) -> Source:
        """The operator's own gate keeps its place, so the next step takes another name."""
        manual = self._view.rules["manual"].get(source)
        return source._replace(trait="browser") if manual and manual.gates else source

    def _site(self, signature: Signature) -> str:
        """Where its cost is, unless that is spread or there is only the one."""
        if self._pressure.resource == "overload" or len(self._view.counts.ledger.sites) < 2:
            return self._pressure.site
        loads = Counter[str]()
        for piece in signature.pieces:
            loads[piece.row.request.host] += round(1000 * piece.load / signature.load)
        ((site, share),) = loads.most_common(1)
        return site if share >= tuning.ONE_SITE * loads.total() and is_site_name(site) else ""

    def _figures(self, signature: Signature) -> str:
        excess = self._excess
        beyond = signature.load - signature.share.unnamed * excess.usual_load
        of_excess = min(1, max(0, beyond) / max(excess.load - excess.usual_load, 1e-9))
        others = len(signature.parts) - 1
        together = f"with {plural(others, 'other')}, " if others else ""
        usual = percent(signature.share.traffic)
        return f"{together}{of_excess:.0%} of the excess, {usual} of usual traffic"

    def _let_be(self, signature: Signature, why: str) -> str:
        if (
            not any(isinstance(each, NoRule) for each in self.proposals)
            and signature.load >= self._least
        ):
            source = max(signature.parts, key=lambda source: load_of(signature.parts[source]))
            asked = f"{60 * self._excess.per_minute(signature.pieces):,.0f} requests/h"
            figures = f"{asked}; {self._figures(signature)}"
            self.proposals.append(NoRule(self._pressure.resource, why, source, figures))  # type: ignore[arg-type]
        return ""


def propose(view: View) -> Iterator[Proposal]:
    """Against each overload, while pages queue."""
    for pressure in view.pressures:
        if pressure.resource == "overload" and pressure.used is None and pressure.level != "calm":
            ladder = Ladder(view, pressure, pressure.income)
            yield from ladder.proposals
            rate = nearest_rate(tuning.ROBOTS_IN_OVERLOAD * pressure.income)
            for robot in ladder.robots:
                source = robot.source._replace(site=pressure.site)
                yield Make(
                    Decision(
                        source,
                        "throttle",
                        "overload",
                        robot.reason,
                        view.now,
                        None,
                        per_minute=rate,
                        pages_only=not robot.assets,
                        pass_percent=pass_percent(rate, sum(r.per_minute for r in ladder.robots)),
                        bucket=f"robots {pressure.site}" if len(ladder.robots) > 1 else "",
                        flood=True,
                    )
                )
