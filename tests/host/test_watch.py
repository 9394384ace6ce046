import subprocess
import sys

import pytest

from botguard.host import clients
from botguard.host.watch import AwsWatch
from botguard.model.events import Cleared, CloudWatchPoints, Instance, OwnAddresses, Trouble
from botguard.model.text import DAY, HOUR
from botguard.settings.schema import Settings
from tests.support.aws import Moto

MODE, TYPES = "DescribeInstanceCreditSpecifications", "DescribeInstanceTypes"


def watch(aws, sections=(), **changes):
    given = aws.settings | {"credit_mode": "standard"} | changes
    return AwsWatch(Settings(aws=given, **dict(sections)))


def every(kind, events):
    return [event for event in events if isinstance(event, kind)]


def one(kind, events):
    (event,) = every(kind, events)
    return event


def test_the_first_poll_gives_two_days_in_order_dated_at_the_end_of_each_period(aws, now):
    latest = now - 360
    aws.put_balance((latest - 300 * n, 100 + n / 10) for n in range(900))
    events = watch(aws).poll(now)
    credits = one(CloudWatchPoints, events).credits
    assert credits == sorted(credits)
    assert credits[-1][:2] == (latest + 300, 100)
    assert now - credits[0].time == pytest.approx(2 * DAY, abs=300)
    assert isinstance(events[0], Instance)
    assert (events[0].type.max_balance, events[0].mode) == (288, "standard")
    assert not every(Trouble, events)
    assert set(aws.calls) == {"GetMetricStatistics"}


def test_it_reads_from_motos_server_too(now):
    with Moto() as moto:
        moto.put_balance([(now - 600, 80), (now - 300, 70)])
        events = watch(moto).poll(now)
    assert [point.balance for point in one(CloudWatchPoints, events).credits] == [80, 70]
    assert not every(Trouble, events)


def test_a_point_still_changing_is_not_dated_in_the_future_and_is_sent_again(aws, now):
    watcher = watch(aws)
    aws.put_balance([(now - 60, 50)])
    assert one(CloudWatchPoints, watcher.poll(now)).credits == [(now, 50, 0, None)]
    aws.put_balance([(now - 60, 48)])
    assert one(CloudWatchPoints, watcher.poll(now + 300)).credits == [(now + 240, 48, 0, None)]


def test_later_polls_read_little_but_fill_the_gap_after_an_outage(aws, now):
    aws.put_balance((now - 300 * n, 100) for n in range(200))
    watcher = watch(aws)
    watcher.poll(now - 6 * HOUR)
    assert len(one(CloudWatchPoints, watcher.poll(now - 6 * HOUR + 300)).credits) < 10
    assert one(CloudWatchPoints, watcher.poll(now)).credits[0].time < now - 6 * HOUR


def test_a_debt_whose_point_is_late_is_not_taken_as_repaid(aws, now):
    aws.put_balance([(now - 900, 0), (now - 600, 0)])
    aws.put("CPUSurplusCreditBalance", [(now - 900, 288)])
    aws.put("CPUCreditUsage", [(now - 900, 9)])
    credits = one(CloudWatchPoints, watch(aws).poll(now)).credits
    assert [(point.surplus, point.used) for point in credits] == [(288, 9), (288, None)]


def test_network_points_are_sums_over_finished_periods_with_both_directions(aws, now):
    aws.put("NetworkIn", [(now - 60 * n, 10) for n in range(12)])
    aws.put("NetworkOut", [(now - 60 * n, 200) for n in range(7)])
    assert one(CloudWatchPoints, watch(aws).poll(now)).network == [(now - 60, 50, 1000)]


def test_no_data_is_a_message_and_not_a_zero(aws, now):
    aws.put_balance([(now - 300, 100)])
    events = watch(aws, instance_id="i-0fffffffffffffff0").poll(now)
    assert not one(CloudWatchPoints, events).credits
    assert "i-0fffffffffffffff0 in us-east-1" in one(Trouble, events).text


def test_stale_data_is_reported_until_fresh_data_comes(aws, now):
    aws.put_balance([(now - HOUR, 100)])
    watcher = watch(aws)
    trouble = one(Trouble, watcher.poll(now))
    assert "56 min old" in trouble.text
    aws.put_balance([(now, 99)])
    assert Cleared(trouble.key) in watcher.poll(now + 300)


def test_a_role_without_the_policy_gets_one_message_naming_the_permission(aws, now):
    aws.deny("GetMetricStatistics", MODE)
    events = watch(aws, credit_mode=None).poll(now)
    trouble = one(Trouble, events)
    assert "cloudwatch:GetMetricStatistics" in trouble.text
    assert not trouble.journal_only
    assert one(Instance, events).type.name == "t4g.micro"


@pytest.mark.parametrize(
    ("error", "words"),
    [
        ((400, "ExpiredTokenException"), "rejected the credentials"),
        ((400, "InvalidParameterValue"), "refused the call"),
        ((400, "Throttling"), "cannot be reached"),
        ((503, "ServiceUnavailable"), "cannot be reached"),
    ],
)
def test_each_failure_is_named(aws, now, error, words):
    aws.errors["GetMetricStatistics"] = error
    assert words in one(Trouble, watch(aws).poll(now)).text


def test_a_hung_cloudwatch_costs_one_timeout(aws, now, monkeypatch):
    monkeypatch.setattr(clients, "READ_SECONDS", 0.1)
    aws.hanging = True
    assert "cannot be reached" in one(Trouble, watch(aws, credit_mode=None).poll(now)).title
    assert len(aws.requests) == 1


