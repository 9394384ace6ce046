"""The same requests to the same site, without a rule and with each kind.

Whatever the site refused is still refused, and nothing reaches a backend that did not before. A
refusal of botguard's is answered by nginx alone, and no cache may keep it.
"""

from collections import Counter
from functools import partial
from itertools import count

import pytest

from botguard.install import nginx_steps
from botguard.install.steps import carry_out
from botguard.model.rules import TURN_URL
from botguard.nginx.instance import Instance
from tests.support.nginx import BROWSER, Nginx, rule
from tests.support.passes import Visitor
from tests.support.web import WebServer

ZONES = """
    limit_req_zone $binary_remote_addr zone=all:1m rate=1r/m;
    limit_req_zone $binary_remote_addr zone=login:1m rate=1r/m;
    map $request_method $poster { POST $binary_remote_addr; }
    limit_req_zone $poster zone=posts:1m rate=1r/m;
    map "" $set_later { default ""; }
    limit_req_zone $set_later zone=later:1m rate=1r/m;
    proxy_cache_path cache keys_zone=pages:1m;
"""
WORDS = {
    "LIMIT": "limit_req zone=all burst=5 nodelay;",
    "LOGIN": "limit_req zone=login burst=1 nodelay;",
    "POSTS": "limit_req zone=posts burst=3 nodelay;",
}
PHP = r"location ~ \.php$"
FRONT = "try_files $uri /index.php;"
SECURITY = """add_header Strict-Transport-Security "max-age=63072000" always;
    add_header X-Frame-Options DENY;"""
EXACT, SHEDS = False, True

