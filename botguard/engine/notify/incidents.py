"""What the operator is told: once on opening, on worsening and at the end, within allowances."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from botguard.engine.notify.allowances import MONTH, Topic, allowance_for, has_room
from botguard.model.clock import Time
from botguard.model.effects import Alert, Effect, Severity, StopPaging
from botguard.model.sources import Source
from botguard.model.text import DAY, HOUR, plural
from botguard.settings.policy import Alerts

RESOURCES = ("cpu", "network-inbound", "network-outbound")  # the keys of their incidents

_DIGEST_AFTER = HOUR
_WAITS_SECONDS = 75  # for a reload, which may be held back for a minute
_PENDING = "Pending: nginx does not have the latest rules yet. See: sudo botguard status"
_LISTED = 3
_CLOSED_KEPT = 10


@dataclass(slots=True)
class Incident:
    topic: Topic
    severity: Severity
    title: str
    text: str
    opened: Time
    stage: int = 0  # a higher one is worse, and is told again
    journal_only: bool = False
    told: bool = False  # it has reached the channels
    resolved: Time | None = None
    # The sources whose rules it states, so it is true only once nginx has those.
    about: list[Source] = field(default_factory=list)

    @property
    def is_notice(self) -> bool:
        """News of a rule, which asks nothing of the operator."""
        return self.topic in ("crawlers", "calm")

    @property
    def is_listed(self) -> bool:
        """In `status` and the history. Once told it stays so, though its later news is quiet."""
        return self.told or not self.journal_only

    @property
    def is_owed(self) -> bool:
        """The operator should hear of it, however late, and has not."""
        return not (self.told or self.journal_only or self.is_notice)


class _Message(NamedTuple):
    key: str
    incident: Incident
    severity: Severity
    title: str
    text: str
    time: Time


class NginxLag(NamedTuple):
    lacks: Collection[Source]  # whose rules in force it does not have, or has at another rate
    expected: bool  # it has not failed to take them, or to answer
    answer_due: bool  # it is taking some just now
    caveat: str


@dataclass
class Digest:
    """Notices over the day's cap, waiting to go as one."""

    titles: list[str] = field(default_factory=list)  # the first few
    count: int = 0
    due: Time = 0

    def hold(self, titles: list[str], now: float) -> None:
        if not self.count:
            self.due = max(self.due, now + _DIGEST_AFTER)
        self.count += len(titles)
        self.titles = (self.titles + titles)[:_LISTED]

    def is_due(self, now: float) -> bool:
        return self.count > 0 and now >= self.due

    def take(self, now: float, host: str) -> Alert:
        title = f"{host}: {plural(self.count, 'more crawler notice')}"
        lines = [*self.titles, "See: sudo botguard history"]
        self.titles, self.count, self.due = [], 0, now + DAY
        return Alert(now, "info", "digest", title, "\n".join(lines))


@dataclass
class Incidents:
    open: dict[str, Incident] = field(default_factory=dict)
    closed: list[Incident] = field(default_factory=list)  # the latest first
    silenced_until: Time = 0
    sent: dict[str, list[Time]] = field(default_factory=dict)  # lately, by allowance
    digest: Digest = field(default_factory=Digest)
    quiet_until: dict[str, Time] = field(default_factory=dict)  # what has been said once
    unsent: list[_Message] = field(default_factory=list)  # waiting for nginx to have their rules


