"""What setup and uninstall do about botguard's own log."""

from collections.abc import Iterator
from pathlib import Path

from botguard.install.steps import Act, Step
from botguard.model.own_log import ROTATE_BYTES, cuts_file, rotated
from botguard.model.text import printable
from botguard.nginx import log_file
from botguard.nginx.instance import Instance
from botguard.nginx.log_places import LogPlaces
from botguard.settings.nginx import Logs, is_plain_path

# Neither logrotate's *.log nor fail2ban's *access.log matches it.
_NAME = "botguard.requests"


def needed_folders(nginx: Instance) -> list[Path]:
    """Those that nginx cannot start without, the http block's own first."""
    site = nginx.site
    lines = [*(site.log_lines(site.http) if site.http else ()), *site.root.children("error_log")]
    names = [line.args[0] for line in (*lines, *site.find("access_log")) if line.args]
    if LogPlaces(site).keeps_built_in:
        names.insert(0, str(nginx.program.built_with("http-log-path", "logs/access.log")))
    paths = (nginx.prefix / name for name in names if name not in ("off", "stderr"))
    return [
        path.parent
        for path in paths
        if is_plain_path(path) and path.parts[1] not in ("dev", "proc") and path.parent.is_dir()
    ]


def usual_path(nginx: Instance) -> Path | None:
    return next((folder / _NAME for folder in needed_folders(nginx)), None)


def site_label(name: str) -> str:
    return printable(name) or "the server with no name"


def findings(nginx: Instance, logs: Logs) -> Iterator[str]:
    if not logs.own:
        return
    limit = f"rotated at {ROTATE_BYTES // 2**20} MiB"
    yield f"Own log   {logs.own}: each request's site and cost, {limit}. Yours stay as they are."
    for name, why in LogPlaces(nginx.site, logs.own_also).left_out.items():
        yield f"Note      {site_label(name)} {why}, so it is left out of botguard's log."


def removing(logs: Logs) -> Iterator[Step]:
    """Nothing would rotate it any more, and it holds visitors' addresses."""
    if logs.own and log_file.is_ours(logs.own):
        for path in filter(Path.exists, (logs.own, rotated(logs.own), cuts_file(logs.own))):
            yield Act(f"Delete {path}", path.unlink)
