"""What this site's real visitors look like, judged from its own log."""

import re
from collections import OrderedDict
from typing import Any

from botguard.engine.traffic.clients import Client
from botguard.model.rules import MAX_AGENT_BYTES
from botguard.model.text import DAY, HOUR

MAX_REMEMBERED = 2000
AGENTS_KEPT = 7 * DAY
NETWORKS_KEPT = DAY
_NOVELTY_OVER = 20  # visitors
_FAR_OLDER = {"Chrome": 6, "Firefox": 12, "Version": 3}  # Firefox's ESR lags by up to a year
_VERSION = re.compile(r"(Chrome|Firefox|Version)/(\d{1,4})")


def _remember(seen: OrderedDict[str, float], key: str, time: float) -> None:
    before = seen.get(key)
    if before is None:
        seen[key] = time
        if len(seen) > MAX_REMEMBERED:
            seen.popitem(last=False)  # a plain dict is slow to find its first key after deletions
    else:
        seen.move_to_end(key)
        if time > before:
            seen[key] = time


class Visitors:
    """A visitor loaded an asset for a page, or went on to a second page with a referer."""

    def __init__(self) -> None:
        self.agents = OrderedDict[str, float]()
        self._loading = OrderedDict[str, float]()  # networks whose clients loaded assets
        self._navigating = OrderedDict[str, float]()
        self._loaders = 0
        # False behind a CDN or `access_log off`, where loading no assets proves nothing.
        self.assets_are_logged = False
        self._mostly_loading_at = 0.0
        self._notes = 0
        self._novelty = 1.0  # how often, lately, a visitor's user agent is one not seen before
        self._matches: dict[str, bool] = {}

    def note(self, client: Client, agent: str, time: float, loaded_asset: bool) -> None:
        # A referer is easily forged, so it vouches for an agent only where no assets are logged.
        if loaded_asset or not self.assets_are_logged:
            agent = agent[:MAX_AGENT_BYTES]
            if agent in self.agents:
                self._novelty *= 1 - 1 / _NOVELTY_OVER
            else:
                self._novelty += (1 - self._novelty) / _NOVELTY_OVER
                self._matches.clear()
            _remember(self.agents, agent, time)
        _remember(self._loading if loaded_asset else self._navigating, client.network, time)
        self._loaders += loaded_asset
        self._notes += 1
        if self._notes < 50 or self._notes % (50 if self._notes < 1000 else 1000) == 0:
            self._judge_assets(time)

    def _judge_assets(self, now: float) -> None:
        only_navigating = sum(network not in self._loading for network in self._navigating)
        if self._loaders >= 5 and len(self._loading) >= 0.4 * only_navigating:
            self._mostly_loading_at = now
        # A flood with forged referers can swamp the count, but not stop visitors loading assets.
        latest = next(reversed(self._loading.values()), 0)
        swamped = now < self._mostly_loading_at + DAY and now < latest + 3 * HOUR
        self.assets_are_logged = self._mostly_loading_at == now or swamped

    @property
    def known(self) -> bool:
        """Whether enough have come to say what they do not look like."""
        return self._loaders >= 5 or len(self._navigating) >= 5

    def send(self, agent: str) -> bool:
        return agent[:MAX_AGENT_BYTES] in self.agents

    def would_not_send(self, agent: str) -> bool:
        """Not merely unseen: either visitors bring nothing new, or their browsers are far newer."""
        if self.send(agent) or not self.known:
            return False
        if self._novelty < 0.02:
            return True
        for browser, version in _VERSION.findall(agent)[:1]:
            sent = (found for other in self.agents for found in _VERSION.findall(other)[:1])
            versions = sorted(int(number) for name, number in sent if name == browser)
            oldest = versions[len(versions) // 50] if versions else 0  # a few fossils aside
            return int(version) <= oldest - _FAR_OLDER[browser]
        return False

    def match(self, pattern: str) -> bool:
        if pattern not in self._matches:
            self._matches[pattern] = any(
                map(re.compile(pattern, re.IGNORECASE).search, self.agents)
            )
        return self._matches[pattern]

    def come_from(self, network: str) -> bool:
        return network in self._loading or (
            network in self._navigating and not self.assets_are_logged
        )

    def forget_old(self, now: float) -> None:
        for seen, kept in (
            (self.agents, AGENTS_KEPT),
            (self._loading, NETWORKS_KEPT),
            (self._navigating, NETWORKS_KEPT),
        ):
            while seen and seen[oldest := next(iter(seen))] < now - kept:
                del seen[oldest]
        if not self._loading:
            self._loaders = 0
        self._matches.clear()
        self._judge_assets(now)

    def dump(self) -> dict[str, Any]:
        return {
            "agents": self.agents,
            "loading": self._loading,
            "navigating": self._navigating,
            "loaders": self._loaders,
            "novelty": self._novelty,
            "assets": (self.assets_are_logged, self._mostly_loading_at),
        }

    def load(self, record: dict[str, Any]) -> None:
        self.agents, self._loading = OrderedDict(record["agents"]), OrderedDict(record["loading"])
        self._navigating, self._loaders = OrderedDict(record["navigating"]), record["loaders"]
        self.assets_are_logged, self._mostly_loading_at = record["assets"]
        self._novelty = record["novelty"]
