"""A site's varied, ordinary traffic, and the heavy things that people and their apps do."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from botguard.model.events import OwnerTable
from botguard.model.text import DAY, HOUR, MINUTE
from botguard.owners.source import open_owners
from botguard.replay.incident import SITE, daytime
from botguard.settings.schema import Settings
from tests.support.traffic import PASSES, START, Scene, moments, page, stranger

_WEBKIT = "AppleWebKit/537.36 (KHTML, like Gecko)"
_DESKTOPS = (
    "Windows NT 10.0; Win64; x64",
    "Macintosh; Intel Mac OS X 10_15_7",
    "X11; Linux x86_64",
)
_PHONES = ("Android 10; K", "Android 14; SM-S918B", "Android 13; Pixel 7", "Android 12; moto g52")
_THEME = ("/theme/style.css", "/theme/site.js", "/theme/font.woff2", "/uploads/header.jpg")
CLOUD = 64500
_ISPS = 300


def browser(random, newest=131, spread=2.0):
    """Mostly the latest few versions, with a long tail."""
    version = newest - int(random.expovariate(1 / spread))
    desktop, kind = random.choice(_DESKTOPS), random.random()
    if kind < 0.4:
        return f"Mozilla/5.0 ({desktop}) {_WEBKIT} Chrome/{version}.0.0.0 Safari/537.36"
    if kind < 0.65:
        phone = random.choice(_PHONES)
        return f"Mozilla/5.0 (Linux; {phone}) {_WEBKIT} Chrome/{version}.0.0.0 Mobile Safari/537.36"
    if kind < 0.88:
        major, minor = version // 8 + 2, version % 8
        return (
            f"Mozilla/5.0 (iPhone; CPU iPhone OS {major}_{minor} like Mac OS X) "
            f"AppleWebKit/605.1.15 (KHTML, like Gecko) Version/{major}.{minor} Safari/604.1"
        )
    return f"Mozilla/5.0 ({desktop}; rv:{version}.0) Gecko/20100101 Firefox/{version}.0"


def home(random):
    """At one of many providers, of which a few are large."""
    provider = int(_ISPS ** random.random())
    return (
        f"2001:db8:{0x1000 + 64 * provider + random.randrange(64):x}:{random.getrandbits(16):x}::1"
    )


def in_the_cloud(random):
    return f"198.19.{random.randrange(256)}.{random.randrange(1, 255)}"


@cache
def owners(cloud=CLOUD):
    rows = [f"198.19.0.0\t198.19.255.255\t{cloud}\tUS\tEXAMPLE-CLOUD"]
    for number in range(_ISPS):
        first = 0x1000 + 64 * number
        last = f"2001:db8:{first + 63:x}:ffff:ffff:ffff:ffff:ffff"
        rows.append(f"2001:db8:{first:x}::\t{last}\t{65000 + number}\tDE\tISP-{number}")
    with TemporaryDirectory() as folder:
        (path := Path(folder, "owners.tsv")).write_text("\n".join(rows) + "\n")
        settings = Settings.model_validate({"state_dir": folder, "owners": {"file": path}})
        return OwnerTable(open_owners(settings))


def article(number):
    return f"/{2015 + number % 9}/{1 + number % 12:02}/post-{number}/"


def what_people_read(random):
    kind = random.random()
    if kind < 0.62:
        return article(int(3000 ** random.random()))
    if kind < 0.76:
        return "/"
    if kind < 0.84:
        return f"/category/{random.choice(('news', 'howto', 'travel'))}/page/{random.randrange(9)}/"
    if kind < 0.92:
        return random.choice(("/shop/", f"/shop/item-{random.randrange(200)}/"))
    if kind < 0.95:
        return f"/?s=word{random.randrange(500)}"
    return random.choice(("/about/", "/team/repo1", "/team/repo2/issues", "/cgit/"))


def visit(random, time, address=None, first=None, referer=None):
    """A third of visitors have the assets cached, and a tenth never send a referer."""
    address, agent = address or home(random), browser(random)
    cached, private = random.random() < 0.33, random.random() < 0.1
    target = first or what_people_read(random)
    if referer is None:
        referer = random.choice(("", "https://www.google.com/", "https://news.example/"))
    while True:
        yield page(time, address, agent, target, referer="" if private else referer)
        referer = SITE + target
        for asset in _THEME if not cached else ():
            yield page(
                time + 1, address, agent, asset, size=40000, referer="" if private else referer
            )
        cached, time = True, time + random.randrange(5, 150)
        if random.random() < 0.004:
            yield page(time, address, agent, "/wp-comments-post.php", method="POST", status=302)
        if random.random() > 0.5:
            return
        target = what_people_read(random)


def site(seed, hours, visits=3000, assets=True):
    """Readers, search engines, feed readers, a monitor, an editor and a little probing."""
    scene = Scene(seed, hours, visits=0, assets=assets)
    random = scene.random
    for day in range(int(START), int(scene.end), DAY):
        for _ in range(visits):
            if (time := daytime(random, day)) < scene.end:
                scene.add("people", visit(random, time))
    readers = [(home(random), random.choice(("Miniflux/2.1", "FreshRSS/1.23"))) for _ in range(8)]
    scene.stream("people", lambda r, t: page(t, *r.choice(readers), "/feed/"), 8 / HOUR)
    scene.stream("people", lambda r, t: page(t, "203.0.113.5", "Uptime-Kuma/1.23", "/"), 1 / 300)
    editor = (home(random), browser(random), "/wp-admin/admin-ajax.php")
    scene.stream("people", lambda r, t: page(t, *editor, method="POST"), 1 / 600)
    scene.stream("probes", lambda r, t: page(t, stranger(r), "", "/.env", status=404), 1 / 200)
    return scene


# Each of these adds to a scene, from so many hours in.


def _one_client(agent, target, per_second, minutes, **fields):
    def add(scene, start):
        address = home(scene.random)

        def make(random, time):
            return page(time, address, agent, target.format(random.getrandbits(32)), **fields)

        scene.stream("app", make, per_second, start, minutes / 60)

    return add


def _many_clients(clients, agent, target, per_second, minutes, **fields):
    def add(scene, start):
        addresses = [home(scene.random) for _ in range(clients)]

        def make(random, time):
            number = random.randrange(clients)
            wanted = target.format(random.randrange(10**6))
            return page(time, addresses[number], agent.format(number), wanted, **fields)

        scene.stream("app", make, per_second, start, minutes / 60)

    return add


def _crowd(per_second, minutes, address=home, first=None):
    def add(scene, start):
        random = scene.random
        for time in moments(random, START + start * HOUR, minutes * MINUTE, per_second):
            target = first and first + random.choice(("", f"?fbclid={random.getrandbits(60):x}"))
            requests = visit(random, time, address(random), target)
            scene.add("app", (request._replace(forwarded=PASSES) for request in requests))

    return add


def _missing_images(scene, start):
    random = scene.random
    address, agent, time = home(random), browser(random), int(START + start * HOUR)
    images = (f"/media/{number}" for number in range(300))
    scene.add("app", (page(time, address, agent, i, status=404, referer=SITE) for i in images))


_FIREFOX = "Mozilla/5.0 (X11; Linux x86_64; rv:131.0) Gecko/20100101 Firefox/131.0"
_CHAT = f"Mozilla/5.0 (Macintosh) {_WEBKIT} Mattermost/5.6 Chrome/120.0 Electron/28.1 Safari/537.36"
_SYNC = "Mozilla/5.0 (Linux) mirall/3.11.0 (Nextcloud, ubuntu-6.5 ClientArchitecture: x86_64)"
_MASTODON = "http.rb/5.1.1 (Mastodon/4.2.0; +https://server{}.example/)"
_STRIPE = "Stripe/1.0 (+https://stripe.com/docs/webhooks)"

HEAVY_USES = {
    "a photo app": _one_client("Immich_Android_1.94", "/api/assets/{:x}/thumbnail", 4, 25),
    "a photo app under its library's name": _one_client("Dart/3.3 (dart:io)", "/t/{:x}", 4, 25),
    "a web app with no referer": _one_client(_FIREFOX, "/core/preview?fileId={}", 2.5, 20),
    "a chat client": _one_client(_CHAT, "/api/v4/channels/{:x}/posts", 0.2, 120),
    "apt": _one_client("Debian APT-HTTP/1.3 (2.6.1)", "/pool/main/p{}_all.deb", 6, 5),
    "a sync client": _one_client(
        _SYNC, "/remote.php/dav/f/{:x}", 5, 20, method="PROPFIND", status=207
    ),
    "a TV": _one_client("Roku/DVP-12.5", "/videos/1/hls/{}.ts", 0.5, 100, size=2_000_000),
    "git": _many_clients(
        40, "git/2.39.{}", "/team/r{}.git/info/refs?service=git-upload-pack", 1, 30
    ),
    "link previews": _many_clients(900, _MASTODON, article(7), 7.5, 2),
    "federation": _many_clients(300, _MASTODON, "/inbox", 1, 90, method="POST", status=202),
    "feed readers": _many_clients(500, "NetNewsWire/6.{} (RSS Reader)", "/feed/", 1, 90),
    "payment webhooks": _many_clients(3, _STRIPE, "/?wc-api=stripe", 3, 30, method="POST"),
    "carrier NAT": _crowd(0.4, 90, lambda random: f"203.0.113.{100 + random.randrange(3)}"),
    "300 missing images": _missing_images,
    "a flash crowd": _crowd(2, 60, first="/2024/01/a-new-post/"),
    "twenty times the readers": _crowd(0.7, 120),
}
