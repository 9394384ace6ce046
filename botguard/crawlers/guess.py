"""General rules for agents that no table lists. Every regex here runs in linear time."""

import re

from botguard.crawlers.signature import words_of
from botguard.model.bots import Bot, Category
from botguard.model.patterns import ROBOT_WORDS

MAX_NAME_LENGTH = 40
_SHORTEST_NAME = 4

# The vocabulary of browsers. An agent made of these alone needs no further look.
_ORDINARY = frozenset(
    b"mozilla windows nt win wow x u rv linux android macintosh intel mac os iphone ipad cpu like"
    b" applewebkit khtml gecko chrome chromium safari firefox version mobile build wv k e en us gb"
    b" edg edga edgios opr crios fxios cros ubuntu samsungbrowser sm arm aarch".split()
)
_ENGINES = (b"applewebkit", b"gecko", b"trident")
_ROBOT_WORD = re.compile(f"{ROBOT_WORDS}|headless")
_MANY_PARTIES = re.compile(r"rss|feed(?!back)|hook")
_MONITOR = re.compile(
    r"uptime|monitor|health.?check|status.?check|heartbeat|synthetic|prober?\b|\bping(?:er)?\b"
)
# Those that watch the press or prices, or look for holes, read the whole site.
_READS_IT_ALL = re.compile(r"crawl|spider|scrap|scan|media|brand|news|price")
_BARE_WORD = re.compile(r"(?:web ?)?(?:bot|robot|crawler|spider)", re.IGNORECASE)
_CONTACT = re.compile(
    r"://|\.(?<=www\.)|@(?<=[a-z0-9]@)[a-z][a-z0-9-]{1,40}\.[a-z]|\[at\]|\(at\)"
    r"|\.(?<=[a-z0-9]{2}\.)(?:com|org|net|io|info|ai|de|ru|fr|co\.uk)(?![a-z0-9.])"
)
# "compatible; Name" is how a robot signs, unless it is an office's label on a desktop browser.
_COMPATIBLE = re.compile(
    r"compatible ?[;,] *+(?!msie|konqueror|opera|ie |windows|linux|u;|icab|\)"
    r"|[\w .-]{1,40}; (?:msie|windows nt))"
)
_GOOGLE_SERVICE = re.compile(r"google(?:-| (?!tv|earth|pixel|nexus|chrome|toolbar|talk))|-google")
_BROWSER_OR_DEVICE = re.compile(
    r"webkit|khtml|\bopr/|mosaic|msie {0,3}\d|opera|firefox|safari|chrome/|konqueror|netscape"
    r"|browse|sleipnir|maxthon|netfront|ucweb|obigo|openwave|teleca|polaris|dolfin|jasmine"
    r"|blazer|netsurf|dillo"
    r"|^(?:lynx|e?links|w3m|ladybird)\b"
    r"|^mozilla/[\d.]{1,5} +(?:\[|\((?!compatible ?[;,] *+[^)]))|\((?:macintosh|amigaos|os/2)"
    r"|midp|cldc|j2me|\bwap|\bmmp/|\bbrew|\bmaui|symbian|series ?[46]0|docomo|kddi|softbank"
    r"|android|\badr |iphone|ipad|ipod|darwin/|windows (?:ce|phone|mobile)|blackberry|kaios|tizen"
    r"|playstation|nintendo|xbox|hbbtv|smart-?tv|roku|webos|palm|kindle"
    r"|^(?:nokia|samsung|sec-|sonyericsson|lge?[-/ ]|mot-|sie-|htc|huawei|zte|alcatel|lenovo)"
)
_APPLIANCE = re.compile(r"hbbtv|smart-?tv|midp|netfront|playstation|windows ce")
# Parts that a maker or an add-on fills with any word it likes: a handset's model or carrier, a
# proxy's note, and the list of toolbars that Internet Explorer sends.
_HANDSET = re.compile(
    r"(?:android|\badr |windows phone)[^()]{0,120}|\[fb[^]]{0,400}|\(via [^)]{0,80}"
)
_ADD_ONS = re.compile(r"msie [\d.]{1,6}; windows[^;]{0,20};(?=.{0,400}(?:trident/|\.net|sv1))")
_LIBRARY = re.compile(
    r"http(?!s?:)|client|\blib|curl|request|python|java|ruby|perl|php|node|\bgo\b|rust|dart|sdk"
)

