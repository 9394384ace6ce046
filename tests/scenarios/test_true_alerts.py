"""Each figure and name in each alert of an incident, against what was happening as it was sent."""

import re
import shlex
from bisect import bisect
from datetime import UTC, datetime

import pytest

from botguard.model.patterns import path_matcher
from botguard.model.text import HOUR, MINUTE, duration
from botguard.replay.incident import post
from tests.support.floods import Flood
from tests.support.people import site
from tests.support.shop import BEGINS, run, shop
from tests.support.traffic import START, SWITCH, crawler_agent, facet, page

CHECKS = {}
LOCK_SCREEN_LINES, LOCK_SCREEN_CHARACTERS = 6, 450


def number(text):
    return float(text.replace(",", ""))


def near(stated, *truths, rel=0.25, margin=0):
    return any(number(stated) == pytest.approx(true, rel=rel, abs=margin) for true in truths)


def states(sentence):
    """N stands for a number."""

    def register(check):
        CHECKS[re.sub(r"\bN\b", lambda _: r"[\d,.]+", sentence)] = check
        return check

    return register


class Moment:
    """The truth as an alert is sent."""

    def __init__(self, scene, outcome, alert):
        self.outcome, self.now, self.who = outcome, alert.time, None
        self.pages = sorted(
            (time, request, who)
            for time, request, who in scene.entries
            if time <= alert.time and request.size != 40000
        )
        self.rules = [
            p for p in outcome.result.rules if p.start <= self.now < (p.end or scene.end + 1)
        ]

    def asked(self, name, minutes):
        pattern = re.match(r"Traffic to (\S+)", name)
        return [
            request
            for time, request, who in self.pages
            if time > self.now - minutes * MINUTE
            and (
                path_matcher(pattern[1])(request.target)
                if pattern
                else name in (who, request.address)
            )
        ]

    def balance(self, ago=0):
        # The curve has a point for each five minutes, so a first rule would bend it too early.
        result = self.outcome.result
        is_first = not result.rules or result.rules[0].start > self.now - MINUTE
        points = (result.unguarded if is_first else result.guarded).points
        after = min(max(bisect(points, (self.now - ago,)), 1), len(points) - 1)
        (t0, b0), (t1, b1) = points[after - 1 : after + 1]
        return b0 + (b1 - b0) * (self.now - ago - t0) / (t1 - t0)

    def changes(self):
        return [(self.balance() - self.balance(m * MINUTE)) * 60 / m for m in (5, 30, 60)]

    @states(
        r"(.+?): (N) pages/h(?: from (N) address\w*)?(?:, (N)% refused)?"
        r"(?:, about (N)% of CPU used)?(?:, since (\d\d:\d\d) UTC)?\."
    )
    def source(self, name, rate, addresses, refused, share, since):
        self.who = name
        assert self.asked(name, 3), "it has left"
        first = self.asked(name, 1000)[0].time
        lasted = max((self.now - first) / MINUTE, 1 / 60)
        assert near(rate, *(len(self.asked(name, m)) * 60 / min(m, lasted) for m in (1, 5, 30)))
        if addresses:
            spans = (5, 30, 1000)
            assert near(addresses, *(len({r.address for r in self.asked(name, m)}) for m in spans))
        if refused:
            assert self.rules
        if share and not refused:
            spent = [12 - change for change in self.changes()]  # credits an hour
            assert near(share, *(100 * number(rate) * 0.2 / 60 / each for each in spent), margin=10)
        if since:
            said = datetime.strptime(f"2024-01-25 {since}", "%Y-%m-%d %H:%M").replace(tzinfo=UTC)
            assert abs(said.timestamp() - first) <= 2 * MINUTE

    @states(r"(.+?): (N) requests/h\.")
    def let_be(self, name, rate):
        assert near(rate, *(len(self.asked(name, m)) * 60 / m for m in (2, 5, 30)))

    @states(r"(Traffic to \S+).*: (N)% of the excess, N% of usual traffic\.")
    def signature(self, name, share):
        flood = [r for time, r, who in self.pages if who == "flood" and time > self.now - MINUTE]
        assert near(share, 100 * len(set(flood) & set(self.asked(name, 1))) / len(flood), margin=10)

    @states(r"Mostly (\S+) \((N)%\)\.")
    def mostly(self, pattern, share):
        asked = self.asked(self.who, 30)
        matching = sum(bool(path_matcher(pattern)(request.target)) for request in asked)
        assert near(share, 100 * matching / len(asked), margin=10)

    @states(r"Why: (N) pages in an hour, over the limit of (N)\.")
    def limit(self, count, limit):
        assert number(limit) == 1000 < number(count) <= len(self.asked(self.who, 60))

    @states(r"Balance (N) of 288(?: \(estimated\))?(?:, (falling|rising) (N)/h)?\.")
    def credits(self, balance, way, change):
        # A replay samples a quiet host only every five minutes.
        assert near(balance, self.balance(), self.balance(5 * MINUTE), rel=0, margin=1.5)
        if way:
            sign = {"falling": -1, "rising": 1}[way]
            assert near(change, *(sign * each for each in self.changes()), margin=2)

    @states(r"CPU credits run out in about (N) (min|h)")
    def runs_out(self, amount, unit):
        hours = [self.balance() / -change for change in self.changes() if change < 0]
        assert near(amount, *(each * {"min": 60, "h": 1}[unit] for each in hours), margin=0.6)

    @states(r"CPU credits are down to (N)%")
    def down_to(self, percent):
        assert near(percent, self.balance() / 2.88, rel=0, margin=1.5)

    @states(r"The host is held to (N)% of its CPU\.")
    def held(self, percent):
        assert (number(percent), round(self.balance())) == (10, 0)

    @states(r"Unlimited mode would end the wait, for at most \$(N) a day: (.+)")
    def way_out(self, price, command):
        # Two vCPUs flat out, less the 10% that is earned, at 4 cents a vCPU-hour.
        assert number(price) == round(2 * 0.9 * 24 * 0.04, 2)
        assert command == f"{SWITCH}unlimited"
        assert any(period.rule["action"] == "queue" for period in self.rules)

    @states(r".* once the host is down to (N)% of its credits\.")
    def floor(self, percent):
        assert number(percent) == 13 < self.balance() / 2.88

    @states(
        r"(Throttled|Challenged|Queued|Blocked)(?: (?:to|at) (?:a shared )?(N) [\w ]+/min)?"
        r" for (.+?)\. Undo: sudo botguard (.+)"
    )
    def action(self, done, rate, term, command):
        verb, handle = shlex.split(command)
        (period,) = [p for p in self.rules if p.rule["handle"] == handle]
        assert (verb, period.rule["action"][:5]) == ("release", done.lower()[:5])
        assert period.rule["per_minute"] == (rate and number(rate))
        left = datetime.fromisoformat(period.rule["expires"]).timestamp() - self.now
        assert term in ("now", duration(left))

    @states(r"(.+) (throttled|challenged|queued|blocked)")
    def ruled(self, name, done):
        labels = {p.label.replace("Swarm on", "Traffic to"): p.rule["action"] for p in self.rules}
        assert labels[name][:5] == done[:5]

    @states(r"(N) other rules?: see sudo botguard status")
    def other_rules(self, count):
        assert number(count) <= len(self.rules)

    @states(r"It was asked for at least (N) pages/s, up from (N), and can serve about (N)\.")
    def overload(self, asked, usual, capacity):
        lately = sum(time > self.now - 5 for time, *_ in self.pages) / 5
        before = sum(time < START + BEGINS * HOUR for time, *_ in self.pages) / (BEGINS * HOUR)
        assert number(capacity) < number(asked) <= 1.25 * lately
        assert near(usual, before)
        assert near(capacity, 20)

    @states(r"Pages take (N) s\.")
    def slow(self, seconds):
        served = self.outcome.guarded.times["flood"] + self.outcome.guarded.times["people"]
        ended = [took for time, _, took in served if self.now - 10 <= time + took <= self.now]
        assert min(ended) <= number(seconds) <= max(ended)

    @states(r"It lasted (N) (s|min|h)\.")
    def lasted(self, amount, unit):
        began = min(a.time for a in self.outcome.alerts if a.incident in ("cpu", "overload:"))
        flood_ended = max(
            time for time, _, who in self.pages if who not in ("people", "search", "probes")
        )
        scale = {"s": 1, "min": MINUTE, "h": HOUR}[unit]
        assert near(amount, (self.now - began) / scale, (flood_ended - began) / scale, margin=0.6)

    @states(r"Its rules are being lifted\.")
    def lifted(self):
        assert all(period.end <= self.now + MINUTE for period in self.rules)


