"""The waiting room, the pace of a pass, and the throttle on what holds none."""

import re
import time

import pytest

from botguard.model.rules import PACE_BURST, PASS_URL, TURN_URL, burst_for
from botguard.nginx.challenge_pass import recent
from tests.support.nginx import BROWSER, Nginx, rule
from tests.support.passes import Visitor, action_of, aged

URL = "/shop/red?size=9&b=2"
ASK = f"{TURN_URL}?{URL}"
GATE = rule("swarm", "/**", "challenge")


def queue(rate=60_000, path="/shop/**", **fields):
    return rule("swarm", path, "queue", per_minute=rate, **fields)


@pytest.fixture(scope="module")
def roomy(tmp_path_factory):
    with Nginx(tmp_path_factory.mktemp("nginx")) as nginx:
        nginx.apply(queue())
        yield nginx


def admitted(nginx, count=30, **request):
    """Of that many strangers, who ask at once."""
    return nginx.statuses(count, ASK, method="POST", **request).count(303)


def holding(nginx, kind, age):
    visitor = Visitor(nginx)
    visitor.jar = aged(nginx, kind, age)
    return visitor


def several_sites(folder, *names):
    nginx = Nginx(folder, server="server_name NAME;")
    start, server = nginx.config.read_text().rstrip().removesuffix("}").split("server {")
    servers = "".join(f"server {{{server.replace('NAME', name)}" for name in names)
    nginx.config.write_text(f"{start}{servers}}}")
    return nginx


def test_a_visitor_is_let_in_at_the_url_that_they_asked_for(roomy):
    visitor = Visitor(roomy)
    page = visitor.get(URL)
    assert (page.status, action_of(page), visitor.jar) == (429, ASK, {})
    assert (page.headers["Cache-Control"], page.headers["Retry-After"]) == ("no-store", "5")
    assert b"This site is busy" in page.body
    answer = visitor.post(ASK)
    assert (answer.status, answer.headers["Location"]) == (303, URL)
    assert answer.headers["Cache-Control"] == "no-store"
    assert [visitor.get(target).status for target in (URL, "/shop/other")] == [200, 200]


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        ({"method": "POST"}, 405),
        ({"agent": "git/2.39.5"}, 200),
        ({"target": "/shop/feed/"}, 200),
        ({"target": "/shop/a.css"}, 200),
        ({"headers": {"Sec-Fetch-Dest": "empty"}}, 200),
        ({"headers": {"Cookie": "sessionid=1"}}, 429),
    ],
)
def test_only_page_loads_wait_whoever_they_claim_to_be(roomy, sent, status):
    assert roomy.get(**{"target": URL, **sent}).status == status


def test_a_turn_holds_for_one_network_agent_and_site_and_cannot_be_edited(roomy):
    visitor = Visitor(roomy)
    visitor.enter(URL)
    for other in ({"address": "198.18.0.1"}, {"agent": f"{BROWSER}1"}, {"headers": {"Host": "b"}}):
        assert visitor.get(URL, **other).status == 429
    turn = visitor.jar["botguard"]
    for place in (10, 11, 22, len(turn) - 1):  # in the time, the nonce and the seal
        visitor.jar["botguard"] = turn[:place] + "10"[turn[place] == "1"] + turn[place + 1 :]
        assert visitor.get(URL).status == 429


def test_half_of_the_room_is_kept_for_those_who_have_waited(nginx):
    nginx.apply(queue(36))
    assert admitted(nginx) == 1 + burst_for(18)
    waited = holding(nginx, "w", 20).cookie
    assert admitted(nginx, headers=holding(nginx, "w", 0).cookie) == 0
    assert admitted(nginx, headers=holding(nginx, "w", 2000).cookie) == 0
    assert admitted(nginx, headers=waited, address="198.18.0.1") == 0
    assert admitted(nginx, headers=waited) == burst_for(36) - burst_for(18)