_SEGMENT = re.compile(r"[^;(),]+")
_PRODUCT = re.compile(r"[^\W_][\w.!'+-]*(?: (?!v?\d)[^\W_][\w.!'+-]*){0,3}")
_BOILERPLATE = re.compile(
    r"(?:https?://|www\.)\S*|\b(?:mozilla|applewebkit|chrome|safari|firefox|gecko|version|mobile)"
    r"\b/?\S*|\b(?:compatible|khtml|like|user-agent)\b",
    re.IGNORECASE,
)
_PLATFORM = re.compile(
    r"(?:windows|win\d|wow64|x64|x11|linux|macintosh|intel|ppc|android|iphone|ipad|cpu|msie|trident"
    r"|rv|u$|net clr|[a-z]{2}(?:[-_][a-z]{2})?$|v?[\d._]+$)",
    re.IGNORECASE,
)
_HOST = re.compile(r"(?://|@|\bwww\.)(?:www\.)?([a-z0-9-]{1,40}(?:\.[a-z0-9-]{1,40}){1,4})")


def guess(agent: str, lowered: str, words: set[bytes]) -> Bot | None:
    if not words.isdisjoint(_ENGINES) or _BROWSER_OR_DEVICE.search(lowered):
        declared = not words <= _ORDINARY and _declares_itself(lowered)
        return _named(agent, "unknown") if declared else None
    if (words and words <= _ORDINARY) or len(agent) < _SHORTEST_NAME:
        return None  # it says no more than a missing agent does
    signed = _CONTACT.search(lowered) and not _LIBRARY.search(lowered)
    robot = signed or _COMPATIBLE.search(lowered) or _has_robot_word(lowered)
    return _named(agent, "unknown" if robot else "tool")


def _named(agent: str, category: Category) -> Bot:
    """A feed reader, a webhook sender or an uptime probe is no crawler."""
    name, lowered = _best_name(agent), agent.lower()
    if _MANY_PARTIES.search(name.lower()):
        return Bot(name, "tool")
    monitors = _MONITOR.search(lowered) and not _READS_IT_ALL.search(lowered)
    return Bot(name, "monitor" if monitors else category)


def _declares_itself(lowered: str) -> bool:
    """Whether a string with a browser's shape says somewhere that it is not one."""
    if "+http" in lowered or (_COMPATIBLE.search(lowered) and not _APPLIANCE.search(lowered)):
        return True
    if add_ons := _ADD_ONS.search(lowered):
        return bool(re.search(r"bot\b|crawl|spider", lowered[add_ons.end() :]))
    rest = _HANDSET.sub("", lowered)
    signed = "://" in lowered or _CONTACT.search(rest) or _GOOGLE_SERVICE.search(rest)
    return bool(signed) or _has_robot_word(rest)


def _has_robot_word(lowered: str) -> bool:
    unusual = set(words_of(lowered)) - _ORDINARY
    return bool(_ROBOT_WORD.search(b" ".join(unusual).decode()))


def _best_name(agent: str) -> str:
    """The product that sounds like a robot, else the first that is no browser's, else a domain."""
    agent = agent[:400]
    products = [
        product[0].rstrip(".+-")
        for segment in _SEGMENT.findall(agent)
        for part in _BOILERPLATE.sub(";", segment).split(";")
        for product in _PRODUCT.finditer(re.sub(r"/\S*|\S*@\S*", ";", part))
        if not _PLATFORM.match(product[0])
    ]
    robots = [p for p in products if _has_robot_word(p.lower()) and not _BARE_WORD.fullmatch(p)]
    names = robots or products or _HOST.findall(agent.lower()) or [agent.strip()]
    return str(names[0][:MAX_NAME_LENGTH].strip())
