"""Heavy traffic that may spend the savings: it meets the gate at most, and passes it."""

import pytest

from botguard.model.text import HOUR
from botguard.replay.incident import BROWSERS, GOOGLEBOT, SITE, post, visit
from tests.support.traffic import CHROME, SEEDS, START, Scene, crawler_agent, page, stranger


def few_networks(random):
    return f"{random.choice(('203.0.113', '198.19.1', '198.19.2'))}.{random.randrange(1, 255)}"


def cloudflare(random):
    return f"172.70.{random.randrange(2)}.{random.randrange(1, 4)}"


def unlisted_cdn(random):
    return f"203.0.113.{random.randrange(1, 3)}"


def flash_crowd(scene):
    scene.crowd(2, start=1, hours=2)


def flash_crowd_from_apps(scene):
    scene.crowd(2, start=1, hours=2, address=few_networks, referer="")


def mobile_app(scene):
    def make(random, time):
        target = f"/api/items/{random.randrange(9000)}"
        return page(time, few_networks(random), "okhttp/4.12.0", target)

    scene.stream("app", make, 3, start=1, hours=2)


def app_with_its_own_name(scene):
    agents = (
        "Corner Shop 3.2",
        "Shop/3.1 (iPhone; iOS 17.2; Scale/3.00)",
        "Shop/3.1 (Android 14; +https://shop.example) okhttp/4.12.0",
    )
    scene.stream("app", lambda r, t: page(t, stranger(r), r.choice(agents), post(r)), 2, 1, 2)


def google_from_two_addresses(scene):
    scene.stream(
        "search", lambda r, t: page(t, f"192.0.2.{r.choice((1, 2))}", GOOGLEBOT, post(r)), 2
    )


def uptime_monitor(scene):
    scene.stream("monitor", lambda r, t: page(t, "203.0.113.5", "Uptime-Kuma/1.23.11", "/"), 2)


def feed_readers(scene):
    agents = ("Feedly/1.0 (+http://www.feedly.com/fetcher.html)", "Miniflux/2.1", "FreshRSS/1.23")
    scene.stream("feeds", lambda r, t: page(t, few_networks(r), r.choice(agents), "/feed/"), 2)


def own_cron(scene):
    agent, target = f"WordPress/6.7.1; {SITE}", "/wp-cron.php?doing_wp_cron=1"
    scene.stream("cron", lambda r, t: page(t, "203.0.113.80", agent, target), 1)
    scene.stream("cron", lambda r, t: page(t, "127.0.0.1", "curl/8.5.0", post(r)), 2)


def web_app(scene):
    time = START + HOUR
    scene.add("people", visit(scene.random, time, "203.0.113.9", CHROME, "/app/", ""))

    def make(random, time):
        return page(time, "203.0.113.9", CHROME, f"/api/cell/{time}", referer=f"{SITE}/app/")

    scene.stream("people", make, 16_000 / 600, start=1, hours=1 / 6)


def webhooks(scene):
    agent = "Stripe/1.0 (+https://stripe.com/docs/webhooks)"
    scene.stream("hooks", lambda r, t: page(t, "203.0.113.7", agent, method="POST"), 3, 1, 2)


def behind_cloudflare(scene):
    scene.crowd(2, start=1, hours=2, address=cloudflare)


def behind_a_cdn_that_is_in_no_table(scene):
    random = scene.random
    for time in range(int(START + HOUR), int(START + 3 * HOUR)):
        agent = random.choice(BROWSERS)
        scene.add("people", visit(random, time, unlisted_cdn(random), agent, post(random), ""))


INNOCENT = (
    *(flash_crowd, flash_crowd_from_apps, mobile_app, app_with_its_own_name, uptime_monitor),
    *(feed_readers, own_cron, webhooks, behind_cloudflare),
    google_from_two_addresses,
)


@pytest.mark.parametrize(("seed", "assets"), [(SEEDS[0], True), (SEEDS[1], False)])
@pytest.mark.parametrize("add", INNOCENT)
def test_none_of_it_is_turned_away(add, seed, assets):
    scene = Scene(seed, hours=4.5, assets=assets)
    agent = crawler_agent("AhrefsBot")
    scene.stream("crawler", lambda r, t: page(t, few_networks(r), agent, post(r)), 0.03)
    add(scene)

    outcome = scene.run(background=8)

    assert {how for _, how in outcome.met} <= {"passed", "challenge"}
    assert all(outcome.stopped(who) == 0 for who in outcome.sent if who != "crawler")
    assert all(period.end for period in outcome.result.rules), "a useless gate was kept"


@pytest.mark.parametrize("add", [web_app, behind_a_cdn_that_is_in_no_table])
def test_what_cannot_be_told_from_one_disguised_address_is_at_most_challenged(add):
    scene = Scene(1, hours=4.5)
    add(scene)

    outcome = scene.run(background=8, cost=lambda r: (0.03, 0.03) if "/api/" in r.target else None)
    assert outcome.refused("people") == 0


def test_a_flash_crowd_gets_an_alert():
    scene = Scene(1, hours=4)
    flash_crowd(scene)

    assert scene.run(background=8).alerts_saying("It may be people")


def test_behind_a_cdn_crawlers_are_still_limited_and_the_operator_is_told_what_to_add():
    scene = Scene(1, hours=2, visits=0)
    scene.crowd(0.2, start=0, hours=2, address=cloudflare)
    agent = crawler_agent("GPTBot")
    scene.stream("crawler", lambda r, t: page(t, cloudflare(r), agent, post(r)), 1)
    outcome = scene.run()

    assert outcome.sources == {("crawler", "GPTBot")}
    assert outcome.stopped("crawler") > 0.5
    assert outcome.stopped("people") == 0
    (advice,) = outcome.alerts_saying("shows Cloudflare")
    assert "sudo botguard real-ip cloudflare" in advice.text
