"""Who meets the challenge, and what its pass is good for."""

import html
import re
from http.cookies import SimpleCookie

import pytest

from botguard.nginx import challenge_pass
from botguard.nginx.files import beside
from tests.support.nginx import BROWSER, Nginx, rule, wait_until
from tests.support.passes import Visitor

HOT = "/shop/red?filter_size=9"
SHOP = rule("swarm", "/shop/**", "challenge")
BALANCER, EDGE, OTHER_EDGE = "10.0.0.5", "104.16.0.1", "172.64.9.1"


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    with Nginx(tmp_path_factory.mktemp("nginx")) as nginx:
        nginx.apply(SHOP)
        yield nginx


def earn(nginx, target=HOT, **request):
    """The cookie that the page's form earns, as a header."""
    visitor = Visitor(nginx)
    assert visitor.enter(target, **request).status == 303
    return visitor.cookie


@pytest.mark.parametrize(
    "sent",
    [
        {},
        {"method": "HEAD"},
        {"agent": ""},
        {"target": "/shop/a.git/commit/1f"},
        {"target": "/shop/info/refs?filter_size=9"},
        {"headers": {"Cookie": "botguard=0123456789abcdef; _ga=1; wordpress_test_cookie=1"}},
        {"headers": {"Cookie": "i_like_gitea=9f; _gitlab_session=1; _mastodon_session=1"}},
        {"headers": {"Cookie": "my_sessionid=1; sessionid=; a=_t=1"}},
        {"headers": {"Sec-Fetch-Dest": "document"}},
    ],
)
def test_a_browsers_page_request_is_challenged(gated, sent):
    response = gated.get(**{"target": HOT, **sent})
    assert response.status == 429
    assert response.headers["Content-Type"] == "text/html"
    assert response.headers["Cache-Control"] == "no-store"
    assert "Set-Cookie" not in response.headers  # or any client that retries would pass


@pytest.mark.parametrize(
    "sent",
    [
        {"target": "/about"},
        {"target": "/shop/red/FEED/"},
        {"target": "/shop/sitemap.xml"},
        {"target": "/shop/a.git/info/refs?service=git-upload-pack"},
        {"method": "POST"},
        {"agent": "git/2.39.5"},
        {"agent": "Mozilla/5.0 (compatible; BINGBOT/2.0)"},
        {"headers": {"Authorization": "Bearer 1"}},
        {"headers": {"Sec-Fetch-Dest": "empty"}},
    ],
)
def test_what_cannot_or_need_not_pass_is_spared(gated, sent):
    expected = 405 if "method" in sent else 200  # nginx's answer to a POST for a static file
    assert gated.get(**{"target": HOT, **sent}).status == expected


@pytest.mark.parametrize(
    "name",
    [
        "wordpress_logged_in_5c0d",
        "my_wikiUserID",
        "gitea_incredible",
        "persistent",
        "known_sign_in",
        "_session_id",
        "SSESS" + "0f" * 16,
        "DW" + "0f" * 16,
        "_t",
        "nc_username",
        "ghost-members-ssr",
        "joomla_user_state",
        "xf_user",
        "remember_web_59ba",
        "sessionid",
    ],
)
def test_someone_signed_in_is_spared(gated, name):
    for cookies in (f"{name}=7", f"a=1; {name}=7; b=2"):
        assert gated.get(HOT, headers={"Cookie": cookies}).status == 200


@pytest.mark.parametrize(
    ("earned_at", "neighbour", "stranger"),
    [
        ("203.0.113.7", "203.0.113.200", "203.0.11.37"),
        ("::ffff:203.0.113.7", "203.0.113.8", "::ffff:203.0.114.7"),
        ("2001:db8:1:2::7", "2001:db8:1:2:a:b:c:d", "2001:db8:1:3::7"),
    ],
)
def test_a_pass_holds_for_one_network_agent_and_site(gated, earned_at, neighbour, stranger):
    cookie = earn(gated, address=earned_at)
    assert gated.get("/shop/other", address=neighbour, headers=cookie).status == 200
    assert gated.get(HOT, address=stranger, headers=cookie).status == 429
    assert gated.get(HOT, address=earned_at, agent=f"{BROWSER}1", headers=cookie).status == 429
    elsewhere = cookie | {"Host": "other.example"}
    assert gated.get(HOT, address=earned_at, headers=elsewhere).status == 429