def assert_true(scene, outcome):
    for alert in outcome.alerts:
        moment, lines = Moment(scene, outcome, alert), alert.text.splitlines()
        assert len(lines) <= LOCK_SCREEN_LINES
        assert len(alert.text) <= LOCK_SCREEN_CHARACTERS
        assert alert.text.count("Undo:") <= 1
        for line in (alert.title.partition(": ")[2], *lines):
            for sentence in re.split(r"(?<=\.) (?=[A-Z])(?!Undo)", line):
                found = [
                    (c, m) for regex, c in CHECKS.items() if (m := re.fullmatch(regex, sentence))
                ]
                assert found or not re.search(r"\d|sudo", sentence), f"unchecked: {sentence}"
                for check, match in found[:1]:
                    check(moment, *match.groups())


def crawl(scene, name, per_second, start, hours=None, target=post):
    def make(random, time):
        return page(time, f"198.19.0.{random.randrange(200)}", crawler_agent(name), target(random))

    scene.stream(name, make, per_second, start, hours)


@pytest.mark.parametrize("seed", [1, 2])
def test_one_crawler_leaves_and_another_comes(seed):
    scene = site(seed, hours=7, visits=600)
    crawl(scene, "ChatGPT-User", 2, 1, hours=1, target=facet)
    crawl(scene, "ClaudeBot", 1.5, 2.2, hours=1.5)
    outcome = scene.run(balance=90, load=lambda hour: 5 if hour < 2.2 or hour > 4 else 9)

    assert_true(scene, outcome)
    assert outcome.alerts_saying("ChatGPT-User")
    assert outcome.alerts_saying("ClaudeBot")
    rates = [p for p in outcome.result.rules if p.label == "ChatGPT-User"]
    assert max(period.start for period in rates) < START + 2.1 * HOUR


