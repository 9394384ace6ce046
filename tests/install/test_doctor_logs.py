import pytest

from tests.support.doctor import findings, run_doctor


def line(address, number, forwarded="-"):
    return (
        f'{address} - - [25/Jan/2024:10:00:00 +0000] "GET / HTTP/1.1" 200 512 "-" '
        f'"Mozilla/5.0 Firefox/{number % 50}.0" "{forwarded}"\n'
    )


@pytest.fixture
def log(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs/access.log"


def test_no_log_and_an_empty_log(tmp_path, log):
    assert findings("logs", tmp_path).startswith("failed: Nothing")
    log.touch()
    assert findings("logs", tmp_path).startswith("note: ")


def test_only_whole_lines_at_the_end_are_judged(tmp_path, log):
    log.write_text("junk\n" * 100_000 + line("203.0.113.7", 1) * 5000 + "203.0.113.7 - - [25/J")
    first = findings("logs", tmp_path).split("\n")[0].split()
    assert (first[0], first[2]) == ("ok:", first[6])


def test_a_line_that_does_not_parse_is_shown_as_text(tmp_path, log):
    log.write_bytes(b"[bold]\x1b[2J\xff\n")
    result = run_doctor(tmp_path)
    assert result.exit_code == 3
    assert r"[bold]\x1B[2J\xFF" in result.stdout
    assert "logs.format" in result.stdout


@pytest.mark.parametrize(
    "sections",
    [
        {"mode": "on"},
        {"logs": {"format": "$nothing"}},
        {"crawlers": {"treat": {"ClaudBot": "block"}}},
    ],
)
def test_bad_settings_exit_78(tmp_path, sections):
    assert run_doctor(tmp_path, **sections).exit_code == 78


def test_a_cdn_in_place_of_clients_gets_the_command_to_run(tmp_path, log):
    log.write_text("".join(line(f"172.68.1.{n}", n) for n in range(100)))
    found = findings("proxy", tmp_path)
    assert "shows Cloudflare" in found
    assert "sudo botguard real-ip cloudflare" in found


def test_cloudfront_in_place_of_user_agents_fails(tmp_path, log):
    request = '- - [01/Feb/2024:10:00:00 +0000] "GET / HTTP/1.1" 200 5 "-" "Amazon CloudFront"'
    log.write_text(f"10.0.0.5 {request}\n" * 100)
    found = findings("proxy", tmp_path)
    assert found.startswith("failed: 100% of ")
    assert "origin request policy AllViewer and the cache policy CachingDisabled" in found
    assert "In Lightsail, set the default to Cache nothing" in found
    assert "set_real_ip_from 10.0.0.5;" in found


def test_a_load_balancer_is_fine_once_it_is_trusted(tmp_path, log):
    log.write_text("".join(line("10.0.0.5", n, f"203.0.113.{n}") for n in range(100)))
    assert "set_real_ip_from 10.0.0.5;" in findings("proxy", tmp_path)
    assert findings("proxy", tmp_path, clients={"trusted_proxies": "10.0.0.0/8"}).startswith("ok")


def test_the_sites_own_calls_are_not_a_proxy(tmp_path, log):
    log.write_text(line("127.0.0.1", 1) * 90 + "".join(line(f"192.0.2.{n}", n) for n in range(9)))
    assert findings("proxy", tmp_path).startswith("ok")


@pytest.mark.parametrize(
    ("text", "proxies", "warns"),
    [
        (line("10.0.1.5", 1).replace("Mozilla/5.0", "ELB-HealthChecker/2.0"), [], True),
        (line("10.0.1.5", 1, "203.0.113.7"), [], True),
        (line("203.0.113.7", 1), ["10.0.0.0/16"], True),
        (line("127.0.0.1", 1, "203.0.113.7"), ["127.0.0.1"], False),
        (line("10.0.1.5", 1), [], False),
    ],
)
def test_a_balancer_calls_for_a_shared_secret(tmp_path, log, text, proxies, warns):
    log.write_text(text)
    clients, nginx = {"trusted_proxies": proxies}, {"config": str(tmp_path / "missing.conf")}
    assert ("pass_secret_file" in findings("proxy", tmp_path, clients=clients)) == warns
    nginx["pass_secret_file"] = str(tmp_path / "pass")
    assert "pass_secret_file" not in findings("proxy", tmp_path, clients=clients, nginx=nginx)
