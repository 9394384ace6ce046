"""What a visitor who is stopped is shown, and the owner's template for it."""

import html
import re

import pytest
from click.testing import CliRunner

from botguard.cli.main import main
from botguard.model.references import Reference
from botguard.nginx.template import BUILT_IN, PAGES
from tests.support.nginx import BROWSER, VISITOR, rule

BLOCK = rule("client", VISITOR)
THROTTLE = rule("client", VISITOR, "throttle", per_minute=1)
OWN = BUILT_IN.read_text()
ODD = """Zoë's Bücher "$host" ${uri} $1 \\n \\ ; } # 书店\n"""


def refusal(nginx, **request):
    return [nginx.get(**request) for _ in range(5)][-1]


@pytest.fixture
def template(nginx):
    path = nginx.folder / "page.html"

    def use(content, *rules):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return nginx.try_apply(*rules, nginx=nginx.section | {"page_template": path})

    return use


@pytest.mark.parametrize("server", ["", "limit_req zone=own burst=99 nodelay;"])
@pytest.mark.parametrize(("ruled", "status", "wait"), [(BLOCK, 403, "3600"), (THROTTLE, 429, "60")])
def test_a_browser_gets_a_page_and_a_program_a_line(start, server, ruled, status, wait):
    nginx = start(http="limit_req_zone $host zone=own:1m rate=999r/s;", server=server)
    nginx.apply(rule("client", VISITOR, ruled.action, per_minute=1, pass_percent=1))
    kinds = {"text/html": {}, "text/plain": {"Accept": "*/*"}}
    for kind, headers in kinds.items():
        answers = (nginx.get(f"/{n}", headers=headers) for n in range(20))
        answer = next(each for each in answers if each.status != 200)
        assert (answer.status, answer.headers["Content-Type"]) == (status, kind)
        assert (answer.headers["Retry-After"], answer.headers["Cache-Control"]) == (
            wait,
            "no-store",
        )
        assert Reference.parse(answer.body.decode()).rule == ruled.number
        assert len(answer.body) < {"text/html": 1200, "text/plain": 60}[kind]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_owners_text_stays_text_however_long(nginx, template, encoding):
    text = OWN.replace("<main>", f"<main><pre>{ODD * 150}</pre>").replace("\n", "\r\n")
    assert not template(text.encode(encoding), BLOCK).error
    page = html.unescape(nginx.get().body.decode("ascii"))
    assert page.startswith("<!doctype html>")
    assert re.search("(?s)<pre>(.*)</pre>", page)[1] == ODD * 150
    assert "warn" not in nginx.test().stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (OWN.replace("{{ reference }}", ""), "must show {{ reference }}"),
        (OWN.replace("{{ reference }}", "{{ referenz }}"), "'referenz' is undefined"),
        (OWN.replace('method="post"', ""), '"gate" must have a <form'),
        (OWN.replace("<button>Continue</button>", ""), "with a <button>"),
        (OWN + "<!-- not closed", "never closed"),
        ("<p>\n{% if %}", "line 2"),
        ("{{ 1 / 0 }}", "division by zero"),
        (OWN + "x" * 16_000, "the most is 16,000"),
        (OWN + "x" * 100_000, "at most 100,000 bytes"),
        ((OWN + "é").encode("cp1252"), "UTF-8"),
        (OWN.encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_a_bad_template_is_named_and_costs_no_rule(nginx, template, content, cause):
    applied = template(content, BLOCK)
    assert cause in applied.error
    assert "page.html" in applied.error
    assert applied.live
    assert b"This request was blocked" in nginx.get().body


def test_the_printed_template_works_and_each_page_can_be_previewed(tmp_path):
    printed = CliRunner().invoke(main, ["page"]).stdout
    (tmp_path / "page.html").write_text(printed.replace("<main>", "<main>Our shop"))
    config = tmp_path / "botguard.toml"
    config.write_text(f'[nginx]\npage_template = "{tmp_path}/page.html"')
    pages = {CliRunner().invoke(main, ["page", n, "--config", str(config)]).stdout for n in PAGES}
    assert len(pages) == len(PAGES)
    assert all("Our shop" in page and Reference.parse(page) for page in pages)


@pytest.mark.parametrize(
    ("name", "headers"),
    [
        (" StatusCake", {}),
        (" SkypeUriPreview Preview/0.5", {}),
        (" PowerShell/7.5.0", {}),
        (" Chrome-Lighthouse", {}),
        (" Zotero/7.0", {}),
        (" LanternUptime/2", {}),
        (" Thunderbird/128.0", {"Accept": "image/avif,image/*;q=0.8,*/*;q=0.5"}),
        ("", {"Accept": "*/*"}),
        ("", {"Accept": ""}),
        ("", {"Range": "bytes=10-"}),
        ("", {"Upgrade": "websocket", "Connection": "Upgrade"}),
    ],
)
def test_only_a_browsers_navigation_meets_the_gate_or_the_queue(nginx, name, headers):
    nginx.apply(rule("swarm", "/**", "challenge"), rule("swarm", "/sale/**", "queue", per_minute=9))
    for target in ("/", "/sale/"):
        assert nginx.get(target, agent=BROWSER + name, headers=headers).status in (200, 206)
        assert nginx.get(target).status == 429


@pytest.mark.parametrize(
    "agent",
    [
        "Mozilla/5.0 (Linux; Android 10; CUBOT X30) AppleWebKit/537.36 (KHTML, like Gecko)",
        "Mozilla/5.0 (X11) AppleWebKit/537.36 (KHTML, like Gecko) HeadlessChrome/140.0.0.0",
    ],
)
def test_a_phone_named_like_a_robot_and_a_headless_browser_do(nginx, agent):
    nginx.apply(rule("swarm", "/**", "challenge"))
    assert nginx.get(agent=agent).status == 429


def test_what_says_that_it_is_no_navigation_shares_the_throttle_beside_a_queue(nginx):
    beside = rule("swarm", "/**", "throttle", per_minute=1, trait="no-pass")
    nginx.apply(rule("swarm", "/**", "queue", per_minute=9), beside)
    assert refusal(nginx, headers={"Accept": "*/*"}).status == 429
