"""A default install on real nginx counts each request once, and keeps every limit."""

import json
import os
import re
import shutil
import socket
import sqlite3
import subprocess
import time
from collections import Counter
from contextlib import closing
from http.client import HTTPConnection
from random import Random
from threading import Event, Thread

import pytest
from click.testing import CliRunner

from botguard.cli.main import main
from botguard.crawlers.directory import CrawlerDirectory
from botguard.logs.follow.follower import SPARED_SECONDS
from botguard.model.own_log import cuts_file
from botguard.model.rules import RuleSet
from botguard.model.text import DAY
from botguard.nginx.apply import apply_rules
from botguard.settings.load import load_settings
from botguard.store.database import FILE_NAME
from tests.support.daemon import Stepped
from tests.support.nginx import BROWSER, VISITOR, free_port, wait_until

STATIC = "root www; location / { try_files /page =404; }"
HEALTH = """log_format healthd '$msec"$uri"$status"$request_time"$http_x_forwarded_for';"""


def server(name, lines=STATIC):
    return f"server {{\nLISTEN;\nserver_name {name};\n{lines}\n}}\n"


class Guarded:
    """`setup`, nginx and a daemon. The daemon is stepped by hand, and its clock keeps real time."""

    def __init__(self, host, http, options="", own_log=True, realip=True):
        self.host, self.nginx = host, host.nginx
        host.lay_out(http, realip=realip)
        text = self.nginx.config.read_text()
        self.nginx.config.write_text(text.replace("access.log;", f"access.log{options};", 1))
        host.setup(mode="enforce", own_log=own_log)
        self.settings = load_settings(host.config)
        self.own = self.settings.logs.own
        self.nginx.start()
        self.apply()
        sections = self.settings.model_dump(mode="json", exclude_unset=True)
        del sections["state_dir"]
        sections |= {"limits": {}, "verify": {"enabled": False}, "logs": sections.get("logs", {})}
        self.guard = Stepped(host.folder / "guard", time.time(), **sections).start()

    def apply(self, own=True, now=None):
        """As root's step does."""
        logs = self.settings.logs.model_copy(update={"own": self.own if own else None})
        settings = self.settings.model_copy(update={"logs": logs})
        applied = apply_rules(RuleSet(), settings, CrawlerDirectory(), now or time.time())
        assert not applied.error

    def send(self, count, target="/", site="a", method="GET", source="127.0.0.1", **headers):
        """Returns once they are logged, as nginx logs one request before it reads the next."""
        headers = {"Host": site, "User-Agent": BROWSER, "X-Forwarded-For": VISITOR} | headers
        link = HTTPConnection("127.0.0.1", self.nginx.port, source_address=(source, 0))
        statuses = Counter()
        with closing(link):
            for number in range(count):
                link.request(method, target.format(number), headers=headers)
                with link.getresponse() as response:
                    response.read()
                    statuses[response.status] += 1
        self.flush()
        return statuses

    def flush(self):
        """The one worker has logged all that came before, once it has taken a new connection."""
        with socket.create_connection(("127.0.0.1", self.nginx.port)) as link:
            link.shutdown(socket.SHUT_WR)
            link.recv(1)

    def step(self):
        self.guard.clock.now = time.time()
        self.guard.clock.since_boot += SPARED_SECONDS
        self.guard.daemon.step()

    def catch_up(self):
        self.step()
        self.step()
        while self.guard.daemon.follower.bytes_behind:
            self.step()
        return self.guard.status()

    def sites(self):
        """Each one's requests and pages."""
        self.catch_up()
        ledger = self.guard.daemon.stored.engine.state.ledger
        days = {name: each.day(each.newest + 1) for name, each in ledger.sites.items()}
        return {name: (day.requests, day.pages) for name, day in days.items()}

    def next_second(self):
        """Logs are cut at whole seconds."""
        second = int(time.time())
        wait_until(lambda: int(time.time()) > second)

    def analyze(self, *files):
        arguments = ["analyze", *map(str, files), "--json", "--config", str(self.host.config)]
        result = CliRunner().invoke(main, arguments)
        assert result.exit_code == 0, result.output
        return sum(file["requests"] for file in json.loads(result.stdout)["files"]), result.stderr


@pytest.fixture
def guarded(host):
    made = []
    yield lambda *args, **options: made.append(Guarded(host, *args, **options)) or made[-1]
    for each in made:
        each.guard.kill()


@pytest.mark.parametrize("own_log", [True, False])
def test_guesses_that_nginx_answers_alone_are_limited(guarded, own_log):
    lines = """root www; location /shut { auth_basic x; auth_basic_user_file /dev/null; }
        location /page { } location /wp-login.php { return 200; }"""
    site = guarded(server("a", lines), own_log=own_log)
    assert site.send(2000, "/shut", **{"X-Forwarded-For": "192.0.2.1"}) == {401: 2000}
    assert site.send(2000, "/{}.php", **{"X-Forwarded-For": "192.0.2.2"}) == {404: 2000}
    site.send(200, "/wp-login.php", method="POST", **{"X-Forwarded-For": "192.0.2.3"})
    for _ in range(40):  # a reader who meets many dead links
        site.send(8, "/page", **{"X-Forwarded-For": "192.0.2.4"})
        site.send(5, "/gone/{}", **{"X-Forwarded-For": "192.0.2.4"})
    rules = site.catch_up()["rules"]
    reasons = {rule["source"]: re.search(r"[a-z ]+(?= in)", rule["reason"])[0] for rule in rules}
    failed, posts = " failed pages", " login posts"
    assert reasons == {"192.0.2.1": failed, "192.0.2.2": failed, "192.0.2.3": posts}


