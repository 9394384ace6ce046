"""`botguard run`."""

from functools import partial
from pathlib import Path

import click

from botguard.cli.options import config_option
from botguard.settings.load import load_settings


@click.command()
@config_option
def run(config_path: Path | None) -> None:
    """Follow the logs, watch the credits, alert and throttle, until stopped.

    With no settings file it observes /var/log/nginx/*access.log and changes nothing. SIGHUP takes
    new settings, and keeps the old ones if the new are bad.

    \b
    Examples:
      botguard run
      botguard run --config ./botguard.toml
    """
    from botguard.daemon.service import Service  # not for `botguard --help`

    Service(partial(load_settings, config_path)).run()
