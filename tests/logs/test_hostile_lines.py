"""Whatever a client sends, it stays in its own field. FUZZ_SECONDS=300 makes the fuzzing long."""

import json
import os
import random
import time
from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from botguard.logs.parser import LogParser
from botguard.model.errors import ConfigError
from tests.support.log_layouts import CACHED, CASES, FORUM, LTSV, WHEN
from tests.support.log_lines import (
    CLAUDE,
    CLIENT,
    START,
    apache_escape,
    encoded,
    json_escape,
    line,
    nginx_escape,
    stamp,
)

VICTIM = "203.0.113.9"
PIECES = [
    *(VICTIM, f" {VICTIM} - ", f"{VICTIM} - -", f"[Client {VICTIM}]", f" [{stamp(0)}] "),
    *(line(address=VICTIM), '"GET / HTTP/1.1" 200 1 ', f'","remote_addr":"{VICTIM}', '{"log":"'),
    *(f"{VICTIM} 0.1 HIT", f" [{stamp(0)}]", f"\thost:{VICTIM}", f"\tremote_addr:{VICTIM}\t"),
    *("Jan 25 10:15:02 web1 nginx: ", "<1>1 2024-01-25 a b ", "web | ", "access.log:"),
    *(" ", " - ", "-", '"', '" "', "\\", "\\x22", "[", "]", "|", "\n", "\r", "\0", "\x1b[0m", "é"),
]
hostile = st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join)
escapes = st.sampled_from([nginx_escape, apache_escape, json_escape])
wrappers = st.sampled_from(
    [
        str,
        "Jan 25 10:15:02 web1 nginx: {}".format,
        "web-1  | {}".format,
        lambda text: json.dumps({"log": text}),
    ]
)


def absent_if_dash(text):
    return "" if text == "-" else text


@settings(max_examples=300)
@given(hostile, hostile, hostile, hostile, escapes, wrappers)
def test_every_field_comes_back_as_it_was_sent(user, target, referer, agent, escape, wrap):
    text = line(agent, target="/" + target, referer=referer, user=user, escape=escape)
    request = LogParser().parse_line(encoded(wrap(text)))
    served = f"/{target}".rstrip(" ")  # nginx takes any number of spaces before "HTTP/"
    sent = (START, CLIENT, "GET", served, 200, 512, *map(absent_if_dash, (referer, agent)))
    assert request[:8] == sent


@given(hostile, hostile, escapes)
def test_json_and_proxy_manager_lines_keep_their_address(target, agent, escape):
    target, agent = escape(target), escape(agent)
    block = (
        f'{{"uri":"{target}","ua":"{agent}","remote_addr":"{CLIENT}","msec":{START}}}\n'
        f'[{stamp(START)}] 200 - GET http a.example "{target}" [Client {CLIENT}] [Length 1]'
        f' [Gzip -] "{agent}" "-"\n'
    )
    assert [r.address for r in LogParser().parse(encoded(block)).requests] == [CLIENT] * 2


@settings(max_examples=500)
@given(hostile, hostile, wrappers)
@example(f"{VICTIM} -", "-", str)
@example(f"shop.example {VICTIM} - x", "-", str)
@example(f"{VICTIM} - [", "] - x", str)
@example(f"{VICTIM} 0.1 HIT [{stamp(0)}]", "-", str)
@example("<1>1 2024-01-25 a b c", f"{VICTIM} - x", str)
def test_a_host_header_before_the_address_cannot_name_another(host, user, wrap):
    """Before 1.21.1, nginx logs a Host header that has spaces in it."""
    lines = ["shop.example " + line(), f"{nginx_escape(host)} {line(user=user)}"]
    block = "".join(wrap(text).rstrip("\n") + "\n" for text in lines)
    assert {r.address for r in LogParser().parse(encoded(block)).requests} <= {CLIENT, ""}


