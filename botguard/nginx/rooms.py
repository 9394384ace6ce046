"""The queue's waiting rooms: how fast each site lets people in, and who has waited.

A refused visitor is given a second cookie, the stamp: wTIME-SEAL. It is never renewed, so it ages.
"""

from collections.abc import Iterator, Sequence

from botguard.model.patterns import literal
from botguard.model.rules import Rule, burst_for
from botguard.nginx.challenge_pass import COOKIE, KEPT, TURN_DIGITS, digits, digits_of, recent
from botguard.nginx.syntax import constant, regex_map
from botguard.nginx.throttles import zone_rates

WAITED_DIGITS = 9  # a stamp counts after 10 to 20 s
_STAMP = f"{COOKIE}_wait"


class Rooms:
    """Two zones for each rate: one for everyone, and one for those who have not yet waited.

    They are named by rank, so a room's state outlasts a change of its rate."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        slowest_last = sorted(rules, key=lambda rule: -rule.per_minute)
        lowest = {rule.source.site: rule for rule in slowest_last if rule.action == "queue"}
        rounded = zone_rates({rule.per_minute for rule in lowest.values()})
        rates = sorted(set(rounded.values()))
        self._rooms = {
            site: f"{rates.index(rounded[rule.per_minute])}:{rule.number}"
            for site, rule in sorted(lowest.items())
        }
        self._zones = [
            zone
            for rank, rate in enumerate(rates)
            for zone in (
                (f"botguard_q{rank}", rate, rf"({rank}:\w+) \w*"),
                (f"botguard_r{rank}", max(1, rate // 2), rf"({rank}:\w+) (?:new)?"),
            )
        ]

    def limit_lines(self) -> list[str]:
        return [
            f"limit_req zone={z} burst={burst_for(rate)} nodelay;" for z, rate, _ in self._zones
        ]

    def sections(self, secret: str) -> Iterator[str]:
        """Sets $botguard_room, $botguard_waits to "new" or "long" for a good stamp, and
        $botguard_stamp to the cookie for a visitor who is refused."""
        if not self._rooms:
            yield "\n".join(
                constant(f"$botguard_{name}", "") for name in ("room", "waits", "stamp")
            )
            return
        named = ((rf"~^{literal(site)}\z", room) for site, room in self._rooms.items() if site)
        yield regex_map("$server_name", "$botguard_room", named, self._rooms.get("", ""))
        held, now = f"$cookie_{_STAMP}", "$msec 0123456789"
        # The stamp's own time, or now if there is none.
        since = [(r"~^(w\d{10})-", "$1"), (r"~^ (\d+)", "w$1")]
        yield regex_map(f"{held} $msec", "$botguard_since", since)
        yield from digits("z", "$botguard_since $botguard_bound", secret)
        due = f"$botguard_since-{digits_of('z')}"
        yield regex_map(f"{due} {held}", "$botguard_waits", [(r"~^(\S+) \1\z", "$botguard_aged")])
        ages = [(f"~^w{recent(WAITED_DIGITS)}", "new"), (f"~^w{recent(TURN_DIGITS)}", "long")]
        yield regex_map(f"$botguard_since {now}", "$botguard_aged", ages)
        # A bad stamp is taken away, not sealed: its client chose its time.
        stamps = [(" ", f"{_STAMP}={due};{KEPT}"), ("~^ .", f"{_STAMP}=;{KEPT}")]
        yield regex_map(f"$botguard_waits {held}", "$botguard_stamp", stamps)
        # Whoever has just been given a turn, in another tab, takes up no more room.
        asking = "$botguard_gets $botguard_room $botguard_waits $botguard_held"
        for zone, rate, regex in self._zones:
            yield regex_map(asking, f"${zone}", [(rf"~^t {regex} \z", "$1")])
            yield f"limit_req_zone ${zone} zone={zone}:256k rate={rate}r/m;"
