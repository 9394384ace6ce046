import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

from botguard.crawlers import reverse_dns
from botguard.crawlers.dns_lookup import judge, make_resolver
from botguard.crawlers.reverse_dns import ReverseDns
from botguard.model.bots import Bot
from botguard.settings.schema import Settings
from botguard.settings.services import address_and_port
from tests.support.dns import SILENCE, FakeDns

GOOGLEBOT = Bot("Googlebot", "search", dns_suffixes=(".googlebot.com",))
ADDRESS, NAME = "198.51.100.7", "crawl-7.googlebot.com"


@pytest.fixture
def server():
    with FakeDns() as stand_in:
        yield stand_in


def verdict(server, address=ADDRESS, suffixes=GOOGLEBOT.dns_suffixes, seconds=5):
    return judge(make_resolver([address_and_port(server.address)]), address, suffixes, seconds)


@pytest.mark.parametrize(
    ("logged", "address"),
    [(ADDRESS, ADDRESS), (f"::ffff:{ADDRESS}", ADDRESS), ("2001:DB8:0::7", "2001:db8::7")],
)
def test_a_name_that_leads_back_to_the_address_is_verified(server, logged, address):
    server.add_reverse(address, "other.example")
    server.add_forward(NAME, "198.51.100.8")
    server.add_host(address, NAME.upper())
    assert verdict(server, logged) == "verified"


@pytest.mark.parametrize(
    "name", ["host.example", "notgooglebot.com", "googlebot.com.example", r"x\.googlebot.com"]
)
def test_a_name_under_another_domain_is_spoofed_and_never_looked_up(server, name):
    server.add_host(ADDRESS, name)
    assert verdict(server) == "spoofed"
    assert [kind for kind, _ in server.questions] == ["PTR"]


def test_no_name_or_a_name_that_leads_elsewhere_is_spoofed(server):
    assert verdict(server) == "spoofed"
    server.add_reverse(ADDRESS, NAME)
    assert verdict(server) == "spoofed"
    server.add_forward(NAME, "198.51.100.8")
    assert verdict(server) == "spoofed"


@pytest.mark.parametrize("kind", ["PTR", "A"])
@pytest.mark.parametrize("failure", ["SERVFAIL", "REFUSED", SILENCE])
def test_a_failed_look_up_is_unknown(server, kind, failure):
    server.add_host(ADDRESS, NAME)
    server.failures[kind] = failure
    assert verdict(server, seconds=0.1) == "unknown"


def test_records_that_the_real_crawler_lacks_prove_nothing(server):
    server.add_reverse(ADDRESS, "baiduspider-7.crawl.baidu.com")
    assert verdict(server, suffixes=[".baidu.com"]) == "unknown"
    assert verdict(server, "2001:db8::7", [".crawl.commoncrawl.org"]) == "unknown"
    assert verdict(server, suffixes=[".crawl.amazonbot.amazon"]) == "unknown"
    assert verdict(server, "unix:") == "unknown"


def checker(server, **verify):
    return closing(ReverseDns(Settings(verify={"dns_servers": server.address, **verify})))


def test_one_child_answers_a_run_of_questions(server):
    server.add_host(ADDRESS, NAME)
    others = set(psutil.Process().children())
    with checker(server) as dns:
        assert dns.verify(GOOGLEBOT, ADDRESS) == "verified"
        children = set(psutil.Process().children()) - others
        assert dns.verify(GOOGLEBOT, "203.0.113.9") == "spoofed"
        assert set(psutil.Process().children()) - others == children
        assert len(children) == 1


def test_the_child_leaves_when_idle_and_comes_back_when_needed(server, monkeypatch):
    monkeypatch.setattr(reverse_dns, "LINGER_SECONDS", 0.05)
    server.add_host(ADDRESS, NAME)
    others = set(psutil.Process().children())
    with checker(server) as dns:
        assert dns.verify(GOOGLEBOT, ADDRESS) == "verified"
        deadline = time.monotonic() + 20
        while set(psutil.Process().children()) - others:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        assert dns.verify(GOOGLEBOT, ADDRESS) == "verified"


def test_nothing_is_asked_when_it_is_off_or_the_crawler_has_no_names(server):
    with checker(server, enabled=False) as off, checker(server) as on:
        assert off.verify(GOOGLEBOT, ADDRESS) == "unknown"
        assert on.verify(Bot("ClaudeBot", "ai-training"), ADDRESS) == "unknown"
    assert not server.questions


def test_the_daemons_side_imports_neither_dnspython_nor_an_http_client():
    program = (
        "import sys; from botguard.crawlers import ranges, reverse_dns;"
        "sys.exit('dns' in sys.modules or 'http.client' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
