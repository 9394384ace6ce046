"""The ways that word gets out: the alert channels and the heartbeat."""

from collections.abc import Iterator

from botguard.alerts.channels import (
    configured_channels,
    configured_names,
    host_name,
    ping,
    send_test,
)
from botguard.install.doctor.finding import RUN_SETUP, Finding, ok
from botguard.model.errors import BotguardError, ConfigError
from botguard.model.status import Status
from botguard.settings.schema import Settings

_UNREADABLE = "Check the file. If only root may read it, use sudo."


def check_channels(
    settings: Settings, status: Status | BotguardError, send: bool
) -> Iterator[Finding]:
    if not configured_names(settings):
        summary = "Neither Slack nor Pushover is set up, so alerts reach only the journal."
        yield Finding("failed" if send else "warning", summary, RUN_SETUP)
        return
    try:
        channels = configured_channels(settings)
    except ConfigError as error:
        yield Finding("failed", f"{error}.", _UNREADABLE)
        return
    saved = [] if isinstance(status, BotguardError) else status["channels"]
    errors = {each["name"]: each["error"] for each in saved if not each["healthy"]}
    for channel in channels:
        name = channel.name.title()
        fix = f"Check the keys under [{channel.name}], then run: sudo systemctl restart botguard"
        if send:
            try:
                send_test(channel, host_name(settings))
                yield ok(f"{name} took a test alert.")
            except BotguardError as error:
                yield Finding("failed", f"{error}.", fix)
                continue
        if channel.name in errors:
            yield Finding("failed", f"The daemon cannot reach {name}: {errors[channel.name]}.", fix)
        elif not send:
            yield ok(f"{name} is set up. To try it, add --send-test.")


def check_heartbeat(settings: Settings, send: bool) -> Iterator[Finding]:
    if not settings.heartbeat.configured:
        yield Finding(
            "note",
            "No heartbeat is set, and a dead host cannot send alerts.",
            "Set heartbeat.url, or see: botguard alarms --help",
        )
        return
    try:
        url = settings.heartbeat.reveal("url")
        if send:
            ping(url)
    except ConfigError as error:
        yield Finding("failed", f"{error}.", _UNREADABLE)
    except BotguardError as error:
        yield Finding("failed", f"The ping failed: {error}.", "Check the URL under [heartbeat].")
    else:
        yield ok("The monitor took a ping." if send else "It is set. To try it, add --send-test.")
