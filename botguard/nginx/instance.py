"""The one nginx that the settings name: its program, its configuration and its processes."""

import glob
from functools import cached_property
from pathlib import Path

from botguard.nginx.config import fixed_part
from botguard.nginx.master import Master, find_master, pid_file
from botguard.nginx.program import Program
from botguard.nginx.render import Texts
from botguard.nginx.site import Site
from botguard.nginx.snapshot import Snapshot, stamps
from botguard.settings.nginx import Nginx


class Instance:
    """BotguardError if the program or the main file is missing."""

    def __init__(self, settings: Nginx) -> None:
        self.program = Program(settings.binary)
        self.site = Site(settings)
        self.config = settings.config.absolute()
        site = self.site
        self.paths = tuple(
            path
            for path in site.our_files
            if path not in site.optional_files
            or path.exists()
            or site.includes_of(path, by_name=path != site.limits_file)
        )

    def by_path(self, texts: Texts) -> dict[Path, str]:
        """Those in use, each after any that defines what it uses."""
        every = zip(self.site.our_files, texts, strict=True)
        return {path: text for path, text in every if path in self.paths}

    @cached_property
    def master(self) -> Master | None:
        """None if nginx is not running."""
        return find_master(self.program, self.site.root)

    @property
    def prefix(self) -> Path:
        """What relative paths of logs start from."""
        given = self.master.launch.get("-p") if self.master else None
        return Path(given or self.program.prefix)

    def is_live(self) -> bool:
        """Whether nginx is running, and has read botguard's files since they last changed."""
        if self.master is None or not all(path.exists() for path in self.paths):
            return False
        return self.master.has_read(self.modified)

    @property
    def modified(self) -> float:
        """When botguard's files last changed."""
        return max(path.stat().st_mtime for path in self.paths)

    def reload(self) -> None:
        """Leaves a bounded number of old workers, unless the operator has set their own bound."""
        if self.master:
            self.master.reload()
            bound = "worker_shutdown_timeout"
            if not self.site.root.children(bound) and bound not in self.master.launch.get("-g", ""):
                self.master.end_surplus_workers()

    def outdated_master(self) -> Master | None:
        """In a binary upgrade: the old master, if its workers serve with earlier files."""
        old = self.master.predecessor() if self.master else None
        return old if old and old.serves_from_before(self.modified) else None

    def snapshot(self) -> Snapshot:
        """With the folders that a wildcard reads, where a new site would appear."""
        pid = pid_file(self.program, self.site.root, self.master.launch if self.master else {})
        paths = {*map(str, (self.config, *self.paths, pid)), f"{pid}.oldbin"}
        for each in self.site.root.descendants():
            if each.name == "include" and each.args:
                pattern = str(self.config.parent / each.args[0])
                paths |= {fixed_part(pattern), *glob.glob(pattern)}
        return Snapshot(self.master.id if self.master else "", stamps(sorted(paths)))

    def needs(self, path: Path) -> bool:
        """Whether the configuration is invalid without this one of botguard's files."""
        rules_file, server_file, *_ = self.paths
        named = bool(self.site.includes_of(path, by_name=True))
        return named or (path == rules_file and bool(self.site.includes_of(server_file)))

    def objection(self) -> str:
        """What `nginx -t` finds wrong with the configuration on disk; empty if nothing."""
        if self.master:
            return self.program.objection(self.config, self.master.options, user=self.master.user)
        # A stopped nginx does not say how it will be started. One with a folder of its own is
        # likely to be given that folder with -p, and perhaps a pid file with -g.
        folder = self.config.parent
        usual = self.program.prefix / self.program.built_with("conf-path", "conf/nginx.conf")
        own = ["-p", str(folder.parent if folder.name == "conf" else folder)]
        if folder != usual.parent and not self.program.objection(
            self.config, own, syntax_only=True
        ):
            return ""
        return self.program.objection(self.config, [], syntax_only=True)
