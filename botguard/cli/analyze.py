"""botguard analyze"""

import gc
import glob
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import click

from botguard.analysis import run
from botguard.analysis.findings import about_credits
from botguard.analysis.next_steps import Arguments
from botguard.analysis.selection import Selection, parse_client, parse_path
from botguard.analysis.sites import site_name
from botguard.cli.host_model import host_model, host_options
from botguard.cli.log_files import ReadProgress, format_option, named_or_hosts_logs
from botguard.cli.options import check_output, config_option, html_option, json_option, show, warn
from botguard.cli.period import parsed, period_options, read_period
from botguard.cli.sites import robots_by_site, robots_option, search_if
from botguard.crawlers.directory import CrawlerDirectory
from botguard.logs.files import live_name
from botguard.model.errors import BotguardError
from botguard.model.text import HOUR, did_you_mean, printable
from botguard.owners.source import open_owners
from botguard.report.analysis import Analysis, Grouping
from botguard.report.analysis_data import analysis_csv, analysis_json
from botguard.report.analysis_report import analysis_report
from botguard.settings.load import load_settings
from botguard.settings.schema import Settings


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--bot", metavar="NAME", help="Look into one crawler.")
@click.option(
    "--client", metavar="ADDRESS", help="Look into an address, a network or an AS number."
)
@click.option("--path", metavar="PATTERN", help="Only these paths, such as '/shop/**' or '/?s'.")
@click.option("--site", metavar="NAME", help="Only this server_name.")
@period_options()
@click.option("--by", type=click.Choice(["hour", "day", "file", "site"]), help="Add a breakdown.")
@click.option(
    "--top", type=click.IntRange(1), default=15, metavar="N", help="Crawlers to show. [default: 15]"
)
@format_option
@robots_option
@host_options
@click.option("--credits", is_flag=True, help="Add this host's CPU credits, from CloudWatch.")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, for a spreadsheet.")
@html_option
@config_option
def analyze(
    paths: tuple[str, ...],
    bot: str | None,
    client: str | None,
    path: str | None,
    site: str | None,
    since: str | None,
    until: str | None,
    timezone: str,
    by: Grouping | None,
    top: int,
    formats: tuple[str, ...],
    robots_path: Path | None,
    instance_type: str | None,
    cpu_per_page: float | None,
    background_cpu: float | None,
    credits: bool,
    as_json: bool,
    as_csv: bool,
    html: Path | None,
    config_path: Path | None,
) -> None:
    """Report what dominates the logs, since when, and at what cost.

    A PATH is a log, a folder, a glob, or - for standard input. With none, it reads this host's
    nginx logs, rotated ones included.

    \b
    Examples:
      botguard analyze
      botguard analyze --bot ClaudeBot /var/log/nginx
      botguard analyze --client 203.0.113.7 --since 2h
      botguard analyze --since 7d --credits --html report.html
    """
    if as_json and as_csv:
        raise click.UsageError("Choose --json or --csv, not both.")
    start, end, zone = read_period(since, until, timezone)
    client = parsed("--client", lambda: "" if client is None else parse_client(client))
    path = parsed("--path", lambda: "" if path is None else parse_path(path))
    settings = load_settings(config_path)
    directory = CrawlerDirectory(settings.crawlers.custom)
    nginx = search_if(site or by == "site" or not paths, settings)
    files, log_formats = named_or_hosts_logs(paths, settings, formats, nginx)
    if html:
        check_output("--html", html, files)
    owners = open_owners(settings)
    site = site_name(site or "")
    selection = Selection(
        (bot or "").strip(), client, path, nginx.sites.names.get(site) or site, start, end
    )
    if selection.by_owner and not owners:
        raise BotguardError("there is no table of network owners. Name one in owners.file.")
    robots = robots_by_site(robots_path, nginx)
    model = None  # logs that are named may be another host's
    if instance_type or not paths:
        model = host_model(settings, instance_type, cpu_per_page, background_cpu)
    progress = ReadProgress(files)

    def interrupt(message: str) -> None:
        progress.clear()
        warn(message)

    gc.disable()  # reading makes no cycles, and looking for them is costly
    try:
        analysis = run.analyze(
            files,
            directory,
            settings,
            owners=owners,
            formats=log_formats,
            sites=nginx.sites,
            selection=selection,
            robots=robots,
            arguments=_arguments(paths, files, formats, config_path, robots_path),
            model=model,
            zone=zone,
            warn=interrupt,
            progress=progress.show,
        )
    finally:
        gc.enable()
        progress.clear()
    if bot and not analysis.crawlers and not directory.find(bot):
        hint = did_you_mean(bot, (known.name for known in directory.major))
        warn(f'no crawler is called "{printable(bot)}".{hint}')
    if by == "site" and analysis.load.requests and not analysis.sites:
        warn(run.NO_SITE)
    if credits:
        _add_credits(analysis, settings)
    data = (
        analysis_json(analysis, by) if as_json else analysis_csv(analysis, by) if as_csv else None
    )
    show(lambda: analysis_report(analysis, by, top), html, data)


def _arguments(
    paths: Sequence[str],
    files: list[Path],
    formats: Sequence[str],
    config: Path | None,
    robots: Path | None,
) -> Arguments:
    """Where the shell made many paths of one glob, a command gets the glob back."""
    found = sorted({glob.escape(live_name(str(file))) + "*" for file in files})
    if len(paths) > 3:
        paths = found if sorted(chain(*map(glob.glob, found))) == sorted(paths) else paths
    logs = [f"./{path}" if path.startswith("-") and path != "-" else path for path in paths]
    return Arguments(logs, found, formats, str(config or ""), str(robots or ""))


def _add_credits(analysis: Analysis, settings: Settings) -> None:
    """The report is still worth having when CloudWatch is not to be had."""
    from botguard.host.watch import credit_history

    if analysis.first_seen is None or analysis.last_seen is None:
        return
    start, end = analysis.first_seen // HOUR * HOUR, (analysis.last_seen // HOUR + 1) * HOUR
    try:
        analysis.credits = [(p.time, p.balance) for p in credit_history(settings, start, end)]
    except BotguardError as error:
        warn(f"the report has no credit balance: {error}")
        return
    if analysis.credits:
        analysis.findings.append(about_credits(analysis))
    else:
        warn("CloudWatch has no credit balance for this instance in that period")
