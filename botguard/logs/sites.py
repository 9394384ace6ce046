"""What nginx's configuration says of a log's lines: their site, and which repeat another's.

A site is a server block's name, and never the client's own text.
"""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial

from botguard.logs.files import live_name

# From a line's $server_name and its host, either of which may be empty.
SiteOf = Callable[[str, str], str]
_NGINX_ITSELF = frozenset(("127.0.0.1", "::1", "unix:"))


@dataclass(frozen=True)
class Sites:
    """Without a configuration, only a logged $server_name is believed."""

    # Each server_name, with its block's first. "" if blocks of different names share it.
    names: dict[str, str] = field(default_factory=dict)
    only_site: dict[str, str] = field(default_factory=dict)  # by the glob of its log
    # Logs that hold only what others do, each with those others. All are globs.
    repeats: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # Logs that also hold requests that nginx has proxied to itself, and whether such a line shows
    # loopback as its address.
    second_hops: dict[str, bool] = field(default_factory=dict)

    def in_file(self, path: str) -> SiteOf:
        live = live_name(os.path.abspath(path))
        sites = {site for log, site in self.only_site.items() if fnmatchcase(live, log)}
        known = frozenset(self.names.values())
        return partial(self._site, known, sites.pop() if len(sites) == 1 else "")

    def is_repeat(self, live: str, others: Collection[str]) -> bool:
        """Whether these other logs tell of all the requests in that one."""
        return any(
            all(any(fnmatchcase(other, log) for other in others) for log in originals)
            for repeat, originals in self.repeats.items()
            if fnmatchcase(live, repeat) and not any(fnmatchcase(live, log) for log in originals)
        )

    def has_second_hops(self, live: str) -> bool:
        return any(fnmatchcase(live, log) for log in self.second_hops)

    def first_hops(self, live: str, addresses: Callable[[], Sequence[str]]) -> list[bool] | None:
        """Which of a log's lines are not nginx calling itself. None if all are."""
        if not any(local and fnmatchcase(live, log) for log, local in self.second_hops.items()):
            return None
        return [address not in _NGINX_ITSELF for address in addresses()]

    def _site(self, known: frozenset[str], only: str, server_name: str, host: str) -> str:
        # A format with $server_name can also fit a line that has $host in the same place.
        if server_name and (server_name in known or not known):
            return server_name
        # In one site's log, another's name is only what the client sent to a default server.
        return only or self._named(host or server_name)

    def _named(self, host: str) -> str:
        """In nginx's order, but for names that are regexes."""
        name = host[:255].lower().partition(":")[0].removesuffix(".")
        if not name or not self.names or name.startswith("~"):
            return ""
        labels = name.split(".")
        cuts = range(1, len(labels))
        candidates = (
            name,
            *(".".join(("*", *labels[cut:])) for cut in cuts),
            *(".".join((*labels[:-cut], "*")) for cut in cuts),
        )
        return next((self.names[each] for each in candidates if each in self.names), "")


NO_SITES = Sites()
