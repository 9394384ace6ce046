import json

import pytest
from click.testing import CliRunner

from botguard.cli.main import main
from botguard.discovery.found import USUAL
from botguard.discovery.handover import read_found, write_found
from botguard.discovery.search import search
from botguard.logs.formats import why_unusable
from botguard.logs.parser import LogParser
from botguard.settings.nginx import Logs, Nginx
from tests.support.doctor import findings
from tests.support.log_lines import CLAUDE, line
from tests.support.nginx import nginx_binary

TAIL = '$status $body_bytes_sent "$http_referer" "$http_user_agent"'
MASKED = f'$masked - - [$time_local] "$request" {TAIL}'
PIPES = "$msec|$remote_addr|$status|$request|$http_user_agent"
PIPED = f"1706140800.000|203.0.113.7|200|GET /a HTTP/1.1|{CLAUDE}\n"


@pytest.fixture
def configure(tmp_path):
    def write(http):
        config = tmp_path / "nginx.conf"
        config.write_text(f"events {{}}\nhttp {{\n{http}\n}}\n".replace("HERE", str(tmp_path)))
        return {"binary": nginx_binary(), "config": str(config)}

    return write


@pytest.fixture
def found(configure):
    return lambda http: search(Nginx(**configure(http)))


@pytest.fixture
def command(tmp_path):
    def run(*words):
        config = tmp_path / "c.toml"
        config.write_text(f'state_dir = "{tmp_path}"\nnginx.config = "{tmp_path}/nginx.conf"\n')
        arguments = [*map(str, words), "--config", str(config)]
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    return run


def test_a_path_logged_under_another_name_is_read(found):
    logs = found("""
        map $request_uri $filtered_request_uri { default $request_uri; }
        log_format scrubbed '$remote_addr - $remote_user [$time_local] '
            '"$request_method $filtered_request_uri $server_protocol" $status $body_bytes_sent '
            '"$filtered_http_referer" "$http_user_agent"';
        server { access_log /var/log/nginx/forge_access.log scrubbed; }
    """)
    assert (logs.paths, logs.skipped, logs.unseen) == ((USUAL,), (), ())
    request = LogParser(logs.formats[0]).parse_line(line(target="/a.css?t=[FILTERED]").encode())
    assert request.target == "/a.css?t=[FILTERED]"


@pytest.mark.parametrize(
    ("log_format", "lacking"),
    [
        (MASKED, "$remote_addr"),
        (MASKED + ' "$http_x_forwarded_for"', "$remote_addr"),
        (
            f'0.0.0.0 - $remote_user [$time_local] "$request" {TAIL} $http_x_forwarded_for',
            "$remote",
        ),
        ("$remote_addr [$time_local] $status", "$request or"),
        ('{"t":"$msec","ip":"$remote_addr","path":"$scrubbed"}', "$request or"),
        (f'$remote_addr - - [$time_local] "$scrubbed" {TAIL}', None),
        (f'$http_x_forwarded_for - $remote_user [$time_local] "$request" {TAIL}', None),
    ],
)
def test_a_format_needs_a_path_and_an_address(log_format, lacking):
    why = why_unusable(log_format)
    assert lacking in why if lacking else not why


def test_json_with_no_path_is_not_taken_for_pages():
    text = b'{"msec":"1706140800.000","remote_addr":"203.0.113.7","status":"200"%s}\n'
    assert LogParser().parse(text % b"" + text % b',"uri":"/"').unparsed == 1


def test_unusable_logs_are_not_followed_and_setup_says_why(found, command):
    logs = found(f"""
        log_format masked '{MASKED}';
        log_format bare '$remote_addr [$time_local] $status';
        access_log /var/log/nginx/access.log masked;
        access_log /var/log/nginx/bans.log bare;
        server {{ server_name example.org; }}
    """)
    assert logs.paths == ()
    for words in (("setup", "--dry-run"), ("analyze",)):
        result = command(*words)
        assert result.exit_code == 1
        assert "has no $remote_addr" in result.stderr
        assert "has no $request or $request_uri" in result.stderr


