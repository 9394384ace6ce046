"""Which requests are pages, and the pattern that each page falls under."""

import re
from collections.abc import Iterable
from functools import lru_cache

from botguard.model.patterns import asset_regex

ROBOTS_TXT = "/robots.txt"
_DEPTH = 3
_LONGEST_PARENT = 500
_CACHE_BYTES = 9_000_000
_ENTRY_BYTES = 100

# A word or two is part of the site's structure. More, or a digit, names one item in it.
_SECTION = re.compile(r"[._~@]?[A-Za-z]{0,20}(?:[-_.][A-Za-z]{1,20})?|v\d").fullmatch
_FIXED_LEAF = re.compile(r"[\w.-]{1,30}\.(?:php|txt|xml|cgi|aspx?)|feed|rss|atom|search").fullmatch
_PARAMETER = re.compile(r"[A-Za-z_-]{0,24}")


def pattern_of(target: str) -> str:
    """`/tag/linux/?page=2` falls under `/tag/*/?page`, and `/a/b/c/d` under `/a/b/c/**`."""
    path, has_query, query = target.partition("?")
    if not path.startswith("/"):
        return "(not a path)"
    stem = path.removesuffix("/")
    parent, _, leaf = stem.rpartition("/")
    pattern = _parent_pattern(parent[:_LONGEST_PARENT])
    if stem and not pattern.endswith("**"):
        fixed = _FIXED_LEAF(leaf) or (not parent and _SECTION(leaf))
        pattern += (leaf if fixed else "*") + path[len(stem) :]
    name = _PARAMETER.match(query) if has_query and path != ROBOTS_TXT else None
    return f"{pattern}?{name[0]}" if name else pattern


@lru_cache(maxsize=1024)
def _parent_pattern(parent: str) -> str:
    segments = parent.split("/", _DEPTH + 1)[1 : _DEPTH + 1]
    parts = [segment if _SECTION(segment) else "*" for segment in segments]
    return "/".join(("", *parts, "**" if len(parts) == _DEPTH else ""))


class PagePatterns(dict[str, str]):
    """From a target to its pattern, or to the empty string for a static asset."""

    def __init__(self, assets: Iterable[str], not_assets: Iterable[str]) -> None:
        self._is_asset = re.compile(asset_regex(assets, not_assets), re.IGNORECASE).match
        self._shared: dict[str, str] = {}
        self._bytes = 0

    def __missing__(self, target: str) -> str:
        if self._bytes > _CACHE_BYTES:
            self.clear()
            self._shared.clear()
            self._bytes = 0
        pattern = "" if self._is_asset(target) else pattern_of(target)
        self._bytes += (len(target) + _ENTRY_BYTES) * (1 if pattern in self._shared else 2)
        self[target] = pattern = self._shared.setdefault(pattern, pattern)
        return pattern
