"""The systemd units, as shipped but for this host's paths."""

import os
import re
import shutil
import site
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import botguard
from botguard.install.steps import Act, Step, run
from botguard.model.errors import BotguardError, ConfigError
from botguard.model.text import printable
from botguard.settings.file import DEFAULT_PATH, RULE_FOLDER
from botguard.settings.schema import Settings

SERVICE = "botguard.service"
ONESHOT = "botguard-apply.service"
STARTED = ("botguard-apply.path", "botguard-expire.timer", SERVICE)
UNITS = (*STARTED, ONESHOT, "botguard-expire.service")
DROP_IN = f"{SERVICE}.d/setup.conf"
COMMAND = Path("/usr/local/bin/botguard")
USUAL_STATE = Path("/var/lib/botguard")
_HIDDEN = ("/home", "/root", "/tmp", "/var/tmp")  # by ProtectHome= and PrivateTmp=


def unit_texts(config_path: Path, settings: Settings) -> dict[str, str]:
    """By path under systemd's folder."""
    package = Path(botguard.__file__).parent
    # The first is in a wheel, the second in a checkout.
    shipped = next(
        filter(Path.is_dir, (package / "install/systemd", package.parent / "deploy/systemd"))
    )
    is_command = COMMAND.resolve() == Path(sys.prefix, "bin/botguard").resolve()
    python = f"{_plain(Path(sys.executable))} -P -m botguard"
    replacements = {
        str(COMMAND): str(COMMAND) if is_command else python,
        str(DEFAULT_PATH): _plain(config_path),
        str(USUAL_STATE): _plain(settings.state_dir),
    }
    usual = re.compile("|".join(map(re.escape, replacements)))
    texts = {
        name: usual.sub(lambda match: replacements[match[0]], (shipped / name).read_text())
        for name in UNITS
    }
    heading = "# Written by `botguard setup`. Put your own changes in another file beside it."
    texts[DROP_IN] = "\n".join((heading, "[Service]", *_particulars(config_path, settings))) + "\n"
    return texts


def _particulars(config_path: Path, settings: Settings) -> Iterator[str]:
    secrets = secret_files(settings)
    if len({path.name for path in secrets}) < len(secrets):
        raise ConfigError(f"{config_path}: two secret files have the same name. Rename one.")
    yield from (f"LoadCredential={path.name}:{_plain(path)}" for path in secrets)
    # A folder is put in view of the service without opening the ones above it.
    readable = (
        *_outermost(settings_files(config_path, settings)),
        *program_folders(),
        *log_folders(settings),
    )
    yield from (f"BindReadOnlyPaths=-{_plain(path)}" for path in readable if is_hidden(path))
    writable = [settings.metrics.textfile.parent] if settings.metrics.textfile else []
    if settings.state_dir != USUAL_STATE:
        yield "StateDirectory="
        writable.append(settings.state_dir)
    for path in writable:
        yield f"{'BindPaths' if is_hidden(path) else 'ReadWritePaths'}=-{_plain(path)}"
    if any(path.is_relative_to("/root") for path in (*readable, *writable)):
        # The empty /root that ProtectHome= mounts is closed to the service in newer systemd.
        yield from ("ProtectHome=no", "TemporaryFileSystem=/root:ro /home:ro")
    if Path(botguard.__file__).is_relative_to(site.getusersitepackages()):
        yield f"Environment=PYTHONUSERBASE={_plain(Path(site.getuserbase()))}"


def settings_files(config_path: Path, settings: Settings) -> list[Path]:
    """All that the service reads its settings from."""
    named = (
        path for rule in settings.written for path in (Path(rule.file), rule.list_file) if path
    )
    return list(dict.fromkeys((config_path, config_path.with_name(RULE_FOLDER), *named)))


def secret_files(settings: Settings) -> list[Path]:
    sections = settings.with_secrets
    paths = (getattr(section, f"{name}_file") for section in sections for name in section.secrets)
    return list(dict.fromkeys(filter(None, paths)))


def program_folders() -> list[Path]:
    """Where this Python and botguard are. pipx and uv put them in a home folder."""
    python = Path(sys.executable)
    folders = {Path(sys.prefix), Path(sys.base_prefix), Path(botguard.__file__).parents[1]}
    while python.is_symlink():
        python = python.parent / python.readlink()
        folders.add(python.parents[1])
    return _outermost({*folders, *(folder.resolve() for folder in folders)})


def log_folders(settings: Settings) -> list[Path]:
    """The deepest folder of each log that has no wildcard in its path."""
    patterns = (*settings.logs.paths, *([str(settings.logs.own)] if settings.logs.own else ()))
    fixed = (re.split(r"[*?\[]", pattern)[0] for pattern in patterns)
    return _outermost({Path(os.path.dirname(path)) for path in fixed})


def _outermost(folders: Iterable[Path]) -> list[Path]:
    return sorted(path for path in folders if not any(up in folders for up in path.parents))


def is_hidden(path: Path) -> bool:
    return any(map(path.is_relative_to, _HIDDEN))


def _plain(path: Path) -> str:
    if not re.fullmatch(r"/[\w/.+@=,~-]*", str(path)):
        raise BotguardError(
            f"a unit cannot name {printable(str(path))}: use a full path with no spaces or symbols"
        )
    return str(path)


def booted() -> bool:
    return Path("/run/systemd/system").is_dir()


def those(state: str) -> list[str]:
    """The units that are "active" or "enabled"."""
    return [
        unit
        for unit in STARTED
        if booted()
        and not subprocess.run(["systemctl", f"is-{state}", unit], capture_output=True).returncode
    ]


def restoring() -> Step:
    """Goes before the files change, so that it is undone after they are back."""
    enabled, active = those("enabled"), those("active")

    def restore() -> None:
        run("systemctl", "daemon-reload")
        for verb, units in (("enable", enabled), ("restart", active)):
            if units:
                run("systemctl", verb, *units)

    return Act(undo=restore)


def start() -> None:
    run("systemctl", "daemon-reload")
    run("systemctl", "enable", *STARTED)
    for unit in (*STARTED, ONESHOT):
        try:
            run("systemctl", "start" if unit == ONESHOT else "restart", unit)
        except BotguardError:
            journal = ["journalctl", "--no-pager", "-o", "cat", "-n", "8", "-u", unit]
            said = subprocess.run(journal, capture_output=True, errors="replace").stdout
            raise BotguardError(
                f"{unit} did not start. Its journal ends:\n{said.strip()}"
            ) from None


def stop() -> None:
    """The oneshot goes last, when nothing is left to start it again."""
    for unit in (SERVICE, *UNITS):
        subprocess.run(["systemctl", "stop", unit], capture_output=True)
        subprocess.run(["systemctl", "reset-failed", unit], capture_output=True)
    if enabled := those("enabled"):
        run("systemctl", "disable", *enabled)


def forget() -> None:
    """Once the units' files are gone."""
    run("systemctl", "daemon-reload")
    shutil.rmtree("/run/botguard-apply", ignore_errors=True)
