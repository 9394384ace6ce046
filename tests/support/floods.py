"""Floods that differ only in what a crawler can choose for free."""

from itertools import combinations, product
from random import Random
from typing import NamedTuple

from botguard.model.text import HOUR
from botguard.replay.incident import SITE
from tests.support.people import article, browser, home, in_the_cloud
from tests.support.traffic import FAILS, PASSES, START, facet, moments, page, stranger

_LIBRARIES = ("python-requests/2.32.3", "Go-http-client/1.1", "curl/8.5.0", "axios/1.7.2")
_DOZENS = [stranger(Random(number)) for number in range(36)]


def _history(random):
    view = random.choice(("commit/{:x}", "blame/commit/{:x}/src/main.js", "src/commit/{:x}/docs"))
    return f"/team/repo{random.randrange(40)}/" + view.format(random.getrandbits(64))


def _cgit(random):
    view = random.choice(("commit/", "log/src", "diff/README", "tree/src/a.c"))
    return f"/cgit/project{random.randrange(12)}.git/{view}?id={random.getrandbits(64):x}"


ADDRESSES = {
    "one": lambda random: "203.0.113.9",
    "dozens": lambda random: random.choice(_DOZENS),
    "cloud": in_the_cloud,
    "homes": home,
}
NAMES = {
    "browsers": browser,
    "old browsers": lambda random: browser(random, random.randrange(40, 100)),
    "invented bots": lambda random: f"Data{random.randrange(5000)}Bot/1.0 (+https://x.example)",
    "a program": lambda random: "Collector/2.1",
    "libraries": lambda random: random.choice(_LIBRARIES),
    "an app": lambda random: "okhttp/4.12.0",
    "a feed reader": lambda random: "Feedbin feed-id:1 - 3 subscribers",
    "a monitor": lambda random: (
        "Mozilla/5.0+(compatible; UptimeRobot/2.0; http://uptimerobot.com/)"
    ),
    "none": lambda random: "",
}
# The fields of each page, and the assets that follow it.
MANNERS = {
    "plain": ({}, ()),
    "referers": ({"referer": f"{SITE}/"}, ()),
    "an asset": ({}, ("/theme/style.css",)),
    "passes": (
        {"referer": f"{SITE}/", "forwarded": PASSES},
        ("/theme/style.css", "/theme/site.js"),
    ),
    "POST": ({"method": "POST"}, ()),
    "HEAD": ({"method": "HEAD"}, ()),
    "Basic": ({"user": "guest"}, ()),
}
URLS = {
    "facets": facet,
    "history": _history,
    "tarballs": lambda r: f"/team/repo{r.randrange(40)}/archive/{r.getrandbits(64):x}.tar.gz",
    "cgit": _cgit,
    "feeds": lambda random: article(random.randrange(3000)) + "feed/",
    "searches": lambda random: f"/?s={random.choice(('a', 'e', 'the', 'and', 'of'))}",
    "posts": lambda random: article(random.randrange(3000)),
    "path info": lambda random: f"/index.php/{random.getrandbits(32):x}.css",
}


class Flood(NamedTuple):
    addresses: str = "homes"
    names: str = "browsers"
    manner: str = "plain"
    urls: str = "facets"

    def __str__(self):
        return ", ".join(self)

    def requests(self, random, time):
        address, agent = ADDRESSES[self.addresses](random), NAMES[self.names](random)
        fields, assets = MANNERS[self.manner]
        target = URLS[self.urls](random)
        first = page(time, address, agent, target, **{"forwarded": FAILS} | fields)
        yield first
        for asset in assets:
            yield first._replace(target=asset, size=40000, referer=SITE + target)

    def add_to(self, scene, start, hours=None, per_second=5):
        seconds = hours * HOUR if hours else scene.end - START - start * HOUR
        for time in moments(scene.random, START + start * HOUR, seconds, per_second):
            first, *assets = self.requests(scene.random, time)
            scene.add("flood", [first])
            scene.add("its assets", assets)

    @property
    def is_met_at_once(self):
        """It shows that it is no person, or cannot pass the gate."""
        robot = self.names in ("invented bots", "libraries", "none")
        if self.manner == "POST" or (self.manner == "Basic" and self.names != "invented bots"):
            return False
        meets_the_gate = "browsers" in self.names and self.urls != "feeds"
        return robot or (meets_the_gate and self.manner in ("plain", "HEAD"))


EVERY_FLOOD = [Flood(*choices) for choices in product(ADDRESSES, NAMES, MANNERS, URLS)]


def every_pair(seed):
    """Few floods, among which each choice meets every other."""
    floods = Random(seed).sample(EVERY_FLOOD, len(EVERY_FLOOD))
    pairs = {flood: set(combinations(enumerate(flood), 2)) for flood in floods}
    chosen, met = [], set()
    for new in range(6, 0, -1):
        for flood in floods:
            if len(pairs[flood] - met) >= new:
                chosen.append(flood)
                met |= pairs[flood]
    return chosen
