"""Invented traffic, each request labelled with who sent it, and a way to run it past the guard."""

import os
import re
import shlex
from bisect import bisect
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random

from botguard.crawlers.directory import CrawlerDirectory
from botguard.model.events import Command
from botguard.model.instances import INSTANCE_TYPES
from botguard.model.replay import HostModel, Replayed
from botguard.model.requests import Request
from botguard.model.text import DAY, HOUR, MINUTE, iso
from botguard.nginx.check import screen
from botguard.replay.host import ModelledHost
from botguard.replay.incident import BROWSERS, FIRST_DAY, ordinary_day, post, visit
from botguard.replay.run import Replay
from botguard.replay.visitors import Visitors
from botguard.settings.schema import Settings

START = FIRST_DAY
SEEDS = (1, 2, 3)
CHROME = BROWSERS[0]
OLD_CHROME = CHROME.replace("120.0.0.0", "87.0.4280.88")
# In a field that scenes leave unused, these say what a log cannot: who passes a challenge.
PASSES, FAILS = "passes", "fails"
directory = cache(CrawlerDirectory)


def crawler_agent(name):
    return f"Mozilla/5.0 (compatible; {name}/1.0; +https://crawler.example/about)"


def page(time, address, agent, target="/post/", **fields):
    request = Request(time, address, "GET", target, 200, 18000, "", agent)
    return request._replace(**fields) if fields else request


def stranger(random):
    """An address that is all but sure to be new, and in a network of its own."""
    return "2001:db8:" + ":".join(f"{random.randrange(1, 65536):x}" for _ in range(2)) + "::1"


def moments(random, start, seconds, per_second):
    time = start + random.expovariate(per_second)
    while time < start + seconds:
        yield int(time)
        time += random.expovariate(per_second)


def facet(random):
    return f"/shop/?filter_colour={random.randrange(900)}&filter_size={random.randrange(900)}"


class _Host(ModelledHost):
    """Its other work may change as the hours pass."""

    def __init__(self, model, balance, mode, load):
        super().__init__(model, balance, mode)
        self._load = load

    def background_seconds(self, start, end):
        if not self._load:
            return super().background_seconds(start, end)
        hours = ((time - START) / HOUR for time in range(int(start), int(end), MINUTE))
        return sum(map(self._load, hours)) / 100 * self.model.type.vcpus * MINUTE


class _Visitors(Visitors):
    def passes(self, request, address, challenged):
        if request.forwarded in (PASSES, FAILS):
            return challenged and request.forwarded == PASSES
        return super().passes(request, address, challenged)


class _Replay(Replay):
    """It fails on a rule that root would keep from nginx."""

    def __init__(self, settings, host, on_refusal):
        visitors = _Visitors(settings.pages.targets())
        super().__init__(settings, directory(), host, on_refusal, visitors)
        self._settings = settings

    def enforce(self, rule_set, decisions):
        assert screen(rule_set, self._settings, directory(), self.engine.now)[1] == []
        super().enforce(rule_set, decisions)


class Scene:
    """A site with ordinary visitors and search engines, to which a test adds more."""

    def __init__(self, seed, hours, visits=1200, assets=True):
        self.random = Random(seed)
        self.end = START + hours * HOUR
        self.entries = []
        self._assets = assets
        for day in range(int(START), int(self.end), DAY):
            for request in ordinary_day(self.random, day, visits):
                self.add("search" if "bot" in request.agent else "people", [request])

    def add(self, who, requests):
        self.entries += [
            (request.time, request, who)
            for request in requests
            if request.time < self.end and (self._assets or request.size != 40000)
        ]

    def stream(self, who, make, per_second, start=0, hours=None):
        """`make(random, time)` gives each request. `start` is in hours."""
        seconds = hours * HOUR if hours else self.end - START
        times = moments(self.random, START + start * HOUR, seconds, per_second)
        self.add(who, (make(self.random, time) for time in times))

    def crowd(self, per_second, start, hours, address=stranger, referer="https://news.example/"):
        random, article = self.random, post(self.random)
        for time in moments(random, START + start * HOUR, hours * HOUR, per_second):
            target = article + random.choice(("", f"?fbclid={random.getrandbits(60):x}"))
            agent = random.choice(BROWSERS)
            self.add("people", visit(random, time, address(random), agent, target, referer))

    def run(
        self,
        background=5,
        instance="t4g.micro",
        load=None,
        events=(),
        balance=None,
        unlimited=False,
        commands=None,
        **settings,
    ):
        """`load(hours)` gives the percent of the instance that other work takes at that time.

        `commands` has command lines by the hour at which they are given.
        """
        host = None
        if instance:
            model = HostModel(INSTANCE_TYPES[instance], 0.2, background)
            host = _Host(model, balance, "unlimited" if unlimited else "standard", load)
        met = Counter()
        first_met = {}

        def count(rule, entry):
            met[entry[2], rule.action] += 1
            first_met.setdefault(entry[2], entry[0])

        replay = _Replay(Settings.model_validate(settings), host, count)
        entries = sorted(self.entries, key=lambda entry: entry[0])

        def chunks():
            yield entries[:1]
            for event in events:
                replay.tell(event)
            given = 1
            for hour, line in (commands or {}).items():
                due = bisect(entries, START + hour * HOUR, key=lambda entry: entry[0])
                yield entries[given:due]
                replay.tell(command(line))
                given = due
            yield entries[given:]

        result = replay.run(chunks())
        if folder := os.environ.get("BOTGUARD_RECORD"):
            record(result, Path(folder))
        return Outcome(
            result, replay.engine, Counter(entry[2] for entry in entries), met, first_met
        )


def command(line):
    """The event for a line that an alert gives."""
    verb, target, *options = shlex.split(line.partition("botguard ")[2])
    rate = int(options[options.index("--rate") + 1]) if "--rate" in options else None
    return Command("1", verb, target, per_minute=rate, force="--force" in options)


def record(result, folder):
    """Write the running test's rules and alerts, to compare two revisions with `diff -r`."""
    lines = [f"{iso(alert.time)} {alert.severity} {alert.title}" for alert in result.alerts]
    for period in result.rules:
        terms = (period.rule[key] for key in ("kind", "source", "action", "per_minute"))
        until = iso(period.end) if period.end else "the end"
        lines.append(f"{iso(period.start)} {' '.join(map(str, terms))} until {until}")
    test = os.environ["PYTEST_CURRENT_TEST"].partition("::")[2].removesuffix(" (call)")
    folder.mkdir(exist_ok=True)
    name = re.sub(r"\W+", "-", test)
    (folder / name).write_text("".join(f"{line}\n" for line in sorted(lines)))


@dataclass
class Outcome:
    result: Replayed
    engine: object
    sent: Counter
    met: Counter
    first_met: dict

    def share(self, who, *actions):
        return sum(self.met[who, action] for action in actions) / self.sent[who]

    def stopped(self, who):
        return self.share(who, "throttle", "block", "challenge")

    def refused(self, who):
        return self.share(who, "throttle", "block")

    @property
    def sources(self):
        return {(period.rule["kind"], period.rule["source"]) for period in self.result.rules}

    @property
    def alerts(self):
        return self.result.alerts

    def alerts_saying(self, words):
        return [alert for alert in self.alerts if words in f"{alert.title}\n{alert.text}"]

    def obey(self, line):
        return self.engine.handle(command(line))[0]

    def assert_harmless(self):
        assert self.refused("people") == 0
        assert self.stopped("search") == 0
        assert self.share("people", "challenge") <= 0.02