def test_a_refusal_shows_the_same_form_and_gives_a_stamp_that_is_never_renewed(nginx):
    nginx.apply(queue(1))
    admitted(nginx)
    visitor = Visitor(nginx)
    refusal = visitor.post(ASK)
    assert (refusal.status, action_of(refusal)) == (429, ASK)
    assert refusal.headers["Cache-Control"] == "no-store"
    assert list(visitor.jar) == ["botguard_wait"]
    assert "Set-Cookie" not in visitor.post(ASK).headers
    visitor.jar["botguard_wait"] = f"w{int(time.time()) - 60}-000000"
    visitor.post(ASK)
    assert visitor.jar == {"botguard_wait": ""}


def test_a_new_rate_puts_nobody_out_and_forgets_nothing(nginx):
    nginx.apply(queue(24))
    inside, waiting = Visitor(nginx), holding(nginx, "w", 20)
    inside.enter(URL)
    admitted(nginx)
    nginx.apply(queue(25))
    assert inside.get(URL).status == 200
    assert admitted(nginx) == 0
    assert waiting.post(ASK).status == 303


def test_a_second_tab_takes_no_room_and_earns_no_longer_turn(nginx):
    nginx.apply(queue(1))
    visitor = Visitor(nginx)
    visitor.enter(URL)
    turn = dict(visitor.jar)
    admitted(nginx)
    assert (visitor.post(ASK).status, visitor.jar) == (303, turn)


def test_a_turn_ends_by_itself_and_is_then_a_pass(nginx):
    nginx.apply(queue(), GATE, rule("swarm", "/**", "throttle", per_minute=1, trait="no-pass"))
    assert nginx.statuses(5, URL, method="POST") == [405] * 3 + [429] * 2
    for kind, age, queued, gated in [
        ("t", 995, 200, 200),
        ("t", 2000, 429, 200),
        ("p", 0, 429, 200),
        ("p", 99_990, 429, 200),
        ("t", 200_000, 429, 429),
        ("t", -200_000, 429, 429),
    ]:
        visitor = holding(nginx, kind, age)
        assert (visitor.get(URL).status, visitor.get("/").status) == (queued, gated), (kind, age)
        assert visitor.post(URL).status == (405 if gated == 200 else 429), (kind, age)


