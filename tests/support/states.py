"""The states that releases have written, to start a daemon on."""

import json
import shutil
import sqlite3
import tomllib
from contextlib import closing

from tests.store.make_fixture import FIXTURES, FOLDER
from tests.support.daemon import Stepped

FULL = "state-1-full"
SECOND = "state-2"  # a folder, which also has the history, the settings and the logs


def facts_of(name):
    path = FIXTURES / (f"{name}/facts.json" if name == SECOND else f"{name}.json")
    return json.loads(path.read_text())


def execute(guard, statement, *values):
    with closing(sqlite3.connect(guard.state_dir / "state.db")) as database, database:
        database.execute(statement, values)


def stepped_on(name, folder, **sections):
    """`sections` go over any settings that the fixture has."""
    fixture = FIXTURES / name
    if name == SECOND:
        text = (fixture / "botguard.toml").read_text()
        sections = tomllib.loads(text.replace(f'"{FOLDER}/', f'"{folder}/')) | sections
    guard = Stepped(folder, facts_of(name)["time"], **sections)
    guard.state_dir.mkdir()
    if name == SECOND:
        for file in ("state.db", "history.db", "rules.json"):
            shutil.copyfile(fixture / file, guard.state_dir / file)
        for file in ("access.log", "botguard.requests", "owners.tsv"):
            shutil.copyfile(fixture / file, folder / file)
    else:
        shutil.copyfile(FIXTURES / f"{name}.db", guard.state_dir / "state.db")
    execute(guard, "UPDATE positions SET key = replace(key, ?, ?)", FOLDER, str(folder))
    return guard
