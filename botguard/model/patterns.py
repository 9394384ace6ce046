"""Patterns over request targets and user agents. Each regex is valid in both Python and PCRE."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import count
from urllib.parse import quote

from botguard.model.requests import NOT_A_LOAD, Request

MAX_PATTERN_LENGTH = 200
# These bound the work that a long request can give nginx.
MAX_AGENT_BYTES = 512  # no browser's is longer
NAME_BYTES = 320  # a crawler's name counts only this far into an agent,
NAME_WORDS = 50  # and a table's only if that part has no more words than this
MAX_ASSET_PATH = 256  # a longer path is a page's
MAX_PATH = 512  # no pattern with a wildcard matches a longer one
MAX_QUERY, MAX_PARAMETERS = 1000, 32  # a longer query counts as having every parameter

NOT_CITED = r"(?<!like\x20)"  # as in "TelegramBot (like TwitterBot)"
# An ordinary word may also be a phone, a toolbar or an app with a browser inside. It names a
# crawler only outside those, or beside a contact address, which no browser sends.
PERSONAL_DEVICES = r"mobile|android|iphone|ipad|midp|electron/|msie |trident/|opera|browser/"
CONTACTS = r"https?://|compatible\x3b\x20(?!msie)"
# What programs that no table lists call themselves.
ROBOT_WORDS = (
    r"bot\b|bots\b|robot|crawl|spider|scrap|slurp|harvest|indexer|archiv|fetch|grabber"
    r"|extractor|parser|checker|check\b|validat|verif|monitor|uptime|scanner|scan\b|probe|audit"
    r"|analy[sz]|inspect|preview|thumb(?!s)|observatory|diagnostic|screenshot"
    r"|snapshot|synthetic|prerender|\brss|rss\b|feed|webhook|sitemap|\bseo|seo\b|favicon"
)

_ALWAYS_EXEMPT = (
    r"/robots\.txt(?:\?|$)",
    r"/\.well-known/acme-challenge/[A-Za-z0-9_-]+$",
    r"/\.botguard/pass(?:/turn)?(?:\?|$)",  # which nginx answers alone
)
_SPELLING = re.compile(r'(?P<encoded>(?:%[0-9A-Fa-f]{2})+)|(?P<either>(?:[^!-~]|["<>^`{|}])+)|.')
_GROUP_SYNTAX = re.compile(
    r"\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?#[^)]*\)|\\[0-7]{3}"  # these only look like what follows
    r"|\\(?P<number>[1-9][0-9]?)|\(\?P=(?P<name>\w+)\)|\(\?\((?P<condition>\w+)\)"
    r"|(?P<group>\(\?P<\w+>|\((?!\?))|\\.",
    re.DOTALL,
)

# Skipped in one step each, as trying every robot's word at each of their letters takes 20 µs.
_USUAL_WORDS = r"(?:[^a-z]++|(?:chrome|safari|version|mobile|firefox|[a-z])(?![a-z]))*+"
# A challenge is for browsers. Whatever names itself as something else is judged under that name.
# PCRE is four times as quick with these apart.
PROGRAM_AGENTS = (
    rf"^(?:(?!Mozilla/|Opera/|-$).|.{{{MAX_AGENT_BYTES + 1}}})",
    CONTACTS,
    # A phone's model, before "Gecko", may be any word.
    rf"^(?>.*Gecko[)/]|){_USUAL_WORDS}(?=.).*?(?:{ROBOT_WORDS})",
)
# The user agents of load balancers. HAProxy sends none.
HEALTH_CHECKS = r"-?$|.{0,40}(?:health|probe|HC\b)"
UNCHALLENGED_AGENTS = "|".join(PROGRAM_AGENTS)
UNCHALLENGED_TARGETS = (
    r"^(?!.{512})(?:[^?]*(?:/feeds?/|[/.](?:feed|rss|atom)/?(?:\?|$)|\.xml(?:\?|$)"
    r"|/info/refs\?service=git-(?:upload|receive)-pack$)|.*[?&]feed=)"
)
# Browsers by the year of their release. Scrapers draw names at random from old lists.
_OLD = (
    r"Chrome/{0}\.|Firefox/{0}\.|Version/{1}\.[\d.]{{1,8}} (?:Mobile/\w{{1,8}} )?Safari"
    r"|Trident/|MSIE "
)
BEFORE_2022 = _OLD.format(r"\d\d?", r"(?:\d|1[0-5])")
BEFORE_2024 = _OLD.format(r"(?:\d\d?|1[01]\d)", r"(?:\d|1[0-6])")
_PROGRAM = re.compile(UNCHALLENGED_AGENTS, re.IGNORECASE).search
_FOR_PROGRAMS = re.compile(UNCHALLENGED_TARGETS, re.IGNORECASE).search
_MAYBE_FOR_PROGRAMS = re.compile(r"feed|rss|atom|\.xml|/info/").search  # ten times as quick


def head_of(agent: str) -> str:
    """The part in which a crawler's name counts."""
    if len(agent) <= NAME_BYTES // 4 or agent.isascii():
        return agent[:NAME_BYTES]
    head = agent.encode("utf-8", "surrogateescape")[:NAME_BYTES]
    return head.decode("utf-8", "surrogateescape")


def is_program(agent: str) -> bool:
    """Whether a user agent says that it is something other than a browser."""
    return _is_program(agent) if len(agent) <= MAX_AGENT_BYTES + 1 else bool(_PROGRAM(agent))


@lru_cache(1024)  # a site's visitors have hundreds of agents among them
def _is_program(agent: str) -> bool:
    return bool(_PROGRAM(agent))


