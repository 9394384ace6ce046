"""What `botguard uninstall` would change on this host."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from botguard.daemon.last_good import copy_beside
from botguard.install import access, nginx_steps, own_log, units
from botguard.install.record import Record
from botguard.install.setup import UNIT_FOLDER, given_settings
from botguard.install.steps import Act, Step, Write
from botguard.nginx.files import remove_leftovers
from botguard.nginx.instance import Instance
from botguard.settings.file import RULE_FOLDER
from botguard.settings.load import rule_files
from botguard.settings.schema import Settings


def plan_uninstall(
    config_path: Path, *, purge: bool, unit_folder: Path = UNIT_FOLDER
) -> list[Step]:
    """Whatever cannot be undone comes last, after nginx has taken its old configuration."""
    settings, record = given_settings(config_path), Record.read(config_path)
    unit_files = [unit_folder / name for name in (*units.UNITS, units.DROP_IN)]
    removals = [Write(path, None) for path in unit_files if path.exists()]
    steps: list[Step] = []
    if removals:
        steps += (units.restoring(), Act("Stop botguard", units.stop), *removals)
        steps.append(Act(do=units.forget))
    if settings.nginx.config.exists():
        nginx = Instance(settings.nginx)
        if writes := nginx_steps.removing(nginx, record.edited):
            steps += nginx_steps.made_live(nginx, writes)
            # The oneshot may have been stopped part way through a change.
            steps.append(Act(do=partial(remove_leftovers, nginx.paths)))
    steps += own_log.removing(settings.logs)
    if Record.path_for(config_path).exists():
        steps.append(Write(Record.path_for(config_path), None))
    if (last_good := copy_beside(config_path)).exists():
        steps.append(Act(do=partial(last_good.unlink, missing_ok=True)))
    for path in filter(Path.is_dir, record.granted):
        steps.append(Act(f"Take back access to {path}", partial(access.revoke, path)))
    if purge:
        steps += _purging(config_path, settings)
    emptied = [*reversed(record.folders), (unit_folder / units.DROP_IN).parent]
    if purge and config_path.parent.name == "botguard":
        emptied += (config_path.parent / name for name in ("secrets", RULE_FOLDER, ""))
    return [*steps, Act(do=partial(_remove_if_empty, emptied))] if steps else []


def _purging(config_path: Path, settings: Settings) -> Iterator[Step]:
    secrets = config_path.parent / "secrets"
    ours = (path for path in units.secret_files(settings) if path.parent == secrets)
    for path in (*ours, *rule_files(config_path), config_path):
        if path.exists():
            yield Write(path, None)
    # Only a folder that is the service's own: state_dir might name one shared with other programs.
    state = settings.state_dir
    if account := access.account():
        if state.exists() and state.stat().st_uid == account.pw_uid:
            yield Act(f"Delete the state in {state}", partial(shutil.rmtree, state))
        yield Act(f"Delete the user {access.USER}", access.remove_user)


def _remove_if_empty(folders: list[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
