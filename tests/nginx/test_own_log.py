"""What real nginx writes to botguard's own log, as the parser reads it."""

import os
import shutil
import ssl
import subprocess
import time
from contextlib import closing
from http.client import HTTPSConnection

import pytest

from botguard.logs.parser import LogParser
from botguard.model.own_log import ROTATE_BYTES, rotated
from botguard.model.requests import (
    BACKEND,
    HAS_PASS,
    NO_BACKEND,
    NO_HEADERS,
    NOT_A_LOAD,
    OWN_LOG,
    REFERENCE_SHIFT,
    RULED,
)
from botguard.model.rules import TURN_URL
from botguard.model.text import DAY
from botguard.nginx.log_file import KEPT_BYTES
from tests.support.nginx import BROWSER, VISITOR, Nginx, free_port, rule, wait_until
from tests.support.passes import Visitor

STATIC = OWN_LOG | NO_BACKEND


def flags(request):
    return request.marks % (1 << REFERENCE_SHIFT) & ~STATIC


def own_path(nginx):
    return nginx.folder / "logs/botguard.requests"


def apply(nginx, *rules, **options):
    return nginx.apply(*rules, logs={"own": own_path(nginx)}, **options)


def logged(path, count):
    wait_until(lambda: path.read_bytes().count(b"\n") >= count)
    parsed = LogParser().parse(path.read_bytes())
    assert (len(parsed.requests), parsed.unparsed) == (count, 0)
    return parsed.requests


def test_it_tells_the_site_the_backend_and_the_cache_and_logs_a_second_hop_once(tmp_path):
    port = free_port()
    http = f"""proxy_cache_path {tmp_path}/cache keys_zone=pages:1m;
        server {{ include {tmp_path}/snippets/botguard.conf; listen 127.0.0.1:{port};
            server_name shop.example; return 200 "from behind"; }}"""
    server = f"""server_name Shop.example www.shop.example; location /app {{
        proxy_pass http://127.0.0.1:{port}; proxy_cache pages; proxy_cache_valid 1h; }}"""
    with Nginx(tmp_path, http=http, server=server) as nginx:
        apply(nginx, mode="observe")
        for target in ("/app", "/app", "/"):
            nginx.get(target, headers={"Host": "made-up.example"})
        logged(nginx.access_log, 4)
        requests = logged(own_path(nginx), 3)
    assert [r.marks for r in requests] == [OWN_LOG | BACKEND, STATIC, STATIC]
    assert [r.seconds is None for r in requests] == [False, True, True]
    assert {(r.host, r.address, r.agent) for r in requests} == {("shop.example", VISITOR, BROWSER)}


def test_botguards_refusals_are_told_from_the_sites_own(tmp_path):
    http = "limit_req_zone $uri zone=theirs:1m rate=1r/m; limit_req_status 429;"
    server = """location /secret { return 403; }
        location /login { limit_req zone=theirs; try_files /page =404; }"""
    with Nginx(tmp_path, http=http, server=server) as nginx:
        apply(
            nginx,
            rule("client", "192.0.2.1"),
            rule("client", "192.0.2.2", "throttle", per_minute=1),
            rule("client", "192.0.2.3", "challenge"),
        )
        nginx.get("/secret")
        nginx.statuses(2, "/login")
        nginx.get(address="192.0.2.1")
        visitor = Visitor(nginx, address="192.0.2.3")
        visitor.enter()
        visitor.get()
        visitor.get(agent=f"{BROWSER}1")
        nginx.statuses(40, address="192.0.2.2")
        seen = [(r.status, flags(r)) for r in logged(own_path(nginx), 48)]
    assert seen[:3] == [(403, 0), (200, 0), (429, 0)]
    assert seen[3:8] == [(403, RULED), (429, RULED), (303, 0), (200, HAS_PASS), (429, RULED)]
    assert set(seen[8:]) == {(200, 0), (429, RULED)}


def test_a_turn_is_marked_under_any_rule_and_so_is_each_refusal_of_the_queue(nginx):
    apply(nginx, rule("swarm", "/shop/**", "queue", per_minute=1, pace=1))
    visitor = Visitor(nginx)
    visitor.enter("/shop/")
    visitor.get("/about")
    for _ in range(4):
        visitor.get("/shop/")
    nginx.statuses(3, f"{TURN_URL}?/shop/", method="POST")
    assert [(r.status, flags(r)) for r in logged(own_path(nginx), 10)] == [
        *[(429, RULED), (303, 0)],
        *[(200, HAS_PASS)] * 4,
        *[(429, RULED | HAS_PASS), (303, 0), (303, 0), (429, RULED)],
    ]


