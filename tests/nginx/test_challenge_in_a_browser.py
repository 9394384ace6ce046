"""The visitors' pages in real Chromium, with Debian's stock settings.

What nginx answered is read from its access log.
"""

import re
import time
from contextlib import ExitStack
from html import escape

import pytest
from playwright.sync_api import expect, sync_playwright

from botguard.model.references import Reference
from botguard.model.rules import TURN_URL
from tests.support.chromium import OFFLINE, chromium_binary
from tests.support.nginx import Nginx, rule, wait_until

LONG_PAGE = '<!doctype html><p>Welcome<div style="height:5000px"></div><h2 id="end">The end</h2>'
ODD = "?a=1&copy=2&reg=3&not&b[]=%20&amp;"
HELP = "allow cookies"
# What its nginx.conf sets in the http block that bears on an answer.
DEBIAN = """sendfile on; tcp_nopush on; gzip on; types { text/html html; text/css css; }
default_type application/octet-stream;"""


def on_debian(folder, http=""):
    """The site's one page is HTML."""
    download = "location /shop/files/ { try_files /page =404; }"
    location = "default_type text/html; try_files /page =404;"
    nginx = Nginx(folder, http=DEBIAN + http, server=download, location=location)
    nginx.config.write_text(nginx.config.read_text().replace("default_type text/html;", "", 1))
    return nginx


@pytest.fixture
def nginx(tmp_path):
    with on_debian(tmp_path / "debian") as nginx:
        yield nginx


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    strict = "add_header Content-Security-Policy \"script-src 'none'\" always;"
    with on_debian(tmp_path_factory.mktemp("nginx"), http=strict) as nginx:
        (nginx.root / "page").write_text(LONG_PAGE)
        # The browser comes from loopback, which as a proxy stands for visitors.
        queue = rule("swarm", "/sale/**", "queue", per_minute=60_000)
        nginx.apply(rule("swarm", "/shop/**", "challenge"), queue, proxies=["127.0.0.1"])
        yield nginx


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium


@pytest.fixture(scope="module")
def browser(chromium):
    with chromium.launch(executable_path=chromium_binary(), args=OFFLINE) as browser:
        yield browser


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


@pytest.fixture
def proxy_with(tmp_path):
    """Starts an nginx without botguard, which would answer the form itself."""
    with ExitStack() as running:

        def start(**parts):
            proxy = Nginx(tmp_path / "proxy", **parts)
            proxy.config.write_text(re.sub(r"include .*", "", proxy.config.read_text()))
            return running.enter_context(proxy)

        yield start


def visit(page, url, shown="Welcome"):
    page.goto(url, wait_until="commit")
    page.get_by_text(shown).wait_for(state="visible")


def answers(nginx, page, target):
    page.wait_for_load_state("networkidle")
    line = rf'"GET {re.escape(target)} HTTP/1.." (\d+)'
    return [int(status) for status in re.findall(line, nginx.access_log.read_text())]


@pytest.mark.parametrize("door", ["shop", "sale"])
def test_chromium_passes_unaided_and_only_once(gated, page, door):
    visit(page, f"{gated.url}/{door}/unaided{ODD}#end")
    assert page.url.endswith(f"/{door}/unaided{ODD}#end")
    visit(page, f"{gated.url}/{door}/next")
    assert answers(gated, page, f"/{door}/unaided{ODD}") == [429, 200]
    assert answers(gated, page, f"/{door}/next") == [200]


@pytest.mark.parametrize("scripts", [True, False], ids=["with JavaScript", "without"])
def test_a_visitor_at_a_full_queue_gets_in_unaided_once_there_is_room(nginx, browser, scripts):
    nginx.apply(rule("swarm", "/**", "queue", cause="manual", per_minute=1))
    nginx.statuses(3, TURN_URL, method="POST")
    with browser.new_context(java_script_enabled=scripts) as context:
        page = context.new_page()
        with page.expect_response(lambda answer: TURN_URL in answer.url) as refusal:
            visit(page, f"{nginx.url}/sale{ODD}#end", "This site is busy")
            if not scripts:
                page.get_by_role("button", name="Continue").click()
        assert refusal.value.status == 429
        nginx.apply(rule("swarm", "/**", "queue", cause="manual", per_minute=60_000))
        page.get_by_text("Welcome").wait_for(state="visible")
        assert page.url == f"{nginx.url}/sale{ODD}" + "#end" * scripts


