import gzip

import pytest

from tests.support.log_lines import line

ERROR_LOG = b'2024/01/25 00:00:00 [error] 7#7: *1 open() "/x" failed, client: 192.0.2.10\n'


@pytest.mark.parametrize("options", [(), ("--bot", "ClaudeBot")])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ERROR_LOG, "an error log"),
        (line().encode("utf-16"), "UTF-16"),
        (line().replace("\n", "\r").encode() * 2, "CR alone"),
        (b'[\n{"remote_addr": "192.0.2.10"}\n]', "JSON array"),
        (gzip.compress(gzip.compress(line().encode())), "not a text file"),
        (b"192.0.2.10|1706140800.000|GET /", "--format"),
        (b"\n\n", "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_with_no_request_names_the_cause(analyze, content, cause, options):
    result = analyze("-", *options, input=content, status=1)
    assert cause in result.stderr
    assert not result.stdout


def test_each_bad_file_is_one_warning_and_the_rest_is_read(analyze, tmp_path):
    (tmp_path / "a").write_bytes(gzip.compress(line().encode() * 3)[:-8])
    (tmp_path / "b").write_bytes(ERROR_LOG)
    (tmp_path / "d").write_text(line())
    result = analyze(*(tmp_path / name for name in "abcd"))
    assert [text.split(": ")[1] for text in result.stderr.splitlines()] == [
        str(tmp_path / name) for name in "abc"
    ]
    assert "4 requests" in result.stdout
    assert "1 of 5 lines could not be read, such as: 2024/01/25" in result.stdout


def test_a_format_of_ones_own(report):
    own = "$remote_addr|$msec|$http_user_agent"
    found = report("-", "--format", own, input="192.0.2.10|1706140800.000|GPTBot")
    assert found["bots"][0]["days"] == {"2024-01-25": 1}


def test_wild_dates_break_no_output(analyze, tmp_path):
    log = line(time=0) + line() + line().replace("2024", "8999")
    for zone in ("Pacific/Kiritimati", "America/Adak"):
        result = analyze(
            "-", "--tz", zone, "--by", "hour", "--html", tmp_path / "a.html", input=log
        )
        assert "3 requests" in result.stdout


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--since", "01/02/2024"), "expected a date"),
        (("--since", "1d", "--until", "2d"), "earlier"),
        (("--tz", "Europe/Pariss"), 'mean "Europe/Paris"'),
        (("--json", "--csv"), "not both"),
    ],
)
def test_a_bad_option_is_a_usage_error(analyze, options, words):
    assert words in analyze("-", *options, status=2).stderr


def test_the_page_never_overwrites_a_log(analyze, outage):
    assert "overwrite" in analyze("--html", *sorted(outage.iterdir()), status=2).stderr
