"""The include for each server block. It never changes: the rules are all in the http-level file.

It sets nothing that is inherited (limit_req, deny, add_header, error_page, access_log), because
any of those at this level would cancel the operator's own from the level above.
"""

COOKIE = "botguard"

# The page reloads only if it has just set the cookie. So a browser that blocks cookies, or a proxy
# that strips them, gets a message and not a loop.
_CHALLENGE_PAGE = (
    '<!doctype html><html lang="en"><meta charset="utf-8">'
    '<meta name="viewport" content="width=device-width"><meta name="color-scheme" '
    'content="light dark"><title>One moment</title>'
    '<p id="why">This site is busy, and lets in only browsers with JavaScript and cookies. '
    "Please allow both for this site, then reload the page.</p>"
    f'<script>var c="{COOKIE}=$botguard_token";'
    "function has(){return document.cookie.indexOf(c)>=0}"
    'if(!has()){document.cookie=c+";path=/;max-age=86400;samesite=lax";'
    'if(has()){document.getElementById("why").hidden=true;location.reload()}}</script></html>'
)

SERVER_TEXT = f"""\
# Written by botguard, which overwrites any edit. Include it first in each server block.

# Run every regex now: later, a match would wipe a location's $1.
set $botguard_met $botguard_rule;
set $botguard_ready $botguard_keys;

# Each answer has a body, which keeps nginx from running an error_page for it.
if ($botguard_met = block) {{ return 403 "Forbidden\\n"; }}
if ($botguard_met = shed) {{ rewrite ^ /.botguard/shed last; }}
if ($botguard_met = challenge) {{ rewrite ^ /.botguard/challenge last; }}

location = /.botguard/shed {{
    internal;
    default_type text/plain;
    add_header Retry-After 60 always;
    add_header Cache-Control no-store always;
    return 429 "Too many requests\\n";
}}

location = /.botguard/challenge {{
    internal;
    default_type text/html;
    add_header Cache-Control no-store always;
    return 429 '{_CHALLENGE_PAGE}';
}}
"""