def test_a_daemon_that_is_far_behind_counts_as_one_that_keeps_up(guarded):
    site = guarded(server("a"))
    site.send(14_001, "/{}?" + "x" * 100)
    assert site.nginx.access_log.stat().st_size > 3 * 2**20
    assert site.sites() == {"a": (14_001, 0)}
    assert (site.guard.status()["lines"], site.guard.rules()) == (14_001, [])
    assert [log["path"] for log in site.guard.status()["logs"]] == [str(site.own)]


def test_an_ordinary_log_that_cannot_be_read_for_a_while_changes_nothing(guarded, tmp_path):
    site = guarded(server("a"))
    site.send(100)
    site.guard.stop()
    away = site.nginx.access_log.rename(tmp_path / "away")
    site.nginx.access_log.mkdir()  # root can read any file
    site.guard.start()
    site.send(13_000, "/{}")
    assert site.catch_up()["problems"] == []
    site.nginx.access_log.rmdir()
    away.rename(site.nginx.access_log)
    assert site.sites() == {"a": (13_100, 0)}


def test_a_restart_beside_a_large_buffer_changes_nothing(guarded):
    site = guarded(server("a"), options=" combined buffer=512k")
    site.send(2500, "/{}")
    site.catch_up()
    site.guard.stop()
    site.nginx.stop()  # which writes its buffer out
    site.guard.start()
    assert site.nginx.access_log.read_text().count("\n") == 2500
    assert site.sites() == {"a": (2500, 0)}


@pytest.mark.parametrize("own_log", [True, False])
def test_doubled_spaces_in_a_request_line_change_nothing(guarded, own_log):
    site = guarded(server("a"), own_log=own_log)
    for target in ("/a.css", "/a.css", "/robots.txt"):
        with socket.create_connection(("127.0.0.1", site.nginx.port)) as link:
            link.sendall(f"GET  {target}  HTTP/1.0\r\n\r\n".encode())
            assert b"200 OK" in link.makefile("rb").read()
    site.flush()
    assert site.sites() == {"a": (3, 0)}


def behind_itself(inner_lines=""):
    inner = f"127.0.0.1:{free_port()}"
    outer = f"location / {{ proxy_pass http://{inner}; }}"
    second = f"server {{\nlisten {inner};\nserver_name a;\n{inner_lines}\n{STATIC}\n}}\n"
    return server("a", outer) + second + server("b")


@pytest.mark.parametrize(
    ("own_log", "realip", "inner_lines"),
    [
        (True, True, ""),
        (True, False, ""),
        (False, False, ""),
        (False, True, "access_log logs/inner.log;"),
    ],
    ids=["own log", "own log, no realip", "by its address", "by its file"],
)
def test_a_site_that_proxies_to_itself_counts_once_and_leaves_others_alone(
    guarded, own_log, realip, inner_lines
):
    site = guarded(behind_itself(inner_lines), own_log=own_log, realip=realip)
    for name in ("a", "b"):
        assert site.send(40, site=name, source="127.0.9.9") == {200: 40}
    assert site.catch_up()["lines"] == 80
    assert site.analyze()[0] == 80
    assert not site.guard.alerts("twice")
    if own_log:
        assert site.sites() == {"a": (40, 40), "b": (40, 0)}


def test_hops_that_nothing_tells_apart_are_named(guarded):
    site = guarded(behind_itself(), own_log=False)
    for _ in range(4):
        site.catch_up()
    (alert,) = site.guard.alerts("count twice")
    assert "Give the inner server an access_log of its own" in alert.text


def test_a_site_with_a_health_log_beside_its_own_is_in(guarded):
    logs = "access_log logs/health.log healthd; access_log logs/a.log;"
    site = guarded(HEALTH + server("a", logs + STATIC))
    site.send(7)
    assert site.sites() == {"a": (7, 0)}
    assert site.own.read_text().count("\n") == 7


def test_sites_that_share_a_file_with_one_that_is_left_out_are_read_from_it(guarded):
    some = "access_log logs/access.log combined if=$arg_log;"
    own_file = "access_log logs/c.log;"
    site = guarded(server("a") + server("b", some + STATIC) + server("c", own_file + STATIC))
    for name in "abc":
        site.send(5, "/?log=1", site=name)
    assert site.catch_up()["lines"] == site.analyze()[0] == 15
    assert re.findall(r'(?m)^\S+ \S+ \S+ "(\w)"', site.own.read_text()) == ["c"] * 5


