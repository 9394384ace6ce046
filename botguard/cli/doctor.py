"""`botguard doctor`."""

import shutil
import sys
import time
from collections import Counter
from pathlib import Path

import click

from botguard.cli.options import config_option, json_option, print_json
from botguard.install.doctor.finding import Finding
from botguard.model.errors import EXIT_UNHEALTHY
from botguard.model.text import plural, printable
from botguard.settings.file import DEFAULT_PATH
from botguard.settings.load import load_settings

_MARKS = {
    "ok": ("ok", "green"),
    "note": ("note", "cyan"),
    "warning": ("WARN", "yellow"),
    "failed": ("FAIL", "red"),
}
_MARGIN = 15


@click.command()
@config_option
@json_option
@click.option("--send-test", is_flag=True, help="Send a test alert and a heartbeat.")
def doctor(config_path: Path | None, as_json: bool, send_test: bool) -> None:
    """Check the whole set-up, and say how to fix what is wrong.

    It looks at the settings, the daemon, the logs, proxies, nginx, the live rules, AWS and the
    alert channels, and changes nothing. It exits 3 if a check fails.

    \b
    Examples:
      sudo botguard doctor
      sudo botguard doctor --send-test
    """
    from botguard.install.doctor.examine import examine  # not for `botguard --help`

    settings = load_settings(config_path)
    path = config_path or (DEFAULT_PATH if DEFAULT_PATH.exists() else None)
    findings = []
    for check, finding in examine(settings, path, send_test, time.time()):
        findings.append({"check": check, **finding._asdict(), "fix": finding.fix or None})
        if not as_json:
            _print(check, finding)
    counts = Counter(finding["result"] for finding in findings)
    if as_json:
        print_json({"healthy": not counts["failed"], "findings": findings})
    else:
        failures, warnings = counts["failed"], counts["warning"]
        click.echo(f"\n{plural(failures, 'failure')}, {plural(warnings, 'warning')}.")
    sys.exit(EXIT_UNHEALTHY if counts["failed"] else 0)


def _print(check: str, finding: Finding) -> None:
    from rich.text import Text

    from botguard.report.terminal import console, wrap

    width = max(min(shutil.get_terminal_size().columns, 100) - _MARGIN, 25)
    lines = []
    for line in map(printable, f"{finding.summary}\n{finding.fix}".split("\n")):
        lines += [line] if line.startswith("  ") else wrap(line, width)  # a line to copy is whole
    mark, colour = _MARKS[finding.result]
    text = ("\n" + " " * _MARGIN).join(lines)
    console().print(Text.assemble((f"{mark:<5}", colour), f"{check:<10}", text), soft_wrap=True)
