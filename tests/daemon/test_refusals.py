"""Who was refused, and why; what is happening now; and how the visitors fared."""

import shlex
import time

import pytest

from botguard.model.references import Reference
from botguard.model.rules import TURN_URL
from botguard.model.text import DAY, HOUR, iso
from botguard.report.document import Facts
from botguard.report.status import status_report
from botguard.store.history import refusals as record
from tests.support.daemon import START
from tests.support.log_lines import FIREFOX, encoded, line
from tests.support.nginx import Nginx, wait_until

PERSON = "198.18.255.7"


@pytest.fixture
def nginx(tmp_path):
    with Nginx(tmp_path / "nginx", server="server_name shop.example;") as nginx:
        yield nginx


@pytest.fixture
def guard(start, nginx):
    return start(mode="enforce", nginx=nginx.section)


def log(guard, addresses, **fields):
    fields = {"agent": FIREFOX, "time": guard.clock.now} | fields
    guard.append(encoded("".join(line(address=each, **fields) for each in addresses)))


def scattered(count, first=0):
    return (f"198.18.{n // 250}.{n % 250}" for n in range(first, first + count))


@pytest.mark.parametrize("own_log", [True, False])
def test_a_reference_read_off_a_page_finds_its_rule_and_the_way_in(start, nginx, ask, own_log):
    own = nginx.folder / "logs/botguard.requests"
    logs = {"paths": [str(own if own_log else nginx.access_log)]} | (
        {"own": str(own)} if own_log else {}
    )
    guard = start(start=time.time(), mode="enforce", nginx=nginx.section, logs=logs)
    guard.give("block", "198.18.255.0/24")
    guard.run(3)
    page = nginx.get("/cart?token=secret", address=PERSON)
    reference = str(Reference.parse(page.body.decode()))
    wait_until(lambda: "/cart" in (own if own_log else nginx.access_log).read_text())
    guard.clock.now = max(guard.clock.now, time.time())
    guard.run(4)

    (found,) = ask(guard, "refusals", f"Reference: {reference.upper()}.", "--json")["refusals"]
    assert (found["client"], found["path"], found["action"]) == (PERSON, "/cart", "block")
    assert (found["rule"], found["reason"]) == ("198.18.255.0/24", "by command")
    assert reference.startswith(found["reference"]) or not own_log
    assert found["command"] in ask(guard, "refusals", reference)
    _, _, verb, target, *_ = shlex.split(found["command"])
    guard.give(verb, target)
    guard.run(3)
    assert nginx.get(address=PERSON).status == 200


@pytest.mark.parametrize(
    "flood", [["198.18.0.1"] * 4000, list(scattered(4000))], ids=["one", "many"]
)
@pytest.mark.parametrize("comes_first", [True, False])
def test_a_flood_does_not_push_out_the_one_person(guard, ask, monkeypatch, flood, comes_first):
    monkeypatch.setattr(record, "MAX_ROWS", 100)
    guard.give("block", "198.18.0.0/16")
    log(guard, [PERSON] * 3, target="/site.css")
    guard.run(3)
    for addresses in ([PERSON], flood)[:: 1 if comes_first else -1]:
        log(guard, addresses, status=403)
        guard.run(3)
    guard.run(HOUR, every=HOUR)

    assert len(ask(guard, "refusals", "--json")["refusals"]) <= 100
    assert len(ask(guard, "refusals", "--client", PERSON, "--json")["refusals"]) == 1


def test_it_is_narrowed_by_time_and_address_and_forgets_after_a_week(guard, ask):
    def clients(*options):
        return [each["client"] for each in ask(guard, "refusals", *options, "--json")["refusals"]]

    guard.give("block", "/shop/**", force=True)
    guard.run(3)
    log(guard, ["2001:db8::1"], status=403, target="/shop/a")
    log(guard, ["198.18.0.9"], status=403, target="/private")  # the site's own refusal
    guard.run(HOUR, every=HOUR / 2)
    reference = str(Reference.of("/shop/**", "block", guard.clock.now - 60, "beef"))
    log(guard, [PERSON], status=403, target="/shop/b")
    guard.run(3)

    assert clients() == [PERSON, "2001:db8::1"]
    assert clients("--since", "10m") == clients("--client", "198.18.0.0/16") == [PERSON]
    assert clients("--until", iso(START + 600)[11:16]) == ["2001:db8::1"]
    assert clients("--client", "2001:db8::2") == ["2001:db8::1"]
    assert clients("--site", "other.example") == []
    assert "--client" in ask(guard, "refusals", PERSON, status=2)
    (unrecorded,) = ask(guard, "refusals", reference, "--json")["refusals"]
    assert (unrecorded["client"], unrecorded["rule"]) == (None, "/shop/**")
    guard.run(8 * DAY, every=DAY)
    assert record.read_refusals(guard.state_dir) == []


