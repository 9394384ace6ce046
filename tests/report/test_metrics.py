import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from botguard.model.status import NowStatus, SiteStatus
from botguard.report.metrics import write_textfile
from tests.support.statuses import draining, quiet, rule, source

NOW = 1_800_000_000
ROOT = Path(__file__).parents[2]
RULES = ROOT / "deploy/prometheus/botguard.rules.yml"


@pytest.fixture
def export(tmp_path):
    def export(status):
        write_textfile(tmp_path / "botguard.prom", status)
        lines = (tmp_path / "botguard.prom").read_text().splitlines()
        pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {series: float(value) for series, value in pairs}

    return export


def promtool(*arguments, **options):
    if not shutil.which("promtool"):
        pytest.skip("needs promtool: apt-get install prometheus")
    result = subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


def test_figures_are_in_base_units(export):
    series = export(draining(NOW))
    assert series["botguard_updated_timestamp_seconds"] == NOW
    assert series["botguard_lines_total"] == 1_234_567
    assert series['botguard_pressure{level="draining"}'] == 1
    assert series["botguard_credit_time_to_empty_seconds"] == 21.8 * 3600
    assert series['botguard_network_bytes_per_second{direction="out"}'] == 162_500
    assert series['botguard_source_pages_per_second{category="visitors"}'] == 0.6
    assert series['botguard_rules{action="throttle"}'] == 1


def test_an_assumed_balance_is_no_series(export):
    status = draining(NOW)
    status["credits"] |= {"assumed": True, "measured_at": None}
    series = export(status)
    assert series["botguard_credit_assumed"] == 1
    assert not {"botguard_credit_balance", "botguard_credit_surplus"} & series.keys()


def test_no_data_is_no_series(export):
    assert not [name for name in export(quiet(NOW)) if "credit" in name or "network" in name]


def test_strangers_cannot_add_series(export):
    names = [f'Bot"{n}' for n in range(50)]
    sources = [source(name, "agent", name) for name in names]
    flooded = draining(NOW, sources=sources, rules=[rule(NOW, name) for name in names])
    assert export(flooded).keys() == export(draining(NOW)).keys()
    assert len(export(flooded)) < 100


def test_node_exporter_can_read_it_whatever_the_umask(export, tmp_path):
    before = os.umask(0o077)
    try:
        export(quiet(NOW))
    finally:
        os.umask(before)
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o644]


def test_promtool_accepts_the_metrics(export, tmp_path):
    export(draining(NOW))
    promtool("check", "metrics", input=(tmp_path / "botguard.prom").read_text())


def test_the_example_alerts_pass_their_own_tests():
    promtool("check", "rules", RULES)
    promtool("test", "rules", RULES.with_name("botguard.test.yml"))


def test_the_example_alerts_use_only_metrics_that_exist(export):
    exported = {series.partition("{")[0] for series in export(draining(NOW))}
    assert set(re.findall(r"botguard_\w+", RULES.read_text())) <= exported


def overloaded():
    now = {
        **dict.fromkeys(NowStatus.__annotations__),
        "pages_served_per_second": 18,
        "pages_failed_per_second": 0.5,
        "page_seconds": 0.4,
        "gated_per_second": 30,
        "refused_per_second": 2,
        "waiting": 41,
        "longest_wait_seconds": 12,
    }
    figures = dict.fromkeys(SiteStatus.__annotations__, 1)
    sites = [figures | {"name": name} for name in ("shop", "blog")]
    queue = rule(NOW, "/**", "swarm", action="queue", per_minute=120)
    return draining(NOW, overloaded=["shop"], sites=sites, rules=[queue]) | {"now": now}


def test_an_overload_and_its_queue(export, tmp_path):
    series = export(overloaded())
    assert series["botguard_overloaded_sites"] == 1
    assert series['botguard_site_overloaded{site="shop"}'] == 1
    assert series['botguard_site_overloaded{site="blog"}'] == 0
    assert series["botguard_queue_waiting"] == 41
    assert series["botguard_queue_longest_wait_seconds"] == 12
    assert series["botguard_queue_admitted_per_second"] == 2
    assert series['botguard_pages_per_second{outcome="gated"}'] == 30
    promtool("check", "metrics", input=(tmp_path / "botguard.prom").read_text())
    assert "botguard_queue_admitted_per_second" not in export(draining(NOW))


def test_every_query_of_the_dashboard_finds_data_in_prometheus(export, tmp_path):
    def of_a_host(series):
        name, _, labels = series.rstrip("}").partition("{")
        return f'{name}{{instance="web1",{labels}}}'

    panels = json.loads((ROOT / "deploy/grafana/botguard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    series = export(overloaded())
    assert set(re.findall(r"botguard_\w+", str(queries))) <= {s.partition("{")[0] for s in series}
    test = {
        "interval": "1m",
        "input_series": [{"series": of_a_host(s), "values": str(v)} for s, v in series.items()],
        "promql_expr_test": [
            {"expr": f"absent({query.replace('$instance', '.*')})", "exp_samples": []}
            for query in queries
        ],
    }
    (tmp_path / "test.yml").write_text(json.dumps({"tests": [test]}))
    promtool("test", "rules", tmp_path / "test.yml")
