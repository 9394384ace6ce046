"""The daemon's switches of credit mode, against a stand-in for EC2."""

import time

import pytest

from botguard.host import ec2
from botguard.model.events import SAMPLE_SECONDS, HostSample
from botguard.model.text import DAY, HOUR, MINUTE
from botguard.store.store import NotSavedError
from tests.support.aws import SWITCH, FakeAws
from tests.support.nginx import Nginx

START = time.time() // HOUR * HOUR  # CloudWatch forgets old points


class Host:
    """A t4g.micro with no credits left. While `busy`, it is flat out for people."""

    def __init__(self, aws):
        self.aws, self.busy, self.guard = aws, True, None
        self.cpu_seconds, self.surplus, self._then = 0, 0, START

    def poll(self, now):
        elapsed, self._then = now - self._then, now
        cores = 0.1 if not self.busy else 2 if self.aws.mode == "unlimited" else 0.2
        self.cpu_seconds += cores * elapsed
        self.surplus += max(0, cores - 0.2) * elapsed / MINUTE
        self.aws.put_balance([(now, 0)])
        if self.busy and self.guard:
            self.guard.daemon.stored.engine.state.purchase.needed_at = now
        return [HostSample(now, self.cpu_seconds, 2)]

    @property
    def dollars(self):
        return self.surplus * 0.04 / 60

    def run(self, seconds):
        self.guard.run(seconds, every=SAMPLE_SECONDS)


@pytest.fixture
def aws(monkeypatch):
    monkeypatch.setattr(ec2, "in_child", lambda call, *arguments, timeout: call(*arguments))
    with FakeAws() as aws:
        aws.put_balance([(START - 300 * age, 0) for age in range(1, 30)])
        yield aws


@pytest.fixture
def begin(start, aws, tmp_path):
    with Nginx(tmp_path / "nginx") as nginx:

        def begin(**sections):
            usual = {"mode": "enforce", "credits": {"buy_dollars_per_day": 2}, "aws": aws.settings}
            host = Host(aws)
            host.guard = start(start=START, sampler=host, nginx=nginx.section, **usual | sections)
            host.run(2 * MINUTE)
            return host

        yield begin


def test_it_buys_while_people_need_it_and_the_history_has_the_cost(begin, aws, history, ask):
    host = begin()
    assert aws.mode == "unlimited"
    (alert,) = host.guard.alerts("CPU credits are being bought")
    assert "up to $2.00 a day" in alert.text
    host.run(HOUR)
    host.busy = False
    host.run(35 * MINUTE)
    assert aws.switches == ["unlimited", "standard"]
    assert host.guard.alerts("back in standard mode")
    assert history(host.guard)["bought_dollars"] == pytest.approx(host.dollars, rel=0.05)
    assert "bought CPU credits for people. The estimated cost is $0.07" in ask(
        host.guard, "history"
    )


@pytest.mark.parametrize("cloudwatch", ["has no surplus", "is denied"])
def test_it_keeps_to_the_sum_through_kills(begin, aws, cloudwatch):
    if cloudwatch == "is denied":
        aws.deny("GetMetricStatistics")
    host = begin(credits={"buy_dollars_per_day": 0.1})
    for _ in range(6):
        host.run(25 * MINUTE)
        host.guard.kill()
        host.guard.start()
    assert aws.switches == ["unlimited", "standard"]
    assert 0.07 < host.dollars <= 0.1
    assert host.guard.alerts("as near to the daily sum as is safe")
    host.guard.run(DAY + 2 * HOUR, every=DAY / 2 + HOUR)
    host.run(2 * MINUTE)
    assert aws.mode == "unlimited"


@pytest.mark.parametrize(
    "sections",
    [{"credits": {}}, {"mode": "observe"}],
    ids=["unset", "observing"],
)
def test_otherwise_it_needs_no_permission_to_write(begin, aws, sections):
    begin(**sections).guard.stop()
    assert SWITCH not in aws.calls


