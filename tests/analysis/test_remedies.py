"""Each cause that the owner can remove, and a near miss of it that must stay silent."""

from random import Random

import pytest

from botguard.crawlers.robots_txt import RobotsTxt
from botguard.model.text import DAY, HOUR
from botguard.report.causes import CACHE_SNIPPET
from tests.support.invented import CHROME, people, spread, swarm, text_of
from tests.support.log_lines import CLAUDE, GOOGLE
from tests.support.nginx import Nginx
from tests.support.web import WebServer

SHA = "3f786850e387550fdab836ed7e6dc881de23001b"
READERS = people(400)


@pytest.fixture
def of(report):
    return lambda *parts, options=(): report("-", *options, input=text_of(*parts))


def kinds(found):
    return [remedy["kind"] for remedy in found["remedies"]]


def crawl(target, count=2000, agent=CLAUDE, **fields):
    rows = spread(count, agent=agent, **fields)
    return [row | {"target": target.format(n=n)} for n, row in enumerate(rows)]


def loop(count=3000, **fields):
    """Ten browsers, each of which asks again and again for a while."""
    asked = {"agent": CHROME, "target": "/img/none.png", "referer": "https://blog.example/a/?k=1"}
    return [
        row
        for n in range(10)
        for row in spread(
            count // 10, n * HOUR, n * HOUR + 20, address=f"198.51.100.{n}", **asked | fields
        )
    ]


def front_page(count=3000, **fields):
    return swarm(count, 0, HOUR, "assets", **{"target": "/", "size": 30_000} | fields)


@pytest.mark.parametrize("tail", ["", " urt=0.150"], ids=["static", "by the backend"])
def test_a_missing_file_comes_first_and_nobody_gets_a_rule(of, tail):
    found = of(READERS, loop(status=404, tail=tail))
    assert found["findings"][0].startswith("/img/none.png is missing, and was asked for ")
    assert found["findings"][0].endswith("linked from https://blog.example/a/")
    assert (found["remedies"][0]["requests"], found["culprits"]) == (3000, [])


def test_a_file_that_browsers_do_not_keep(of):
    (remedy,) = of(READERS, loop(size=50_000))["remedies"]
    assert (remedy["kind"], remedy["requests"]) == ("uncached", 2990)
    assert "expires 1d;" in remedy["finding"]


@pytest.mark.parametrize(
    "rows",
    [
        loop(300, status=404),
        crawl("/old/{n}.png", status=404),
        crawl("/wp-login.php", status=404),
        loop(status=304, size=0),
        swarm(3000, 0, HOUR, target="/logo.png"),
        loop(tail=' "203.0.113.5"'),
        [row | {"time": row["time"] - 3 * DAY} for row in loop(status=404)],
    ],
    ids=["few", "many files", "a probe", "kept", "once each", "behind a proxy", "mended since"],
)
def test_files_that_are_no_fault(of, rows):
    assert not {"missing", "uncached"} & set(kinds(of(READERS, rows)))


TRAPS = {
    "/shop/?filter_size={n}&page=2": ("/*?filter", "filters"),
    "/shop/page/{n}/?x=1&orderby=price": ("/*&orderby=", "sort orders"),
    "/events/2031-05-01/?v={n}": ("/events/20", "calendars"),
    "/agenda.php?month={n}": ("/*?month=", "calendars"),
    "/forum/index.php?sid={n:032}": ("/*?sid=", "session ids"),
    "/item;jsessionid={n:032}": ("/*;jsessionid=", "session ids"),
    f"/ann/tool/blame/commit/{SHA}/f{{n}}.c": ("/*/blame/", "old revisions"),
    f"/ann/tool/-/tree/{SHA}/d{{n}}": ("/*/tree/", "old revisions"),
    "/w/index.php?title=A&oldid={n}": ("/*&oldid=", "old revisions"),
    "/?s=word{n}": ("/*?s=", "searches"),
}


@pytest.mark.parametrize("target", TRAPS)
def test_the_lines_for_a_trap_close_what_was_promised_and_nothing_else(of, target):
    rows = crawl(target)
    (remedy,) = of(READERS, rows, crawl("/blog/post-{n}/", 500))["remedies"]
    line, name = TRAPS[target]
    assert f"Disallow: {line}" in remedy["lines"]
    assert f"({name})" in remedy["finding"]
    robots = RobotsTxt("\n".join(("User-agent: *", *remedy["lines"])))
    assert sum(robots.forbids("ClaudeBot", row["target"]) for row in rows) == remedy["requests"]
    assert not any(robots.forbids("ClaudeBot", row["target"]) for row in READERS)


@pytest.mark.parametrize(
    "rows",
    [
        crawl("/?p={n}"),
        crawl("/blog/?page={n}&posts=5"),
        crawl("/modules.php?sid={n}"),
        crawl("/events/2024/05/gala-{n}/"),
        crawl("/news/archive/{n}/"),
        crawl("/shop/?orderby={n}", 40),
        crawl("/shop/?orderby={n}", status=429),
        crawl("/shop/?orderby={n}", tail=" 0.001"),
        swarm(2000),
    ],
    ids=[
        "ids",
        "paging",
        "a story",
        "an event",
        "an archive",
        "few",
        "refused",
        "cheap",
        "unnamed",
    ],
)
def test_what_no_disallow_line_would_mend(of, rows):
    assert "trap" not in kinds(of(READERS, rows))


