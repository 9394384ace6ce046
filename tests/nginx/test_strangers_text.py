"""No text from a log, and nothing in the daemon's file, changes what nginx's configuration means.

For a longer search: BOTGUARD_FUZZ=5000 pytest tests/nginx/test_strangers_text.py
"""

import json
import os
import re
import time
from dataclasses import asdict

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from botguard.crawlers.directory import CrawlerDirectory
from botguard.nginx.check import screen
from botguard.nginx.config import read_config
from botguard.nginx.handover import RULES_FILE, take_over
from botguard.nginx.layout import Layout
from botguard.nginx.program import Program
from botguard.nginx.render import render
from botguard.nginx.server import server_text
from botguard.nginx.syntax import quoted
from tests.support.nginx import Nginx, rule

ROUNDS = int(os.environ.get("BOTGUARD_FUZZ", "0"))
BREAKOUT = '" 1; } error_log stderr; map "" $x { "'
SHARP = [*"\"'\\;{}$#~*.^()[]|? \t%/n", "é", "\udcff", "\\x22", "default", "include", BREAKOUT]
agents = st.lists(st.sampled_from(SHARP), min_size=1, max_size=8).map("".join).map(str.strip)
texts = st.lists(st.sampled_from([*SHARP, "\n", "\0", "\ud800"]), max_size=6).map("".join)
# The directives that botguard's files may hold outside a map or geo.
OURS = {"geo", "map", "limit_req_zone", "limit_req", "limit_req_status", "limit_req_log_level"}
OURS |= {"split_clients", "add_header", "deny", "variables_hash_max_size"}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Nginx(tmp_path_factory.mktemp("nginx")) as nginx:
        yield nginx


@settings(max_examples=ROUNDS // 10 or 5)
@given(st.lists(agents.filter(bool), min_size=20, max_size=40, unique=True))
@example(
    ["~", "x", "~.", "y", BREAKOUT, "\\", "\\t", "\t.".strip(), "é" * 256, "é" * 255, "A", "a"]
)
def test_an_agent_rule_meets_that_exact_agent_and_no_other(shared, candidates):
    shared.apply(*(rule("agent", agent) for agent in candidates[::2]))
    refused = [agent for agent in candidates if shared.get(agent=agent).status == 403]
    assert refused == candidates[::2]
    assert shared.get().status == 200


def test_quoted_text_is_read_back_exactly(start):
    samples = [a + b + c for a in "\\\"'t" for b in "\\\"'nd" for c in ("", "\\", ";}")]
    nginx = start(
        server="".join(
            f"location = /{n} {{ return 200 {quoted(text)}; }}" for n, text in enumerate(samples)
        )
    )
    assert [nginx.get(f"/{n}").body.decode() for n in range(len(samples))] == samples


def decorated(*sound):
    """Mostly a sound value, so that rules get far; else one with something attached."""
    values = st.sampled_from(sound)
    return values | values | st.builds(str.__add__, values, texts)


junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=3,
)
networks = decorated(
    *("203.0.113.7", "203.0.113.9/24", "0.0.0.0/0", "::/0", "2001:db8::/64", "::ffff:1.2.3.4"),
    *("fe80::1%", "fe80::%x", "255.255.255.255", "1.2.3.0/255.255.255.0"),
)
sources = (
    st.tuples(st.sampled_from(["client", "network"]), networks)
    | st.tuples(st.sampled_from(["crawler", "impostor"]), decorated("Googlebot", "gptbot"))
    | st.tuples(st.just("agent"), texts, decorated("", "a.example", "*"), decorated("", "/a?b"))
    | st.tuples(st.just("category"), decorated("seo", "tool"))
    | st.tuples(st.just("owner"), decorated("AS64500"))
    | st.tuples(st.just("swarm"), decorated("/", "/a/*/**", "/s?q", "/" + "~" * 199))
)
fields = {
    "source": sources,
    "action": st.sampled_from(["block", "throttle", "queue", "challenge", "allow"]),
    "cause": st.sampled_from(["limit", "manual"]),
    "per_minute": st.sampled_from([1, 7, 60_000, 0, 60_001]),
    "pass_percent": st.sampled_from([1, 50, 100, 0]),
    "pace": st.sampled_from([0, 0, 0, 0, 7, -1, 60_001]),
    "pages_only": st.booleans(),
    "bucket": texts,
    "genuine": st.lists(networks, max_size=2),
    "networks": st.lists(networks, max_size=2),
    "excepted": st.lists(texts, max_size=1),
    "second_bucket": st.booleans(),
}
SOUND = asdict(rule("client", "203.0.113.7", lasts=86_400))
entries = st.builds(
    lambda shaped, spoiled: SOUND | shaped | spoiled,
    st.fixed_dictionaries(fields),
    st.just({}) | st.dictionaries(st.sampled_from(list(SOUND)), junk, max_size=1),
)
documents = st.fixed_dictionaries(
    {"version": st.just(2), "rules": st.lists(entries | entries | junk, min_size=4, max_size=12)},
    optional={"allowed": st.lists(networks, max_size=1), "own": st.lists(networks, max_size=1)},
)


@settings(max_examples=ROUNDS or 40)
@given(documents, st.booleans())
@example({"version": 2, "rules": [SOUND], "own": [f"fe80::1%{BREAKOUT}"]}, False)
@example({"version": 2, "rules": [SOUND], "own": ["255.255.255.255"]}, False)
def test_whatever_passes_the_validator_is_valid_and_only_botguards_directives(
    shared, document, shedding
):
    (shared.folder / RULES_FILE).write_text(json.dumps(document))
    config, directory = shared.settings(), CrawlerDirectory()
    rule_set, faults = screen(take_over(shared.folder).rule_set, config, directory, time.time())
    assert all(fault.isprintable() for fault in faults)
    files = render(rule_set, config, directory, Layout(shedding=("", "a") * shedding))

    assert Program(shared.binary).objection_to(files) == ""
    rooms = re.findall(r"limit_req zone=botguard_[qr]\d+ burst=\d+ nodelay;", files.server)
    assert files.server in (server_text(Layout(), limiting, rooms) for limiting in (False, True))
    scratch = shared.folder / "scratch.conf"
    scratch.write_text(
        files.rules + files.deny + files.limits.replace('set $botguard_wait "";', "")
    )
    directives = read_config(scratch)[0].block
    assert {directive.name for directive in directives} <= OURS
    assert not any(directive.children("include") for directive in directives)
