"""With the limits made small: what overflows is marked, and the totals stay exact."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from botguard.analysis import crawlers, heavy
from botguard.model.paths import covering_patterns, pattern_of
from botguard.model.patterns import path_matcher
from tests.support.log_lines import FIREFOX, line


def address(number):
    return f"198.18.{number >> 8}.{number & 255}"


def test_a_heavy_client_survives_a_flood_of_one_shot_addresses(report, monkeypatch):
    monkeypatch.setattr(heavy, "CAPACITY", 400)
    monkeypatch.setattr(heavy, "_KEPT", 50)
    lines = [line(FIREFOX, address=address(n)) for n in range(6000)]
    lines[::10] = [line(FIREFOX, address="203.0.113.7")] * 600
    lines[5001::10] = [line(FIREFOX, address="203.0.113.8")] * 100
    found = report("-", input="".join(lines))
    assert (found["requests"], found["bytes"]) == (6000, 6000 * 512)
    assert [(c["name"], c["requests"], c["at_least"]) for c in found["clients"][:2]] == [
        ("203.0.113.7", 600, False),
        ("203.0.113.8", 100, True),
    ]


def test_only_the_crawler_with_too_many_addresses_is_estimated(report, analyze, monkeypatch):
    monkeypatch.setattr(crawlers, "MAX_ADDRESSES", 1500)
    log = "".join(line("GPTBot" if n < 300 else "CCBot", address=address(n)) for n in range(8300))
    many, few = report("-", input=log)["bots"]
    assert (few["addresses"], few["addresses_estimated"]) == (300, False)
    assert (many["requests"], many["addresses_estimated"]) == (8000, True)
    assert many["addresses"] == pytest.approx(8000, rel=0.1)
    assert f"~{many['addresses']:,}" in analyze("-", input=log).stdout


def test_invented_names_are_pooled_but_listed_crawlers_never_are(report, monkeypatch):
    monkeypatch.setattr(crawlers, "MAX_GUESSED_NAMES", 2)
    log = "".join(line(f"Number{n}Crawler/1") for n in range(10)) + line("GPTBot")
    assert {bot["name"]: bot["requests"] for bot in report("-", input=log)["bots"]} == {
        "(other unlisted bots)": 8,
        "Number0Crawler": 1,
        "Number1Crawler": 1,
        "GPTBot": 1,
    }


@pytest.mark.parametrize(
    ("target", "pattern"),
    [
        ("/", "/"),
        ("/about", "/about"),
        ("/why-we-moved-house/", "/*/"),
        ("/2024/01/moving/", "/*/*/*/"),
        ("/tag/linux/?page=2&x=1", "/tag/*/?page"),
        ("/shop/?filter_size=2", "/shop/?filter_"),
        ("/wp-admin/admin-ajax.php", "/wp-admin/admin-ajax.php"),
        ("/team/app/blame/main/a.js", "/team/app/blame/**"),
        ("example.com:443", "(not a path)"),
    ],
)
def test_path_patterns(target, pattern):
    assert pattern_of(target) == pattern


PARTS = ["/", "/", "?", "&", "=", "_", "shop", "a" * 20, "-", "7", "é", ".php", "feed", " "]


@given(st.lists(st.sampled_from(PARTS), max_size=9).map(lambda parts: "/" + "".join(parts)))
def test_a_pattern_in_a_report_is_one_that_a_rule_on_those_urls_could_use(target):
    assert pattern_of(target) in next(covering_patterns([target, target]))
    assert path_matcher(pattern_of(target))(target)
