"""Recent requests, kept so that a flood can be found in them.

Counting every network, agent and path pattern would cost time on each line and unbounded memory.
A sample costs neither, and is studied only under pressure.
"""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from botguard.engine.observe.accounts import Account
from botguard.engine.observe.clients import Client
from botguard.model.bots import Bot
from botguard.model.patterns import MAX_AGENT_BYTES, MAX_PATH, MAX_QUERY
from botguard.model.requests import Request
from botguard.model.text import MINUTE

SPAN = 30 * MINUTE


class Row(NamedTuple):
    request: Request  # cut short, and with the client's own address
    client: Client
    bot: Bot | None
    named: Account | None  # the crawler or the flood that it was charged to
    page: bool  # it costs CPU, or would if it were served
    asset: bool  # by its URL, which is all that a rule can go by
    seconds: float  # of server time
    weight: float  # how many requests it stands for


class Stream:
    """One row for each `stride` pages, or bytes. The caller counts down, and calls `take` at 0."""

    def __init__(self, rows_per_minute: int, least_stride: int) -> None:
        self.countdown = self._stride = self._least_stride = least_stride
        self._rows_per_minute = rows_per_minute
        self._rows: deque[Row] = deque(maxlen=5 * rows_per_minute)
        self._minute = 0.0
        self._offered = self.taken = 0

    def weigh(self, time: float, amount: int) -> float:
        """The weight of the request that ended the countdown, which then starts again."""
        strides, over = divmod(-self.countdown, self._stride)
        counted = (1 + strides) * self._stride
        left = 1 - over / self._stride

        # Thin a heavy stream, so that the sample still spans minutes. An odd stride
        # does not fall into step with two sources that alternate.
        self._offered += counted
        if time >= self._minute + MINUTE:
            self._stride = max(self._least_stride, self._offered // self._rows_per_minute | 1)
            self._minute, self._offered = time, 0
        elif self._offered > 2 * self._rows_per_minute * self._stride:
            self._stride = 2 * self._stride + 1
        self.countdown = round(left * self._stride) or 1
        return counted / amount

    def take(self, row: Row) -> None:
        rows = self._rows
        rows.append(row)
        self.taken += 1
        while rows[0].request.time < row.request.time - SPAN:
            rows.popleft()

    def since(self, time: float) -> list[Row]:
        """The newest first."""
        # Two logs are read in turn, so lines can be a little out of order.
        rows = []
        for row in reversed(self._rows):
            if (then := row.request.time) >= time:
                rows.append(row)
            elif then < time - MINUTE:
                break
        return rows

    def latest(self, count: int) -> Iterator[Row]:
        return islice(reversed(self._rows), count)

    @property
    def complete_since(self) -> float:
        rows = self._rows
        return rows[0].request.time if len(rows) == rows.maxlen else 0


class Sample:
    def __init__(self) -> None:
        self.pages = Stream(300, 1)
        self.bytes = Stream(80, 500_001)


def cut_short(request: Request, address: str) -> Request:
    """Bounded, yet met by the same rules as the whole request."""
    time, _, method, target, status, size, referer, agent, user, host, _, took, marks = request
    if len(target) > MAX_PATH:
        path, mark, query = target.partition("?")
        target = path[: MAX_PATH + 1] + mark + query[: MAX_QUERY + 1]
    agent = agent[: MAX_AGENT_BYTES + 1]
    method, referer, user, host = method[:10], referer[:60], user[:1], host[:253]
    return tuple.__new__(
        Request,
        (time, address, method, target, status, size, referer, agent, user, host, "", took, marks),
    )
