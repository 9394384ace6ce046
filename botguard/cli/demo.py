"""botguard demo"""

from contextlib import nullcontext
from pathlib import Path
from random import Random
from shlex import quote
from tempfile import TemporaryDirectory

import click

from botguard.analysis.run import analyze
from botguard.cli.options import warn
from botguard.crawlers.directory import CrawlerDirectory
from botguard.logs.files import find_logs
from botguard.nginx.render import render
from botguard.replay.incident import HOST, flood, own_line, write_incident
from botguard.replay.logs import replay_logs
from botguard.report.analysis_report import analysis_report
from botguard.report.replay import replay_in_brief, replay_report
from botguard.report.terminal import console, print_document
from botguard.settings.schema import Settings

_INTRODUCTION = (
    "In January 2024 ClaudeBot crawled a blog on a t4g.micro for nine days, at no more than 0.6 "
    "requests a second, until its CPU credits ran out. The traffic here is synthetic: only the "
    "crawler's daily counts are real. The analysis and the decisions are botguard's own."
)


@click.command()
@click.option(
    "--keep",
    type=click.Path(file_okay=False, path_type=Path),
    help="Leave the logs in this new folder, to try other commands on.",
)
def demo(keep: Path | None) -> None:
    """Watch botguard handle a nine-day crawl and a sudden flood, on synthetic logs.

    It needs no nginx, AWS or network, and changes nothing on this host.

    \b
    Example:
      botguard demo --keep demo-logs
    """
    if keep:
        if keep.exists() and any(keep.iterdir()):
            raise click.UsageError(f"--keep needs a new or empty folder, and {keep} is not.")
        keep.mkdir(parents=True, exist_ok=True)
    settings, directory, out = Settings(name="blog"), CrawlerDirectory(), console()
    out.print(_INTRODUCTION)

    def heading(title: str) -> None:
        out.print()
        out.rule(title, align="left")

    with nullcontext(keep) if keep else TemporaryDirectory() as folder:
        write_incident(Path(folder))
        files = find_logs([str(folder)])
        heading("1. Who was it? botguard analyze")
        analysis = analyze(files, directory, settings, model=HOST, warn=warn)
        print_document(out, analysis_report(analysis, None, 5))
        heading("2. What would the guard have done? botguard replay")
        result = replay_logs(files, settings, directory, HOST, warn)
    print_document(out, replay_report(result))
    heading("3. The rules that it would have given nginx")
    out.out(_excerpt(render(result.fullest, settings, directory).rules))
    heading("4. A flood: 50 pages a second from new addresses, for 3 minutes")
    with TemporaryDirectory() as scratch:
        log = Path(scratch, "botguard.log")
        log.write_text("".join(map(own_line, flood(Random(1)))))
        result = replay_logs([log], settings, directory, HOST, warn)
    print_document(out, replay_in_brief(result))
    if keep:
        out.out(
            f"\nTo repeat the replay: botguard replay {quote(str(keep))} --instance-type "
            f"{HOST.type.name} --cpu-per-page {HOST.cpu_per_page:g} "
            f"--background-cpu {HOST.background_percent:g}"
        )
    out.print("\nNow try your own logs: botguard analyze /var/log/nginx")


def _excerpt(rules: str) -> str:
    """The limit itself. Most of the file is regular expressions, which tell a reader nothing."""
    lines = rules.splitlines()
    shown = [line for line in lines if line.startswith(("limit_req", "add_header"))]
    rest = f"# and {len(lines) - len(shown)} more lines, which pick out ClaudeBot's pages"
    return "\n".join([*shown, rest])
