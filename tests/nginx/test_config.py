import pytest

from botguard.install.includes import lacking_includes, with_includes
from botguard.nginx.config import read_config
from botguard.nginx.site import Site
from botguard.settings.nginx import Nginx as NginxSettings
from tests.support.doctor import findings
from tests.support.nginx import Nginx

HIDING = [
    "location / { content_by_lua_block {\n --[[ this one\n isn't cached ]]\n ngx.say('a')\n } }",
    """location / { content_by_lua_block { ngx.re.gsub(ngx.var.uri, [[["']+]], "") } }""",
    "server_rewrite_by_lua_block { local t = { 1 } -- it's }\n }",
    "ssl_client_hello_by_lua_block{ x = #t .. [==[ ]] } ]==] --[=[ { ]=] }",
    "location / { set_by_lua_block $a { return '\\'}' .. \"{\" } }",
    "# a folder, C:\\\n",
    "return 200 a}b#c${host}d;",
    "if ($a = '}') { return 403; }",
]


@pytest.mark.parametrize("text", HIDING)
def test_nothing_in_a_server_hides_the_next(tmp_path, text):
    config = tmp_path / "nginx.conf"
    servers = "".join(f"server {{ server_name {name}; {text} }}\n" for name in "ab")
    config.write_text(f"http {{\n{servers}access_log /a.log;\n}}\n")
    ours = {name: tmp_path / name for name in ("rules_file", "server_file")}
    settings = NginxSettings(config=config, **ours)
    site = Site(settings)
    assert [(server.name, server.guarded) for server in site.servers] == [
        ("a", False),
        ("b", False),
    ]
    assert ([log.path for log in site.access_logs], site.unread) == (["/a.log"], {})

    config.write_bytes(with_includes(site, lacking_includes(site, []), [])[config])
    site = Site(settings)
    assert [server.guarded for server in site.servers] == [True, True]
    assert site.takes_in(site.http.block[-1], settings.rules_file)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("a;\nb 'c;\n", "the quote on line 2 is never closed"),
        ("a;\nserver {\n", "what begins on line 2 has no end"),
        ("a;\nb c", "what begins on line 2 has no end"),
        ("a {\nb }", 'unexpected "}" on line 2'),
        ("init_by_lua_block { --[[ }", "the Lua block on line 1 has no end"),
        (None, "No such file or directory"),
    ],
)
def test_a_file_is_read_whole_or_named(tmp_path, text, why):
    (tmp_path / "main").write_text("include site;")
    if text:
        (tmp_path / "site").write_text(text)
    root, unread = read_config(tmp_path / "main")
    assert ([each.name for each in root.block], unread) == (["include"], {tmp_path / "site": why})


def test_doctor_and_the_applier_do_not_take_a_part_for_the_whole(tmp_path):
    site = tmp_path / "site.conf"
    site.touch()
    with Nginx(tmp_path / "nginx", http=f"include {site};") as nginx:
        assert nginx.apply().unguarded == ()
        assert "Every server block" in findings("nginx", tmp_path, nginx=nginx.section)

        site.write_text("server { 'a")
        in_doctor = findings("nginx", tmp_path, nginx=nginx.section)
        assert f"failed: {site} could not be parsed: the quote on line 1" in in_doctor
        assert "Every server block" not in in_doctor
        applied = nginx.try_apply()
        assert str(site) in applied.unguarded[0]