def test_nothing_is_promised_of_a_crawler_that_ignores_robots_txt(of, tmp_path):
    robots = tmp_path / "robots.txt"
    robots.write_text("User-agent: *\nDisallow: /private/\n")
    rows = crawl("/?s={n}") + crawl("/private/{n}", 100) + crawl("/?s={n}", 900, GOOGLE)
    (remedy,) = of(READERS, rows, options=("--robots", robots))["remedies"]
    assert remedy["requests"] == 900


def test_a_cache_saves_all_but_one_page_a_minute(of):
    (remedy,) = of(READERS, front_page(tail=" 0.200"))["remedies"]
    assert (remedy["kind"], remedy["names"][0]) == ("repeat", "/")
    assert 2900 <= remedy["requests"] <= 3000 - 60
    assert remedy["seconds"] == pytest.approx(0.2 * remedy["requests"])


@pytest.mark.parametrize(
    "rows",
    [
        [row | {"size": 30_000 + Random(n).randrange(900)} for n, row in enumerate(front_page())],
        front_page(method="POST"),
        front_page(user="ann"),
        front_page(target="/cart/"),
        front_page(tail=" urt=-"),
        front_page(tail=" 0.001"),
        spread(3000, 0, HOUR, agent=CHROME, target="/news/"),
        swarm(1200, target="/"),
    ],
    ids=["personal", "posts", "signed in", "a cart", "cached", "cheap", "one reader", "far apart"],
)
def test_what_a_cache_would_not_save(of, rows):
    assert "repeat" not in kinds(of(READERS, rows))


def test_the_snippet_saves_what_was_promised_and_keeps_nobodys_own_page(report, tmp_path):
    _, zone, _, *beside = (line.replace("fastcgi_", "proxy_") for line in CACHE_SNIPPET)
    zone = zone.replace("/var/cache", str(tmp_path))
    with WebServer() as backend:
        passing = f"proxy_pass {backend.url};"
        with Nginx(tmp_path / "before", location=passing) as nginx:
            for n in range(200):
                nginx.get(f"/news/{n % 5}/", address=f"198.51.100.{n}")
        logged = nginx.access_log.read_text().replace("\n", " 0.500\n")
        (remedy,) = report("-", input=logged)["remedies"]
        with Nginx(tmp_path / "after", http=zone, location="".join((passing, *beside))) as nginx:
            backend.requests.clear()
            for n in range(200):
                nginx.get(f"/news/{n % 5}/", address=f"198.51.100.{n}")
            assert 200 - len(backend.requests) == remedy["requests"] == 195
            nginx.get("/news/0/", headers={"Cookie": "user=ann"})
            assert len(backend.requests) == 6


def test_each_site_has_its_own_findings(report):
    lines = [("shop.example:443 ", crawl("/?s={n}")), ("blog.example:443 ", READERS)]
    text = "".join(site + line for site, rows in lines for line in text_of(rows).splitlines(True))
    (remedy,) = report("-", input=text)["remedies"]
    assert remedy["finding"].startswith("At shop.example: Crawlers are caught")


def test_patterns_rank_by_time_and_by_bytes_and_no_time_is_not_none(of, analyze):
    rows = (
        crawl("/cheap/{n}", 900, tail=" 0.010")
        + crawl("/dear/{n}", 20, tail=" 3.000")
        + crawl("/untimed/{n}", 200)
        + crawl("/film/{n}.mp4", 3, size=10**8)
    )
    found = of(rows)
    assert [(p["name"], p["seconds"], p["timed"]) for p in found["paths"]] == [
        ("/dear/*", 60, 20),
        ("/untimed/*", None, 0),
        ("/cheap/*", 9, 900),
    ]
    heaviest = found["paths_by_bytes"][0]
    assert (heaviest["name"], heaviest["bytes"]) == ("/film/*", 3 * 10**8)
    words = " ".join(analyze("-", input=text_of(rows)).stdout.split())
    assert "It was logged for 82% of the pages." in words


@pytest.mark.parametrize(
    ("other_work", "crawled", "words"),
    [
        (2, 100, "is big enough"),
        (5, 9000, "is the right size once the crawlers are gone"),
        (12, 100, "is too small, even without the crawlers"),
    ],
)
def test_whether_the_instance_is_the_right_size(of, other_work, crawled, words):
    options = ("--instance-type", "t4g.micro", "--background-cpu", other_work, "--cpu-per-page", 1)
    found = of(READERS, crawl("/post/{n}", crawled), options=options)
    (said,) = (text for text in found["findings"] if text.startswith(f"The t4g.micro {words}"))
    price = "A t4g.small would fit, at $12.26 a month in us-east-1, which is $6.13 more."
    assert (price in said) == (kinds(found) == ["size"]) == (words != "is big enough")


def test_the_size_is_not_judged_without_a_type_or_on_one_busy_hour(of):
    busy = crawl("/post/{n}", 9000, ends=HOUR)
    assert kinds(of(busy, options=("--instance-type", "t4g.micro"))) == []
    assert kinds(of(READERS, crawl("/post/{n}", 9000))) == []