class Notifier:
    def __init__(self, caps: Alerts, incidents: Incidents) -> None:
        self.incidents = incidents
        self._caps = caps
        self._stops: list[Effect] = []

    @property
    def host_is_short(self) -> bool:
        """As far as the operator is concerned, so a dip does not count."""
        incidents = map(self.incidents.open.get, RESOURCES)
        return any(incident and not incident.journal_only for incident in incidents)

    def may_yet_tell(self, key: str) -> bool:
        """Whether an open incident's words may still go out: after a reload, a silence or a cap."""
        incident, waiting = self.incidents.open[key], (m.key for m in self.incidents.unsent)
        return incident.is_owed or bool(self.incidents.silenced_until) or key in waiting

    def open_or_update(self, key: str, incident: Incident) -> None:
        old, now = self.incidents.open.get(key), incident.opened
        news = old is None or incident.stage > old.stage
        if old is not None:
            incident.opened, incident.told = old.opened, old.told
            if old.severity == "critical" != incident.severity:
                self._stops.append(StopPaging(key))
            elif old.severity == incident.severity:
                incident.stage = max(incident.stage, old.stage)
        self.incidents.open[key] = incident
        # What still waits for nginx would be out of date by the time it was sent.
        unsent = self.incidents.unsent
        stale = [m for m in unsent if m.key == key and _is_open(m)]
        place = unsent.index(stale[0]) if stale else len(unsent)
        for message in stale:
            unsent.remove(message)
            if not message.incident.journal_only:
                incident.topic, incident.journal_only = message.incident.topic, False
        if news or stale:
            self._say(key, incident, stale[0].time if stale else now)
            unsent.insert(place, unsent.pop())

    def notify_once(self, key: str, incident: Incident, quiet_for: float = 0) -> None:
        """Tell of something with no end to follow, and not again for `quiet_for` seconds."""
        if not quiet_for or self.is_first(key, incident.opened, quiet_for):
            self._say(key, incident, incident.opened)

    def _say(self, key: str, incident: Incident, now: float) -> None:
        message = _Message(key, incident, incident.severity, incident.title, incident.text, now)
        self.incidents.unsent.append(message)

    def is_first(self, key: str, now: float, quiet_for: float = DAY / 2) -> bool:
        """Whether this has not been said lately. From now on, it has."""
        quiet = self.incidents.quiet_until
        if quiet.get(key, 0) > now:
            return False
        self.incidents.quiet_until = {k: until for k, until in quiet.items() if until > now}
        self.incidents.quiet_until[key] = now + quiet_for
        return True

    def resolve(self, key: str, title: str, text: str, now: float) -> None:
        incident = self.incidents.open.pop(key, None)
        if incident is None:
            return
        # An opening that still waits for nginx states a rule that never applied.
        unsent = self.incidents.unsent
        unsent[:] = [m for m in unsent if not (m.key == key and m.incident.about and _is_open(m))]
        incident.resolved = now
        if incident.is_listed:
            self.incidents.closed = [incident, *self.incidents.closed[: _CLOSED_KEPT - 1]]
        if incident.severity == "critical":
            self._stops.append(StopPaging(key))
        self.incidents.unsent.append(_Message(key, incident, "info", title, text, now))

    def silence(self, until: float) -> None:
        self.incidents.silenced_until = until
        self._stops += [
            StopPaging(k) for k, i in self.incidents.open.items() if i.severity == "critical"
        ]

    def end_silence(self, now: float) -> None:
        self.incidents.silenced_until = self.incidents.silenced_until and now

    def overdue(self, now: float) -> list[str]:
        """What is still wrong, and was held back by a silence that is over or by its allowance."""
        incidents = self.incidents
        if incidents.silenced_until:
            over = now >= incidents.silenced_until
            still = incidents.open.items() if over else ()
            return [key for key, each in still if each.is_owed or each.severity == "critical"]
        for key, each in () if incidents.unsent else incidents.open.items():
            if each.is_owed:
                allowance = allowance_for(key, each.topic, each.severity, self._caps)
                if has_room(allowance, incidents.sent.get(allowance.name, []), now):
                    return [key]  # the next may draw on the same allowance
        return []

    def catch_up(self, now: float) -> None:
        """Tell what is overdue. Its words must have been brought up to date."""
        waiting = {message.key for message in self.incidents.unsent}
        for key in self.overdue(now):
            if key not in waiting:
                self._say(key, self.incidents.open[key], now)
        if now >= self.incidents.silenced_until:
            self.incidents.silenced_until = 0

    def is_due(self, now: float) -> bool:
        if self.incidents.unsent or self._stops:
            return True
        return not self.incidents.silenced_until and self.incidents.digest.is_due(now)

    def flush(self, now: float, host: str, nginx: NginxLag) -> list[Effect]:
        """The effects that are due. `host` opens each title."""
        digest_due = self.incidents.digest.is_due(now) and not self.incidents.silenced_until
        effects, self._stops = self._stops, []
        pending = [_qualified(message, nginx) for message in self._take_ready(now, nginx)]
        notices = [m for m in pending if m.incident.is_notice and self._is_news(m)]
        groups = [[m] for m in pending if m not in notices] + ([notices] if notices else [])
        effects += [self._send(group, now, host) for group in groups]
        # The channels got only their titles.
        effects += [
            Alert(now, m.severity, m.key, f"{host}: {m.title}", m.text, journal_only=True)
            for m in notices[1:]
        ]
        if digest_due:
            effects.append(self.incidents.digest.take(now, host))
        return effects

    def _take_ready(self, now: float, nginx: NginxLag) -> list[_Message]:
        """All but those that wait for nginx, and what follows them under the same key."""
        unsent, self.incidents.unsent = self.incidents.unsent, []
        ready, waiting = [], set[str]()
        for message in unsent:
            patient = nginx.answer_due or 0 <= now - message.time < _WAITS_SECONDS
            if message.key in waiting or (nginx.expected and patient and _lags(message, nginx)):
                waiting.add(message.key)
                self.incidents.unsent.append(message)
            else:
                ready.append(message)
        return ready

    @staticmethod
    def _is_news(message: _Message) -> bool:
        """A rule ends unannounced, and so does an incident that never reached the channels."""
        incident = message.incident
        if _is_open(message):
            return not incident.journal_only
        return incident.told and not incident.is_notice

    def _send(self, group: list[_Message], now: float, host: str) -> Alert:
        key, incident, severity, title, text, _ = group[0]
        if len(group) > 1:
            title = f"{title}, and {plural(len(group) - 1, 'more change')}"
            others = [message.title for message in group[1 : 1 + _LISTED]]
            text += f"\nAlso: {'; '.join(others)}. See: sudo botguard status"
        deliver = self._is_news(group[0]) and not self.incidents.silenced_until
        # The end of an incident is always told: only its opening draws on the allowance.
        if deliver and _is_open(group[0]):
            deliver = self._spend(group[0], now)
            if not deliver and incident.topic == "crawlers":
                self.incidents.digest.hold([message.title for message in group], now)
        for message in group:
            message.incident.told |= deliver
            if _is_open(message) and (current := self.incidents.open.get(message.key)):
                current.told |= deliver
        return Alert(now, severity, key, f"{host}: {title}", text, journal_only=not deliver)

    def _spend(self, message: _Message, now: float) -> bool:
        incident, sent = message.incident, self.incidents.sent
        allowance = allowance_for(message.key, incident.topic, message.severity, self._caps)
        if incident.told:  # it has got worse, which is not flapping
            allowance = allowance._replace(damped=False)
        times = [time for time in sent.get(allowance.name, ()) if time > now - allowance.seconds]
        if not has_room(allowance, times, now):
            return False
        self.incidents.sent = {name: t for name, t in sent.items() if t and t[-1] > now - MONTH}
        self.incidents.sent[allowance.name] = [*times, now]
        return True


def _is_open(message: _Message) -> bool:
    """It tells of a beginning or a worsening, and not of an end."""
    return message.incident.resolved is None


def _lags(message: _Message, nginx: NginxLag) -> bool:
    return _is_open(message) and any(source in nginx.lacks for source in message.incident.about)


def _qualified(message: _Message, nginx: NginxLag) -> _Message:
    if not (message.incident.about and _is_open(message)):
        return message
    title, lines = message.title, [message.text, nginx.caveat]
    if _lags(message, nginx):
        if message.incident.is_notice:
            title += " (pending)"
        lines.insert(1, _PENDING)
    return message._replace(title=title, text="\n".join(filter(None, lines)))
