import json
import os
import sqlite3
from contextlib import closing

import pytest

from botguard.model.errors import BotguardError
from botguard.store import database
from botguard.store.folder import InUseError, holding
from botguard.store.reader import read_records, read_status
from botguard.store.store import NotSavedError, Store
from tests.support.faults import full_disk
from tests.support.statuses import draining

STATUS = json.loads(json.dumps(draining(1_790_000_000)))


def saved(state_dir, **records):
    with closing(Store(state_dir)) as store:
        store.update("records", records)
        store.update("notes", {"status": json.dumps(STATUS)})
        store.commit()
    return state_dir / "state.db"


def test_rows_are_set_replaced_and_deleted(tmp_path):
    saved(tmp_path, a="1", b="2")
    saved(tmp_path, a=None, b="3", c="4")
    assert read_records(tmp_path) == {"b": "3", "c": "4"}


def test_a_failed_commit_saves_nothing_and_the_next_saves_it_all(tmp_path):
    saved(tmp_path, lines="1")
    with closing(Store(tmp_path)) as store:
        store.commit()
        store.update("records", {"lines": "2"})
        store.update("positions", {str(number): "0" + " " * 9000 for number in range(200)})
        with full_disk(above=100_000), pytest.raises(NotSavedError):
            store.commit()
        on_disk = Store(tmp_path)
        assert (on_disk.rows("records"), on_disk.rows("positions")) == ({"lines": "1"}, {})
        store.commit()
    with closing(Store(tmp_path)) as store:
        assert (store.rows("records"), len(store.rows("positions"))) == ({"lines": "2"}, 200)


def test_state_opens_on_a_full_disk(tmp_path):
    saved(tmp_path, a="1")
    with full_disk(), closing(Store(tmp_path)) as store:
        store.prepare()
        assert (store.rows("records"), store.kept_aside) == ({"a": "1"}, None)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"not a database" * 100,
        lambda content: content[: len(content) // 2],
        lambda content: content[:4096] + b"\xff" * (len(content) - 4096),
        lambda content: b"",
    ],
    ids=["overwritten", "cut", "pages", "empty"],
)
def test_a_corrupt_file_is_kept_aside_and_never_overwritten(tmp_path, damage):
    kept = {}
    for _ in range(2):
        path = saved(tmp_path, a='"word"')
        path.write_bytes(content := damage(path.read_bytes()))
        with closing(Store(tmp_path)) as store:
            store.commit()
            kept[store.kept_aside] = content
        assert read_records(tmp_path) == {}
    assert len(kept) == 2
    assert {path: path.read_bytes() for path in kept} == kept


def test_damage_is_not_hidden_by_the_log_that_a_kill_leaves(tmp_path):
    with closing(Store(tmp_path)) as killed:
        killed.commit()
        left = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    for name, content in (left | {"state.db": b"rubbish" * 999}).items():
        (tmp_path / name).write_bytes(content)
    assert Store(tmp_path).kept_aside.read_bytes() == b"rubbish" * 999


def test_a_file_deleted_under_the_daemon_is_written_again_whole(tmp_path):
    path = saved(tmp_path, a="1")
    with closing(Store(tmp_path)) as store:
        store.commit()
        path.unlink()
        store.commit()
        assert read_records(tmp_path) == {"a": "1"}


@pytest.mark.parametrize("opener", [Store, read_status, read_records])
def test_state_from_a_newer_version_is_refused_and_left_alone(tmp_path, opener):
    path = saved(tmp_path, a="1")
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    with pytest.raises(BotguardError, match="newer botguard"):
        opener(tmp_path)
    assert (os.listdir(tmp_path), path.read_bytes()) == (["state.db"], before)


def test_a_later_version_migrates_the_file_at_its_first_commit(tmp_path, monkeypatch):
    path = saved(tmp_path, old="1")
    before = path.read_bytes()
    later = (*database.MIGRATIONS, "UPDATE records SET key = 'new' WHERE key = 'old'")
    monkeypatch.setattr(database, "MIGRATIONS", later)
    monkeypatch.setattr("botguard.store.store.MIGRATIONS", later)
    with closing(Store(tmp_path)) as store:
        assert store.rows("records") == {"new": "1"}
        store.prepare()
        assert path.read_bytes() == before  # the daemon may yet fail to start
        store.commit()
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("SELECT * FROM records").fetchall() == [("new", "1")]


def test_running_is_true_only_while_the_state_is_held(tmp_path):
    saved(tmp_path)
    with holding(tmp_path):
        assert read_status(tmp_path) == STATUS | {"running": True}
        with pytest.raises(InUseError), holding(tmp_path):
            pass
    assert read_status(tmp_path)["running"] is False


def test_reading_says_what_is_wrong(tmp_path):
    with pytest.raises(BotguardError, match="has not run yet"):
        read_status(tmp_path / "nowhere")
    (tmp_path / "state.db").write_text("rubbish" * 100)
    with pytest.raises(BotguardError, match="is corrupt"):
        read_status(tmp_path)
    (tmp_path / "state.db").write_text("")
    with pytest.raises(BotguardError, match="is corrupt"):
        read_status(tmp_path)


@pytest.mark.parametrize(
    "status",
    ["{", "[]", "{}", *(json.dumps(STATUS | bad) for bad in ({"rules": 7}, {"time": "noon"}))],
    ids=["json", "list", "empty", "type", "time"],
)
def test_a_damaged_status_is_a_message(tmp_path, status):
    with closing(Store(tmp_path)) as store:
        store.update("notes", {"status": status})
        store.commit()
    with pytest.raises(BotguardError, match=r"status in .* is damaged"):
        read_status(tmp_path)


def test_a_file_emptied_under_the_daemon_is_kept_aside_and_written_again_whole(tmp_path):
    path = saved(tmp_path, a="1")
    with closing(Store(tmp_path)) as store:
        store.commit()
        path.write_bytes(b"")
        store.commit()
        assert (read_records(tmp_path), store.kept_aside.name) == ({"a": "1"}, "state.db.corrupt-1")
