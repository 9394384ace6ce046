"""What the operator is told: once on opening, on worsening and at the end, within daily caps."""

from collections import deque
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple

from botguard.model.effects import Alert, Effect, Severity, StopPaging
from botguard.model.text import DAY, HOUR, plural
from botguard.settings.policy import Alerts

# Each has its own allowance, so no number of crawler notices can silence a credit alert.
Topic = Literal["host", "guard", "crawlers"]

_DIGEST_AFTER = HOUR
_LISTED = 5


@dataclass(slots=True)
class Incident:
    topic: Topic
    severity: Severity
    title: str
    text: str
    opened: float
    stage: int = 0  # a higher one is worse, and is told again
    journal_only: bool = False
    told: bool = False  # it has reached the channels
    resolved: float | None = None


class _Message(NamedTuple):
    key: str
    incident: Incident
    severity: Severity
    title: str
    text: str


class Incidents:
    def __init__(self, caps: Alerts) -> None:
        self.open: dict[str, Incident] = {}
        self.closed: deque[Incident] = deque(maxlen=10)
        self.silenced_until = 0.0
        self.version = 0
        self._caps = caps
        self._pending: list[_Message] = []
        self._stops: list[Effect] = []
        self._sent: dict[str, list[float]] = {}
        self._overflow: list[str] = []
        self._overflowed = 0
        self._digest_at = 0.0

    def report(self, key: str, incident: Incident) -> bool:
        """Open an incident or bring it up to date. Returns whether that is news."""
        old = self.open.get(key)
        news = old is None or incident.stage > old.stage
        if old is not None:
            incident.opened, incident.told = old.opened, old.told
            if old.severity == "critical" != incident.severity:
                self._stops.append(StopPaging(key))
            elif old.severity == incident.severity:
                incident.stage = max(incident.stage, old.stage)
        if incident != old:
            self.open[key] = incident
            self.version += 1
        if news:
            self.mention(key, incident)
        return news

    def mention(self, key: str, incident: Incident) -> None:
        """Tell of something once, with no end to follow."""
        self._pending.append(
            _Message(key, incident, incident.severity, incident.title, incident.text)
        )

    def resolve(self, key: str, title: str, text: str, now: float) -> None:
        incident = self.open.pop(key, None)
        if incident is None:
            return
        incident.resolved = now
        self.closed.appendleft(incident)
        if incident.severity == "critical":
            self._stops.append(StopPaging(key))
        self._pending.append(_Message(key, incident, "info", title, text))

    def silence(self, until: float) -> None:
        self.silenced_until = until
        self._stops += [StopPaging(k) for k, i in self.open.items() if i.severity == "critical"]
        self.version += 1

    def due(self, now: float) -> bool:
        if self._pending or self._stops:
            return True
        if self.silenced_until:
            return now >= self.silenced_until
        return bool(self._overflowed) and now >= self._digest_at

    def take(self, now: float, host: str) -> list[Effect]:
        """The effects that are due. `host` opens each title."""
        if self.silenced_until and now >= self.silenced_until:
            self.silenced_until = 0
            for key, incident in self.open.items():
                if incident.topic != "crawlers" and (
                    not incident.told or incident.severity == "critical"
                ):
                    self.mention(key, incident)
        digest_due = self._overflowed and now >= self._digest_at and not self.silenced_until
        self.version += 1
        effects, self._stops = self._stops, []
        pending, self._pending = self._pending, []
        notices = [m for m in pending if m.incident.topic == "crawlers" and self._is_news(m)]
        groups = [[m] for m in pending if m not in notices] + [notices] * bool(notices)
        effects += [self._send(group, now, host) for group in groups]
        if digest_due:
            effects.append(self._digest(now, host))
        return effects

    @staticmethod
    def _is_news(message: _Message) -> bool:
        """The end of what nobody heard of is no news."""
        incident = message.incident
        return not incident.journal_only and (incident.resolved is None or incident.told)

    def _send(self, group: list[_Message], now: float, host: str) -> Alert:
        key, incident, severity, title, text = group[0]
        if len(group) > 1:
            title = f"{title}, and {plural(len(group) - 1, 'more change')}"
            text = "\n".join((text, *_listed([m.title for m in group[1:]], len(group) - 1)))
        deliver = self._is_news(group[0]) and not self.silenced_until
        # The end of a host's incident is always told, having been paid for by its opening.
        if deliver and (incident.resolved is None or incident.topic == "crawlers"):
            deliver = self._spend(incident.topic, severity, now)
            if not deliver and incident.topic == "crawlers":
                self._hold_for_digest([m.title for m in group if m.incident.resolved is None], now)
        for message in group:
            message.incident.told |= deliver
            if current := self.open.get(message.key):
                current.told |= deliver
        return Alert(now, severity, key, f"{host}: {title}", text, journal_only=not deliver)

    def _spend(self, topic: Topic, severity: Severity, now: float) -> bool:
        # Nor can warnings use up the allowance of a page.
        allowance = "page" if severity == "critical" else topic
        cap = self._caps.crawlers_per_day if topic == "crawlers" else self._caps.host_per_day
        sent = self._sent[allowance] = [t for t in self._sent.get(allowance, ()) if t > now - DAY]
        if len(sent) >= cap:
            return False
        sent.append(now)
        return True

    def _hold_for_digest(self, titles: list[str], now: float) -> None:
        if not self._overflowed:
            self._digest_at = max(self._digest_at, now + _DIGEST_AFTER)
        self._overflowed += len(titles)
        self._overflow = (self._overflow + titles)[:_LISTED]

    def _digest(self, now: float, host: str) -> Alert:
        title = f"{host}: {plural(self._overflowed, 'more crawler notice')}"
        text = "\n".join((*_listed(self._overflow, self._overflowed), "See: botguard status"))
        self._overflow, self._overflowed, self._digest_at = [], 0, now + DAY
        return Alert(now, "info", "digest", title, text)

    def dump(self) -> dict[str, Any]:
        return {
            "open": {key: asdict(incident) for key, incident in self.open.items()},
            "closed": [asdict(incident) for incident in self.closed],
            "silenced_until": self.silenced_until,
            "sent": self._sent,
            "digest": (self._overflow, self._overflowed, self._digest_at),
        }

    def load(self, record: dict[str, Any]) -> None:
        self.open = {key: Incident(**fields) for key, fields in record["open"].items()}
        self.closed.extend(Incident(**fields) for fields in record["closed"])
        self.silenced_until, self._sent = record["silenced_until"], record["sent"]
        self._overflow, self._overflowed, self._digest_at = record["digest"]


def _listed(titles: list[str], count: int) -> list[str]:
    more = [f"and {count - _LISTED:,} more"] * (count > _LISTED)
    return titles[:_LISTED] + more
