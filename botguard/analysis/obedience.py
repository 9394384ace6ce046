"""Which crawlers ask for what robots.txt forbids them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import compress

from botguard.crawlers.robots_txt import RobotsTxt
from botguard.model.bots import READERS
from botguard.report.analysis import Crawler

ANY_SITE = "*"
_EXACT, _THEN_ONE_IN = 2000, 31  # of a crawler's requests, as checking each would be slow
# Fewer may be a redirect that it followed, or someone else under its name.
_FEWEST, _LEAST_SHARE = 3, 0.01


class Obedience:
    def __init__(self, files: Mapping[str, RobotsTxt]) -> None:
        """By site, or for ANY_SITE."""
        self._files, self._any = files, files.get(ANY_SITE)
        self._judged, self._forbidden = Counter[str](), Counter[str]()

    def count(
        self,
        names: Sequence[str],
        times: Sequence[float],
        sites: Sequence[str],
        targets: Sequence[str],
    ) -> None:
        for name, time, site, target in compress(
            zip(names, times, sites, targets, strict=True), names
        ):
            robots = self._any or self._files.get(site)
            if robots is None or time < robots.known_from:
                continue
            self._judged[name] = judged = self._judged[name] + 1
            weight = 1 if judged <= _EXACT else _THEN_ONE_IN
            if judged % weight == 0 and target.startswith("/") and robots.forbids(name, target):
                self._forbidden[name] += weight

    def judge(self, crawler: Crawler) -> None:
        """One that was not seen to read the file may only have had no reason to break it."""
        bot, judged = crawler.bot, self._judged[crawler.bot.name]
        if judged and bot.category in READERS:
            crawler.forbidden = min(self._forbidden[bot.name], judged)
            if crawler.forbidden >= max(_FEWEST, _LEAST_SHARE * judged):
                crawler.obeys = False
            elif crawler.robots_txt:
                crawler.obeys = True
