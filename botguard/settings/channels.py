"""Settings for the places that alerts go to."""

from pathlib import Path

from pydantic import SecretStr

from botguard.settings.values import SecretUrl, SectionWithSecrets, Url, setting


class Slack(SectionWithSecrets):
    """Alerts through a Slack incoming webhook."""

    secrets = ("webhook_url",)

    webhook_url: SecretUrl | None = setting(
        None, "The webhook's URL.", "https://hooks.slack.com/services/..."
    )
    webhook_url_file: Path | None = setting(
        None, "Or a file that holds it.", "/etc/botguard/secrets/slack_webhook_url"
    )


class Pushover(SectionWithSecrets):
    """Alerts through Pushover. Critical ones repeat until acknowledged or resolved."""

    secrets = ("token", "user")

    token: SecretStr | None = setting(None, "The application's token.", "...")
    token_file: Path | None = setting(
        None, "Or a file that holds it.", "/etc/botguard/secrets/pushover_token"
    )
    user: SecretStr | None = setting(None, "The user or group key.", "...")
    user_file: Path | None = setting(
        None, "Or a file that holds it.", "/etc/botguard/secrets/pushover_user"
    )
    api_url: Url = setting("https://api.pushover.net", "Where the API is.")
