"""Writes state-1.db, which every later version must open whole, and what it should find there.

    python -m tests.store.make_fixture

Never remake a fixture that has been released: add one under the new schema's number.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from botguard.store.database import MIGRATIONS
from tests.support.channels import FakeSlack
from tests.support.daemon import CLAUDEBOT, T4G_MICRO, Stepped
from tests.support.nginx import BROWSER

FIXTURES = Path(__file__).parent / "fixtures"
TRAFFIC = ((100, CLAUDEBOT), (40, "GPTBot/1.2"), (5, BROWSER), (5, "curl/8.5.0"))


def main():
    with TemporaryDirectory() as folder, FakeSlack() as slack:
        slack.outage = (503, "")
        guard = Stepped(Path(folder), aws=T4G_MICRO, slack=slack.settings).start()
        guard.run(2)
        for count, agent in TRAFFIC:
            guard.crawl(count, agent)
        guard.give("block", "203.0.113.0/24", note="a scraper")
        guard.give("allow", "198.51.100.7", seconds=86_400)
        guard.drain()
        guard.run(65)
        guard.stop()
        name = FIXTURES / f"state-{len(MIGRATIONS)}"
        FIXTURES.mkdir(exist_ok=True)
        with closing(sqlite3.connect(guard.state_dir / "state.db")) as database:
            with database:
                database.execute("UPDATE positions SET key = replace(key, ?, '/logs')", (folder,))
                database.execute("UPDATE notes SET value = replace(value, ?, '/logs')", (folder,))
            database.executescript("PRAGMA journal_mode = DELETE; VACUUM")
        shutil.copyfile(guard.state_dir / "state.db", name.with_suffix(".db"))
        expected = {key: guard.status()[key] for key in ("lines", "pressure", "rules", "incidents")}
        facts = {"time": guard.clock.now, "unsent": len(guard.alerts()), "status": expected}
        name.with_suffix(".json").write_text(json.dumps(facts, indent=2) + "\n")


if __name__ == "__main__":
    main()
