"""No text from a log changes the meaning of the terminal, the page or a spreadsheet."""

import csv
import io
import re
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console

from botguard.analysis.next_steps import Arguments
from botguard.analysis.run import analyze
from botguard.crawlers.directory import CrawlerDirectory
from botguard.report import terminal
from botguard.report.analysis_data import analysis_csv
from botguard.report.analysis_report import analysis_report
from botguard.report.html import render_page
from botguard.settings.schema import Settings
from tests.support.log_lines import encoded, line

PIECES = [
    *("\x1b[2J", "\x1b]0;x\a", "\x9b31m", "\r", "\n", "\b", "\u202e", "\udcff", "[red]", "[/x]"),
    *("<script>", "</title>", "<img src=x>", "<!--", '"', "'", " onload=a ", "{{7*7}}", "&lt;"),
    *("=1+1", "+1", "-1", "@SUM(1)", "\t", ";", ",", " ", ":smile:", "bot"),
]
hostile = st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map("".join)


@pytest.fixture(scope="module")
def analysis_with(tmp_path_factory):
    path, defaults = tmp_path_factory.mktemp("hostile") / "access.log", Settings()

    def build(text):
        """The text is in the log, and is then put where the classifier would have tidied it."""
        path.write_bytes(encoded(line(f"{text} crawler", target=f"/1/{text}") + f"x{text}\n"))
        analysis = analyze([path], CrawlerDirectory(), defaults, arguments=Arguments(["a.log"]))
        crawler = analysis.crawlers[0]
        crawler.bot = type(crawler.bot)(text, "unknown")
        analysis.files[0].path = analysis.unparsed_example = text
        for heavy in (*analysis.clients, *analysis.paths):
            heavy.name = heavy.last_bot = heavy.owner = text
        analysis.owners = list(analysis.clients)
        return analysis

    return build


@given(hostile)
def test_the_terminal_gets_no_control_but_our_own_styles(analysis_with, text):
    out: Console = terminal.console()
    out._color_system, out.width = Console(color_system="standard")._color_system, 200
    with out.capture() as captured:
        terminal.print_document(out, analysis_report(analysis_with(text), "file", 10))
    shown = re.sub(r"\x1b\[[012]m", "", captured.get())
    assert all(row.isprintable() for row in shown.split("\n"))
    if text.isprintable():
        assert f"such as: {text}".rstrip() in shown


class Structure(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        if (tag, attributes) != ("wbr", []):  # where a long word may wrap
            self.tags.append((tag, [name for name, _ in attributes]))

    def handle_data(self, data):
        self.text += data


@settings(max_examples=40)
@given(hostile)
def test_the_page_keeps_its_structure(analysis_with, text):
    reports = (analysis_report(analysis_with(t), None, 10) for t in (text, "plain"))
    page, harmless = (Structure(render_page(report)) for report in reports)
    assert page.tags == harmless.tags
    assert page.text.replace("\n", "").isprintable()
    if text.isprintable():
        assert text in page.text


@pytest.mark.parametrize("by", [None, "file"])
@given(text=hostile)
def test_no_cell_is_a_formula_whichever_delimiter_is_assumed(analysis_with, by, text):
    out = analysis_csv(analysis_with(text), by)
    heading, row = csv.reader(io.StringIO(out))
    assert len(row) == len(heading)
    for delimiter in ",;\t":
        for cells in csv.reader(io.StringIO(out), delimiter=delimiter):
            assert not any(cell.lstrip().startswith(("=", "+", "-", "@")) for cell in cells)
