"""Settings that shape decisions."""

import re
from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator

from botguard.model.bots import Category
from botguard.model.patterns import joinable
from botguard.model.rules import MAX_AUTOMATIC, MAX_PER_MINUTE
from botguard.model.targets import Targets
from botguard.settings.values import (
    Network,
    OneOrMany,
    Regex,
    Seconds,
    Section,
    checked_regex,
    setting,
)

ConfiguredAction = Literal["allow", "throttle", "block"]

_BROWSER_WORDS = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/ "
    "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/605.1.15 Version/ Safari/605.1.15 "
    "Mozilla/5.0 (iPhone; CPU iPhone OS like Mac OS X) Mobile/15E148 Safari/604.1 (iPad; "
    "Mozilla/5.0 (Linux; Android 10; K) Mobile Safari/537.36 Edg/ "
    "Mozilla/5.0 (X11; Linux x86_64; Gecko/20100101 Firefox/ (compatible;"
)


class Pages(Section):
    """What counts as a page. Limits count pages and bytes, never raw requests."""

    assets: Annotated[tuple[Regex, ...], OneOrMany] = setting(
        (
            r"\.(?:css|m?js|map|png|jpe?g|gif|svg|ico|webp|avif|bmp|woff2?|[ot]tf|eot|wasm)$",
            r"\.(?:mp[34]|m4[av]|webm|og[gv]|mov|wav|pdf|zip|t?gz|xz|iso|webmanifest)$",
            r"\.(?:u?deb|rpm|apk|whl|jar|bz2|zst|7z|dmg|exe|msi|m3u8|mpd|m4s|ts|mkv|flac|opus)$",
            r"/load\.php$",
            r"/_next/(?:static/|image$)",
        ),
        "Regular expressions for the paths of static assets. Case is ignored.",
    )
    not_assets: Annotated[tuple[Regex, ...], OneOrMany] = setting(
        (
            r"/(?:blame|blob|commits?|compare|diff|history|raw|tree|src/(?:branch|commit|tag))/",
            r"/(?:File|Image|Special)(?::|%3A)",
            r"/(?:archive|snapshot|tarball|zipball)/.{0,300}\.(?:zip|t?gz|xz|bz2|zst)$",
            r"\.(?:php|cgi)/",
        ),
        "Paths that are pages although they end like an asset, as on a forge or a wiki.",
    )
    logins: Annotated[tuple[Regex, ...], OneOrMany] = setting(
        (
            r"/(?:wp-login|xmlrpc)\.php",
            r"/(?:log[-_]?in|sign[-_]?in|sessions?|administrator)(?:\.php|/index\.php)?/*$",
        ),
        "Paths where a post is an attempt to sign in.",
    )
    exempt: Annotated[
        tuple[Annotated[str, Field(pattern="^/", max_length=200)], ...], OneOrMany
    ] = setting(
        (),
        "Path prefixes that no rule meets, beside /robots.txt and ACME challenges. A * stands for"
        " any text within one segment.",
        ["/healthz", "/webhooks/"],
    )
    cpu_seconds: float = setting(
        0.1, "What a page is taken to cost until the real figure has been learned.", gt=0
    )

    @field_validator("assets", "not_assets", "logins")
    @classmethod
    def _can_be_joined(cls, patterns: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        tag = f"botguard_{info.field_name}"
        renamed = (joinable(pattern, f"{tag}{n}") for n, pattern in enumerate(patterns))
        return tuple(map(checked_regex, renamed))

    def targets(self) -> Targets:
        return Targets(self.assets, self.not_assets, self.exempt)


class Limits(Section):
    """Fixed limits, which hold even while the host is calm."""

    crawler_pages_per_hour: int = setting(1000, "For one crawler, over all its addresses.", ge=1)
    crawler_pages_per_day: int = setting(5000, "The same, over 24 hours.", ge=1)
    crawler_gb_per_day: float = setting(5, "What one crawler may download in 24 hours.", gt=0)
    client_pages_per_10_minutes: int = setting(
        1000, "For one client. A browser or an app may have ten times as many.", ge=1
    )
    failed_pages_per_10_minutes: int = setting(
        500, "For one client whose pages mostly end in a 4xx, as a scanner's do.", ge=1
    )
    logins_per_10_minutes: int = setting(100, "One client's posts to pages.logins.", ge=1)


class Rules(Section):
    """Automatic rules."""

    duration: Seconds = setting(
        "6h", "How long a first rule lasts. A repeat doubles it, up to eight times as long."
    )
    max_count: int = setting(
        200,
        "The most automatic rules at once. At the cap the cheapest one goes.",
        ge=1,
        le=MAX_AUTOMATIC,
    )
    challenge: bool = setting(True, "Under pressure, challenge a flood that poses as browsers.")


class Clients(Section):
    """Addresses that are treated specially."""

    allow: Annotated[tuple[Network, ...], OneOrMany] = setting(
        (), "Addresses and networks that no rule meets.", ["203.0.113.7", "2001:db8::/48"]
    )
    trusted_proxies: Annotated[tuple[Network, ...], OneOrMany] = setting(
        (), "Proxies whose X-Forwarded-For header names the client.", ["10.0.0.0/16"]
    )


class CustomCrawler(Section):
    name: str = Field(max_length=64)
    contains: str = Field(min_length=3, max_length=200)
    category: Category = "unknown"

    @field_validator("name")
    @classmethod
    def _is_plain(cls, name: str) -> str:
        if not re.fullmatch(r"[^\W_][\w .-]*", name):
            raise ValueError("start with a letter or digit, and use only those, spaces and . _ -")
        return name

    @field_validator("contains")
    @classmethod
    def _is_not_in_every_browser(cls, text: str) -> str:
        if text.lower() in _BROWSER_WORDS.lower():
            raise ValueError("browsers send this too, so visitors would be taken for the crawler")
        return text


class Crawlers(Section):
    """Your own word on crawlers."""

    treat: dict[str, ConfiguredAction] = setting(
        {},
        "A fixed treatment by crawler or category. A crawler's own entry wins.",
        {"Bytespider": "block", "seo": "throttle", "AhrefsBot": "allow"},
    )
    throttle_per_minute: int = setting(
        6, 'Pages a minute for "throttle" here and on the command line.', ge=1, le=MAX_PER_MINUTE
    )
    custom: tuple[CustomCrawler, ...] = setting(
        (),
        "Crawlers that the shipped tables lack, known by text in their user agent.",
        [{"name": "PartnerBot", "contains": "partner-fetch/", "category": "monitor"}],
    )


class Site(Section):
    guard: bool = True
    treat: dict[str, ConfiguredAction] = Field(default_factory=dict)


class Credits(Section):
    """CPU credits."""

    draining_percent: float = setting(50, "A falling balance under this is draining.", gt=0, lt=100)
    critical_percent: float = setting(
        10, "A balance under this that is not recovering is critical.", gt=0, lt=100
    )
    critical_dollars_per_day: float = setting(
        1, "In unlimited mode, the projected bill that is critical.", ge=0
    )
    buy_dollars_per_day: float | None = setting(
        None, "Use unlimited mode while people need it, up to this sum. Unset is never.", 2, gt=0
    )
    earned_per_hour: float | None = setting(
        None, "For a type that the shipped table lacks. The cap is 24 hours of it.", 12, gt=0
    )
    surplus_price: float | None = setting(
        None, "Dollars per vCPU-hour in unlimited mode, if not the shipped price.", 0.04, gt=0
    )


class Bandwidth(Section):
    """The network allowance. AWS publishes no balance, so botguard estimates one."""

    interface: str | None = setting(None, "Found from the default route when left out.", "ens5")
    baseline_mbps: float | None = setting(None, "Found from the instance type.", 64, gt=0)
    bucket_gb: float | None = setting(
        None, "What may be sent above the baseline. Five hours of baseline when left out.", 72, gt=0
    )
    egress_price_per_gb: float = setting(0.09, "In dollars, to price a crawler's downloads.", ge=0)


class Alerts(Section):
    """Caps on what reaches the channels. The journal gets every alert regardless."""

    host_per_day: int = setting(30, "For each kind of trouble with the host or the guard.", ge=1)
    crawlers_per_day: int = setting(
        8, "Notices of rules while the host is short. More go into one digest.", ge=0
    )
    calm_per_month: int = setting(
        3, "Notices of a new crawler over its limit while the host is calm.", ge=0
    )
    weekly_summary: bool = setting(True, "A quiet summary of the week, on Mondays at 09:00 UTC.")
