"""Any valid TOML either gives settings that work, or a message that names the key at fault."""

import json
import os
import tomllib
from random import Random
from urllib.parse import urlsplit

import pytest

from botguard.crawlers.directory import CrawlerDirectory
from botguard.daemon.last_good import load_or_last_good
from botguard.daemon.usable import usable
from botguard.engine.engine import Engine
from botguard.engine.state.sections import EngineState
from botguard.host.instance import with_overrides
from botguard.logs.parser import LogParser
from botguard.model.errors import ConfigError
from botguard.model.events import CloudWatchPoints, CreditPoint, HostSample, Instance, Lines, Tick
from botguard.settings.example import example
from botguard.settings.file import unchecked_state_dir
from botguard.settings.load import parse_settings
from botguard.settings.schema import Settings
from tests.support.daemon import START, log_lines

NUMBERS = (
    *(
        "0",
        "-1",
        "1",
        "99",
        "0.5",
        "-0.0",
        "5e-324",
        "1e-12",
        "1e100",
        "1e308",
        "inf",
        "nan",
        "true",
    ),
    *(str(2**63), "9" * 99, "9" * 400, "9" * 5000, "0x" + "f" * 5000),
)
TEXTS = (
    *("", " ", ".", "/", "~", "-", "*", "[", "5", "é", "İ", "\0", "/a\0b", "a\nb", "\x1b[2J"),
    *("x" * 5000, "/" + "x" * 5000, "/x" * 5000, "/**/a**", "9" * 400 + "s", "0.0001s", "٣h"),
    *("$", "${", "$remote_addr", "$status$status", "'", '"', "{}", "$request $request", "\\"),
    *("(" * 900 + ")" * 900, "(?a)(?u)", "(?i)a", "a{99999999999}", "[[a]]", "(a)\\1", "(?#", "a|"),
    *("(?P<é>a)(?P=é)", "(a)(?<=\\1)", "(?(1)a)(b)", "(?x: # (\n)", "\\N{DASH}", "\\$"),
    *("https://", "https://a:b", "https://a:99999", "https://[", "https://a b/\0", "https://é..a"),
    *("::", "0.0.0.0/0", "fe80::1%eth0", "::ffff:1.2.3.4/100", "seo", "block", "a.example"),
)
OTHERS = (
    *("1979-05-27", "07:32:00", "1979-05-27T07:32:00Z", "[]", "[[]]", "{}", "[{}]", "{a.b = 1}"),
    *("[" * 150 + "]" * 150, "[" * 2000 + "]" * 2000, "{a=" * 2000 + "1" + "}" * 2000),
    "{" + "a." * 3000 + "a = 1}",
)
QUOTED = tuple(map(json.dumps, TEXTS))
VALUES = (*NUMBERS, *QUOTED, *OTHERS)
SHAPES = {
    "crawlers.treat": ('{{ {} = "block" }}', "{{ seo = {} }}"),
    "crawlers.custom": (
        '[{{ name = {}, contains = "partner/" }}]',
        '[{{ name = "Partner", contains = {} }}]',
        '[{{ name = "Partner", contains = "partner/", category = {} }}]',
    ),
    "sites": (
        "{{ {} = {{ guard = false }} }}",
        '{{ "a.example".guard = {} }}',
        '{{ "a.example".treat = {{ {} = "block" }} }}',
    ),
}
KEYS = [
    key
    for name, value in Settings()
    for key in (name, *(f"{name}.{inner}" for inner in getattr(type(value), "model_fields", ())))
]


def lines_for(key):
    for shape in ("{}", "[{}]", *SHAPES.get(key, ())):
        values = QUOTED if shape.count("{} =") else VALUES
        yield from (f"{key} = {shape.format(value)}\n" for value in values)


def put_to_work(settings):
    """What the daemon makes of its settings, through a drain with a crawler in it."""
    for section in (settings, *(value for _, value in settings if hasattr(value, "model_dump"))):
        for name, value in section:
            if isinstance(value, os.PathLike):
                (value / "file" if name == "state_dir" else value.with_name("beside")).exists()
                value.exists()
            elif name.endswith("url") and isinstance(value, str):
                urlsplit(value).port, urlsplit(value).hostname.encode("idna")
    for pattern in (*settings.logs.paths, settings.nginx.binary):
        os.path.realpath(pattern)
    parser = LogParser(settings.logs.format)
    directory = CrawlerDirectory(custom=settings.crawlers.custom)
    engine = Engine(settings, directory, "blog", EngineState())
    points = [CreditPoint(START - 300 * age, 4 + 2 * age) for age in range(12, -1, -1)]
    engine.handle(Tick(START))
    engine.handle(Instance(with_overrides("t4g.micro", settings), settings.aws.credit_mode))
    engine.handle(CloudWatchPoints(points))
    for step in range(3):
        now = START + 150 * step
        engine.handle(Tick(now))
        engine.handle(Lines("access.log", parser.parse(log_lines(now, 20)).requests))
        engine.handle(HostSample(now, 200 * step, 2, 10**9 * step, 10**9 * step))
    json.dumps(engine.status(), allow_nan=False)
    assert "Infinity" not in "".join(filter(None, engine.save().values()))


def outcome(text):
    """The message, or nothing if the settings work."""
    try:
        put_to_work(usable(parse_settings(text, "botguard.toml")))
    except ConfigError as error:
        return str(error)
    return ""


def check(text, keys):
    try:
        message = outcome(text)
    except Exception as error:
        return [f"{text[:100]!r}: {error!r:.100}"]
    named = any(key.partition(".")[0] in message for key in keys)
    readable = all(line.isprintable() and len(line) < 500 for line in message.split("\n"))
    return [f"{text[:100]!r}: {message!r:.200}"] if message and not (named and readable) else []


@pytest.mark.parametrize("key", KEYS)
def test_any_value_of_a_key_works_or_is_refused_by_name(key):
    assert [fault for line in lines_for(key) for fault in check(line, [key])] == []


@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_values_that_load_alone_works_or_is_refused_by_name(seed):
    random, faults = Random(seed), []
    for _ in range(40):
        keys = random.sample([key for key in KEYS if "." in key], 12)
        lines = [first_that_loads(random.sample(list(lines_for(key)), 40)) for key in keys]
        faults += check("".join(lines), keys)
    assert faults == []


def first_that_loads(lines):
    for line in lines:
        try:
            parse_settings(line, "")
        except ConfigError:
            continue
        return line
    return ""


@pytest.mark.parametrize("value", ['"/a\\u0000"', "7", "9" * 5000, OTHERS[-3]], ids=len)
def test_looking_for_the_state_of_a_bad_file_is_no_traceback(tmp_path, value):
    (path := tmp_path / "botguard.toml").write_text(f"state_dir = {value}\n")
    assert unchecked_state_dir(path) is None
    with pytest.raises(ConfigError, match="state_dir"):
        load_or_last_good(path)


@pytest.mark.parametrize("line", ["limits.crawler_pages_per_hour = true", 'state_dir = ""'])
def test_a_value_of_another_kind_is_not_taken_for_one_that_fits(line):
    assert line.partition(" ")[0] in outcome(line)


def test_a_secrets_file_has_a_size_limit():
    slack = parse_settings('slack.webhook_url_file = "/dev/zero"', "").slack
    with pytest.raises(ConfigError, match="webhook_url_file: /dev/zero: larger than 1 MB"):
        slack.reveal("webhook_url")


def test_every_section_is_tried():
    assert set(tomllib.loads(example())) <= set(KEYS)
