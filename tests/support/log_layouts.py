"""One request in every layout and odd spelling, with how each differs from EXPECTED."""

import json

from botguard.logs.parser import MAX_LINE_BYTES
from botguard.model.requests import BACKEND, NO_BACKEND, Request
from tests.support.log_lines import CLAUDE, CLIENT, START, apache_escape, line

PLAIN = line().rstrip()
EXPECTED = Request(START, CLIENT, "GET", "/docs", 200, 512, "", CLAUDE)
SHOP = {"host": "shop.example"}
WHEN = "[25/Jan/2024:01:00:00 +0100]"
MANAGED = f'GET https shop.example "/docs" [Client {CLIENT}] [Length 512]'
INGRESS = " 450 0.250 [shop-web-80] [] 10.0.0.5:80, 10.0.0.6:80 0, 512 0.125, 0.000 502, 200 ab12"
MEMBERS = {
    "remote_addr": CLIENT,
    "status": 200,
    "body_bytes_sent": "512",
    "http_user_agent": CLAUDE,
}
DOCKER = {"log": PLAIN + "\n", "stream": "stdout", "time": "2024-01-25T00:00:00.1Z"}
IN_JSON = json.dumps(
    {"time": "2024-01-25T01:00:00+01:00", "request": "GET /docs HTTP/2.0"} | MEMBERS
)
BY_PARTS = {"msec": START, "request_method": "GET", "uri": "/docs", "args": "a=1"}
CACHED = PLAIN.replace(" - - ", " 0.250 MISS ").replace("] ", "] shop.example ")
FORUM = f'{CLIENT} "GET /docs HTTP/2.0" "{CLAUDE}" "topics/show" 200 512 "-"'
LTSV = (
    f"time:{WHEN[1:-1]}\thost:{CLIENT}\tforwardedfor:-\treq:GET /docs HTTP/1.1\tstatus:200"
    f"\tsize:512\treferer:-\tua:{CLAUDE}"
)
FROM_BACKEND = {"seconds": 0.25, "marks": BACKEND}

