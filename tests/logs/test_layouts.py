"""The layouts that need no setting."""

import pytest

from botguard.logs.parser import MAX_LINE_BYTES, LogParser
from botguard.model.addresses import NetworkSet, real_address
from tests.support.log_layouts import CASES, EXPECTED, IN_JSON, LTSV, PLAIN
from tests.support.log_lines import CLIENT, encoded, line


@pytest.mark.parametrize(("text", "changes"), CASES.values(), ids=CASES)
def test_a_line_gives_its_request(text, changes):
    assert LogParser().parse_line(encoded(text)) == EXPECTED._replace(**changes)


def test_layouts_mix_in_one_block_and_keep_their_order():
    lines = [encoded(text.rstrip("\r\n")) for text, _ in CASES.values()]
    block = b"\n\n junk \n".join(lines)
    parsed, texts = LogParser().parse(block), LogParser().tabulate(block).texts(block)
    assert parsed.requests == [EXPECTED._replace(**changes) for _, changes in CASES.values()]
    assert texts == [text.lstrip(b"\0") for text in lines]
    assert (parsed.unparsed, parsed.example) == (len(lines) - 1, " junk ")


def test_the_forwarded_client_is_the_last_hop_before_a_trusted_proxy():
    request = LogParser().parse_line(encoded(CASES["main"][0]))
    assert real_address(request.address, request.forwarded, NetworkSet([CLIENT])) == "203.0.113.7"


@pytest.mark.parametrize(
    "text",
    [
        PLAIN[:-20],
        PLAIN[25:],
        PLAIN.replace("25/Jan", "31/Feb"),
        PLAIN.replace("Jan", "Sty"),
        PLAIN.replace(":00:00:00", ":00:61:00"),
        PLAIN.replace("2024", "0001"),
        PLAIN.replace("+0000", "+9900"),
        line(size="9" * 5000),
        line("x" * MAX_LINE_BYTES),
        IN_JSON[:-1],
        IN_JSON.replace("200", '"n/a"'),
        '{"a":' * 20_000,
        "2024/01/25 00:00:00 [error] 7#7: *1 open() failed, client: 192.0.2.10",
    ],
    ids=lambda text: text[:60],
)
def test_a_bad_line_is_counted_and_spares_its_neighbours(text):
    parsed = LogParser().parse(encoded(f"{PLAIN}\n{text.rstrip()}\n{PLAIN}\n"))
    assert (parsed.requests, parsed.unparsed) == ([EXPECTED] * 2, 1)
    assert parsed.example == text.rstrip()[:500]


def test_blank_lines_are_neither_requests_nor_unparsed():
    assert LogParser().parse(b"\n \r\n\t\n\0\0\n") == ([], 0, "")


def test_lines_of_ltsv_that_end_in_cr_alone_are_not_read_as_one():
    parsed = LogParser().parse(encoded(f"{LTSV}\r{LTSV}"))
    assert (parsed.requests, parsed.unparsed) == ([], 1)
