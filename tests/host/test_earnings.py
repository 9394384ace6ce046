"""A type that the table lacks, whose figures are learned from CloudWatch."""

from random import Random

import pytest

from botguard.host.watch import AwsWatch
from botguard.model.events import CloudWatchPoints, Instance, Trouble
from botguard.model.text import iso
from botguard.settings.schema import Settings
from tests.support.doctor import findings
from tests.support.engine import Guard

EARNED = 18.0
CAP = 24 * EARNED


def publish(aws, end, net, load, periods=60, earned=EARNED, cap=CAP, unlimited=False, lag=0):
    """AWS's own sums, on a load in credits an hour. `lag` dates the usage a period late."""
    random = Random(1)
    for time in (end - 300 * age for age in range(periods, 0, -1)):
        used = load / 12 * random.uniform(0.5, 1.5)
        if not unlimited:
            used = min(used, net + earned / 12 - 0.02)
        net = max(-cap, min(cap, net + earned / 12 - used))
        aws.put_balance([(time, round(max(net, 0), 4))])
        aws.put("CPUSurplusCreditBalance", [(time, round(max(-net, 0), 4))])
        aws.put("CPUCreditUsage", [(time + 300 * lag, round(used, 4))])
    return net


def settings(aws, name="t9g.small", **changes):
    return aws.settings | {"instance_type": name, "credit_mode": "standard"} | changes


def kind_in(events):
    (kind,) = [event.type for event in events if isinstance(event, Instance)]
    return kind


def troubles_in(events):
    return [event.title for event in events if isinstance(event, Trouble)]


@pytest.mark.parametrize("name", ["t9g.small", "t12x.large"])
@pytest.mark.parametrize(
    "life",
    [
        {"net": CAP, "load": 2},
        {"net": CAP, "load": 14},
        {"net": 0, "load": 3},
        {"net": CAP - 30, "load": 3},
        {"net": CAP, "load": 50},
        {"net": 0, "load": 100},
        {"net": 200, "load": EARNED},
        {"net": 20, "load": 60, "unlimited": True},
        {"net": -CAP, "load": 100, "unlimited": True},
        {"net": 200, "load": 6, "lag": 1},
        {"net": 100, "load": 3, "cap": 150},
    ],
    ids=str,
)
def test_the_rate_and_the_cap_are_learned_and_that_is_said(aws, now, name, life):
    publish(aws, now, **life)
    events = AwsWatch(Settings(aws=settings(aws, name))).poll(now)
    kind, close = kind_in(events), 0.03 if "lag" in life else 0.001
    assert kind.earned_per_hour == pytest.approx(EARNED, close)
    assert kind.max_balance == pytest.approx(life.get("cap", CAP), close)
    assert troubles_in(events) == [f"Learned the credit figures of {name} from CloudWatch"]


def test_a_new_instance_is_not_guessed_at_and_then_none_of_its_points_is_lost(aws, now):
    watch, start = AwsWatch(Settings(aws=settings(aws))), now - 3600
    publish(aws, now, net=0, load=3, periods=14)
    assert troubles_in(watch.poll(start)) == ["No credit figures for t9g.small"]
    for time in range(int(start), int(now), 300):
        if kind_in(events := watch.poll(time)).earned_per_hour:
            break
    (points,) = [event.credits for event in events if isinstance(event, CloudWatchPoints)]
    assert (kind_in(events).earned_per_hour, points[0].time) == (EARNED, now - 14 * 300 + 240)


def test_the_type_that_it_had_before_its_last_start_does_not_count(on_ec2, metadata, aws, now):
    metadata.document["pendingTime"] = iso(started := now - 3600)
    aws.put_balance((started - 300 * age, 144) for age in range(1, 400))
    publish(aws, started + 3600, net=144, load=3, periods=12)
    watch = AwsWatch(Settings(aws=settings(aws, metadata_url=metadata.url)))
    assert kind_in(watch.poll(started + 3600)).max_balance == CAP


def test_the_table_and_the_settings_win(aws, now):
    publish(aws, now, net=100, load=3)
    own = Settings(aws=settings(aws), credits={"earned_per_hour": 7})
    assert kind_in(AwsWatch(own).poll(now)).max_balance == 7 * 24
    assert kind_in(AwsWatch(Settings(aws=aws.settings)).poll(now)).earned_per_hour == 12


def test_a_drain_is_alerted_and_the_figures_outlast_a_restart_without_cloudwatch(aws, now):
    guard = Guard(None)
    guard.skip(now - guard.now)
    publish(aws, guard.now, net=CAP, load=80)
    for event in AwsWatch(Settings(aws=settings(aws))).poll(guard.now):
        guard.tell(event)
    (alert,) = [alert for alert in guard.alerts if "CPU credits run out" in alert.title]
    assert "of 432, falling" in alert.text
    assert "learned from CloudWatch" in alert.text

    aws.deny("GetMetricStatistics")
    guard.restart()
    for event in AwsWatch(Settings(aws=settings(aws))).poll(guard.now):
        guard.tell(event)
    assert guard.engine.status()["credits"]["max_balance"] == CAP


def test_doctor_says_what_was_learned(aws, now, tmp_path):
    publish(aws, now, net=100, load=3)
    found = findings("aws", tmp_path, aws=settings(aws))
    assert "note: Learned the credit figures of t9g.small from CloudWatch. It earns 18 " in found
    assert "failed" not in found
