import os
import re
from base64 import b64encode
from pathlib import Path

import pytest

from botguard.crawlers.directory import CrawlerDirectory
from botguard.install.doctor.own_log import check_own_log
from botguard.logs.formats import why_unusable
from botguard.logs.parser import LogParser
from botguard.logs.variables import SOURCES
from botguard.model.own_log import ROTATE_BYTES
from botguard.model.rules import RuleSet
from botguard.nginx.apply import apply_rules
from botguard.nginx.instance import Instance
from botguard.nginx.log_file import KEPT_BYTES
from botguard.nginx.log_places import may_be_followed
from botguard.settings.load import load_settings

REST = '- $remote_user [$time_local] "$request" $status $body_bytes_sent'
SERVERS = {
    "plain": "",
    "server": "access_log logs/server.log;",
    "location": "location /a { access_log logs/a.log; } location /b { access_log off; }",
    "masked": "access_log logs/masked.log masked;",
    "some": "access_log logs/some.log combined if=$arg_log;",
    "off": "access_log off; location /a { }",
    "proxied": "access_log logs/proxied.log proxied;",
}
HTTP = f"""
map $remote_addr $masked {{ default 0.0.0.0; }}
log_format masked '$masked {REST}';
log_format proxied '$http_x_real_ip {REST}';
include sites/*;
"""
FILES = {
    f"sites/{name}": f"server {{\n  LISTEN;\n  server_name {name};\n  {lines}\n}}\n"
    for name, lines in SERVERS.items()
}
OPEN = {"plain/a", "plain/b", "server/a", "server/b", "location/a"}


def apply(host):
    applied = apply_rules(RuleSet(), load_settings(host.config), CrawlerDirectory(), 0)
    assert not applied.error


def visit_all(host):
    """The operator's logs without their times, and what is in botguard's."""
    host.nginx.start()
    for name in SERVERS:
        for path in ("/a", "/b"):
            host.nginx.get(path, headers={"Host": name})
    host.nginx.stop()
    theirs, ours = {}, set()
    for path in (host.nginx.folder / "logs").iterdir():
        if path.name == "botguard.requests":
            ours = {r.host + r.target for r in LogParser().parse(path.read_bytes()).requests}
        elif path.name not in ("error.log", ".botguard.requests.cuts"):
            theirs[path.name] = re.sub(r"\[.*?]", "", path.read_text())
        if path.suffix != ".cuts" and path.is_file():
            os.truncate(path, 0)
    return theirs, ours


def doctor(host):
    settings = load_settings(host.config)
    findings = check_own_log(settings.logs, Instance(settings.nginx))
    return [f"{finding.result}: {finding.summary}" for finding in findings]


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_the_operators_logs_stay_as_they_were_and_private_sites_are_left_out(host, mode):
    host.lay_out(HTTP, FILES)
    before, (theirs, _) = host.snapshot(), visit_all(host)
    plan = host.setup(mode=mode)
    own = host.nginx.folder / "logs/botguard.requests"
    assert f'+own = "{own}"' in [line for step in plan.steps for line in step.show()]
    assert "Note      off turns logging off, so it is left out of botguard's log." in plan.findings
    apply(host)
    assert visit_all(host) == (theirs, OPEN)
    assert host.plan().steps == []
    assert [line.partition(":")[0] for line in doctor(host)] == ["ok", *["note"] * 4]

    host.uninstall()
    assert host.snapshot() == before
    assert not own.exists()


@pytest.mark.parametrize("nowhere", ["/dev/null", "/dev/null combined", "FOLDER/linked.log"])
def test_what_the_operator_logs_to_nowhere_is_not_recorded(host, nowhere):
    nowhere = nowhere.replace("FOLDER", f"{host.nginx.folder}/logs")
    files = {
        "sites/plain": FILES["sites/plain"],
        "sites/server": FILES["sites/server"].replace("logs/server.log", nowhere),
        "sites/location": FILES["sites/location"].replace("off", nowhere),
    }
    host.lay_out(HTTP, files)
    (host.nginx.folder / "logs/linked.log").symlink_to(os.devnull)
    host.setup()
    apply(host)
    ours = visit_all(host)[1]
    assert {"plain/a", "location/a"} <= ours
    assert not ours & {"server/a", "server/b", "location/b"}


