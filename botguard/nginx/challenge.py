"""The gate and the queue: who is shown their page, who is paced, and who may be let in.

nginx works it out only for a request under such a rule.
"""

from collections.abc import Iterator, Sequence

from botguard.model.patterns import literal
from botguard.model.rules import Rule
from botguard.nginx.challenge_pass import ASKING, pass_sections
from botguard.nginx.crawler_names import CRAWLER
from botguard.nginx.rooms import Rooms
from botguard.nginx.syntax import constant, regex_map
from botguard.settings.nginx import Nginx
from botguard.settings.schema import Settings

# Not the session cookies of Gitea, Forgejo, GitLab or Laravel, which every visitor is given.
_SIGNED_IN_COOKIES = (
    r"wordpress_logged_in_\w++",
    r"[\w.-]++(?<=UserID)",  # MediaWiki, after the wiki's name
    r"gitea_incredible|persistent",  # Gitea and Forgejo
    r"known_sign_in|remember_user_token",  # GitLab
    r"_session_id",  # Mastodon
    r"S?SESS[0-9a-f]{32}",  # Drupal
    r"DW[0-9a-f]{32}",  # DokuWiki
    r"_t",  # Discourse
    r"nc_username",  # Nextcloud
    r"ghost-members-ssr|ghost-admin-api-session",
    r"joomla_user_state",
    r"xf_user",  # XenForo
    r"remember_web_\w++",  # Laravel
    r"sessionid",  # Django
)
# It steps from cookie to cookie, and gives up after 64, so a long header costs little.
SIGNED_IN_COOKIE = rf"^(?:[^;]*+; *+){{0,63}}?(?:{'|'.join(_SIGNED_IN_COOKIES)})=[^;]"


def uses_passes(rules: Sequence[Rule], settings: Nginx) -> bool:
    """Behind a balancer, the form of one host's gate may be posted to a host with no rule."""
    own = any(rule.gates or rule.source.trait == "no-pass" for rule in rules)
    return own or settings.pass_secret_file is not None


def gate_sections(
    rules: Sequence[Rule], rooms: Rooms, settings: Settings, secret: str
) -> Iterator[str]:
    """The variables that the server file and the own log use, and what lies behind them."""
    yield from rooms.sections(secret)
    if not uses_passes(rules, settings.nginx):
        yield f"{constant('$botguard_token', '')}\n{constant('$botguard_held', '')}"
        return
    yield from pass_sections(secret, settings.clients.trusted_proxies)
    gates = [rule for rule in rules if rule.action == "challenge"]

    def gated(site: str) -> str:
        here = any(r.source.site in ("", site) and site not in r.not_at for r in gates)
        return "gate" if here or settings.nginx.pass_secret_file else ""

    sites = sorted({site for r in gates for site in (r.source.site, *r.not_at) if site})
    named = ((rf"~^{literal(site)}\z", gated(site)) for site in sites)
    yield regex_map("$server_name", "$botguard_here", named, gated(""))
    yield regex_map("$request_uri", "$botguard_gets", [(f"~^{ASKING}", "$botguard_gets2")])
    # It takes a post, as crawlers follow links and refreshes. A stamp shows that there was one.
    gets = [
        (r"~^POST gate \S* \w* /\.botguard/pass(?!/)", "p"),
        (r"~^(?:POST \w* \S+ \w*|GET \w* \S+ \w+) /\.botguard/pass/", "t"),
    ]
    asking = "$request_method $botguard_here $botguard_room $botguard_waits $request_uri"
    yield regex_map(asking, "$botguard_gets2", gets)


def gate_maps(outcomes: str, paced: bool) -> Iterator[str]:
    """Sets $botguard_gate to the action whose page is due, to the key of a pass's pace, or to "".

    An outcome is the action, and for a rule with a pace, "=" and the start of that key."""
    doors = [(rf"~ ({action}\S*)", "$1") for action in ("queue", "challenge")]
    yield regex_map(outcomes, "$botguard_door", doors)
    holding = [
        (r"~^(?:queue\S* t|challenge\S* \w)", "$botguard_pace"),
        ("challenge ", "$botguard_gate2"),
    ]
    yield regex_map("$botguard_door $botguard_held", "$botguard_gate", holding, "$botguard_gate3")
    signed_in = [(f"~{SIGNED_IN_COOKIE}", "")]
    yield regex_map("$http_cookie", "$botguard_gate2", signed_in, "$botguard_gate3")
    loading = [("load", "$botguard_gate4")]
    yield regex_map("$botguard_load", "$botguard_gate3", loading, "$botguard_pace")
    unnamed = [(r"~^(?!.* named)(\w+)", "$1")]
    yield regex_map(f"$botguard_door {CRAWLER}", "$botguard_gate4", unnamed)
    if paced:
        # An asset has a word in front, and so has a site where no rate can be exact.
        key = [(r"~^(?:backends)? \w+=(\S+) \w{11}(\w+)", "$1$2")]
        subject = "$botguard_site$botguard_asset $botguard_door $botguard_held"
        yield regex_map(subject, "$botguard_pace", key)
    else:
        yield constant("$botguard_pace", "")
