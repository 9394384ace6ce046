"""The clients, modelled: what they do when they meet a rule, which no log says."""

from collections.abc import Hashable

from botguard.model.requests import Request
from botguard.model.targets import ASSET, Targets

_MAX_REMEMBERED = 20_000


class Visitors:
    """A log cannot say who runs JavaScript. One that goes on to load assets is taken to."""

    def __init__(self, targets: Targets) -> None:
        self._targets = targets
        self._challenged: dict[Hashable, bool] = {}  # whether each has since shown itself a browser

    def passes(self, request: Request, address: str, challenged: bool) -> bool:
        """Whether it gets through a challenge. It sees every request while there is one."""
        browser = (address, request.agent)
        passed = self._challenged.get(browser)
        if (challenged or passed is False) and self._kind(request.target) == ASSET:
            if passed is False:
                self._challenged[browser] = True
            return challenged  # a page's own pieces are never challenged
        if challenged and passed is None:
            if len(self._challenged) >= _MAX_REMEMBERED:
                browsers = [each for each, ok in self._challenged.items() if ok]
                self._challenged = dict.fromkeys(browsers[-_MAX_REMEMBERED // 2 :], True)
            self._challenged[browser] = False
        return challenged and bool(passed)

    def _kind(self, target: str) -> int:
        return self._targets.cache.get(target) or self._targets.kind(target)
