"""A rule must match the very address that the engine reads from the log."""

import random

import pytest

from botguard.model.addresses import NetworkSet, client_of, real_address
from tests.support.nginx import rule

TRUSTED = ["127.0.0.1", "10.0.0.0/16", "2001:db8:ffff::/48"]
BLOCKED = ["203.0.113.7", "2001:db8:1:2::/64"]
HOPS = [
    *("203.0.113.7", "203.0.113.7:4711", "::ffff:203.0.113.7", "2001:db8:1:2::9"),
    *("[2001:db8:1:2::9]:443", "198.51.100.1", "2001:db8:2::1", "10.1.0.1", "unknown", ""),
    *("10.0.0.5", "10.0.0.5", "10.0.0.6:80", "2001:db8:ffff::1", "::ffff:10.0.0.5"),
]


@pytest.mark.parametrize("realip", [False, True], ids=["without realip", "with realip"])
def test_nginx_and_the_engine_find_the_same_client(start, realip):
    nginx = start(realip=realip, http="add_header X-Peer $remote_addr always;")
    nginx.apply(*(rule("client", key) for key in BLOCKED), clients={"trusted_proxies": TRUSTED})
    chance, refused = random.Random(1), 0
    for _ in range(600):
        forwarded = chance.choice([", ", ",", " , "]).join(
            chance.choices(HOPS, k=chance.randint(0, 4))
        )
        response = nginx.get(address=forwarded.strip())
        client = real_address(response.headers["X-Peer"], forwarded, NetworkSet(TRUSTED))
        assert (response.status == 403) == (client_of(client) in BLOCKED), forwarded
        refused += response.status == 403
    assert 100 < refused < 500


def test_a_forwarded_address_is_not_believed_from_anyone_else(start):
    nginx = start(realip=False)
    nginx.apply(rule("client", "203.0.113.7"), clients={"trusted_proxies": ["10.0.0.0/16"]})
    assert nginx.get(address="203.0.113.7").status == 200
