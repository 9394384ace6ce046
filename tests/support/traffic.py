"""Invented traffic, each request labelled with who sent it, and a way to run it past the guard."""

import os
import re
import shlex
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from random import Random

from botguard.crawlers.directory import CrawlerDirectory
from botguard.model.events import Command, ModeAnswer
from botguard.model.instances import INSTANCE_TYPES
from botguard.model.replay import HostModel, Replayed
from botguard.model.requests import OWN_LOG, Request
from botguard.model.text import DAY, HOUR, MINUTE, iso
from botguard.nginx.check import screen
from botguard.replay.backend import Cost, Prices
from botguard.replay.host import ModelledHost
from botguard.replay.incident import BROWSERS, FIRST_DAY, ordinary_day, post, visit
from botguard.replay.run import Replay
from botguard.replay.visitors import PATIENCE, Visitors
from botguard.settings.schema import Settings

START = FIRST_DAY
SEEDS = (1, 2, 3)
CHROME = BROWSERS[0]
OLD_CHROME = CHROME.replace("120.0.0.0", "87.0.4280.88")
# In a field that scenes leave unused, these say what a log cannot: who passes a challenge.
PASSES, FAILS = "passes", "fails"
SWITCH = "aws ec2 modify-instance-credit-specification CpuCredits="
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
        self._instance = replace(self._instance, switch=SWITCH)

    def background_seconds(self, start, end):
        if not self._load:
            return super().background_seconds(start, end)
        hours = [(time - START) / HOUR for time in range(int(start), int(end), MINUTE)]
        percent = sum(map(self._load, hours)) / len(hours)
        return percent / 100 * self.model.type.vcpus * (end - start)


class _Prices(Prices):
    def __init__(self, cost):
        super().__init__(0.2)
        self._cost = cost

    def of(self, request):
        given = self._cost(request) if self._cost else None
        return Cost(*given) if given else super().of(request)


class _Visitors(Visitors):
    def __init__(self, settings, cost, passes, patience):
        super().__init__(settings.pages.targets(), _Prices(cost))
        self._passing, self._patience = {"people": True} | passes, patience

    def judge(self, visit):
        super().judge(visit)
        _, request, visit.label = visit.first
        told = {PASSES: True, FAILS: False}.get(request.forwarded, visit.passes)
        visit.passes = self._passing.get(visit.label, told)
        visit.patience = self._patience.get(visit.label, PATIENCE)


class _Replay(Replay):
    """It fails on a rule that root would keep from nginx."""

    def __init__(self, settings, host, on_rule):
        super().__init__(settings, directory(), host, on_rule)
        self._settings = settings
        self.switches = []  # the time and the mode of each

    def _sample(self):
        super()._sample()
        while self._host and (request := self.engine.mode_request()):
            if request.mode:
                self._host.guarded.mode = request.mode
                self.switches.append((self.engine.now, request.mode))
            self.tell(ModeAnswer(request, "i-1", self._host.guarded.mode))

    def enforce(self, rule_set, decisions):
        assert screen(rule_set, self._settings, directory(), self.engine.now)[1] == []
        super().enforce(rule_set, decisions)


def _as_logged(entries, timed, own_log):
    """In order. Those of one second are spread over it, as they would really have come."""
    for second, group in groupby(sorted(entries, key=lambda e: e[0]), key=lambda e: e[0]):
        together = list(group)
        for number, (_, request, who) in enumerate(together):
            time = second + (number / len(together) if second % 1 == 0 else 0)
            seconds = 0.0 if timed and request.seconds is None else request.seconds
            marks = request.marks | (OWN_LOG if own_log else 0)
            yield time, Request(time, *request[1:-2], seconds, marks), who


def _page_times(site):
    """By label: when each served page was asked for, whether it came first, and its seconds."""
    times = defaultdict(list)
    site.on_page = lambda visit, entry, seconds: times[entry[2]].append(
        (entry[0], entry is visit.first, seconds)
    )
    return times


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
        workers=4,
        backlog=511,
        cost=None,
        passes=None,
        patience=None,
        timed=True,
        own_log=True,
        **settings,
    ):
        """`load(hours)` gives the percent of the instance that other work takes at that time.

        `commands` has command lines by the hour at which they are given.
        `cost(request)` gives a page's CPU seconds and its seconds on an idle host, or None for 0.2.
        `passes` and `patience` say by label who gets through a gate, and how many seconds they
        wait. "people" pass, and so do browsers that load assets.
        `timed` and `own_log` say whether the log has upstream times, and marks passes.
        """
        host = None
        if instance:
            model = HostModel(INSTANCE_TYPES[instance], 0.2, background, (), (), workers, backlog)
            host = _Host(model, balance, "unlimited" if unlimited else "standard", load)
        met = Counter()
        first_met = {}

        def count(how, entry):
            met[entry[2], how] += 1
            first_met.setdefault(entry[2], entry[0])

        settings = Settings.model_validate(settings)
        replay = _Replay(settings, host, count)
        replay.visitors = _Visitors(settings, cost, passes or {}, patience or {})
        entries = list(_as_logged(self.entries, timed and host, own_log))
        for event in events:
            replay.at(0, partial(replay.tell, event))
        for hour, line in (commands or {}).items():
            replay.at(START + hour * HOUR, partial(replay.tell, command(line)))
        sides = [
            Side(site, replay.visitors.visits, _page_times(site))
            for site in (replay.guarded, replay.unguarded)
        ]
        result = replay.run([entries])
        if folder := os.environ.get("BOTGUARD_RECORD"):
            record(result, Path(folder))
        sent = Counter(entry[2] for entry in entries)
        return Outcome(result, replay.engine, sent, met, first_met, *sides, replay.switches)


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
class Side:
    """How the visitors fared, with the guard or without."""

    site: object
    totals: Counter
    times: dict

    def visits(self, who):
        """How many were served, delayed and refused. The first two are `finished`."""
        return self.site.visits(who, self.totals[who])

    def page_times(self, who, since=0, first=None):
        """Of pages served, from so many hours in, sorted. A wait for a turn is included.

        `first` takes only each visit's first page, or only its later ones.
        """
        return sorted(
            seconds
            for time, is_first, seconds in self.times[who]
            if time >= START + since * HOUR and first in (None, is_first)
        )


@dataclass
class Outcome:
    """`met` counts requests by label and by `Met`: turned away, "passed" or "waited"."""

    result: Replayed
    engine: object
    sent: Counter
    met: Counter
    first_met: dict
    guarded: Side
    unguarded: Side
    switches: list

    def share(self, who, *actions):
        return sum(self.met[who, action] for action in actions) / self.sent[who]

    def stopped(self, who):
        return self.share(who, "throttle", "block", "pace", "challenge", "queue")

    def refused(self, who):
        return self.share(who, "throttle", "block", "pace")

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
        assert self.share("people", "challenge", "passed", "waited", "queue") <= 0.02
