"""What `botguard setup` would change on this host."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from botguard.alerts.channels import configured_channels, host_name, send_test
from botguard.daemon.usable import usable
from botguard.discovery.found import FoundLogs
from botguard.discovery.search import logs_of
from botguard.host.identity import identify
from botguard.host.watch import metrics_of
from botguard.install import access, nginx_steps, own_log, units
from botguard.install.config_file import as_lines, with_keys
from botguard.install.findings import findings
from botguard.install.includes import is_generated
from botguard.install.record import Record
from botguard.install.steps import Act, Step, Write, missing_folders
from botguard.install.survey import INSTALL_FULL_NGINX, choose_files, missing_modules
from botguard.model.errors import BotguardError, ConfigError
from botguard.model.text import HOUR
from botguard.nginx.instance import Instance
from botguard.nginx.log_places import LogPlaces
from botguard.settings.load import load_settings, parse_settings, with_rule_files
from botguard.settings.nginx import Nginx
from botguard.settings.schema import Settings
from botguard.settings.services import Lightsail, Pushover, Slack
from botguard.settings.values import SectionWithSecrets

UNIT_FOLDER = Path("/etc/systemd/system")


@dataclass(frozen=True)
class Wishes:
    config_path: Path
    mode: str | None = None  # None: as the file says, else enforce
    channels: Mapping[str, Slack | Pushover] = field(default_factory=dict)  # with their secrets
    test_alert: bool = True
    unit_folder: Path = UNIT_FOLDER
    own_log: bool | None = None  # None: on, unless it has been offered before
    # Asked with a site's name and what it does, if it masks addresses or turns logging off.
    may_log: Callable[[str, str], bool] = lambda name, why: False
    lightsail: Lightsail | None = None  # with its key
    edit: bool = True  # the operator's own files

    @property
    def with_secrets(self) -> Mapping[str, SectionWithSecrets]:
        return {**self.channels, **({"lightsail": self.lightsail} if self.lightsail else {})}


@dataclass(frozen=True)
class Plan:
    settings: Settings
    findings: list[str]
    steps: list[Step]  # empty if there is nothing to change
    yours: list[str]  # the changes that are left to the operator
    held_up: bool = False  # there can be no step until those are made


def given_settings(config_path: Path) -> Settings:
    return (
        load_settings(config_path)
        if config_path.exists()
        else with_rule_files(Settings(), config_path)
    )


def plan_setup(wishes: Wishes) -> Plan:
    given = usable(given_settings(wishes.config_path))
    if given.nginx.apply == "direct":
        raise ConfigError(
            f'{wishes.config_path}: remove nginx.apply = "direct": the service runs unprivileged'
        )
    nginx = Instance(choose_files(given.nginx))
    if why := nginx.site.unread.get(nginx.config):
        raise BotguardError(f"{nginx.config} could not be parsed: {why}. Check it with nginx -t")
    logs = logs_of(nginx)
    secrets = dict(_secret_files(wishes, given))
    earlier = Record.read(wishes.config_path)
    keys = dict(_missing_keys(wishes, given, nginx, logs))
    keys.update(_own_log_keys(wishes, given, nginx, earlier))
    settings, config, yours = given, list[Write](), list[str]()
    file, exists = wishes.config_path, wishes.config_path.exists()
    if keys and exists and (not wishes.edit or is_generated(file)):
        yours.append("\n".join((f"Add these settings to {file}.", *as_lines(keys))))
        if any(key != "mode" and not key.startswith("logs.") for key in keys):
            return Plan(given, [], [], yours, held_up=True)
    elif keys:
        text = with_keys(file.read_bytes().decode("utf-8-sig") if exists else "", keys)
        settings = parse_settings(text, f"{file}, with {', '.join(keys)} added")
        settings = settings.with_written(given.written)
        config.append(Write(file, text.encode()))
    settings = settings.model_copy(update={"logs": logs.applied_to(settings.logs)})
    if settings.mode == "enforce" and (problem := missing_modules(nginx)):
        raise BotguardError(f"{problem} {INSTALL_FULL_NGINX}")

    config += (
        Write(path, secret, mode=0o600, summary="root only") for path, secret in secrets.items()
    )
    unit_files = [
        Write(wishes.unit_folder / name, unit.encode(), summary="systemd")
        for name, unit in units.unit_texts(wishes.config_path, settings).items()
    ]
    in_nginx = nginx_steps.adding(nginx, settings, wishes.edit)
    grants = access.missing_grants(settings)
    made = (*nginx.paths, *filter(None, [settings.logs.own]))
    record = earlier.plus(
        folders=(folder for path in made for folder in missing_folders(path)),
        edited=(write.path for write in in_nginx if write.old is not None),
        granted=grants,
        offered=bool(settings.logs.own) or "logs.own" not in keys,
    )
    yours += nginx_steps.left_to_the_operator(nginx.site, settings, wishes.edit)
    for_service: list[Step] = [
        *access.user_steps(settings),
        *(write for write in (*config, *unit_files) if write.needed),
        *access.config_steps(units.settings_files(wishes.config_path, settings)),
        *access.grant_steps(grants),
    ]
    steps: list[Step] = []
    if wishes.lightsail and any(write.needed for write in config):
        trying = partial(
            _try_lightsail, settings.model_copy(update={"lightsail": wishes.lightsail})
        )
        steps.append(Act("Try the key on Lightsail", trying))
    is_first = not (wishes.unit_folder / units.SERVICE).exists()
    if wishes.test_alert and (is_first or any(write.needed for write in config if write.summary)):
        steps += _test_alerts(settings, wishes)
    recording = Write(Record.path_for(wishes.config_path), record, summary="for uninstall")
    steps += [recording] if recording.needed else []
    steps += nginx_steps.made_live(nginx, in_nginx)
    if for_service or not units.those("active") == units.those("enabled") == list(units.STARTED):
        doing = "enforcing" if settings.mode == "enforce" else "observing"
        starting = Act(f"Start botguard, {doing}, now and at boot", units.start, units.stop)
        steps += (units.restoring(), *for_service, starting)
    return Plan(settings, list(findings(nginx, logs, settings)), steps, yours)


def _missing_keys(
    wishes: Wishes, given: Settings, nginx: Instance, logs: FoundLogs
) -> Iterator[tuple[str, object]]:
    """Only what the file does not say and the defaults get wrong, so that it stays short."""
    if "mode" not in given.model_fields_set or wishes.mode not in (None, given.mode):
        yield "mode", wishes.mode or "enforce"
    if not given.logs.named and not logs.usable:
        causes = (*logs.skipped, *(gap.summary for gap in logs.unread))
        raise BotguardError(
            " ".join((*causes, "nginx writes no access log that botguard can follow."))
            + " Add `access_log /var/log/nginx/botguard.access.log;` to its http block, and to"
            " any server that has an access_log of its own."
        )
    # The paths are found at each start. The formats are also needed for `analyze FILE`.
    if "format" not in given.logs.model_fields_set and logs.formats != given.logs.format:
        yield "logs.format", logs.formats
    for key in Nginx.model_fields:
        if (value := getattr(nginx.site.nginx, key)) != getattr(given.nginx, key):
            yield f"nginx.{key}", str(value)
    if wishes.lightsail and wishes.lightsail.instance_name != given.lightsail.instance_name:
        yield "lightsail.instance_name", wishes.lightsail.instance_name
    for section, new in wishes.with_secrets.items():
        for name in new.secrets:
            if getattr(getattr(given, section), name):
                raise ConfigError(f"{wishes.config_path} already holds {section}.{name}: edit it")
            if not getattr(getattr(given, section), f"{name}_file"):
                yield f"{section}.{name}_file", str(_secret_path(wishes, given, section, name))


def _own_log_keys(
    wishes: Wishes, given: Settings, nginx: Instance, earlier: Record
) -> Iterator[tuple[str, object]]:
    logs = given.logs
    if logs.own and wishes.own_log is False:
        raise ConfigError(f"{wishes.config_path} turns botguard's log on: remove logs.own")
    if not logs.own:
        wanted = not earlier.own_log_offered if wishes.own_log is None else wishes.own_log
        path = own_log.usual_path(nginx) if wanted else None
        if wishes.own_log and not path:
            raise ConfigError(f"nginx logs to no folder, so set logs.own in {wishes.config_path}")
        if not path:
            return
        yield "logs.own", str(path)
    private = LogPlaces(nginx.site, logs.own_also).private
    if agreed := [name for name, why in private.items() if wishes.may_log(name, why)]:
        yield "logs.own_also", (*logs.own_also, *agreed)


def _secret_path(wishes: Wishes, given: Settings, section: str, name: str) -> Path:
    usual = wishes.config_path.parent / "secrets" / f"{section}_{name}"
    return getattr(getattr(given, section), f"{name}_file") or usual


def _secret_files(wishes: Wishes, given: Settings) -> Iterator[tuple[Path, bytes]]:
    for section, new in wishes.with_secrets.items():
        for name in new.secrets:
            yield _secret_path(wishes, given, section, name), f"{new.reveal(name)}\n".encode()


def _try_lightsail(settings: Settings) -> None:
    now = time.time()
    metrics_of(settings, identify(settings)).credits(now - HOUR, now)


def _test_alerts(settings: Settings, wishes: Wishes) -> Iterator[Step]:
    """They go first: a mistyped key is the likeliest failure, and then there is nothing to undo."""
    with_new_secrets = {
        section: getattr(settings, section).model_copy(
            update={
                key: getattr(new, key) for name in new.secrets for key in (name, f"{name}_file")
            }
        )
        for section, new in wishes.channels.items()
    }
    for channel in configured_channels(settings.model_copy(update=with_new_secrets)):
        sending = partial(send_test, channel, host_name(settings))
        yield Act(f"Send a test alert to {channel.name.title()}", sending)