@pytest.mark.parametrize(
    "inside",
    ["access_log off;", "access_log HERE/a.log; access_log off;", "location / { access_log off; }"],
)
def test_a_site_that_logs_nothing_is_named(configure, tmp_path, inside):
    nginx = configure(f"""
        access_log HERE/access.log;
        server {{ return 444; }}
        server {{ server_name quiet.example; access_log off; return 301 https://example.org; }}
        server {{ server_name shop.example; location /static {{ access_log off; }} }}
        server {{ server_name example.org; {inside} }}
    """)
    in_doctor = findings("logs", tmp_path, nginx=nginx, logs={})
    assert "warning: Requests to example.org at " in in_doctor
    assert in_doctor.count("are unseen") == 1


def test_analyze_robots_and_doctor_read_every_log(configure, command, tmp_path):
    nginx = configure(f"""
        log_format pipes '{PIPES}';
        access_log HERE/main.log;
        server {{ server_name a; }}
        server {{ server_name b; access_log HERE/b.txt pipes; access_log HERE/again.log; }}
    """)
    for name in ("main.log", "main.log.1", "again.log"):
        (tmp_path / name).write_text(line(agent="AhrefsBot/7.0", target=f"/{name}"))
    (tmp_path / "b.txt").write_text(PIPED * 3)
    crawlers = json.loads(command("analyze", "--json").stdout)["bots"]
    assert {each["name"]: each["pages"] for each in crawlers} == {"ClaudeBot": 3, "AhrefsBot": 2}
    assert "ClaudeBot" in command("robots", "--disallow", "ai-training").stdout
    in_doctor = findings("logs", tmp_path, nginx=nginx, logs={})
    assert f"ok: {tmp_path}/b.txt: 3 of the last 3 lines parse" in in_doctor
    assert "again.log" not in in_doctor


def test_a_named_file_is_read_without_a_look_at_nginx(command, tmp_path, monkeypatch):
    monkeypatch.setattr("botguard.discovery.search.search", lambda nginx: pytest.fail("searched"))
    (tmp_path / "a.log").write_text(line())
    assert command("analyze", tmp_path / "a.log").exit_code == 0


def test_a_format_with_no_path_gets_a_warning(command, tmp_path):
    (tmp_path / "a.log").write_text("1706140800.000 203.0.113.7\n")
    for name in ("analyze", "replay"):
        result = command(name, tmp_path / "a.log", "--format", "$msec $remote_addr")
        assert "has no $request or $request_uri" in result.stderr


def test_the_usual_wildcard_stands_in_for_what_cannot_be_read(found, tmp_path):
    assert search(Nginx(config=tmp_path / "missing.conf")).paths == (USUAL,)
    (tmp_path / "odd.conf").write_text("server {")
    logs = found("access_log /srv/a.log; include odd.conf; server {}")
    assert logs.paths == (USUAL, "/srv/a.log")
    assert "odd.conf" in logs.unread[0].summary


def test_named_paths_and_formats_are_kept(found):
    logs = found(f"log_format pipes '{PIPES}'; access_log /srv/a.log pipes; server {{}}")
    assert logs.applied_to(Logs(paths=USUAL)) == Logs()
    assert logs.applied_to(Logs(format="combined")) == Logs(paths="/srv/a.log", format="combined")
    assert logs.applied_to(Logs()) == Logs(paths="/srv/a.log", format=[PIPES, "auto"])


def test_either_of_two_logs_of_one_site_will_do(found):
    logs = found("access_log /srv/a.log; access_log /srv/b.log; server {}")
    assert logs.gaps(Logs(paths="/srv/a.log")) == logs.gaps(Logs(paths="/srv/b.log")) == []
    assert "/srv/a.log" in logs.gaps(Logs(paths="/srv/c.log"))[0].summary


@pytest.mark.parametrize("line", [b"root /srv/caf\xe9;", b"access_log /var/log/caf\xe9.log;"])
def test_roots_search_reaches_the_daemon_whatever_the_bytes_of_a_path(tmp_path, line):
    config = tmp_path / "nginx.conf"
    config.write_bytes(b"events {} http { server { server_name a.example; %s } }" % line)
    found = search(Nginx(binary=nginx_binary(), config=config))
    assert "caf\udce9" in "".join((*found.usable, *found.robots.values()))
    write_found(tmp_path, found)
    assert read_found(tmp_path) == found
