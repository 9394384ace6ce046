import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from botguard.host import identity, nic
from botguard.store.folder import holding
from tests.support.aws import SWITCH, FakeAws
from tests.support.channels import FakePushover, FakeSlack
from tests.support.doctor import findings, run_doctor
from tests.support.statuses import channel, quiet, save
from tests.support.web import WebServer

MODE, TYPES = "DescribeInstanceCreditSpecifications", "DescribeInstanceTypes"


@pytest.fixture
def aws():
    with FakeAws() as stand_in:
        stand_in.put_balance([(time.time() - 400, 131)])
        yield stand_in


def test_each_permission_is_tried(tmp_path, aws):
    found = findings("aws", tmp_path, aws=aws.settings)
    assert found.count("ok: ") == 4
    assert "The balance was 131" in found
    assert set(aws.calls) == {"GetMetricStatistics", MODE, TYPES}


def test_a_missing_permission_fails_only_where_it_is_needed(tmp_path, aws):
    aws.deny("GetMetricStatistics", MODE, TYPES)
    found = findings("aws", tmp_path, aws=aws.settings)
    assert "failed: AWS denied cloudwatch:GetMetricStatistics." in found
    assert f"failed: AWS denied ec2:{MODE}." in found
    assert f"note: AWS denied ec2:{TYPES}." in found


def test_a_wrong_id_and_a_wrong_mode_are_found(tmp_path, aws):
    wrong = {"instance_id": "i-0ffffffffffffffff", "credit_mode": "unlimited"}
    found = findings("aws", tmp_path, aws=aws.settings | wrong)
    assert "failed: CloudWatch has no credit balance" in found
    assert "failed: The instance is in standard mode" in found


def test_ena_counters_are_expected_on_ec2_only(tmp_path, monkeypatch):
    def examine(interface="lo"):
        return findings("network", tmp_path, network={"interface": interface})

    monkeypatch.setattr(identity, "SYS", tmp_path)
    assert examine().startswith("ok: ")
    assert examine("ens55").startswith("failed: ")
    (tmp_path / "hypervisor").mkdir()
    (tmp_path / "hypervisor/uuid").write_text("ec2e1916")
    assert examine().startswith("warning: lo has no ENA")
    monkeypatch.setattr(nic, "allowances", lambda name: {"bw_out_allowance_exceeded": 1200})
    assert "bw_out_allowance_exceeded 1,200" in examine()


def test_channels_are_tried_only_on_request_and_no_secret_is_shown(tmp_path):
    with FakeSlack() as slack, FakePushover() as pushover, WebServer() as monitor:
        sections = {
            "slack": slack.settings,
            "pushover": pushover.settings | {"token": "wr0ngT0ken"},
            "heartbeat": {"url": f"{monitor.url}/p1ngS3cret"},
        }
        run_doctor(tmp_path, **sections)
        assert slack.attempts == pushover.attempts == len(monitor.requests) == 0
        output = run_doctor(tmp_path, "--send-test", **sections).stdout
    assert len(slack.saying("test alert")) == len(monitor.requests) == 1
    assert "FAIL alerts    Pushover did not take" in output
    assert not any(secret in output for secret in (slack.secret, "wr0ngT0ken", "p1ngS3cret"))


def test_what_only_the_daemon_meets_is_passed_on(tmp_path):
    failing = [channel("slack", healthy=False, error="no_service")]
    save(tmp_path / "state", quiet(time.time(), channels=failing, problems=["No access log"]))
    with holding(tmp_path / "state"), FakeSlack() as slack:
        assert "failed: It reports: No access log" in findings("daemon", tmp_path)
        assert "reach Slack: no_service" in findings("alerts", tmp_path, slack=slack.settings)


def test_secrets_that_are_missing_or_open_to_all(tmp_path):
    with TemporaryDirectory(dir="/tmp") as folder:
        hook = Path(folder, "hook")
        slack = {"webhook_url_file": str(hook)}
        assert "failed: webhook_url_file: cannot read" in findings("alerts", tmp_path, slack=slack)
        hook.write_text("http://127.0.0.1:9/hook")
        hook.chmod(0o644)
        assert "Any user" not in findings("config", tmp_path, slack=slack)
        hook.parent.chmod(0o755)
        assert f"chmod o-r {hook}" in findings("config", tmp_path, slack=slack)


def test_the_right_to_buy_credits_is_tried_by_a_dry_run(tmp_path, aws):
    sections = {"aws": aws.settings, "credits": {"buy_dollars_per_day": 2}}
    assert f"ok: ec2:{SWITCH} is allowed" in findings("aws", tmp_path, **sections)
    assert aws.switches == []
    aws.deny(SWITCH)
    assert f"failed: AWS denied ec2:{SWITCH}" in findings("aws", tmp_path, **sections)
