"""The engine: what happens on each event. `_decide` shows the order of its stages."""

import weakref
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from botguard.engine import tuning
from botguard.engine.commands import judge_command
from botguard.engine.identify.excess import Resource
from botguard.engine.identify.findings import Findings, Identifier
from botguard.engine.notify.health import GuardHealth
from botguard.engine.notify.incidents import RESOURCES, NginxLag, Notifier
from botguard.engine.notify.network_messages import Drops
from botguard.engine.notify.overload import tell_overload, tell_slowness
from botguard.engine.notify.pressure import PressureMessages
from botguard.engine.notify.purchase import tell_purchase
from botguard.engine.notify.rule_messages import RuleMessages
from botguard.engine.notify.text import unguarded_line
from botguard.engine.observe.accounts import Account
from botguard.engine.observe.observer import Observer
from botguard.engine.observe.spending import Spending
from botguard.engine.observe.totals import Prices, Tally
from botguard.engine.policy import admission, budget, configured, expiry, ladder, limits, sites
from botguard.engine.policy.exemptions import Exemptions
from botguard.engine.policy.purchase import Buyer
from botguard.engine.policy.view import NoRule, Proposal, View
from botguard.engine.resources.cpu.history import SLOT
from botguard.engine.resources.cpu.review import CpuReview
from botguard.engine.resources.overload import OverloadReview
from botguard.engine.resources.pressure import Pressure
from botguard.engine.rules.book import Change, Rulebook
from botguard.engine.rules.live import LeakFinder
from botguard.engine.rules.matchers import CompiledMatchers
from botguard.engine.rules.pacing import ReloadPacer
from botguard.engine.state.sections import EngineState
from botguard.engine.views.explain import Explainer
from botguard.engine.views.now import LastStep, now_status, step_after
from botguard.engine.views.status import engine_status
from botguard.model import events
from botguard.model.bots import Directory
from botguard.model.effects import Effect, Reply
from botguard.model.errors import BotguardError
from botguard.model.history import Batch, HostHour, InForce, PastRule, Told
from botguard.model.sources import Source
from botguard.model.status import EngineStatus, Level, rule_status
from botguard.model.text import HOUR, MINUTE, duration, printable
from botguard.settings.schema import Settings
from botguard.settings.treat import ConfiguredActions

_POLICIES = [each.propose for each in (expiry, configured, limits, admission, budget, ladder)]
_QUIET_SECONDS = 5  # without a line, after which an overload is looked at all the same
_ANSWER_SECONDS = 15  # that alerts wait for nginx to answer


class _Due(NamedTuple):
    """What an event gives cause to look at."""

    charged: Iterable[Account] = ()
    resources: tuple[Resource, ...] = ()
    overloads: Sequence[Pressure] = ()
    thorough: bool = False
    expiring: bool = False
    proposed: Sequence[Proposal] = ()


