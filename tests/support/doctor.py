"""Running `botguard doctor` on a set-up in a temporary folder."""

import json

from click.testing import CliRunner

from botguard.cli.main import main
from botguard.settings.example import toml_value


def run_doctor(folder, *options, **sections):
    """Whatever `sections` leaves out is off, or names something in `folder` that is missing."""
    settings = {
        "state_dir": str(folder / "state"),
        "logs": {"paths": str(folder / "logs/*access.log")},
        "nginx": {"config": str(folder / "missing.conf")},
        "aws": {"enabled": False},
        "verify": {"enabled": False},
    } | sections
    config = folder / "botguard.toml"
    config.write_text("".join(f"{key} = {toml_value(value)}\n" for key, value in settings.items()))
    arguments = ["doctor", "--config", str(config), *options]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def findings(check, folder, *options, **sections):
    """That check's findings, each as `result: summary fix`."""
    found = json.loads(run_doctor(folder, "--json", *options, **sections).stdout)["findings"]
    assert all(each["fix"] for each in found if each["result"] in ("failed", "warning"))
    return "\n".join(
        f"{each['result']}: {each['summary']} {each['fix'] or ''}".rstrip()
        for each in found
        if each["check"] == check
    )
