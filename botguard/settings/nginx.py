"""Settings for reading nginx's logs and writing its rules."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator

from botguard.settings.values import OneOrMany, Section, setting


def is_plain_path(path: Path) -> bool:
    """Whether nginx, systemd and a glob all take it as it is."""
    return bool(re.fullmatch(r"(?:/[\w.+@=,~-]+)+", str(path), re.ASCII))


def _plain(path: Path) -> Path:
    if not is_plain_path(path):
        raise ValueError("give a file's full path, with no spaces or symbols")
    return path


class Logs(Section):
    """The access logs to follow."""

    paths: Annotated[tuple[str, ...], OneOrMany] = setting(
        ("/var/log/nginx/*access.log",),
        "Live files, as globs. Their rotated siblings are found from these. When left out, the logs"
        " and their formats are found from nginx's configuration.",
        ["/var/log/nginx/*access.log"],
        min_length=1,
    )
    format: Annotated[tuple[str, ...], OneOrMany] = setting(
        "auto",
        '"auto", or an nginx log_format string, or a list of them if the logs differ.',
        min_length=1,
    )
    own: Annotated[Path, AfterValidator(_plain)] | None = setting(
        None,
        "botguard's own log, which tells each request's site and cost. The rules file turns it on."
        " Unset means none.",
        "/var/log/nginx/botguard.requests",
    )
    own_also: Annotated[tuple[str, ...], OneOrMany] = setting(
        (),
        "Sites to put in that log although they mask addresses or turn logging off.",
        ["private.example"],
    )

    @property
    def named(self) -> bool:
        """If not, `paths` is only the fallback for a configuration that cannot be read."""
        return "paths" in self.model_fields_set


class Nginx(Section):
    """Where rules go."""

    apply: Literal["service", "direct"] = setting(
        "service",
        '"service" leaves nginx to the root oneshot. With "direct" the daemon changes it itself.',
    )
    binary: str = setting("nginx", "The program, by path or on PATH.")
    config: Path = setting("/etc/nginx/nginx.conf", "nginx's main file.")
    rules_file: Path = setting("/etc/nginx/conf.d/botguard.conf", "Included in the http block.")
    server_file: Path = setting(
        "/etc/nginx/snippets/botguard.conf", "Included first in each server block."
    )
    deny_file: Path = setting(
        "/etc/nginx/snippets/botguard-deny.conf",
        "Blocked addresses as plain deny lines, to include wherever you like.",
    )
    challenge_contact: str | None = setting(
        None,
        "A line of plain text on each page of botguard's, for a visitor who cannot get in.",
        "Trouble getting in? Write to help@example.org.",
        max_length=200,
    )
    pass_secret_file: Path | None = setting(
        None,
        "Behind a load balancer: a file with the same secret on every host, so that a pass or a "
        "turn from one is good on the others. Make it with `openssl rand -hex 32`.",
        "/etc/botguard/secrets/pass",
    )
    page_template: Path | None = setting(
        None,
        "Your own name, logo and wording for those pages. Begin with `botguard page`.",
        "/etc/botguard/page.html",
    )