@pytest.mark.parametrize("when", ["long before", "just now"])
def test_unlimited_mode_that_the_owner_chose_is_never_undone(begin, aws, when):
    aws.mode = "unlimited" if when == "long before" else "standard"
    host = begin(credits={})
    aws.mode = "unlimited"
    host.guard.daemon.stored.engine._buyer._sum = 2  # as if it had had no need until now
    host.run(6 * MINUTE)
    host.busy = False
    host.run(40 * MINUTE)
    host.guard.stop()
    assert (aws.mode, aws.switches) == ("unlimited", [])


def test_the_owner_may_take_a_purchase_over(begin, aws):
    host = begin()
    host.guard.reconfigure(aws=aws.settings | {"credit_mode": "unlimited"})
    host.run(2 * MINUTE)
    host.guard.stop()
    assert aws.switches == ["unlimited"]


def test_an_owner_who_switches_back_is_not_overruled(begin, aws):
    host = begin()
    aws.mode = "standard"
    host.run(HOUR)
    assert aws.switches == ["unlimited"]
    assert host.guard.alerts("Somebody else switched it")


@pytest.mark.parametrize("how", ["stop", "unset"])
def test_it_switches_back_when_it_will_no_longer_count(begin, aws, how):
    host = begin()
    if how == "stop":
        host.guard.stop()
    else:
        host.guard.reconfigure(credits={})
        host.run(2 * MINUTE)
    assert aws.switches == ["unlimited", "standard"]


def test_a_kill_just_after_the_switch_does_not_lose_it(begin, aws):
    host = begin(credits={})
    host.guard.reconfigure(credits={"buy_dollars_per_day": 2})
    while aws.mode == "standard":
        host.run(SAMPLE_SECONDS)
    host.guard.kill()
    host.busy = False
    host.guard.clock.now += HOUR
    host.guard.start()
    host.run(2 * MINUTE)
    assert aws.switches == ["unlimited", "standard"]


def test_nothing_is_bought_that_could_not_be_noted(begin, aws, monkeypatch):
    def full():
        raise NotSavedError("the disk is full")

    host = begin(credits={})
    monkeypatch.setattr(host.guard.daemon.stored.store, "commit", full)
    host.guard.reconfigure(credits={"buy_dollars_per_day": 2})
    host.run(10 * MINUTE)
    assert aws.switches == []


def test_a_copy_of_the_disk_does_not_switch_another_instance(begin, aws):
    host = begin()
    host.guard.kill()
    host.busy = False
    host.guard.sections["aws"] = aws.settings | {"instance_id": "i-0aaaaaaaaaaaaaaaa"}
    host.guard.start()
    host.run(40 * MINUTE)
    assert aws.calls.count(SWITCH) == 1


@pytest.mark.parametrize("failure", ["denied", "inside a good reply", "busy"])
def test_a_failure_to_buy_is_told_and_not_hammered(begin, aws, failure):
    if failure == "inside a good reply":
        aws.unsuccessful = "IncorrectInstanceState"
    else:
        aws.errors[SWITCH] = (
            (403, "UnauthorizedOperation") if failure == "denied" else (500, "InternalError")
        )
    host = begin()
    host.run(30 * MINUTE)
    (alert,) = host.guard.alerts("could not be bought")
    words = {"denied": "iam-buy-policy.json", "busy": "cannot be reached"}
    assert words.get(failure, "IncorrectInstanceState") in alert.text
    assert aws.calls.count(SWITCH) <= 2
    assert not host.guard.alerts("are being bought")


def test_a_switch_whose_answer_was_lost_is_still_undone(begin, aws):
    aws.loses_answers = True
    host = begin()
    assert host.guard.alerts("are being bought")
    host.guard.stop()
    assert aws.mode == "standard"


def test_a_failure_to_switch_back_is_critical_and_tried_until_it_works(begin, aws):
    host = begin()
    aws.unsuccessful, host.busy = "IncorrectInstanceState", False
    host.run(45 * MINUTE)
    (alert,) = host.guard.alerts("cannot be switched back")
    assert (alert.severity, alert.text.endswith("CpuCredits=standard")) == ("critical", True)
    aws.unsuccessful = ""
    host.run(2 * MINUTE)
    assert aws.mode == "standard"
