"""Patterns over request targets and user agents. Each regex is valid in both Python and PCRE."""

import re
from collections.abc import Iterable

MAX_PATTERN_LENGTH = 200

_ALWAYS_EXEMPT = (r"/robots\.txt(?:\?|$)", r"/\.well-known/acme-challenge/[A-Za-z0-9_-]+$")

# A challenge is for browsers. Whatever names itself as something else is judged under that name.
UNCHALLENGED_AGENTS = (
    r"^(?!Mozilla/)(?!Opera/).|bot|spider|crawl|feed|rss|monitor|uptime|https?://"
    r"|compatible; (?!MSIE)"
)
UNCHALLENGED_TARGETS = (
    r"^[^?]*(?:/feeds?/|[/.](?:feed|rss|atom)/?(?:\?|$)|\.xml(?:\?|$)|\.git/|/info/refs\?)"
    r"|[?&]feed="
)


def literal(text: str) -> str:
    """A regex for exactly these bytes, with nothing in it that nginx's config could read."""
    return "".join(
        chr(byte) if byte < 128 and chr(byte).isalnum() else f"\\x{byte:02x}"
        for byte in text.encode("utf-8", "surrogateescape")
    )


def exempt_regex(prefixes: Iterable[str]) -> str:
    """Targets that no rule meets. `..` is ruled out, or a prefix would open every path."""
    own = (rf"(?![^?]*(?:\.\.|%2[eE])){literal(prefix)}" for prefix in prefixes)
    return "^(?:" + "|".join((*_ALWAYS_EXEMPT, *own)) + ")"


def asset_regex(assets: Iterable[str], not_assets: Iterable[str]) -> str:
    """Targets that are static assets, ignoring case. The patterns given see the path alone."""

    def in_path(patterns: Iterable[str]) -> str:
        bounded = (re.sub(r"(?<!\\)\$(?=$|[|)])", r"(?:\\?|$)", pattern) for pattern in patterns)
        return "[^?]*(?:" + ("|".join(bounded) or "(?!)") + ")"

    return f"^(?={in_path(assets)})(?!{in_path(not_assets)})"


_SWARM_PATTERN = re.compile(r"((?:/(?:\*|[\w.~%:@+,=-]*))*)(/\*\*)?(\?[\w.%\[\]-]*)?", re.ASCII)


def swarm_regex(pattern: str) -> str:
    """The regex for a path pattern; ValueError if it is not one.

    `*` is one segment and a closing `/**` is anything below. `?` asks for a query, and `?name` for
    a parameter whose name starts so: `/shop/?filter_`, `/*/*/blame/**`.
    """
    parts = _SWARM_PATTERN.fullmatch(pattern) if len(pattern) <= MAX_PATTERN_LENGTH else None
    if not parts or not pattern.startswith("/"):
        raise ValueError(f"not a path pattern: {pattern[:MAX_PATTERN_LENGTH]!r}")
    path, below, query = parts.groups()
    regex = "/".join(
        "[^/?]+" if segment == "*" else literal(segment) for segment in path.split("/")
    )
    if below:
        regex += "/[^?]*"
    if not query:
        return rf"^{regex}(?:\?|$)"
    return rf"^{regex}\?" + (f"(?:.*&)?{literal(query[1:])}" if query[1:] else "")