def test_explain_owns_up_to_a_refusal_after_its_rule_has_ended(guard, ask):
    guard.give("block", PERSON, seconds=60)
    guard.run(3)
    refused = line(FIREFOX, guard.clock.now, PERSON, status=403)
    guard.append(encoded(refused))
    guard.run(HOUR, every=30)

    facts = ask(guard, "explain", refused, "--json")["facts"]
    assert facts["Refused by"] == f"{PERSON}: blocked"
    assert "Reason" not in facts


def test_status_shows_the_last_seconds_and_whether_the_last_step_helped(guard):
    def second(served, gated):
        log(guard, scattered(served), tail=" 4.000" if served > 5 else " 0.200")
        log(guard, scattered(gated, 100), status=429)
        guard.run(1)

    for _ in range(8):
        second(4, 0)
    guard.give("queue", "/**", per_minute=10)
    for _ in range(25):
        log(guard, scattered(7, 100), status=429, target=TURN_URL)
        second(2, 30)

    now = guard.status()["now"]
    assert (now["requests_per_second"], now["pages_served_per_second"]) == (39, 2)
    assert (now["gated_per_second"], now["refused_per_second"], now["waiting"]) == (30, 0, 7)
    assert (now["last_step"]["what"], now["last_step"]["helped"]) == ("Traffic to /** queued", True)
    blocks = status_report(guard.status() | {"running": True}, guard.clock.now).blocks
    (facts,) = (block.by_label for block in blocks if isinstance(block, Facts))
    assert facts["Held"].startswith("30/s gated, 7 waiting")
    guard.run(25)
    assert guard.status()["now"]["requests_per_second"] < 1


def test_history_has_the_slow_minutes_and_the_waits(guard, ask):
    guard.run(60 - guard.clock.now % 60)
    for second in range(0, 180, 4):
        log(guard, scattered(3), status=504)
        log(guard, scattered(4 if second < 20 else 0, 9), status=429, target=TURN_URL)
        log(guard, scattered(3 if second == 20 else 0, 9), status=303, target=TURN_URL)
        guard.run(4)
    guard.run(180, every=10)

    found = ask(guard, "history", "--json")
    assert (found["slow_minutes"], found["waited"], found["gave_up"]) == (3, 4, 1)
    assert found["wait_seconds"] == 3 * 20 + 16
    assert "4 visitors waited in a queue, for 19 s on average" in ask(guard, "history")


def test_history_says_when_it_was_stopped_or_only_observing(guard, ask):
    guard.give("block", PERSON)
    guard.run(2 * HOUR, every=HOUR / 2)
    guard.stop()
    guard.clock.now += DAY
    guard.start().run(HOUR, every=HOUR / 2)
    guard.reconfigure(mode="observe")
    switched = guard.clock.now
    guard.run(5)

    text, found = " ".join(ask(guard, "history").split()), ask(guard, "history", "--json")
    assert "was not running from" in text
    assert "was only observing from" in text
    assert (len(found["stopped"]), len(found["observing"])) == (1, 1)
    observed, enforced = found["rules"]
    assert (observed["live"], observed["ended"], enforced["live"]) == (False, None, True)
    assert iso(switched) <= enforced["ended"] <= iso(switched + 5)


def test_a_rules_refusals_are_those_of_the_period(guard, ask):
    guard.give("block", PERSON)
    guard.run(3)
    for count in (50, 7):
        log(guard, [PERSON] * count, status=403)
        guard.run(DAY, every=DAY / 4)

    found = ask(guard, "history", "--since", "30h", "--json")
    assert found["rules"][0]["refused"] == found["refused_by_rules"] == 7
