"""Writes a state with every record filled, which every later version must open whole.

    python -m tests.store.make_fixture state-3

The folder gets the daemon's files, its settings, its logs and what a later version should find.
Run this on the release's own code. Never remake a fixture that has been released.
"""

import json
import re
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from click.testing import CliRunner

from botguard.cli.main import main as botguard
from botguard.model import events, own_log
from botguard.model.instances import INSTANCE_TYPES
from botguard.model.text import iso
from botguard.nginx.handover import latest_stamp, write_result
from botguard.replay.incident import BROWSERS, GOOGLEBOT, SITE, combined
from botguard.settings.example import toml_value
from tests.support.channels import FakeSlack
from tests.support.daemon import START, T4G_MICRO, Stepped
from tests.support.owners import write_owners
from tests.support.traffic import crawler_agent, page

FIXTURES = Path(__file__).parent / "fixtures"
FOLDER = "/logs"  # stands in a fixture for the folder that it was made in
SETTINGS = {
    "mode": "enforce",
    "aws": T4G_MICRO,
    "alerts": {"crawlers_per_day": 1},
    "limits": {"crawler_pages_per_hour": 600, "crawler_gb_per_day": 10**6},
    "network": {"bucket_gb": 5},
}
BLOG, SHOP, DOCS = "blog.example", "shop.example", "docs.example"
ODD_AGENT = "Odd\\x22Bot/1.0 (+http://x.example; \\xFF)"
KEPT = ("lines", "pressure", "rules", "incidents", "silenced_until", "cpu_seconds_per_page")
LOGS = ("access.log", "botguard.requests")
UNREAD = 5  # requests that came after the daemon had stopped


def history_of(config, now):
    """What `botguard history --json` says at that time."""
    period = ["--since", iso(START - 86_400), "--until", iso(now)]
    with patch("time.time", return_value=now):
        shown = CliRunner().invoke(botguard, ["history", "--json", "--config", config, *period])
    assert shown.exit_code == 0, shown.output
    return json.loads(shown.stdout)


def _is_made_by_a_backend(request):
    return request.status == 200 and not request.target.endswith((".css", ".mp4"))


def _own_line(request):
    values = {
        "msec": f"{request.time:.3f}",
        "remote_addr": request.address,
        "server_name": request.host or BLOG,
        "request": f"{request.method} {request.target} HTTP/1.1",
        "status": request.status,
        "body_bytes_sent": request.size,
        "http_referer": request.referer or "-",
        "http_user_agent": request.agent,
        "http_x_forwarded_for": request.forwarded or "-",
        "upstream_response_time": "0.200" if _is_made_by_a_backend(request) else "-",
        "botguard_met": "throttle" if request.status == 429 else "-",
        "botguard_seen": "REJECTED " if request.status == 429 else " ",
        "https": "",
    }
    return re.sub(r"\$(\w+)", lambda name: str(values.get(name[1], "-")), own_log.FORMAT) + "\n"


