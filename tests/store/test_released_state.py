"""State that a release has written must open in every later one, with nothing lost."""

import json
import re
import shutil
import sqlite3
import time
from contextlib import closing
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from botguard.cli.main import main
from botguard.engine.state.sections import EngineState
from botguard.model.errors import BotguardError
from botguard.model.sources import Source
from botguard.settings.example import toml_value
from botguard.store.database import MIGRATIONS, reading, version_of
from botguard.store.reader import read_records, read_status
from botguard.store.store import Store
from tests.store.make_fixture import BLOG, DOCS, FIXTURES, SETTINGS, SHOP, UNREAD, history_of
from tests.support.channels import FakeSlack
from tests.support.daemon import CLAUDEBOT, START, T4G_MICRO, log_lines
from tests.support.nginx import BROWSER, Nginx
from tests.support.states import FULL, SECOND, facts_of, stepped_on
from tests.support.traffic import crawler_agent

# What was in the log when state-1 was written.
TRAFFIC = ((100, CLAUDEBOT), (40, "GPTBot/1.2"), (5, BROWSER), (5, "curl/8.5.0"))


def test_the_first_opens_whole(tmp_path):
    expected = facts_of("state-1")
    with FakeSlack() as slack:
        guard = stepped_on("state-1", tmp_path, aws=T4G_MICRO, slack=slack.settings)
        guard.append(b"".join(log_lines(START + 2, *visit) for visit in TRAFFIC))

        guard.start().run(20)

        assert within(expected["status"], guard.status())
        assert (guard.alerts(), len(slack.messages)) == ([], expected["unsent"])
        guard.crawl(30, "GPTBot/1.2")  # over the limit only with the pages that it remembers
        guard.run(65)
        assert "GPTBot" in dict(guard.rules())
        guard.stop()


def test_the_full_one_opens_whole_and_again_once_upgraded(tmp_path):
    expected = facts_of(FULL)
    del expected["status"]["incidents"]  # the stand-ins that caused some of them are gone
    with FakeSlack() as slack:
        guard = stepped_on(FULL, tmp_path, slack=slack.settings, **SETTINGS)
        for _ in range(2):
            guard.start().run(20)
            assert within(expected["status"], guard.status())
            guard.stop()
        assert not guard.alerts("corrupt")
        assert len(slack.messages) == expected["unsent"] > 0
    assert all(text.startswith('{"version":') for text in read_records(guard.state_dir).values())


def test_every_record_of_the_full_one_reaches_its_section(tmp_path):
    rows = read_records(stepped_on(FULL, tmp_path).state_dir)
    state = EngineState.load(rows)
    old = {key: json.loads(text) for key, text in rows.items()}

    assert state.damage == []
    assert len(state.ledger.accounts) + 1 == sum(key.startswith("account:") for key in rows)
    crawler = state.ledger.accounts[Source("crawler", "ClaudeBot")]
    stored = old['account:["crawler","ClaudeBot"]']
    assert (crawler.total_pages, crawler.distinct) == (stored["total_pages"], 10)
    assert sum(cell[0] for cell in crawler.hours.values()) > 0
    assert state.ledger.unattributed.total_pages == old['account:["client",""]']["total_pages"]
    assert len(state.rules.offences) == len(old["rules"]["repeats"]) > 0
    assert len(state.terms.by_source) == len(old["limits"]) > 0
    assert list(state.manual.held_until) == [Source("crawler", "Bytespider")]
    assert (state.addresses.proxies, state.addresses.own) == (("10.0.0.5",), ("198.51.100.80",))
    assert state.verification.genuine("Googlebot") == ("192.0.2.7",)
    assert state.verification.spoofed_count == {"Googlebot": 1}
    assert state.incidents.open.keys() == old["incidents"]["open"].keys()
    assert (state.incidents.digest.count, next(iter(state.incidents.quiet_until))) == (
        old["incidents"]["digest"][1],
        "once",
    )
    assert state.cpu.balance.net == old["cpu"]["balance"]["net"]
    assert len(state.cpu.history.ordinary_by_hour) == len(old["cpu"]["history"]["ordinary_by_hour"])
    assert (state.cpu.deficit, state.page_cost.learned) == (old["cpu"]["pressure"][1], True)
    assert state.network.outbound.spent == old["network"]["outbound"][0] > 0


