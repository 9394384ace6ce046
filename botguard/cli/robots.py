"""botguard robots"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import click

from botguard.analysis.run import analyze
from botguard.cli.log_files import named_or_hosts_logs
from botguard.cli.options import config_option, warn
from botguard.crawlers.directory import CrawlerDirectory
from botguard.model.bots import CATEGORIES, Bot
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
# The rest fetch for a person or a service, and do not read robots.txt as a crawler does.
_CRAWL = ("ai-training", "ai-search", "search", "seo", "archive", "unknown")
_ONE_WORD = re.compile(r"[\w.-]+", re.ASCII).fullmatch


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option(
    "--disallow", multiple=True, metavar="NAME", help="Ask a crawler or category to stay away."
)
@config_option
def robots(paths: tuple[str, ...], disallow: tuple[str, ...], config_path: Path | None) -> None:
    """Print robots.txt lines for the crawlers in the logs.

    Those that honour Crawl-delay get one that keeps them within the daily limit. Those that you
    name, or that the configuration blocks, are disallowed whether or not they have come yet. With
    no PATH, it reads this host's nginx logs.

    \b
    Example:
      botguard robots --disallow ai-training
    """
    settings = load_settings(config_path)
    directory = CrawlerDirectory(settings.crawlers.custom)
    disallowed = _disallowed(disallow, directory, ConfiguredActions(settings, directory))
    try:
        files, formats = named_or_hosts_logs(paths, settings)
        crawlers = analyze(files, directory, settings, formats=formats, warn=warn).crawlers
    except BotguardError as error:
        if paths or not disallowed:
            raise
        warn(f"only the disallowed crawlers are given: {error}")
        crawlers = []
    for line in _lines(crawlers, settings.limits.crawler_pages_per_day, disallowed):
        click.echo(line)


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
    crawlers: Sequence[Crawler], pages_per_day: int, disallowed: Iterable[Bot]
) -> Iterator[str]:
    """A crawler obeys only the group that names it, so one is made only where there is something to
    say. Names are from the tables: a name that a stranger made up is never printed.
    """
    delay = -(-DAY // pages_per_day)
    unseen = {bot.name.lower(): bot.name for bot in disallowed}
    yield "# A crawler named here ignores your `User-agent: *` group. Repeat those lines under it."
    for crawler in crawlers:
        bot = crawler.bot
        banned = bot.pattern and unseen.pop(bot.name.lower(), "")
        if not bot.pattern or not (banned or bot.category in _CRAWL):
            continue
        seen = f"# {bot.name} ({bot.category}): {plural(crawler.load.pages, 'page')}"
        yield ""
        if banned:
            yield from (seen, f"User-agent: {bot.name}", "Disallow: /")
        elif bot.honours_crawl_delay:
            # A long delay would keep pages out of a search engine's index.
            seconds = min(delay, 5) if bot.category == "search" else delay
            yield from (seen, f"User-agent: {bot.name}", f"Crawl-delay: {seconds}")
        else:
            yield f"{seen}. It is not known to honour Crawl-delay."
            if bot.category != "search":
                yield from (f"#User-agent: {bot.name}", "#Disallow: /")
    yield from _unseen_lines(sorted(unseen.values(), key=str.lower))


def _unseen_lines(names: list[str]) -> Iterator[str]:
    """A parser may read only a name's first word, and "Yahoo! Slurp" would then ban another."""
    if tokens := list(filter(_ONE_WORD, names)):
        yield from ("", "# Not seen in these logs.")
        yield from (f"User-agent: {token}" for token in tokens)
        yield "Disallow: /"
    if rest := [name for name in names if not _ONE_WORD(name)]:
        yield from ("", f"# No token is known for: {', '.join(rest)}")
