"""People in real Chromium, one after another, each with a new address, cookie jar and cache."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from random import Random
from threading import Event
from typing import Literal, NamedTuple

from playwright.sync_api import Page, sync_playwright
from playwright.sync_api import TimeoutError as OutOfTime

from benchmarks.closed_loop.host import TITLE, Host
from tests.support.chromium import OFFLINE, chromium_binary
from tests.support.people import browser, home, what_people_read

_SECONDS_A_PAGE = 15  # of the guard's time, or as long as Chromium takes
_TRIES_MS = 10_000  # of real time, in which the waiting page asks for a turn about three times
_ON_THE_FLOODS_PAGES = 0.25  # far more than any site has, or they would seldom meet a rule

Outcome = Literal["served", "challenged", "gave up", "refused"]


class Loaded(NamedTuple):
    floods: bool  # the page is of the sort that the flood was asking for
    outcome: Outcome


@contextmanager
def visiting(host: Host, floods_url: Callable[[Random], str]) -> Iterator[list[Loaded]]:
    """The list grows with each page that they load."""
    loads: list[Loaded] = []
    begun, done = Event(), Event()

    def browse() -> None:
        for load in _browse(host, floods_url):
            loads.append(load)
            begun.set()
            if done.is_set():
                return

    with ThreadPoolExecutor(1) as pool:
        browsing = pool.submit(browse)
        browsing.add_done_callback(lambda _: begun.set())
        try:
            begun.wait()
            if browsing.done():
                browsing.result()
            yield loads
        finally:
            done.set()
            browsing.result()


def _browse(host: Host, floods_url: Callable[[Random], str]) -> Iterator[Loaded]:
    random, clock = Random(2), host.clock
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium_binary(), args=OFFLINE) as chromium,
    ):
        page = chromium.new_page()  # one for all, as a new one costs ten page loads
        devtools, referer = page.context.new_cdp_session(page), None
        while True:
            if referer is None:
                devtools.send("Network.clearBrowserCookies")
                devtools.send("Network.clearBrowserCache")
                agent = {"userAgent": browser(random), "acceptLanguage": "en"}
                devtools.send("Emulation.setUserAgentOverride", agent)
                page.set_extra_http_headers({"X-Forwarded-For": home(random)})
            began, floods = clock.wall(), random.random() < _ON_THE_FLOODS_PAGES
            url = host.nginx.url + (floods_url if floods else what_people_read)(random)
            yield Loaded(floods, _load(page, url, referer))
            referer = random.choice((url, None))
            clock.sleep_until(began + _SECONDS_A_PAGE)


def _load(page: Page, url: str, referer: str | None) -> Outcome:
    """Refused: it ends anywhere but on the site's page, or lacks one of its assets."""
    responses = []
    page.on("response", note := lambda response: responses.append(response))
    page.goto(url, referer=referer, wait_until="commit")
    try:
        page.wait_for_load_state()
        page.wait_for_selector("form[action*=botguard]", state="detached", timeout=_TRIES_MS)
        page.wait_for_load_state()
    except OutOfTime:
        return "gave up"
    finally:
        page.remove_listener("response", note)
    failed = {r.request.resource_type for r in responses if r.status >= 400}
    if page.title() != TITLE or failed - {"document", "fetch"}:
        return "refused"
    return "challenged" if failed else "served"
