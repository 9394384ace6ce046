"""A year of the real daemon on a made-up clock, to see how large its state grows."""

import logging
from itertools import islice
from pathlib import Path

from benchmarks import sample_log
from botguard.model.events import CloudWatchPoints, CreditPoint, HostSample
from botguard.model.text import DAY
from tests.support.channels import FakeSlack
from tests.support.daemon import START, Stepped, log_lines

ROUND_SECONDS = 3600
LINES_EACH_ROUND = 30


class SwingingHost:
    """A t4g.micro that drains for two days in each week, and then recovers."""

    def __init__(self) -> None:
        self._cpu_seconds, self._balance = 0.0, 288.0

    def poll(self, now: float) -> list[object]:
        cores = 0.3 if now // DAY % 7 < 2 else 0.1
        self._cpu_seconds += cores * ROUND_SECONDS
        self._balance = min(max(self._balance + (0.2 - cores) * ROUND_SECONDS / 60, 0), 288)
        point = CreditPoint(now - 300, self._balance)
        return [HostSample(now, self._cpu_seconds, 2), CloudWatchPoints([point])]


def megabytes_by_month(folder: Path, days: int = 365) -> list[float]:
    """The state folder's largest size in each month.

    No address, path or browser comes twice, a new crawler comes each day, the log rotates daily,
    and Slack is down throughout, so that its alerts pile up.
    """
    logging.getLogger("botguard").addHandler(logging.NullHandler())
    rounds = DAY // ROUND_SECONDS
    lines = sample_log.lines(days * rounds * LINES_EACH_ROUND, True, START, days * DAY)
    sizes = []
    with FakeSlack() as slack:
        slack.outage = (404, "no_service")
        host = {"enabled": False, "instance_type": "t4g.micro", "credit_mode": "standard"}
        guard = Stepped(
            folder, sampler=SwingingHost(), mode="enforce", aws=host, slack=slack.settings
        ).start()
        for day in range(days):
            guard.log.rename(f"{guard.log}.1")
            guard.append(
                log_lines(
                    guard.clock.now + ROUND_SECONDS, 100, f"Mozilla/5.0 (compatible; New{day}Bot/1)"
                )
            )
            for _ in range(rounds):
                guard.append("".join(islice(lines, LINES_EACH_ROUND)).encode())
                guard.run(ROUND_SECONDS, every=ROUND_SECONDS)
            guard.effects.clear()
            sizes.append(sum(path.stat().st_size for path in guard.state_dir.iterdir()) / 1e6)
        guard.stop()
    return [max(sizes[first : first + 31]) for first in range(0, days, 31)]
