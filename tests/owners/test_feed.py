"""The daemon's copy of the table."""

import gzip
import os
from pathlib import Path

import pytest

from botguard.model.errors import ConfigError
from botguard.model.owners import NO_OWNERS
from botguard.model.text import DAY, HOUR
from botguard.owners import build, feed
from botguard.owners.feed import OwnerFeed
from botguard.owners.source import open_owners
from botguard.settings.schema import Settings
from tests.support.feeds import FakeFeeds
from tests.support.owners import owners_tsv, write_owners

NOW = 1_800_000_000
ADDRESS = "198.18.0.1"
NETWORKS = [f"198.18.{n}.0/24" for n in range(0, 20, 2)]
OLD, NEW = {(64500, "Old Cloud"): NETWORKS}, {(64501, "New Cloud"): NETWORKS}
SMALL = {(64501, "New Cloud"): NETWORKS[:2]}


def packed(owners):
    return gzip.compress(owners_tsv(owners).encode())


@pytest.fixture
def publisher():
    with FakeFeeds() as stand_in:
        stand_in.publish_owners(OLD)
        yield stand_in


@pytest.fixture
def state(tmp_path):
    (tmp_path / "state").mkdir()
    return tmp_path / "state"


@pytest.fixture
def settings(publisher, state):
    def make(file=None, enabled=True):
        verify = {"feed_mirror": publisher.url, "enabled": enabled}
        return Settings(state_dir=state, verify=verify, owners={"file": file})

    return make


def test_the_table_outlives_a_restart_and_is_fetched_daily(settings, publisher):
    first = OwnerFeed(settings())
    assert first.cached() is NO_OWNERS
    table, troubles = first.refresh(NOW)
    assert (table.find(ADDRESS), troubles) == (64500, [])
    assert publisher.requests == [("GET", "/iptoasn.com/data/ip2asn-combined.tsv.gz")]

    second = OwnerFeed(settings())
    assert second.cached().name(64500) == open_owners(settings()).name(64500) == "Old Cloud"
    assert second.refresh(NOW + DAY) == (None, [])
    publisher.publish_owners(NEW)
    assert second.refresh(NOW + DAY + 23 * HOUR) == (None, [])
    assert len(publisher.requests) == 2
    assert second.refresh(NOW + 2 * DAY)[0].find(ADDRESS) == 64501
    assert table.find(ADDRESS) == 64500


