"""The operator's own directives behave as before, also for a client that a rule names."""

import pytest

from tests.support.nginx import PAGE, free_port, rule, wait_until

BOT = {"agent": "ClaudeBot/1.0"}


def apply_generous_rules(nginx):
    return nginx.apply(
        rule("crawler", "ClaudeBot", "throttle", per_minute=60_000, pass_percent=100),
        rule("crawler", "GPTBot"),
        rule("swarm", "/search?q", "challenge"),
    )


def test_deny_and_allow_are_kept_and_do_not_open_a_block(start):
    nginx = start(http="deny 192.0.2.0/24;", server="location /open { allow all; return 204; }")
    apply_generous_rules(nginx)
    assert nginx.get(address="192.0.2.1").status == 403
    assert nginx.get(address="192.0.2.1", **BOT).status == 403
    assert nginx.get("/open", address="192.0.2.1").status == 204
    assert nginx.get("/open", agent="GPTBot/1.2").status == 403


def test_headers_error_pages_and_the_log_are_kept(start):
    nginx = start(
        http="add_header X-Frame-Options DENY always; error_page 403 404 /page;",
        server="location /gone { return 404; }",
    )
    apply_generous_rules(nginx)
    for client in ({}, BOT):
        response = nginx.get("/gone", **client)
        assert (response.status, response.body) == (404, PAGE)
        assert response.headers.get_all("X-Frame-Options") == ["DENY"]
        assert "Retry-After" not in response.headers
    # An error page may be costly, so a block does not run it.
    assert b"This request was blocked" in nginx.get(agent="GPTBot/1.2").body
    assert nginx.get("/search?q=1").status == 429
    wait_until(lambda: nginx.access_log.read_text().count("\n") == 4)
    assert '"GET /search?q=1 HTTP/1.1" 429' in nginx.access_log.read_text()


@pytest.mark.parametrize("http", ["", "limit_req_dry_run on;"], ids=["limit", "shed"])
def test_regex_captures_are_kept(start, http):
    nginx = start(
        http=http,
        server=r"""
            server_name ~^(?<site>\w+)\.example$;
            location ~ ^/alias/(.+)$ { alias www/$1; add_header X-Site $site; }
            location ~ ^/try/(.+)$ { try_files /$1 =404; }
            location ~ ^/again/(.+)$ { try_files /missing /try/$1; }
        """,
    )
    apply_generous_rules(nginx)
    for target in ("/again/page", "/try/page", "/alias/page"):
        response = nginx.get(target, headers={"Host": "blog.example"}, **BOT)
        assert response.body == PAGE, target
    assert response.headers["X-Site"] == "blog"


def test_a_server_names_numbered_captures_are_kept(start):
    nginx = start(server=r"server_name ~^(\w+)\.(\w+)$;", location='return 200 "$2/$1";')
    apply_generous_rules(nginx)
    for client in ({}, BOT):
        assert nginx.get(headers={"Host": "blog.example"}, **client).body == b"example/blog"


def test_a_header_keeps_its_variable_and_the_files_outlive_it(start):
    policy = "map $scheme $hsts { default max-age=9; } add_header Strict-Transport-Security $hsts;"
    nginx = start(http=policy)
    apply_generous_rules(nginx)
    assert nginx.get("/search?q=1").headers["Strict-Transport-Security"] == "max-age=9"
    nginx.config.write_text(nginx.config.read_text().replace(policy, ""))
    assert nginx.test().returncode == 0


def test_internal_locations_stay_internal(start):
    nginx = start(server="location /private { internal; try_files /page =404; }")
    apply_generous_rules(nginx)
    for target in ("/private", "/.botguard/challenge", "/.botguard/shed"):
        assert nginx.get(target, **BOT).status == 404


def test_a_status_added_later_is_made_room_for(nginx):
    apply_generous_rules(nginx)
    text = nginx.config.read_text()
    nginx.config.write_text(text.replace("server {", "limit_req_status 503; server {"))
    assert "duplicate" in nginx.test().stderr
    assert not apply_generous_rules(nginx).shedding
    assert nginx.test().returncode == 0


def test_a_server_without_the_include_is_left_alone_and_named(start):
    port = free_port()
    nginx = start(http=f"server {{ listen 127.0.0.1:{port}; server_name new; root www; }}")
    applied = nginx.apply(rule("crawler", "ClaudeBot", "throttle", per_minute=1))
    line = nginx.config.read_text().partition("server_name new")[0].count("\n") + 1
    assert applied.unguarded == (f"new at {nginx.config}:{line}",)
    nginx.port = port
    assert nginx.statuses(5, "/page", **BOT) == [200] * 5
    assert nginx.error_log.read_text() == ""