def is_challengeable(request: Request) -> bool:
    """Whether this may be a browser loading a page, as far as a log can tell."""
    if request.user or request.method not in ("GET", "HEAD") or is_program(request.agent):
        return False
    if request.marks & NOT_A_LOAD:
        return False
    return not (_MAYBE_FOR_PROGRAMS(request.target.lower()) and _FOR_PROGRAMS(request.target))


def literal(text: str) -> str:
    """A regex for exactly these bytes, with nothing in it that nginx's config could read."""
    return "".join(
        chr(byte) if byte < 128 and chr(byte).isalnum() else f"\\x{byte:02x}"
        for byte in text.encode("utf-8", "surrogateescape")
    )


def any_of(sequences: Iterable[Sequence[str]]) -> str:
    """A regex for any of these runs of smaller ones, in order. A shared start is matched once."""
    rests: dict[str, list[Sequence[str]]] = {}
    for sequence in sequences:
        rests.setdefault(sequence[0] if sequence else "", []).append(sequence[1:])
    branches = [first and first + any_of(rest) for first, rest in rests.items()]
    return branches[0] if len(branches) == 1 else f"(?:{'|'.join(branches)})"


def exempt_regex(prefixes: Iterable[str]) -> str:
    """Targets that no rule meets. `..` is ruled out, or a prefix would open every path."""
    own = (rf"(?={_prefix_regex(prefix)})(?![^?]*(?:\.\.|%2[eE]))" for prefix in prefixes)
    return "^(?:" + "|".join((*_ALWAYS_EXEMPT, *own)) + ")"


def _prefix_regex(prefix: str) -> str:
    """`*` is any text within one segment. It takes the first fit, so matching stays linear."""
    first, *rest = (_SPELLING.sub(_as_sent, piece) for piece in prefix.split("*"))
    return first + "".join(f"(?>[^/?]*?{piece})" for piece in rest if piece)


def _as_sent(match: re.Match[str]) -> str:
    """Browsers percent-encode some characters, in either case, and other clients may not."""
    text = match[0]
    if match.lastgroup == "encoded":
        return f"(?i:{text})"
    if match.lastgroup != "either":
        return literal(text)
    # Outside ASCII a character stands for itself: Python matches it whole, and PCRE by its bytes.
    plain = "".join(literal(char) if char.isascii() else char for char in text)
    return f"(?:{plain}|(?i:{quote(text)}))"


def joinable(pattern: str, tag: str) -> str:
    """The same regex, safe to join with others: its groups' names and numbers cannot clash.

    A group that nothing refers to no longer captures, since nginx makes a variable of its name.
    """
    names = re.compile(pattern).groupindex
    parts = list(_GROUP_SYNTAX.finditer(pattern))

    def number(part: re.Match[str]) -> int:
        reference = part["number"] or part["name"] or part["condition"] or "0"
        return names.get(reference) or int(reference)

    wanted, opened = set(map(number, parts)), count(1)

    def rewritten(part: re.Match[str]) -> str:
        if part["group"]:
            return f"(?P<{tag}_{own}>" if (own := next(opened)) in wanted else "(?:"
        if part["condition"]:
            return f"(?({tag}_{number(part)})"
        return f"(?P={tag}_{number(part)})" if number(part) else part[0]

    return _GROUP_SYNTAX.sub(rewritten, pattern)


def asset_regex(assets: Iterable[str], not_assets: Iterable[str]) -> str:
    """Targets that are static assets, ignoring case. The patterns given see the path alone."""

    def in_path(patterns: Iterable[str]) -> str:
        bounded = (re.sub(r"(?<!\\)\$(?=$|[|)])", r"(?:\\?|$)", pattern) for pattern in patterns)
        return "[^?]*(?:" + ("|".join(bounded) or "(?!)") + ")"

    return f"^(?![^?]{{{MAX_ASSET_PATH + 1}}})(?={in_path(assets)})(?!{in_path(not_assets)})"


_SWARM_PATTERN = re.compile(r"((?:/(?:\*|[\w.~%:@+,=-]*))*)(/\*\*)?(\?[\w.%\[\]-]*)?", re.ASCII)


def swarm_regex(pattern: str) -> str:
    """The regex for a path pattern; ValueError if it is not one.

    `*` is one segment and a closing `/**` is anything below. `?` asks for a query, and `?name` for
    a parameter whose name starts so: `/shop/?filter_`, `/*/*/blame/**`.
    """
    return "^" + any_of(pattern_steps(pattern))


def pattern_steps(pattern: str) -> list[list[str]]:
    """The ways in which a target can match, for `any_of`."""
    parts = _SWARM_PATTERN.fullmatch(pattern) if len(pattern) <= MAX_PATTERN_LENGTH else None
    if not parts or not pattern.startswith("/"):
        raise ValueError(f"not a path pattern: {pattern[:MAX_PATTERN_LENGTH]!r}")
    path, below, query = parts.groups()
    segments = path.split("/")[1:]
    steps = [f"(?![^?]{{{MAX_PATH + 1}}})"] if "*" in segments or (below and query) else []
    for segment in segments:
        steps += ["/", "[^/?]++"] if segment == "*" else ["/", *map(literal, segment)]
    if not query:
        return [[*steps, "/" if below else r"(?:\?|$)"]]
    steps += ["/", r"[^?]*+\?"] if below else [r"\?"]
    if query == "?":
        return [steps]
    # Written out, as PCRE is slow to repeat a group.
    too_long = f"(?:(?s:.{{{MAX_QUERY + 1}}})|{'[^&]*+&' * MAX_PARAMETERS})"
    return [[*steps, too_long], [*steps, "(?:[^&]*+&)*?", *map(literal, query[1:])]]


@lru_cache(512)
def path_matcher(pattern: str) -> Callable[[str], object]:
    return re.compile(swarm_regex(pattern)).match