@pytest.mark.parametrize("scripts", [True, False], ids=["with JavaScript", "without"])
def test_a_page_over_the_pace_tries_again_by_itself(nginx, browser, scripts):
    nginx.apply(rule("swarm", "/**", "challenge", cause="manual", pace=19))
    with browser.new_context(java_script_enabled=scripts) as context:
        page = context.new_page()
        visit(page, f"{nginx.url}/first", "Welcome" if scripts else HELP)
        if not scripts:
            page.get_by_role("button", name="Continue").click()
        wait_until(lambda: page.goto(f"{nginx.url}/{time.time()}{ODD}#end").status == 429)
        url = page.url
        page.get_by_text("Welcome").wait_for(state="visible")
        assert page.url == (url if scripts else url.removesuffix("#end"))


def test_a_link_to_a_fragment_lands_on_it_and_back_goes_back(gated, page):
    visit(page, f"{gated.url}/about")
    visit(page, f"{gated.url}/shop/long#end")
    assert page.url.endswith("/shop/long#end")
    expect(page.get_by_text("The end")).to_be_in_viewport()
    page.go_back()
    assert page.url.endswith("/about")


def test_a_tab_whose_challenge_arrives_after_another_has_passed_gets_in(gated, page):
    held, second = [], page.context.new_page()
    second.route("**/shop/second", lambda route: held.append((route, route.fetch())), times=1)
    second.evaluate(f"setTimeout(() => location = '{gated.url}/shop/second')")
    wait_until(lambda: page.evaluate("1") and held)
    visit(page, f"{gated.url}/shop/first")
    route, challenge = held[0]
    route.fulfill(response=challenge)
    second.get_by_text("Welcome").wait_for(state="visible")
    assert answers(gated, second, "/shop/second") == [429, 200]


def test_the_pass_of_the_first_release_costs_one_more_challenge(gated, page):
    page.context.add_cookies([{"name": "botguard", "value": "0123456789abcdef", "url": gated.url}])
    visit(page, f"{gated.url}/shop/upgraded")
    assert answers(gated, page, "/shop/upgraded") == [429, 200]


def test_someone_whose_network_changes_with_every_request_gets_in(proxy_with, gated, page):
    forward = f"proxy_set_header X-Forwarded-For 198.18.$connection.1; proxy_pass {gated.url};"
    relay = proxy_with(http="keepalive_timeout 0;", location=forward)
    for target in ("/shop/roaming", "/shop/still-roaming"):
        visit(page, relay.url + target)
    assert answers(gated, page, "/shop/roaming") == [429, 429, 200]
    assert answers(gated, page, "/shop/still-roaming") == [429, 200]


@pytest.mark.parametrize("scripts", [True, False], ids=["with JavaScript", "without"])
def test_a_frame_in_another_site_gets_in_and_keeps_its_name(gated, start, browser, scripts):
    other = start()
    (other.root / "page").write_text(f'<iframe name=map src="{gated.url}/shop/framed"></iframe>')
    with browser.new_context(java_script_enabled=scripts) as context:
        page = context.new_page()
        page.goto(other.url.replace("127.0.0.1", "localhost"))
        frame = page.frame_locator("iframe")
        if not scripts:
            frame.get_by_role("button", name="Continue").click()
        frame.get_by_text("Welcome").wait_for(state="visible")
        assert page.frames[1].evaluate("name") == "map"


def test_a_frame_that_may_keep_no_cookie_offers_a_new_tab(gated, start, page):
    other, url = start(), f"{gated.url}/shop/boxed{ODD}"
    allowed = "allow-scripts allow-popups allow-popups-to-escape-sandbox"
    (other.root / "page").write_text(f'<iframe sandbox="{allowed}" src="{escape(url)}"></iframe>')
    page.goto(other.url.replace("127.0.0.1", "localhost"))
    with page.context.expect_page() as opened:
        page.frame_locator("iframe").get_by_role("link", name="new tab").click()
    opened.value.get_by_text("Welcome").wait_for(state="visible")
    assert opened.value.url == url


