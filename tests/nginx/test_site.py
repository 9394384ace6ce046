import pytest

from botguard.nginx.site import COMBINED, Site
from botguard.settings.nginx import Nginx


@pytest.fixture
def site_of(tmp_path):
    def read(http):
        (tmp_path / "nginx.conf").write_text(f"stream {{ server {{ }} }}\nhttp {{\n{http}\n}}")
        return Site(Nginx(config=tmp_path / "nginx.conf", server_file=tmp_path / "ours.conf"))

    return read


def test_whether_the_include_is_there_and_early_enough(site_of, tmp_path):
    (tmp_path / "common.conf").write_text("include ./ours.conf;")
    site = site_of("""
        upstream app { server 127.0.0.1:9000; }
        server { server_name a; listen 80; include common.conf; return 204; }
        server { server_name b; rewrite ^ /x last; include ours.conf; }
        server { server_name c; location / { include ours.conf; } }
    """)
    found = [(each.names, each.guarded, each.bypass and each.bypass.name) for each in site.servers]
    assert found == [(("a",), True, None), (("b",), True, "rewrite"), (("c",), False, None)]


def test_logs_and_their_formats(site_of):
    site = site_of(r"""
        log_format tabs escape=json '$remote_addr\t' "\"$request\"";
        access_log /var/log/a.log;
        server { access_log b.log tabs buffer=32k; location /x { access_log off; } }
    """)
    assert [(log.path, log.format, log.escape) for log in site.access_logs] == [
        ("/var/log/a.log", COMBINED, "default"),
        ("b.log", '$remote_addr\t"$request"', "json"),
    ]


def test_realip_inside_a_location_is_too_late(site_of):
    real_ip = site_of("""
        real_ip_header CF-Connecting-IP;
        server { location / { set_real_ip_from 10.0.0.0/8; } }
    """).real_ip
    assert (real_ip.sources, real_ip.header) == (("10.0.0.0/8",), "CF-Connecting-IP")
    assert [each.line for each in real_ip.too_late] == [5]


def test_a_zone_or_a_word_in_a_map_is_not_a_limit(site_of):
    site = site_of("limit_req_zone $a zone=a:1m rate=1r/s; map $a $b { limit_req 1; }")
    assert not site.find("limit_req")


def test_a_file_that_cannot_be_parsed_is_named(site_of, tmp_path):
    (tmp_path / "odd.conf").write_text("}")
    unread = site_of("include odd.conf; include nginx.conf;").unread
    assert unread == {tmp_path / "odd.conf": 'unexpected "}" on line 1'}
