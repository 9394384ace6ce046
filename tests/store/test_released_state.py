"""State that a release has written must open in every later one, with nothing lost."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from botguard.store.database import MIGRATIONS
from tests.store.make_fixture import FIXTURES, TRAFFIC
from tests.support.channels import FakeSlack
from tests.support.daemon import START, T4G_MICRO, Stepped, log_lines


@pytest.mark.parametrize("version", range(1, len(MIGRATIONS) + 1))
def test_it_opens_whole(tmp_path, version):
    expected = json.loads((FIXTURES / f"state-{version}.json").read_text())
    with FakeSlack() as slack:
        guard = Stepped(tmp_path, expected["time"], aws=T4G_MICRO, slack=slack.settings)
        guard.state_dir.mkdir()
        path = shutil.copyfile(FIXTURES / f"state-{version}.db", guard.state_dir / "state.db")
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(
                "UPDATE positions SET key = replace(key, '/logs', ?)", (f"{tmp_path}",)
            )
        guard.append(b"".join(log_lines(START + 2, *visit) for visit in TRAFFIC))

        guard.start().run(20)

        status = guard.status()
        for key, value in expected["status"].items():
            assert within(value, status[key]), key
        assert (guard.alerts(), len(slack.messages)) == ([], expected["unsent"])
        guard.crawl(30, "GPTBot/1.2")  # over the limit only with the pages that it remembers
        guard.run(65)
        assert "GPTBot" in dict(guard.rules())
        guard.stop()


def within(old, new):
    """Equal, but for fields that a later version has added."""
    if isinstance(old, dict):
        return all(within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new
