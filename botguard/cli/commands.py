"""`botguard block`, `throttle`, `queue`, `challenge`, `allow`, `release` and `silence`."""

import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from botguard.cli.options import Duration, config_option, settings_or_last_good
from botguard.model.errors import BotguardError
from botguard.model.events import Command, Verb
from botguard.model.rules import MAX_PER_MINUTE
from botguard.model.text import HOUR, printable, printable_lines

_MAX_CHARACTERS = 1000

_TARGETS = """\b
TARGET is one of:
  a crawler     ClaudeBot             a category   ai-training
  an address    203.0.113.7           a network    203.0.113.0/24
  an owner      AS64500               an agent     'agent:ExactText/1.0'
  a path        '/shop/**', '/?s'     a rule, as `botguard status` names it
"""

_site = click.option("--site", default="", metavar="NAME", help="Only on this server_name.")
_path = click.option(
    "--path", default="", metavar="PATTERN", help="Only on these paths, such as '/shop/**'."
)
_for = click.option(
    "--for",
    "seconds",
    type=Duration(),
    help="How long, such as 30m, 2h or 7d. [default: until released]",
)
_force = click.option(
    "--force",
    is_flag=True,
    help="Even if it meets loopback, a proxy, a search engine or much of the usual traffic.",
)
_note = click.option("--note", default="", help="Why, for `status` and `explain` to show.")


def _makes_a_rule(function: Callable[..., None]) -> click.Command:
    for option in (config_option, _force, _note, _for, _path, _site, click.argument("target")):
        function = option(function)
    return click.command(epilog=_TARGETS)(function)


@_makes_a_rule
def block(**options: Any) -> None:
    """Refuse TARGET with 403.

    \b
    Examples:
      sudo botguard block Bytespider
      sudo botguard block 203.0.113.0/24 --for 2h
    """
    _give("block", **options)


@_makes_a_rule
@click.option(
    "--rate",
    "per_minute",
    type=click.IntRange(1, MAX_PER_MINUTE),
    metavar="N",
    help="Pages a minute. [default: crawlers.throttle_per_minute]",
)
def throttle(**options: Any) -> None:
    """Answer TARGET with 429 above a rate.

    \b
    Examples:
      sudo botguard throttle GPTBot --rate 10 --for 7d
      sudo botguard throttle AS64500 --path '/?s' --site shop.example.org
    """
    _give("throttle", **options)


@_makes_a_rule
@click.option(
    "--rate",
    "per_minute",
    type=click.IntRange(1, MAX_PER_MINUTE),
    metavar="N",
    help="New visitors a minute. [default: 60, and fewer while the site is overloaded]",
)
def queue(**options: Any) -> None:
    """Open a waiting room for TARGET. Whoever is in stays in, at full speed.

    Only browsers' page loads wait. Programs, feeds and posts do not: throttle those.

    \b
    Examples:
      sudo botguard queue '/**' --site shop.example.org --for 2h
      sudo botguard queue '/tickets/**' --rate 30
    """
    _give("queue", **options)


@_makes_a_rule
def challenge(**options: Any) -> None:
    """Let TARGET load pages only in a real browser, which passes unaided.

    Programs, feeds, posts and signed-in requests are not challenged: throttle those.

    \b
    Examples:
      sudo botguard challenge '/shop/?filter_' --for 1d
      sudo botguard challenge AS64500
    """
    _give("challenge", **options)


@_makes_a_rule
def allow(**options: Any) -> None:
    """Keep every rule off TARGET.

    \b
    Example:
      sudo botguard allow 203.0.113.7 --for 1d --note "load test"
    """
    _give("allow", **options)


@click.command(epilog=_TARGETS)
@click.argument("target", required=False)
@_site
@_path
@click.option("--all", "everything", is_flag=True, help="Remove every rule.")
@click.option(
    "--for", "seconds", type=Duration(), help="How long to make no new automatic rule for it."
)
@click.option("--force", is_flag=True, hidden=True)  # so that changing the verb undoes a command
@config_option
def release(target: str | None, everything: bool, **options: Any) -> None:
    """Remove a rule, whoever made it. This works with the daemon stopped.

    \b
    Examples:
      sudo botguard release ClaudeBot
      sudo botguard release --all
    """
    if everything == (target is not None):
        raise click.UsageError("Name what to release, or give --all, but not both.")
    if everything and (options["site"] or options["path"]):
        raise click.UsageError("--all lifts the rules on every site and path.")
    _give("release-all" if everything else "release", target=target or "", **options)


@click.command()
@click.argument("length", type=Duration(), required=False, metavar="[DURATION]")
@click.option("--for", "seconds", type=Duration(), help="The same as DURATION. [default: 1h]")
@click.option("--off", is_flag=True, help="End the silence now.")
@config_option
def silence(
    length: float | None, seconds: float | None, off: bool, config_path: Path | None
) -> None:
    """Keep alerts from Slack and Pushover for a while. Rules and the journal carry on.

    \b
    Examples:
      sudo botguard silence 2h
      sudo botguard silence --off
    """
    if sum(map(bool, (length, seconds, off))) > 1:
        raise click.UsageError("Give one duration, or --off.")
    if off:
        _give("unsilence", config_path)
    else:
        _give("silence", config_path, seconds=length or seconds or HOUR)


def _give(verb: Verb, config_path: Path | None, **fields: Any) -> None:
    from botguard.daemon.commands import give  # not for `botguard --help`

    command = Command(secrets.token_hex(8), verb, **fields)
    if max(map(len, (command.target, command.site, command.path, command.note))) > _MAX_CHARACTERS:
        raise click.UsageError(f"Each argument takes at most {_MAX_CHARACTERS} characters.")
    answer = give(settings_or_last_good(config_path, keep=True), command)
    text = printable_lines(answer.text)
    if not answer.accepted:
        raise BotguardError(f"{text} {answer.note}".strip())
    click.echo(f"{text}\n{answer.note}".strip(), err=True)
    if answer.problem:
        raise BotguardError(f"the command is saved, but: {printable(answer.problem)}")
