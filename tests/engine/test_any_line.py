"""Any lines that parse pass through the engine, and through a replay."""

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from botguard.cli.main import main
from botguard.logs.parser import LogParser
from botguard.model.events import Lines
from botguard.model.text import MINUTE
from tests.support.engine import CLAUDEBOT, Guard
from tests.support.traffic import CHROME, page

FORMAT = (
    '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent '
    '"$http_referer" "$http_user_agent" "$http_x_forwarded_for" $upstream_response_time'
)
TEXT = st.text(st.characters(codec="utf-8", exclude_characters='"\n'), max_size=30)


def either(*usual):
    return st.sampled_from(usual) | TEXT


LINES = st.builds(
    '{} - {} [{}] "{} {} HTTP/1.1" {} {} "{}" "{}" "{}" {}\n'.format,
    st.sampled_from(["203.0.113.7", "10.0.0.1", "::1", "2001:db8::1", "::ffff:1.2.3.4", "unix:"]),
    st.sampled_from(["-", "editor"]),
    st.sampled_from(
        [f"25/Jan/{year}:00:00:00 +0000" for year in ("2024", "2024", "1970", "0001", "9999")]
    ),
    either("GET", "POST"),
    either("/", "/a.css", "/robots.txt", "*", "/?" + "a" * 5000),
    st.sampled_from([200, 404, 429, 0, 999]),
    st.sampled_from(["0", "-", "512", "9" * 18, "9" * 400]),
    either("-", "https://blog.example/"),
    either(CHROME, CLAUDEBOT, "-", "curl/8", "OddBot\\xFF +http://x.example"),
    either("-", "198.51.100.1, junk"),
    st.sampled_from(["-", "0.000", "0.2, 0.3", "1e999", "nan", "9" * 400]),
)


@given(st.lists(LINES, max_size=6))
def test_they_are_all_counted_and_the_state_still_loads(lines):
    limits = {"crawler_pages_per_hour": 5, "client_pages_per_10_minutes": 5}
    guard = Guard("t4g.micro", limits=limits, clients={"trusted_proxies": ["10.0.0.1"]})
    guard.balances(30)
    requests = LogParser([FORMAT]).parse("".join(lines * 30).encode()).requests

    guard.wait(6 * MINUTE, cores=1, each=lambda: guard.tell(Lines("access.log", requests)))
    guard.restart(everything=True)

    assert guard.engine.status()["lines"] == 18 * len(requests)
    assert guard.engine.state.damage == []


def test_a_cache_miss_and_a_hit_in_one_second_are_replayed(tmp_path):
    line = '203.0.113.7 - - [02/Mar/2026:10:00:00 +0000] "GET /a HTTP/1.1" 200 5 "-" "curl/8" {}\n'
    (tmp_path / "access.log").write_text(line.format("0.000") + line.format("-"))
    (config := tmp_path / "botguard.toml").write_text(f'nginx.config = "{tmp_path}/nginx.conf"')
    log = str(tmp_path / "access.log")

    result = CliRunner().invoke(main, ["replay", log, "--json", "--config", str(config)])

    assert '"lines": 2' in result.stdout


def test_a_line_that_trips_the_engine_costs_the_others_nothing():
    guard = Guard()
    sound = [page(guard.now, "198.19.0.7", CLAUDEBOT)] * 500
    with pytest.raises(TypeError):
        guard.tell(Lines("access.log", [*sound, sound[0]._replace(target=None), *sound]))
    guard.ask(1)
    assert "ClaudeBot" in guard.rules


def test_a_page_that_is_logged_as_taking_centuries_stalls_nothing():
    guard = Guard()
    for _ in range(5):
        guard.ask(20, CHROME, seconds=1e12)
        guard.skip(1)
    assert guard.engine.status()["lines"] == 100
