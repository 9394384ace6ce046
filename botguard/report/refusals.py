"""Refusals, each with its rule and the command that lets that visitor in."""

from collections.abc import Sequence
from datetime import tzinfo
from shlex import quote
from typing import NamedTuple

from botguard.model.addresses import client_of
from botguard.model.history import REFUSAL_DAYS, PastRule, Refusal
from botguard.model.references import Reference, rule_number
from botguard.model.rule_text import past_rule_phrase
from botguard.model.rules import ACTIONS
from botguard.model.text import MINUTE, iso, plural
from botguard.report.document import Block, Document, Facts, Notes, Paragraph, Table
from botguard.report.periods import Dates
from botguard.report.status_health import moment

_LAG = 2 * MINUTE  # by which nginx may be behind the history's rules
_MOST_RULES = 3
_DONE = {
    "challenge": "gated",
    **{name: ACTIONS[name].done for name in ("block", "throttle", "queue")},
}
_KEPT = f"Addresses are kept for {REFUSAL_DAYS} days. Of a flood, only the first few are recorded."


class Found(NamedTuple):
    refusal: Refusal
    rule: PastRule | None


class RulesByNumber:
    def __init__(self, rules: Sequence[PastRule]) -> None:
        self._rules: dict[str, list[tuple[float, float, PastRule]]] = {}
        for rule in rules:
            began, ended = moment(rule["created"]), rule["ended"]
            term = began, moment(ended) if ended else float("inf"), rule
            self._rules.setdefault(rule_number(rule["handle"], rule["action"]), []).append(term)

    def at(self, number: str, time: float, slack: float = float("inf")) -> PastRule | None:
        """The term that is nearest to that time."""
        terms = self._rules.get(number, ())
        off = [(max(began - time, time - ended, 0), rule) for began, ended, rule in terms]
        return min(
            (each for each in off if each[0] <= slack), key=lambda e: e[0], default=(0, None)
        )[1]

    def explain(self, refusal: Refusal) -> Found:
        rule = self.at(refusal.reference.partition("-")[0], refusal.time)
        if rule and not refusal.handle:
            refusal = refusal._replace(handle=rule["handle"], action=rule["action"])
        return Found(refusal, rule)

    def by_reference(
        self, reference: Reference, kept: Sequence[Refusal], now: float
    ) -> list[Found]:
        """Its request, or those that it may be. If none was recorded, its rule alone."""
        if exact := [each for each in kept if each.reference == str(reference)]:
            return list(map(self.explain, exact))
        # An ordinary log has no reference, and gives the second in which the answer ended.
        near = [str(reference._replace(second=reference.second + n, nonce="")) for n in (0, 1)]
        for start in near:
            if alike := [each for each in kept if each.reference == start]:
                return list(map(self.explain, alike))
        for time in reference.times(0, now + _LAG)[:40]:
            if rule := self.at(reference.rule, time, _LAG):
                unknown = Refusal(
                    time, "", False, rule["site"] or "", "", "", "", str(reference), 0
                )
                return [self.explain(unknown)]
        return []


def refusals_json(found: Sequence[Found]) -> dict[str, object]:
    return {
        "refusals": [
            {
                "time": iso(refusal.time),
                "client": refusal.client or None,
                "site": refusal.site or None,
                "path": refusal.path or None,
                "action": refusal.action or None,
                "rule": refusal.handle or None,
                "reference": refusal.reference.removesuffix("-"),
                "reason": rule["reason"] if rule else None,
                "command": next(iter(_commands(Found(refusal, rule)).values()), None),
            }
            for refusal, rule in found
        ]
    }


def refusals_report(found: Sequence[Found], zone: tzinfo, top: int) -> Document:
    if not found:
        return Document("", [Paragraph(f"No refusal is recorded. {_KEPT}")])
    dates = Dates(zone)
    # One row for each client under each rule, so that a heavy one hides nobody.
    groups: dict[tuple[str, str, str], list[Found]] = {}
    for each in found:
        key = each.refusal.client, each.refusal.handle, each.refusal.action
        groups.setdefault(key, []).append(each)
    shown = list(groups.values())[:top]
    rows = [_row(group[0].refusal, len(group), dates) for group in shown]
    blocks: list[Block] = [Table("", rows, aside="Request", names={"Rule": 24})]
    if more := len(groups) - len(rows):
        narrow = "Narrow it with --client, --site, --since and --until, or see --json."
        blocks.append(Paragraph(f"And {plural(more, 'more client')}. {narrow}"))
    by_rule: dict[tuple[str, str], list[Found]] = {}
    for latest, *_ in shown:
        by_rule.setdefault((latest.refusal.handle, latest.refusal.action), []).append(latest)
    for clients in list(by_rule.values())[:_MOST_RULES]:
        facts = about(clients[0], dates, len(clients) == 1)
        blocks += [Notes(facts.pop("Rule"), ()), Facts(facts)]
    return Document("", [*blocks, Notes("Notes", [_KEPT])])


def _row(latest: Refusal, count: int, dates: Dates) -> dict[str, str]:
    return {
        f"Last at ({dates.zone})": f"{dates.moment(latest.time)}:{int(latest.time) % MINUTE:02}",
        "Client": latest.client or "not recorded",
        "Was": _DONE.get(latest.action, "refused"),
        "Times": f"{count:,}",
        "Rule": latest.handle,
        "Request": f"{latest.site}{latest.path}",
    }


def about(found: Found, dates: Dates, one_client: bool) -> dict[str, str]:
    refusal, rule = found
    if rule is None:
        return {"Rule": refusal.handle or "A rule", "Why": "the history no longer has it"}
    facts = {"Rule": f"{rule['label']}: {past_rule_phrase(rule)}", "Why": rule["reason"]}
    if rule["ended"]:
        return facts | {
            "Ended": f"{dates.moment(moment(rule['ended']))}, so there is nothing to do"
        }
    if rule["origin"] == "config":
        facts["From"] = "your settings, so change it there"
    return facts | _commands(
        found if one_client else Found(refusal._replace(client="ADDRESS"), rule)
    )


def _commands(found: Found) -> dict[str, str]:
    refusal, rule = found
    commands: dict[str, str] = {}
    if rule is None or rule["ended"]:
        return commands
    # To allow a proxy would let in everyone behind it.
    if refusal.own_address and (client_of(refusal.client) or refusal.client == "ADDRESS"):
        commands["Let in"] = f"sudo botguard allow {quote(refusal.client)} --for 1d"
    if rule["origin"] != "config":
        commands["Lift it"] = f"sudo botguard release {quote(rule['handle'])}"
    return commands
