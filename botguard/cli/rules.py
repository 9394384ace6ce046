"""`botguard rules`."""

from pathlib import Path

import click

from botguard.cli.options import config_option, settings_or_last_good, warn
from botguard.engine.state.sections import EngineState
from botguard.model.errors import BotguardError
from botguard.model.rules import Decision
from botguard.model.text import iso
from botguard.settings.example import toml_value
from botguard.store.reader import read_records


@click.command()
@config_option
def rules(config_path: Path | None) -> None:
    """Print the rules that were made by command, as [[rule]] tables for the settings.

    A rule with an end is left out, since a [[rule]] has none.

    \b
    Example:
      sudo botguard rules > mine.toml
    """
    state = EngineState.load(read_records(settings_or_last_good(config_path).state_dir))
    if any(damage.holds == "your own rules" for damage in state.damage):
        raise BotguardError("the state is damaged where it holds your own rules")
    tables = []
    for rule in state.manual.rules:
        source = rule.source
        if rule.expires:
            warn(f"left out {source.id}, which ends at {iso(rule.expires)}")
        elif source.trait or source.kind == "impostor" or not source.key.isprintable():
            warn(f"left out {source.id}, which only a command can name")
        else:
            tables.append(_table(rule))
    if not tables:
        warn("there is no rule to print")
    click.echo("\n".join(tables), nl=False)


def _table(rule: Decision) -> str:
    source = rule.source
    keys = {
        "target": f"agent:{source.key}" if source.kind == "agent" else source.key,
        "action": rule.action,
        "per_minute": rule.per_minute,
        "path": source.path,
        "site": source.site,
        "reason": "" if rule.reason == "by command" else rule.reason[:200],
    }
    return "[[rule]]\n" + "".join(f"{k} = {toml_value(v)}\n" for k, v in keys.items() if v)