def test_a_current_browser_over_https_would_send_its_headers(tmp_path):
    port, pem = free_port(), tmp_path / "site.pem"
    key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", pem)
    names = ("-subj", "/CN=site", "-addext", "subjectAltName=IP:127.0.0.1")
    subprocess.run(["openssl", "req", "-x509", *key, *names, "-out", pem], check=True)
    server = f"listen 127.0.0.1:{port} ssl; ssl_certificate {pem}; ssl_certificate_key {pem};"
    cases = (
        {"User-Agent": BROWSER},
        {"User-Agent": BROWSER, "Sec-Fetch-Dest": "document"},
        {"User-Agent": "Mozilla/5.0 Firefox/78.0"},
        {"User-Agent": "curl/8"},
    )
    with Nginx(tmp_path, server=server) as nginx:
        apply(nginx)
        context = ssl.create_default_context(cafile=pem)
        with closing(HTTPSConnection("127.0.0.1", port, context=context)) as connection:
            for headers in cases:
                connection.request("GET", "/", headers=headers)
                connection.getresponse().read()
        nginx.get()  # over plain HTTP, browsers send none
        marks = [flags(request) for request in logged(own_path(nginx), 5)]
    assert marks == [NO_HEADERS | NOT_A_LOAD, 0, NOT_A_LOAD, NOT_A_LOAD, 0]


def test_a_strangers_text_stays_in_its_field(tmp_path):
    text = '\\" "0.500" "MISS" "block" "pass" \udcff $host'
    names = ("Referer", "Sec-Fetch-Dest", "Accept-Language", "Sec-CH-UA", "Cookie")
    with Nginx(tmp_path, server="server_name shop.example;") as nginx:
        apply(nginx)
        nginx.get('/"?"', agent=text, headers=dict.fromkeys(names, text))
        (request,) = logged(own_path(nginx), 1)
    assert (request.target, request.agent, request.referer) == ('/"?"', text, text)
    assert (request.host, request.marks, request.seconds) == ("shop.example", STATIC, None)


def test_it_is_made_private_and_made_again_if_its_folder_goes(tmp_path):
    own = tmp_path / "elsewhere/requests.log"
    with Nginx(tmp_path) as nginx:
        for _ in range(2):
            nginx.apply(logs={"own": own})
            nginx.get()
            logged(own, 1)
            assert own.stat().st_mode & 0o777 == 0o640
            shutil.rmtree(own.parent)


@pytest.mark.parametrize("name", ["www/page/own", "www/page", "logs/access.log", "link"])
def test_a_path_that_will_not_do_costs_only_the_log(tmp_path, name):
    with Nginx(tmp_path) as nginx:
        (tmp_path / "empty").touch()
        (tmp_path / "link").symlink_to("empty")
        kept = [tmp_path / "empty", tmp_path / "www/page", nginx.access_log]
        before = [(path.stat().st_mode, path.read_bytes()) for path in kept]
        applied = nginx.try_apply(rule("client", VISITOR), logs={"own": tmp_path / name})
        assert [(path.stat().st_mode, path.read_bytes()) for path in kept] == before
        assert applied.live
        assert "own log is off" in applied.error
        assert nginx.get().status == 403


def test_it_is_rotated_by_size_and_age_even_while_the_configuration_is_broken(tmp_path):
    with Nginx(tmp_path) as nginx:
        own = own_path(nginx)
        apply(nginx)
        nginx.get()
        logged(own, 1)
        apply(nginx, now=time.time() + DAY)
        assert not rotated(own).exists()
        apply(nginx, now=time.time() + 8 * DAY)
        logged(rotated(own), 1)
        assert rotated(own).stat().st_mode & 0o777 == 0o640

        nginx.config.write_text("broken")
        for size in (ROTATE_BYTES, KEPT_BYTES + 1):
            nginx.get()
            logged(own, 1)
            os.truncate(own, size)
            nginx.try_apply(logs={"own": own})
            assert (own.stat().st_size, rotated(own).stat().st_size) == (0, min(size, KEPT_BYTES))


def test_nginxs_built_in_log_is_kept(tmp_path):
    nginx = Nginx(tmp_path)
    real, built_in = nginx.binary, tmp_path / "logs/built-in.log"
    nginx.config.write_text(nginx.config.read_text().replace(f"access_log {nginx.access_log};", ""))
    script = tmp_path / "nginx"
    script.write_text(
        f'#!/bin/sh\n[ "$1" = -V ] && echo " --http-log-path={built_in}" >&2\nexec {real} "$@"\n'
    )
    script.chmod(0o755)
    nginx.binary = str(script)
    apply(nginx)
    with nginx:
        nginx.get()
        assert logged(built_in, 1)[0].marks == 0
        logged(own_path(nginx), 1)
