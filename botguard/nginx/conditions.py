"""What else must hold for a rule to meet a request from its source.

Facts about the request are words, which a rule's regex looks for. nginx works one out only if a
rule near the request asks for it.
"""

from collections.abc import Iterable, Iterator

from botguard.model.patterns import (
    BEFORE_2022,
    BEFORE_2024,
    HEALTH_CHECKS,
    PROGRAM_AGENTS,
    UNCHALLENGED_TARGETS,
    any_of,
    asset_regex,
    literal,
    pattern_steps,
)
from botguard.model.rules import Rule, RuleSet
from botguard.model.sources import Source, Trait
from botguard.nginx.challenge import SIGNED_IN_COOKIE
from botguard.nginx.crawler_names import CRAWLER
from botguard.nginx.pages import NAVIGATION
from botguard.nginx.shortlists import Entry
from botguard.nginx.syntax import LONGEST_REGEX, Cidr, cidr, enclosing, geo, regex_map
from botguard.nginx.throttles import Throttles
from botguard.settings.schema import Settings

HEADERS_SUBJECT = "$https:$http_sec_fetch_dest:$http_user_agent"
WITHOUT_HEADERS = r"^on::.{0,512}?(?:Chrome|Firefox)/\d{3}"
FROM = "$botguard_from"
_ASSET, _AGENT, _METHOD, _BASIC = (f"$botguard_{n}" for n in ("asset", "sort", "verb", "basic"))
_SIGNED_IN, _COOKIE, _CRAWLER_ID = "$botguard_auth", "$botguard_user", "$botguard_botid"
_HEADERS, _AGE, _AT = "$botguard_hints", "$botguard_age", "$botguard_at"
_LOAD, _LOAD2, _LOAD3 = "$botguard_load", "$botguard_load2", "$botguard_load3"
_LACKS, _LACKS2, _CHECK = "$botguard_lacks", "$botguard_lack2", "$botguard_check"
# What a fact is worked out from.
_BEHIND = {_LOAD: {_LOAD2, _LOAD3, _AGENT}, _LACKS: {_LACKS2, _LOAD, _LOAD2, _LOAD3, _AGENT}}
# Each of these says its trait's name.
_TRAITS: dict[Trait, str] = {
    "browser": _AGENT,
    "program": _AGENT,
    "no-agent": _AGENT,
    "head": _METHOD,
    "post": _METHOD,
    "basic-auth": _BASIC,
    "no-headers": _HEADERS,
    "no-pass": _LACKS,
    "before-2022": _AGE,
    "before-2024": _AGE,
}


def request_lines(*, agent: bool = False) -> str:
    if agent:
        return r"$server_name\n$http_user_agent\n$request_uri"
    return r"$server_name\n$request_uri"


def places(sources: Iterable[Source]) -> Iterator[str]:
    """Regexes over `request_lines`: one holds if a request is on any source's site and path."""
    ways: list[list[str]] = []
    for source in sources:
        site = literal(source.site) or ".*+"
        agent = rf"{literal(source.key)}\n" if source.kind == "agent" else ""
        paths = pattern_steps(source.pattern) if source.pattern else [[]]
        more = [[rf"{site}\n{agent}", *steps] for steps in paths]
        if ways and len(any_of(ways + more)) > LONGEST_REGEX:
            yield any_of(ways)
            ways = []
        ways += more
    yield any_of(ways)


