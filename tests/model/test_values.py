import re
import socket
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from botguard.model.addresses import NetworkSet, client_of, network_of, real_address
from botguard.model.instances import INSTANCE_TYPES
from botguard.model.paths import common_patterns
from botguard.model.patterns import asset_regex, swarm_regex
from botguard.model.targets import ASSET
from botguard.model.text import printable
from botguard.settings.policy import Pages


@pytest.mark.parametrize(
    ("address", "client", "network"),
    [
        ("203.0.113.9", "203.0.113.9", "203.0.113.0/24"),
        ("::ffff:203.0.113.9", "203.0.113.9", "203.0.113.0/24"),
        ("2001:DB8:7:8:9::1", "2001:db8:7:8::/64", "2001:db8:7::/48"),
        ("unix:", None, None),
        ("203.0.113.256", None, None),
    ],
)
def test_clients_and_networks(address, client, network):
    assert (client_of(address), network_of(address)) == (client, network)


@given(st.lists(st.tuples(st.ip_addresses(v=4), st.integers(1, 32))), st.ip_addresses(v=4))
def test_a_network_set_holds_just_the_addresses_of_its_networks(networks, address):
    inside = any(int(a) >> 32 - bits == int(address) >> 32 - bits for a, bits in networks)
    assert (str(address) in NetworkSet(f"{a}/{bits}" for a, bits in networks)) == inside


@pytest.mark.parametrize(
    ("peer", "forwarded", "client"),
    [
        ("10.0.0.1", "198.51.100.9, 203.0.113.7", "203.0.113.7"),
        ("10.0.0.1", "198.51.100.9, 203.0.113.7:4431, 10.0.0.2", "203.0.113.7"),
        ("10.0.0.1", "198.51.100.9, junk", "10.0.0.1"),
        ("203.0.113.7", "198.51.100.9", "203.0.113.7"),
    ],
)
def test_the_client_is_the_first_stranger_from_the_right(peer, forwarded, client):
    assert real_address(peer, forwarded, NetworkSet(["10.0.0.0/24"])) == client


@pytest.mark.parametrize(
    ("name", "cap", "baseline"),
    [
        ("t2.2xlarge", 1958.4, None),
        ("t3a.nano", 144, 32),
        ("t4g.micro", 288, 64),
        ("t8i.medium", 576, 256),
    ],
)
def test_instance_figures(name, cap, baseline):
    kind = INSTANCE_TYPES[name]
    assert (kind.max_balance, kind.baseline_mbps) == (pytest.approx(cap), baseline)


@given(st.text(st.characters(codec=None)))
def test_any_text_can_be_printed(text):
    assert printable(text).isprintable()


_PARTS = ("/", "a", ".css", ".JS", "?", "blame", "load.php", "_next/", "image", "File:", ".png")


@given(st.lists(st.sampled_from(_PARTS), max_size=8).map(lambda parts: "/" + "".join(parts)))
def test_nginx_and_the_engine_agree_on_what_is_an_asset(target):
    pages = Pages()
    in_nginx = re.match(asset_regex(pages.assets, pages.not_assets), target, re.IGNORECASE)
    assert bool(in_nginx) == (pages.targets().kind(target) == ASSET)


@given(st.lists(st.text('/a*?&="\\ ;$%é', max_size=12).map("/".__add__), min_size=1, max_size=4))
def test_whatever_a_swarm_asks_for_its_pattern_is_well_formed_and_matches_it(targets):
    for pattern in common_patterns(targets * 10):
        assert any(re.match(swarm_regex(pattern), target) for target in targets)


def test_the_suite_refuses_to_leave_loopback():
    # Raising the event that a connection would raise shows the guard at work, with no packet sent.
    with socket.socket() as unused, pytest.raises(PermissionError, match="loopback only"):
        sys.audit("socket.connect", unused, ("192.0.2.1", 80))
    code = "import sys; sys.audit('socket.getaddrinfo', 'host.invalid', 443, 0, 0, 0)"
    child = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "loopback only" in child.stderr
