"""A shop whose visitors read three pages and pay, on a backend that serves 20 pages a second."""

from botguard.model.text import HOUR, MINUTE
from botguard.replay.incident import SITE
from tests.support.people import browser, home
from tests.support.traffic import START, Scene, moments, page

CHECKOUT = "/checkout/"
BEGINS = 2 * MINUTE / HOUR  # the trouble, in hours


def product(random):
    return f"/product/item-{int(300 ** random.random())}/"


def shopper(random, time, address=home, think=(1, 5), first=None):
    who, referer = (address(random), browser(random)), ""
    for number in range(3):
        target = first if first and not number else product(random)
        yield page(time, *who, target, referer=referer)
        referer = SITE + target
        for asset in () if number else ("/theme/style.css", "/theme/site.js"):
            yield page(time + 1, *who, asset, size=40000, referer=referer)
        time += random.randint(*think)
    yield page(time, *who, CHECKOUT, method="POST", referer=referer)


def add_shoppers(scene, per_second, start=0, hours=None, who="people", **manner):
    seconds = hours * HOUR if hours else scene.end - START - start * HOUR
    for time in moments(scene.random, START + start * HOUR, seconds, per_second):
        scene.add(who, shopper(scene.random, time, **manner))


def shop(seed, minutes):
    scene = Scene(seed, minutes / 60, visits=0)
    add_shoppers(scene, 1)
    return scene


def run(scene, cost=lambda request: (0.02, 0.2), **options):
    """Its pages mostly wait for a database, so the credits are no trouble."""
    return scene.run(workers=4, cost=cost, **options)
