"""Browsers without JavaScript, and what visitors and floods do with them."""

import asyncio
import html
import re
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from math import inf
from random import Random
from typing import NamedTuple

from tests.support.people import browser, home

SITE, CHECKOUT = "shop.example", "/checkout/"
ASSETS = {"/theme/style.css": "style", "/theme/site.js": "script"}
PRODUCTS, PAGES = 40, 3
PATIENCE_SECONDS, HASTY_SECONDS = 40, 5
_ORDER = "buyer=A+Shopper&item=7"
_FORM = re.compile(r'<form[^>]* action="([^"]+)"')
_REFRESH = re.compile(r'(?i)(?:\nrefresh: *|http-equiv="?refresh"? content="?)(\d+)')
_COOKIE = re.compile(r"(?im)^set-cookie: *([^=]+)=([^;\r]*)")
_LOCATION = re.compile(r"(?im)^location: *(?:http://[^/]+)?(\S+)")


def product(random: Random) -> str:
    return f"/product/item-{random.randrange(PRODUCTS)}/"


def filtered(random: Random) -> str:
    return f"/shop/?filter_colour={random.randrange(99)}&filter_size={random.randrange(9999)}"


FLOOD_URLS = {"usual": product, "own": filtered}


class Answer(NamedTuple):
    status: int  # 0 if the connection broke
    text: str  # with the headers


@dataclass
class Visit:
    """Each time is in seconds, and infinite for what failed or was never reached."""

    pages: list[float] = field(default_factory=lambda: [inf] * PAGES)
    checkout: float = inf


class Browser:
    """It has a new address. `outcomes` counts what became of its pages and posts."""

    def __init__(self, port: int, random: Random, outcomes: Counter, urls: Callable) -> None:
        self._port, self._random, self._outcomes, self._urls = port, random, outcomes, urls
        self._address, self._agent = home(random), browser(random)
        self._cookies: dict[str, str] = {}
        self._page = ""

    async def shop(self) -> Visit:
        """An error page ends the visit, as does a page that takes too long."""
        visit = Visit()
        for number in range(PAGES):
            visit.pages[number] = await _timed(self._open(product(self._random)))
            if visit.pages[number] == inf:
                return visit
            if number == 0:
                await _timed(self._load_assets())
            await asyncio.sleep(self._random.uniform(2, 5))
        visit.checkout = await _timed(self._succeeds("POST", CHECKOUT, _ORDER))
        return visit

    async def load_without_passing(self) -> None:
        await _timed(self._succeeds("GET", self._urls(self._random)))

    async def pass_and_read_one(self) -> None:
        if await _timed(self._open(self._urls(self._random)), HASTY_SECONDS) < inf:
            await _timed(self._load_assets())

    async def post_to_checkout(self) -> None:
        self._page = product(self._random)
        await _timed(self._succeeds("POST", CHECKOUT, _ORDER))

    async def _open(self, target: str) -> bool:
        """Through the gate, the queue and any page that tries again by itself."""
        while (answer := await self._ask("GET", target)).status != 200:
            if form := _FORM.search(answer.text):
                self._page = target
                target = await self._wait_to_be_let_in(html.unescape(form[1]))
            elif refresh := _REFRESH.search(answer.text):
                await asyncio.sleep(int(refresh[1]))
            else:
                return False
        self._page = target
        return True

    async def _wait_to_be_let_in(self, action: str) -> str:
        while (answer := await self._ask("POST", action)).status != 303:
            await asyncio.sleep(self._random.uniform(2, 4))
        await asyncio.sleep(0.05)  # a round trip, so that a pass that fails is no busy loop
        return _LOCATION.search(answer.text)[1]

    async def _load_assets(self) -> bool:
        for asset, kind in ASSETS.items():
            await self._send("GET", asset, "", kind)
        return True

    async def _succeeds(self, method: str, target: str, body: str = "") -> bool:
        return (await self._ask(method, target, body)).status == 200

    async def _ask(self, method: str, target: str, body: str = "") -> Answer:
        try:
            answer = await self._send(method, target, body, "document")
        except asyncio.CancelledError:
            self._outcomes["left"] += 1
            raise
        names = {200: "served", 303: "let in", 403: "refused", 429: "refused"}
        self._outcomes[names.get(answer.status, "failed")] += 1
        return answer

    async def _send(self, method: str, target: str, body: str, kind: str) -> Answer:
        headers = self._headers(kind)
        if method == "POST":
            headers["Origin"] = f"http://{SITE}"
            headers["Content-Type"] = "application/x-www-form-urlencoded"
            headers["Content-Length"] = str(len(body))
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items() if value)
        text = ""
        with suppress(ConnectionError):
            reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
            with closing(writer):
                writer.write(f"{method} {target} HTTP/1.1\r\n{lines}\r\n{body}".encode())
                text = (await reader.read()).decode("latin-1")
        self._cookies.update(_COOKIE.findall(text.partition("\r\n\r\n")[0]))
        return Answer(int(text[9:12] or 0), text)

    def _headers(self, kind: str) -> dict[str, str]:
        is_page = kind == "document"
        return {
            "Host": SITE,
            "Connection": "close",
            "X-Forwarded-For": self._address,
            "User-Agent": self._agent,
            "Accept": "text/html,application/xhtml+xml,*/*;q=0.8" if is_page else "*/*",
            "Accept-Language": "en-US,en;q=0.9",
            "Accept-Encoding": "gzip, deflate, br",
            "Sec-Fetch-Dest": kind,
            "Sec-Fetch-Mode": "navigate" if is_page else "no-cors",
            "Sec-Fetch-Site": "same-origin" if self._page else "none",
            "Referer": self._page and f"http://{SITE}{self._page}",
            "Cookie": "; ".join(map("=".join, self._cookies.items())),
        }


async def _timed(attempt, patience: float = PATIENCE_SECONDS) -> float:
    began = time.monotonic()
    with suppress(TimeoutError):
        async with asyncio.timeout(patience):
            if await attempt:
                return time.monotonic() - began
    return inf
