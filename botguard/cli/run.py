"""`botguard run`."""

import os
from pathlib import Path
from shlex import quote

import click

from botguard.cli.options import config_option, warn
from botguard.model.errors import ConfigError
from botguard.settings.example import toml_value
from botguard.settings.file import DEFAULT_PATH
from botguard.settings.load import load_settings, own_state_dir
from botguard.store.folder import unusable


@click.command()
@config_option
def run(config_path: Path | None) -> None:
    """Follow the logs, watch the credits, alert and throttle, until stopped.

    With no settings file it observes the logs that nginx's configuration names, and changes
    nothing. So it does for an ordinary user beside an installed botguard. SIGHUP takes new
    settings, and keeps the old ones if the new are bad.

    \b
    Examples:
      botguard run
      botguard run --config ./botguard.toml
    """
    from botguard.daemon.service import Service  # not for `botguard --help`

    status = "botguard status"
    if config_path is None and (config_path := trial_settings()):
        warn(f"the installed botguard is another user's, so this is a trial with {config_path}")
        status += f" --config {quote(str(config_path))}"
    Service(config_path, status).run()


def trial_settings() -> Path | None:
    """None unless the installed botguard is another user's. Edits to the file are kept."""
    if os.geteuid() == 0 or not _is_anothers():
        return None
    path = own_state_dir() / "trial.toml"
    try:
        path.parent.mkdir(0o750, parents=True, exist_ok=True)
        if not path.exists():
            path.write_text(f"state_dir = {toml_value(str(path.parent))}\n", "utf-8")
    except OSError as error:
        raise unusable(path.parent, error.strerror) from None
    return path


def _is_anothers() -> bool:
    try:
        state_dir = load_settings().state_dir
    except ConfigError:
        return not os.access(DEFAULT_PATH, os.W_OK)
    try:
        return state_dir.stat().st_uid != os.geteuid() and not os.access(state_dir, os.W_OK)
    except OSError as error:
        return isinstance(error, PermissionError)