@pytest.mark.parametrize("name", ["state-1", FULL, SECOND])
def test_it_is_read_without_the_daemon_and_left_as_it_is(tmp_path, name):
    state_dir, config = stepped_on(name, tmp_path).state_dir, tmp_path / "botguard.toml"
    config.write_text(f'state_dir = "{state_dir}"')
    before = (state_dir / "state.db").read_bytes()

    shown = CliRunner().invoke(main, ["status", "--config", str(config)])
    explained = CliRunner().invoke(main, ["explain", "203.0.113.9", "--config", str(config)])

    if name == SECOND:
        assert within(facts_of(name)["status"], read_status(state_dir))
        assert "203.0.113.0/24" in shown.stdout
    else:
        assert "an earlier release's" in shown.stderr
    assert "a scraper" in explained.stdout
    assert (state_dir / "state.db").read_bytes() == before


@pytest.mark.parametrize("command_first", [False, True])
def test_no_text_of_a_log_outlasts_the_upgrade(tmp_path, command_first):
    guard = stepped_on(SECOND, tmp_path)
    path, text = guard.state_dir / "state.db", b"GET /2020/01/post-0/ HTTP"
    # As the earlier release leaves it if it is killed, on an SQLite that does not wipe old rows.
    with closing(sqlite3.connect(path)) as database:
        database.executescript("""
            PRAGMA journal_mode = WAL; PRAGMA secure_delete = OFF;
            INSERT INTO notes SELECT a.key || b.key, a.value FROM positions a, records b;
            DELETE FROM notes WHERE key LIKE '/%'
        """)
        left = {file: file.read_bytes() for file in (path, path.with_name("state.db-wal"))}
    for file, content in left.items():
        assert text in content
        file.write_bytes(content)
    if command_first:
        with closing(Store(guard.state_dir)) as store:
            store.commit()

    guard.start()

    assert [file.name for file in guard.state_dir.iterdir() if text in file.read_bytes()] == []
    with reading(path) as database, pytest.raises(BotguardError, match="by a newer botguard"):
        version_of(database, path, MIGRATIONS[:2])  # what the earlier release knows
    guard.stop()
    assert guard.status()["lines"] > facts_of(SECOND)["status"]["lines"]


class Upgraded:
    """A host with three sites, on which a release has left its files. Nothing is started."""

    def __init__(self, name, folder, **sections):
        self.nginx = nginx = Nginx(folder, server=f"server_name {BLOG};")
        text = nginx.config.read_text()
        blog = text[text.index("    server {") : text.rindex("}")]
        sites = "".join(blog.replace(BLOG, site) for site in (BLOG, SHOP, DOCS))
        nginx.config.write_text(text.replace(blog, sites))
        section = nginx.section | {"apply": "service"}
        self.guard = stepped_on(name, nginx.access_log.parent, nginx=section, **sections)
        self.config = folder / "botguard.toml"
        lines = (f"{key} = {toml_value(value)}\n" for key, value in self.guard.sections.items())
        self.config.write_text("".join(lines))

    def apply(self):
        """Runs `botguard apply` by the daemon's clock, and gives what it says."""
        with patch("time.time", return_value=self.guard.clock.now):
            applied = CliRunner().invoke(main, ["apply", "--config", self.config])
        assert applied.exit_code == 0, applied.output
        return applied.output

    def history(self):
        return history_of(self.config, self.guard.clock.now)

    def statuses(self, count, target="/", site=BLOG, **request):
        return self.nginx.statuses(count, target, headers={"Host": site}, **request)


def test_the_second_opens_whole_and_again_once_upgraded(tmp_path):
    expected = facts_of(SECOND)
    restarted = expected["after_a_restart"]
    del restarted["history"]["incidents"]  # the stand-ins that caused some of them are gone
    # What that release left unread is read from the ordinary log, which does not name its site.
    blog = restarted["history"]["sites"][0]
    restarted["history"]["sites"][0] = {key: blog[key] - UNREAD for key in ("requests", "pages")}
    restarted["status"]["sites"][0] = {"name": BLOG}
    del restarted["status"]["sources"][1]["mostly"]
    kept = {key: expected["status"][key] for key in ("pressure", "rules", "silenced_until")}
    for rule in kept["rules"]:
        if rule["origin"] == "config":
            del rule["created"]  # they date from each start
    with FakeSlack() as slack:
        host = Upgraded(SECOND, tmp_path, slack=slack.settings)
        guard = host.guard
        assert within(expected["history"], host.history())
        host.apply()

        guard.start().run(20)
        guard.stop()

        assert within(kept | restarted["status"], guard.status())
        assert within(restarted["history"], host.history())
        guard.start().run(5)
        guard.stop()
        assert len(slack.messages) == expected["unsent"] > 0
    assert within(kept | {"lines": restarted["status"]["lines"]}, guard.status())
    assert host.history()["requests"] == restarted["history"]["requests"]
    assert host.history()["requests"] > expected["history"]["requests"] + UNREAD  # a batch waited
    assert not guard.alerts("corrupt")


