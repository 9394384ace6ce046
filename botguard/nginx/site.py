"""Facts about the operator's site, for applying rules, `setup` and `doctor`."""

import os
import socket
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from botguard.model.patterns import literal
from botguard.nginx.config import Directive, read_config
from botguard.nginx.syntax import regex_map
from botguard.settings.nginx import Nginx

COMBINED = (
    '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent '
    '"$http_referer" "$http_user_agent"'
)


@dataclass(frozen=True, slots=True)
class Server:
    directive: Directive
    names: tuple[str, ...]
    guarded: bool  # it includes botguard's server file
    # A return, rewrite, break or if above the include, which may end a request before it.
    bypass: Directive | None

    @property
    def name(self) -> str:
        """What $server_name is."""
        first = self.names[0] if self.names else ""
        name = socket.gethostname() if first == "$hostname" else first
        return name if name.startswith("~") else name.lower().removeprefix(".")

    @property
    def regex(self) -> str:
        """What finds it in a `server_map`. Two servers may have one name, as for HTTP and HTTPS."""
        given = [each.args[0] for each in self.directive.children("listen") if each.args]
        ends = {"" if each.startswith("unix:") else each.rpartition(":")[2] for each in given}
        ports = {end if end.isdigit() or not end else "80" for end in ends} or {"80"}
        return f"{literal(self.name)} (?:{'|'.join(sorted(ports))})"

    @property
    def label(self) -> str:
        return f"{self.names[0] if self.names else 'the server'} at {self.directive.place}"


@dataclass(frozen=True, slots=True)
class AccessLog:
    directive: Directive
    path: str  # as written: it may be relative, hold variables or name syslog
    format_name: str
    format: str  # the log_format's text
    escape: str  # "default", "json" or "none"


@dataclass(frozen=True, slots=True)
class RealIp:
    sources: tuple[str, ...]  # every set_real_ip_from
    header: str
    # Set inside a location, where the log sees the client but botguard's rules see the proxy.
    too_late: tuple[Directive, ...]


class Site:
    """BotguardError if the main file cannot be read. botguard's own files are left out."""

    def __init__(self, nginx: Nginx) -> None:
        self.nginx = nginx
        self.root, unread = read_config(nginx.config)
        self.http = next(iter(self.root.children("http")), None)
        self.limits_file = nginx.server_file.with_stem(f"{nginx.server_file.stem}-limits")
        self.format_file, self.log_file = self._only_by_name("format"), self._only_by_name("log")
        self.optional_files = (self.limits_file, self.format_file, self.log_file)
        self.our_files = (
            nginx.rules_file,
            nginx.server_file,
            nginx.deny_file,
            *self.optional_files,
        )
        ours = set(map(_real, self.our_files))
        # Why each could not be read. Whatever is said of the site is then only part of it.
        self.unread = {file: why for file, why in unread.items() if _real(file) not in ours}
        found = list(self.http.descendants()) if self.http else []
        theirs = {file for file in {each.file for each in found} if _real(file) not in ours}
        self._theirs = theirs
        self._directives = [each for each in found if each.file in theirs]

    def find(self, *names: str) -> list[Directive]:
        """These directives, anywhere in the http block."""
        return [each for each in self._directives if each.name in names]

    def defined_by(self, *names: str) -> set[str]:
        """The variables that these directives give a value. A volatile map counts as a `set`."""
        found = (x for x in self.find("map", "geo", "split_clients", "set") if x.args)
        return {
            each.args[0 if each.name == "set" else -1].lstrip("$").lower()
            for each in found
            if ("set" if each.children("volatile") else each.name) in names
        }

    def is_theirs(self, directive: Directive) -> bool:
        return directive.file in self._theirs

    def log_lines(self, block: Directive) -> list[Directive]:
        return list(filter(self.is_theirs, block.children("access_log")))

    def takes_in(self, directive: Directive, path: Path) -> bool:
        """Whether this is an include that reads `path`, or would once the file exists."""
        if directive.name != "include" or not directive.args:
            return False
        pattern = self.root.file.parent / directive.args[0]
        if path.name.startswith(".") and not pattern.name.startswith("."):
            return False
        return (path.parent.resolve() / path.name).match(
            str(pattern.parent.resolve() / pattern.name)
        )

    def has_wildcard_for(self, path: Path) -> bool:
        includes = (each for each in self.root.descendants() if self.takes_in(each, path))
        return not all(each.args[0].endswith(path.name) for each in includes)

    def includes_of(self, path: Path, *, by_name: bool = False) -> list[Directive]:
        """With `by_name`, not those that reach it through a wildcard."""
        includes = (each for each in self.find("include") if self.takes_in(each, path))
        return [each for each in includes if not by_name or each.args[0].endswith(path.name)]

    @property
    def servers(self) -> list[Server]:
        return [self._server(each) for each in self.http.children("server")] if self.http else []

    @property
    def access_logs(self) -> list[AccessLog]:
        """Those named in the configuration, without `access_log off`."""
        formats = {"combined": (COMBINED, "default")}
        for directive in filter(lambda each: each.args, self.find("log_format")):
            name, *parts = directive.args
            escape = parts.pop(0)[7:] if parts and parts[0].startswith("escape=") else "default"
            formats[name] = ("".join(parts), escape)
        logs = []
        for directive in self.find("access_log"):
            path, name, *_ = (*directive.args, "combined", "")
            if path != "off" and name in formats:
                logs.append(AccessLog(directive, path, name, *formats[name]))
        return logs

    @property
    def real_ip(self) -> RealIp:
        headers = [arg for each in self.find("real_ip_header") for arg in each.args]
        return RealIp(
            sources=tuple(arg for each in self.find("set_real_ip_from") for arg in each.args),
            header=headers[0] if headers else "X-Real-IP",
            too_late=tuple(
                each
                for location in self.find("location")
                for each in location.children("set_real_ip_from", "real_ip_header")
            ),
        )

    def _only_by_name(self, purpose: str) -> Path:
        """The name starts with a dot if a wildcard would otherwise read the file."""
        server_file = self.nginx.server_file
        path = server_file.with_stem(f"{server_file.stem}-{purpose}")
        if path.exists() or not self.has_wildcard_for(path):
            return path
        return path.with_name(f".{path.name}")

    def _server(self, server: Directive) -> Server:
        names = tuple(name for each in server.children("server_name") for name in each.args)
        bypass, guarded = None, False
        for directive in server.block or ():
            if guarded := self.takes_in(directive, self.nginx.server_file):
                break
            if directive.name in ("return", "rewrite", "break", "if"):
                bypass = bypass or directive
        return Server(server, names, guarded, bypass if guarded else None)


def server_map(variable: str, values: Mapping[str, Iterable[str]]) -> str:
    """Each value is for some servers, given by their `Server.regex`."""
    entries = ((rf"~*^{each}\z", value) for value, servers in values.items() for each in servers)
    return regex_map("$server_name $server_port", variable, entries)


def _real(path: Path) -> str:
    """Path.resolve would raise on a loop of links."""
    return os.path.realpath(path)
