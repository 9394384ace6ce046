"""botguard robots"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import click

from botguard.analysis.obedience import ANY_SITE
from botguard.analysis.run import analyze
from botguard.analysis.selection import Selection
from botguard.analysis.sites import site_name
from botguard.cli.log_files import format_option, named_or_hosts_logs
from botguard.cli.options import config_option, warn
from botguard.cli.sites import robots_by_site, robots_option, search_if
from botguard.crawlers.directory import CrawlerDirectory
from botguard.crawlers.robots_txt import RobotsTxt
from botguard.model.bots import CATEGORIES, READERS, Bot
from botguard.model.errors import BotguardError
from botguard.model.text import DAY, did_you_mean, plural, printable
from botguard.report.analysis import Crawler
from botguard.settings.load import load_settings
from botguard.settings.treat import ConfiguredActions

# These are in no log. Each forbids training on what its operator's other crawler fetches.
_TOKENS = (
    Bot("Google-Extended", "ai-training", "Google"),
    Bot("Applebot-Extended", "ai-training", "Apple"),
    Bot("Webzio-Extended", "ai-training", "Webz.io"),
)
_ONE_WORD = re.compile(r"[\w.-]+", re.ASCII).fullmatch


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option(
    "--disallow", multiple=True, metavar="NAME", help="Ask a crawler or category to stay away."
)
@click.option("--site", metavar="NAME", help="Which of this host's sites, if several have one.")
@format_option
@robots_option
@config_option
def robots(
    paths: tuple[str, ...],
    disallow: tuple[str, ...],
    site: str | None,
    formats: tuple[str, ...],
    robots_path: Path | None,
    config_path: Path | None,
) -> None:
    """Print the site's robots.txt, with lines added for the crawlers in the logs.

    Those that honour Crawl-delay get one that keeps them within the daily limit. Those that you
    name, or that the configuration blocks, are disallowed whether or not they have come yet. With
    no PATH, it reads this host's nginx logs.

    \b
    Examples:
      botguard robots --disallow ai-training > robots.new
      botguard robots --robots robots.txt /var/log/nginx > robots.new
    """
    settings = load_settings(config_path)
    directory = CrawlerDirectory(settings.crawlers.custom)
    disallowed = _disallowed(disallow, directory, ConfiguredActions(settings, directory))
    nginx = search_if(site or not paths, settings)
    sites, site = nginx.sites, site_name(site or "")
    selection = Selection(site=sites.names.get(site) or site)
    old = _of_site(robots_by_site(robots_path, nginx), selection.site)
    try:
        files, read_as = named_or_hosts_logs(paths, settings, formats, nginx)
        crawlers = analyze(
            files, directory, settings, formats=read_as, sites=sites, selection=selection, warn=warn
        ).crawlers
    except BotguardError as error:
        if paths or not disallowed:
            raise
        warn(f"only the disallowed crawlers are given: {error}")
        crawlers = []
    if old is None:
        warn(
            "the site's robots.txt was not found, so each Crawl-delay is only a comment. Name it "
            "with --robots, or give --robots /dev/null if there is none."
        )
    else:
        click.echo("\n".join(old.text.rstrip().splitlines()))
        if old.groups and not old.groups[-1].rules:
            click.echo("Disallow:")  # or the next group would be read as part of that one
    for line in _lines(crawlers, settings.limits.crawler_pages_per_day, disallowed, old):
        click.echo(line)


def _of_site(files: dict[str, RobotsTxt], site: str) -> RobotsTxt | None:
    if site or ANY_SITE in files:
        return files.get(ANY_SITE) or files.get(site)
    names = printable(", ".join(sorted(files)), 200)
    if len({robots.text for robots in files.values()}) > 1:
        raise click.UsageError(f"Several sites have a robots.txt. Name one with --site: {names}")
    if files:
        click.echo(f"This is the robots.txt of {names}.", err=True)
    return next(iter(files.values()), None)


def _disallowed(
    names: Sequence[str], directory: CrawlerDirectory, configured: ConfiguredActions
) -> list[Bot]:
    """A category leaves out any crawler that the configuration allows by name."""
    listed = (entry.bot for entry in chain(*directory.tables(), directory.custom))
    known = {bot.name.lower(): bot for bot in (*_TOKENS, *listed)}
    asked = {name.strip().lower() for name in names}
    for name in names:
        if name.strip().lower() not in (*CATEGORIES, *known):
            choices = (*CATEGORIES, *(bot.name for bot in (*directory.major, *_TOKENS)))
            hint = did_you_mean(name, choices) or f" The categories: {', '.join(CATEGORIES)}."
            unknown = printable(name, 80)
            raise click.UsageError(f'--disallow: "{unknown}" is no crawler or category.{hint}')
    return [
        bot
        for name, bot in known.items()
        if name in asked
        or configured.of(bot) == "block"
        or (bot.category in asked and configured.by_name.get(bot.name) != "allow")
    ]


def _lines(
    crawlers: Sequence[Crawler],
    pages_per_day: int,
    disallowed: Iterable[Bot],
    old: RobotsTxt | None,
) -> Iterator[str]:
    """Names are from the tables: a name that a stranger made up is never printed."""
    delay = -(-DAY // pages_per_day)
    banned = {bot.name.lower(): bot.name for bot in disallowed}
    unseen = {key: name for key, name in banned.items() if not (old and _has_a_ban(name, old))}
    for crawler in crawlers:
        bot = crawler.bot
        if not bot.pattern:
            continue
        seen = f"# {bot.name} ({bot.category}): {plural(crawler.load.pages, 'page')}"
        # A long delay would keep pages out of a search engine's index.
        seconds = min(delay, 5) if bot.category == "search" else delay
        if unseen.pop(bot.name.lower(), ""):
            yield from ("", seen, f"User-agent: {bot.name}", "Disallow: /")
        elif bot.name.lower() in banned or bot.category not in READERS or not _ONE_WORD(bot.name):
            continue
        elif old is None and bot.honours_crawl_delay:
            yield from ("", seen, f"#User-agent: {bot.name}", f"#Crawl-delay: {seconds}")
        elif old is None:
            yield from ("", f"{seen}. It is not known to honour Crawl-delay.")
        elif bot.honours_crawl_delay and old.delay(bot.name) < seconds:
            # A group of its own replaces the one that it follows now, and must have a rule.
            yield from ("", f"{seen}. It reads only this group, so keep its rules up to date.")
            yield f"User-agent: {bot.name}"
            yield from dict.fromkeys(old.rules_for(bot.name) or ["Disallow:"])
            yield f"Crawl-delay: {seconds}"
    yield from _unseen_lines(sorted(unseen.values(), key=str.lower))


def _has_a_ban(name: str, old: RobotsTxt) -> bool:
    """Groups for one name add up, so a ban cannot take back what that name is allowed."""
    rules = old.rules_for(name) if old.token_for(name) == name.lower() else []
    if any(rule.startswith("Allow: ") for rule in rules):
        warn(f"the group for {name} has Allow lines, which still hold. Delete them to ban it.")
    return "Disallow: /" in rules


def _unseen_lines(names: list[str]) -> Iterator[str]:
    """A parser may read only a name's first word, and "Yahoo! Slurp" would then ban another."""
    if tokens := list(filter(_ONE_WORD, names)):
        yield from ("", "# Not seen in these logs.")
        yield from (f"User-agent: {token}" for token in tokens)
        yield "Disallow: /"
    if rest := [name for name in names if not _ONE_WORD(name)]:
        yield from ("", f"# No token is known for: {', '.join(rest)}")
