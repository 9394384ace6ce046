import pytest

from botguard.logs.files import find_logs, rotated_siblings, with_rotations
from botguard.model.errors import BotguardError

OLDEST_FIRST = [
    *("access-20260226.log.gz", "access.log-2026-02-27.zst", "access.log-20260228.gz"),
    *("access.log-20260301", "access.log.10.gz", "access.3.log", "access.log.2.xz"),
    *("access.log.1", "access.log.gz.1", "access.log"),
]
OTHERS = ["access.log.swp", "error.log", "error.log.1", "shop.access.log", ".hidden"]


@pytest.fixture
def folder(tmp_path):
    for name in OLDEST_FIRST + OTHERS:
        (tmp_path / name).touch()
    return tmp_path


def names(paths):
    return [path.name for path in paths]


def test_siblings_come_oldest_first(folder):
    assert names(rotated_siblings(folder / "access.log")) == OLDEST_FIRST[:-1]
    assert rotated_siblings(folder / "nowhere/access.log") == []


@pytest.mark.parametrize("live", ["10.0.0.1.log", "site-20240101.log", "access_log", "web.1"])
def test_a_live_name_may_itself_look_rotated(tmp_path, live):
    for name in (live, f"{live}.1", f"{live}.2.gz"):
        (tmp_path / name).touch()
    assert names(rotated_siblings(tmp_path / live)) == [f"{live}.2.gz", f"{live}.1"]


def test_the_hosts_logs_bring_their_rotations(folder):
    assert names(with_rotations([f"{folder}/*access.log"])) == [*OLDEST_FIRST, "shop.access.log"]


def test_a_folder_gives_all_but_error_logs_and_hidden_files(folder):
    assert names(find_logs([str(folder)])) == [*OLDEST_FIRST, "access.log.swp", "shop.access.log"]


def test_a_file_named_several_ways_is_read_once(folder):
    (folder / "link").symlink_to("access.log.1")
    found = find_logs([f"{folder}/access.log.1*", f"{folder}/link", f"{folder}/access.log.1"])
    assert names(found) == ["access.log.10.gz", "access.log.1"]


def test_a_name_with_glob_characters_is_taken_as_it_is(tmp_path):
    (tmp_path / "a[1].log").touch()
    assert names(find_logs([f"{tmp_path}/a[1].log"])) == ["a[1].log"]


def test_an_empty_folder_is_an_error(tmp_path):
    with pytest.raises(BotguardError, match="no log files in"):
        find_logs([str(tmp_path)])
