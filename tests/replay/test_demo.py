import json
import re
import shlex

import pytest
from click.testing import CliRunner

from botguard.cli.main import main


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    return folder, CliRunner().invoke(main, ["demo", "--keep", str(folder)]).stdout


def test_the_demo_shows_the_analysis_the_alerts_and_the_rules(demo):
    folder, output = demo
    words = " ".join(output.split())
    assert "synthetic" in words
    assert "ClaudeBot began on 25 Jan and peaked at 51,712 requests on 1 Feb" in words
    assert "Saved. Without botguard, the CPU credits run out on 2 Feb" in words
    assert "ClaudeBot throttled" in words
    assert "limit_req_zone" in words
    assert (folder / "access.log.10.gz").exists()
    assert CliRunner().invoke(main, ["demo", "--keep", str(folder)]).exit_code == 2
    assert max(len(line) for line in output.splitlines() if str(folder) not in line) <= 80


def test_it_also_shows_an_overload(demo):
    words = " ".join(demo[1].partition("4. A flood")[2].split())
    assert "Saved." in words
    assert "pages fail without botguard" in words
    assert "12:05 warning blog (t4g.micro): " in words
    guarded, unguarded = map(int, re.findall(r"delayed and (\d+) refused", words))
    assert guarded < unguarded / 4


def test_a_rule_that_was_renewed_reads_as_its_whole_span(demo):
    assert re.search(r"ClaudeBot +throttled to 3 pages/min +25 Jan 15:\d\d +5 days ", demo[1])


def test_its_logs_are_not_called_safe_on_default_figures(demo):
    folder, output = demo
    given = shlex.split(re.search("To repeat the replay: botguard (.*)", output)[1])
    assert given[:4] == ["replay", str(folder), "--instance-type", "t4g.micro"]

    replayed = json.loads(CliRunner().invoke(main, [*given[:4], "--json"]).stdout)

    assert replayed["verdict"] == "uncertain"
    assert replayed["summary"][0].startswith("Saved, if other work takes 8.")
    assert 8 < replayed["host"]["runs_out_at"]["background_cpu"] <= float(given[-1])
    assert "--cpu-per-page and --background-cpu" in replayed["summary"][2]


def test_following_its_advice_saves_what_was_promised(demo, tmp_path):
    _, output = demo
    promised = int(re.search(r"saved about ([\d,]+)", " ".join(output.split()))[1].replace(",", ""))
    robots = tmp_path / "robots.txt"
    robots.write_text("\n".join(["User-agent: *", *re.findall("Disallow: .*", output)]))
    given = shlex.split(re.search("To repeat the replay: botguard (.*)", output)[1])

    after = json.loads(CliRunner().invoke(main, [*given, "--robots", robots, "--json"]).stdout)

    before = int(re.search(r"([\d,]+) requests in 11 files", output)[1].replace(",", ""))
    assert before - after["requests"] == pytest.approx(promised, rel=0.05)
