"""`botguard apply`."""

import os
import time
from contextlib import suppress
from pathlib import Path

import click

from botguard.cli.options import config_option
from botguard.crawlers.directory import CrawlerDirectory
from botguard.model.errors import BotguardError, ConfigError
from botguard.model.text import plural
from botguard.nginx.files import write_atomically
from botguard.nginx.oneshot import apply_latest, note_next_run
from botguard.settings.load import DEFAULT_PATH, load_settings
from botguard.settings.schema import Settings


@click.command()
@config_option
@click.option("--runtime-dir", type=click.Path(path_type=Path), hidden=True)
def apply(config_path: Path | None, runtime_dir: Path | None) -> None:
    """Write the current rules for nginx, and reload it if they changed.

    Expired rules are dropped, and in observe mode there are none. If nginx does not take the new
    files, the old ones are put back. A stopped nginx is never started. systemd runs this for you.

    \b
    Example:
      sudo botguard apply
    """
    started = time.time()
    settings = (
        _or_last_good(config_path, runtime_dir) if runtime_dir else load_settings(config_path)
    )
    rule_set, applied = apply_latest(settings, CrawlerDirectory(custom=settings.crawlers.custom))
    if runtime_dir:
        note_next_run(runtime_dir / "due", rule_set, applied, started)
    if applied.error:
        hint = " Try it with sudo." if "Permission denied" in applied.error and os.geteuid() else ""
        raise BotguardError(applied.error + hint)
    current = sum(rule.expires is None or rule.expires > started for rule in rule_set.rules)
    rules = plural(current, "rule") if settings.mode == "enforce" else "no rules (observe mode)"
    state = f"nginx has {rules}." if applied.live else f"Wrote {rules}. nginx is not running."
    click.echo(state, err=True)


def _or_last_good(config_path: Path | None, runtime_dir: Path) -> Settings:
    """A slip in the settings must not keep rules from expiring."""
    last_good = runtime_dir / "last-good.toml"
    try:
        settings = load_settings(config_path)
    except ConfigError as error:
        if not last_good.exists():
            raise
        click.echo(f"botguard: {error}\nUsing the last settings that were valid.", err=True)
        return load_settings(last_good)
    with suppress(FileNotFoundError):
        write_atomically(last_good, (config_path or DEFAULT_PATH).read_bytes(), 0o600)
    return settings
