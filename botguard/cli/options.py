"""Options that several commands share."""

import json
from pathlib import Path

import click

from botguard.model.text import parse_duration

config_option = click.option(
    "--config",
    "config_path",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="The settings file. [default: /etc/botguard/botguard.toml, if it exists]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")


class Duration(click.ParamType[float]):
    name = "duration"

    def convert(
        self, value: object, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        try:
            return parse_duration(str(value))
        except ValueError as error:
            self.fail(str(error), param, ctx)


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2))
