"""Whether a request's target is a page, a static asset, or exempt from every rule."""

import re
from collections.abc import Sequence

from botguard.model.patterns import MAX_ASSET_PATH, exempt_regex
from botguard.model.requests import BACKEND, NO_BACKEND

PAGE, ASSET, EXEMPT = 1, 2, 3

_CACHED, _LONGEST_CACHED = 4096, 200


def costs_cpu(kind: int, marks: int) -> bool:
    """Whether a request is a page: one that reached a backend, or else one whose URL says so."""
    return kind != EXEMPT and bool(marks & BACKEND or (kind == PAGE and not marks & NO_BACKEND))


class Targets:
    """The same choice as `asset_regex` makes for nginx, in the form that is quickest here."""

    def __init__(
        self, assets: Sequence[str], not_assets: Sequence[str], exempt: Sequence[str]
    ) -> None:
        self._asset = _any_of(assets).search
        self._not_asset = _any_of(not_assets).search
        self._exempt = re.compile(exempt_regex(exempt)).match
        self.values_matter = any("=" in prefix for prefix in exempt)  # those in a query
        self.cache: dict[str, int] = {}

    def kind(self, target: str) -> int:
        kind = self.find_kind(target)
        if len(target) <= _LONGEST_CACHED:
            if len(self.cache) >= _CACHED:
                self.cache.clear()
            self.cache[target] = kind
        return kind

    def find_kind(self, target: str) -> int:
        if self._exempt(target):
            return EXEMPT
        path = target.partition("?")[0] if "?" in target else target
        is_asset = len(path) <= MAX_ASSET_PATH and self._asset(path) and not self._not_asset(path)
        return ASSET if is_asset else PAGE


def _any_of(patterns: Sequence[str]) -> re.Pattern[str]:
    return re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)
