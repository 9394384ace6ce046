import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from botguard.cli.main import main
from botguard.model.errors import ConfigError
from botguard.settings.example import example
from botguard.settings.load import load_settings, parse_settings
from botguard.settings.schema import Settings

CLEAN = 'mode = "enforce"\n[clients]\nallow = ["203.0.113.7"]\n[rules]\nduration = "90m"\n'
SECRET = "T000/B000/hunter2"


@pytest.fixture
def load(tmp_path):
    def saved(content):
        path = tmp_path / "botguard.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_settings(path)

    return saved


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.rstrip(),
        CLEAN.replace('["203.0.113.7"]', '" 203.0.113.7 "'),
        CLEAN.replace("90m", "1h 30min"),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(load, typed):
    settings = load(typed)
    assert settings == load(CLEAN)
    assert (settings.clients.allow, settings.rules.duration) == (("203.0.113.7/32",), 5400)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("[limits]\ncrawler_page_per_hour = 5", 'Did you mean "limits.crawler_pages_per_hour"'),
        ("[limit]\n", 'limit: unknown key. Did you mean "limits"'),
        ('[logs]\nmode = "enforce"', 'Did you mean "mode", above the first [section]'),
        ('mode = "enforcing"', 'Did you mean "enforce"'),
        ("[limits]\ncrawler_pages_per_day = 0", "limits.crawler_pages_per_day: expected greater"),
        ("[limits]\ncrawler_pages_per_day = 5,000", "numbers take no commas"),
        ('[clients]\nallow = ["::1", "10.0.0.256"]', "clients.allow (item 2): expected an address"),
        ("[rules]\nduration = 6", "rules.duration: expected a length of time with its unit"),
        ("mode = \u201cenforce\u201d", "curly quotes"),
        ("mode =\u00a0'enforce'", "no-break"),
        (f"```toml\n{CLEAN}```", "Markdown fence"),
        (CLEAN.replace("\n", "\r"), "carriage return"),
        ("mode = enforce", "Text needs quotes"),
        ('[logs]\nformat = "$remote_addr "$request""', "single quotes"),
        ('[pages]\nassets = ["(css"]', "not a regular expression"),
        ('[[crawlers.custom]]\nname = "X/1"\ncontains = "X/1"', "use only those, spaces and"),
        ('[[crawlers.custom]]\nname = "X"\ncontains = "safari"', "browsers send this too"),
        ('[pushover]\ntoken = "x"', "user or user_file is needed too"),
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
        (b"#" * 1_000_001, "larger than 1 MB"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(load, typed, message):
    with pytest.raises(ConfigError, match=rf"botguard\.toml: .*{re.escape(message)}"):
        load(typed)


@pytest.mark.parametrize(
    "line",
    [
        f'webhook_url = "http://hooks.example/{SECRET}"',
        f'webhook_url = "https://[hooks.example/{SECRET}"',
        f"webhook_url = https://hooks.example/{SECRET}",
        f'webhook = "https://hooks.example/{SECRET}"',
    ],
)
def test_no_error_shows_a_secret(load, line):
    with pytest.raises(ConfigError) as raised:
        load(f"[slack]\n{line}\n")
    assert "hunter2" not in str(raised.value)


def test_a_secret_file_is_read_late_and_from_systemds_copy(load, tmp_path, monkeypatch):
    slack = load('[slack]\nwebhook_url_file = "/nowhere/hook"').slack
    with pytest.raises(ConfigError, match="cannot read /nowhere/hook"):
        slack.reveal("webhook_url")

    (tmp_path / "hook").write_text(f"\ufeffhttps://hooks.example/{SECRET}\r\n")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    assert slack.reveal("webhook_url") == f"https://hooks.example/{SECRET}"


def test_a_bad_configuration_exits_78(tmp_path):
    result = CliRunner().invoke(main, ["status", "--config", str(tmp_path / "missing.toml")])
    assert result.exit_code == 78
    assert "missing.toml" in result.stderr


def test_the_example_file_is_current_and_its_defaults_are_the_real_ones():
    text = example()
    committed = Path(__file__).parents[2] / "config/botguard.example.toml"
    assert committed.read_text() == text, "run: make example"

    defaults = re.sub(r"For\s(?:# )?example:\n(?:#(?! \S).*\n)+", "\n", text)
    assert parse_settings(re.sub(r"(?m)^#(?! \S)", "", defaults), "example") == Settings()
