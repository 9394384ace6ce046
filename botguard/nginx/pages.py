"""The visitors' pages as nginx's variables, with the script that takes a browser in."""

import re
from collections.abc import Iterator
from html.entities import html5

from botguard.model.patterns import MAX_PARAMETERS, MAX_QUERY, any_of
from botguard.model.rules import PASS_URL
from botguard.nginx.challenge_pass import ASKING, COOKIE, FRAMED
from botguard.nginx.syntax import LONGEST_REGEX, block, constant, quoted, regex_map
from botguard.nginx.template import REFERENCE, URL, Page, usable_pages
from botguard.settings.nginx import Nginx

PAGE_POLICY = (
    "default-src 'none'; img-src * data:; base-uri 'none'; connect-src 'self'; "
    "script-src 'nonce-$request_id'; style-src 'unsafe-inline'"
)
NAVIGATION = "$botguard_nav"  # ".html" for a request whose answer a browser will show as a page

_NONCE = "\x03"
_VARIABLES = {
    REFERENCE: "${botguard_code}",
    URL: "${botguard_href}",
    _NONCE: "${request_id}",
    "$": "${botguard_usd}",  # nginx has no escape for it
}

# A reload would not scroll to the #fragment. A navigation does, but only from another URL.
_LOAD = """
function load(){var url=location.href;
history.replaceState(null,"",url.split("#")[0]+(location.search?"&":"?"));location.replace(url)}
"""

# - In another site's frame only a partitioned cookie is kept, and there may be no other storage.
# - Entries are counted for each URL, so a proxy that strips cookies causes no loop.
# - An answer that is no refusal may be the site's own, once botguard is gone.
# - A download leaves this page in the tab, so it then says that the visitor is in.
_ASK = f"""
var form=document.querySelector("form[action^='{PASS_URL}']"),kind;
function show(part){{form.hidden=part!="form";["waiting","entered"].forEach(function(id){{
(document.getElementById(id)||{{}}).hidden=id!=part}})}}
function keep(pair,seconds){{document.cookie=pair+";path=/;max-age="+seconds+";samesite="+kind}}
function keeps(how){{try{{kind=how;keep("{COOKIE}_test=1",9);
var kept=/{COOKIE}_test/.test(document.cookie);keep("{COOKIE}_test=1",0)}}catch(denied){{}}
return kept}}
function later(){{setTimeout(ask,2000+2000*Math.random())}}
function ask(){{fetch(location.origin+form.getAttribute("action"),{{method:"POST",
redirect:"manual",credentials:"same-origin",headers:{{"X-Botguard":kind=="lax"?"top":"framed"}}}})
.then(function(answer){{answer.status==429||answer.status>499?later():enter()}},later)}}
function enter(){{var name="{COOKIE}_"+location.href.split("").reduce(function(sum,letter){{
return(sum*31+letter.charCodeAt(0))%999983}},0)+"=",tries=+(document.cookie.split(name)[1]||"0")[0];
keep(name+(tries+1)%4,60);if(tries<3){{load();setTimeout(show,1500,"entered")}}else show("form")}}
if(window.fetch&&(keeps("lax")||keeps("{FRAMED}"))){{show("waiting");ask()}}
"""
_SCRIPTS = {"gate": _LOAD + _ASK, "queue": _LOAD + _ASK, "paced": f"{_LOAD}setTimeout(load,4000)"}

# By the start of "$botguard_met $request".
_WHEN: dict[Page, str] = {
    "blocked": "block",
    "gate": "challenge",
    "queue": "queue",
    "paced": r"pace\S+ GET",
    "resend": "pace",
    "throttled": "",
}


def page_sections(settings: Nginx, refuses: bool, gates: bool) -> Iterator[str]:
    """Sets NAVIGATION, $botguard_page, and $botguard_back to where its form leads."""
    # Browsers send Sec-Fetch-Dest only over HTTPS.
    navigations = [("~^(?:document|i?frame) ", ".html"), ("~^  .{0,200}?text/html", ".html")]
    headers = "$http_sec_fetch_dest $http_upgrade$http_range $http_accept"
    yield regex_map(headers, NAVIGATION, navigations)
    # A path on this site, with nothing that could end an attribute or a header.
    back = rf"~^(?:{ASKING})?+(/(?![/\x5c])[!\x24-;=?-~]*+)\z"
    yield regex_map("$request_uri", "$botguard_back", [(back, "$1")], "/")
    if not refuses:
        yield constant("$botguard_page", "")
        return
    pages = usable_pages(settings)
    shown = {
        start: _tokens(pages[page] + _script(page))
        for page, start in _WHEN.items()
        if gates or page in ("blocked", "throttled")
    }
    if any(URL in pages[page] for page, start in _WHEN.items() if start in shown):
        yield regex_map("$botguard_back", "$botguard_href", _escapes(), "$botguard_back")
    if any("$" in page for page in pages.values()):
        yield block("geo $botguard_usd", ['default "$";'])
    yield from _page_maps(shown)


def _script(page: Page) -> str:
    script = _SCRIPTS.get(page, "").replace("\n", "")
    return f'<script nonce="{_NONCE}">{script}</script>' if script else ""


def _tokens(html: str) -> list[str]:
    """In parts that each fit one token of nginx's configuration, once quoted."""
    tokens, room = [""], LONGEST_REGEX
    for character in html:
        text = _VARIABLES.get(character, character)
        size = len(text) + 1 if character in '"\\\n\r' else len(text)
        if size > room:
            tokens, room = [*tokens, ""], LONGEST_REGEX
        tokens[-1], room = tokens[-1] + text, room - size
    return tokens


def _page_maps(pages: dict[str, list[str]]) -> Iterator[str]:
    """Each part of a page ends with the variable that holds the next."""
    for number in range(max(map(len, pages.values()))):
        lines = []
        for start, tokens in pages.items():
            text = tokens[number] if number < len(tokens) else ""
            if number + 1 < len(tokens):
                text += f"${{botguard_page{number + 1}}}"
            lines.append(f'"~^{start}" {_one_line(quoted(text))};')
        yield block(f'map "$botguard_met $request" $botguard_page{number or ""}', lines)


def _one_line(token: str) -> str:
    return re.sub(r"\r?\n|\r", r"\\n", token)


def _escapes() -> Iterator[tuple[str, str]]:
    """HTML may read the & of `&copy=2` as the start of a character's name. nginx cannot replace
    every match, so this escapes the first eight such, which is as many as it has captures for."""
    names = any_of(list(name) for name in sorted(html5) if not name.endswith(";"))
    named = rf"(?=\w++;|{names})"
    too_long = rf".{{{MAX_QUERY + 1}}}|(?:[^&]*+&){{{MAX_PARAMETERS}}}"
    yield f"~^(?:{too_long}|(?!.*?&{named}))", "$botguard_back"
    for count in range(8, 0, -1):
        regex = f"(?>(.*?)&(?{count + 2}))" * count + f"(.*)(?(DEFINE)({named}))"
        yield f"~^{regex}", "&amp;".join(f"${n}" for n in range(1, count + 2))
