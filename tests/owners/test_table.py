"""What a file of owners gives, however it was saved."""

import gzip
import os
from ipaddress import ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from botguard.model.errors import ConfigError
from botguard.model.owners import NO_OWNERS, owner_label
from botguard.owners import build, rows
from botguard.owners.source import open_owners
from botguard.settings.schema import Settings

LINES = [
    "0.0.0.0\t192.0.1.255\t0\tNone\tNot routed",
    "192.0.2.0\t192.0.2.127\t64500\tUS\tExample Cloud",
    "192.0.2.128\t192.0.3.2\t64500\tUS\tExample Cloud",
    '198.51.100.0\t198.51.100.255\t4200000000\tFR\t"Réseau" SA',
    "::\t2001:db7:ffff:ffff:ffff:ffff:ffff:ffff\t0\tNone\tNot routed",
    "2001:db8::\t2001:db8:0:ffff:ffff:ffff:ffff:ffff\t64500\tUS\tExample Cloud",
    "2001:db8:5::10\t2001:db8:5::1f\t64501\tUS\t",
]
CLEAN = "\n".join(LINES) + "\n"
GZIPPED = gzip.compress(CLEAN.encode())


@pytest.fixture(scope="module")
def owners_in(tmp_path_factory):
    folder = tmp_path_factory.mktemp("owners")

    def read(content):
        path = folder / "ip2asn.tsv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return open_owners(Settings(state_dir=folder / "state", owners={"file": path}))

    return read


@pytest.mark.parametrize(
    ("address", "number"),
    [
        *(("192.0.1.255", 0), ("192.0.2.0", 64500), ("192.0.3.2", 64500), ("192.0.3.3", 0)),
        *(("0.0.0.0", 0), ("255.255.255.255", 0), ("198.51.100.0/24", 4200000000)),
        *(("::ffff:192.0.2.9", 64500), ("::192.0.2.9", 0), ("0:0:c000:209::", 0)),
        *(("2001:db8::/64", 64500), ("2001:db8:1::", 0), ("2001:db8:5::ffff", 64501)),
        *(("ffff::", 0), ("", 0), ("unix:", 0), ("192.0.2", 0), ("\udcff", 0), ("1\0", 0)),
    ],
)
def test_an_address_has_the_owner_of_its_range(owners_in, address, number):
    assert owners_in(CLEAN).find(address) == number


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        GZIPPED,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\r".join(reversed(LINES)),
        "\n# mine\nrange_start\trange_end\tAS_number\tcountry\tname\n\t\t\t\t\n" + CLEAN + "\n \n",
        CLEAN.replace("\t", " \t ").replace(" 6450", " AS6450").replace("\n", "\t\n"),
        "\n".join('"' + line.replace('"', '""').replace("\t", '"\t"') + '"' for line in LINES),
        CLEAN + "\ufeff" + CLEAN,
    ],
    ids=["clean", "gzip", "windows", "unsorted", "header", "padded", "quoted", "twice"],
)
def test_names_and_merged_networks(owners_in, content):
    owners = owners_in(content)
    found = {owner_label(owners, n): owners.networks(n) for n in (64500, 64501, 4200000000, 7, 0)}
    assert found == {
        "AS64500 (Example Cloud)": (
            "192.0.2.0/24",
            "192.0.3.0/31",
            "192.0.3.2/32",
            "2001:db8::/48",
        ),
        "AS64501": ("2001:db8:5::/64",),
        'AS4200000000 ("Réseau" SA)': ("198.51.100.0/24",),
        "AS7": (),
        "AS0": (),
    }


def test_the_ends_of_each_family_stay_apart(owners_in):
    owners = owners_in(
        "0.0.0.0\t255.255.255.255\t1\t\t\nff00::\tffff:ffff:ffff:ffff::\t1\t\t\n::\t::1\t1\t\t"
    )
    assert owners.networks(1) == ("0.0.0.0/0", "ff00::/8")
    assert owners.networks(1 << 8) == owners.networks(1 << 24) == owners.networks(2**32) == ()
    assert [owners.find(a) for a in ("0.0.0.0", "255.255.255.255", "::1", "x")] == [1, 1, 0, 0]


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12), st.integers(1, 3)), min_size=1))
def test_of_overlapping_ranges_the_later_and_then_the_narrower_wins(owners_in, ranges):
    base = ip_address("198.18.255.250")  # so that they cross into another /16
    ranges = [(min(a, b), max(a, b), number) for a, b, number in ranges]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(build, "_SORTED_AT_ONCE", 3)
        owners = owners_in("".join(f"{base + a}\t{base + b}\t{n}\t\t\n" for a, b, n in ranges))
    for place in range(-1, 14):
        holders = [(a, -b, number) for a, b, number in ranges if a <= place <= b]
        assert owners.find(str(base + place)) == max(holders, default=[0])[-1]