def test_a_blip_is_passed_over_but_an_outage_is_not(aws, now):
    aws.put_balance([(now - 300, 100)])
    watcher = watch(aws)
    watcher.poll(now)
    aws.errors["GetMetricStatistics"] = (500, "InternalFailure")
    assert not every(Trouble, watcher.poll(now + 300))
    assert every(Trouble, watcher.poll(now + 1500))


def test_the_mode_is_asked_rarely_but_sooner_when_credits_are_low(aws, now):
    aws.put_balance([(now - 300, 280), (now + HOUR, 280), (now + 2 * HOUR, 5)])
    watcher = watch(aws, credit_mode=None)
    assert one(Instance, watcher.poll(now)).mode == "standard"
    aws.mode = "unlimited"
    assert one(Instance, watcher.poll(now + HOUR)).mode == "standard"
    assert one(Instance, watcher.poll(now + 2 * HOUR)).mode == "unlimited"
    assert aws.calls.count(MODE) == 2


def test_without_leave_to_ask_the_mode_is_unknown_until_a_surplus_shows_it(aws, now):
    aws.deny(MODE)
    aws.put_balance([(now - 300, 3), (now + 300, 0)])
    aws.put("CPUSurplusCreditBalance", [(now + 300, 2)])
    watcher = watch(aws, credit_mode=None)
    events = watcher.poll(now)
    assert one(Instance, events).mode is None
    assert f"ec2:{MODE}" in one(Trouble, events).text
    assert one(Instance, watcher.poll(now + 300)).mode == "unlimited"


def test_a_type_without_credits_gets_its_bandwidth_from_ec2_once(aws, now):
    watcher = watch(aws, instance_type="m7g.large", credit_mode=None)
    watcher.poll(now - DAY)
    events = watcher.poll(now)
    instance = one(Instance, events)
    assert (instance.type.baseline_mbps, instance.type.earned_per_hour) == (937, None)
    assert not every(Trouble, events)
    assert (aws.calls.count(TYPES), aws.calls.count(MODE)) == (1, 0)


def test_a_burstable_type_without_figures_is_reported_until_the_config_gives_them(aws, now):
    aws.put_balance([(now - 300, 100)])
    events = watch(aws, instance_type="t9g.micro").poll(now)
    assert one(Instance, events).type.earned_per_hour is None
    assert "credits.earned_per_hour" in one(Trouble, events).text

    overrides = {"credits": {"earned_per_hour": 15}, "network": {"baseline_mbps": 70}}
    events = watch(aws, overrides, instance_type="t9g.micro").poll(now)
    kind = one(Instance, events).type
    assert (kind.max_balance, kind.baseline_mbps) == (360, 70)
    assert not every(Trouble, events)


def test_with_aws_off_the_config_still_describes_the_host(aws, now):
    assert one(Instance, watch(aws, enabled=False).poll(now)).type.name == "t4g.micro"
    bare = watch(aws, enabled=False, instance_type=None).poll(now)
    assert all(isinstance(event, Cleared) for event in bare)
    metered = watch(aws, {"network": {"baseline_mbps": 40}}, enabled=False, instance_type=None)
    assert one(Instance, metered.poll(now)).type.baseline_mbps == 40
    assert not aws.requests


def test_off_ec2_there_is_one_line_for_the_journal(metadata, now):
    watcher = AwsWatch(Settings(aws={"metadata_url": metadata.url}))
    trouble = one(Trouble, watcher.poll(now))
    assert (trouble.journal_only, trouble.lasting) == (True, False)
    assert not every(Trouble, watcher.poll(now + 300))
    assert not metadata.requests


def test_boto3_is_not_imported_without_aws(aws):
    program = (
        "import sys; from botguard.host import watch, sampler;"
        "from botguard.settings.schema import Settings;"
        "assert watch.AwsWatch(Settings(aws={'metadata_url': sys.argv[1]})).poll(0);"
        "sys.exit('botocore' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, aws.url], check=True)


@pytest.fixture
def unconfigured(aws, metadata, monkeypatch):
    """A watch that must find its identity and its credentials by itself."""
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    return AwsWatch(Settings(aws={"endpoint_url": aws.url, "metadata_url": metadata.url}))


def test_on_ec2_nothing_needs_setting(on_ec2, unconfigured, aws, now):
    aws.mode = "unlimited"
    aws.put_balance([(now - 300, 100)])
    events = unconfigured.poll(now)
    assert one(Instance, events).type.name == "t4g.nano"
    assert one(Instance, events).mode == "unlimited"
    assert one(OwnAddresses, events).addresses == ("203.0.113.10",)
    assert one(CloudWatchPoints, events).credits


def test_a_role_attached_later_is_picked_up(on_ec2, unconfigured, metadata, aws, now):
    aws.put_balance([(now - 300, 100)])
    metadata.role = None
    assert "Attach an IAM role" in one(Trouble, unconfigured.poll(now)).text
    metadata.role = "web"
    assert not every(Trouble, unconfigured.poll(now + 300))


def test_a_new_instance_has_time_to_publish(on_ec2, metadata, aws):
    metadata.document["pendingTime"] = "2026-01-01T00:00:00Z"
    watcher = watch(aws, metadata_url=metadata.url)
    assert not every(Trouble, watcher.poll(1767225600 + 300))
    assert every(Trouble, watcher.poll(1767225600 + HOUR))


def test_off_ec2_boto3_does_not_look_for_a_role_either(unconfigured, metadata, aws, now):
    trouble = one(Trouble, watch(aws, metadata_url=metadata.url).poll(now))
    assert "No AWS credentials" in trouble.text
    assert not metadata.requests
