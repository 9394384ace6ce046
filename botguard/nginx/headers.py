"""The operator's response headers, which botguard's pages send too.

Each page sets headers of its own, and in nginx that hides all from around it. So it repeats them.
"""

import re
from collections import defaultdict

from botguard.nginx.levels import Level
from botguard.nginx.site import Site
from botguard.nginx.syntax import LONGEST_REGEX, variables

# Sent even where they lack `always`, since botguard's page stands in for one of theirs.
_SECURITY = re.compile(
    r"(?i)strict-transport-security|x-(?:frame-options|content-type-options|xss-protection)"
    r"|x-robots-tag|(?:content-security|referrer|permissions|cross-origin-.*)-policy"
)
# What would have a page kept, and what the pages set themselves.
CACHING = re.compile(r"(?i).*(?:cache|surrogate|edge)-control|.*expires|pragma")
_OURS = ("retry-after", "set-cookie")
_BUILT_IN = re.compile(
    r"(?:(?:sent_)?http|upstream_http|server)_\w+|host|https|scheme|re(?:quest_id|mote_addr)"
)

Headers = tuple[tuple[str, str], ...]


def headers_of(site: Site) -> dict[Headers, list[str]]:
    """Each set of headers, with the `Server.regex` of those that send it."""
    defined = site.defined_by("map", "geo", "split_clients", "set")
    senders: dict[Headers, list[str]] = defaultdict(list)
    http = Level(site, site.http or site.root)
    for server in site.servers:
        levels = Level(site, server.directive, http).inwards
        found: dict[str, tuple[str, str]] = {}
        # The main location's come first, and then those that only other blocks have.
        for level in sorted(levels, key=lambda level: not level.is_root):
            for line in level.in_force("add_header"):
                name, value = line.args[0], " ".join("".join(line.args[1:2]).split())
                always = level.is_root and line.args[2:] and name.lower() not in _OURS
                wanted = _SECURITY.fullmatch(name) or (always and not CACHING.fullmatch(name))
                fits = value.isprintable() and len(value) < LONGEST_REGEX
                # Any other variable could vanish from under botguard's file, and so stop nginx.
                if wanted and fits and their_variables(value) <= defined:
                    found.setdefault(name.lower(), (name, value))
        if found and server.guarded:
            senders[tuple(found.values())].append(server.regex)
    return senders


def their_variables(value: str) -> set[str]:
    return {name for name in variables(value) if not _BUILT_IN.fullmatch(name)}