def own_line(host, name, target="/", **headers):
    host.nginx.start()
    host.nginx.get(target, headers={"Host": name, **headers})
    host.nginx.stop()
    return (host.nginx.folder / "logs/botguard.requests").read_bytes().splitlines()[-1]


@pytest.mark.parametrize(
    ("ending", "recorded"),
    [
        ('"$http_referer" "$http_user_agent" "$http_x_forwarded_for"', {"token", "10.9.8.7"}),
        ('"$http_referer" "$http_user_agent"', {"token"}),
        ('"$referer_host" "$http_user_agent"', set()),
    ],
)
def test_it_records_no_header_that_the_operators_format_leaves_out(host, ending, recorded):
    http = f"""map $http_referer $referer_host {{ ~^(https://[^/]*) $1; }}
        log_format theirs '$remote_addr {REST} {ending}'; include sites/*;"""
    host.lay_out(http, {"sites/a": FILES["sites/server"].replace(".log;", ".log theirs;")})
    host.setup()
    apply(host)
    headers = {"Referer": "https://a/?token", "X-Forwarded-For": "10.9.8.7, 192.0.2.1"}
    line = own_line(host, "server", **headers, **{"Accept-Language": "cy", "Cookie": "id=7"})
    assert {
        word for word in ("token", "10.9.8.7", "cy", "id=7") if word in line.decode()
    } == recorded


@pytest.mark.parametrize("letter", ["a", "\xe9", '"'])
def test_no_client_can_make_a_long_line(host, letter):
    main = f"""'$remote_addr {REST} "$http_referer" "$http_user_agent" "$http_x_forwarded_for"'"""
    http = f"log_format main {main}; large_client_header_buffers 16 8k; include sites/*;"
    host.lay_out(http, {"sites/a": FILES["sites/server"].replace(".log;", ".log main;")})
    host.setup()
    apply(host)
    names = ("Referer", "User-Agent", "Sec-Fetch-Dest", "Accept-Language", "Sec-CH-UA")
    headers = dict.fromkeys(names, letter * 4000) | {
        "X-Forwarded-For": f"{letter * 3000}, 192.0.2.1",
        "Authorization": f"Basic {b64encode(letter.encode('latin-1') * 5000 + b':x').decode()}",
    }
    line = own_line(host, "server", "/" + '"' * 8000, **headers)
    assert len(line) < 4608
    assert LogParser().parse_line(line).forwarded.endswith(", 192.0.2.1")


def test_a_private_site_is_logged_once_the_operator_agrees(host):
    host.lay_out(HTTP, FILES)
    theirs, _ = visit_all(host)
    asked = []
    host.setup(may_log=lambda name, why: asked.append(name) or name == "masked")
    assert asked == ["masked", "off", "some"]
    host.setup(may_log=lambda name, why: name == "off")
    apply(host)
    assert visit_all(host) == (theirs, OPEN | {"masked/a", "masked/b", "off/a"})
    assert host.plan().steps == []


@pytest.mark.parametrize("line", ["access_log off;", "access_log logs/all.log masked;"])
def test_a_choice_in_the_http_block_holds_for_the_sites_that_inherit_it(host, line):
    host.lay_out(HTTP + line, FILES)
    config = host.nginx.config
    config.write_text(config.read_text().replace(f"access_log {host.nginx.access_log};", ""))
    theirs, _ = visit_all(host)
    host.setup()
    apply(host)
    now, ours = visit_all(host)
    assert now == theirs
    assert {"server/a", "server/b"} <= ours <= {"server/a", "server/b", "location/a"}
    host.setup(may_log=lambda name, why: name in ("plain", "location"))
    apply(host)
    assert visit_all(host) == (theirs, OPEN)


