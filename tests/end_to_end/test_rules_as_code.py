"""Rules in botguard.d, through the real daemon and into real nginx."""

import json
import signal

from tests.support.nginx import wait_until

BLOCK = '[[rule]]\ntarget = "%s"\naction = "block"\nreason = "it scrapes"\n'


def written(guard, text):
    file = guard.config.with_name("botguard.d") / "mine.toml"
    file.parent.mkdir(exist_ok=True)
    file.write_text(text)
    return file


def test_a_rule_comes_stays_through_a_slip_and_goes(nginx, install):
    def status():
        return nginx.get(address="192.0.2.7").status

    guard = install(nginx).start()
    file = written(guard, BLOCK % "192.0.2.0/24")
    guard.process.send_signal(signal.SIGHUP)
    wait_until(lambda: status() == 403)
    assert nginx.get().status == 200
    wait_until(lambda: [rule["live"] for rule in guard.status()["rules"]] == [True])
    (rule,) = json.loads(guard.cli("status", "--json").stdout)["rules"]
    assert (rule["origin"], rule["reason"]) == ("config", f"set in {file} (it scrapes)")
    assert str(file) in guard.cli("explain", "192.0.2.7", "--json").stdout

    written(guard, BLOCK % "192.0.2.0/240")
    guard.process.send_signal(signal.SIGHUP)
    wait_until(lambda: f"{file}: rule.target (item 1)" in guard.journal)
    guard.stop()
    assert guard.cli("block", "198.51.100.99").returncode == 0
    assert (status(), nginx.get(address="198.51.100.99").status) == (403, 403)

    guard.start()
    wait_until(lambda: guard.status()["problems"] == ["The new settings were refused"])
    assert guard.cli("release", "198.51.100.99").returncode == 0
    assert (status(), nginx.get(address="198.51.100.99").status) == (403, 200)

    file.unlink()
    guard.process.send_signal(signal.SIGHUP)
    wait_until(lambda: status() == 200 and not guard.status()["problems"])


def test_a_first_start_with_a_bad_rule_fails(install):
    guard = install()
    file = written(guard, BLOCK % "Nobot")
    result = guard.cli("run")
    assert (result.returncode, f"{file}: rule.target" in result.stderr) == (78, True)


def test_a_list_follows_its_file_and_spares_local_addresses_and_cdns(nginx, install):
    guard = install(nginx)
    listed = written(guard, BLOCK % "file:bad.txt").with_name("bad.txt")
    listed.write_text("192.0.2.0/24\n2001:db8::7\n10.0.0.0/8\n127.0.0.0/8\n104.16.0.0/12\n")
    guard.start()
    wait_until(lambda: [rule["live"] for rule in guard.status()["rules"]] == [True])
    assert [nginx.get(address=each).status for each in ("192.0.2.7", "2001:db8::7")] == [403, 403]
    for spared in ("198.51.100.7", "10.0.0.7", None, "104.16.0.7"):
        assert nginx.get(address=spared).status == 200

    listed.write_text("# Nobody today\n")
    guard.process.send_signal(signal.SIGHUP)
    wait_until(lambda: nginx.get(address="192.0.2.7").status == 200)
    assert guard.status()["problems"] == []


def test_printed_rules_give_another_host_the_same(install, tmp_path):
    def rules(guard):
        keys = ("kind", "source", "site", "path", "action", "per_minute")
        return {tuple(rule[key] for key in keys) for rule in guard.status()["rules"]}

    first, second = install(), install(folder=tmp_path / "second")
    first.start()
    for command in (
        ("throttle", "GPTBot", "--rate", "7", "--path", "/?s", "--site", "shop.example"),
        ("block", 'agent:It\'s "mine" \\ on /é', "--note", "a\nb"),
        ("allow", "2001:db8::7"),
        ("queue", "/sale/**"),
    ):
        assert first.cli(*command).returncode == 0
    lasting = wait_until(lambda: len(rules(first)) == 4 and rules(first))
    first.cli("allow", "192.0.2.7", "--for", "1h")

    printed = first.cli("rules")
    assert "left out 192.0.2.7, which ends at" in printed.stderr
    written(second, printed.stdout)
    second.start()
    assert wait_until(lambda: rules(second)) == lasting
