"""botguard history"""

import os
import time
from pathlib import Path

import click

from botguard.cli.options import (
    check_output,
    config_option,
    html_option,
    json_option,
    settings_or_last_good,
    show,
    warn,
)
from botguard.cli.period import period_options, read_period
from botguard.crawlers.table import major_crawlers
from botguard.model.text import did_you_mean, printable
from botguard.report.history_report import history_json, history_report
from botguard.settings.file import unchecked_state_dir
from botguard.store.history.reader import known_sites, read_history
from botguard.store.history.schema import FILE_NAME


@click.command()
@period_options(since="7d")
@click.option("--site", default="", metavar="NAME", help="Only this server_name.")
@click.option(
    "--top", type=click.IntRange(1), default=10, metavar="N", help="Rows a table. [default: 10]"
)
@json_option
@html_option
@config_option
def history(
    since: str,
    until: str | None,
    timezone: str,
    site: str,
    top: int,
    as_json: bool,
    html: Path | None,
    config_path: Path | None,
) -> None:
    """Show who came, what was refused, each rule, and what it saved.

    It reads the daemon's own records, which go back 13 months, and not the logs. It counts whole
    hours, and also works while the daemon is stopped.

    \b
    Examples:
      sudo botguard history
      sudo botguard history --since 30d --site shop.example.org
      sudo botguard history --since 2026-11-01 --until 2026-11-30 --html november.html
    """
    start, end, zone = read_period(since, until, timezone)
    if html:
        check_output("--html", html, ())
    state_dir = unchecked_state_dir(config_path)
    if html or not (state_dir and os.path.exists(state_dir / FILE_NAME)):
        loaded = settings_or_last_good(config_path)
        state_dir = loaded.state_dir
    now, site = time.time(), printable(site.strip().lower())
    found = read_history(state_dir, start, end, now, site)
    if site and not found.sites and site not in (sites := known_sites(state_dir)):
        known = f" It has {', '.join(sites[:10])}." if sites else " No log names its site."
        warn(f'the history has no site called "{site}".{did_you_mean(site, sites) or known}')
    host = ""
    if html:
        from botguard.alerts.channels import host_name

        host = host_name(loaded.required())
    data = history_json(found) if as_json else None
    crawlers = [each.bot for each in major_crawlers()]
    show(lambda: history_report(found, host, zone, top, crawlers), html, data)