class Conditions:
    def __init__(self, rule_set: RuleSet, settings: Settings, throttles: Throttles) -> None:
        self._rule_set, self._settings, self._throttles = rule_set, settings, throttles
        self._genuine: dict[tuple[str, ...], str] = {}
        self._sites: dict[tuple[str, ...], str] = {}
        self._rank = 0
        self.used: set[str] = set()

    def entries(self, rule: Rule) -> list[Entry]:
        """To be called for each rule in order of precedence."""
        tests = list(self._tests(rule))
        if rule.gates:
            self.used |= {_LOAD, _ASSET}
        if rule.action != "throttle":
            return [self._entry(rule, tests, rule.action + self._throttles.pace(rule))]
        # Whatever follows a bucket's name divides it.
        parts = [_CRAWLER_ID] if rule.source.kind == "category" else []
        if rule.second_bucket:
            parts.append(_SIGNED_IN)
            self.used.add(_COOKIE)
        self.used.update(parts)
        impostor = rule.source.kind == "impostor"
        cases = [(tests, impostor)]
        if rule.genuine and not impostor:
            cases.insert(0, ([*tests, self._outside(rule)], True))
        return [
            self._entry(rule, case, self._throttles.outcome(rule, "".join(parts), outsider))
            for case, outsider in cases
        ]

    def sections(self) -> Iterator[str]:
        yield self._address_classes()
        pages = self._settings.pages
        # A log shows "-" for a header that is missing.
        agents = [("", " no-agent"), ("-", " no-agent")]
        agents += ((f"~*{regex}", " program") for regex in PROGRAM_AGENTS)
        ages = [(f"~*{regex}", "") for regex in PROGRAM_AGENTS]
        ages += [
            (f"~{BEFORE_2022}", " before-2022 before-2024"),
            (f"~{BEFORE_2024}", " before-2024"),
        ]
        assets = [(f"~*{asset_regex(pages.assets, pages.not_assets)}", " asset")]
        sites = [
            (rf"~^{literal(site)}\z", "".join(f" {w}" for s, w in self._sites.items() if site in s))
            for site in sorted({site for listed in self._sites for site in listed})
        ]
        # Only what a browser shows as a page can run the gate's script.
        page_load = [(r"~^(?:GET|HEAD) \.html \z", _LOAD2)]
        # Whatever a balancer passes on has a forwarded address.
        checks = [(rf"~*^\n(?:{HEALTH_CHECKS})", " check")]
        used = self.used.union(*(_BEHIND.get(fact, ()) for fact in self.used))
        for subject, variable, entries, default in (
            (f"$request_method {NAVIGATION} $http_authorization", _LOAD, page_load, ""),
            (_AGENT, _LOAD2, [(" program", "")], _LOAD3),
            ("$request_uri", _LOAD3, [(f"~*{UNCHALLENGED_TARGETS}", "")], "load"),
            ("$botguard_held", _LACKS, [("", _LACKS2)], ""),
            (_LOAD + _AGENT, _LACKS2, [(" browser", " no-pass")], ""),
            (r"$http_x_forwarded_for\n$http_user_agent", _CHECK, checks, ""),
            ("$server_name", _AT, sites, ""),
            ("$http_user_agent", _AGE, ages, ""),
            (HEADERS_SUBJECT, _HEADERS, [(f"~{WITHOUT_HEADERS}", " no-headers")], ""),
            ("$request_uri", _ASSET, assets, ""),
            ("$http_user_agent", _AGENT, agents, " browser"),
            ("$request_method", _METHOD, [("GET", ""), ("HEAD", " head")], " post"),
            ("$remote_user", _BASIC, [("", ""), ("-", "")], " basic-auth"),
            ("$http_authorization", _SIGNED_IN, [("", _COOKIE)], "+"),
            ("$http_cookie", _COOKIE, [(f"~{SIGNED_IN_COOKIE}", "+")], ""),
            (CRAWLER, _CRAWLER_ID, [(r"~ (-\w+)", "$1")], ""),
        ):
            if variable in used:
                yield regex_map(subject, variable, entries, default=default)

    def _tests(self, rule: Rule) -> Iterator[tuple[str, str]]:
        """Each is a variable, and a regex over the words."""
        source = rule.source
        if source.trait:  # first, as it is the likeliest to fail
            yield _TRAITS[source.trait], f"(?=.* {source.trait} )"
        if rule.spares_proxies:
            yield FROM, "(?!.* (?:local|proxy) )"
        elif rule.automatic:
            yield FROM, "(?:(?!.* local )|(?=.* proxy ))"
            if self._settings.clients.trusted_proxies:
                yield _CHECK, "(?!(?=.* local )(?=.* trusted ).* check )"
        spares_crawlers = rule.automatic and source.matched_by in ("owner", "path")
        if spares_crawlers and self._rule_set.spared_crawlers:
            yield CRAWLER, "(?!.* spared )"
        if source.kind == "impostor":
            yield self._outside(rule)
        if rule.not_at:
            yield _AT, f"(?!.* {self._sites.setdefault(rule.not_at, f'at{len(self._sites) + 1}')} )"
        if rule.action == "queue" or (rule.action == "throttle" and rule.pages_only):
            yield _ASSET, "(?!.* asset )"

    def _outside(self, rule: Rule) -> tuple[str, str]:
        word = self._genuine.setdefault(rule.genuine, f"real{len(self._genuine) + 1}")
        return FROM, f"(?!.* {word} )"

    def _entry(self, rule: Rule, tests: Iterable[tuple[str, str]], outcome: str) -> Entry:
        facts = frozenset(variable for variable, _ in tests)
        self.used |= facts
        self._rank += 1
        (place,) = places([rule.source])
        regex = rf"(?=.*+\n{place})" + "".join(regex for _, regex in tests)
        return Entry(self._rank, regex, facts, f" {outcome} #{rule.number}")

    def _address_classes(self) -> str:
        clients = self._settings.clients
        classes = self._rule_set.address_classes(clients.allow, clients.trusted_proxies).networks
        lists = [(found.networks, str(name)) for name, found in classes.items()]
        lists.append((clients.trusted_proxies, "trusted"))
        words: list[tuple[Cidr, str]] = [
            (cidr(network), word)
            for networks, word in (*lists, *self._genuine.items())
            for network in networks
        ]
        values = {inner: " " + " ".join(sorted(found)) for inner, found in enclosing(words).items()}
        return geo(FROM, values, clients.trusted_proxies)