@pytest.mark.parametrize("leading", [5, 7, 9])
def test_the_next_period_is_found_across_every_carry(start, leading):
    regex = f'"~^w{recent(leading)}"'
    nginx = start(
        http=f'map "$arg_then $arg_now.000 0123456789" $is {{ {regex} 1; }}',
        location="return 200 $is;",
    )
    period = 10 ** (10 - leading)
    for then in (1798566253, 1799999999, 1999999999, 1800000000, 1798599990, 1798566999):
        for now in (then + step for step in (-period, 0, 1, period, 2 * period, 11 * period)):
            expected = b"1" * (now // period - then // period in (0, 1))
            assert nginx.get(f"/?then=w{then}&now={now}").body == expected, (then, now)


@pytest.mark.parametrize("gates", [(), (GATE,)], ids=["alone", "beside a gate"])
def test_nothing_but_admission_gives_a_turn(nginx, gates):
    nginx.apply(queue(1), *gates)
    admitted(nginx)
    chosen = f"t{int(time.time())}0123456789ab-nought-000000"
    odd = (f"{PASS_URL}/%74urn", f"{TURN_URL}/../../pass", f"/a/..{TURN_URL}", f"/{TURN_URL}")
    for cookie in ({}, {"botguard": chosen}, aged(nginx, "t", 2000)):
        for target in (URL, ASK, TURN_URL, PASS_URL, f"{PASS_URL}?{TURN_URL}?/", *odd):
            for method in ("GET", "HEAD", "POST"):
                visitor = Visitor(nginx)
                visitor.jar = dict(cookie)
                answer = visitor.get(target, method=method)
                assert not re.search(rb"[pt]\d{10}", answer.body)
                assert visitor.get(URL).status == 429, (cookie, target, method)
                assert gates or visitor.jar.get("botguard") == cookie.get("botguard")


def test_each_site_has_its_own_room_and_the_rest_share_one(tmp_path):
    with several_sites(tmp_path, "a", "b", "c", "d") as nginx:
        named = (queue(600, site="a"), queue(24, "/x", site="a"), queue(24, site="b"))
        nginx.apply(*named, queue(36), rule("swarm", "/**", "challenge", site="b"))
        counts = [admitted(nginx, headers={"Host": site}) for site in "abcd"]
        assert counts == [1 + burst_for(12), 1 + burst_for(12), 1 + burst_for(18), 0]
        passes = [nginx.get(PASS_URL, method="POST", headers={"Host": site}) for site in "abc"]
        assert ["Set-Cookie" in each.headers for each in passes] == [False, True, False]


@pytest.mark.parametrize("left", [(), (GATE,)])
def test_when_the_queue_goes_whoever_was_waiting_is_sent_on_without_a_turn(nginx, left):
    nginx.apply(*left)
    answer = nginx.get(ASK, method="POST")
    assert (answer.status, answer.headers["Location"]) == (303, URL)
    assert "Set-Cookie" not in answer.headers


def test_many_rates_take_few_zones(nginx):
    nginx.apply(
        *(
            rule("client", f"198.18.0.{n}", "queue", site=f"s{n}", per_minute=n, pace=n)
            for n in range(1, 200)
        )
    )
    assert nginx.rules_file.read_text().count("limit_req_zone") < 3 * 30
    assert "warn" not in nginx.test().stderr


@pytest.mark.parametrize("action", ["challenge", "queue"])
@pytest.mark.parametrize(("pace", "burst"), [(20, PACE_BURST), (6, burst_for(6))])
def test_each_pass_has_its_own_pace_for_pages_and_posts(nginx, action, pace, burst):
    nginx.apply(rule("swarm", "/shop/**", action, per_minute=60_000, pace=pace))
    hasty, other = Visitor(nginx), Visitor(nginx)
    assert nginx.get(URL, headers={"Cookie": "sessionid=1"}).status == 429
    hasty.enter(URL)
    other.enter(URL)
    assert hasty.post(URL).status == 405
    assert [hasty.get(URL).status for _ in range(burst + 1)] == [200] * burst + [429]
    page, post = hasty.get(URL), hasty.post(URL)
    assert (page.headers["Refresh"], page.headers["Cache-Control"]) == (f"5; url={URL}", "no-store")
    assert (post.status, post.headers["Refresh"]) == (429, None)
    assert b"try again" in page.body
    assert b"send your form again" in post.body
    assert [hasty.get(target).status for target in ("/shop/a.css", "/about")] == [200, 200]
    assert other.get(URL).status == 200


def test_there_is_no_pace_where_it_cannot_be_exact(start):
    nginx = start(
        http="limit_req_zone $host zone=own:1m rate=999r/s; limit_req_status 403;",
        server="limit_req zone=own burst=99 nodelay;",
    )
    assert nginx.apply(queue(pace=1)).shedding
    visitor = Visitor(nginx)
    visitor.enter(URL)
    assert {visitor.get(URL).status for _ in range(30)} == {200}


@pytest.mark.parametrize(
    "query", ["a=1&copy=2&reg=3", "a&amp;b&lt&sol;&not", "&".join(["para=1&b=2"] * 9), "a='&$host"]
)
def test_the_form_keeps_a_query_that_looks_like_html(roomy, query):
    assert Visitor(roomy).enter(f"/shop/?{query}").headers["Location"] == f"/shop/?{query}"


@pytest.mark.parametrize("back", ["//b.example/", "/\\b.example", "https://b.example", "", "@b"])
def test_admission_leads_only_to_this_site(roomy, back):
    assert roomy.get(f"{TURN_URL}?{back}", method="POST").headers["Location"] == "/"
