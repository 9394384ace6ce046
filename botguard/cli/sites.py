"""This host's sites and their robots.txt, for the commands that read old logs."""

from pathlib import Path

import click

from botguard.analysis.obedience import ANY_SITE
from botguard.cli.options import warn
from botguard.crawlers.robots_txt import RobotsTxt, read_robots
from botguard.discovery.found import FoundLogs
from botguard.model.errors import BotguardError
from botguard.model.text import printable
from botguard.settings.schema import Settings

robots_option = click.option(
    "--robots",
    "robots_path",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The site's robots.txt. [default: the one in its root, for this host's logs]",
)


def search_if(needed: object, settings: Settings) -> FoundLogs:
    """Reading nginx's configuration takes longer than a small log does."""
    if not needed:
        return FoundLogs()
    from botguard.discovery.search import search

    return search(settings.nginx)


def robots_by_site(given: Path | None, nginx: FoundLogs) -> dict[str, RobotsTxt]:
    if given:
        return {ANY_SITE: read_robots(given)}
    found = {}
    for site, name in nginx.robots.items():
        try:
            if Path(name).exists():
                found[site] = read_robots(Path(name), as_served=True)
        except (BotguardError, OSError) as error:
            warn(printable(f"the robots.txt of {site} is left out: {error}"))
    return found
