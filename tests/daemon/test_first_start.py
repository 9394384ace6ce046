"""What the daemon reads beside the live log: the rotated logs, and the table of owners."""

import gzip
from itertools import pairwise
from types import SimpleNamespace

from click.testing import CliRunner

from botguard.child import ChildError
from botguard.cli.main import main
from botguard.install.doctor.service import check_daemon
from botguard.model.events import HostSample
from botguard.model.text import HOUR, MINUTE
from botguard.replay.incident import combined
from tests.support.daemon import T4G_MICRO, Stepped
from tests.support.floods import Flood
from tests.support.owners import write_owners
from tests.support.people import site
from tests.support.traffic import START


def answer(guard, verb, target):
    answers = guard.give(verb, target)
    guard.run(2)
    return answers[0]


def before_old_logs(tmp_path):
    scene = site(1, hours=4)
    Flood(manner="passes").add_to(scene, 3.5)
    text = "".join(combined(entry[1]) for entry in sorted(scene.entries, key=lambda e: e[0]))
    idle = SimpleNamespace(poll=lambda now: [HostSample(now, 0, 2)])
    guard = Stepped(tmp_path, START + 4 * HOUR, sampler=idle, aws=T4G_MICRO)
    (tmp_path / "access.log.2.gz").write_bytes(gzip.compress(text.encode()))
    return guard.start()


def test_it_learns_the_usual_from_the_rotated_logs_without_the_flood_in_them(tmp_path):
    guard = before_old_logs(tmp_path)
    guard.run(20 * MINUTE, every=20)

    assert "of the usual traffic. Add --force" in answer(guard, "block", "/*/*/*/").text
    assert "meets 0% of the usual traffic" in answer(guard, "block", "/shop/?filter_").text
    assert guard.status()["lines"] == 0
    guard.stop()
    assert guard.start().daemon.stored.engine.wants_earlier_traffic() is None
    guard.stop()


def test_a_failure_to_read_them_shows_and_is_tried_again_ever_less_often(tmp_path, monkeypatch):
    tries = []

    def killed(*arguments, timeout):
        tries.append(guard.clock.now)
        raise ChildError("the child process ended with status -9")

    guard = before_old_logs(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("botguard.daemon.old_logs.in_child", killed)
        guard.run(HOUR, every=20)
    assert [round((later - earlier) / MINUTE) for earlier, later in pairwise(tries)] == [5, 10, 20]
    words = "The old logs job failed, and will be tried again: the child process ended"
    status, now = guard.status() | {"running": True}, guard.clock.now
    assert any(words in finding.summary for finding in check_daemon(status, now))
    assert words in " ".join(guard_says(guard, tmp_path, "status").split())

    guard.run(40 * MINUTE, every=20)
    assert {"name": "old logs", "error": None} in guard.status()["jobs"]
    assert guard.daemon.stored.engine.state.usual.known
    guard.stop()


def guard_says(guard, tmp_path, command):
    (config := tmp_path / "botguard.toml").write_text(f"state_dir = '{guard.state_dir}'")
    return CliRunner().invoke(main, [command, "--config", str(config)]).output


def test_it_takes_the_table_of_owners_and_has_it_at_once_after_a_restart(start, tmp_path):
    file = write_owners(tmp_path / "asn.tsv", {(64500, "EXAMPLE"): ["198.18.0.0/16"]})
    guard = start(owners={"file": file}, mode="observe")
    guard.run(2)
    assert answer(guard, "challenge", "AS64500").accepted
    guard.stop()
    guard.effects.clear()

    guard.start()

    assert guard.effects[0].rules.rules[0].networks == ("198.18.0.0/16",)
