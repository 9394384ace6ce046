import ctypes
import json
import struct
import subprocess
import sys

import pytest

from botguard.host import nic

ROUTE_HEADER = "Iface Destination Gateway Flags RefCnt Use Metric Mask MTU Window IRTT\n"
ANY = "0" * 32

IN_A_NAMESPACE = """
import json, subprocess
from botguard.host import nic
from botguard.host.sampler import LocalSampler
from botguard.settings.schema import Settings

for command in (
    "link add name near type veth peer name far",
    "link set near up",
    "link set far up",
    "address add 192.0.2.5/24 dev near",
    "route add default dev near",
):
    subprocess.run(["ip", *command.split()], check=True)
*_, own, sample = LocalSampler(Settings()).poll(0)
print(json.dumps([
    nic.default_interface(),
    nic.driver_statistics("near")["peer_ifindex"],
    json.loads(subprocess.check_output(["ip", "-j", "link", "show", "far"]))[0]["ifindex"],
    own.addresses,
    sample.bytes_out is not None,
]))
"""


def test_a_real_driver_and_route_in_a_private_network_namespace():
    unshare = ["unshare", "--map-root-user", "--net"]
    probe = " ".join(unshare) + " ip link add type veth"
    if subprocess.run(probe, shell=True, capture_output=True).returncode:
        pytest.skip("needs iproute2, and root or unprivileged user namespaces")
    output = subprocess.check_output([*unshare, sys.executable, "-c", IN_A_NAMESPACE])
    interface, counter, peer_index, addresses, counts_bytes = json.loads(output)
    assert (interface, addresses, counts_bytes) == ("near", ["192.0.2.5"], True)
    assert counter == peer_index


def test_ena_counters_are_picked_by_name_even_if_the_driver_grows_meanwhile(monkeypatch):
    counters = {
        "tx_timeout": 1,
        "bw_out_allowance_exceeded": 2**40,
        "conntrack_allowance_available": 450_878,
        "queue_0_tx_cnt": 7,
    }

    def ioctl(handle, request, ifreq):
        pointer = struct.unpack_from("16sP", ifreq)[1]
        names = b"".join(name.encode().ljust(32, b"\0") for name in counters)
        reply = {
            0x37: struct.pack("=IIQI", 0x37, 0, 2, 2),
            0x1B: struct.pack("=III", 0x1B, 1, 4) + names,
            0x1D: struct.pack("=II4Q", 0x1D, 4, *counters.values()),
        }[ctypes.c_uint32.from_address(pointer).value]
        ctypes.memmove(pointer, reply, len(reply))

    monkeypatch.setattr(nic.fcntl, "ioctl", ioctl)
    assert nic.allowances("ens5") == {
        "bw_out_allowance_exceeded": 2**40,
        "conntrack_allowance_available": 450_878,
    }


@pytest.mark.parametrize("interface", ["lo", "no-such-nic"])
def test_other_interfaces_have_no_allowances(interface):
    assert nic.allowances(interface) == {}


def test_the_default_route_with_the_lowest_metric_wins(tmp_path, monkeypatch):
    monkeypatch.setattr(nic, "PROC_NET", tmp_path)
    assert nic.default_interface() is None
    (tmp_path / "ipv6_route").write_text(
        f"{ANY} 00 {ANY} 00 {ANY} 00000001 00000001 00000000 00200200 lo\n"
        f"{ANY} 00 {ANY} 00 {ANY} 00000400 00000001 00000000 00000003 ens7\n"
    )
    assert nic.default_interface() == "ens7"
    (tmp_path / "route").write_text(
        ROUTE_HEADER + "tun0 00000000 0100080A 0003 0 0 0 00000080 0 0 0\n"
        "ens6 00000000 0100000A 0003 0 0 1000 00000000 0 0 0\n"
        "ens5 00000000 0100000A 0003 0 0 200 00000000 0 0 0\n"
    )
    assert nic.default_interface() == "ens5"