def test_a_site_that_also_writes_to_the_shared_file_counts_once(guarded):
    both = "access_log logs/a.log; access_log logs/access.log;"
    site = guarded(server("a", both + STATIC) + server("b"), own_log=False)
    site.send(5, site="a")
    site.send(3, site="b")
    assert site.catch_up()["lines"] == site.analyze()[0] == 8


@pytest.mark.parametrize("fault", ["deleted", "emptied", "no longer written"])
def test_the_ordinary_log_takes_over_from_an_own_log_that_fails(guarded, fault):
    site = guarded(server("a"))
    site.send(10)
    site.catch_up()
    site.guard.stop()
    site.next_second()
    if fault == "no longer written":
        site.nginx.stop()
        rules = site.settings.nginx.rules_file
        rules.write_text(re.sub(r"access_log .* botguard_http.*", "", rules.read_text()))
        site.nginx.start()
    site.send(20)
    if fault == "deleted":
        site.own.unlink()
    elif fault == "emptied":
        os.truncate(site.own, 0)
    site.guard.start()
    assert site.catch_up()["lines"] == 30

    site.apply()
    site.send(1)
    site.catch_up()
    site.next_second()
    _, pages = site.sites()["a"]
    site.send(40)
    assert site.sites() == {"a": (71, pages)}  # so these are from botguard's log again


@pytest.mark.parametrize(("seed", "options"), [(1, ""), (2, " combined buffer=64k")])
def test_switching_rotating_and_killing_under_traffic(guarded, host, tmp_path, seed, options):
    logrotate = shutil.which("logrotate") or pytest.skip("needs logrotate")
    apart = host.nginx.folder / "logs/b.log"
    site = guarded(server("a") + server("b", f"access_log {apart}{options}; {STATIC}"), options)
    config = tmp_path / "logrotate.conf"
    config.write_text(
        f"{site.nginx.folder}/logs/*.log {{\nrotate 99\ncreate\nsharedscripts\npostrotate\n"
        f"kill -USR1 {site.nginx.process.pid}\nendscript\n}}\n"
    )
    chance, on, sent = Random(seed), True, Counter()
    random_steps = ["switch", "switch", "rotate own", "logrotate", "kill", "read", "read"] * 3
    chance.shuffle(random_steps)
    with Traffic(site.nginx, sent):
        for step in random_steps:
            so_far = sent.total()
            wait_until(lambda so_far=so_far: sent.total() > so_far + 50)
            if step == "switch":
                on = not on
                site.apply(own=on)
                site.guard.reconfigure(logs={"own": str(site.own)} if on else {})
            elif step == "rotate own":
                site.catch_up()  # root keeps only one rotation
                site.apply(own=on, now=time.time() + 8 * DAY)
            elif step == "logrotate":
                subprocess.run([logrotate, "-f", "-s", tmp_path / "status", config], check=True)
            elif step == "kill":
                site.guard.kill()
                site.guard.start()
            else:
                site.step()
    site.nginx.process.send_signal(3)
    site.nginx.process.wait(20)
    requests = {name: count for name, (count, _) in site.sites().items()}
    # Each of the six switches may miss the one request that is in flight.
    assert all(0 <= sent[name] - requests[name] <= 6 for name in "ab"), (sent, requests)
    assert 0 <= sent.total() - site.analyze()[0] <= 6


class Traffic:
    """One request after another, until the block ends."""

    def __init__(self, nginx, sent):
        self._done = Event()
        self._thread = Thread(target=self._send, args=(nginx, sent))

    def _send(self, nginx, sent):
        while not self._done.is_set():
            name = "ab"[sent.total() % 2]
            address = f"198.18.{sent.total() % 250}.1"
            try:
                nginx.get("/a.css", address=address, headers={"Host": name})
            except OSError:  # an old worker closed it unread
                continue
            sent[name] += 1

    def __enter__(self):
        self._thread.start()

    def __exit__(self, *exception):
        self._done.set()
        self._thread.join()


def test_old_logs_are_cut_by_time(guarded, tmp_path):
    site = guarded(server("a"))
    for on in (False, True, False):
        site.send(3)
        site.apply(own=on)
    site.send(3)
    folder, both = site.own.parent, (site.own, site.nginx.access_log)
    copy = shutil.copytree(folder, tmp_path / "copy")
    assert [site.analyze(*files)[0] for files in ((), (folder,), (copy,), both)] == [12] * 4
    assert site.analyze(site.own)[0] == 6

    cuts_file(site.own).unlink()
    count, warning = site.analyze(*both)
    assert count == 12
    assert "botguard.requests is left out" in warning


def test_the_state_holds_no_text_of_a_log(guarded):
    site = guarded(server("a"))
    site.send(3, "/reset?token=s3cret")
    site.catch_up()
    site.guard.stop()
    with closing(sqlite3.connect(site.guard.state_dir / FILE_NAME)) as database:
        positions = str(database.execute("SELECT * FROM positions").fetchall())
    assert str(site.own) in positions
    assert not re.search(f"s3cret|{VISITOR}|Mozilla", positions)
