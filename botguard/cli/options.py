"""The options that several commands share, and how they print."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from botguard.model.errors import BotguardError
from botguard.model.text import parse_duration
from botguard.report.document import Document

if TYPE_CHECKING:
    from botguard.daemon.last_good import Loaded

config_option = click.option(
    "--config",
    "config_path",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="The settings file. [default: /etc/botguard/botguard.toml, if it exists]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")
html_option = click.option(
    "--html", type=click.Path(dir_okay=False, path_type=Path), help="Also write a web page."
)


class Duration(click.ParamType[float]):
    name = "duration"

    def convert(
        self, value: object, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        try:
            return parse_duration(str(value))
        except ValueError as error:
            self.fail(str(error), param, ctx)


def settings_or_last_good(config_path: Path | None, keep: bool = False) -> "Loaded":
    from botguard.daemon.last_good import load_or_last_good  # not every command needs pydantic

    loaded = load_or_last_good(config_path, keep=keep)
    if loaded.error:
        warn(loaded.warning)
    return loaded


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2))


def show(report: Callable[[], Document], html: Path | None = None, data: object = None) -> None:
    """`data` is printed in the report's place: text as it is, and anything else as JSON.

    jinja2 and rich are imported only if used, to keep a short run short.
    """
    if html:
        from botguard.report.html import render_page

        html.write_text(render_page(report()), "utf-8")
    if isinstance(data, str):
        click.echo(data, nl=False)
    elif data:
        print_json(data)
    else:
        from botguard.report.terminal import console, print_document

        print_document(console(), report())
    if html:
        click.echo(f"Wrote {html}", err=True)


def warn(message: str) -> None:
    click.echo(f"botguard: {message}", err=True)


def check_output(option: str, path: Path, logs: Sequence[Path]) -> None:
    """Before the long read. `--html /var/log/nginx/*` must not overwrite the first log."""
    if not path.parent.is_dir():
        raise BotguardError(f"cannot write {path}: there is no folder {path.parent}")
    if not path.is_file() or not path.stat().st_size:
        return
    if any(log.is_file() and log.samefile(path) for log in logs):
        raise click.UsageError(f"{option} would overwrite {path}, which is one of the logs.")
    with path.open("rb") as file:
        start = file.read(16).lower()
    actions = (b"throttle\t", b"block\t", b"challenge\t", b"queue\t")
    is_ours = start.startswith((b"<!doctype html", *actions))
    if not is_ours and path.suffix.lower() not in (".html", ".htm", ".tsv", ".txt"):
        raise click.UsageError(f"{option} would overwrite {path}, which botguard did not write.")
