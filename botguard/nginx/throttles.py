"""The two ways to slow a source: nginx's rate limiter, or shedding a share of its requests.

A throttle's outcome is its bucket's key. If any server sheds, a slash and the verdict follow,
with a * between them if the throttle takes in assets. A pace is a rate with a bucket for each pass.
"""

from collections.abc import Iterator, Sequence
from hashlib import sha256

from botguard.model.rules import MAX_PER_MINUTE, PACE_BURST, Rule, burst_for
from botguard.nginx.layout import Layout
from botguard.nginx.pages import NAVIGATION
from botguard.nginx.site import server_map
from botguard.nginx.syntax import block, constant, regex_map

# Each rate takes a zone and a variable, and nginx warns of a crowded hash past a hundred or so
# variables. Beyond this many rates each is rounded up: by under a fifth, unless it is fast.
MAX_RATES = 17
_FAST = 300
# $status, unless the request is on its way to an error page, where a refusal could not be answered.
_NO_STATUS = ("000", "009")


class Throttles:
    """One limit_req zone for each rate, and one key in it for each bucket."""

    def __init__(self, rules: Sequence[Rule], layout: Layout) -> None:
        throttles = [rule for rule in rules if rule.action == "throttle"]
        self._layout = layout
        self._zone_rates = zone_rates({rule.per_minute for rule in throttles})
        self._paces = zone_rates({rule.pace for rule in rules if rule.pace})
        # Each zone's name, rate and burst.
        zones = [(f"{rate}", rate, burst_for(rate)) for rate in self._zone_rates.values()]
        for pace in self._paces.values():
            zones.append((f"pace{pace}", pace, PACE_BURST if pace >= 20 else burst_for(pace)))
        self._zones = sorted(set(zones)) if layout.exact else []
        self.paced = bool(self._paces)
        self._percents = sorted({rule.pass_percent for rule in throttles if layout.sheds(rule)})
        # It goes before the outcomes, for `choices` to see.
        self.prefix = "$botguard_site" if self._percents else ""
        self.limiting = bool(self._zones)

    def outcome(self, rule: Rule, division: str, impostor: bool) -> str:
        """The key depends on nothing but the rule, so a bucket's state outlasts reloads."""
        digest = _digest(rule.bucket or tuple(filter(None, rule.source)), rule.per_minute, impostor)
        verdict = "/" if self._percents else ""
        if self._layout.sheds(rule):
            verdict += f"{'' if rule.pages_only else '*'}$botguard_s{rule.pass_percent}"
        return f"{self._zone_rates[rule.per_minute]}:{digest}{division}{verdict}"

    def pace(self, rule: Rule) -> str:
        """What follows the action in the outcome of a gate or a queue."""
        return f"=pace{self._paces[rule.pace]}:{_digest(*rule.source)}" if rule.pace else ""

    def choices(self) -> Iterator[tuple[str, str]]:
        """Entries of a map over the outcomes, which take the first throttle's."""
        if self._percents:
            yield r"~^(?:shedding[^/]*/\*?|backends[^/]*/\*)(\w*)", "$1"
        yield r"~ (\d+:[^ /]+)", "$1"

    def limits_text(self) -> str:
        """For a block that includes the limits file."""
        if not self.limiting or self._layout.stray_include:
            return ""
        return "\n".join(['set $botguard_wait "";', *self._limit_lines(), ""])

    def _limit_lines(self) -> Iterator[str]:
        for name, _, burst in self._zones:
            yield f"limit_req zone=botguard_{name} burst={burst} nodelay;"

    def sections(self) -> Iterator[str]:
        layout = self._layout
        if self._percents or self.paced:
            ways = {"shedding": layout.shedding, "backends": layout.at_backends}
            yield server_map("$botguard_site", ways)
        if self._percents:
            yield from self._shedding()
        if self.limiting:
            yield from self._limiting()
        else:
            yield "\n".join(constant(f"$botguard_{name}", "") for name in ("keys", "over", "anew"))

    def _limiting(self) -> Iterator[str]:
        layout = self._layout
        yield server_map("$botguard_wait", {"wait": layout.at_backends})
        # The request's zone. The server file asks for it early, and so for $botguard_wait too.
        yield regex_map("$botguard_met $botguard_wait", "$botguard_keys", [(r"~^(\w+):", "$1")])
        for name, rate, _ in self._zones:
            # A reload fails silently if a zone's key changes, so both names follow from the rate.
            key, zone = f"$botguard_{name}", f"botguard_{name}"
            entries = (f"{status}:{name} $botguard_met;" for status in _NO_STATUS)
            yield block(f"map $status:$botguard_wait$botguard_keys {key}", ["volatile;", *entries])
            yield f"limit_req_zone {key} zone={zone}:256k rate={rate}r/m;"
        # The page for a request that has been refused.
        yield block(
            "map $limit_req_status $botguard_over", ["volatile;", "REJECTED $botguard_over2;"]
        )
        shed = f'"~^(?:00.|429) ." shed{NAVIGATION};'
        pages = ['"~^(?:00.|429) pace" challenge;', shed, '"~^... ." bare;']
        yield block('map "$status $botguard_keys" $botguard_over2', ["volatile;", *pages])
        lines = list(self._limit_lines())
        if layout.sets_status:
            lines.append("limit_req_status 429;")
        if layout.sets_log_level:
            lines.append("limit_req_log_level info;")
        yield "\n".join(lines)
        # No refresh after a post, which it would turn into a GET.
        again = [(r"~^pace\d+ GET ", "5; url=$botguard_back")]
        yield regex_map("$botguard_keys $request", "$botguard_anew", again)
        # For nginx's own page, where a block of the operator's hides botguard's error_page.
        for name, throttled, paced in (
            ("Retry-After", "60", "5"),
            ("Cache-Control", "no-store", "no-store"),
            ("Refresh", "", "$botguard_anew"),
        ):
            variable = f"$botguard_{name[:5].lower()}"
            yield regex_map(
                "$botguard_over", variable, [("~^shed", throttled), ("challenge", paced)]
            )
            yield f"add_header {name} {variable} always;"

    def _shedding(self) -> Iterator[str]:
        """A URL keeps its verdict for the minute, so trying again at once gains nothing."""
        yield regex_map("$time_iso8601", "$botguard_min", [(r"~^(.{16})", "$1")])
        for percent in self._percents:
            shares = ['* "";'] if percent == 100 else [f'{percent}% "";', "* shed;"]
            yield block(f"split_clients $request_uri$botguard_min $botguard_s{percent}", shares)


def zone_rates(rates: set[int]) -> dict[int, int]:
    """The rate of the zone that serves each."""
    return {rate: _rounded(rate) if len(rates) > MAX_RATES else rate for rate in rates}


def _digest(*parts: object) -> str:
    return sha256(ascii(parts).encode()).hexdigest()[:12]


def _rounded(rate: int) -> int:
    step = 1
    while step < rate:
        step = (step + 1) * 119 // 100 if step < _FAST else step * 2
    return min(step, MAX_PER_MINUTE)
