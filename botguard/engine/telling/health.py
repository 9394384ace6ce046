"""Whether the guard itself is working: its logs parse, and its rules bite."""

from collections.abc import Iterable, Sequence
from typing import Any

from botguard.engine.telling.incidents import Incident, Incidents
from botguard.engine.telling.naming import done, handle, name_of, short_name
from botguard.engine.traffic.account import Usage
from botguard.engine.traffic.ledger import Ledger
from botguard.model.effects import Severity
from botguard.model.events import Applied, Lines, Trouble
from botguard.model.requests import Request
from botguard.model.rules import Rule, burst_for
from botguard.model.text import DAY, MINUTE, duration, iso, printable, printable_lines

_FUTURE = 5 * MINUTE
_LATEST_LINES, _FEWEST_LINES = 200, 10
_SAID_AGAIN = {"fronts": 30 * DAY}  # and a day, for any other thing that does not last
_INEFFECTIVE = "ineffective:"


class Health:
    def __init__(self, incidents: Incidents) -> None:
        self.lines = 0
        self.unparsed = 0
        self._incidents = incidents
        self._parsing: dict[str, tuple[float, float]] = {}  # each log's latest lines, and bad ones
        self._said: dict[str, float] = {}

    def trouble(self, trouble: Trouble, now: float) -> None:
        title = printable(trouble.title)
        text = printable_lines(trouble.text)
        severity: Severity = "info" if trouble.journal_only else "warning"
        incident = Incident("guard", severity, title, text, now, 0, trouble.journal_only)
        if trouble.lasting:
            self._incidents.report(trouble.key, incident)
        elif self._said.get(trouble.key, 0) <= now:
            self._said = {key: until for key, until in self._said.items() if until > now}
            self._said[trouble.key] = now + _SAID_AGAIN.get(trouble.key, DAY)
            self._incidents.mention(trouble.key, incident)

    def cleared(self, key: str, now: float) -> None:
        if known := self._incidents.open.get(key):
            self._incidents.resolve(key, f"Resolved: {known.title}", "This is over.", now)

    def applied(self, result: Applied, now: float) -> None:
        if result.error:
            self.trouble(Trouble("nginx", "Rules could not be applied to nginx", result.error), now)
        else:
            self.cleared("nginx", now)

    def clock_stepped(self, seconds: float, now: float) -> None:
        title = f"The clock jumped {'ahead' if seconds > 0 else 'back'} by {duration(abs(seconds))}"
        text = "Rules keep the time that they had left. Rates may be off for up to an hour."
        self.trouble(Trouble("clock", title, text, lasting=False), now)

    def read(self, lines: Lines, now: float) -> Sequence[Request]:
        """Count the lines. Returns their requests, none of them dated in the future."""
        count = len(lines.requests) + lines.unparsed
        self.lines += count
        self.unparsed += lines.unparsed
        self._watch_parsing(lines, count, now)
        if not lines.requests or (latest := max(lines.requests).time) <= now + _FUTURE:
            return lines.requests
        text = (
            f"{lines.path} has a line dated {iso(min(latest, 2e11))}. Such lines are counted as if "
            "written now. Check the clock of the host that writes it."
        )
        self.trouble(Trouble("future", "A log line is dated in the future", text, False), now)
        return [r if r.time <= now + _FUTURE else r._replace(time=now) for r in lines.requests]

    def _watch_parsing(self, lines: Lines, count: int, now: float) -> None:
        key = f"format:{lines.path}"
        seen, bad = self._parsing.pop(lines.path, (0, 0))
        kept = min(1, max(0, _LATEST_LINES - count) / (seen or 1))
        seen, bad = self._parsing[lines.path] = (kept * seen + count, kept * bad + lines.unparsed)
        if len(self._parsing) > 1000:
            del self._parsing[next(iter(self._parsing))]
        if seen < _FEWEST_LINES:
            return
        if bad > seen / 2 and lines.unparsed and key not in self._incidents.open:
            text = (
                "botguard cannot see this traffic. One of the lines:\n"
                f"{printable(lines.example, 300)}\n"
                "Set format under [logs] to this log's log_format string from nginx's config."
            )
            self.trouble(Trouble(key, f"Most lines of {lines.path} do not parse", text), now)
        elif bad < seen / 10:
            self.cleared(key, now)

    def check_rules(self, live: Iterable[Rule], ledger: Ledger, now: float) -> None:
        """`live` rules have been in nginx for over ten minutes."""
        failing = set()
        for rule in live:
            account = ledger.accounts.get(rule.source)
            usage = account.usage(int(now // MINUTE), 10) if account else Usage()
            key = _INEFFECTIVE + handle(rule.source)
            # Once told, it stays open until requests are seen to be refused.
            if key in self._incidents.open and usage.refused_requests < 0.25 * usage.pages + 1:
                failing.add(key)
            elif _lets_through(rule, usage):
                failing.add(key)
                cause = "Run: botguard doctor"
                if rule.action == "challenge":
                    cause = f"A crawler that runs JavaScript passes the challenge. {cause}"
                text = (
                    f"In ten minutes {usage.served:,.0f} pages were served to "
                    f"{name_of(rule.source)}, which is {done(rule)}. {cause}"
                )
                title = f"The rule on {short_name(rule.source)} is not working"
                self.trouble(Trouble(key, title, text), now)
        for key in [k for k in self._incidents.open if k.startswith(_INEFFECTIVE)]:
            if key not in failing:
                self.cleared(key, now)

    def dump(self) -> list[Any]:
        return [self.lines, self.unparsed, self._said]

    def load(self, record: list[Any]) -> None:
        self.lines, self.unparsed, self._said = record


def _lets_through(rule: Rule, usage: Usage) -> bool:
    # Twice the rate, since a crawler's impostors have a bucket of their own.
    allowed = 2 * (10 * rule.per_minute + burst_for(rule.per_minute))
    expected = allowed if rule.action == "throttle" else 0
    return usage.served > expected + 50 and usage.refused_pages < usage.served / 3
