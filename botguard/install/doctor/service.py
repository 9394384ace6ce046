"""botguard itself: its settings, its daemon, and what that has fetched."""

import stat
from collections.abc import Iterator
from pathlib import Path

from botguard.install.doctor.finding import RUN_SETUP, Finding, ok, sentence
from botguard.model.errors import BotguardError
from botguard.model.events import PublishedRanges
from botguard.model.status import Status
from botguard.model.text import plural
from botguard.report.status_health import daemon_fault, failed_jobs
from botguard.settings.schema import Settings

_JOURNAL = "journalctl -u botguard -n 50"


def check_config(settings: Settings, path: Path | None) -> Iterator[Finding]:
    if path is None:
        yield Finding("note", "There is no settings file, so the defaults apply.", RUN_SETUP)
        return
    yield ok(f"{path} is valid.")
    if settings.mode == "observe":
        yield Finding("note", "botguard only observes.", 'To throttle, set mode = "enforce".')
    holders = {
        getattr(section, f"{name}_file") or path
        for section in settings.with_secrets
        if section.configured
        for name in section.secrets
    }
    holders.update(filter(None, [settings.nginx.pass_secret_file]))
    for holder in sorted(filter(_anyone_may_read, holders)):
        move = (
            "Move it to a file of its own (the *_file keys), or run:" if holder == path else "Run:"
        )
        fix = f"{move}\n  chmod o-r {holder}"
        yield Finding("warning", f"Any user can read the secret in {holder}.", fix)
    if (textfile := settings.metrics.textfile) and textfile.suffix != ".prom":
        fix = "End the name in metrics.textfile with .prom."
        yield Finding("warning", f"node_exporter will not read {textfile}.", fix)


def _anyone_may_read(path: Path) -> bool:
    try:
        open_above = all(folder.stat().st_mode & stat.S_IXOTH for folder in path.resolve().parents)
        return open_above and bool(path.stat().st_mode & stat.S_IROTH)
    except OSError:
        return False


def check_daemon(status: Status | BotguardError, now: float) -> Iterator[Finding]:
    if isinstance(status, BotguardError):
        problem, _, advice = str(status).partition(". ")
        yield Finding("failed", sentence(problem), advice)
    elif fault := daemon_fault(status, now):
        fix = f"See why, then start it again:\n  {_JOURNAL}\n  sudo systemctl restart botguard"
        yield Finding("failed", f"{fault}.", fix)
    else:
        yield ok(f"It is running, and has read {plural(status['lines'], 'line')}.")
        # The daemon has its own user and sandbox, so it can fail where these checks succeed.
        for problem in status["problems"]:
            fix = f"Its alert says what to do:\n  {_JOURNAL}"
            yield Finding("failed", f"It reports: {problem}.", fix)
        for failure in failed_jobs(status):
            yield Finding("warning", f"{failure}.", f"The journal may say more:\n  {_JOURNAL}")


def check_verification(settings: Settings, ranges: PublishedRanges) -> Iterator[Finding]:
    if not settings.verify.enabled:
        yield Finding("note", "Crawlers' claims are not verified, as verify.enabled is false.")
    elif ranges.crawlers:
        held = f"{plural(len(ranges.crawlers), 'crawler')} and {plural(len(ranges.cdns), 'CDN')}"
        yield ok(f"The published ranges of {held} are held.")
    else:
        yield Finding(
            "warning",
            "No crawler's published ranges have been fetched in the last 30 days.",
            "The daemon fetches them once it runs. It needs outbound HTTPS, or verify.feed_mirror.",
        )
