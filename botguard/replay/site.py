"""The closed loop: visitors meet nginx and the backend, and what they get decides what they do."""

from collections import Counter, deque
from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from math import inf
from operator import attrgetter
from random import Random
from typing import Any, Literal

from botguard.logs.merge import Entry
from botguard.model.replay import Visits
from botguard.model.requests import BACKEND, HAS_PASS, OWN_LOG, RULED, Request
from botguard.model.rules import PASS_URL, TURN_URL, Rule
from botguard.replay.backend import Backend, Cost
from botguard.replay.nginx import SimulatedNginx, Stop
from botguard.replay.visitors import Asked, Standing, Visit

# How a request met a rule: it was turned away, or got in at once, or got in after a wait.
Met = Stop | Literal["passed", "waited"]
_UPSTREAM_TIMEOUT = 60
_FAILURES = (499, 502, 504)
_SLOW = 3  # seconds, past which a page has delayed its visitor
_NOTICED = 1  # seconds: a log with no times shows no shorter wait
_RETRY_SECONDS = (2, 4)
_TURN_SECONDS = 1000  # a turn lasts until the end of the next such period


class Site:
    """With no `nginx` it is the site without botguard. With no `backend` no page ever waits."""

    def __init__(self, nginx: SimulatedNginx | None, backend: Backend | None) -> None:
        self.coming: deque[Asked] = deque()
        self.log: list[Request] = []
        self.failed_pages = 0
        self.busy_until = 0.0  # with a backlog, or with people who wait
        self.on_rule: Callable[[Rule, Met, Entry], None] = lambda *_: None
        self.on_page: Callable[[Visit, Entry, float], None] | None = None  # served, in so long
        self._nginx, self._backend = nginx, backend
        self._side = "guarded" if nginx else "unguarded"
        self._standing_of: Callable[[Visit], Standing | None] = attrgetter(self._side)
        self._fates = Counter[tuple[str, str]]()  # by label
        self._until = 0.0
        self._later: list[tuple[float, int, Callable[..., None], tuple[Any, ...]]] = []
        self._order, self._random = count(), Random(1)

    @property
    def is_done(self) -> bool:
        return not (self.coming or self._later)

    def visits(self, label: str, total: int) -> Visits:
        delayed, refused = self._fates[label, "delayed"], self._fates[label, "refused"]
        return Visits(total - delayed - refused, delayed, refused)

    def run(self, until: float) -> float:
        """Up to that time, or to the end of a second in which it is busy. Returns which."""
        coming, later, self._until = self.coming, self._later, until
        while True:
            time = coming[0][0] if coming else inf
            if later and later[0][0] <= time and later[0][0] < self._until:
                _, _, action, arguments = heappop(later)
                action(*arguments)
            elif time < self._until:
                self._ask(coming.popleft())
            else:
                return self._until

    def _at(self, time: float, action: Callable[..., None], *arguments: object) -> None:
        heappush(self._later, (time, next(self._order), action, arguments))

    def _be_busy(self, now: float, until: float) -> None:
        self.busy_until = max(self.busy_until, until)
        if self._nginx:
            self._until = min(self._until, now // 1 + 1)

    def _ask(self, asked: Asked, waited: float = 0) -> None:
        now, entry, visit, cost = asked
        request, standing, nginx = entry[1], self._standing_of(visit), self._nginx
        if standing:
            if self._puts_off(asked, standing):
                return
            marks = request.marks | HAS_PASS if standing.has_pass else request.marks & ~HAS_PASS
            request = request._replace(time=now, marks=marks)
        if nginx and nginx.matcher:
            has_turn = standing is not None and standing.turn_ends > now
            if stop := nginx.stops(request, visit, has_turn):
                self._meet(asked, request, *stop)
                return
        if standing and not request.marks & OWN_LOG:  # no other log shows a pass
            request = request._replace(marks=entry[1].marks)
        if cost and self._backend:
            if cost.queued:
                request = self._after_real_wait(visit, request, cost)
            self._serve(asked, request, self._backend.take(now, cost), waited)
        elif nginx:
            self.log.append(request)

    def _puts_off(self, asked: Asked, standing: Standing) -> bool:
        now, entry, visit, cost = asked
        if standing.held is not None:
            standing.held.append(asked)
        elif (due := entry[0] + standing.delay) > now + 0.001:
            self._at(due, self._ask, (due, entry, visit, cost))
        else:
            return standing.gone
        return True

    def _after_real_wait(self, visit: Visit, request: Request, cost: Cost) -> Request:
        """What the log says of a backlog stands, until botguard's rules change the load."""
        failed = request.status in _FAILURES
        if self._nginx and self._nginx.meets_overload:
            return request._replace(seconds=cost.seconds, status=200 if failed else request.status)
        self.failed_pages += failed
        if failed or (request.seconds or 0) > _SLOW:
            self._befall(visit, "refused" if failed else "delayed")
        return request

    def _serve(self, asked: Asked, request: Request, took: float | None, waited: float) -> None:
        now, entry, visit, _ = asked
        if took is None or took > visit.patience or took > _UPSTREAM_TIMEOUT:
            most = min(visit.patience, _UPSTREAM_TIMEOUT)
            self.failed_pages += request.status not in _FAILURES
            status = 502 if took is None else 499 if most < _UPSTREAM_TIMEOUT else 504
            took, request = most if took else 0, request._replace(status=status, size=0)
            self._befall(visit, "refused").gone = visit.gives_up
        else:
            if took > _SLOW:
                self._befall(visit, "delayed")
            if self.on_page:
                self.on_page(visit, entry, waited + took)
        if not self._nginx:
            return
        if took > _NOTICED:
            self._be_busy(now, now + took)
        logged = request.seconds
        if took <= (_NOTICED if logged is None else logged):
            self.log.append(request)
        else:
            end = now + took - (logged or 0)
            line = request._replace(time=end, seconds=None if logged is None else took)
            self._at(end, self.log.append, line)

    def _meet(self, asked: Asked, request: Request, rule: Rule, stop: Stop) -> None:
        now, entry, visit, _ = asked
        self._answer(request, 403 if stop == "block" else 429)
        if not (visit.passes and stop in ("challenge", "queue")):
            self._befall(visit, "refused")
            self.on_rule(rule, stop, entry)
        elif stop == "queue":
            self._befall(visit, "served").held = []
            self._knock(now, asked, rule)
        else:
            self._befall(visit, "served").has_pass = True
            self._answer(request._replace(method="POST", target=PASS_URL), 303)
            self.on_rule(rule, "passed", entry)
            self._ask(asked)

    def _knock(self, now: float, asked: Asked, rule: Rule) -> None:
        """The waiting page asks for a turn."""
        since, entry, visit, cost = asked
        post = entry[1]._replace(time=now, method="POST", target=TURN_URL)
        is_in = self._nginx is not None and self._nginx.gives_turn(now, post.host, since)
        self._answer(post, 303 if is_in else 429)
        again = now + self._random.uniform(*_RETRY_SECONDS)
        if not is_in and again <= since + visit.patience:
            self._be_busy(now, again + 1)
            self._at(again, self._knock, again, asked, rule)
            return
        standing = self._befall(visit, "delayed" if now > since else "served")
        held, standing.held = standing.held or [], None
        if is_in:
            standing.has_pass, standing.delay = True, standing.delay + now - since
            standing.turn_ends = (now // _TURN_SECONDS + 2) * _TURN_SECONDS
            self.on_rule(rule, "waited" if now > since else "passed", entry)
            self._ask((now, entry, visit, cost), now - since)
        else:
            self._befall(visit, "refused").gone = visit.gives_up
            self.on_rule(rule, "queue", entry)
        for each in held:
            self._ask((now, *each[1:]))

    def _answer(self, request: Request, status: int) -> None:
        """The line of a request that nginx answers alone."""
        marks = request.marks & ~BACKEND | (RULED if status >= 400 else 0)
        if not marks & OWN_LOG:
            marks &= ~HAS_PASS
        line = (*request[:4], status, 20, *request[6:11], None, marks)
        self.log.append(tuple.__new__(Request, line))  # quicker than its own constructor

    def _befall(self, visit: Visit, fate: str) -> Standing:
        """A visit's fate is the worst that befell any of its requests."""
        if (standing := self._standing_of(visit)) is None:
            setattr(visit, self._side, standing := Standing())
        if fate != "served" and standing.fate not in (fate, "refused"):
            self._fates[visit.label, standing.fate] -= 1
            self._fates[visit.label, fate] += 1
            standing.fate = fate
        return standing