@pytest.mark.parametrize(
    ("response", "words"),
    [
        (("", 503), "HTTP Error 503"),
        ((packed(NEW), 200, {"Content-Length": 9000}), "it was cut short"),
        ((packed(NEW)[:-12],), "the compressed data is cut short"),
        (("",), "it holds no range"),
        (("<html>Sign in to the network</html>",), "line 1: expected five columns"),
        ((packed(SMALL),), "it is less than half the size"),
        ((packed({(1, "All"): [*NETWORKS, "32.0.0.0/3"]}),), "it gives AS1 more of the internet"),
        ((packed({(1, "All"): [*NETWORKS, "2000::/3"]}),), "it gives AS1 more of the internet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_download_leaves_the_last_good_copy_and_is_said_once(
    settings, publisher, state, response, words
):
    owners = OwnerFeed(settings())
    owners.refresh(NOW)
    publisher.publish(feed.URL, *response)
    table, (trouble,) = owners.refresh(NOW + DAY)
    assert (table, trouble.journal_only, trouble.lasting) == (None, True, False)
    assert f"ip2asn-combined.tsv.gz: {words}" in trouble.text
    assert owners.refresh(NOW + DAY + HOUR) == (None, [])
    assert OwnerFeed(settings()).cached().find(ADDRESS) == 64500
    assert os.listdir(state) == [feed.FILE_NAME]


def test_a_table_that_stays_small_for_a_month_is_believed(settings, publisher):
    OwnerFeed(settings()).refresh(NOW)
    publisher.publish_owners(SMALL)
    assert OwnerFeed(settings()).refresh(NOW + 30 * DAY)[0].find(ADDRESS) == 64501


def test_a_download_is_limited_in_size_and_time(settings, publisher, monkeypatch):
    publisher.publish(feed.URL, bytes(30_000_001))
    assert "larger than 30 MB" in OwnerFeed(settings()).refresh(NOW)[1][0].text
    monkeypatch.setattr(feed, "DOWNLOAD_SECONDS", 0.05)
    publisher.hanging = True
    assert "took too long" in OwnerFeed(settings()).refresh(NOW)[1][0].text


def test_a_state_folder_that_cannot_be_written_is_a_trouble(settings, state):
    state.rmdir()
    table, (trouble,) = OwnerFeed(settings()).refresh(NOW)
    assert table is None
    assert f"cannot write {state}/owners.bin: No such file" in trouble.text


def test_with_verification_off_nothing_is_fetched_or_used(settings, publisher):
    OwnerFeed(settings()).refresh(NOW)
    off = OwnerFeed(settings(enabled=False))
    assert (off.cached(), off.refresh(NOW + DAY)) == (NO_OWNERS, (None, []))
    assert len(publisher.requests) == 1


def test_a_damaged_copy_counts_as_none_and_is_built_again(settings, state):
    OwnerFeed(settings()).refresh(NOW)
    path = state / feed.FILE_NAME
    good = path.read_bytes()
    # The magic, the checksum, the two counts and the body.
    flipped = [good[:n] + bytes([good[n] ^ 1]) + good[n + 1 :] for n in (0, 8, 12, 15, 16, 19, 60)]
    for content in (b"", good[:20], good[:-1], good + b"\0", *flipped):
        path.write_bytes(content)
        assert OwnerFeed(settings()).cached() is open_owners(settings()) is NO_OWNERS
    path.unlink()
    os.mkfifo(path)
    assert OwnerFeed(settings()).refresh(NOW)[0].find(ADDRESS) == 64500


def test_the_operators_file_is_followed_as_it_changes(settings, publisher, tmp_path):
    OwnerFeed(settings()).refresh(NOW)
    path = tmp_path / "mine.tsv"
    owners = OwnerFeed(settings(write_owners(path, NEW), enabled=False))
    assert owners.cached() is NO_OWNERS
    assert owners.refresh(NOW)[0].find(ADDRESS) == 64501
    assert owners.refresh(NOW) == (None, [])
    write_owners(path, OLD)
    assert owners.refresh(NOW)[0].find(ADDRESS) == 64500

    path.unlink()
    table, (trouble,) = owners.refresh(NOW)
    assert table is None
    assert trouble.text.startswith(f"owners.file: {path}: No such file or directory\n")
    assert OwnerFeed(settings(path)).cached().find(ADDRESS) == 64500
    assert OwnerFeed(settings()).cached() is NO_OWNERS
    assert len(publisher.requests) == 1


def test_commands_use_the_daemons_copy_only_while_it_matches_the_file(
    settings, state, tmp_path, monkeypatch
):
    mine = settings(write_owners(tmp_path / "mine.tsv", OLD))
    assert open_owners(mine).find(ADDRESS) == 64500
    assert not os.listdir(state)
    OwnerFeed(mine).refresh(NOW)
    with monkeypatch.context() as patch:
        patch.delattr(build, "compile_file")
        assert open_owners(mine).find(ADDRESS) == 64500
    write_owners(mine.owners.file, NEW)
    assert open_owners(mine).find(ADDRESS) == 64501
    mine.owners.file.unlink()
    with pytest.raises(ConfigError, match=r"mine\.tsv: No such file"):
        open_owners(mine)


def test_a_path_that_no_file_can_have_is_a_trouble(settings):
    assert "null byte" in OwnerFeed(settings(Path("a\0b"))).refresh(NOW)[1][0].text


def test_a_download_of_blank_lines_is_refused(settings, publisher):
    publisher.publish(feed.URL, gzip.compress(b"\n" * 2_000_000))
    table, (trouble,) = OwnerFeed(settings()).refresh(NOW)
    assert (table, "more than 1,500,000 lines" in trouble.text) == (None, True)


def test_a_redirects_own_body_is_not_read(settings, publisher):
    endless = {"Location": "/moved", "Content-Length": 10**15}
    publisher.publish(feed.URL, "", 302, endless)
    publisher.publish("/moved", packed(NEW))
    table, troubles = OwnerFeed(settings()).refresh(NOW)
    assert (troubles, table.find(ADDRESS)) == ([], 64501)
