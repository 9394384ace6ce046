"""The page that a challenged browser gets.

The page is one token of nginx's configuration: under 4 kB, and with no ' or backslash.
"""

import re
from collections.abc import Iterator

from botguard.nginx.challenge_pass import ASKING_FOR_PASS, COOKIE, PASS_URL
from botguard.nginx.syntax import block, constant, quoted

_KEPT = "path=/;max-age=100000"

_STYLE = """
body{font:1.0625rem/1.5 system-ui,sans-serif;max-width:30rem;margin:18vh auto 2rem;padding:0 1.5rem}
h1{font-size:1.5rem;line-height:1.25}
button{font:inherit;padding:.6rem 1.5rem;border:0;border-radius:.4rem;
background:#1a5fb4;color:#fff;cursor:pointer}
footer{margin-top:2.5rem;font-size:.9375rem;opacity:.75;overflow-wrap:anywhere}
"""

# - In another site's frame only a partitioned cookie is kept, and there may be no storage.
# - Tries are counted for each tab and URL, so a proxy that strips cookies causes no loop.
# - A reload would not scroll to the #fragment. A navigation does, but only from another URL.
_SCRIPT = f"""
var cookie="{COOKIE}=$botguard_token",url=location.href,now=Date.now(),store=window,key="name";
function keep(how){{
document.cookie=cookie+";{_KEPT};samesite="+how;return document.cookie.indexOf(cookie)>=0}}
try{{if(sessionStorage){{store=sessionStorage;key="{COOKIE}"}}}}catch(denied){{}}
if(keep("lax")||keep("none;secure;partitioned")){{
var last=String(store[key]).split(" "),tries=last[2]==url&&now-last[1]<60000?+last[0]:0;
store[key]=[(tries+1)%4,now,url].join(" ");
if(tries<3){{
document.getElementById("help").hidden=true;
history.replaceState(null,"",url.split("#")[0]+(location.search?"&":"?"));
location.replace(url)}}}}
"""

# The button is the way in without JavaScript. It posts, as crawlers follow links and refreshes.
CHALLENGE_PAGE = f"""
<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<title>One moment</title><link rel="icon" href="data:,">
<style nonce="$request_id">{_STYLE}</style>
<main><h1>One moment</h1><p>This site is busy with automated traffic, so it lets browsers in first.
</p><form id="help" method="post" action="{PASS_URL}?$botguard_back">
<p>Press Continue to go in. If that brings you back here, allow cookies for this site.</p>
<button>Continue</button></form></main>
<footer>$botguard_note</footer><script nonce="$request_id">{_SCRIPT}</script></html>
""".replace("\n", "")

PAGE_POLICY = (
    "default-src 'none'; img-src data:; base-uri 'none'; "
    "script-src 'nonce-$request_id'; style-src 'nonce-$request_id'"
)
PASS_COOKIE = f"{COOKIE}=$botguard_token;{_KEPT};samesite=lax"


def page_sections(contact: str) -> Iterator[str]:
    """The variables that the page and the pass use, beside $botguard_token."""
    # The way back: a path on this site, with nothing that could end an attribute or a header.
    back = rf"~^(?:{ASKING_FOR_PASS})?+(/(?![/\x5c])[!\x24-;=?-~]*+)\z"
    yield block("map $request_uri $botguard_back", (f"{quoted(back)} $1;", "default /;"))
    as_text = re.sub(r"[^A-Za-z0-9 .,]", lambda match: f"&#{ord(match[0])};", contact)
    yield constant("$botguard_note", as_text)
