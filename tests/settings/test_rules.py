"""[[rule]] in the settings file and in botguard.d: what is read, and what a slip is told."""

import pytest

from botguard.daemon.last_good import copy_beside, load_or_last_good
from botguard.daemon.usable import usable
from botguard.model.errors import ConfigError
from botguard.settings.load import load_settings


def table(target="GPTBot", action="block", more=""):
    return f'[[rule]]\ntarget = "{target}"\naction = "{action}"\n{more}\n'


@pytest.fixture
def config(tmp_path):
    (tmp_path / "botguard.d").mkdir()
    (tmp_path / "botguard.toml").write_text(table("Bytespider"))
    return tmp_path / "botguard.toml"


def write(config, name, text):
    (config.parent / "botguard.d" / name).write_bytes(text.encode())


def refusal(config):
    with pytest.raises(ConfigError) as error:
        usable(load_settings(config))
    return str(error.value)


def test_the_folder_is_read_in_order_but_not_what_editors_leave_in_it(config):
    write(config, "b.toml", table("seo"))
    write(config, "a.toml", "\ufeff" + table().replace("\n", "\r\n"))
    for name in (".#a.toml", "a.toml~", "a.toml.dpkg-old", "README"):
        write(config, name, "not TOML")
    targets = [rule.entry.target for rule in load_settings(config).written]
    assert targets == ["Bytespider", "GPTBot", "seo"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (table() + table("ClaudBot"), ["rule.target (item 2)", 'Did you mean "ClaudeBot"']),
        (table(action="blok"), ["rule.action (item 1)", 'Did you mean "block"']),
        ('[[rule]]\naction = "block"', ["rule.target (item 1): this key is needed"]),
        (table(more="rate = 3"), ["rule.rate (item 1): unknown key", "per_minute"]),
        (table(more="per_minute = 3"), ["per_minute goes only with"]),
        (table(action="throttle", more="per_minute = 0"), ["rule.per_minute (item 1)"]),
        (table(more='path = "shop"'), ["rule.path (item 1)"]),
        (table(more='site = "a b"'), ["rule.site (item 1)"]),
        (table("/shop/**", more='path = "/a"'), ["rule.path (item 1)", "a path pattern already"]),
        (table("agent:0123abcd"), ["rule.target (item 1)", "agent:TEXT"]),
        (
            table("bytespider", "allow"),
            ["rule.target (item 1)", "botguard.toml rules it otherwise"],
        ),
        (table("file:none.txt"), ["rule.target (item 1)", "cannot read", "botguard.d/none.txt"]),
        (table().replace("[[rule]]", "[rule]"), ["begin each rule with the line [[rule]]"]),
        ('mode = "enforce"', ["mode: unknown key", "holds only [[rule]]"]),
        ("".join(table(f"/p{n}") for n in range(33)), ["rule.path (item 33)", "at most 32"]),
        ("".join(table(f"AS{n + 1}") for n in range(300)), ["(item 300)", "300 rules in all"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_bad_rule_is_named_by_file_and_key(config, text, words):
    write(config, "mine.toml", text)
    message = refusal(config)
    assert message.startswith(f"{config.parent}/botguard.d/mine.toml: ")
    assert [word for word in words if word not in message] == []


@pytest.mark.parametrize("key", ["block", "blocklist", "deny", "disallow"])
def test_a_key_that_would_refuse_is_never_pointed_at_allow(config, key):
    config.write_text(f'[clients]\n{key} = ["192.0.2.1"]')
    assert "[[rule]]" in refusal(config)
    assert "clients.allow" not in refusal(config)


def test_a_list_is_read_as_people_share_them(config):
    write(config, "mine.toml", table("file:bad.txt"))
    lines = ["\ufeff# A list", "", " 192.0.2.1 ", "198.51.100.0/24 ; SBL1", "2001:db8::/32\t# v6"]
    write(config, "bad.txt", "\r\n".join(lines))
    networks = load_settings(config).written[1].networks
    assert networks == ("192.0.2.1", "198.51.100.0/24", "2001:db8::/32")


@pytest.mark.parametrize(
    "line", ["example.org", "192.0.2.0/33", "0.0.0.0/0", "192.0.2.1 192.0.2.2"]
)
def test_a_bad_line_of_a_list_is_named(config, line):
    write(config, "mine.toml", table("file:bad.txt"))
    write(config, "bad.txt", f"192.0.2.9\n{line}\n")
    assert f'bad.txt, line 2: expected one address or network, not "{line}"' in refusal(config)


@pytest.mark.parametrize(("action", "most"), [("block", 20_000), ("allow", 1000)])
def test_a_list_past_its_limit_is_refused(config, action, most):
    write(config, "mine.toml", table("file:long.txt", action))
    addresses = [f"198.18.{n // 256}.{n % 256}\n" for n in range(most + 1)]
    write(config, "long.txt", "".join(addresses[:most]))
    usable(load_settings(config))
    write(config, "long.txt", "".join(addresses))
    assert f"{most:,}" in refusal(config)


@pytest.mark.parametrize(
    ("name", "slip"), [("mine.toml", "[[rule"), ("mine.toml", table("Nobot")), ("bad.txt", "?")]
)
def test_the_last_good_set_is_kept_whole(config, name, slip):
    write(config, "mine.toml", table("file:bad.txt"))
    write(config, "bad.txt", "192.0.2.1")
    good = load_or_last_good(config, keep=True).settings.written
    write(config, name, slip)
    for keep in (True, False):
        loaded = load_or_last_good(config, keep=keep)
        assert (name in str(loaded.error), loaded.settings.written) == (True, good)


def test_the_copy_can_be_put_back_as_the_settings_file(config):
    load_or_last_good(config, keep=True)
    config.write_text(copy_beside(config).read_text().replace("Bytespider", "GPTBot", 1))
    load_or_last_good(config, keep=True)
    config.write_text("?")
    assert [r.entry.target for r in load_or_last_good(config).settings.written] == ["GPTBot"]