@settings(max_examples=300)
@given(hostile, hostile, escapes, wrappers)
@example(f"x {VICTIM} - - [{stamp(0)}]", "-", nginx_escape, str)
def test_the_host_and_agent_in_other_layouts_cannot_name_another(host, agent, escape, wrap):
    lines = (CACHED, f'{WHEN} "shop.example" {FORUM} - 0.001 "-"', f"{LTSV}\tvhost:shop.example")
    for text in lines:
        text = text.replace("shop.example", escape(host)).replace(CLAUDE, escape(agent))
        assert {r.address for r in LogParser().parse(encoded(wrap(text))).requests} <= {CLIENT, ""}


def test_a_host_that_is_the_clients_header_is_not_taken_for_its_address():
    def addresses(parser, *hosts, **more):
        lines = (json.dumps({"msec": START, "uri": "/", "host": host} | more) for host in hosts)
        return [request.address for request in parser.parse(encoded("\n".join(lines))).requests]

    assert addresses(LogParser(), CLIENT, ua=VICTIM, xff=VICTIM) == [CLIENT]
    assert addresses(LogParser(), VICTIM, client=CLIENT) == [CLIENT]
    assert addresses(LogParser(), VICTIM, peer=CLIENT) == []
    assert addresses(parser := LogParser(), VICTIM, "shop.example") == []
    assert addresses(parser, VICTIM) == []


@pytest.mark.parametrize("gap", [" ", "|", " - "])
@given(before=hostile, after=hostile)
def test_unquoted_text_in_an_own_format_cannot_name_another(gap, before, after):
    parser = LogParser([gap.join(["$msec", "$http_user_agent", "$remote_addr", "$http_referer"])])
    for agent, referer in (
        (before, after),
        (f"{before}{gap}{VICTIM}", after),
        (f"x{gap}{VICTIM}", ""),
    ):
        text = gap.join([f"{START:.3f}", nginx_escape(agent), CLIENT, nginx_escape(referer)])
        assert {r.address for r in parser.parse(encoded(text)).requests} <= {CLIENT, ""}


@pytest.mark.parametrize("piece", [" HTTP/", "0.123, ", " - ", " [", "1.1.1.1 "])
def test_repetition_up_to_the_line_limit_is_no_trap(piece):
    """Backtracking over one of these would take many seconds, and stand out in the suite."""
    text = piece * (120_000 // len(piece))
    block = line(target=text)[:-3] + "\n" + line(user=text) + line(tail=f" {text}x")
    parsed = LogParser().parse(encoded(block))
    assert ([request.address for request in parsed.requests], parsed.unparsed) == ([CLIENT] * 2, 1)


def mutated(text, pieces, chance):
    for _ in range(chance.randrange(4)):
        at = chance.randrange(len(text) + 1)
        piece = chance.choice([chance.choice(pieces), chance.randbytes(2), b"", b"9" * 20])
        text = text[:at] + piece + text[at + chance.choice([0, 1, 1, 9]) :]
    return text


def test_damaged_lines_and_formats_never_crash_and_every_line_is_accounted_for():
    chance, deadline = random.Random(3), time.monotonic() + int(os.environ.get("FUZZ_SECONDS", 0))
    seeds = [encoded(text.strip("\0\r\n")) for text, _ in CASES.values()]
    pieces = [*map(encoded, PIECES), b"\\ud800", b"nan", b"1e999", b"$status", b"$uri", b"${"]
    own = b'$remote_addr - $remote_user [$time_local] "$request" $status $bytes_sent $http_x'
    rounds = 0
    while (rounds := rounds + 1) < 150 or time.monotonic() < deadline:
        parser = LogParser()
        with suppress(ConfigError):
            parser = LogParser([mutated(own, pieces, chance).decode("latin-1"), "auto"])
        block = b"\n".join(mutated(chance.choice(seeds), pieces, chance) for _ in range(40))
        parsed = parser.parse(block)
        decoded = block.decode("utf-8", "replace")
        lines = [text for text in decoded.split("\n") if text.strip("\0\ufeff \t\r")]
        assert len(parsed.requests) + parsed.unparsed == len(lines)
        for request in parsed.requests:
            assert 0 <= request.time < 253_402_300_800
            assert min(request.status, request.size, request.seconds or 0) >= 0
            assert encoded(request.agent + request.target + request.address) is not None
