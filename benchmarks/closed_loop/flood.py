"""A crawler with a pool of home addresses, and the disguises that it takes up in turn."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random

from benchmarks.closed_loop.host import ASSETS
from tests.support.daemon import CLAUDEBOT
from tests.support.floods import URLS
from tests.support.nginx import Nginx, Response
from tests.support.people import browser, home

PER_SECOND, CLIENTS = 5, 500
POSTS = 0.2  # of its pages, which people read too. The rest are in an endless part of the site.
_FORM = re.compile(rb'action="([^"?]+)')


@dataclass(frozen=True)
class Disguise:
    name: str
    as_browser: bool = False
    assets: bool = False
    passes: bool = False
    urls: Callable[[Random], str] = URLS["facets"]


DISGUISES = [Disguise("a crawler's name")]
for _name, _more in {
    "a browser's name": {"as_browser": True},
    "fetching assets": {"assets": True},
    "keeping the pass": {"passes": True},
    "changing URLs": {"urls": URLS["history"]},
    "changing URLs again": {"urls": URLS["cgit"]},
}.items():
    DISGUISES.append(replace(DISGUISES[-1], name=_name, **_more))


@dataclass
class _Client:
    address: str
    agent: str
    cookie: str = ""
    referer: str = ""


class Flood:
    """`served` says of each page that it has asked for whether it got it."""

    def __init__(self, nginx: Nginx) -> None:
        random = Random(3)
        self.disguise = DISGUISES[0]
        self.served: list[bool] = []
        self._nginx = nginx
        self._clients = [_Client(home(random), browser(random)) for _ in range(CLIENTS)]

    def ask(self, random: Random) -> None:
        disguise, client = self.disguise, random.choice(self._clients)
        target = (URLS["posts"] if random.random() < POSTS else disguise.urls)(random)
        if not disguise.as_browser:
            response = self._nginx.get(target, address=client.address, agent=CLAUDEBOT)
        else:
            response = self._get(client, target, "document")
        if disguise.passes and (form := _FORM.search(response.body)):
            answer = self._get(client, form[1].decode(), "empty", "POST")
            if answer.status == 303:
                client.cookie = answer.headers["Set-Cookie"].partition(";")[0]
                response = self._get(client, target, "document")
        self.served.append(response.status == 200)
        if disguise.assets:  # it knows their URLs, so even for a page that was refused
            first_page, client.referer = not client.referer, self._nginx.url + target
            # As a browser with a cache does, and then often enough to keep up the appearance.
            if first_page or random.random() < 0.2:
                for asset, kind in zip(ASSETS, ("style", "script", "image"), strict=True):
                    self._get(client, asset, kind)

    def _get(self, client: _Client, target: str, kind: str, method: str = "GET") -> Response:
        headers = {
            "Accept-Language": "en-US,en;q=0.9",
            "Sec-Fetch-Dest": kind,
            "Cookie": client.cookie,
            "Referer": client.referer,
        }
        sender = {"address": client.address, "agent": client.agent}
        return self._nginx.get(target, method=method, headers=headers, **sender)
