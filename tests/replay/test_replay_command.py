import gzip
import json
import re
from collections import Counter
from random import Random

import pytest
from click.testing import CliRunner

from botguard.cli.main import main
from botguard.model.text import DAY, HOUR
from botguard.replay.incident import combined
from tests.support.engine import CLAUDEBOT
from tests.support.invented import spread, swarm, text_of
from tests.support.statuses import quiet, save
from tests.support.traffic import CHROME, START, moments, page


def crawl(seconds=2 * HOUR, agent=CLAUDEBOT, start=START):
    random = Random(1)
    return [
        combined(page(time, f"198.19.0.{random.randrange(1, 200)}", agent, f"/post/{time}"))
        for time in moments(random, start, seconds, 1)
    ]


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "access.log"
    path.write_text("".join(crawl()))
    return path


def run(*arguments, **options):
    return CliRunner().invoke(main, ["replay", *map(str, arguments)], **options)


def document(*arguments, **options):
    result = run(*arguments, "--json", **options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_a_period_is_replayed_as_if_the_log_held_nothing_else(log, tmp_path):
    inside = [text for text in crawl() if "2024:00:3" in text]
    (part := tmp_path / "part.log").write_text("".join(inside))
    period = ("--since", "2024-01-25 01:30", "--until", "2024-01-25 01:40", "--tz", "+01:00")

    assert document(log, *period) | {"lines": len(inside)} == document(part)
    assert "no request to replay in that period" in run(log, "--since", "2025-01-01").stderr


def test_with_no_instance_type_only_the_fixed_limits_act(log):
    replayed = document(log)

    assert (replayed["credits"], replayed["verdict"]) == (None, "uncertain")
    assert replayed["summary"][0].startswith("No verdict: add --instance-type")
    assert set(replayed["alerts"][0]) == {"time", "severity", "title", "text"}
    assert re.fullmatch(r"2024-01-25T00:1\d:\d\dZ", replayed["alerts"][0]["time"])
    rules = [(rule["source"], rule["per_minute"]) for rule in replayed["rules"]]
    assert rules == [("ClaudeBot", 16)]


def test_the_balances_follow_from_the_pages_served(log, tmp_path):
    refused = tmp_path / "refused.tsv"
    host = ("--instance-type", "t4g.micro", "--cpu-per-page", 0.5, "--background-cpu", 10)
    replayed = document(log, *host, "--refused", refused)

    lines = log.read_text().splitlines()
    stopped = [line.split("\t") for line in refused.read_text().splitlines()]
    assert {action for action, _ in stopped} == {"throttle"}
    assert {line for _, line in stopped} <= set(lines)
    assert replayed["refused"] == len(stopped)
    # The background takes all that the host earns, so each page served comes off the balance.
    credits = replayed["credits"]
    assert credits["lowest_unguarded"] == pytest.approx(288 - len(lines) / 120, abs=0.02)
    served = len(lines) - len(stopped)
    assert credits["lowest_guarded"] == pytest.approx(288 - served / 120, abs=0.02)


def test_it_enforces_the_given_settings_whatever_the_mode(log, tmp_path):
    config = tmp_path / "botguard.toml"
    config.write_text('mode = "observe"\n[crawlers.treat]\nClaudeBot = "block"\n')
    assert document(log, "--config", config)["refused"] == len(crawl())


def test_files_are_merged_by_time_whatever_their_names(log, tmp_path):
    lines, folder = crawl(), tmp_path / "split"
    folder.mkdir()
    (folder / "z.log").write_text("".join(lines[:3000:2]))
    (folder / "a.log.gz").write_bytes(gzip.compress("".join(lines[1:3000:2]).encode()))
    (folder / "m.log").write_text("".join(lines[3000:]))

    whole, split = document(log), document(folder)

    assert [r["per_minute"] for r in split["rules"]] == [r["per_minute"] for r in whole["rules"]]
    assert split["refused"] == pytest.approx(whole["refused"], rel=0.01)
    assert document("-", input=log.read_bytes()) == whole


def test_a_line_from_the_future_or_a_gap_of_years_does_not_derail_it(log):
    whole, lines = document(log), crawl()
    lines.insert(500, combined(page(START + 9000 * DAY, "198.18.0.1", CHROME)))
    log.write_text("".join([combined(page(START - 3000 * DAY, "198.18.0.1", CHROME)), *lines]))

    assert document(log, "--instance-type", "t4g.micro")["refused"] == pytest.approx(
        whole["refused"], rel=0.02
    )


def test_logs_joined_in_the_wrong_order_get_a_warning(log):
    log.write_text("".join(crawl(start=START + DAY) + crawl()))
    assert "out of order" in run(log).stderr


def test_log_text_stays_text_in_the_terminal_and_the_page(log, tmp_path):
    log.write_text("".join(crawl(agent=r"<script>x</script>[red]\x1B[2J Bot (+http://x.example)")))
    result = run(log, "--instance-type", "t4g.micro", "--html", tmp_path / "replay.html")

    assert "[red]\\x1B[2J" in result.stdout
    assert "\x1b" not in result.stdout
    html = (tmp_path / "replay.html").read_text()
    assert "&lt;script&gt;" in html
    assert "<script" not in html
    assert html.count('class="line ') == 2


def test_mistakes_get_a_message_and_no_log_is_overwritten(log, tmp_path):
    before = log.read_bytes()
    assert 'Did you mean "t4g.micro"' in run(log, "--instance-type", "t4g.mirco").stderr
    assert run("--refused", log, log).exit_code == 2
    assert log.read_bytes() == before

    log.write_text("2024/01/25 00:00:00 [error] 1#1: *1 open() failed\n")
    result = run(log)
    assert result.exit_code == 1
    assert "error log" in result.stderr


def host(cpu_per_page, background):
    options = ("--cpu-per-page", cpu_per_page, "--background-cpu", background)
    return "--instance-type", "t4g.nano", *options


@pytest.mark.parametrize(
    ("cpu_per_page", "background", "verdict", "why"),
    [
        (0.05, 1, "never at risk", "Without botguard, the balance stays at 144 of 144"),
        (1.5, 1, "saved", "Without botguard, the CPU credits run out on 25 Jan 01:4"),
        (0.4, 1, "saved", "has about 6 h left as the logs end. With it, the balance stays"),
        (0.2, 90, "not saved", "Other work alone takes all that the host earns"),
        (0.2, 20, "not saved", "With it, the balance falls to"),
    ],
)
def test_the_verdict_opens_the_text_the_page_and_the_document(
    log, tmp_path, cpu_per_page, background, verdict, why
):
    options = host(cpu_per_page, background)
    words = " ".join(run(log, *options, "--html", tmp_path / "r.html").stdout.split())

    assert words.startswith(f"{verdict.capitalize()}. Without botguard")
    assert why in words
    assert "default" not in words
    assert f"<h2>{verdict.capitalize()}.</h2>" in (tmp_path / "r.html").read_text()
    assert document(log, *options)["verdict"] == verdict


def test_a_burst_as_the_logs_end_is_no_risk_but_a_near_miss_is(log):
    later = [combined(page(START + 5 * HOUR, "198.18.0.1", CHROME))]
    log.write_text("".join(later + crawl(300, start=START + 7 * HOUR)))
    assert document(log, *host(0.5, 1))["verdict"] == "never at risk"

    log.write_text("".join(crawl() + later))
    replayed = document(log, *host(1.15, 1))
    assert 0 < replayed["credits"]["lowest_unguarded"] < 20
    assert replayed["verdict"] == "saved"


def test_defaults_are_named_beside_the_verdict_with_their_options(log):
    log.write_text("".join(crawl(600)))
    verdict, caveat, *_ = document(log, "--instance-type", "t4g.small")["summary"]
    assert verdict == "Never at risk, on default figures."
    assert caveat.endswith("Give yours with --cpu-per-page and --background-cpu.")

    replayed = document(log, "--instance-type", "t4g.small", "--background-cpu", 0)
    assert replayed["host"]["defaults"] == ["cpu_per_page"]
    assert replayed["summary"][1].endswith("Give yours with --cpu-per-page.")


def test_it_takes_what_the_daemon_has_learned_unless_told_otherwise(log, state_dir):
    learned = {"cpu_seconds_per_page": 1.5, "background_cpu_percent": 2.0}
    save(state_dir, quiet(START, instance_type="t4g.nano", page_cost_learned=True, **learned))

    replayed = document(log)
    assert replayed["credits"] == document(log, *host(1.5, 2))["credits"]
    assert replayed["summary"][:2] == [
        "Saved.",
        "As learned on this host, a page costs 1.5 CPU seconds and other work takes 2% of the "
        "instance.",
    ]
    other = document(log, "--instance-type", "t2.micro", "--cpu-per-page", 0.1)["host"]
    assert (other["cpu_per_page"], other["background_cpu"]) == (0.1, 4)  # of one vCPU, not two
    assert other["learned"] == ["background_cpu"]


def test_a_guess_of_the_daemons_or_a_damaged_state_leaves_the_defaults(log, state_dir):
    save(state_dir, quiet(START, instance_type="t4g.nano"))
    assert document(log)["host"]["defaults"] == ["cpu_per_page", "background_cpu"]

    save(state_dir, {"time": 7})
    assert document(log)["host"] is None


def test_every_source_that_was_refused_is_listed_with_its_count(log, tmp_path):
    config, refused = tmp_path / "botguard.toml", tmp_path / "refused.tsv"
    bots = ["GPTBot", "CCBot", "Bytespider", "Amazonbot", "AhrefsBot", "SemrushBot", "MJ12bot"]
    config.write_text("[crawlers.treat]\n" + "".join(f'{bot} = "block"\n' for bot in bots))
    others = [line for n, bot in enumerate(bots[1:], 1) for line in crawl(20 * n, bot)]
    log.write_text("".join(sorted(crawl() + others, key=lambda line: line.split()[3])))

    listed = document(log, "--config", config, "--refused", refused)["sources"]

    agents = Counter(line.split('"')[-2] for line in refused.read_text().splitlines())
    agents["ClaudeBot"] = agents.pop(CLAUDEBOT)
    assert [(source["name"], source["refused"]) for source in listed] == agents.most_common()
    shown = run(log, "--config", config).stdout.partition("Who was refused")[2]
    for name, count in agents.items():
        assert re.search(rf"^{name} +{count:,} ", shown, re.MULTILINE)


def test_a_robots_txt_leaves_out_only_what_crawlers_would_not_ask(tmp_path):
    robots = tmp_path / "robots.txt"
    robots.write_text("User-agent: *\nDisallow: /shop/\n")
    text = text_of(spread(50, target="/shop/{n}"), spread(20, target="/a/{n}"), swarm(30))
    result = CliRunner().invoke(main, ["replay", "-", "--json", "--robots", robots], input=text)
    assert json.loads(result.stdout)["requests"] == 50
