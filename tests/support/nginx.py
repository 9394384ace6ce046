"""A real, private nginx on loopback. It needs no root and touches nothing outside its folder.

    with Nginx(tmp_path / "nginx") as nginx:
        nginx.apply(rule)                      # or put nginx.toml in a daemon's configuration
        nginx.get("/", address="203.0.113.7", agent="ClaudeBot").status

Every path is served from one static file, so limit_req applies as it does on a real site.
"""

import getpass
import grp
import http.client
import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

from botguard.crawlers.directory import CrawlerDirectory
from botguard.model.rules import Rule, RuleSet
from botguard.model.sources import Source
from botguard.nginx.apply import apply_rules
from botguard.settings.example import toml_value
from botguard.settings.schema import Settings

BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0"
HTML = "text/html,application/xhtml+xml,*/*;q=0.8"
VISITOR = "198.51.100.20"
PAGE = b"<!doctype html><title>The site</title><p>Welcome\n"
_PORT_OFFSETS = cycle(range(500))


class Response(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes


def nginx_binary():
    return shutil.which("nginx") or pytest.skip("needs nginx on PATH: apt-get install nginx")


def light_nginx(folder):
    """The real one, but describing its build as Debian 11's nginx-light does."""
    path, flags = folder / "light", "--without-http_geo_module --without-http_limit_req_module"
    path.write_text(
        f'#!/bin/sh\n[ "$1" = -V ] && echo " {flags}" >&2\nexec {nginx_binary()} "$@"\n'
    )
    path.chmod(0o755)
    return path


def free_port():
    """Not one that the kernel picks: it may give that to a connection before nginx has bound it."""
    # Each process that runs beside others has its own range. Chromium refuses 10080.
    worker = os.environ.get("PYTEST_XDIST_WORKER")
    first = 11_000 + 500 * ((int(worker[2:]) if worker else os.getpid()) % 41)
    while True:
        port = first + next(_PORT_OFFSETS)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.01)
    return result


def rule(kind, key, action="block", *, cause="limit", lasts=3600, **fields):
    narrowing = {name: fields.pop(name) for name in ("site", "path", "trait") if name in fields}
    now = time.time()
    expires = None if lasts is None else now + lasts
    return Rule(Source(kind, key, **narrowing), action, cause, expires, **fields)


class Nginx:
    """`main`, `http` and `server` are more lines for those blocks; `location` is all of `/`.

    With `realip`, a request's `address` is what nginx logs and matches.
    """

    def __init__(
        self, folder, *, main="", http="", server="", location="try_files /page =404;", realip=True
    ):
        self.binary = nginx_binary()
        self.folder = Path(folder)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.config = self.folder / "nginx.conf"
        self.rules_file = self.folder / "conf.d/botguard.conf"
        self.server_file = self.folder / "snippets/botguard.conf"
        self.deny_file = self.folder / "snippets/botguard-deny.conf"
        self.limits_file = self.folder / "snippets/botguard-limits.conf"
        self.access_log = self.folder / "logs/access.log"
        self.error_log = self.folder / "logs/error.log"
        self.pid_file = self.folder / "nginx.pid"
        self.root = self.folder / "www"
        self.process = None
        for path in (self.access_log.parent, self.root):
            path.mkdir(parents=True, exist_ok=True)
        (self.root / "page").write_bytes(PAGE)
        # Workers of a root nginx would otherwise be `nobody`, who cannot enter pytest's folders.
        user = f"user {getpass.getuser()} {grp.getgrgid(os.getegid()).gr_name};"
        temporary = "".join(
            f"{module}_temp_path {self.folder}/tmp_{module};\n"
            for module in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        self.config.write_text(f"""{user if os.geteuid() == 0 else ""}
daemon off;
pid {self.pid_file};
error_log {self.error_log} warn;
{main}
events {{}}
http {{
    {temporary}
    default_type text/html;
    access_log {self.access_log};
    {"set_real_ip_from 127.0.0.1; real_ip_header X-Forwarded-For;" if realip else ""}
    include {self.rules_file};
    {http}
    server {{
        include {self.server_file};
        listen 127.0.0.1:{self.port};
        root {self.root};
        {server}
        location / {{ {location} }}
    }}
}}
""")

    @property
    def section(self):
        names = ("binary", "config", "rules_file", "server_file", "deny_file")
        return {"apply": "direct"} | {name: str(getattr(self, name)) for name in names}

    @property
    def toml(self):
        """The [nginx] section of a configuration file."""
        return "[nginx]\n" + "".join(f"{k} = {toml_value(v)}\n" for k, v in self.section.items())

    def settings(self, **sections):
        usual = {"mode": "enforce", "state_dir": self.folder / "state", "nginx": self.section}
        return Settings.model_validate(usual | sections)

    def try_apply(self, *rules, now=None, allowed=(), own=(), proxies=(), spared=(), **sections):
        settings = self.settings(**sections)
        directory = CrawlerDirectory(custom=settings.crawlers.custom)
        rule_set = RuleSet(rules, tuple(allowed), tuple(own), tuple(proxies), tuple(spared))
        return apply_rules(rule_set, settings, directory, now or time.time())

    def apply(self, *rules, **options):
        applied = self.try_apply(*rules, **options)
        assert not applied.error, applied.error
        return applied

    def test(self):
        """The result of `nginx -t`."""
        return subprocess.run([*self._command, "-t"], capture_output=True, errors="replace")

    def start(self):
        if f"include {self.rules_file}" in self.config.read_text() and not self.rules_file.exists():
            self.apply()
        self.process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL)
        wait_until(lambda: self.process.poll() is not None or self.workers())
        assert self.process.poll() is None, self.test().stderr
        return self

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait(20)
            self.process = None

    def workers(self):
        """The pids of those that take connections. They change with every reload."""
        pids = set()
        for child in psutil.Process(self.process.pid).children():
            try:
                if " ".join(child.cmdline()).strip() == "nginx: worker process":
                    pids.add(child.pid)
            except psutil.NoSuchProcess:
                continue
        return pids

    def get(self, target="/", *, address=VISITOR, agent=BROWSER, method="GET", headers=None):
        """With no `address` the client is loopback; with no `agent` the header is left out."""
        sent = {"X-Forwarded-For": address, "User-Agent": agent, "Accept": HTML, **(headers or {})}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=10)
        try:
            encoded = {k: v.encode("utf-8", "surrogateescape") for k, v in sent.items() if v}
            connection.request(method, target, headers=encoded)
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read())
        finally:
            connection.close()

    def statuses(self, count, target="/", **request):
        return [self.get(target, **request).status for _ in range(count)]

    @property
    def _command(self):
        return [self.binary, "-p", str(self.folder), "-c", str(self.config)]

    __enter__ = start

    def __exit__(self, *exception):
        self.stop()
