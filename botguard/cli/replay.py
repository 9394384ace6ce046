"""botguard replay"""

import gc
from contextlib import nullcontext
from pathlib import Path
from typing import get_args

import click

from botguard.cli.host_model import host_model, host_options
from botguard.cli.log_files import format_option, named_or_hosts_logs
from botguard.cli.options import check_output, config_option, html_option, json_option, show, warn
from botguard.cli.period import period_options, read_period
from botguard.crawlers.directory import CrawlerDirectory
from botguard.crawlers.robots_txt import read_robots
from botguard.discovery.search import search
from botguard.model.replay import Passes
from botguard.owners.source import open_owners
from botguard.replay.logs import replay_logs
from botguard.report.replay import replay_json, replay_report
from botguard.settings.load import load_settings

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@host_options
@click.option(
    "--passes",
    type=click.Choice(get_args(Passes)),
    default="guess",
    show_default=True,
    help="Who gets through the gate: browsers that load assets, or all with a browser's name.",
)
@period_options()
@click.option("--robots", type=_FILE, help="Leave out what this robots.txt forbids to crawlers.")
@click.option("--refused", type=_FILE, help="Write each refused or queued line here.")
@format_option
@html_option
@json_option
@config_option
def replay(
    paths: tuple[str, ...],
    instance_type: str | None,
    cpu_per_page: float | None,
    background_cpu: float | None,
    passes: Passes,
    since: str | None,
    until: str | None,
    timezone: str,
    robots: Path | None,
    refused: Path | None,
    formats: tuple[str, ...],
    html: Path | None,
    as_json: bool,
    config_path: Path | None,
) -> None:
    """Show whether the guard would have saved the host, from old logs.

    It runs them through the daemon's own engine, so use it to try settings before enforcing them.
    A PATH is a log, a folder, a glob, or - for standard input.

    \b
    Example:
      botguard replay /var/log/nginx --instance-type t4g.micro --background-cpu 5
    """
    start, end, _ = read_period(since, until, timezone)
    settings = load_settings(config_path)
    model = host_model(settings, instance_type, cpu_per_page, background_cpu)
    robots_txt = read_robots(robots) if robots else None
    nginx = search(settings.nginx)
    files, _ = named_or_hosts_logs(paths, settings, formats, nginx)
    if html:
        check_output("--html", html, files)
    if refused:
        check_output("--refused", refused, files)
    directory = CrawlerDirectory(settings.crawlers.custom)
    owners = open_owners(settings)
    # Looking for cycles among each block's lines costs a tenth of the run.
    gc.set_threshold(100_000)
    with refused.open("wb") if refused else nullcontext() as sink:
        result = replay_logs(
            files,
            settings,
            directory,
            model,
            warn,
            sink,
            formats,
            owners,
            nginx.sites,
            passes,
            (start, end),
            robots_txt,
        )
    show(lambda: replay_report(result), html, replay_json(result) if as_json else None)
