"""Replay and `explain` choose a rule in Python. Real nginx must choose the same one.

For a longer search: BOTGUARD_SEEDS=200 pytest tests/nginx/test_agrees_with_the_engine.py
"""

import os
import random
import re
import time
from base64 import b64encode
from collections import Counter

import crawleruseragents
import pytest

from botguard.crawlers.directory import CrawlerDirectory
from botguard.engine.matching import Matcher
from botguard.model.bots import CATEGORIES
from botguard.model.requests import HAS_PASS, Request
from botguard.model.rules import ACTIONS, PASS_PERCENTS, RuleSet
from botguard.model.sources import KINDS, TRAITS, fingerprint
from botguard.model.targets import ASSET
from botguard.nginx.check import screen
from botguard.nginx.layout import Layout
from botguard.nginx.own_log import OwnLog
from botguard.nginx.render import render
from botguard.settings.schema import Settings
from tests.support.nginx import BROWSER, Nginx, rule
from tests.support.passes import aged

SEEDS = int(os.environ.get("BOTGUARD_SEEDS", "30"))
GENUINE = ("203.0.113.0/25", "10.0.0.0/8")
OWNERS = {
    "AS64500": ("203.0.113.0/26", "2001:db8::/32", "10.0.0.0/16"),
    "AS64501": ("203.0.0.0/16", "192.0.2.0/24"),
}
LISTS = {
    "/etc/a.txt": ("203.0.113.0/24", "10.0.0.0/8", "198.51.100.1/32"),
    "/etc/b.txt": ("198.51.100.0/24", "2001:db8::/64"),
}
PATHS = ["/shop/**", "/*/a", "/shop/a?x", "/**?filter_", "/**"]
SOURCES = [
    *(("client", key) for key in ("203.0.113.7", "10.0.0.1", "10.0.0.2", "2001:db8::/64")),
    *(("network", key) for key in ("203.0.113.0/24", "10.0.0.0/24", "2001:db8::/48")),
    *(("crawler", name) for name in ("ClaudeBot", "gptbot", "Seekport")),
    ("impostor", "ClaudeBot"),
    *(("agent", agent) for agent in ("ClaudeBot/1.0", BROWSER)),
    *(("category", name) for name in ("ai-training", "search")),
    *(("owner", name) for name in OWNERS),
    *(("list", path) for path in LISTS),
    *(("swarm", pattern) for pattern in PATHS),
]
SITES = ["a.example", "b.example"]
ADDRESSES = ["203.0.113.7", "203.0.113.8", "203.0.113.9", "203.0.113.200", "10.0.0.1", "10.0.0.2"]
ADDRESSES += ["2001:db8::1", "2001:db8:0:1::1", "192.0.2.1", "198.51.100.1", "198.51.100.2"]
AGENTS = [BROWSER, BROWSER, f"{BROWSER} 2", "ClaudeBot/1.0", "claudebot", "GPTBot/1.2", "", "-"]
AGENTS += ["Googlebot/2.1", "Seekport", "GPTBot ClaudeBot", f"{BROWSER} {'x' * 600} ClaudeBot"]
AGENTS += [BROWSER.replace("133", version) for version in ("91", "115")]
AGENTS += ["Mozilla/5.0 Version/15.6 Mobile/15E148 Safari/604.1", "Mozilla/5.0 Chrome/87.0 bot"]
TARGETS = ["/", "/a.css?v=1", "/shop/a?x=1", "/shop/a?y&filter_a", "/shop/feed/", "/robots.txt"]
TARGETS += ["/_next/image?url=a", "/b/a", f"/shop/a?{'p&' * 60}", f"/{'a' * 600}.css"]
STANDING = {"allowed": ("203.0.113.8",), "own": ("203.0.113.9",), "proxies": ("10.0.0.2",)}
KINDS_OF = Settings().pages.targets()
SPARED = ("Googlebot", "Seekport")
EXAMPLES = [a for entry in crawleruseragents.CRAWLER_USER_AGENTS_DATA for a in entry["instances"]]


