"""`botguard setup` and `botguard uninstall`."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import click
from pydantic import ValidationError

from botguard.alerts.channels import configured_names
from botguard.cli.options import config_option
from botguard.cli.setup_lightsail import lightsail_wish
from botguard.install import units
from botguard.install.own_log import site_label
from botguard.install.setup import Wishes, given_settings, plan_setup
from botguard.install.steps import Step, carry_out
from botguard.install.uninstall import plan_uninstall
from botguard.model.errors import EXIT_UNHEALTHY, BotguardError
from botguard.model.text import printable, printable_lines
from botguard.settings.file import DEFAULT_PATH
from botguard.settings.services import Pushover, Slack

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_SECRET_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

dry_run_option = click.option("--dry-run", is_flag=True, help="Show the changes, and make none.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Ask nothing.")


@click.command()
@config_option
@click.option(
    "--observe", "mode", flag_value="observe", help="Decide and alert, but refuse nobody."
)
@click.option("--enforce", "mode", flag_value="enforce", help="Apply rules. A first run's default.")
@click.option("--slack-webhook-file", type=_SECRET_FILE, help="Holds the Slack webhook's URL.")
@click.option("--pushover-token-file", type=_SECRET_FILE, help="Holds the Pushover app's token.")
@click.option("--pushover-user-file", type=_SECRET_FILE, help="Holds the Pushover user key.")
@click.option("--lightsail", metavar="NAME", help="This Lightsail instance's name. Asks for a key.")
@click.option("--lightsail-key-id-file", type=_SECRET_FILE, help="Holds that access key's id.")
@click.option("--lightsail-secret-file", type=_SECRET_FILE, help="Holds its secret.")
@click.option("--no-test-alert", is_flag=True, help="Send no test alert.")
@click.option(
    "--own-log/--no-own-log",
    default=None,
    help="Have nginx write a log for botguard too. A first run's default.",
)
@click.option("--no-edit", is_flag=True, help="Edit none of your files: print the lines to add.")
@click.option("--check", is_flag=True, help="A dry run that exits 3 if it finds a change.")
@dry_run_option
@yes_option
def setup(
    config_path: Path | None,
    mode: str | None,
    slack_webhook_file: Path | None,
    pushover_token_file: Path | None,
    pushover_user_file: Path | None,
    lightsail: str | None,
    lightsail_key_id_file: Path | None,
    lightsail_secret_file: Path | None,
    no_test_alert: bool,
    own_log: bool | None,
    no_edit: bool,
    check: bool,
    dry_run: bool,
    yes: bool,
) -> None:
    """Start guarding this host: settings, service, and one line in each nginx server block.

    It shows the changes first, and undoes them all if a step fails. Run it again after adding a
    site or a secret: it changes only what is missing.

    \b
    Examples:
      sudo botguard setup
      sudo botguard setup --yes --observe --slack-webhook-file /root/slack
    """
    if bool(pushover_token_file) != bool(pushover_user_file):
        raise click.UsageError("Pushover needs both --pushover-token-file and --pushover-user-file")
    if not (dry_run := dry_run or check):
        require_root("setup")
        if not units.booted():
            raise BotguardError(
                "setup needs systemd, which is not running here. Without it, set nginx.apply to "
                '"direct" and start `botguard run` yourself.'
            )
    config_path = (config_path or DEFAULT_PATH).absolute()
    channels: dict[str, Slack | Pushover] = {}
    if slack_webhook_file:
        channels["slack"] = Slack(webhook_url_file=slack_webhook_file)
    if pushover_token_file:
        channels["pushover"] = Pushover(
            token_file=pushover_token_file, user_file=pushover_user_file
        )
    can_ask = not (yes or dry_run) and sys.stdin.isatty()
    given = given_settings(config_path)
    key = lightsail_wish(given, lightsail, lightsail_key_id_file, lightsail_secret_file, can_ask)
    if can_ask and not channels and not configured_names(given):
        channels.update(_ask_for_keys())

    def may_log(name: str, why: str) -> bool:
        question = f"{site_label(name)} {why}. Put it in botguard's log, with full addresses?"
        return can_ask and click.confirm(question, default=False, err=True)

    wishes = Wishes(config_path, mode, channels, not no_test_alert, own_log=own_log)
    plan = plan_setup(replace(wishes, may_log=may_log, lightsail=key, edit=not no_edit))
    if plan.held_up and not dry_run:
        raise BotguardError(f"nothing was changed. {plan.yours[0]}\nThen run setup again.")
    click.echo("\n".join(plan.findings) + "\n", err=True)
    done = False
    if plan.steps or not plan.yours:
        done = review_and_carry_out(plan.steps, dry_run=dry_run, yes=yes)
    elif not plan.held_up:
        click.echo("Nothing to change in botguard's own files.", err=True)
    if plan.yours:
        click.echo("\nThese changes are left to you:", err=True)
        click.echo(printable_lines("\n".join(plan.yours)))
        click.echo("Then reload nginx and botguard. Run setup again, and then doctor.", err=True)
    elif done:
        doing = "guarding this host" if plan.settings.mode == "enforce" else "observing"
        click.echo(f"botguard is {doing}. Next: sudo botguard doctor, or status", err=True)
    if check and (plan.steps or plan.yours):
        sys.exit(EXIT_UNHEALTHY)


@click.command()
@config_option
@click.option("--purge", is_flag=True, help="Also delete the settings, secrets, state and user.")
@dry_run_option
@yes_option
def uninstall(config_path: Path | None, purge: bool, dry_run: bool, yes: bool) -> None:
    """Stop guarding this host, and take botguard's lines and files out of nginx.

    Your own edits to nginx since setup are kept. Without any, it is as it was, byte for byte.

    \b
    Example:
      sudo botguard uninstall --purge
    """
    if not dry_run:
        require_root("uninstall")
    steps = plan_uninstall((config_path or DEFAULT_PATH).absolute(), purge=purge)
    if review_and_carry_out(steps, dry_run=dry_run, yes=yes):
        kept = "" if purge else " The settings and state are kept: --purge deletes them."
        click.echo(f"botguard is out of nginx and systemd.{kept}", err=True)
        if Path(sys.prefix).is_relative_to("/opt/botguard"):
            click.echo(f"To remove the program: sudo rm -r /opt/botguard {units.COMMAND}", err=True)


def require_root(command: str) -> None:
    if os.geteuid() != 0:
        raise BotguardError(
            f"{command} needs root. Run it with sudo, or look first with --dry-run."
        )


def _ask_for_keys() -> Iterator[tuple[str, Slack | Pushover]]:
    def ask(what: str, *, needed: bool = False) -> str:
        prompt = f"{what} (not shown{'' if needed else '; Enter to skip'})"
        default = None if needed else ""
        return str(
            click.prompt(prompt, default, hide_input=True, show_default=False, err=True)
        ).strip()

    while url := ask("Slack webhook URL"):
        try:
            yield "slack", Slack.model_validate({"webhook_url": url})
            break
        except ValidationError:
            click.echo("That should start with https://hooks.slack.com/", err=True)
    if token := ask("Pushover application token"):
        user = ask("Pushover user key", needed=True)
        yield "pushover", Pushover.model_validate({"token": token, "user": user})


def review_and_carry_out(steps: Sequence[Step], *, dry_run: bool, yes: bool) -> bool:
    if not steps:
        click.echo("Nothing to change.", err=True)
        return False
    for line in (line for step in steps for line in step.show()):
        colour = None if os.environ.get("NO_COLOR") else _COLOURS.get(line[0])
        click.secho("\t".join(map(printable, line.split("\t"))), fg=colour)
    if dry_run:
        click.echo("\nThis was a dry run: nothing was changed.", err=True)
        return False
    if not yes and not sys.stdin.isatty():
        raise BotguardError("there is no terminal to ask on. To go ahead, add --yes.")
    if not yes:
        click.confirm("\nGo ahead?", default=True, abort=True, err=True)
    carry_out(steps)
    return True
