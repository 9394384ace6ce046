"""`botguard status`."""

import sys
import time
from contextlib import suppress
from pathlib import Path

import click

from botguard.cli.options import config_option, json_option, settings_or_last_good, show, warn
from botguard.model.errors import EXIT_UNHEALTHY, BotguardError
from botguard.model.status import Status
from botguard.report.status import status_report
from botguard.report.status_health import faults
from botguard.store.reader import read_status

WATCH_SECONDS = 2.5


@click.command()
@config_option
@json_option
@click.option("--watch", is_flag=True, help="Fill the terminal and keep it current. Ctrl-C ends.")
@click.option(
    "--check",
    is_flag=True,
    help="Exit 3 if the settings are bad, the daemon is down, has a problem or cannot alert, "
    "or pressure is critical.",
)
def status(config_path: Path | None, as_json: bool, watch: bool, check: bool) -> None:
    """Show the credits, who is spending them, and the rules.

    It reads what the daemon last saved, so it also works while the daemon is stopped. For each
    source, CPU and Net are its shares of what the host used and sent, Refused is pages an hour,
    and $/day prices its downloads.

    \b
    Examples:
      sudo botguard status
      sudo botguard status --watch
      sudo botguard status --json --check
    """
    if watch and (as_json or check):
        raise click.UsageError("--watch goes with neither --json nor --check.")
    if watch and not sys.stdout.isatty():
        raise click.UsageError("--watch needs a terminal. Over ssh, add -t.")
    loaded = settings_or_last_good(config_path)
    state_dir = loaded.state_dir
    try:
        current = read_status(state_dir)
    except BotguardError:
        loaded.required()  # bad settings are the likelier cause
        raise
    if watch:
        with suppress(KeyboardInterrupt):
            _watch(current, state_dir)
    else:
        show(lambda: status_report(current, time.time()), data=current if as_json else None)
    if check and ((found := faults(current, time.time())) or loaded.error):
        for fault in found:
            warn(fault)
        sys.exit(EXIT_UNHEALTHY)


def _watch(current: Status, state_dir: Path) -> None:
    from rich.live import Live  # scripts poll --json, which has no use for rich

    from botguard.report.terminal import console, one_screen

    terminal = console()
    with Live(console=terminal, screen=True, auto_refresh=False) as screen:
        while True:
            report = status_report(current, time.time())
            screen.update(one_screen(report, *terminal.size), refresh=True)
            time.sleep(WATCH_SECONDS)
            # The view itself says so once the last good figures have grown old.
            with suppress(BotguardError):
                current = read_status(state_dir)
