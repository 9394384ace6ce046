"""`botguard completion`."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {shell.name: shell for shell in (BashComplete, ZshComplete, FishComplete)}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS), case_sensitive=False))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a script that completes commands and options.

    \b
    Examples:
      botguard completion bash | sudo tee /etc/bash_completion.d/botguard
      echo 'eval "$(botguard completion zsh)"' >> ~/.zshrc
      botguard completion fish > ~/.config/fish/completions/botguard.fish
    """
    program = context.find_root().command
    click.echo(_SHELLS[shell](program, {}, "botguard", "_BOTGUARD_COMPLETE").source())
