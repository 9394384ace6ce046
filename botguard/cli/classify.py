"""botguard classify"""

import json
import sys
from collections.abc import Iterable
from pathlib import Path

import click

from botguard.cli.options import config_option, json_option
from botguard.crawlers.directory import CrawlerDirectory
from botguard.model.text import printable
from botguard.settings.load import load_settings


@click.command()
@click.argument("user_agents", nargs=-1, metavar="[USER_AGENT]...")
@config_option
@json_option
def classify(user_agents: tuple[str, ...], config_path: Path | None, as_json: bool) -> None:
    """Say which bot a user agent is, if any.

    With no argument, each line of standard input is one user agent.

    \b
    Examples:
      botguard classify "CCBot/2.0 (https://commoncrawl.org/faq/)"
      cut -d'"' -f6 access.log | sort -u | botguard classify --json
    """
    directory = CrawlerDirectory(load_settings(config_path).crawlers.custom)
    for agent in user_agents or _lines_of_input():
        bot = directory.classify(agent)
        if as_json:
            name, category = (bot.name, bot.category) if bot else (None, None)
            print(json.dumps({"user_agent": agent, "bot": name, "category": category}))
        else:
            name, kind = (printable(bot.name), bot.category) if bot else ("-", "not a bot")
            print(f"{name:<24} {kind:<12} {printable(agent)}")


def _lines_of_input() -> Iterable[str]:
    if sys.stdin.isatty():
        raise click.UsageError("Give a user agent, or pipe in one on each line.")
    for line in sys.stdin.buffer:
        yield line.decode("utf-8-sig", "surrogateescape").rstrip("\r\n")
