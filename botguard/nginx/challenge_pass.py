"""Passes and turns, which nginx makes and checks by itself.

The cookie is CARD-TICKET-SEAL.SEAL.SEAL.SEAL. The card is p for a pass or t for a turn, the time of
issue, and a nonce. A seal makes the card good on one network. The newest comes first, so that a
browser with an IPv4 and an IPv6 address keeps one for each. A ticket makes it good for one URL from
any network, briefly, and so lets in someone whose network changes with every request. Both are
bound to the site and the user agent.

Variables have short names, or nginx warns about the size of its hash of them.
"""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import chain

from botguard.model.cdns import CDN_RANGES
from botguard.model.rules import PASS_URL
from botguard.nginx.syntax import block, cidr, in_order, regex_map

COOKIE = "botguard"
# The leading digits of the Unix time that name a period: 27.8 hours, 1,000 s and 100 s.
PASS_DIGITS, TURN_DIGITS, TICKET_DIGITS = 5, 7, 8
ASKING = PASS_URL.replace(".", r"\.") + r"(?:/turn)?(?:\?|\z)"
# Only the second kind is kept in another site's frame. The browser or the script says when it is.
KEPT = "path=/;max-age=100000;httponly;samesite=$botguard_same"
FRAMED = "none;secure;partitioned"

_HELD = f"$cookie_{COOKIE}"
_CARD = r"[pt]\d{10}[\da-f]{12}"


def pass_sections(secret: str, trusted_proxies: Iterable[str]) -> Iterator[str]:
    """Sets $botguard_held to the card of a good cookie, with a p for a turn that has ended.
    $botguard_token is the cookie for a request that $botguard_gets a pass or a turn."""
    yield from _network_maps(trusted_proxies)
    yield from _card_maps()
    visit = rf"~^(\d{{{TICKET_DIGITS}}})\S*+ (?:{ASKING})?+(.*+)"
    yield regex_map("$msec $request_uri", "$botguard_visit", [(visit, "$1 $2")])
    yield from digits("p", "$botguard_card $botguard_bound", secret)
    yield from digits("t", "$botguard_card $botguard_visit", secret)
    seal, ticket = (f"{digits_of(name)} $botguard_card {_HELD}" for name in "pt")
    yield regex_map(_HELD, "$botguard_held", [("", "")], "$botguard_held2")
    sealed = [(r"~^(\d+) (\w+) \2-\w{6}-(?:\d{6}\.){0,3}\1\b", "$botguard_kind")]
    yield regex_map(seal, "$botguard_held2", sealed, "$botguard_held3")
    yield regex_map(ticket, "$botguard_held3", [(r"~^(\d+) (\w+) \2-\1-", "$botguard_kind")])
    ages = (
        (rf"~^(t(?={recent(TURN_DIGITS)})\w+)", "$1"),
        (rf"~^.((?={recent(PASS_DIGITS)})\w+)", "p$1"),
    )
    yield regex_map("$botguard_card $msec 0123456789", "$botguard_kind", ages)

    # No regex: it would wipe the captures of the map that uses it.
    framed = [(key, FRAMED) for key in ("framed ", "framed empty", " iframe", " frame")]
    yield regex_map("$http_x_botguard $http_sec_fetch_dest", "$botguard_same", framed, "lax")
    tokens = (
        (r"~^[pt] \S+ \d+ \d+ \w+ ([\w.-]{1,60})", f"{COOKIE}=$1;{KEPT}"),
        # Only a client whose seals have just failed gets a ticket.
        (
            r"~^[pt] (\w+) (\d+) (\d+)  \1-\w{6}-(\d{6}(?:\.\d{6}){0,2})",
            f"{COOKIE}=$1-$3-$2.$4;{KEPT}",
        ),
        (r"~^[pt] (\w+) (\d+)", f"{COOKIE}=$1-nought-$2;{KEPT}"),
    )
    due = f"$botguard_gets $botguard_card {digits_of('p')} {digits_of('t')} $botguard_held {_HELD}"
    yield regex_map(due, "$botguard_token", tokens)


def recent(leading: int) -> str:
    """A regex over "TIME... $msec 0123456789": whether now is in that time's period, or the next.

    nginx has no arithmetic. In the next, one digit is higher by one, and the 9s after it are 0s."""
    rest = rf"\d{{{10 - leading}}}"
    same = rf"(?=\d{{10}})(\d{{{leading}}})\w*+ \g{{-1}}"
    higher = rf"(\d{{0,9}})(\d)9*{rest}(?<=\b.{{11}})\w*+ \g{{-2}}(\d)0*{rest}\.\d+ "
    return rf"(?:{same}|{higher}\d*\g{{-2}}\g{{-1}})"


def digits(name: str, bound: str, secret: str) -> Iterator[str]:
    """split_clients is the only keyed hash that every build of nginx can print."""
    shares = [*(f"1% {n:02};" for n in range(99)), "* 99;"]
    rows = [" ".join(shares[n : n + 10]) for n in range(0, 100, 10)]
    for part in (f"{name}1", f"{name}2", f"{name}3"):
        key = sha256(f"{part} {secret}".encode()).hexdigest()
        subject = f"{key[:16]} {bound} $server_name $host $http_user_agent {key[16:32]}"
        yield block(f'split_clients "{subject}" $botguard_{part}', rows)


def digits_of(name: str) -> str:
    return f"$botguard_{name}1$botguard_{name}2$botguard_{name}3"


def _card_maps() -> Iterator[str]:
    """Sets $botguard_card to the cookie's. A request that gets a pass or a turn has a new one,
    unless the cookie's is of that kind and period: so a client's choice of card gains nothing."""
    cards = [(rf"~^ \S*+ ({_CARD})-", "$1")]
    for kind, leading in (("p", PASS_DIGITS), ("t", TURN_DIGITS)):
        cards.append((rf"~^{kind} (\d{{{leading}}})\S*+ (?={kind}\1)({_CARD})-", "$2"))
    cards.append(("~^[pt]", "$botguard_new"))
    yield regex_map(f"$botguard_gets $msec {_HELD}", "$botguard_card", cards)
    new = [(r"~^(\w+)\S* (.{12})", "$1$2")]
    yield regex_map("$botguard_gets$msec $request_id", "$botguard_new", new)


def _network_maps(trusted_proxies: Iterable[str]) -> Iterator[str]:
    """Sets $botguard_bound to the client's /24 or /64. Behind a proxy or a CDN the client is the
    last forwarded address. If that is another of them, there is no network."""
    networks = in_order(map(cidr, chain(trusted_proxies, *CDN_RANGES.values())))
    proxies = [f"{network} proxy;" for network in networks]
    yield block("geo $botguard_hop", proxies)
    peer = [(r"~^(?>.*[ ,])([^ ,]{1,60}+)\z", "$1")]
    yield regex_map(" $http_x_forwarded_for", "$botguard_peer", peer, "$remote_addr")
    yield block("geo $botguard_peer $botguard_roams", proxies)
    direct = [("", "$remote_addr")]
    yield regex_map("$botguard_hop", "$botguard_addr", direct, "$botguard_roams$botguard_peer")
    prefix = [(r"~^(?:::ffff:)?((?:\d+\.){3}|(?:[\da-f]+:){1,4})", "$1")]
    yield regex_map("$botguard_addr", "$botguard_bound", prefix)
