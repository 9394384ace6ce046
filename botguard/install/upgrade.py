"""For install.sh, before it stops a running daemon: `python -m botguard.install.upgrade CONFIG`.

It fails if this release would refuse the settings. Otherwise it prints the path of botguard's own
log or an empty line, and then a pattern for each kind of file that this release may write once it
runs, for the script to save and, if need be, put back.
"""

import sys
from collections.abc import Iterator
from glob import escape
from pathlib import Path

from botguard.alerts.channels import configured_channels
from botguard.daemon.last_good import copy_beside
from botguard.daemon.usable import usable
from botguard.install.record import Record
from botguard.model.errors import BotguardError
from botguard.model.own_log import cuts_file
from botguard.settings.load import load_settings


def lines(config_path: Path) -> Iterator[str]:
    settings = usable(load_settings(config_path))
    configured_channels(settings)  # reads their secrets
    yield str(settings.logs.own or "")
    if settings.logs.own:
        yield escape(str(cuts_file(settings.logs.own)))
    yield f"{escape(str(settings.state_dir))}/*"
    for path in (config_path, copy_beside(config_path), Record.path_for(config_path)):
        yield escape(str(path))
    # botguard's other files in nginx, hidden ones too, are named after these.
    for path in (settings.nginx.rules_file, settings.nginx.server_file, settings.nginx.deny_file):
        for start in (path.stem, f".{path.stem}"):
            yield f"{escape(str(path.with_name(start)))}*"


if __name__ == "__main__":
    try:
        print("\n".join(lines(Path(sys.argv[1]))))
    except BotguardError as error:
        sys.exit(f"botguard: {error}")
