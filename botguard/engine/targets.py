"""Whether a request's target is a page, a static asset, or exempt from every rule."""

import re

from botguard.model.patterns import asset_regex, exempt_regex
from botguard.settings.policy import Pages

PAGE, ASSET, EXEMPT = 1, 2, 3

_CACHED, _LONGEST_CACHED = 4096, 200


class Targets:
    def __init__(self, pages: Pages) -> None:
        self._asset = re.compile(asset_regex(pages.assets, pages.not_assets), re.IGNORECASE).match
        self._exempt = re.compile(exempt_regex(pages.exempt)).match
        self.cache: dict[str, int] = {}

    def kind(self, target: str) -> int:
        kind = EXEMPT if self._exempt(target) else ASSET if self._asset(target) else PAGE
        if len(target) <= _LONGEST_CACHED:
            if len(self.cache) >= _CACHED:
                self.cache.clear()
            self.cache[target] = kind
        return kind
