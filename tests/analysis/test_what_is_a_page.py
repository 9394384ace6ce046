"""A page is what the daemon counts as one, where the log says whether a backend was reached."""

import re

import pytest

from botguard.analysis.pages import Pages
from botguard.logs.parser import LogParser
from botguard.model.own_log import FORMAT
from botguard.model.paths import pattern_of
from botguard.model.targets import PAGE
from botguard.settings.schema import Settings
from tests.support.engine import Guard
from tests.support.invented import CHROME
from tests.support.log_lines import CLAUDE, CLIENT, START, line


def timed(target, status, upstream):
    return line(target=target, status=status, tail=f' rt=0.1 urt="{upstream}"')


def own(target, status, upstream, rule="-"):
    values = {
        "msec": f"{START:.3f}",
        "remote_addr": CLIENT,
        "request": f"GET {target} HTTP/1.1",
        "status": str(status),
        "body_bytes_sent": "512",
        "http_user_agent": CLAUDE,
        "upstream_response_time": upstream,
        "botguard_met": rule,
    }
    return re.sub(r"\$(\w+)", lambda name: values.get(name[1], "-"), FORMAT) + "\n"


@pytest.mark.parametrize(
    ("logged", "pattern"),
    [
        (timed("/docs", 200, "0.2"), "/docs"),
        (timed("/docs", 200, "-"), None),
        (timed("/thumb/a.png", 200, "0.2"), "/thumb/*"),
        (timed("/thumb/a.png", 200, "-"), None),
        (timed("/robots.txt", 200, "0.2"), None),
        (timed("/docs", 429, "-"), "/docs"),
        (own("/docs", 403, "-", "block"), "/docs"),
        (own("/docs", 403, "-"), None),
        (own("/thumb/a.png", 403, "0.2"), "/thumb/*"),
    ],
)
def test_the_logs_marks_count_as_they_do_in_the_daemon(report, logged, pattern):
    found = report("-", input=logged * 10)
    assert [path["name"] for path in found["paths"]] == ([pattern] if pattern else [])
    assert found["pages"] == found["bots"][0]["pages"] == (10 if pattern else 0)

    guard, request = Guard(), LogParser().parse_line(logged.encode())
    guard.ask(10, CLAUDE, target=request.target, status=request.status, marks=request.marks)
    sources = guard.engine.status()["sources"]
    assert any(source["pages_per_hour"] for source in sources) == bool(pattern)


@pytest.mark.parametrize(
    ("second", "upstream", "manner"),
    [("/about", "-", "but loaded no assets"), ("/a.css", "0.1", "and loaded assets")],
)
def test_what_served_a_request_does_not_make_it_an_asset(report, second, upstream, manner):
    browser = {"agent": CHROME, "referer": "https://blog.example/"}
    log = line(target="/?s=a", tail=' urt="0.2"', **browser)
    log += line(target=second, tail=f' urt="{upstream}"', **browser)
    assert manner in report("-", "--client", CLIENT, input=log * 1500)["findings"][0]


@pytest.mark.parametrize("exempt", [[], ["/?hook=pay"]])
def test_urls_that_differ_only_in_their_values_are_judged_as_the_daemon_would(exempt):
    targets = Settings(pages={"exempt": exempt}).pages.targets()
    urls = [
        "/?hook=pay",
        "/?hook=x",
        "/a=b/c.css?v=1",
        "/a=b/c?v=1",
        "/x?_=1&a=2",
        "/x?&a=1",
        "/x?",
    ]
    pages = Pages(targets)
    expected = [pattern_of(url) if targets.kind(url) == PAGE else "" for url in urls]
    assert pages.by_url(pages.without_values(urls)) == expected