@pytest.fixture(scope="module")
def nginx(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nginx")
    telling = 'map "" $met { default $botguard_met; } add_header X-Met $met always;'
    nginx = Nginx(folder, http=telling, server="server_name NAME;")
    start, server = nginx.config.read_text().rstrip().removesuffix("}").split("server {")
    servers = "".join(f"server {{{server.replace('NAME', site)}" for site in SITES)
    nginx.config.write_text(f"{start}{servers}}}")
    with nginx:
        nginx.apply(rule("swarm", "/**", "challenge"))  # which makes the secret
        yield nginx


def random_rules(chance):
    def perhaps(choices):
        return chance.choice(list(choices)) if chance.random() < 0.3 else ""

    rules = {}
    for rate in range(1, 18):  # which tells the throttles apart
        kind, key = chance.choice(SOURCES)
        action = chance.choices(list(ACTIONS), [1, 2, 9, 2, 2])[0]
        made = rule(
            kind,
            key,
            action,
            cause="config" if kind == "list" else chance.choice(["limit", "manual"]),
            site=perhaps(SITES),
            path=perhaps(PATHS) * (kind != "swarm"),
            trait=perhaps(TRAITS),
            not_at=chance.choice([(), (), (), (SITES[0],), (SITES[1], "c.example")]),
            per_minute=rate,
            pace=chance.choice([0, rate]) * ACTIONS[action].gates,
            pages_only=chance.random() < 0.5,
            genuine=GENUINE * (key == "ClaudeBot"),
            networks=(OWNERS | LISTS).get(key, ()),
            excepted=chance.choice([(), ("GPTBot", "Seekport")]),
        )
        rules[made.source, made.cause] = made
    return tuple(rules.values())


def random_requests(chance, count):
    for _ in range(count):
        method = chance.choice(["GET", "GET", "HEAD", "POST"])
        address, agent, target = map(chance.choice, (ADDRESSES, AGENTS, TARGETS))
        user, site = chance.choice(["", "", "ann"]), chance.choice(SITES)
        request = Request(0, address, method, target, 200, 0, "", agent, user, site)
        yield request._replace(marks=chance.choice([0, 0, HAS_PASS]))


def scene(nginx, seed):
    """The rules, and requests with the rule that the engine has each meet."""
    chance, settings, directory = random.Random(seed), nginx.settings(), CrawlerDirectory()
    wanted = RuleSet(random_rules(chance), **STANDING, spared_crawlers=SPARED)
    rule_set, _ = screen(wanted, settings, directory, time.time())
    matcher = Matcher(rule_set, settings.clients, settings.pages.targets(), directory)
    return rule_set.rules, [
        (request, matcher.match(request._replace(agent=request.agent * (request.agent != "-"))))
        for request in random_requests(chance, 300)
    ]


def met_in_nginx(nginx, request):
    basic = request.user and f"Basic {b64encode(f'{request.user}:x'.encode()).decode()}"
    visitor = {"address": request.address, "agent": request.agent, "site": request.host}
    turn = request.marks and f"botguard={aged(nginx, 't', 0, **visitor)['botguard']}"
    response = nginx.get(
        request.target,
        address=request.address,
        agent=request.agent,
        method=request.method,
        headers={"Host": request.host, "Authorization": basic, "Cookie": turn},
    )
    return response.headers.get("X-Met", "").partition(":")[0] or None


def outcome(request, met):
    """The matcher names the rule that a turn is shown to. nginx then has only the pace to keep."""
    if met.gates and request.marks & HAS_PASS:
        return f"pace{met.pace}" if met.pace and KINDS_OF.kind(request.target) != ASSET else None
    return str(met.per_minute) if met.action == "throttle" else met.action


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_same_rule_is_met(nginx, seed):
    rules, cases = scene(nginx, seed)
    nginx.apply(*rules, **STANDING, spared=SPARED)
    for request, met in cases:
        assert met_in_nginx(nginx, request) == (met and outcome(request, met)), (request, met)


def test_those_seeds_meet_every_kind_action_and_narrowing(nginx):
    met = {met for seed in range(SEEDS) for _, met in scene(nginx, seed)[1] if met}
    assert {each.source.kind for each in met} == set(KINDS) - {"unattributed"}
    assert {each.action for each in met} == set(ACTIONS) - {"allow"}
    assert {each.action for each in met if each.pace} == {"queue", "challenge"}
    assert {each.source.trait for each in met} == {"", *TRAITS} - {"no-headers"}  # needs TLS
    assert {each.source.path for each in met} == {"", *PATHS}
    assert len({each.not_at for each in met}) == 3
    assert {each.source.site for each in met} == {"", *SITES}


def test_no_variable_is_defined_twice_which_nginx_would_not_report(nginx):
    rules = [rule for seed in range(8) for rule in scene(nginx, seed)[0]]
    rules += (rule("swarm", "/a", "throttle", per_minute=1, pass_percent=n) for n in PASS_PERCENTS)
    layout = Layout(shedding=("a",), log=OwnLog("log", {"a": "ruf"}))
    text = render(RuleSet(tuple(rules)), nginx.settings(), CrawlerDirectory(), layout).rules
    defined = Counter(
        re.findall(r"(?m)^(?:map|geo|split_clients) .*?(\$\w+) {(?: default|$)", text)
    )
    assert len(defined) > 100
    assert [name for name, times in defined.items() if times > 1] == []


def test_every_listed_crawler_is_told_apart_as_the_classifier_does(nginx):
    custom = [{"name": "Seekport", "contains": "partner/"}, {"name": "B", "contains": "bot.htm)"}]
    directory = CrawlerDirectory(nginx.settings(crawlers={"custom": custom}).crawlers.custom)
    rates = {category: rate for rate, category in enumerate(CATEGORIES, 1)}
    rules = (rule("category", name, "throttle", per_minute=rate) for name, rate in rates.items())
    nginx.apply(*rules, crawlers={"custom": custom})

    chance = random.Random(0)
    names = [entry.text for table in directory.tables() for entry in table]
    between = [" ", "/1 ", "; ", " like ", "@", "-", " Mobile ", " http://", "/2 Safari/", "é", ""]
    mixed = [
        "".join(chance.choice(names) + chance.choice(between) for _ in range(3)).strip()
        for _ in range(1500)
    ]
    padded = [f"{'é' * 154}{' ' * n}AhrefsBot" for n in range(6)]
    padded += [f"{'a ' * n}AhrefsBot" for n in (49, 50)]
    listed = Counter()
    for agent in dict.fromkeys([*EXAMPLES, *names, *mixed, *padded, "Partner/1"]):
        bot = directory.classify(agent.strip())
        expected = bot and bot.pattern and (str(rates[bot.category]), f"{fingerprint(bot.name):x}")
        met = nginx.get(agent=agent).headers.get("X-Met")
        assert (met and (met.split(":")[0], met.split("-")[1])) == (expected or None), agent
        listed[bool(expected)] += 1
    assert listed[True] > 3000
    assert listed[False] > 30


def test_each_of_a_thousand_agents_and_addresses_meets_its_own_rule(nginx):
    def rate(number):
        return 1 + number % 17

    agents = [f"{BROWSER} {'é' * (n % 4)}{n}" for n in range(1000)]
    addresses = [f"198.18.{n // 250}.{n % 250}" for n in range(500)]
    nginx.apply(
        *(rule("agent", a, "throttle", per_minute=rate(n)) for n, a in enumerate(agents)),
        *(rule("client", a, "throttle", per_minute=rate(n)) for n, a in enumerate(addresses)),
        rule("network", "198.18.0.0/16", cause="manual", trait="head"),
    )
    for name, values in (("agent", agents), ("address", addresses)):
        met = [nginx.get(**{name: value}).headers.get("X-Met", "") for value in values]
        assert [each.split(":")[0] for each in met] == [str(rate(n)) for n in range(len(values))]
    assert {nginx.get(address=a, method="HEAD").status for a in addresses[::25]} == {403}
    assert not any(nginx.get(agent=f"{agent}x").headers.get("X-Met") for agent in agents[:300])
    assert "[warn]" not in nginx.test().stderr
