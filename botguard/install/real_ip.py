"""What `botguard real-ip` would change, so that nginx sees the clients behind a CDN."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from botguard.discovery.real_ip import real_ip_file
from botguard.install import nginx_steps
from botguard.install.includes import with_include
from botguard.install.steps import Step, Write
from botguard.install.survey import choose_files
from botguard.model.cdns import client_header, real_ip_command
from botguard.model.errors import BotguardError
from botguard.model.text import iso, plural, printable
from botguard.nginx.config import Directive
from botguard.nginx.instance import Instance
from botguard.settings.nginx import Nginx


class Plan(NamedTuple):
    notes: list[str]
    steps: list[Step]  # empty if there is nothing to change


def real_ip_text(cdn: str, ranges: Sequence[str], others: Sequence[Directive] = ()) -> str:
    """`others` are the realip directives that the http block has from elsewhere."""
    header, given = client_header(cdn), {each.name: each for each in others}
    today = iso(time.time())[:10]
    lines = [f"# {cdn}'s addresses on {today}. Renew them with: {real_ip_command(cdn)}"]
    lines += (f"set_real_ip_from {network};" for network in ranges)
    if (theirs := given.get("real_ip_header")) is None:
        lines.append(f"real_ip_header {header};")
    elif (name := "".join(theirs.args)).lower() != header.lower():
        raise BotguardError(
            f"{theirs.place} takes the client from {printable(name, 60)}, but {cdn} sends "
            f"{header}, and nginx reads only one. Change or remove that line first."
        )
    # Behind a load balancer, or Fastly's shield, the header ends with the CDN and not the client.
    if (cdn == "Fastly" or "set_real_ip_from" in given) and "real_ip_recursive" not in given:
        lines.append("real_ip_recursive on;")
    return "\n".join(lines) + "\n"


def plan_real_ip(given: Nginx, cdn: str, ranges: Sequence[str]) -> Plan:
    nginx = Instance(choose_files(given))
    site = nginx.site
    if site.http is None:
        raise BotguardError(f"{nginx.config} has no http block that could be read")
    path = real_ip_file(site.nginx, cdn)
    found = site.http.children("set_real_ip_from", "real_ip_header", "real_ip_recursive")
    others = [each for each in found if each.file.resolve() != path.resolve()]
    summary = f"{plural(len(ranges), 'range')} of {cdn}'s, trusted to name the client"
    writes = [Write(path, real_ip_text(cdn, ranges, others).encode(), summary=summary)]
    if not site.includes_of(path):
        writes.append(Write(site.http.file, with_include(site.http, path)))
    steps = nginx_steps.made_live(nginx, [write for write in writes if write.needed])
    return Plan(list(_notes(nginx, path, others)), steps)


def _notes(nginx: Instance, path: Path, others: Sequence[Directive]) -> Iterator[str]:
    for server in nginx.site.servers:
        own = server.directive.children("set_real_ip_from", "real_ip_header")
        if own and not any(each.file.resolve() == path.resolve() for each in own):
            yield f"{own[0].place} overrides {own[0].name} for its server. Move it to `http`."
    for each in others:
        if (each.name, *each.args) == ("real_ip_recursive", "off"):
            yield f"Behind a load balancer or a shield, {each.place} must be on."