CASES = {
    "combined": (PLAIN, {}),
    "no user": (PLAIN.replace(" - - ", " "), {}),
    "a dash for the user": (PLAIN.replace(" - - ", " - ") + " 0.250", {"seconds": 0.25}),
    "main": (PLAIN + ' "198.51.100.9, 203.0.113.7"', {"forwarded": "198.51.100.9, 203.0.113.7"}),
    "unknown trailing fields": (PLAIN + ' "-" TLSv1.3 HIT "a b"', {}),
    "trailing request time": (PLAIN + " 0.250", {"seconds": 0.25}),
    "trailing pair of times": (PLAIN + ' "-" 0.750 0.500', {"seconds": 0.5}),
    "named times": (
        PLAIN + ' rt=0.750 uct="0.001" urt="0.250, 0.250"',
        {"seconds": 0.5, "marks": BACKEND},
    ),
    "named times, no upstream": (
        PLAIN + ' rt=0.750 urt="-"',
        {"seconds": 0.75, "marks": NO_BACKEND},
    ),
    "ingress-nginx": (PLAIN + INGRESS, {"seconds": 0.125}),
    "older ingress-nginx": (PLAIN.replace(" - ", f" - [{CLIENT}] - ", 1), {}),
    "virtual host": ("shop.example " + PLAIN, SHOP),
    "virtual host that is an address": ("203.0.113.9 " + PLAIN, {"host": "203.0.113.9"}),
    "Apache's virtual host": ("shop.example:443 " + PLAIN, {"host": "shop.example:443"}),
    "Apache's common": (PLAIN.partition(' "-"')[0], {"agent": ""}),
    "Apache's no size": (PLAIN.replace(" 512 ", " - "), {"size": 0}),
    "Apache's quotes": (line('a" "b\\', escape=apache_escape), {"agent": 'a" "b\\'}),
    "Apache's empty user": (line(user='""', escape=str), {"user": '""'}),
    "Apache's host names": (line(address="gw.example"), {"address": "gw.example"}),
    "syslog": ("Jan  5 10:15:02 web1 nginx: " + PLAIN, {}),
    "syslog with priority and pid": ("<190>Jan 25 10:15:02 web1 nginx[7]: " + PLAIN, {}),
    "rsyslog": ("2024-01-25T10:15:02.123456+01:00 web1 nginx: shop.example " + PLAIN, SHOP),
    "RFC 5424": ("<190>1 2024-01-25T10:15:02Z web1 nginx 7 - - " + PLAIN, {}),
    "syslog and JSON": ("Jan 25 10:15:02 web1 nginx: " + IN_JSON, {}),
    "Docker's file": (json.dumps(DOCKER), {}),
    "Docker's file and JSON": (json.dumps(DOCKER | {"log": IN_JSON + "\n"}), {}),
    "docker compose logs": ("\x1b[36mweb-1  | \x1b[0m" + PLAIN, {}),
    "docker logs -t": ("2024-01-25T00:00:00.123456789Z " + PLAIN, {}),
    "Kubernetes": ("2024-01-25T00:00:00.123456789Z stdout F " + PLAIN, {}),
    "zgrep": ("/var/log/nginx/access.log.2.gz:" + PLAIN, {}),
    "Proxy Manager": (
        f'{WHEN} - - 429 - {MANAGED} [Gzip -] [Sent-to 198.51.100.2] "{CLAUDE}" "-"',
        SHOP | {"status": 429},
    ),
    "Proxy Manager, retried": (
        f'{WHEN} MISS 502, 200 200 - {MANAGED} [Gzip 1.28] [Sent-to app] "{CLAUDE}" "-"',
        SHOP | {"marks": BACKEND},
    ),
    "Proxy Manager's fallback": (f'{WHEN} 200 - {MANAGED} [Gzip 1.28] "{CLAUDE}" "-"', SHOP),
    "two spaces after the time": (PLAIN.replace("] ", "]  "), {}),
    "Pantheon": (PLAIN.replace("] ", "]  ") + f' 0.250 "{CLIENT}, 10.0.0.4"', {"seconds": 0.25}),
    "the status first": (PLAIN.replace(" 200", "").replace("] ", "]  200 "), {}),
    "the status first, one space": (PLAIN.replace(" 200", "").replace("] ", "] 200 "), {}),
    "Webinoly": (CACHED, SHOP | FROM_BACKEND),
    "Webinoly, retried": (CACHED.replace("0.250", "0.125, 0.125"), SHOP | FROM_BACKEND),
    "WordOps, a static file": (
        CACHED.replace("0.250 MISS", "- -") + ' "HTTP/2.0"',
        SHOP | {"marks": NO_BACKEND},
    ),
    "Discourse": (
        f'{WHEN} "shop.example" {FORUM} 0.250 0.251 "203.0.113.7" "1" "0.001" "-"',
        SHOP | FROM_BACKEND,
    ),
    "older Discourse": (f'{WHEN} {FORUM} - 0.250 "-"', {"seconds": 0.25, "marks": NO_BACKEND}),
    "LTSV": (f"{LTSV}\treqtime:0.251\tapptime:0.250\tvhost:shop.example", SHOP | FROM_BACKEND),
    "LTSV with brackets": (LTSV.replace(WHEN[1:-1], WHEN), {}),
    "LTSV by nginx's names": (
        LTSV.replace("host:", 'host:"shop.example"\tremote_addr:').replace("req:", "request:"),
        SHOP,
    ),
    "syslog and LTSV": ("Jan 25 10:15:02 web1 nginx: " + LTSV, {}),
    "zgrep and LTSV": ("access.log.2.gz:" + LTSV, {}),
    "JSON": (IN_JSON, {}),
    "JSON with a client": (
        IN_JSON.replace('"remote_addr', '"host": "shop.example", "client'),
        SHOP,
    ),
    "JSON with only a host": (IN_JSON.replace("remote_addr", "host"), {}),
    "JSON with 200.0": (json.dumps(json.loads(IN_JSON) | {"status": 200.0}), {}),
    "JSON by parts": (json.dumps(BY_PARTS | MEMBERS), {"target": "/docs?a=1"}),
    "JSON without escape=json": (IN_JSON.replace("docs", r"caf\xC3\xA9"), {"target": "/café"}),
    "JSON's own escapes": (IN_JSON.replace("/docs", r"\/\ud83d\ude00\""), {"target": '/😀"'}),
    "empty request": (PLAIN.replace("GET /docs HTTP/1.1", ""), {"method": "", "target": ""}),
    "TLS on the HTTP port": (
        PLAIN.replace("GET /docs HTTP/1.1", r"\x16\x03 \x01"),
        {"method": "", "target": ""},
    ),
    "HTTP/0.9": (PLAIN.replace(" HTTP/1.1", ""), {}),
    "space in the target": (line(target="/a b HTTP/1.0"), {"target": "/a b HTTP/1.0"}),
    "empty referer": (line(referer=""), {}),
    "escaped quote": (line('Slate 8" Pro'), {"agent": 'Slate 8" Pro'}),
    "escaped escape": (line(r"\x22"), {"agent": r"\x22"}),
    "raw bytes": (line("caf\udce9", escape=str), {"agent": "caf\udce9"}),
    "spaces in the user": (line(user="front desk [2]"), {"user": "front desk [2]"}),
    "IPv6": (line(address="2001:db8:7::"), {"address": "2001:db8:7::"}),
    "mapped IPv4": (line(address="::ffff:" + CLIENT), {}),
    "socket": (line(address="unix:"), {"address": "unix:"}),
    "another offset": (
        PLAIN.replace("25/Jan/2024:00:00:00 +0000", "24/Jan/2024:18:30:00 -0530"),
        {},
    ),
    "CRLF": (PLAIN + "\r\n", {}),
    "BOM": ("\ufeff" + PLAIN, {}),
    "NULs": ("\0" * 2 * MAX_LINE_BYTES + PLAIN, {}),
}