def test_the_second_goes_on_from_its_place_in_each_log(tmp_path):
    host, before = Upgraded(SECOND, tmp_path), facts_of(SECOND)["status"]["lines"]
    guard = host.guard
    host.apply()
    with host.nginx:
        assert host.statuses(7) == [200] * 7
    guard.clock.now = time.time()

    guard.start().run(20)
    guard.stop()

    assert (guard.status()["lines"], guard.status()["unparsed"]) == (before + UNREAD + 7, 0)
    assert not guard.alerts("may be missing")


def test_the_second_gives_nginx_the_same_rules_before_and_after_its_daemon_starts(tmp_path):
    host = Upgraded(SECOND, tmp_path)
    handed = host.guard.state_dir / "rules.json"
    written = len(json.loads(handed.read_text())["rules"])
    assert f"Wrote {written} rules" in host.apply()

    def text():
        """Without the references' numbers: that release did not say which source a rule was for."""
        return re.sub(r" #\d{6}", "", host.nginx.rules_file.read_text())

    before = text()
    handed.unlink()

    host.guard.start().run(20)  # and not until a review, which may lift a rule
    host.guard.stop()

    assert f"Wrote {written} rules" in host.apply()
    assert text() == before


def test_nginx_enforces_the_rules_that_the_second_handed_over(tmp_path):
    host = Upgraded(SECOND, tmp_path)
    host.apply()

    def ask(name, count=1, **request):
        return set(host.statuses(count, agent=crawler_agent(name), **request))

    with host.nginx:
        assert host.statuses(1, address="203.0.113.9") == [403]
        assert host.statuses(1, address="203.0.113.9", site=DOCS) == [200]
        assert host.statuses(1, "/webhooks/paid", address="203.0.113.9") == [200]
        assert host.statuses(1, "/cart/1", address="198.51.100.66", site=SHOP) == [403]
        assert host.statuses(1, "/cart/1", address="198.51.100.66") == [200]
        assert host.statuses(1, address="198.19.64.1") == [403]  # an owner's
        assert host.statuses(1, agent="Leech/1.0") == [403]
        assert host.statuses(1, agent="Leech/1.0", address="198.51.100.7") == [200]
        assert (ask("SemrushBot"), ask("AhrefsBot"), ask("DotBot")) == ({403}, {200}, {200})
        assert ask("CCBot", 9, site=SHOP) == {200}
        assert ask("ClaudeBot", 9) == {200, 429}
        assert ask("Diffbot") == ask("Amazonbot", address="198.19.30.0") == {429}  # one bucket
        assert host.statuses(9, "/api/v2/items/1", agent="okhttp/4.12.0")[-1] == 429
        assert host.statuses(9, "/api/v2/users/1", agent="okhttp/4.12.0")[-1] == 200
        signed_in = {"Cookie": "wordpress_logged_in_1=x"}
        second = host.nginx.get("/api/v2/items/1", agent="okhttp/4.12.0", headers=signed_in)
        assert second.status == 200
        for target, site, status in (
            ("/search/a", BLOG, 429),
            ("/search/a", SHOP, 200),
            ("/shop/?filter_size=1", SHOP, 429),
            ("/shop/?filter_size=1", BLOG, 200),
        ):
            navigation = {"Host": site, "Accept": "text/html"}
            assert host.nginx.get(target, headers=navigation).status == status, (target, site)


def test_nginx_enforces_the_rules_that_the_full_one_handed_over(tmp_path):
    host = Upgraded(FULL, tmp_path, **SETTINGS)
    handed = shutil.copyfile(FIXTURES / f"{FULL}.rules.json", host.guard.state_dir / "rules.json")

    assert f"Wrote {len(json.loads(handed.read_text())['rules'])} rules" in host.apply()

    with host.nginx:
        assert host.statuses(1, address="203.0.113.9") == [403]
        assert host.statuses(9, agent="GPTBot/1.2", address="10.0.0.5")[-1] == 429  # a proxy
        assert host.statuses(9, agent="GPTBot/1.2", address="198.51.100.7")[-1] == 200
        assert host.statuses(9, "/talk.mp4", agent=crawler_agent("CCBot"))[-1] == 429
        assert host.statuses(9, agent=CLAUDEBOT)[-1] == 429


def within(old, new):
    """Equal, but for fields that a later version has added."""
    if isinstance(old, dict):
        return all(within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new
