from itertools import pairwise

from botguard.alerts.delivery import Failure
from botguard.alerts.outbox import MAX_WAITING, Outbox
from botguard.model.effects import Alert, StopPaging

DOWN = Failure("HTTP 500", retry_after=5)


def alert(severity, incident, time=0):
    return Alert(time, severity, incident, f"{incident} is {severity}", "\udcff")


def holding(*messages):
    outbox = Outbox("pushover")
    for message in messages:
        outbox.add(message)
    return outbox


def attempts(outbox, seconds, failure=None):
    made = []
    for second in range(seconds):
        if message := outbox.due(second):
            made.append((second, message))
            outbox.settle(message, failure, second, second)
    return made


def test_the_gravest_incident_goes_first_and_each_keeps_its_order():
    notice, warning = alert("info", "crawler"), alert("warning", "credits")
    page, stop = alert("critical", "credits"), StopPaging("credits")
    outbox = Outbox("pushover", holding(notice, warning, page, stop).save())
    assert attempts(outbox, 9) == [(0, warning), (1, page), (2, stop), (3, notice)]


def test_retries_slow_down_but_never_stop():
    times = [second for second, _ in attempts(holding(alert("info", "a")), 7200, DOWN)]
    waits = [later - earlier for earlier, later in pairwise(times)]
    assert waits == sorted(waits)
    assert (waits[0], waits[-1]) == (5, 300)


def test_a_message_refused_for_good_is_tried_once():
    outbox = holding(alert("info", "a"))
    assert len(attempts(outbox, 7200, Failure("HTTP 400", None))) == 1
    assert outbox.status()["healthy"] is False


def test_a_full_ledger_gives_up_notices_and_keeps_the_page():
    page = alert("critical", "credits")
    outbox = holding(page, *(alert("info", f"crawler {n}") for n in range(2 * MAX_WAITING)))
    assert (len(outbox.waiting), outbox.due(0)) == (MAX_WAITING, page)


def test_a_late_page_says_so_and_wakes_nobody_once_it_is_over():
    page = alert("critical", "credits")
    assert holding(page).as_sent(page, 60) == page
    late = holding(page).as_sent(page, 7200)
    assert (late.severity, late.text.split("\n")[0]) == (
        "critical",
        "Delayed: this was raised 2 h ago.",
    )
    assert holding(page, StopPaging("credits")).as_sent(page, 7200).severity == "warning"