# Each is whether a throttle sheds there, and lines for http, the server and `location /`.
SITES = {
    "plain": (EXACT, "", "", "APP"),
    "limit in http": (EXACT, "LIMIT", "", "APP"),
    "limit in the server": (EXACT, "", "LIMIT", "APP"),
    "limit in the location": (EXACT, "", "", "LIMIT APP"),
    "limits at each level": (EXACT, "LIMIT", f"LIMIT {PHP} {{ LOGIN APP }}", FRONT),
    "limit on a login page": (
        EXACT,
        "",
        f"location = /login.php {{ LOGIN APP }} {PHP} {{ APP }}",
        FRONT,
    ),
    "limit after try_files": (EXACT, "", f"{PHP} {{ LOGIN APP }}", FRONT),
    "limit in a named location": (EXACT, "", "location @a { LOGIN APP }", "try_files $uri @a;"),
    "login page after try_files": (
        EXACT,
        "",
        f"location = /login.php {{ LOGIN APP }} {PHP} {{ APP }}"
        "location = /login { try_files $uri /login.php; }",
        FRONT,
    ),
    "login page after a variable": (
        EXACT,
        "",
        f"location = /login.php {{ LOGIN APP }} {PHP} {{ APP }}",
        "try_files $uri $uri.php$is_args$args;",
    ),
    "login page after a rewrite": (
        EXACT,
        "",
        f"location = /login.php {{ LOGIN APP }} {PHP} {{ APP }} rewrite ^/to(.*) $1.php last;",
        "try_files $uri /to/login;",
    ),
    "limit after index": (EXACT, "", f"index index.php; {PHP} {{ LOGIN APP }}", ""),
    "limit after error_page": (
        EXACT,
        "limit_req_status 429;",
        "location @a { LOGIN APP }",
        "error_page 404 = @a; log_not_found off;",
    ),
    "limit after error_page, with 503": (
        SHEDS,
        "",
        "location @a { LOGIN APP }",
        "error_page 404 = @a; log_not_found off;",
    ),
    "limit after two redirects": (
        EXACT,
        "",
        f"location @a {{ rewrite ^ /index.php last; }} {PHP} {{ LOGIN APP }}",
        "try_files $uri @a;",
    ),
    "limit on posts, and one behind it": (EXACT, "POSTS", f"{PHP} {{ LOGIN APP }}", FRONT),
    "key set after try_files": (
        SHEDS,
        "limit_req zone=later burst=1 nodelay;",
        f"{PHP} {{ set $set_later $remote_addr; APP }}",
        FRONT,
    ),
    "limit after X-Accel-Redirect": (SHEDS, "", "location /files/ { internal; LOGIN APP }", "APP"),
    "dry run": (SHEDS, "LIMIT limit_req_dry_run on;", "", "APP"),
    "limit that answers 403": (SHEDS, "LIMIT limit_req_status 403;", "", "APP"),
    "auth_request": (EXACT, "", "location = /auth { internal; APP }", "auth_request /auth; APP"),
    "limit on auth_request": (
        SHEDS,
        "",
        "location = /auth { internal; LOGIN APP }",
        "auth_request /auth; APP",
    ),
    "deny and satisfy any": (
        EXACT,
        "deny all;",
        "location = /auth { internal; APP }",
        "satisfy any; auth_request /auth; APP",
    ),
    "auth_request and mirror in the server": (
        EXACT,
        "",
        "auth_request /auth; mirror /auth; location = /auth { internal; APP }",
        "mirror off; APP",
    ),
    "error_page in http": (EXACT, "error_page 403 404 429 503 /error;", "", "APP"),
    "error_page in the server": (EXACT, "", "error_page 403 404 429 = /error;", "APP"),
    "error_page in the location": (EXACT, "", "", "error_page 403 429 =200 /error; APP"),
    "other error_page in the location": (EXACT, "", "", "error_page 404 /error; APP"),
    "named error_page": (SHEDS, "", "error_page 403 429 = @a; location @a { APP }", "APP"),
    "error_page beside a limit": (EXACT, "LIMIT", "error_page 503 = /error;", "APP"),
    "error_page that keeps 503": (EXACT, "", "LIMIT error_page 500 503 /error;", "APP"),
    "intercepted errors": (SHEDS, "LIMIT proxy_intercept_errors on;", "", "APP"),
    "headers in http": (EXACT, SECURITY, "", "APP"),
    "headers in the server": (EXACT, "add_header X-A b;", f"LIMIT {SECURITY}", "APP"),
    "headers in the location": (EXACT, "", "", f"{SECURITY} APP"),
    "cache": (
        EXACT,
        "proxy_cache pages; proxy_cache_key $remote_addr$uri; proxy_cache_valid any 1h;",
        'add_header Cache-Control "public, max-age=600" always; expires 1h;',
        "APP",
    ),
    "cache headers beside an error_page": (
        SHEDS,
        "",
        "",
        'add_header Cache-Control "public, max-age=600" always; error_page 404 /error; APP',
    ),
    "wildcard": (EXACT, "", "WILDCARD LIMIT", "APP"),
    "wildcard, with a limit in http": (EXACT, "LIMIT", "WILDCARD", "APP"),
}
RULES = {
    "loose throttle": {"action": "throttle", "per_minute": 60_000, "pass_percent": 100},
    "tight throttle": {"action": "throttle", "per_minute": 1},
    "challenge": {"action": "challenge"},
    "paced challenge": {"action": "challenge", "pace": 1},
    "paced queue": {"action": "queue", "per_minute": 60_000, "pace": 60_000},
    "no pass": {"action": "throttle", "per_minute": 1, "trait": "no-pass"},
    "block": {"action": "block"},
    "allow": {"action": "allow"},
}
REQUESTS = [
    *(("GET", path) for path in ("/", "/login", "/login.php", "/download", "/down", "/secret")),
    ("POST", "/login"),
]
TRIES = 7


class App(WebServer):
    def answer(self, method, path, headers, body):
        if path == "/download":
            return 200, "", {"X-Accel-Redirect": "/files/a"}
        if path == "/auth" and headers["X-Target"] == "/secret":
            return 401, "Sign in"
        return (503, "Back soon") if path == "/down" else (200, "ok")


@pytest.fixture(scope="module")
def app():
    with App() as running:
        yield running


def set_up(folder, app, *parts):
    """As `botguard setup` leaves it."""
    proxy = f"proxy_set_header X-Target $request_uri; proxy_pass {app.url};"
    for word, text in (WORDS | {"APP": proxy}).items():
        parts = [part.replace(word, text) for part in parts]
    nginx = Nginx(folder, http=ZONES + parts[0], server=parts[1], location=parts[2])
    if "WILDCARD" in (text := nginx.config.read_text()):
        wildcard = nginx.server_file.with_name("botguard*.conf")
        nginx.deny_file = nginx.deny_file.with_name("deny.conf")
        text = text.replace(str(nginx.server_file), str(wildcard)).replace("WILDCARD", "")
        nginx.config.write_text(text)
    (nginx.root / "index.php").touch()
    instance = Instance(nginx.settings().nginx)
    carry_out(nginx_steps.adding(instance, nginx.settings(), edit=True))
    return nginx


