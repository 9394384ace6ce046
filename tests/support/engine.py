"""The engine alone, on a made-up clock and a made-up host."""

import itertools

from botguard.engine.engine import Engine
from botguard.engine.state.sections import EngineState
from botguard.model.effects import Alert, Enforce, Reply
from botguard.model.events import (
    SAMPLE_SECONDS,
    Applied,
    CloudWatchPoints,
    Command,
    CreditPoint,
    HostSample,
    Instance,
    Lines,
    Tick,
)
from botguard.model.instances import INSTANCE_TYPES
from botguard.model.rules import RuleSet
from botguard.settings.schema import Settings
from tests.support.traffic import START, crawler_agent, directory, page

CLAUDEBOT = crawler_agent("ClaudeBot")


class Guard:
    def __init__(self, instance=None, credit_mode="standard", **settings):
        self.settings = Settings.model_validate({"mode": "enforce"} | settings)
        self.now = START
        self.effects = []
        self.nginx = Applied()  # its answer to each rule set; None for no answer
        self.records = {}
        self.totals = {"cpu_seconds": 0, "bytes_in": 0, "bytes_out": 0, "steal_seconds": 0}
        self.steal = self.runnable = 0  # in vCPUs, and in tasks
        self.allowances = {}
        self._instance = instance and Instance(INSTANCE_TYPES[instance], credit_mode)
        self._numbers = itertools.count()
        self._start()

    def _start(self):
        custom = self.settings.crawlers.custom
        self.engine = Engine(
            self.settings, directory(custom), "blog", EngineState.load(self.records)
        )
        self.tell(Tick(self.now))
        if self._instance:
            self.tell(self._instance)
            self._sample()

    def restart(self, everything=False):
        for key, text in self.engine.save(everything).items():
            self.records[key] = text
        self.records = {key: text for key, text in self.records.items() if text is not None}
        self._start()

    def tell(self, event):
        effects = self.engine.handle(event)
        self.effects += effects
        if self.nginx and any(isinstance(effect, Enforce) for effect in effects):
            effects = effects + self.tell(self.nginx)
        return effects

    def _sample(self):
        gauges = {"allowances": dict(self.allowances), "runnable": self.runnable}
        self.tell(HostSample(self.now, vcpus=2, **gauges, **self.totals))

    def wait(self, seconds, cores=0.0, mbps_out=0.0, mbps_in=0.0, each=None, **exceeded):
        """Let time pass. `each()` runs at every sample; `exceeded` is each counter's rise then."""
        for _ in range(round(seconds / SAMPLE_SECONDS)):
            self.now += SAMPLE_SECONDS
            self.tell(Tick(self.now))
            if each:
                each()
            self.totals["cpu_seconds"] += cores * SAMPLE_SECONDS
            self.totals["steal_seconds"] += self.steal * SAMPLE_SECONDS
            self.totals["bytes_out"] += int(mbps_out * 125_000 * SAMPLE_SECONDS)
            self.totals["bytes_in"] += int(mbps_in * 125_000 * SAMPLE_SECONDS)
            for name, rise in exceeded.items():
                counter = f"{name}_allowance_exceeded"
                self.allowances[counter] = self.allowances.get(counter, 0) + rise
            if self._instance:
                self._sample()

    def skip(self, seconds):
        self.now += seconds
        self.tell(Tick(self.now))

    def ask(self, count, agent=CLAUDEBOT, address=None, ago=0, **fields):
        """So many pages at once: from one address, or else spread over 200."""
        requests = [
            page(
                self.now - ago,
                address or f"198.19.{number % 200}.7",
                agent,
                **{"target": f"/post/{number}"} | fields,
            )
            for number in itertools.islice(self._numbers, count)
        ]
        return self.tell(Lines("access.log", requests))

    def balances(self, *balances, **fields):
        """CloudWatch's points, five minutes apart, the last of them now."""
        times = (self.now - 300 * age for age in reversed(range(len(balances))))
        points = [CreditPoint(*point, **fields) for point in zip(times, balances, strict=True)]
        self.tell(CloudWatchPoints(points))

    def give(self, verb, target="", **fields):
        effects = self.tell(Command("1", verb, target, **fields))
        return next(effect for effect in effects if isinstance(effect, Reply))

    def of_kind(self, kind):
        return [effect for effect in self.effects if isinstance(effect, kind)]

    @property
    def pressure(self):
        return self.engine.status()["pressure"]

    @property
    def rule_set(self):
        return ([RuleSet()] + [effect.rules for effect in self.of_kind(Enforce)])[-1]

    @property
    def rules(self):
        return {rule.source.key: rule for rule in self.rule_set.rules}

    def decision(self, rule):
        return self.of_kind(Enforce)[-1].decisions[rule.subject]

    @property
    def alerts(self):
        """Those that reach the channels."""
        return [alert for alert in self.of_kind(Alert) if not alert.journal_only]

    @property
    def titles(self):
        return [alert.title.partition(": ")[2] for alert in self.alerts]

    @property
    def journal(self):
        """The title of every alert, whether or not it reaches the channels."""
        return [alert.title.partition(": ")[2] for alert in self.of_kind(Alert)]