@pytest.mark.parametrize("manner", ["plain", "passes"])
def test_a_flood_of_browsers_drains_the_credits(manner):
    scene = site(1, hours=5, visits=600)
    Flood(manner=manner).add_to(scene, 1.2, hours=2, per_second=2)
    outcome = scene.run(balance=45)

    assert_true(scene, outcome)
    assert outcome.alerts_saying("Queued" if manner == "passes" else "Challenged")


def test_other_work_takes_the_credits_beside_a_crawler_and_a_silence_ends():
    scene = site(3, hours=5, visits=600)
    crawl(scene, "ChatGPT-User", 2, 1, hours=0.7)
    commands = {1.5: "botguard silence ''"}
    outcome = scene.run(
        balance=50, load=lambda hour: 40 if 1.6 < hour < 3.2 else 5, commands=commands
    )

    assert_true(scene, outcome)
    (page_,) = (a for a in outcome.alerts if a.severity == "critical" and a.time < START + 3 * HOUR)
    assert "ChatGPT-User" not in page_.text


def test_an_overload():
    scene = shop(1, minutes=12)
    flood = Flood()
    scene.stream("flood", lambda r, t: next(flood.requests(r, t)), 50, BEGINS, 2 / 60)
    outcome = run(scene)

    assert_true(scene, outcome)
    assert len(outcome.alerts) == 2
