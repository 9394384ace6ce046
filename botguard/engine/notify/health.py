"""Problems with the guard itself."""

from collections.abc import Collection, Sequence

from botguard.engine.notify.incidents import Incident, Notifier
from botguard.engine.notify.text import short_name, unguarded_line
from botguard.engine.rules.live import Leak
from botguard.model.effects import Severity
from botguard.model.events import Applied, Cleared, Trouble
from botguard.model.rules import ACTIONS, Decision
from botguard.model.text import DAY, MINUTE, duration, printable, printable_lines

_SAID_AGAIN = {"proxies": 30 * DAY, "hidden-agents": 7 * DAY}  # and a day, for any other
_INEFFECTIVE = "ineffective:"
_TABLE_SECONDS = 5 * MINUTE  # for a new host to fetch the table of owners


class GuardHealth:
    def __init__(self, notifier: Notifier) -> None:
        self._notifier = notifier
        self._incidents = notifier.incidents

    def tell(self, news: Trouble | Cleared, now: float) -> None:
        if isinstance(news, Cleared):
            if known := self._incidents.open.get(news.key):
                self._notifier.resolve(news.key, f"Resolved: {known.title}", "This is over.", now)
            return
        severity: Severity = "info" if news.journal_only else "warning"
        title, text = printable(news.title), printable_lines(news.text)
        incident = Incident("guard", severity, title, text, now, journal_only=news.journal_only)
        if news.lasting:
            self._notifier.open_or_update(news.key, incident)
        else:
            self._notifier.notify_once(news.key, incident, _SAID_AGAIN.get(news.key, DAY))

    def applied(self, result: Applied, now: float) -> None:
        failed = Trouble("nginx", "Rules could not be applied to nginx", result.error)
        self.tell(failed if result.error else Cleared("nginx"), now)

    def clock_stepped(self, seconds: float, now: float) -> None:
        title = f"The clock jumped {'ahead' if seconds > 0 else 'back'} by {duration(abs(seconds))}"
        text = "Rules keep the time that they had left. Rates may be off for up to an hour."
        self.tell(Trouble("clock", title, text, lasting=False), now)

    def tell_unknown_owners(self, rules: Sequence[Decision], has_table: bool, now: float) -> None:
        if not rules:
            self.tell(Cleared("unknown-owner"), now)
        elif has_table or now > rules[0].created + _TABLE_SECONDS:
            why = "has no addresses for it" if has_table else "is missing"
            text = (
                f"The table of network owners {why}. The daemon fetches that while "
                "verify.enabled is true; or name one in owners.file."
            )
            title = f"The rule on {rules[0].source.key} meets nobody"
            self.tell(Trouble("unknown-owner", title, text), now)

    def tell_leaks(self, leaks: Collection[Leak], unguarded: Sequence[str], now: float) -> None:
        """One incident for them all, so that no client can use up the guard's allowance."""
        for key in [k for k in self._incidents.open if k.startswith(_INEFFECTIVE)]:
            if key != _INEFFECTIVE or not leaks:  # an earlier release had one for each rule
                self.tell(Cleared(key), now)
        if not leaks:
            return
        rule, served = max(leaks, key=lambda leak: leak.served)
        advice = unguarded_line(unguarded) or "Run: sudo botguard doctor"
        text = (
            f"{served:,.0f} pages were served to {rule.source.label()}, which is "
            f"{ACTIONS[rule.action].done}.\n{advice}"
        )
        title = f"The rule on {short_name(rule.source)} is not working"
        self.tell(Trouble(_INEFFECTIVE, title, text), now)