class _Host:
    """Stands in for the machine, for nginx's logging and for root's answers."""

    def __init__(self, folder):
        self.folder = folder
        self.pages = self.sent = 0

    def poll(self, now):
        if stamp := latest_stamp(self.folder / "state"):
            write_result(self.folder / "state", stamp, events.Applied())
        return [events.HostSample(now, 0.2 * self.pages, 2, self.sent // 50, self.sent)]

    def serve(self, requests, logs=LOGS):
        requests = list(requests)
        for name in logs:
            with (self.folder / name).open("a") as file:
                file.writelines(map(combined if name == "access.log" else _own_line, requests))
        self.pages += sum(map(_is_made_by_a_backend, requests))
        self.sent += sum(request.size for request in requests)


def _readers(now, step):
    visitor, browser = f"198.18.{step % 250}.9", BROWSERS[step % 4]
    yield page(now, visitor, browser, f"/2020/01/post-{step}/")
    yield page(now, visitor, browser, "/site.css", referer=SITE)
    yield page(now, visitor, browser, "/about/", referer=SITE, host=SHOP)


def _flood(now, step):
    """Twenty seconds of visitors, crawlers, a swarm, an app, a scanner and a load balancer."""
    yield from _readers(now, step)
    yield page(now, "10.0.0.5", BROWSERS[0], forwarded="198.18.0.1")
    yield page(now, "192.0.2.7", GOOGLEBOT, f"/post/{step}")
    yield page(now, "198.19.9.1", crawler_agent("CCBot"), "/talk.mp4", size=400_000_000)
    for n in range(8):
        target, site = f"/post/{step}-{n}", (BLOG, SHOP)[n % 2]
        yield page(now, f"198.19.{n}.7", crawler_agent("ClaudeBot"), target)
        yield page(now, f"198.19.{n}.8", ODD_AGENT, target, host=site)
        yield page(now, f"198.19.40.{(8 * step + n) % 200}", crawler_agent("Amazonbot"), target)
        yield page(now, "198.19.7.7", GOOGLEBOT, target, host=site)
        yield page(now, "198.19.20.1", BROWSERS[1], "/wp-login.php", method="POST", host=site)
    for n, name in enumerate(("Amazonbot", "PetalBot", "DotBot", "MJ12bot", "Diffbot")):
        yield from [page(now, f"198.19.30.{n}", crawler_agent(name), f"/post/{step}")] * 2
    for n in range(40 + step * 7 % 30):
        address, target = f"2001:db8:{step:x}{n:02x}::1", f"/shop/?filter_size={step}{n}"
        yield page(now, address, BROWSERS[n % 4], target, host=SHOP, size=0)
    for n in range(40):
        address, target = f"2001:db8:{step:x}{n:02x}:1::1", f"/api/v2/items/{step}{n}"
        yield page(now, address, "okhttp/4.12.0", target, host=(BLOG, SHOP)[n % 2], size=0)


def _as_answered(requests, rules):
    """nginx refuses two of the sources once they have rules. The other rules are seen to leak."""
    marks = [mark for mark in ("ClaudeBot", "/shop/?filter_") if mark in rules]
    for request in requests:
        refused = any(mark in request.agent + request.target for mark in marks)
        yield request._replace(status=429, size=0) if refused else request


def _live_through_a_flood(guard, host):
    tell = guard.daemon.stored.tell
    tell(events.OwnAddresses(("198.51.100.80",)))
    tell(events.Verified("Googlebot", "192.0.2.7", "verified"))
    tell(events.Verified("Googlebot", "198.19.7.7", "spoofed"))
    tell(events.Verified("Amazonbot", "198.19.30.0", "verified"))
    for n in range(200):
        tell(events.Verified("Amazonbot", f"198.19.40.{n}", "spoofed"))
    tell(events.Instance(INSTANCE_TYPES["t4g.micro"], "standard"))
    tell(events.Trouble("once", "Something happened once", "", lasting=False))
    for step in range(6 * 60):  # long enough for minutes and slots to be folded into hours
        host.serve(_readers(guard.clock.now + 50, step))
        guard.run(60, every=20)
    tell(events.CloudWatchPoints([events.CreditPoint(guard.clock.now, 85)]))
    guard.give("block", "203.0.113.0/24", note="a scraper")
    guard.give("block", "198.51.100.66", site=SHOP, path="/cart/**")
    guard.give("block", "AS64500", seconds=86_400)
    guard.give("block", "agent:Leech/1.0")
    guard.give("throttle", "GPTBot", per_minute=10, seconds=7 * 86_400)
    guard.give("challenge", "/search/**", site=BLOG)
    guard.give("allow", "198.51.100.7", seconds=86_400)
    guard.give("allow", "/webhooks/**")
    guard.give("block", "Bytespider")
    guard.give("release", "Bytespider")
    for step in range(1, 100):
        host.serve(_as_answered(_flood(guard.clock.now, step), dict(guard.rules())))
        guard.run(20, every=20)
    guard.give("silence", seconds=7200)
    guard.run(90, every=10)


def _stop_with_work_left(guard, host):
    """On short logs, with totals that the history has not had and lines that are not read."""
    for name in LOGS:
        (host.folder / name).unlink()
    host.serve(_readers(guard.clock.now, 1))
    guard.run(80, every=10)
    with closing(sqlite3.connect(guard.state_dir / "history.db")) as history:
        history.execute("BEGIN IMMEDIATE")
        buffered = list(_readers(guard.clock.now, 2))
        host.serve(buffered, logs=["botguard.requests"])
        guard.run(1)
        guard.stop()
    host.serve(buffered, logs=["access.log"])
    host.serve(page(guard.clock.now, "198.18.3.9", BROWSERS[3], f"/{n}/") for n in range(UNREAD))


def _keep_database(path, copy, folder):
    with closing(sqlite3.connect(path)) as database:
        database.execute("VACUUM INTO ?", (str(copy),))
    with closing(sqlite3.connect(copy)) as database:
        with database:
            columns = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
            for table, column in database.execute(f"{columns} WHERE t.type = 'table'").fetchall():
                hidden = f"{column} = replace({column}, ?1, ?2) WHERE instr({column}, ?1)"
                database.execute(f"UPDATE {table} SET {hidden}", (str(folder), FOLDER))
        database.execute("VACUUM")


def _write(fixture, folder, slack):
    host = _Host(folder)
    sections = SETTINGS | {
        "logs": {"paths": [str(folder / LOGS[0])], "own": str(folder / LOGS[1])},
        "sites": {DOCS: {"guard": False}},
        "crawlers": {"treat": {"seo": "block", "AhrefsBot": "allow", "DotBot": "throttle"}},
        "owners": {"file": write_owners(folder / "owners.tsv", {(64500, "X"): ["198.19.64.0/18"]})},
    }
    host.serve([])
    guard = Stepped(folder, sampler=host, slack=slack.settings, **sections).start()
    _live_through_a_flood(guard, host)
    _stop_with_work_left(guard, host)

    fixture.mkdir()
    config, status, now = folder / "botguard.toml", guard.status(), guard.clock.now
    kept = {key: value for key, value in guard.sections.items() if key not in ("slack", "nginx")}
    config.write_text("".join(f"{key} = {toml_value(value)}\n" for key, value in kept.items()))
    for name in ("state.db", "history.db"):
        _keep_database(guard.state_dir / name, fixture / name, folder)
    for path in (guard.state_dir / "rules.json", *(folder / n for n in (*LOGS, "owners.tsv"))):
        shutil.copy(path, fixture)
    (fixture / config.name).write_text(config.read_text().replace(str(folder), FOLDER))
    facts = {
        "time": now,
        "unsent": status["channels"][0]["waiting"],
        "status": {key: status[key] for key in KEPT},
        "history": history_of(config, now),
    }
    guard.start().run(20)
    guard.stop()
    facts["after_a_restart"] = {
        "status": {key: guard.status()[key] for key in ("lines", "sites", "sources")},
        "history": history_of(config, guard.clock.now),
    }
    text = json.dumps(facts, indent=1).replace(str(folder), FOLDER)
    (fixture / "facts.json").write_text(text + "\n")


if __name__ == "__main__":
    with TemporaryDirectory() as temporary, FakeSlack() as failing:
        failing.outage = (503, "")
        _write(FIXTURES / sys.argv[1], Path(temporary), failing)