def test_a_name_is_short_visible_text(owners_in):
    row = b"192.0.2.%d\t192.0.2.%d\t%d\tUS\t%s\n"
    names = (b"\x1b[2J\xe9", b"n" * 61, b"\a" * 60, b"n" * 60)
    owners = owners_in(b"".join(row % (n, n, n, name) for n, name in enumerate(names, 1)))
    assert [owners.name(n) for n in (1, 2, 3, 4, 5)] == [
        *(r"\x1B[2J\xE9", "n" * 59 + "…", r"\x07" * 14 + r"\x0…", "n" * 60, "")
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN.replace("\t", ","), "line 1: expected five columns with tabs"),
        (CLEAN.replace("192.0.3.2", "192.0.3"), 'line 3: "192.0.3" is not an address'),
        (CLEAN.replace("0.0.0.0", "0"), 'line 1: "0" is not an address'),
        (CLEAN.replace("4200000000", "4.2E+09"), 'line 4: "4.2E+09" is not an AS number'),
        (CLEAN.replace("4200000000", "4294967296"), 'line 4: "4294967296" is not an AS number'),
        (CLEAN.replace("192.0.3.2", "192.0.1.2"), "line 3: the first address comes after"),
        (CLEAN.replace("192.0.3.2", "2001:db8::"), "line 3: one address is IPv4 and the other"),
        (CLEAN + "x" * 2001, "line 8: it is longer than 2,000 characters"),
        (CLEAN.encode("utf-16"), "line 1: it is not UTF-8 text"),
        (GZIPPED[:-9], "the compressed data is cut short"),
        (GZIPPED[:-8] + bytes(8), "the compressed data is damaged"),
        ("", "it holds no range with an owner"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_an_error_that_says_where_and_why(owners_in, content, words):
    with pytest.raises(ConfigError) as raised:
        owners_in(content)
    assert f"ip2asn.tsv: {words}" in str(raised.value)


@pytest.mark.parametrize(
    ("module", "limit", "words"),
    [
        (rows, "MAX_TEXT_BYTES", "MB of text"),
        (rows, "MAX_GZIP_BYTES", "larger than"),
        (rows, "MAX_LINES", "more than 2 lines"),
        (build, "MAX_OWNERS", "more than 2 owners"),
        (build, "_DEEPEST", "more than 2 deep"),
    ],
)
def test_a_table_has_a_size_limit(owners_in, monkeypatch, module, limit, words):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(ConfigError, match=words):
        owners_in(gzip.compress(f"{CLEAN}192.0.2.1\t192.0.2.2\t1\t\t".encode()))


@pytest.mark.parametrize("line", ["\n", "\r", "#\r\n", f"{LINES[0]}\n", f"{LINES[1]}\n"])
def test_too_many_lines_of_any_kind_are_refused_before_the_first_is_read(owners_in, line):
    with pytest.raises(ConfigError, match="more than 1,500,000 lines"):
        owners_in(gzip.compress(b"a bad first line\n" + line.encode() * 1_500_001, 1))


def test_a_pipe_or_a_device_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in ("/dev/zero", tmp_path / "pipe"):
        with pytest.raises(ConfigError, match="it is not a plain file"):
            open_owners(Settings(state_dir=tmp_path, owners={"file": path}))


def test_without_a_table_nobody_has_an_owner(tmp_path):
    owners = open_owners(Settings(state_dir=tmp_path))
    assert owners is NO_OWNERS
    assert (bool(owners), owners.find("192.0.2.1"), owners.networks(1)) == (False, 0, ())
    assert owner_label(owners, 64500) == "AS64500"
