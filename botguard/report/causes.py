"""What would end a cost for good: each finding with its figure and one step to take."""

from collections.abc import Iterator, Mapping
from functools import reduce

from botguard.model.causes import FILES, PAGES, TRAPS, Cost, Costs, Kind
from botguard.model.instances import InstanceType, what_would_fit
from botguard.model.text import duration, plural, printable, size
from botguard.report.document import Finding, Remedy, Url, percent

WORTH_SECONDS = 50  # of server time: less is under 1% of what the smallest instance earns in a day
_NOTABLE = 0.1  # of the pages' time, or for one file of all requests
_FEWEST, _ALWAYS_NOTABLE = 500, 50_000  # requests for one file
_FULL = 0.95  # of what a host earns: one that is out of credits can show no more
_MOST, _MOST_LINES = 4, 8
CACHE_SNIPPET = (
    "# In the http block:",
    "fastcgi_cache_path /var/cache/nginx-pages keys_zone=pages:5m max_size=100m;",
    "# Beside fastcgi_pass. With proxy_pass, write proxy_ for fastcgi_ throughout.",
    "fastcgi_cache pages;",
    "fastcgi_cache_key $scheme$request_method$host$request_uri;",
    "fastcgi_cache_valid 200 1m;",
    "fastcgi_cache_bypass $http_cookie $http_authorization;",
    "fastcgi_no_cache $http_cookie $http_authorization;",
)


def remedies(
    by_site: Mapping[str, Costs], days: float, page_seconds: float, estimated: bool
) -> list[Finding]:
    """Those that spare the most requests. `page_seconds` is for a log with no times."""
    found = []
    for site, costs in by_site.items():
        at_site = f"At {printable(site, 60)}: " if site and len(by_site) > 1 else ""
        for finding in _Remedies(costs, days, page_seconds, estimated):
            found.append(finding._replace(text=at_site + finding.text))
    return sorted(found, key=lambda each: -each.remedy.saves.requests if each.remedy else 0)[:_MOST]


class _Remedies:
    def __init__(self, costs: Costs, days: float, page_seconds: float, estimated: bool) -> None:
        self._costs, self._about = costs, "about " if estimated else ""
        self._least = WORTH_SECONDS * max(1, days)
        self._pages = pages = costs.get(("all", PAGES), Cost())
        self._requests = pages.requests + costs.get(("all", FILES), Cost()).requests
        self._usual = pages.seconds / pages.timed if pages.timed else page_seconds

    def __iter__(self) -> Iterator[Finding]:
        for kind in ("missing", "uncached"):
            for path, cost in self._of(kind).items():
                if cost.requests >= max(_FEWEST, min(_NOTABLE * self._requests, _ALWAYS_NOTABLE)):
                    yield self._about_a_file(kind, printable(path, 120), cost)
        yield from self._about_traps()
        yield from self._about_repeats()

    def _of(self, kind: Kind) -> dict[str, Cost]:
        """The costliest first."""
        costs = {key: cost for (its, key), cost in self._costs.items() if its == kind}
        return dict(sorted(costs.items(), key=lambda item: (-item[1].requests, item[0])))

    def _about_a_file(self, kind: Kind, path: str, cost: Cost) -> Finding:
        times = self._about + plural(round(cost.requests), "time")
        share = percent(cost.requests, self._requests)
        figures = f"{share} of all requests, and {size(cost.bytes)}"
        text = (
            f"{path} is missing, and was asked for {times}: {figures}. Put a file there, or "
            "remove the link to it."
            if kind == "missing"
            else f"{path} was sent again {times} to a client that had just had it: {figures}. Let "
            'browsers keep it, with "expires 1d;" in the location that serves it.'
        )
        return Finding(text, remedy=Remedy(kind, [path], cost, text))

    def _about_traps(self) -> Iterator[Finding]:
        traps = self._of("trap")
        least = sum(cost.requests for cost in traps.values()) / 100
        paths = [path for path, cost in traps.items() if cost.requests >= least][:_MOST_LINES]
        cost = reduce(Cost.plus, map(traps.__getitem__, paths), Cost())
        if self._is_worth_it(cost):
            more = f" and {plural(len(paths) - 1, 'more line')}" if paths[1:] else ""
            brief = f'"Disallow: {paths[0]}"{more} in robots.txt would save {self._saving(cost)}.'
            names = dict.fromkeys(map(_name_of_trap, paths))
            yield Finding(
                f"Crawlers are caught in a trap of endless URLs ({', '.join(names)}). Closing it "
                f"would have saved {self._saving(cost)}, if they obey robots.txt. Add this to "
                "each group in that file, unless it covers pages that you want found.",
                lines=[f"Disallow: {path}" for path in paths],
                remedy=Remedy("trap", paths, cost, brief),
            )

    def _about_repeats(self) -> Iterator[Finding]:
        repeats = self._of("repeat")
        cost = reduce(Cost.plus, repeats.values(), Cost())
        if self._is_worth_it(cost):
            shares = {printable(p): each.requests / cost.requests for p, each in repeats.items()}
            urls = [Url(pattern, share, pattern) for pattern, share in shares.items()][:3]
            brief = f"A one-minute cache would have saved up to {self._saving(cost)}."
            unless = "" if cost.timed else " It has no use if they are static files already."
            yield Finding(
                f"The same pages were made again and again for different visitors. {brief}{unless} "
                "Review this before you add it to nginx, above all if the site has its own cache.",
                urls,
                lines=CACHE_SNIPPET,
                remedy=Remedy("repeat", [url.pattern for url in urls], cost, brief),
            )

    def _is_worth_it(self, cost: Cost) -> bool:
        whole = self._pages.all_seconds(self._usual)
        return cost.all_seconds(self._usual) >= max(self._least, _NOTABLE * whole)

    def _saving(self, cost: Cost) -> str:
        share = percent(cost.requests, self._pages.requests)
        pages = f"{self._about}{plural(round(cost.requests), 'page')} ({share} of all)"
        time = duration(cost.all_seconds(self._usual))
        return f"{pages} and {time} of server time" if cost.timed else pages


def _name_of_trap(path: str) -> str:
    # What a line leaves out of its URLs: a value, the rest of a date, or a commit's id.
    urls = [path + rest for rest in ("0" * 40, "00-01")]
    return next((name for name, search in TRAPS.items() if any(map(search, urls))), "others")


def about_size(kind: InstanceType, used: float, ordinary: float) -> Finding:
    """Both are mean loads in credits an hour: with the crawlers, and without them."""
    earned, capacity = kind.earned_per_hour or 0, 60 * kind.vcpus
    loads = (
        f"it earns {earned / capacity:.0%} of its CPU, and the mean load is {used / capacity:.1%}"
    )
    if used <= _FULL * earned:
        return Finding(f"The {kind.name} is big enough, even with the crawlers: {loads}.")
    loads += f", or {ordinary / capacity:.1%} without them"
    if ordinary <= _FULL * earned:
        text = f"The {kind.name} is the right size once the crawlers are gone: {loads}."
        text += f" Keeping them needs a larger one. {what_would_fit(kind, used)}"
    else:
        text = f"The {kind.name} is too small, even without the crawlers: {loads}."
        text += f" {what_would_fit(kind, ordinary)}"
    return Finding(text, remedy=Remedy("size", [kind.name], Cost(), text))
