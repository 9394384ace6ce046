"""From URLs to the path patterns that a rule can name. `patterns.py` gives them their meaning."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache

from botguard.model.patterns import MAX_PATTERN_LENGTH

EVERYWHERE = "/**"
_MOST_PATTERNS, _DEEPEST = 100, 6
_COMMON = 0.08  # of the targets, for a segment to be part of a pattern
_PLAIN_SEGMENT = re.compile(r"[\w.~%:@+,=-]{0,40}", re.ASCII).fullmatch
_PARAMETER = re.compile(r"(?:^|&)([A-Za-z][A-Za-z0-9.-]{0,30}_?)")

# A word or two is part of the site's structure. More, or a digit, names one item in it.
_SECTION = re.compile(r"[._~@]?[A-Za-z]{0,19}(?:[-_.][A-Za-z]{1,19})?|v\d", re.ASCII).fullmatch
_FIXED_LEAF = re.compile(
    r"[\w.-]{1,30}\.(?:php|txt|xml|cgi|aspx?)|feed|rss|atom|search", re.ASCII
).fullmatch
_SECTIONS_DEEP, _LONGEST_PARENT = 3, 500


def covering_patterns(targets: Sequence[str], depth: int = _DEEPEST) -> Iterator[set[str]]:
    """For each target, the patterns that cover it. They name only segments that many share."""
    split = [
        (path.split("/")[1:] if path.startswith("/") else [], query if mark else None)
        for path, mark, query in (target.partition("?") for target in targets)
    ]
    places = Counter(place for segments, _ in split for place in enumerate(segments[:depth]))
    enough = _enough(targets)
    common = {place for place, n in places.items() if n >= enough and _PLAIN_SEGMENT(place[1])}
    return (_shapes(segments, query, common, depth) for segments, query in split)


def common_patterns(targets: Sequence[str]) -> list[str]:
    """Those that each cover a fair part of the targets."""
    counts = Counter(pattern for patterns in covering_patterns(targets) for pattern in patterns)
    # Of the many that cover the very same number, the narrowest few will do.
    by_count: dict[int, list[str]] = {}
    for pattern, count in sorted(counts.items()):
        if count >= _enough(targets) and len(pattern) <= MAX_PATTERN_LENGTH:
            by_count.setdefault(count, []).append(pattern)
    patterns = [
        pattern
        for count in sorted(by_count, reverse=True)
        for pattern in sorted(by_count[count], key=narrowness, reverse=True)[:3]
    ]
    return [EVERYWHERE, *patterns[:_MOST_PATTERNS]]


def _enough(targets: Sequence[str]) -> float:
    return max(2, _COMMON * len(targets))


def _shapes(
    segments: list[str], query: str | None, common: set[tuple[int, str]], depth: int
) -> set[str]:
    # Each common segment is tried both as itself and as `*`.
    stems = [""]
    paths = []
    for place in enumerate(segments[:depth]):
        paths += [f"{stem}/**" for stem in stems]
        choices = [place[1]] if place in common else []
        if place[1]:
            choices.append("*")
        stems = [f"{stem}/{choice}" for stem in stems for choice in choices][:16]
    if 0 < len(segments) <= depth:
        paths += stems
    endings = [""]
    if query is not None:
        endings += ["?", *(f"?{name}" for name in _PARAMETER.findall(query)[:4])]
    return {path + ending for path in paths for ending in endings}


def pattern_of(target: str) -> str:
    """One of its covering patterns, for a total that must be kept before the others are seen.

    The segments that look like the site's structure stand in for the common ones:
    `/tag/linux/?page=2` falls under `/tag/*/?page`, and `/a/b/c/d` under `/a/b/c/**`.
    """
    path, has_query, query = target.partition("?")
    if not path.startswith("/"):
        return "(not a path)"
    stem = path.removesuffix("/")
    parent, _, leaf = stem.rpartition("/")
    pattern = _parent_pattern(parent[:_LONGEST_PARENT])
    if stem and not pattern.endswith("**"):
        fixed = not leaf or _FIXED_LEAF(leaf) or (not parent and _SECTION(leaf))
        pattern += (leaf if fixed else "*") + path[len(stem) :]
    if not has_query:
        return pattern
    name = _PARAMETER.match(query)
    return f"{pattern}?{name[1] if name else ''}"


@lru_cache(maxsize=1024)
def _parent_pattern(parent: str) -> str:
    segments = parent.split("/", _SECTIONS_DEEP + 1)[1 : _SECTIONS_DEEP + 1]
    parts = [segment if _SECTION(segment) else "*" for segment in segments]
    return "/".join(("", *parts, "**" if len(parts) == _SECTIONS_DEEP else ""))


def narrowness(pattern: str) -> tuple[int, bool, int]:
    """How many things it names, whether its depth is fixed, and its length."""
    path, mark, name = pattern.partition("?")
    named = sum(segment not in ("", "*", "**") for segment in path.split("/"))
    return named + bool(mark) + bool(name), not path.endswith("**"), len(pattern)