class Engine:
    def __init__(
        self, settings: Settings, directory: Directory, name: str, state: EngineState
    ) -> None:
        """`name` is what alerts call the host. On a ConfigError, `state` is left as it was."""
        self.state = state
        self._settings, self._directory, self._name = settings, directory, printable(name, 60)
        self._now = self._read_at = 0.0
        self._actions = ConfiguredActions(settings, directory)  # first: it may refuse the settings
        engine = weakref.proxy(self)  # a cycle would keep the old engine alive after a reload
        self._matchers = CompiledMatchers(settings, lambda: engine._exemptions())
        self._observer = Observer(settings, directory, state, self._matchers)
        self._spending = Spending(state)
        self._identifier = Identifier(settings, directory, state, self._matchers)
        self._cpu = CpuReview(settings.credits, state.cpu, state)
        self._buyer = Buyer(settings, state.purchase, state.cpu.balance)
        self._overloads = OverloadReview(state.overloads, state)
        self._book = Rulebook(state.manual, state.rules)
        self._pacer = ReloadPacer(state, state.nginx)
        self._leaks = LeakFinder(state.nginx)
        self._nginx_failed = False
        self._last_step: LastStep | None = None
        self._notifier = Notifier(settings.alerts, state.incidents)
        self._health = GuardHealth(self._notifier)
        self._drops = Drops(self._notifier)
        if kind := state.cpu.balance.type:
            state.network.identify(kind, settings.network.bucket_gb)

    def handle(self, event: events.Event) -> list[Effect]:
        effects: list[Effect] = []
        match event:
            case events.Tick():
                self._tick(event.now)
            case events.Lines():
                self._read(event)
                effects += self.state.verification.take_questions()
            case events.HostSample():
                self._sample(event)
            case events.Command():
                effects.append(self._obey(event))
            case events.Trouble() | events.Cleared():
                self._health.tell(event, self._now)
            case events.Applied():
                self._applied(event)
            case events.ModeAnswer():
                self._mode_answered(event)
            case events.ClockStepped():
                self._step_clock(event.seconds)
            case _:
                self._learn(event)
        if 0 < self.state.incidents.silenced_until <= self._now:
            self._catch_up()
        if self._pacer.is_due(self._now):
            effects += self._pacer.send(self._exemptions(), self._now)
        if self._notifier.is_due(self._now):
            kind = self.state.cpu.balance.type
            host = f"{self._name} ({kind.name})" if kind else self._name
            effects += self._notifier.flush(self._now, host, self._nginx_lag())
        return effects

    def _decide(self, due: _Due) -> None:
        """From counts to rules and words. Data moves down this function, and only down."""
        state, now = self.state, self._now
        pressed = "cpu" in due.resources and state.cpu.level != "calm"
        found = self._identifier.find(due.charged, pressed, now)
        pressures = [*(self._assess(resource, found) for resource in due.resources), *due.overloads]
        if not (found.crossed or pressures or due.thorough or due.expiring or due.proposed):
            return
        view = self._view(found, pressures, due.thorough)
        proposals = [*due.proposed, *chain.from_iterable(policy(view) for policy in _POLICIES)]
        proposals = list(sites.place(proposals, view))
        changes = self._book.reconcile(proposals, view) if proposals else []
        if proposals:  # the one feedback: the next lines are counted by these rules' sources
            self._observer.watch(self._book.watchlist, now)
        for pressure in (each for each in pressures if each.resource == "cpu"):
            self._buyer.note_need(pressure, view, any(each.what == "made" for each in changes))
        self._tell(changes, [p for p in proposals if isinstance(p, NoRule)], view)

    def _assess(self, resource: Resource, found: Findings) -> Pressure:
        if resource == "cpu":
            return self._cpu.assess(found, self._now)
        return self.state.network.assess(self.state, found, self._now)

    def _levels(self) -> dict[Resource, Level]:
        state = self.state
        overload: Level = "draining" if state.overloads.sites else "calm"
        return {
            "cpu": state.cpu.level,
            "bandwidth": state.network.outbound.level,
            "overload": overload,
        }

    def _exemptions(self) -> Exemptions:
        challenge, critical = self._settings.rules.challenge, "critical" in self._levels().values()
        return Exemptions(
            self.state, self._directory, self._actions, challenge, critical, self._now
        )

    def _view(
        self,
        found: Findings | None = None,
        pressures: Sequence[Pressure] = (),
        thorough: bool = False,
    ) -> View:
        return View(
            self._now,
            self._settings,
            self.state,
            found or self._identifier.find((), False, self._now),
            pressures,
            frozenset(resource for resource, level in self._levels().items() if level != "calm"),
            self._exemptions(),
            thorough,
            self._live_since,
        )

    def _live_since(self, source: Source) -> float | None:
        rule = self.state.watchlist.in_force.get(source)
        return self.state.nginx.since(rule) if rule else None

    def _tell(self, changes: list[Change], no_rules: list[NoRule], view: View) -> None:
        if changes or any(pressure.level != "calm" for pressure in view.pressures):
            self._spending.refresh(self._now)
        for pressure in view.pressures:
            if pressure.resource == "overload":
                tell_overload(self._notifier, view, pressure, self.state.overloads, no_rules)
            else:
                messages = PressureMessages(self._notifier, view, changes, no_rules)
                messages.tell(pressure, self.state.cpu, self.state.network)
        for change in changes:
            if change.rule.cause == "limit":
                RuleMessages(self._notifier, view).limit_changed(change)

    def _tick(self, now: float) -> None:
        state, before, self._now = self.state, self._now, now
        if not before:
            self._observer.watch(self._book.watchlist, now)
            self._decide(_Due(thorough=True))
            if self._actions.written:  # they may have made other rules' sources exempt
                self._decide(_Due(thorough=True))
        elif before // MINUTE != now // MINUTE:
            self._pacer.on_minute(now)
            self._review(before, now)
        if state.watchlist.next_expiry <= now + expiry.lead_seconds(self._settings.rules):
            self._decide(_Due(expiring=True))
        if state.overloads.sites and not 0 <= now - self._read_at < _QUIET_SECONDS:
            self._decide(_Due(overloads=self._assess_overloads(now)))

    def _review(self, before: float, now: float) -> None:
        state, hourly = self.state, before // HOUR != now // HOUR
        if state.nginx.rules:
            self._leaks.on_minute(state.sample.pages, self._matchers.in_force(), now)
        self._health.tell_leaks(self._leaks.leaks.values(), state.nginx.unguarded, now)
        lacks = self._exemptions().lacks_networks
        unknown = [rule for source, rule in state.watchlist.by_hand.items() if lacks(source)]
        self._health.tell_unknown_owners(unknown, bool(state.owners), now)
        tell_slowness(self._notifier, state, state.overloads, state.cpu.balance.starved, now)
        if self._observer.tally:
            slow = (site for site, each in state.backends.sites.items() if each.was_slow(now))
            state.latest.on_minute(slow, now)
        self._catch_up()
        if state.network.levels != ("calm", "calm"):
            self._decide(_Due(resources=("bandwidth",)))
        if before // SLOT == now // SLOT:
            if self._cpu.is_due(now):
                self._decide(_Due(resources=("cpu",)))
            return
        # First, as an alert about the CPU says what a proxy hides.
        for advice in self._observer.proxies.advice(state.sample.pages, now, hourly):
            self._health.tell(advice, now)
        self._decide(_Due(resources=("cpu",), thorough=True))
        affordable = self._cpu.was_affordable(now) and state.network.outbound.is_affordable
        state.usual.learn(state.sample, now, affordable, state.lines.total)
        if hourly:
            state.ledger.forget_idle(now)

    def _catch_up(self) -> None:
        """An alert that is late must be true when it goes."""
        if not set(RESOURCES).isdisjoint(self._notifier.overdue(self._now)):
            self._decide(_Due(resources=("cpu", "bandwidth")))
        self._notifier.catch_up(self._now)

    def _read(self, lines: events.Lines) -> None:
        requests, news = self.state.lines.read(lines, self._now)
        for item in news:
            self._health.tell(item, self._now)
        charged, overloads = self._observer.count(requests), list[Pressure]()
        if requests and requests[-1].time > self._now - tuning.CURRENT_SECONDS:
            self._read_at = self._now
            overloads = self._assess_overloads(min(self._now, requests[-1].time + 1))
        self._decide(_Due(charged, overloads=overloads))

    def _assess_overloads(self, now: float) -> list[Pressure]:
        state, known = self.state, set(self.state.overloads.sites)
        pressures = list(self._overloads.assess(now))
        if state.overloads.sites.keys() - known:  # there may be no other sample of the usual yet
            state.usual.note_visitors(state.sample, now - 10, state.lines.total)
        return pressures

    def _sample(self, sample: events.HostSample) -> None:
        network = self.state.network
        if interval := self._observer.sample(sample, self.state.cpu.balance.starved):
            self._cpu.on_sample(interval)
            self._buyer.count(self._now, interval.elapsed, interval.cpu_seconds)
            self._drops.observe(interval, self._now)
            before = network.levels
            network.on_sample(interval)
            if network.levels != before:
                self._decide(_Due(resources=("bandwidth",), thorough=True))

    def _mode_answered(self, answer: events.ModeAnswer) -> None:
        balance, settings, now = self.state.cpu.balance, self._settings.credits, self._now
        if news := self._buyer.answered(answer, now):
            tell_purchase(self._notifier, news, answer.error, self._buyer, balance, settings, now)
        if news in ("bought", "ended", "overruled"):
            self._decide(_Due(resources=("cpu",), thorough=True))

    def _applied(self, result: events.Applied) -> None:
        nginx, unguarded = self.state.nginx, self.state.nginx.unguarded
        self._pacer.applied(result, self._now)
        self._nginx_failed = bool(result.error) or not result.live
        if result.live and nginx.rules:
            self._last_step = step_after(self._last_step, self.state, self._now)
        if not nginx.rules or set(unguarded) - set(nginx.unguarded):
            self._leaks.forget()
        self._health.applied(result, self._now)

    def _nginx_lag(self) -> NginxLag:
        if self._settings.mode != "enforce":
            return NginxLag((), False, False, "")
        nginx, rules = self.state.nginx, self.state.watchlist.in_force.values()
        lacks = {rule.source for rule in rules if rule.automatic and nginx.since(rule) is None}
        waited = self._pacer.unanswered_for(self._now)
        expected = not self._nginx_failed and (waited or 0) < _ANSWER_SECONDS
        return NginxLag(lacks, expected, waited is not None, unguarded_line(nginx.unguarded))

    def _obey(self, command: events.Command) -> Reply:
        if command.verb == "silence":
            seconds = command.seconds or HOUR
            self._notifier.silence(self._now + seconds)
            return Reply(
                command.id, True, f"Alerts go only to the journal for {duration(seconds)}."
            )
        if command.verb == "unsilence":
            self._notifier.end_silence(self._now)
            return Reply(command.id, True, "Alerts are on.")
        self._pacer.skip_pacing()
        self.state.usual.note_visitors(self.state.sample, self._now, self.state.lines.total)
        try:
            proposals, text = judge_command(command, self._view())
        except BotguardError as refusal:
            return Reply(command.id, False, str(refusal))
        self._decide(_Due(proposed=proposals))
        self._decide(_Due(thorough=True))  # it may have made other rules' sources exempt
        return Reply(command.id, True, text)

    def _step_clock(self, seconds: float) -> None:
        self._now += seconds
        self.state.shift(seconds)
        self._book.publish()
        self._observer.watch(self._book.watchlist, self._now)
        self._pacer.skip_pacing()
        self._last_step = None
        self._health.clock_stepped(seconds, self._now)

    def _learn(self, event: events.Event) -> None:
        state = self.state
        match event:
            case events.CloudWatchPoints():
                if event.network:
                    state.network.on_cloudwatch(event.network)
                    self._decide(_Due(resources=("bandwidth",)))
                surprising = self._cpu.on_cloudwatch(event.credits, self._now)
                self._buyer.count(self._now)
                if surprising:
                    self._decide(_Due(resources=("cpu",), thorough=True))
            case events.Instance():
                state.cpu.balance.identify(event)
                self._buyer.follow_mode()
                state.network.identify(event.type, self._settings.network.bucket_gb)
            case events.Processes():
                state.meter.processes = tuple(
                    events.ProcessLoad(printable(name, 40), cores) for name, cores in event.busiest
                )
            case events.Verified():
                state.verification.answer(event.crawler, event.address, event.verdict, self._now)
            case events.PublishedRanges():
                state.verification.publish(event.crawlers)
                state.addresses.add_cdns(event.cdns)
                self._pacer.skip_pacing()
            case events.OwnerTable():
                state.owners = event.owners
                self._pacer.skip_pacing()
            case events.EarlierTraffic():
                state.add_earlier_traffic(event.record)
            case events.OwnAddresses():
                state.addresses.add_own(event.addresses)

    def save(self, everything: bool = False) -> dict[str, str | None]:
        """Rows changed since the last call, for `EngineState.load`; None deletes one.

        Bulky caches are given only now and then, unless `everything` asks for them.
        """
        return self.state.take_changes(self._now, everything)

    def status(self) -> EngineStatus:
        self._spending.refresh(self._now)
        status = engine_status(self.state, self._settings, self._name, self._now)
        status["now"] = now_status(self.state, self._last_step, self._now)
        return status

    def keep_totals(self, after: float) -> None:
        """For a history, of the lines logged after that time."""
        self._observer.tally = Tally(self.state, after)

    def take_totals(self) -> Batch:
        """What was counted since the last call."""
        if not (tally := self._observer.tally):
            return Batch()
        credit = self.state.cpu.balance.dollars(1) or 0
        per_byte = self._settings.network.egress_price_per_gb / 1e9
        return tally.take(Prices(per_byte, credit), self._now)

    def last_hour(self) -> HostHour | None:
        kind, hour = self.state.cpu.balance.type, int(self._now // HOUR) - 1
        if kind and kind.earned_per_hour and (loads := self.state.cpu.history.means(hour)):
            return HostHour(hour, kind.name, kind.vcpus, kind.earned_per_hour, *loads)
        return None

    def mode_request(self, parting: bool = False) -> events.ModeRequest | None:
        """What to ask of EC2, once the state has been saved. A ModeAnswer must follow."""
        return self._buyer.request(self._now, parting)

    def rules_in_force(self) -> list[InForce]:
        nginx = self.state.nginx
        return [
            InForce(rule.source.label(60), rule_status(rule, nginx.since(rule) is not None))
            for rule in self.state.watchlist.in_force.values()
        ]

    def open_incidents(self) -> list[Told]:
        return [
            Told(key, each.opened, each.severity, each.title, each.text)
            for key, each in self.state.incidents.open.items()
            if each.is_listed
        ]

    def explainer(self, ended: Sequence[PastRule] = ()) -> Explainer:
        return Explainer(self._view(), self.state.nginx, ended)

    def wants_earlier_traffic(self) -> float | None:
        """Once it can tell: the pages a minute that the host can afford, to judge old logs by."""
        return None if self.state.usual.read_old_logs else self._cpu.affordable_pages(self._now)

    @property
    def now(self) -> float:
        return self._now
