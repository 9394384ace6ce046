"""The entry point. A command's module is imported only when it runs, to keep the daemon small."""

import os
from importlib import import_module
from typing import Any

import click

from botguard.model.errors import BotguardError

# pydantic would search every installed package for plugins, and show them the settings' secrets.
os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")

# Each command, and the module in this package that defines it under that name.
_COMMANDS = {
    "demo": "demo",
    "analyze": "analyze",
    "replay": "replay",
    "classify": "classify",
    "robots": "robots",
    "setup": "setup",
    "doctor": "doctor",
    "run": "run",
    "status": "status",
    "history": "history",
    "explain": "explain",
    "refusals": "refusals",
    "block": "commands",
    "throttle": "commands",
    "challenge": "commands",
    "queue": "commands",
    "allow": "commands",
    "release": "commands",
    "rules": "rules",
    "silence": "commands",
    "apply": "apply",
    "page": "page",
    "real-ip": "real_ip",
    "alarms": "alarms",
    "completion": "completion",
    "uninstall": "setup",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f"botguard.cli.{_COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when a pipe's reader has gone
        except (BotguardError, OSError) as error:
            click.echo(f"botguard: {error}", err=True)
            ctx.exit(error.exit_status if isinstance(error, BotguardError) else 1)


@click.group("botguard", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="botguard")
def main() -> None:
    """Keep a burstable host in credit by slowing the crawlers that drain it.

    \b
    Examples:
      botguard analyze        who has been crawling this host
      sudo botguard setup     start guarding it
    """
