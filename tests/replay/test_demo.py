from click.testing import CliRunner

from botguard.cli.main import main


def test_the_demo_shows_the_analysis_the_alerts_and_the_rules(tmp_path):
    result = CliRunner().invoke(main, ["demo", "--keep", str(tmp_path)])

    words = " ".join(result.stdout.split())
    assert "synthetic" in words
    assert "ClaudeBot began on 25 Jan and peaked at 51,712 requests on 1 Feb" in words
    assert "Without botguard, the CPU credits run out on 2 Feb" in words
    assert "ClaudeBot throttled" in words
    assert "limit_req_zone" in words
    assert (tmp_path / "access.log.10.gz").exists()
    assert CliRunner().invoke(main, ["demo", "--keep", str(tmp_path)]).exit_code == 2
