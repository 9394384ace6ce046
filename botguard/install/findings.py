"""What setup found on the host, and what the operator should know before agreeing."""

from collections.abc import Iterator

from botguard.alerts.channels import configured_names
from botguard.discovery.found import FoundLogs
from botguard.host.errors import AwsError
from botguard.host.identity import identify
from botguard.host.instance import UNNAMED
from botguard.host.lightsail import NEEDS_KEYS, lacks_key
from botguard.install import own_log
from botguard.install.survey import INSTALL_FULL_NGINX, missing_modules
from botguard.install.units import program_folders
from botguard.model.text import plural
from botguard.nginx.instance import Instance
from botguard.nginx.own_limits import OwnLimits
from botguard.settings.schema import Settings


def findings(nginx: Instance, logs: FoundLogs, settings: Settings) -> Iterator[str]:
    servers = plural(len(nginx.site.servers), "server block")
    yield f"nginx     {nginx.config}, {servers}, {'running' if nginx.master else 'not running'}"
    own = sum(text != "auto" for text in settings.logs.format)
    formats = f", with {plural(own, 'log_format')} of your own" if own else ""
    yield f"Logs      {', '.join(settings.logs.paths)}{formats}"
    yield from own_log.findings(nginx, settings.logs)
    yield f"Instance  {_instance(settings)}"
    channels = [name.title() for name in configured_names(settings)]
    yield f"Alerts    {', '.join(channels) or 'the journal only'}"
    yield from (f"Note      {note}" for note in _notes(nginx, logs, settings))


def _instance(settings: Settings) -> str:
    if not settings.aws.enabled:
        return "AWS is turned off, so pressure comes from local CPU time"
    try:
        found = identify(settings)
    except AwsError as error:
        return str(error)
    kind = found.instance_type or UNNAMED
    if found.lightsail:
        kind += " on Lightsail"
    instance = f"{kind}, {found.instance_id} in {found.region}"
    if lacks_key(settings, found):
        return f"{instance}\nNote      The balance will be unknown. {NEEDS_KEYS}"
    return instance


def _notes(nginx: Instance, logs: FoundLogs, settings: Settings) -> Iterator[str]:
    site = nginx.site
    yield from logs.skipped
    yield from map(str, logs.gaps(settings.logs))
    for file, why in site.unread.items():
        yield f"{file} could not be parsed: {why}. Add the include to any server in it by hand."
    for server in site.servers:
        if server.bypass:
            yield f"Move the include above the {server.bypass.name} at {server.bypass.place}."
    if lacking := OwnLimits(site).lacking_include:
        yield f"An include at {lacking[0].place} lets throttles hold beside your limit_req."
    if problem := missing_modules(nginx):
        yield f"{problem} {INSTALL_FULL_NGINX}"
    for folder in program_folders():
        if folder.stat().st_uid != 0:
            yield f"Root will run code in {folder}, which is not root's. install.sh is safer."
