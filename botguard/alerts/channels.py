"""The channels that the settings name, and the heartbeat."""

import socket
import time

from botguard.alerts.delivery import Channel, request, why_unreachable
from botguard.alerts.pushover import Pushover
from botguard.alerts.slack import Slack
from botguard.model.effects import Alert
from botguard.model.errors import BotguardError
from botguard.settings.schema import Settings

CHANNEL_NAMES = (Slack.name, Pushover.name)


def host_name(settings: Settings) -> str:
    """What alerts call this host."""
    return settings.name or socket.gethostname().partition(".")[0]


def configured_names(settings: Settings) -> list[str]:
    """Unlike `configured_channels`, this reads no secret."""
    return [name for name in CHANNEL_NAMES if getattr(settings, name).configured]


def configured_channels(settings: Settings) -> list[Channel]:
    """ConfigError if a secret's file cannot be read."""
    channels: list[Channel] = []
    if settings.slack.configured:
        channels.append(Slack(settings.slack.reveal("webhook_url")))
    if (pushover := settings.pushover).configured:
        token, user = pushover.reveal("token"), pushover.reveal("user")
        channels.append(Pushover(pushover.api_url, token, user, host_name(settings)))
    return channels


def send_test(channel: Channel, host_name: str) -> None:
    """Send one alert now. BotguardError, with no secret in it, if it is not delivered."""
    title = f"{host_name}: test alert from botguard"
    text = "Alerts from this host will arrive here. Nothing is wrong."
    # A warning, so that the phone sounds as it will for a real one.
    if failure := channel.send(Alert(time.time(), "warning", "test", title, text)):
        raise BotguardError(f"{channel.name.title()} did not take the test alert: {failure.error}")


def ping(url: str) -> None:
    """The heartbeat. It blocks. Its BotguardError never holds the URL: that is the secret."""
    try:
        (answer := request(url)).close()
    except Exception as error:
        reason = why_unreachable(error)
        raise BotguardError(f"the heartbeat URL cannot be reached ({reason})") from None
    if answer.status >= 300:
        raise BotguardError(f"the heartbeat URL answered HTTP {answer.status}")