def visit(nginx, app, addresses, entering=False):
    """For each request, the answers to a new client's tries, and what reached the backend."""
    seen = {}
    for (method, path), address in zip(REQUESTS, addresses, strict=False):
        app.requests.clear()
        visitor = Visitor(nginx, address=address)
        if entering:
            assert (visitor.enter().status, app.requests) == (303, [])
        answers = [visitor.get(path, method=method) for _ in range(TRIES)]
        seen[method, path] = answers, Counter(app.requests)
    return seen


def served(answers):
    return sum(each.status < 400 for each in answers)


@pytest.mark.parametrize("name", SITES)
def test_no_rule_weakens_or_runs_anything_of_the_operators(tmp_path, app, name):
    sheds, *parts = SITES[name]
    addresses = (f"198.18.{n // 250}.{n % 250}" for n in count())
    with set_up(tmp_path, app, *parts) as nginx:
        before = visit(nginx, app, addresses)
        assert any(served(answers) for answers, _ in before.values())
        for kind, fields in RULES.items():
            applied = nginx.apply(rule("network", "198.18.0.0/16", cause="manual", **fields))
            seen = visit(nginx, app, addresses, entering="pace" in fields)
            for request, (answers, reached) in seen.items():
                usual, usually_reached = before[request]
                assert served(answers) <= served(usual), (kind, request)
                assert not reached - usually_reached, (kind, request)
                if kind == "allow":
                    assert [each.status for each in answers] == [each.status for each in usual]
                if kind == "paced queue":  # whoever is in is served as ever
                    assert reached[request] == usually_reached[request], request
        # The last visit shows that others meet the site as it was, beside a throttle.
        nginx.apply(rule("client", "192.0.2.1", "throttle", per_minute=1))
        for request, (answers, reached) in visit(nginx, app, addresses).items():
            usual, usually_reached = before[request]
            assert [(a.status, a.body) for a in answers] == [(a.status, a.body) for a in usual]
            assert reached == usually_reached
        assert applied.shedding == sheds


@pytest.mark.parametrize("name", SITES)
def test_a_refusal_is_answered_by_nginx_alone_and_is_never_cacheable(tmp_path, app, name):
    path = "/" if "index" in name else "/post"
    sheds, *parts = SITES[name]
    addresses = (f"198.18.0.{n}" for n in count())
    with set_up(tmp_path, app, *parts) as nginx:

        def refusals(status, ask):
            refused = 0
            # Each is a new client, so that none of the operator's limits is reached.
            for n, address in zip(range(20), addresses, strict=False):
                app.requests.clear()
                answer = ask(f"{path}?{n}", address=address)
                if answer.status < 400:
                    continue
                refused += 1
                assert (answer.status, app.requests) == (status, [])
                assert answer.headers.get_all("Cache-Control") == ["no-store"]
                if name.startswith("headers"):
                    assert answer.headers["Strict-Transport-Security"] == "max-age=63072000"
                    assert answer.headers["X-Frame-Options"] == "DENY"
            return refused

        for kind, status in (("tight throttle", 429), ("challenge", 429), ("block", 403)):
            nginx.apply(rule("agent", BROWSER, cause="manual", **RULES[kind]))
            assert refusals(status, nginx.get) >= 15, kind
        nginx.apply(
            rule("agent", BROWSER, "queue", cause="manual", per_minute=1, pace=1),
            rule("agent", BROWSER, cause="manual", **RULES["no pass"]),
        )
        inside = Visitor(nginx, address="198.18.0.250")
        inside.enter()
        assert refusals(429, nginx.get) == 20
        assert (
            refusals(429, lambda to, **at: nginx.get(f"{TURN_URL}?{to}", method="POST", **at)) > 15
        )
        assert refusals(429, partial(nginx.get, headers={"Sec-Fetch-Dest": "empty"})) >= 15
        assert refusals(429, inside.get) == (0 if sheds else 17)