def test_a_pass_outlasts_changes_of_rules_but_not_of_the_secret(nginx):
    nginx.apply(SHOP)
    cookie = earn(nginx)
    search = rule("swarm", "/search?q", "challenge")
    nginx.apply(search)
    assert nginx.get("/search?q=1", headers=cookie).status == 200
    secret = beside(nginx.rules_file, "secret")
    assert secret.stat().st_mode & 0o777 == 0o600
    secret.unlink()
    nginx.apply(search)
    wait_until(lambda: nginx.get("/search?q=1", headers=cookie).status == 429, seconds=2)


def test_a_cookie_holds_the_last_four_networks_and_no_list_of_guesses(gated):
    addresses, cookie = ["2001:db8::1", *(f"198.18.{n}.1" for n in range(4))], {}
    for address in addresses:
        cookie = earn(gated, f"/shop/{address}", address=address, headers=cookie)
    statuses = [gated.get("/shop/next", address=at, headers=cookie).status for at in addresses]
    assert statuses == [429, 200, 200, 200, 200]
    guesses = earn(gated)["Cookie"].replace("nought-", "nought-" + "000000." * 4)
    assert gated.get(HOT, headers={"Cookie": guesses}).status == 429


def test_a_failed_pass_earns_a_brief_ticket_for_that_url_alone(nginx, monkeypatch):
    monkeypatch.setattr(challenge_pass, "TICKET_DIGITS", 10)  # one second
    nginx.apply(SHOP)
    failed = earn(nginx, address="198.18.1.1")

    def status(target, cookie):
        return nginx.get(target, address="198.18.3.1", headers=cookie).status

    def ticket_that_works():
        cookie = earn(nginx, address="198.18.2.1", headers=failed)
        return status(HOT, cookie) == 200 and cookie

    ticket = wait_until(ticket_that_works)
    assert status(f"{HOT}1", ticket) == 429
    wait_until(lambda: status(HOT, ticket) == 429, seconds=2)


def test_behind_a_proxy_or_a_cdn_the_pass_is_bound_to_the_visitor(start):
    realip = "set_real_ip_from 127.0.0.1; real_ip_header X-Peer;"
    nginx = start(realip=False, http=realip)
    nginx.apply(SHOP, clients={"trusted_proxies": [BALANCER]})

    def holds(first, then):
        cookie = earn(nginx, address=first[1], headers={"X-Peer": first[0]})
        return nginx.get(HOT, address=then[1], headers=cookie | {"X-Peer": then[0]}).status == 200

    ann, bob = "203.0.113.7", "198.18.0.7"
    assert holds((EDGE, ann), (OTHER_EDGE, ann))
    assert not holds((EDGE, ann), (EDGE, bob))
    assert not holds((BALANCER, ann), (BALANCER, f"{ann}, {bob}"))
    assert not holds((ann, ann), (bob, ann))
    assert holds((EDGE, None), (OTHER_EDGE, None))
    assert holds((BALANCER, f"{ann}, {EDGE}"), (BALANCER, f"{ann}, {OTHER_EDGE}"))


def test_the_button_gives_a_pass_even_where_the_site_rewrites_every_url(start):
    nginx = start(server="rewrite ^ /page last;")
    nginx.apply(SHOP)
    action = re.search(r'action="([^"]+)"', nginx.get(HOT).body.decode())[1]
    assert "Set-Cookie" not in nginx.get(action).headers
    response = nginx.get(action, method="POST")
    assert (response.status, response.headers["Location"]) == (303, HOT)
    value = SimpleCookie(response.headers["Set-Cookie"])["botguard"].value
    assert nginx.get(HOT, headers={"Cookie": f"botguard={value}"}).status == 200


@pytest.mark.parametrize("back", ["//other.example/", "/\\other.example", "https://a.example", ""])
def test_the_button_leads_only_to_this_site(gated, back):
    assert gated.get(f"/.botguard/pass?{back}", method="POST").headers["Location"] == "/"


def test_the_url_the_cookie_and_the_contact_line_stay_text(nginx):
    contact = 'Zoë\'s <b>desk</b>: "$host" \\ ; } &amp; 😀'.ljust(200, "😀")
    nginx.apply(SHOP, nginx=nginx.section | {"challenge_contact": contact})
    cookie = {"Cookie": 'botguard=none-123456"<b>'}
    page = nginx.get('/shop/"><b>', headers=cookie).body.decode("ascii")
    assert "<b>" not in page
    assert html.unescape(re.search("<footer>\n<p>(.*)</p>", page)[1]) == contact
    assert "warn" not in nginx.test().stderr
