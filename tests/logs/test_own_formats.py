"""Formats that the operator gives, with real nginx as their writer."""

import time

import pytest

from botguard.logs.parser import LogParser
from botguard.model.errors import ConfigError
from tests.support.log_lines import CLIENT, START, encoded, line, stamp
from tests.support.nginx import PAGE, Nginx, wait_until

COMBINED = (
    '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent'
    ' "$http_referer" "$http_user_agent"'
)
IN_JSON = (
    '{"time_iso8601":"$time_iso8601","remote_addr":"$remote_addr","request":"$request",'
    '"status":$status,"body_bytes_sent":$body_bytes_sent,"http_user_agent":"$http_user_agent"}'
)
AGENT = 'Odd "8" \\ caf\udce9 é 10.0 [x] y'
DIRECTIVES = {
    "combined": f"'{COMBINED}'",
    "escaped": f"escape=json '{COMBINED}'",
    "object": f"escape=json '{IN_JSON}'",
    "unescaped_object": f"'{IN_JSON}'",
    "tabs": r"'$msec\t$remote_addr\t$request\t$status\t$body_bytes_sent\t$http_user_agent'",
    "pipes": "'$time_iso8601|$status|$body_bytes_sent|$request|$http_user_agent|$remote_addr'",
    "labels": "'t=$msec ip=${remote_addr} $request_method $scheme://$host$request_uri '\n"
    "    'code=$status b=$body_bytes_sent ua=\"$http_user_agent\" up=$upstream_addr'",
    "unquoted": "'$remote_addr $time_local $request_method $uri$is_args$args $status"
    " $body_bytes_sent $http_user_agent $request_time'",
}


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    http = "".join(
        f"log_format my_{name} {text}; access_log {folder}/{name} my_{name};\n"
        for name, text in DIRECTIVES.items()
    )
    with Nginx(folder / "nginx", http=http) as nginx:
        nginx.get("/page?b=1", address=CLIENT, agent=AGENT)
        wait_until(lambda: all((folder / name).read_bytes() for name in DIRECTIVES))
    return folder


def check(request):
    assert request[1:6] == (CLIENT, "GET", "/page?b=1", 200, len(PAGE))
    assert request.agent == AGENT
    assert abs(request.time - time.time()) < 600


@pytest.mark.parametrize("name", DIRECTIVES)
def test_a_pasted_directive_reads_what_nginx_wrote_with_it(logs, name):
    parser = LogParser([f"log_format my_{name} {DIRECTIVES[name]};"])
    check(parser.parse_line((logs / name).read_bytes()))


@pytest.mark.parametrize("name", ["combined", "escaped", "object", "unescaped_object"])
def test_the_usual_ones_need_no_setting(logs, name):
    check(LogParser().parse_line((logs / name).read_bytes()))


def test_an_upstream_list_in_mid_line_is_summed():
    parser = LogParser([COMBINED.replace("_sent", "_sent $request_time $upstream_response_time")])
    retried, static = (line(size=f"512 0.610 {times}") for times in ("0.100, 0.200 : 0.300", "-"))
    seconds = [request.seconds for request in parser.parse(encoded(retried + static)).requests]
    assert seconds == pytest.approx([0.6, 0.61])


def test_a_format_with_only_the_forwarded_header_takes_its_last_hop():
    parser = LogParser(["$http_x_forwarded_for $host [$time_local]"])
    request = parser.parse_line(encoded(f"203.0.113.9, {CLIENT} shop.example [{stamp(START)}]"))
    assert (request.address, request.host) == (CLIENT, "shop.example")


@pytest.mark.parametrize("wrapper", ["", "Jan 25 10:15:02 web1 nginx: "])
def test_a_format_may_begin_like_a_wrapper_and_may_be_wrapped(wrapper):
    parser = LogParser(["$time_iso8601 $remote_addr $http_user_agent"])
    request = parser.parse_line(encoded(f"{wrapper}2024-01-25T00:00:00+00:00 {CLIENT} a b"))
    assert (request.time, request.address, request.agent) == (START, CLIENT, "a b")


def test_several_formats_can_be_given_and_only_those_apply():
    own = encoded(f"{CLIENT} {START:.3f}\n")
    assert len(LogParser(["$remote_addr $msec", "auto"]).parse(own + encoded(line())).requests) == 2
    assert LogParser(["$remote_addr $msec"]).parse(own + encoded(line())).unparsed == 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("$remote_addr $request", "no \\$time_local"),
        ("$time_local $request", "no \\$remote_addr"),
        ("%h %l %u %t", "no \\$time_local"),
        ("", "no \\$time_local"),
        ("log_format main '$remote_addr", "open quote"),
    ],
)
def test_an_unusable_format_says_what_it_lacks(text, words):
    with pytest.raises(ConfigError, match=words):
        LogParser([text])
