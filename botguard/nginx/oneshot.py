"""What `botguard apply` does: apply the daemon's latest rules, and answer it."""

import time
from dataclasses import replace
from pathlib import Path

from botguard.model.bots import Directory
from botguard.model.events import Applied
from botguard.model.rules import RuleSet
from botguard.model.text import MINUTE
from botguard.nginx.apply import apply_rules
from botguard.nginx.files import write_atomically
from botguard.nginx.handover import latest_stamp, take_over, write_result
from botguard.settings.schema import Settings

MAX_ROUNDS = 5
RETRY_SECONDS = 2 * MINUTE
RECHECK_SECONDS = 15 * MINUTE  # the site may have gained a limit_req of its own


def apply_latest(settings: Settings, directory: Directory) -> tuple[RuleSet, Applied]:
    """Goes round again if the rules change meanwhile, so that older ones never win a race."""
    for _ in range(MAX_ROUNDS):
        stamp, rule_set, unreadable = take_over(settings.state_dir)
        applied = apply_rules(rule_set, settings, directory, time.time())
        applied = replace(applied, error=f"{unreadable} {applied.error}".strip())
        if stamp:
            write_result(settings.state_dir, stamp, applied)
        if stamp == latest_stamp(settings.state_dir):
            break
    return rule_set, applied


def note_next_run(path: Path, rule_set: RuleSet, applied: Applied, started: float) -> None:
    """botguard-expire.service reads this time with a shell, and starts no Python until then."""
    expiries = (rule.expires for rule in rule_set.rules if rule.expires and rule.expires > started)
    # An nginx that seemed stopped may have been starting, with the files as they were before.
    settled = not applied.error and (applied.live or not rule_set.rules)
    due = min([started + (RECHECK_SECONDS if settled else RETRY_SECONDS), *expiries])
    write_atomically(path, b"%d\n" % due)
