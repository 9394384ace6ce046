"""Charging each request to its source. This is the one loop that runs for every line."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from statistics import median

from botguard.engine.matching import Matcher, Matchers
from botguard.engine.observe.accounts import (
    FAILED,
    FREE,
    LENIENT,
    LOGINS,
    TARGET_SLOTS,
    VERIFIED,
    Account,
    Cell,
)
from botguard.engine.observe.attribution import Attributor
from botguard.engine.observe.claims import (
    PAGES_PER_ASSET,
    has_many_owners,
    is_for_a_page,
    is_signed_in,
    is_write,
    may_be_a_persons,
)
from botguard.engine.observe.clients import Client
from botguard.engine.observe.counts import Counts, Term
from botguard.engine.observe.ledger import counted_as
from botguard.engine.observe.meter import Interval
from botguard.engine.observe.page_cost import Step
from botguard.engine.observe.proxies import ProxyTally
from botguard.engine.observe.sample import Row, cut_short
from botguard.engine.observe.totals import Tally
from botguard.engine.observe.watchlist import Watchlist
from botguard.engine.tuning import LENIENCE
from botguard.model.addresses import real_address
from botguard.model.bots import Bot, Directory
from botguard.model.events import HostSample
from botguard.model.patterns import is_program
from botguard.model.requests import OWN_LOG, REFUSALS, RULED, Request
from botguard.model.rules import TURN_URL, Decision, Rule
from botguard.model.sources import Source, fingerprint
from botguard.model.targets import ASSET, EXEMPT, PAGE, costs_cpu
from botguard.settings.schema import Settings

_LATE = 30  # seconds: a line from this long before the last sample is part of a backlog
_FLAT_OUT = 0.95  # of all the CPUs: past this, more pages show no more CPU time
_LONGEST_PAGE = 20.0  # seconds: longer is a slow reader or a long poll, not CPU
_UNAVAILABLE = 503
_AMBIGUOUS = REFUSALS | {_UNAVAILABLE}
_TIMED_PAGES = 20
_LARGE = 100_000  # bytes: smaller assets do not make a client heavy


class Observer:
    def __init__(
        self, settings: Settings, directory: Directory, counts: Counts, matchers: Matchers
    ) -> None:
        self._matchers = matchers
        self.targets = matchers.targets
        self.proxies = ProxyTally(counts.addresses)
        self.served_pages = 0
        self.tally: Tally | None = None  # only where a history is kept
        self._enforcing = settings.mode == "enforce"
        self._counts = counts
        self._attributor = Attributor(counts.ledger, counts.verification, settings.limits)
        self._classify = directory.classify
        self._is_login = re.compile("|".join(settings.pages.logins) or "(?!)", re.IGNORECASE).search
        self._floods: frozenset[Source] = frozenset()
        self._served_seconds = 0.0
        self._exempt_pages = 0  # served since the last sample, that no rule could meet
        self._sampled = Step(0, 0, 0)  # the totals at the last sample
        self._sampled_at = 0.0
        self._backlog = self._starved = False
        self._latest_times: deque[float] = deque(maxlen=9)
        counts.addresses.configure(settings.clients)
        counts.ledger.reclassify(directory)
        if not counts.page_cost.learned:
            counts.page_cost.per_page = settings.pages.cpu_seconds

    def watch(self, watchlist: Watchlist, now: float) -> None:
        """Count these sources from now on."""
        counts, ledger = self._counts, self._counts.ledger
        counts.watchlist = watchlist
        counts.addresses.allow(
            network
            for source, rule in watchlist.by_hand.items()
            if rule.action == "allow" and source == source.whole
            for network in ([source.key] if source.matched_by == "address" else rule.networks)
        )
        self._floods = frozenset(rule.source for rule in watchlist if _is_flood(rule))
        ruled = self._floods | {rule.source for rule in watchlist.automatic}
        ledger.pinned = frozenset(map(counted_as, ruled))
        for source in sorted(ledger.pinned - ledger.accounts.keys()):
            ledger.open(source, None, now)
        self._follow_limits(watchlist["limit"], now)

    def _follow_limits(self, rules: Mapping[Source, Decision], now: float) -> None:
        ledger, terms = self._counts.ledger, self._counts.terms.by_source
        for source in terms.keys() - rules.keys():
            del terms[source]
            if account := ledger.of(source):
                account.reset_baseline()
                ledger.changed.add(account)
        for source, rule in rules.items():
            term, account = terms.get(source), ledger.of(source)
            if term is None or term.until not in (0, rule.expires):
                term = Term(now, account.total_pages if account else 0)
            terms[source] = term._replace(until=rule.expires or 0)

    def sample(self, sample: HostSample, starved: bool) -> Interval | None:
        """What the host did since its last sample. `starved`: it is held to its baseline."""
        before, self._starved = self._sampled, starved
        pages, seconds = self.served_pages - before.pages, self._served_seconds - before.seconds
        judged, self._exempt_pages = 1 - self._exempt_pages / (pages or 1), 0
        interval = self._counts.meter.read(sample, judged * pages, judged * seconds)
        self._sampled = Step(0, self.served_pages, self._served_seconds)
        backlog, self._backlog, self._sampled_at = self._backlog, False, sample.time
        if (
            interval is None
            or backlog
            or starved
            or interval.cpu_seconds > _FLAT_OUT * sample.vcpus * interval.elapsed
        ):
            self._counts.page_cost.observe(None)
        else:
            step = Step(interval.cpu_seconds, pages, seconds)
            self._counts.page_cost.observe(step, interval.elapsed)
        return interval

    def count(self, requests: Sequence[Request]) -> Iterable[Account]:
        """Returns the accounts that were charged, each crawler before its addresses.

        A fault on one line is raised only after all the others have been counted.
        """
        self._counts.clients.reclassify()
        self.proxies.all_lines += len(requests)
        if self.tally:
            self._counts.latest.count("all", map(itemgetter(0), requests))
        self._backlog |= bool(requests) and requests[0].time < self._sampled_at - _LATE
        if not _AMBIGUOUS.isdisjoint(map(itemgetter(4), requests)):
            requests = [self._by_whom(r) if r.status in _AMBIGUOUS else r for r in requests]
        charged: dict[Account, None] = {}
        waiting, fault = iter(requests), None
        while True:
            try:
                self._count(waiting, charged)
                break
            except Exception as error:
                fault = fault or error
        self._counts.ledger.changed.update(charged, [self._counts.ledger.unattributed])
        cost = self._counts.page_cost
        if not cost.usual_seconds and self._served_seconds and self.served_pages >= _TIMED_PAGES:
            cost.usual_seconds = self._served_seconds / self.served_pages  # until it is fitted
        if fault:
            raise fault
        return charged

    def _by_whom(self, request: Request) -> Request:
        """From here on, a status in REFUSALS means a refusal, and any other 4xx the site's own."""
        status = request.status
        if request.marks & OWN_LOG:
            ours = bool(request.marks & RULED)
        elif status == _UNAVAILABLE:  # a throttle's answer, beside the operator's own limit_req
            rule = (
                self._matchers.in_force().match(request)
                if self._counts.watchlist.in_force
                else None
            )
            ours = rule is not None and rule.action == "throttle"
        else:
            return request
        if ours == (status in REFUSALS):
            return request
        return request._replace(status=429 if ours else 400)

    # One long function on purpose: each call made for every line costs a few percent.
    def _count(self, requests: Iterator[Request], charged: dict[Account, None]) -> None:  # noqa: C901
        counts, attributor = self._counts, self._attributor
        known, kinds, classify = counts.clients.known, self.targets.cache, self._classify
        proxies, usual_seconds = counts.addresses.trusted or None, counts.page_cost.usual_seconds
        pool, pages, sent = counts.ledger.unattributed, counts.sample.pages, counts.sample.bytes
        matcher = self._matchers.in_force() if self._floods else None
        sites, changed = counts.ledger.sites, counts.ledger.changed
        tally, backends, last_time, minute = self.tally, counts.backends, 0.0, 0
        starved = self._starved

        for request in requests:
            time, address, _, target, status, size, _, agent, _, site, hops, took, marks = request
            if time != last_time:
                last_time, minute = time, int(time // 60)
            if hops and proxies:
                address = real_address(address, hops, proxies)
            client = known.get(address) or counts.clients.find(address)
            bot = classify(agent)
            kind = kinds.get(target) or self.targets.kind(target)
            page, refused, seconds = kind == PAGE, status in REFUSALS, 0.0
            if page:
                client.total += 1
            elif kind == ASSET and client.assets < 3 + client.total / PAGES_PER_ASSET:
                client.assets += is_for_a_page(request)
            tried = False  # it cost nothing, but may be a guess at a password or a path
            if marks and not refused:
                page = costs_cpu(kind, marks)
                tried = not page and kind == PAGE and (status >= 400 or request.method == "POST")
            if page and not refused:
                backend = backends.of(site, time)
                backend.note(time, status, took)
                if took is None or backend.overloaded:  # its time is mostly other pages' work
                    seconds = usual_seconds
                else:
                    seconds = min(self._unslowed(took) if starved else took, _LONGEST_PAGE)
                client.served_at = time
                self.served_pages += 1
                self._served_seconds += seconds
            elif page:
                backends.of(site, time).second(time).refused += 1
            elif kind == EXEMPT and target.startswith(TURN_URL):
                self._asked_for_a_turn(request, client)
            if site and (whole := sites.get(site) or counts.ledger.open_site(site, time)):
                whole.charge(minute, page, refused, size, seconds)
                changed.add(whole)

            named, verified, judged = None, False, client.address_class == "public"
            if client.account is not None and (client.account.closed or not judged):
                client.account = None
            weighs = page or tried or (size > _LARGE and kind != EXEMPT)
            if weighs and judged and client.account is None:
                attributor.client(client, bot, request, page, tried)
            if bot or matcher or not judged:  # most lines are a browser's, and need no more
                named, verified = self._name(client, request, address, bot, kind, matcher)
                judged = client.address_class in ("public", "proxy")
            own = client.account if kind != EXEMPT else None
            if named is not None:
                cell = named.charge(minute, page, refused, size, seconds)
                named.sketch[client.mark] = 1
                charged[named] = None
                if page:
                    cell[VERIFIED] += verified
                    cell[LENIENT] += _is_lenient(named, request, bot)
            if own is not None:
                cell = own.charge(minute, page, refused, size, seconds)
                own.parent, own.bot = named.source if named else None, bot
                charged[own] = None
                if page:
                    cell[VERIFIED] += verified
                    self._describe(own, cell, request, bot)
                elif kind == PAGE:
                    cell[FREE] += 1
                    own.total_pages += tried
                    self._count_guess(cell, request)
            elif named is None:
                pool.charge(minute, page, refused, size, seconds)
            if tally and time > tally.after:
                by = self._refused(request, address, client, tally) if refused else None
                tally.add(minute // 60, site, named or own, bot, page, size, seconds, refused, by)
                if not refused:
                    causes = tally.causes
                    if page:
                        again = causes.repeats.has(site, target, time, size, address)
                    elif hops and address == request.address:  # one proxy is many browsers
                        again = False
                    else:
                        again = causes.repeats.has(address, target, time, size)
                    causes.stream.countdown -= 1
                    if causes.stream.countdown <= 0:
                        causes.add(request, again, bot, page, kind == ASSET)

            if not judged or (verified and named and named.bot and has_many_owners(named.bot)):
                self._exempt_pages += page and not refused
                continue
            if page or kind == PAGE:  # a rule on a path meets its cached pages too
                pages.countdown -= 1
                if pages.countdown <= 0:
                    cut, weight = cut_short(request, address), pages.weigh(time, 1)
                    row = (cut, client, bot, named, page, kind == ASSET, seconds, weight)
                    pages.take(tuple.__new__(Row, row))  # quicker than its own constructor
            sent.countdown -= size
            if sent.countdown <= 0:
                cut, weight = cut_short(request, address), sent.weigh(time, size)
                sent.take(Row(cut, client, bot, named, page, kind == ASSET, seconds, weight))

    def _unslowed(self, took: float) -> float:
        """A host that is out of credits makes every page slow, which makes none of them dearer."""
        usual = self._counts.page_cost.usual_seconds
        if not 0 < usual < took:  # such as a failure for want of a worker
            return took
        self._latest_times.append(took)
        return took * usual / median(self._latest_times)

    def _asked_for_a_turn(self, request: Request, client: Client) -> None:
        backends, time, let_in = self._counts.backends, request.time, request.status < 400
        if not let_in:
            backends.of(request.host, time).waited_at = time
        if self.tally:
            visitor, site = hash((client.key, request.agent)), backends.site_of(request.host)
            self._counts.latest.asked_for_a_turn(visitor, site, time, let_in)

    def _refused(self, request: Request, address: str, client: Client, tally: Tally) -> Rule | None:
        """Notes a refusal, and gives the rule that made it."""
        ruling = self._enforcing and self._counts.watchlist.in_force
        rule = self._matchers.in_force().match(request) if ruling else None
        if (rule or request.marks & RULED) and not request.target.startswith(TURN_URL):
            self._counts.latest.count("gated" if rule and rule.gates else "refused", [request.time])
            tally.refusals.note(request, address, client, rule)
        return rule

    def _name(
        self,
        client: Client,
        request: Request,
        address: str,
        bot: Bot | None,
        kind: int,
        matcher: Matcher | None,
    ) -> tuple[Account | None, bool]:
        """The crawler or flood that this belongs to, if any, and whether that is verified."""
        attributor, address_class = self._attributor, client.address_class
        if address_class == "local":
            self.proxies.examine(client, request, bot)
        if address_class == "proxy":
            self.proxies.tally(client, request)
        elif address_class != "public":
            return None, False
        if kind == EXEMPT:
            return None, False
        if matcher and (rule := matcher.match(request)) and rule.subject in self._floods:
            account = self._counts.ledger.open(counted_as(rule.subject), None, request.time)
            if rule.source.kind != "client":
                return account, False
            client.account = account
            return None, False
        return attributor.crawler(bot, request, client, address) if bot else (None, False)

    def _describe(self, own: Account, cell: Cell, request: Request, bot: Bot | None) -> None:
        """What one of a heavy client's pages adds to its account."""
        agent, target = request.agent, request.target
        own.sketch[fingerprint(target) % TARGET_SLOTS] = 1
        self._count_guess(cell, request)
        if may_be_a_persons(agent, bot) or is_write(request) or is_signed_in(request):
            cell[LENIENT] += 1
        else:
            own.script_trait = "no-agent" if not agent else "program" if is_program(agent) else ""

    def _count_guess(self, cell: Cell, request: Request) -> None:
        if 400 <= request.status < 500 and request.status not in REFUSALS:
            cell[FAILED] += 1
        if request.method == "POST" and self._is_login(request.target.partition("?")[0]):
            # A sign-in that works is sent on to another page. At some sites one that fails is too.
            cell[LOGINS] += 1 / LENIENCE if 300 <= request.status < 400 else 1


def _is_flood(rule: Decision) -> bool:
    """Whether only matching the rule tells which requests are its source's."""
    source = rule.source
    if rule.action == "allow" or (source.matched_by in ("name", "category") and not source.path):
        return False
    return rule.cause in ("cpu", "bandwidth", "overload") or (
        rule.by_hand and source.kind != "client"
    )


def _is_lenient(named: Account, request: Request, bot: Bot | None) -> bool:
    if bot is None or named.bot is None:  # a flood
        return may_be_a_persons(request.agent, bot)
    if bot.pattern and bot.category != "social":
        return False
    # Link previews of a few URLs, and webhooks, are no crawl.
    return is_write(request) or named.repeats(request.target)
