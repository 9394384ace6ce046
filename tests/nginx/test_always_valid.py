"""nginx's configuration is valid at every instant, whatever befalls the applier."""

import errno
import os
import resource
import signal
import sys
from functools import partial
from itertools import count

import pytest

from botguard.nginx import apply
from tests.support.nginx import rule

OLD, NEW = "203.0.113.1", "203.0.113.2"
# Python announces each of these just before it happens.
STEPS = {"os.rename", "os.link", "os.remove", "os.chmod", "os.utime", "os.kill"}
UNTOUCHED = 10


def in_child(work):
    """Forks, which costs far less than starting Python for each step. Gives the child's pid."""
    if pid := os.fork():
        return pid
    try:
        os._exit(work())
    finally:
        os._exit(99)


def exit_status(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def with_a_fault_at_each_step(nginx, fault, *more):
    """Tries to block NEW once for each step. Gives each try's exit status, which is 1 for a
    reported error, and ends after the first try that ran out of steps."""

    def attempt(step):
        steps = count()

        def hook(event, arguments):
            ours = event == "os.kill" or str(nginx.folder) in str(arguments[:1])
            idle = event == "os.remove" and not os.path.lexists(arguments[0])
            if event in STEPS and ours and not idle and next(steps) == step:
                fault()

        sys.addaudithook(hook)
        failed = bool(nginx.try_apply(rule("client", NEW), *more).error)
        return failed if next(steps) > step else UNTOUCHED + failed

    for step in count():
        status = exit_status(in_child(partial(attempt, step)))
        yield status
        if status >= UNTOUCHED:
            return


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def fail():
    raise OSError(errno.EIO, "Input/output error")


def blocked(nginx):
    return {address for address in (OLD, NEW) if nginx.get(address=address).status == 403}


def leftovers(nginx):
    return [path.name for path in nginx.folder.rglob(".*")]


@pytest.mark.parametrize("fault", [die, fail])
def test_a_kill_or_a_failure_at_each_step(nginx, fault):
    nginx.apply(rule("client", OLD))
    statuses = []
    for status in with_a_fault_at_each_step(nginx, fault):
        statuses.append(status)
        assert nginx.test().returncode == 0, statuses
        # Going back to the old rules is the hard case: the files may look right already.
        nginx.apply(rule("client", OLD))
        assert (blocked(nginx), leftovers(nginx)) == ({OLD}, []), statuses
    assert statuses[-1] == UNTOUCHED
    assert statuses[0] == (-signal.SIGKILL if fault is die else 1)
    assert len(statuses) > 8


@pytest.mark.parametrize("fault", [die, fail])
@pytest.mark.parametrize("queues", [(1, 0), (0, 1)], ids=["a queue goes", "a queue comes"])
def test_the_same_while_the_limits_file_and_the_server_file_change_their_zones(
    start, fault, queues
):
    nginx = start(http="limit_req_zone $host zone=own:1m rate=999r/s;")
    own = f"limit_req zone=own burst=99; include {nginx.limits_file}; location"
    nginx.config.write_text(nginx.config.read_text().replace("location", own))
    old, new = (
        [rule("crawler", "GPTBot", "throttle", per_minute=rate)]
        + [rule("swarm", "/a", "queue", per_minute=9)] * queued
        for rate, queued in enumerate(queues, 1)
    )
    nginx.apply(*old)
    before, statuses = nginx.limits_file.read_text(), []
    for status in with_a_fault_at_each_step(nginx, fault, *new):
        statuses.append(status)
        assert nginx.test().returncode == 0, statuses
        nginx.apply(*old)
        assert nginx.limits_file.read_text() == before, statuses
        assert set(leftovers(nginx)) <= {".botguard.conf.secret"}, statuses
    assert "botguard_1" in before
    assert len(statuses) > 12


def test_text_that_nginx_would_refuse_never_reaches_its_files(nginx, monkeypatch):
    render = apply.render

    def faulty(rule_set, *arguments, **options):
        texts = render(rule_set, *arguments, **options)
        return texts._replace(rules=texts.rules + "}" * len(rule_set.rules))

    monkeypatch.setattr(apply, "render", faulty)
    tests = [nginx.test().returncode for _ in with_a_fault_at_each_step(nginx, die)]
    assert set(tests) == {0}


def test_a_disk_that_fills_part_way_through_a_file(nginx, monkeypatch):
    nginx.apply(rule("client", OLD))
    before = nginx.rules_file.read_bytes()
    install = apply._install

    def install_on_a_full_disk(*arguments):
        resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))
        install(*arguments)

    monkeypatch.setattr(apply, "_install", install_on_a_full_disk)
    child = in_child(lambda: "as they were" in nginx.try_apply(rule("client", NEW)).error)
    assert exit_status(child) == 1
    assert (nginx.rules_file.read_bytes(), blocked(nginx), leftovers(nginx)) == (before, {OLD}, [])


def test_several_at_once(nginx):
    def flip(*addresses):
        return in_child(lambda: any(nginx.try_apply(rule("client", a)).error for a in addresses))

    children = [flip(OLD, NEW), flip(NEW, OLD), flip(OLD, NEW)]
    assert [exit_status(child) for child in children] == [0, 0, 0]
    (last,) = blocked(nginx)
    assert last in nginx.rules_file.read_text()
    assert last in nginx.deny_file.read_text()
    assert leftovers(nginx) == []