@pytest.mark.parametrize("scripts", [True, False], ids=["with JavaScript", "without"])
def test_a_download_starts_and_the_tab_has_a_way_on(gated, browser, scripts):
    with browser.new_context(java_script_enabled=scripts) as context:
        page = context.new_page()
        with page.expect_download() as download:
            page.goto(f"{gated.url}/shop/files/system.iso", wait_until="commit")
            if not scripts:
                page.get_by_role("button", name="Continue").click()
        assert download.value.path().read_text() == LONG_PAGE
        page.get_by_role("link", name="go on to the site").click()
        page.get_by_text("Welcome").wait_for(state="visible")


@pytest.mark.parametrize(
    ("action", "words"), [("block", "Try again in an hour"), ("throttle", "Wait a minute")]
)
def test_a_refusal_is_a_page_that_says_what_to_do(nginx, page, action, words):
    ruled = rule("swarm", "/**", action, cause="manual", per_minute=1)
    nginx.apply(ruled, nginx=nginx.section | {"challenge_contact": "Write to help@example.org."})
    wait_until(lambda: page.goto(nginx.url).status >= 400)

    text = page.locator("body").inner_text()
    assert words in text
    assert "help@example.org" in text
    assert Reference.parse(text).rule == ruled.number


def test_the_owners_template_has_their_words_style_and_logo_and_lets_a_browser_in(nginx, browser):
    logo = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' width='9' height='9'/%3E"
    (template := nginx.folder / "page.html").write_text(
        f'<img src="{logo}"><h1 style="color: red">Für 5 $ hinein</h1>{{{{ reference }}}}'
        '<form method="POST" action="{{ action }}"><button>Weiter</button></form>'
    )
    own = nginx.section | {"page_template": template}
    nginx.apply(rule("swarm", "/**", "challenge", cause="manual"), nginx=own)
    with browser.new_context(java_script_enabled=False) as context:
        visit(page := context.new_page(), nginx.url, "Für 5 $ hinein")
        expect(page.locator("h1")).to_have_css("color", "rgb(255, 0, 0)")
        expect(page.locator("img")).to_have_js_property("naturalWidth", 9)
    with browser.new_context() as context:
        visit(context.new_page(), nginx.url)


@pytest.mark.parametrize("door", ["shop", "sale"])
def test_without_javascript_the_button_is_the_way_in(gated, browser, door):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        visit(page, f"{gated.url}/{door}/plain{ODD}", HELP)
        page.get_by_role("button", name="Continue").click()
        page.get_by_text("Welcome").wait_for(state="visible")
        assert answers(gated, page, f"/{door}/plain{ODD}") == [429, 200]


def test_with_cookies_blocked_there_is_a_message_and_no_loop(gated, chromium, tmp_path):
    (tmp_path / "Default").mkdir()
    blocked = '{"profile": {"default_content_setting_values": {"cookies": 2}}}'
    (tmp_path / "Default/Preferences").write_text(blocked)
    with chromium.launch_persistent_context(
        tmp_path, executable_path=chromium_binary(), args=OFFLINE
    ) as context:
        visit(context.pages[0], f"{gated.url}/shop/blocked", HELP)
        assert answers(gated, context.pages[0], "/shop/blocked") == [429]


def test_a_proxy_that_strips_cookies_causes_no_loop(proxy_with, gated, page):
    proxy = proxy_with(location=f'proxy_set_header Cookie ""; proxy_pass {gated.url};')
    page.goto(f"{proxy.url}/shop/stripped", wait_until="commit")
    wait_until(lambda: gated.access_log.read_text().count("GET /shop/stripped ") >= 4)
    expect(page.get_by_text(HELP)).to_be_visible()
    assert answers(gated, page, "/shop/stripped") == [429] * 4
