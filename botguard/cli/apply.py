"""`botguard apply`."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from botguard.cli.options import config_option, settings_or_last_good
from botguard.crawlers.directory import CrawlerDirectory
from botguard.daemon.last_good import load_and_keep
from botguard.daemon.systemd import Systemd
from botguard.discovery.handover import write_found
from botguard.discovery.search import search
from botguard.install.access import USER, unmask
from botguard.install.record import Record
from botguard.model.errors import BotguardError
from botguard.model.text import plural
from botguard.nginx.files import write_atomically
from botguard.nginx.handover import BUSY_FILE
from botguard.nginx.oneshot import apply_latest, note_next_run, note_own_log
from botguard.nginx.progress import showing_life
from botguard.settings.file import DEFAULT_PATH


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
    if runtime_dir:  # a slip in the settings must not keep rules from expiring, or being released
        settings = settings_or_last_good(config_path, keep=True).required()
        _reopen_folders(config_path or DEFAULT_PATH)
    else:
        settings = load_and_keep(config_path)
    with _showing_progress(settings.state_dir / BUSY_FILE):
        directory = CrawlerDirectory(custom=settings.crawlers.custom)
        rule_set, applied = apply_latest(settings, directory)
        if settings.nginx.apply == "service":
            write_found(settings.state_dir, search(settings.nginx))
    if runtime_dir:
        note_next_run(runtime_dir / "due", rule_set, applied, started)
        note_own_log(runtime_dir / "log", settings.logs.own)
    if applied.error:
        hint = " Try it with sudo." if "Permission denied" in applied.error and os.geteuid() else ""
        raise BotguardError(applied.error + hint)
    current = sum(rule.expires is None or rule.expires > started for rule in rule_set.rules)
    rules = plural(current, "rule") if settings.mode == "enforce" else "no rules (observe mode)"
    state = f"nginx has {rules}." if applied.live else f"Wrote {rules}. nginx is not running."
    click.echo(state, err=True)


def _reopen_folders(config_path: Path) -> None:
    with suppress(OSError, BotguardError):  # the rules matter more, and the daemon alerts
        for folder in filter(unmask, Record.read(config_path).granted):
            click.echo(f"Gave {USER} back its access to {folder}.", err=True)


@contextmanager
def _showing_progress(busy_file: Path) -> Iterator[None]:
    """Tells systemd and the daemon, so that neither gives up on a host that is only slow."""
    systemd = Systemd()

    def sign() -> None:
        systemd.ask_for_time()
        write_atomically(busy_file, b"")

    try:
        with showing_life(sign):
            yield
    finally:
        with suppress(OSError):
            busy_file.unlink()
