"""What a status says is wrong. `status --check` and `doctor` both go by this."""

from datetime import datetime

from botguard.model.status import Status
from botguard.model.text import MINUTE, duration

# An idle daemon saves once a minute.
STALE_SECONDS = 3 * MINUTE


def moment(iso_time: str) -> float:
    return datetime.fromisoformat(iso_time).timestamp()


def daemon_fault(status: Status, now: float) -> str:
    """Why these figures are not current; empty if they are."""
    age = now - moment(status["time"])
    if not status["running"]:
        return f"The daemon is not running. It last saved {duration(age)} ago"
    if age > STALE_SECONDS:
        return f"The daemon has saved nothing for {duration(age)}"
    return ""


def failed_jobs(status: Status) -> list[str]:
    return [
        f"The {job['name']} job failed, and will be tried again: {job['error']}"
        for job in status.get("jobs", ())
        if job["error"]
    ]


def faults(status: Status, now: float) -> list[str]:
    """Draining is not one: that is the guard at its ordinary work."""
    found = [daemon_fault(status, now), *status["problems"]]
    if status["pressure"] == "critical":
        found.append("Pressure is critical")
    found += (
        f"Alerts are not reaching {channel['name'].title()}"
        for channel in status["channels"]
        if not channel["healthy"]
    )
    return list(dict.fromkeys(filter(None, found)))
