"""The settings that suit this host's nginx: where botguard's files go, and what it lacks."""

import os
import shutil
from pathlib import Path

from botguard.discovery.search import main_file
from botguard.nginx.instance import Instance
from botguard.nginx.program import Program
from botguard.nginx.site import Site
from botguard.settings.nginx import Nginx

INSTALL_FULL_NGINX = "Install a fuller build: on Debian and Ubuntu, nginx-core."
SYSTEMD_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def choose_files(given: Nginx) -> Nginx:
    """The usual places, unless the site's wildcard includes would read a file in a wrong place."""
    config = main_file(given)
    folder = config.parent
    own = {
        "rules_file": folder / "botguard/rules.conf",
        "server_file": folder / "botguard/server.conf",
        "deny_file": folder / "botguard/deny.conf",
    }
    site = Site(given.model_copy(update={"config": config}))
    chosen: dict[str, object] = {"config": config, "binary": _binary_for_root(given.binary)}
    for key, fallback in own.items():
        default: Path = getattr(given, key)
        usual = folder / default.parent.name / default.name
        if key not in given.model_fields_set:
            is_rules = key == "rules_file"
            suits = _suits_rules(site, usual) if is_rules else not site.has_wildcard_for(usual)
            chosen[key] = usual if suits or usual.exists() else fallback
    return given.model_copy(update=chosen)


def _binary_for_root(binary: str) -> str:
    """Its full path, unless systemd's own PATH leads to the same program as this one."""
    ours = Program(binary).path
    roots = None if os.sep in binary else shutil.which(binary, path=SYSTEMD_PATH)
    return binary if roots and os.path.samefile(roots, ours) else ours


def missing_modules(nginx: Instance) -> str:
    """A sentence, or nothing if this nginx has all that the rules use."""
    names = ", ".join(f"ngx_http_{name}_module" for name in nginx.program.missing_modules)
    return names and f"{nginx.program.path} was built without {names}, which the rules need."


def _suits_rules(site: Site, path: Path) -> bool:
    includes = [each for each in site.root.descendants() if site.takes_in(each, path)]
    if site.http is None or len(includes) != 1 or includes[0] not in site.http.children("include"):
        return False
    # nginx refuses these two after any map, ours included.
    in_order = site.http.children("include", "map_hash_bucket_size", "map_hash_max_size")
    return all(each.name == "include" for each in in_order[in_order.index(includes[0]) :])
