"""A server's blocks, what each inherits, and where a request may go on to from each.

nginx runs its limits before `try_files`, `index`, `error_page` and subrequests, so those can take a
request to a second list of limits. Where it is not sure, this says that they can.
"""

import posixpath
import re
from collections import defaultdict
from functools import cached_property

from botguard.nginx.config import Directive
from botguard.nginx.site import Site

SUBREQUESTS = ("auth_request", "mirror", "post_action")
_SCRIPTS = re.compile(r"(?:access|content)_by_lua.*|js_content|perl|ssi|add_(?:before|after)_body")
# A target is a URI, a location's @name, the name of an index file in any folder, or one of these.
_ANYWHERE, _ANY_INTERNAL = "*", "*internal"


class Level:
    """The http block, a server or a location. The lines of its `if` blocks count as its own."""

    def __init__(self, site: Site, block: Directive, outer: "Level | None" = None) -> None:
        self.block = block
        self.outwards: list[Level] = [self, *outer.outwards] if outer else [self]
        self._lines: dict[str, list[Directive]] = defaultdict(list)
        for part in (block, *block.children("if")):
            for line in filter(site.is_theirs, part.block or ()):
                if line.args or _SCRIPTS.fullmatch(line.name):
                    self._lines[line.name].append(line)
        # A server stands for the requests that no location takes.
        self.path = block.args[-1].lstrip("=") if block.args else "/"
        self._modifier = "".join(block.args)[:1].strip("/^")  # =, ~ or @; empty for a prefix
        self.has_backend = any(name.endswith("_pass") for name in self._lines)
        self.inwards = [self]
        for inner in self.own("location"):
            self.inwards += Level(site, inner, self).inwards
        self._reached: dict[frozenset[str], list[Level]] = {}

    def own(self, name: str) -> list[Directive]:
        return self._lines.get(name, [])

    def source(self, name: str) -> "Level | None":
        """The innermost block to have this directive, which hides those around it."""
        return next((level for level in self.outwards if level.own(name)), None)

    def in_force(self, name: str) -> list[Directive]:
        return (self.source(name) or self).own(name)

    def value(self, name: str, default: str = "") -> str:
        return next((each.args[0] for each in self.in_force(name)), default)

    @property
    def is_root(self) -> bool:
        """Whether it takes the requests that no other does."""
        inner = (each.args for each in self.own("location"))
        return self.path == "/" and not self._modifier and not {("/",), ("^~", "/")} & set(inner)

    def reached_from(self, start: "Level") -> list["Level"]:
        """The blocks of this server that a request may go on to, in any number of steps."""
        if start._targets not in self._reached:
            reached: set[Level] = set()
            targets = set(start._targets)
            while new := {x for x in set(self.inwards) - reached if any(map(x._takes, targets))}:
                reached |= new
                targets = targets.union(*(level._targets for level in new))
            self._reached[start._targets] = [level for level in self.inwards if level in reached]
        return self._reached[start._targets]

    @cached_property
    def _targets(self) -> frozenset[str]:
        uris = [*self._rewrites, *self._indexes()]
        uris += (each.args[-1] for each in self.own("try_files") if each.args[-1][:1] != "=")
        for level in self.outwards:
            uris += (x.args[-1] for name in ("error_page", *SUBREQUESTS) for x in level.own(name))
            scripts = (
                x for name in filter(_SCRIPTS.fullmatch, level._lines) for x in level.own(name)
            )
            if any(each.args != ("off",) for each in scripts):
                uris.append(_ANYWHERE)
        if any(not uri.startswith("@") for uri in uris):
            uris += self.outwards[-2]._rewrites  # the server's, which run again
        if self.has_backend:  # which may answer with X-Accel-Redirect
            uris.append(_ANY_INTERNAL)
        paths = (re.split(r"\?|\$is_args", uri)[0] for uri in set(uris) if "://" not in uri)
        return frozenset(_ANYWHERE if "$" in path else path for path in paths)

    @cached_property
    def _rewrites(self) -> set[str]:
        found = (each.args for each in self.own("rewrite") if each.args[1:])
        return {args[1] for args in found if args[2:] in ((), ("last",))}

    def _indexes(self) -> list[str]:
        """The files that it may go on to, when asked for a folder."""
        tried = [arg for each in self.own("try_files") for arg in each.args[:-1]]
        if self.has_backend or (tried and not any(arg.endswith("/") for arg in tried)):
            return []
        names = [name for each in self.in_force("index") for name in each.args] or ["index.html"]
        if self._modifier == "=":
            return [posixpath.join(self.path, name) for name in names if self.path.endswith("/")]
        return names

    def _takes(self, target: str) -> bool:
        if target in (_ANYWHERE, _ANY_INTERNAL):
            return target == _ANYWHERE or bool(self.block.children("internal"))
        if not target.startswith(("/", "@")):
            return self._takes_index(target)
        if self._modifier != "~":
            return target == self.path if self._modifier else target.startswith(self.path)
        try:
            return target.startswith("/") and bool(re.search(self.path, target, re.I))
        except re.error:
            return True

    def _takes_index(self, name: str) -> bool:
        """Whether it may take that file in some folder, without taking the folder itself."""
        if self._modifier != "~":
            end = self.path.rpartition("/")[2]
            return bool(end) and name.startswith(end)
        has_wildcard = re.search(r"[*+\[{]|\\\w", self.path)
        return bool(has_wildcard) or name.partition(".")[0] in self.path or self._takes(f"/{name}")
