"""A server's blocks, what each inherits, and where a request may go on to from each.

nginx runs its limits before `try_files`, `index`, `error_page` and subrequests, so those can take a
request to a second list of limits. Where it is not sure, this says that they can.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from botguard.nginx.config import Directive
from botguard.nginx.site import Site

SUBREQUESTS = ("auth_request", "mirror", "post_action")
_SCRIPTS = re.compile(r"(?:access|content)_by_lua.*|js_content|perl|ssi|add_(?:before|after)_body")
_ANYWHERE = "*"


@dataclass(frozen=True, eq=False)
class Level:
    site: Site
    block: Directive  # http, a server or a location
    outer: "Level | None" = None

    @cached_property
    def _lines(self) -> list[Directive]:
        blocks = (self.block, *self.block.children("if"))
        return [each for block in blocks for each in block.block or () if self.site.is_theirs(each)]

    def own(self, *names: str) -> list[Directive]:
        """With those in its `if` blocks."""
        return [each for each in self._lines if each.name in names and each.args]

    def outwards(self) -> list["Level"]:
        return [self, *self.outer.outwards()] if self.outer else [self]

    def inwards(self) -> Iterator["Level"]:
        yield self
        for block in self.own("location"):
            yield from Level(self.site, block, self).inwards()

    def source(self, name: str) -> "Level | None":
        """The innermost block to have this directive, which hides those around it."""
        return next((level for level in self.outwards() if level.own(name)), None)

    def in_force(self, name: str) -> list[Directive]:
        source = self.source(name)
        return source.own(name) if source else []

    def value(self, name: str, default: str = "") -> str:
        return next((each.args[0] for each in self.in_force(name)), default)

    @property
    def path(self) -> str:
        """A server stands for the requests that no location takes."""
        return self.block.args[-1].lstrip("=") if self.block.args else "/"

    @property
    def modifier(self) -> str:
        """=, ~ or @. Empty for a prefix."""
        return "".join(self.block.args)[:1].strip("/^")

    @property
    def is_root(self) -> bool:
        """Whether it takes the requests that no other does."""
        inner = (each.args for each in self.own("location"))
        return self.path == "/" and not self.modifier and not {("/",), ("^~", "/")} & set(inner)

    @cached_property
    def has_backend(self) -> bool:
        return any(each.name.endswith("_pass") for each in self._lines)

    def reaches(self, levels: list["Level"]) -> list["Level"]:
        """Those that a request may go on to from here, in any number of steps."""
        reached = list(filter(self._leads_to, levels))
        for level in reached:
            reached += [x for x in levels if x not in reached and level._leads_to(x)]
        return reached

    def _leads_to(self, other: "Level") -> bool:
        if self.has_backend and other.block.children("internal"):  # by X-Accel-Redirect
            return True
        if any(map(other._may_take, self._uris)):
            return True
        return any(map(other._may_take_index, self._indexes))

    @cached_property
    def _uris(self) -> set[str]:
        around = [each for level in self.outwards() for each in level._lines if each.args]
        if any(_SCRIPTS.fullmatch(each.name) and each.args != ("off",) for each in around):
            return {_ANYWHERE}
        lines = [each for each in around if each.name in ("error_page", *SUBREQUESTS)]
        uris = [each.args[-1] for each in (*self.own("try_files"), *lines)]
        rewrites = (each.args for each in around if each.name == "rewrite" and each.args[1:])
        uris += (args[1] for args in rewrites if args[2:] in ((), ("last",)))
        for name in self._indexes:
            if name.startswith(("/", "$")):
                uris.append(name)
            elif self.modifier == "=":
                uris.append(self.path + name)
        paths = (re.split(r"\?|\$is_args", uri)[0] for uri in uris if "://" not in uri)
        return {_ANYWHERE if "$" in path else path for path in paths}

    @cached_property
    def _indexes(self) -> list[str]:
        """The files that it may go on to, when asked for a folder."""
        tried = [arg for each in self.own("try_files") for arg in each.args[:-1]]
        if self.has_backend or (tried and not any(arg.endswith("/") for arg in tried)):
            return []
        if self.modifier == "=" and not self.path.endswith("/"):
            return []
        return [name for each in self.in_force("index") for name in each.args] or ["index.html"]

    def _may_take(self, uri: str) -> bool:
        if uri == _ANYWHERE or self.modifier in ("=", "@"):
            return uri in (_ANYWHERE, self.path)
        if self.modifier != "~":
            return uri.startswith(self.path)
        try:
            return uri.startswith("/") and bool(re.search(self.path, uri, re.I))
        except re.error:
            return True

    def _may_take_index(self, name: str) -> bool:
        """Whether it may take that file in some folder, without taking the folder itself."""
        if self.modifier != "~":
            end = self.path.rpartition("/")[2]
            return bool(end) and name.startswith(end)
        has_wildcard = re.search(r"[*+\[{]|\\\w", self.path)
        names_it = name.partition(".")[0] in self.path
        return bool(has_wildcard) or names_it or self._may_take(f"/{name}")


def levels_of(site: Site, server: Directive) -> list[Level]:
    """The server first."""
    return list(Level(site, server, Level(site, site.http or site.root)).inwards())
