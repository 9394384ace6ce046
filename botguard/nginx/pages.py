"""The page of the gate and the queue, and the one for a pass that is over its pace.

Each is one token of nginx's configuration: under 4 kB, and with no ' or backslash.
"""

import re
from collections.abc import Iterator
from html.entities import html5

from botguard.model.patterns import MAX_PARAMETERS, MAX_QUERY, any_of
from botguard.model.rules import PASS_URL, TURN_URL
from botguard.nginx.challenge_pass import ASKING, COOKIE, FRAMED
from botguard.nginx.syntax import block, constant, regex_map

PAGE_POLICY = (
    "default-src 'none'; img-src data:; base-uri 'none'; connect-src 'self'; "
    "script-src 'nonce-$request_id'; style-src 'nonce-$request_id'"
)

# The words come late, so that whoever is let in at once sees none.
_STYLE = """
body{font:1.0625rem/1.5 system-ui,sans-serif;max-width:30rem;margin:18vh auto 2rem;padding:0 1.5rem}
@media(scripting:enabled){body{animation:in .3s .6s backwards}}
@keyframes in{from{opacity:0}}
h1{font-size:1.5rem;line-height:1.25}
button{font:inherit;padding:.6rem 1.5rem;border:0;border-radius:.4rem;
background:#1a5fb4;color:#fff;cursor:pointer}
footer{margin-top:2.5rem;font-size:.9375rem;opacity:.75;overflow-wrap:anywhere}
"""

# A reload would not scroll to the #fragment. A navigation does, but only from another URL.
_LOAD = """
function load(){var url=location.href;
history.replaceState(null,"",url.split("#")[0]+(location.search?"&":"?"));location.replace(url)}
"""

# - In another site's frame only a partitioned cookie is kept, and there may be no storage.
# - Entries are counted for each tab and URL, so a proxy that strips cookies causes no loop.
# - An answer that is no refusal may be the site's own, once botguard is gone.
_ASK = f"""
var form=document.forms[0],auto=document.getElementById("auto"),store=window,key="name",how;
try{{if(sessionStorage){{store=sessionStorage;key="{COOKIE}"}}}}catch(denied){{}}
function keeps(kind){{var test="{COOKIE}_test=1;path=/;samesite="+kind;document.cookie=test;
var kept=/{COOKIE}_test/.test(document.cookie);document.cookie=test+";max-age=0";return kept}}
function later(){{setTimeout(ask,2000+2000*Math.random())}}
function ask(){{fetch(location.origin+form.getAttribute("action"),
{{method:"POST",redirect:"manual",credentials:"same-origin",headers:{{"X-Botguard":how}}}})
.then(function(answer){{answer.status==429||answer.status>499?later():enter()}},later)}}
function enter(){{var url=location.href,now=Date.now(),last=String(store[key]).split(" "),
tries=last[2]==url&&now-last[1]<60000?+last[0]:0;store[key]=[(tries+1)%4,now,url].join(" ");
if(tries<3)load();else{{form.hidden=false;auto.hidden=true}}}}
how=keeps("lax")?"top":keeps("{FRAMED}")&&"framed";
if(how&&window.fetch){{form.hidden=true;auto.hidden=false;ask()}}
"""

_FORM = """
<p id="auto" hidden>Keep this page open. It will take you in by itself.</p>
<form method="post" action="{}?$botguard_href"><p>{}</p><button>Continue</button></form>
"""
_GATE = "<p>This site is busy with automated traffic, so it lets browsers in first.</p>"
_GATE += _FORM.format(
    PASS_URL,
    "Press Continue to go in. If that brings you back here, allow cookies for this site.",
)
_QUEUE = "<p>More people want to come in than it can serve at once, so they take turns.</p>"
_QUEUE += _FORM.format(
    TURN_URL,
    "Press Continue once and keep this page open. It will take you in when there is room. "
    "You need to allow cookies for this site.",
)
_PACED = "<p>This site is busy, and your browser has asked for many pages in a short time. {}</p>"


def page_sections(contact: str, in_use: bool) -> Iterator[str]:
    """Sets $botguard_page, and $botguard_back to where its form leads."""
    # A path on this site, with nothing that could end an attribute or a header.
    back = rf"~^(?:{ASKING})?+(/(?![/\x5c])[!\x24-;=?-~]*+)\z"
    yield regex_map("$request_uri", "$botguard_back", [(back, "$1")], "/")
    as_text = re.sub(r"[^A-Za-z0-9 .,]", lambda match: f"&#{ord(match[0])};", contact)
    yield constant("$botguard_note", as_text)
    if not in_use:
        yield constant("$botguard_page", "")
        return
    yield regex_map("$botguard_back", "$botguard_href", _escapes(), "$botguard_back")
    again = _PACED.format("This page will try again in a few seconds.")
    resend = _PACED.format("Wait a few seconds, then reload this page to send your form again.")
    pages = {
        "challenge": _page("One moment", _GATE, _LOAD + _ASK),
        "queue": _page("This site is busy", _QUEUE, _LOAD + _ASK),
        r"\S+.GET": _page("One moment", again, f"{_LOAD}setTimeout(load,4000)"),
        "": _page("One moment", resend, ""),
    }
    lines = (f"\"~^{start}\" '{page}';" for start, page in pages.items())
    yield block('map "$botguard_met $request" $botguard_page', lines)


def _page(title: str, body: str, script: str) -> str:
    return f"""
<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<title>{title}</title><link rel="icon" href="data:,"><style nonce="$request_id">{_STYLE}</style>
<main><h1>{title}</h1>{body}</main>
<footer>$botguard_note<p>Reference: $botguard_code</p></footer>
<script nonce="$request_id">{script}</script></html>
""".replace("\n", "")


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
