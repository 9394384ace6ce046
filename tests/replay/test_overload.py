"""`botguard replay` on floods that fill the backend."""

from collections import Counter
from random import Random

import pytest

from botguard.model.text import MINUTE
from botguard.replay.incident import FIRST_DAY, combined, flood, ordinary_day, own_line
from tests.replay.test_replay_command import document, run
from tests.support.traffic import CHROME, START, moments, page, stranger

HOST = ("--instance-type", "t4g.micro", "--cpu-per-page", 0.2, "--background-cpu", 0)


def write(folder, requests, line=own_line):
    (path := folder / "access.log").write_text("".join(map(line, requests)))
    return path


@pytest.mark.parametrize("line", [own_line, combined])
def test_it_counts_people_with_botguard_and_without(tmp_path, line):
    log, page_file = write(tmp_path, flood(Random(1)), line), tmp_path / "replay.html"
    replayed = document(log, *HOST, "--html", page_file)

    guarded, unguarded = replayed["people"]["guarded"], replayed["people"]["unguarded"]
    assert replayed["verdict"] == "saved"
    assert sum(guarded.values()) == sum(unguarded.values()) == 400
    assert guarded["refused"] < unguarded["refused"] / 2
    assert replayed["failed_pages"]["unguarded"] > 8000
    assert f"Of 400 visits by people, {guarded['served']} are served" in page_file.read_text()


def test_those_who_waited_are_listed_as_queued_but_not_counted_as_refused(tmp_path):
    log, listed = write(tmp_path, flood(Random(1))), tmp_path / "listed"
    listed.write_text("queue\tfrom an earlier run\n")
    replayed = document(log, *HOST, "--passes", "all", "--refused", listed)

    actions = Counter(line.partition("\t")[0] for line in listed.read_text().splitlines())
    assert sum(replayed["people"]["guarded"].values()) == 9400
    assert 0 < replayed["refused"] < actions["queue"]


def test_it_is_not_saved_by_a_gate_that_the_flood_might_pass(tmp_path):
    random = Random(1)
    readers = ordinary_day(random, START, visits=10_000)
    times = moments(random, START + 5 * MINUTE, 12 * MINUTE, 15)
    swarm = (page(time, stranger(random), CHROME, f"/?s={time}") for time in times)
    requests = sorted(r for r in (*readers, *swarm) if r.time < START + 17 * MINUTE)
    log = write(tmp_path, requests, combined)

    replayed = document(log, *HOST)

    assert "With it, the balance stays at" in " ".join(replayed["summary"])
    assert replayed["verdict"] == "not saved"
    assert "see --passes all" in replayed["summary"][1]
    assert document("-", *HOST, input=log.read_bytes()) == replayed


def test_an_overload_that_the_log_shows_is_not_charged_as_work(tmp_path):
    def as_it_went(request):
        into = request.time - FIRST_DAY - (12 * 60 + 5) * MINUTE
        if not (request.seconds and 0 < into < 200):
            return request
        took = min(4 * into, 40)
        status = 499 if took == 40 else 200
        return request._replace(time=request.time + took, seconds=took, status=status)

    replayed = document(write(tmp_path, sorted(map(as_it_went, flood(Random(1))))), *HOST)

    assert replayed["credits"]["lowest_unguarded"] > 275
    assert replayed["failed_pages"]["guarded"] < replayed["failed_pages"]["unguarded"] / 4
    assert replayed["people"]["guarded"]["refused"] < replayed["people"]["unguarded"]["refused"]


def test_bursts_and_lines_out_of_order_are_no_overload(tmp_path):
    random, requests = Random(1), []
    for hour in range(20):
        seconds = [random.randrange(60) for _ in range(200)] + [0] * 30
        requests += [page(START + 3600 * hour + at, stranger(random), CHROME) for at in seconds]

    output = run(write(tmp_path, requests, combined), *HOST).stdout

    assert output.startswith("Never at risk.")
    assert "refused 0 of 4,600 requests and sent 0 alerts" in " ".join(output.split())


def test_a_default_page_cost_does_not_make_an_overload_of_what_a_given_one_would(tmp_path):
    random = Random(1)
    times = moments(random, START, 2 * MINUTE, 9)
    log = write(tmp_path, (page(time, stranger(random), CHROME) for time in times), combined)
    host = ("--instance-type", "t2.micro")

    assert document(log, *host)["failed_pages"]["unguarded"] == 0
    assert document(log, *host, "--cpu-per-page", 0.2)["failed_pages"]["unguarded"] > 100
