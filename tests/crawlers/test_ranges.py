import json
from types import SimpleNamespace

import pytest

from botguard.crawlers import ranges
from botguard.crawlers.directory import CrawlerDirectory
from botguard.crawlers.ranges import CDN_FEEDS, RangeFeeds
from botguard.model.bots import Bot
from botguard.model.events import PublishedRanges
from botguard.model.text import DAY, HOUR
from botguard.settings.schema import Settings
from tests.support.feeds import FakeFeeds, prefixes

NOW = 1_800_000_000
BOT = Bot("OneBot", "search", range_feeds=("https://one.example/a", "https://one.example/b"))
ONE_BOT = SimpleNamespace(major=[BOT])
OLD, NEW, CDN = "198.51.100.0/24", "203.0.113.0/24", "192.0.2.0/24"


@pytest.fixture
def publishers():
    with FakeFeeds() as stand_in:
        stand_in.publish_for(BOT, OLD)
        for (url,) in CDN_FEEDS.values():
            stand_in.publish(url, CDN)
        yield stand_in


@pytest.fixture
def start(publishers, tmp_path):
    def start(directory=ONE_BOT, state_dir=tmp_path, **verify):
        verify["feed_mirror"] = publishers.url
        return RangeFeeds(Settings(state_dir=state_dir, verify=verify), directory)

    return start


def test_every_list_of_the_real_table_is_fetched_once(start, publishers):
    directory = CrawlerDirectory(custom=())
    for bot in directory.major:
        publishers.publish_for(bot, OLD)
    (published,) = start(directory).refresh(NOW)
    assert {"Googlebot", "ClaudeBot", "GPTBot"} < set(published.crawlers)
    assert set(published.crawlers.values()) == {(OLD,)}
    assert published.cdns == dict.fromkeys(("Cloudflare", "CloudFront", "Fastly"), (CDN,))
    assert len(publishers.requests) == len(set(publishers.requests))


def test_lists_outlive_a_restart_and_are_fetched_daily(start, publishers):
    start().refresh(NOW)
    publishers.publish_for(BOT, NEW)
    publishers.requests.clear()
    feeds = start()
    assert feeds.cached(NOW).crawlers == {"OneBot": (OLD,)}
    feeds.refresh(NOW + 23 * HOUR)
    assert not publishers.requests
    assert feeds.refresh(NOW + DAY)[0].crawlers == {"OneBot": (NEW,)}


def test_a_bad_list_leaves_the_last_good_copy_until_that_is_too_old(start, publishers):
    feeds = start()
    feeds.refresh(NOW)
    publishers.publish(BOT.range_feeds[0], prefixes("0.0.0.0/1"))
    published, trouble = feeds.refresh(NOW + DAY)
    assert published.crawlers == start().cached(NOW + DAY).crawlers == {"OneBot": (OLD,)}
    assert "one.example/a: it claims more" in trouble.text
    assert trouble.journal_only
    assert feeds.refresh(NOW + DAY + HOUR) == [published]
    assert not feeds.cached(NOW + 31 * DAY).crawlers
    assert feeds.cached(NOW + 99 * DAY).cdns


def test_half_an_operators_ranges_are_not_published(start, publishers):
    publishers.publish(BOT.range_feeds[1], "", 503)
    feeds = start()
    assert not feeds.refresh(NOW)[0].crawlers
    publishers.publish(BOT.range_feeds[1], prefixes(NEW))
    assert feeds.refresh(NOW + HOUR)[0].crawlers == {"OneBot": (OLD, NEW)}


def test_hung_publishers_are_given_up_on(start, publishers, monkeypatch):
    monkeypatch.setattr(ranges, "SECONDS_EACH", 0.05)
    publishers.hanging = True
    assert "took too long\nAnd 2 others" in start().refresh(NOW)[1].text


@pytest.mark.parametrize(
    "content",
    [
        "{",
        "[]",
        json.dumps({"version": 2, "feeds": {}}),
        json.dumps(
            {
                "version": 1,
                "feeds": {url: {"fetched": NOW, "networks": ["x;"]} for url in BOT.range_feeds},
            }
        ),
    ],
)
def test_a_damaged_cache_counts_as_empty(start, tmp_path, content):
    (tmp_path / ranges.FILE_NAME).write_text(content)
    assert start().cached(NOW) == PublishedRanges({}, {})


def test_ranges_are_used_even_if_they_cannot_be_saved(start, tmp_path):
    published, trouble = start(state_dir=tmp_path / "missing").refresh(NOW)
    assert published.crawlers
    assert "cannot write" in trouble.text


def test_with_verification_off_nothing_is_fetched(start, publishers):
    assert start(enabled=False).refresh(NOW) == []
    assert not publishers.requests
