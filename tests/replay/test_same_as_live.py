"""A replay is evidence about the daemon and about nginx only while it agrees with both."""

import itertools
from types import SimpleNamespace

import pytest

from botguard.engine.matching import Matcher
from botguard.model.effects import Enforce
from botguard.model.rules import RuleSet
from botguard.model.text import HOUR
from botguard.replay.backend import Prices
from botguard.replay.host import ModelledHost
from botguard.replay.incident import BROWSERS, GOOGLEBOT, combined, post
from botguard.replay.nginx import SimulatedNginx
from botguard.replay.site import Site
from botguard.replay.visitors import Visitors
from botguard.settings.policy import Clients, Pages
from botguard.settings.schema import Settings
from tests.support.daemon import Stepped
from tests.support.engine import CLAUDEBOT
from tests.support.nginx import Nginx, rule
from tests.support.traffic import (
    CHROME,
    OLD_CHROME,
    START,
    Scene,
    directory,
    facet,
    page,
    stranger,
)


def test_following_a_log_and_replaying_it_give_the_same_decisions(tmp_path):
    scene = Scene(1, hours=1.5)
    scene.stream("bot", lambda r, t: page(t, stranger(r), CLAUDEBOT, post(r)), 0.5)
    scene.stream("script", lambda r, t: page(t, "203.0.113.9", "", post(r)), 2, 0.1, 0.17)
    scene.stream("swarm", lambda r, t: page(t, stranger(r), r.choice(BROWSERS), facet(r)), 2, 0.7)
    replayed = scene.run(background=5, timed=False, own_log=False).result

    gate, host = SimulatedNginx(Settings(), directory()), ModelledHost(replayed.host)
    site = Site(gate, host.guarded.backend)
    (asked,) = Visitors(Pages().targets(), Prices(0.2)).follow([sorted(scene.entries)])
    site.coming += asked

    def poll(now):
        if now == START:
            return host.start(now)
        return host.sample(now, 0) if now % 20 == 0 else []

    sampler = SimpleNamespace(poll=poll)
    daemon = Stepped(tmp_path, start=START, sampler=sampler, limits={}).start()
    followed, seen = {}, 0
    while daemon.clock.now < START + 1.5 * HOUR:
        while site.run(daemon.clock.now + 10) < daemon.clock.now + 10:
            pass
        daemon.append("".join(map(combined, site.log)).encode())
        site.log.clear()
        daemon.run(10, every=10)
        for effect in daemon.effects[seen:]:
            if isinstance(effect, Enforce):
                gate.load(effect.rules)
                for made in effect.rules.rules:
                    terms = (made.source.key, made.action, made.per_minute or None)
                    followed.setdefault(terms, daemon.clock.now)
        seen = len(daemon.effects)
    daemon.stop()

    periods = {
        (period.rule["source"], period.rule["action"], period.rule["per_minute"]): period.start
        for period in replayed.rules
    }
    assert len(periods) >= 3
    assert followed == pytest.approx(periods, abs=60, rel=0)
    told = [alert for alert in daemon.alerts() if not alert.journal_only]
    assert [a.incident for a in told] == [a.incident for a in replayed.alerts]


def test_the_modelled_nginx_chooses_the_rule_that_the_real_one_does(tmp_path):
    rules = (
        rule("client", "203.0.113.9"),
        rule("client", "10.0.0.9", cause="manual"),
        rule("network", "2001:db8:7::/48"),
        rule("agent", OLD_CHROME),
        rule("agent", BROWSERS[1], "challenge"),
        rule("crawler", "ClaudeBot"),
        rule("impostor", "Googlebot", cause="manual", genuine=("192.0.2.0/24",)),
        rule("swarm", "/shop/?filter_", "challenge"),
    )
    standings = {
        "allowed": ("198.51.100.0/28",),
        "own": ("198.18.0.1/32",),
        "proxies": ("10.0.0.5",),
    }
    matcher = Matcher(RuleSet(rules, **standings), Clients(), Pages().targets(), directory())
    addresses = (
        *("203.0.113.9", "203.0.113.10", "2001:db8:7:1::1", "192.0.2.7", "198.51.100.1"),
        *("198.18.0.1", "10.0.0.5", "10.0.0.9", "10.0.0.10"),
    )
    agents = (CHROME, OLD_CHROME, BROWSERS[1], CLAUDEBOT, GOOGLEBOT, "git/2.40", "")
    targets = ("/", "/shop/?a=1&filter_size=2", "/shop/?page=2", "/robots.txt", "/a.css")

    with Nginx(tmp_path) as nginx:
        nginx.apply(*rules, **standings)
        for address, agent, target in itertools.product(addresses, agents, targets):
            met = matcher.match(page(0, address, agent, target))
            expected = {"block": 403, "challenge": 429}[met.action] if met else 200
            got = nginx.get(target, address=address, agent=agent).status
            assert got == expected, (address, agent, target)


def test_the_modelled_throttle_passes_as_many_as_the_real_one(tmp_path):
    throttle = rule("crawler", "ClaudeBot", "throttle", per_minute=3)
    gate = SimulatedNginx(Settings(), directory())
    gate.load(RuleSet((throttle,)))
    stops = [gate.stops(page(START, "203.0.113.9", CLAUDEBOT)) for _ in range(10)]

    with Nginx(tmp_path) as nginx:
        nginx.apply(throttle)
        assert nginx.statuses(10, agent=CLAUDEBOT) == [429 if stop else 200 for stop in stops]
