"""Noticing that the log shows a proxy or a CDN in place of clients, and saying what to do."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from botguard.engine.observe.addresses import Addresses
from botguard.engine.observe.clients import Client
from botguard.engine.observe.sample import SPAN, Row, Stream
from botguard.model.addresses import LOOPBACK, NetworkSet, number_of
from botguard.model.bots import Bot
from botguard.model.cdns import FORWARD_AGENTS, HIDDEN_AGENT, real_ip_command, real_ip_lines
from botguard.model.events import Trouble
from botguard.model.requests import Request

_LOOPBACK = NetworkSet(LOOPBACK)
_MAX_TALLIED = 1000
_ENOUGH_LINES = 50
_ENOUGH_PAGES, _ENOUGH_CLIENTS = 10, 5
_MUCH = 0.3
_LOOKS = 3


class Hiding(NamedTuple):
    """Proxies stand in place of clients in much of a log."""

    share: float  # of its lines
    cdn: str | None  # that the busiest belongs to
    busiest: list[str]  # as set_real_ip_from names them

    @property
    def name(self) -> str:
        return self.cdn or "a proxy"

    def remedy(self) -> list[str]:
        if self.cdn:
            return ["To have nginx see them, run:", real_ip_command(self.cdn)]
        return ["Add this to nginx's http block:", *real_ip_lines(self.busiest)]


def hidden_agents(rows: Sequence[Row]) -> float:
    """The share that has CloudFront's user agent, or 0 if it is small or one client's pretence."""
    hidden = [row for row in rows if row.request.agent == HIDDEN_AGENT]
    clients = {row.client for row in hidden}
    if len(clients) < _ENOUGH_CLIENTS and all(c.address_class != "proxy" for c in clients):
        return 0
    share = sum(row.weight for row in hidden) / sum(row.weight for row in rows)
    return share if share >= _MUCH else 0


class ProxyTally:
    def __init__(self, addresses: Addresses) -> None:
        self._addresses = addresses
        self.all_lines = 0
        self._lines: Counter[str] = Counter()
        self._found_at: list[float] = []  # the first few looks of a run, and its latest

    def tally(self, client: Client, request: Request) -> None:
        has_room = len(self._lines) < _MAX_TALLIED or client.key in self._lines
        if has_room and request.status < 400:  # a scan finds next to nothing
            self._lines[client.key] += 1

    def examine(self, client: Client, request: Request, bot: Bot | None) -> None:
        """A local address is a proxy if it forwards, or sends several user agents."""
        if bot is not None and bot.category in ("tool", "monitor"):
            return
        forwards = bool(request.forwarded) and not request.forwarded.endswith(request.address)
        forwards |= request.agent == HIDDEN_AGENT
        # Operators try out user agents from the host itself, so loopback needs more of them.
        if forwards or client.shows(request.agent) >= (8 if request.address in _LOOPBACK else 3):
            client.address_class = "proxy"
            self._addresses.add_proxy(client.key)

    def hiding(self) -> Hiding | None:
        share = min(1, self._lines.total() / max(self.all_lines, 1))
        if share < _MUCH:
            return None
        keys = (key for key, _ in self._lines.most_common(4))
        busiest = ["unix:" if number_of(k.partition("/")[0]) is None else k for k in keys]
        cdn = None if busiest[0] == "unix:" else self._addresses.cdn_of(busiest[0])
        return Hiding(share, cdn, list(dict.fromkeys(busiest)))

    def advice(self, pages: Stream, now: float, hourly: bool) -> Iterator[Trouble]:
        return filter(None, (self._on_agents(pages, now), self._on_addresses(now, hourly)))

    def _on_agents(self, pages: Stream, now: float) -> Trouble | None:
        if all(row.request.agent != HIDDEN_AGENT for row in pages.latest(_ENOUGH_LINES)):
            return None
        rows = pages.since(now - SPAN)
        enough = sum(row.request.agent == HIDDEN_AGENT for row in rows) >= _ENOUGH_PAGES
        if not enough or not (share := hidden_agents(rows)):
            return None
        self._addresses.agents_hidden_at = now
        text = (
            f'{share:.0%} of pages have "{HIDDEN_AGENT}" as their user agent, so crawlers cannot '
            f"be told from people, and are not limited by name.\n{FORWARD_AGENTS}"
        )
        return Trouble("hidden-agents", "CloudFront hides who is asking", text, lasting=False)

    def _on_addresses(self, now: float, hourly: bool) -> Trouble | None:
        """What to add to nginx, if proxies hid the client in much of the log since last asked."""
        if self.all_lines < 4 * _ENOUGH_LINES and not hourly:
            return None
        found = self.hiding() if self._lines.total() >= _ENOUGH_LINES else None
        self.all_lines, self._lines = 0, Counter()
        # A scan can be relayed through a CDN that the site does not use, but not for long.
        self._found_at = [*self._found_at[:_LOOKS], now] if found else []
        lasts = len(self._found_at) >= _LOOKS and now >= self._found_at[0] + SPAN
        if not found or (found.cdn and not lasts):
            return None
        text = f"{found.share:.0%} of lines come from {found.name}, so no rule can name a client."
        title = f"The log shows {found.name} in place of clients"
        return Trouble("proxies", title, "\n".join((text, *found.remedy())), lasting=False)