@pytest.mark.parametrize("new", ["", "access_log logs/server.log masked;"])
def test_a_later_edit_to_a_sites_logging_is_respected(host, new):
    host.lay_out(HTTP, FILES)
    host.setup()
    apply(host)
    site = host.nginx.folder / "sites/server"
    site.write_text(site.read_text().replace(SERVERS["server"], new))
    apply(host)
    theirs, ours = visit_all(host)
    assert ("server/a" in ours) == (not new)  # with no log of its own, it inherits both
    said = "note: server masks" if new else "warning: The include at"
    assert any(line.startswith(said) for line in doctor(host))
    host.uninstall()
    assert visit_all(host)[0] == theirs


@pytest.mark.parametrize("first", [*SOURCES["address"], *SOURCES["forwarded"], "remote_addr_anon"])
@pytest.mark.parametrize("last", ["", ' "$http_x_forwarded_for"'])
def test_only_a_log_that_the_daemon_leaves_out_counts_as_masked(first, last):
    log_format = f"${first} {REST}{last}"
    assert may_be_followed(log_format) == (first != "remote_addr_anon")
    assert may_be_followed(log_format) or why_unusable(log_format)


def test_saying_no_is_remembered(host):
    host.lay_out(HTTP, FILES)
    host.setup(own_log=False)
    assert host.plan().steps == []
    assert not list(host.nginx.folder.rglob("*-log.conf"))
    assert host.setup(own_log=True).settings.logs.own


def test_doctor_notices_a_log_that_is_missing_open_or_large(host):
    host.lay_out("server { LISTEN; }")
    own = host.setup().settings.logs.own
    assert doctor(host) == [f"failed: {own} does not exist."]
    apply(host)
    own.chmod(0o644)
    os.truncate(own, KEPT_BYTES + 1)
    assert doctor(host)[0] == f"warning: Every user can read {own}."
    assert "has grown" in doctor(host)[1]


def test_the_timer_knows_the_size_at_which_it_is_rotated():
    unit = Path(__file__).parents[2] / "deploy/systemd/botguard-expire.service"
    assert f"-lt {ROTATE_BYTES} ]" in unit.read_text()


@pytest.mark.parametrize("new", ["", "access_log /dev/null;"])
def test_setup_removes_an_include_that_should_no_longer_be_there(host, new):
    host.lay_out(HTTP, FILES)
    host.setup()
    apply(host)
    site = host.nginx.folder / "sites/server"
    site.write_text(site.read_text().replace(SERVERS["server"], new))
    assert any(line.startswith(f"warning: The include at {site}:") for line in doctor(host))

    host.setup()

    assert "-log.conf" not in site.read_text()
    assert "-log.conf" in (host.nginx.folder / "sites/location").read_text()
    assert host.plan().steps == []
    assert doctor(host)[0].startswith("ok: ")


def test_doctor_counts_the_sites_in_it_and_names_one_that_shares_a_file(host):
    shared = FILES["sites/some"].replace("some.log", "server.log")
    files = {name: FILES[name] for name in ("sites/plain", "sites/server")}
    host.lay_out(HTTP, files | {"sites/some": shared})
    own = host.setup().settings.logs.own
    apply(host)
    found = doctor(host)
    assert found[0] == f"ok: {own} is on, for 1 site."
    assert re.match(rf"note: server is left out of {own}. It shares \S+/server.log", found[-1])


def test_a_wildcard_for_the_server_file_reads_none_of_the_logs_files(host):
    server = "server { include snippets/botguard*.conf; LISTEN; server_name %s; %s }"
    sites = {f"sites/{name}": server % (name, SERVERS[name]) for name in ("plain", "server")}
    host.lay_out(HTTP, sites)
    with host.config.open("a") as config:
        config.write(f'server_file = "{host.nginx.server_file}"\n')
    before, (theirs, _) = host.snapshot(), visit_all(host)
    host.setup()
    apply(host)
    logs, ours = visit_all(host)
    assert logs == theirs
    assert {"plain/a", "server/a"} <= ours
    assert host.plan().steps == []
    host.uninstall()
    assert host.snapshot() == before
