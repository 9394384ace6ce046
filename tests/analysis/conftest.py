import gzip
import json

import pytest
from click.testing import CliRunner

from botguard.cli.main import main
from botguard.model.text import DAY
from tests.support.log_lines import CLAUDE_BY_DAY, FIREFOX, GOOGLE, START, line


@pytest.fixture
def analyze():
    def run(*arguments, status=0, **options):
        words = ["analyze", *map(str, arguments)]
        result = CliRunner().invoke(main, words, catch_exceptions=False, **options)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def report(analyze):
    return lambda *arguments, **options: json.loads(analyze(*arguments, "--json", **options).stdout)


@pytest.fixture(scope="session")
def outage(tmp_path_factory):
    """Twelve days from 24 January, a file each. Others take 330 pages and 100 images a day."""
    folder = tmp_path_factory.mktemp("outage")
    for day, crawled in enumerate(CLAUDE_BY_DAY):

        def spread(count, day=day):
            return [(n, START + (day - 1) * DAY + n * DAY // count) for n in range(count)]

        lines = [
            *(
                line(time=t, address=f"198.51.100.{n % 200}", target=f"/tag/t{n}/", tail=" 0.250")
                for n, t in spread(crawled)
            ),
            *(line(FIREFOX, t, f"2001:db8::{n}", "/?s=a") for n, t in spread(320)),
            *(line(FIREFOX, t, "203.0.113.7", "/logo.png", size=9000) for _, t in spread(100)),
            *(line(GOOGLE, t, "203.0.113.8", "/robots.txt") for _, t in spread(10)),
        ]
        text, age = "".join(lines).encode(), len(CLAUDE_BY_DAY) - 1 - day
        name = "access.log" + f".{age}" * (age > 0) + ".gz" * (age > 1)
        (folder / name).write_bytes(gzip.compress(text) if age > 1 else text)
    return folder
