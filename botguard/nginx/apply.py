"""Making a rule set live: screen, render, test, reload, confirm, or else put everything back."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from botguard.model.bots import Directory
from botguard.model.errors import BotguardError
from botguard.model.events import Applied
from botguard.model.rules import Rule, RuleSet
from botguard.nginx import files, log_file
from botguard.nginx.challenge import uses_passes
from botguard.nginx.check import fault, screen
from botguard.nginx.instance import Instance
from botguard.nginx.layout import Layout
from botguard.nginx.log_places import planned_log
from botguard.nginx.master import SlowReloadError
from botguard.nginx.own_log import NO_LOG
from botguard.nginx.pass_secret import pass_secret, secret_fault
from botguard.nginx.render import Texts, render
from botguard.nginx.template import template_fault
from botguard.settings.schema import Settings

MAX_FAULTS_SHOWN = 5


def apply_rules(rule_set: RuleSet, settings: Settings, directory: Directory, now: float) -> Applied:
    """Blocks until the rules are live or the old ones are back. In observe mode there are none."""
    if settings.mode == "observe":
        rule_set = RuleSet()
    rule_set, faults = screen(rule_set, settings, directory, now)
    shedding, log_fault = False, ""
    with suppress(OSError):  # first, so that a broken configuration cannot fill the disk
        log_file.rotate(settings, now)
    try:
        nginx = Instance(settings.nginx)
        layout = Layout.of(nginx.site, planned_log(nginx, settings))
        shedding = bool(layout.shedding) or any(map(layout.sheds, rule_set.rules))

        def texts_for(rules: tuple[Rule, ...]) -> Texts:
            secret = pass_secret(settings.nginx) if uses_passes(rules, settings.nginx) else ""
            return render(replace(rule_set, rules=rules), settings, directory, layout, secret)

        def make_live() -> None:
            texts = texts_for(rule_set.rules)
            if _changes(nginx, texts) and nginx.program.objection_to(texts):
                texts = texts_for(_acceptable(rule_set.rules, nginx, texts_for, faults))
            with log_file.switching_to(layout.log, nginx, settings.state_dir):
                if _changes(nginx, texts) or (nginx.master and not nginx.is_live()):
                    _install(nginx, texts, texts_for(()))

        for path in nginx.paths:
            path.parent.mkdir(parents=True, exist_ok=True)
        with files.locked(settings.nginx.rules_file):
            _recover(nginx)
            try:
                make_live()
            except (BotguardError, OSError) as error:
                if not settings.logs.own or isinstance(error, SlowReloadError):
                    raise
                # The rules matter more than the log.
                layout = layout._replace(log=NO_LOG)
                make_live()
                log_fault = f"{_cause(error)}. So botguard's own log is off."
    except (BotguardError, OSError) as error:
        return Applied(f"{_cause(error)}. The rules in nginx are as they were.", False, shedding)
    problems = [
        _left_out(list(dict.fromkeys(faults))),
        log_fault,
        template_fault(settings.nginx),
        secret_fault(settings.nginx),
        _unenforced(nginx) if rule_set.rules else "",
    ]
    unguarded = tuple(server.label for server in nginx.site.servers if not server.guarded)
    unguarded += tuple(
        f"any server that lacks the include in {file}, which could not be parsed"
        for file in nginx.site.unread
    )
    problem, running = " ".join(filter(None, problems)), nginx.master is not None
    return Applied(problem, running, shedding, unguarded)


def _changes(nginx: Instance, texts: Texts) -> dict[Path, bytes]:
    wanted = ((path, text.encode()) for path, text in nginx.by_path(texts).items())
    return {path: content for path, content in wanted if files.content_of(path) != content}


def _acceptable(
    rules: tuple[Rule, ...],
    nginx: Instance,
    texts_for: Callable[[tuple[Rule, ...]], Texts],
    faults: list[str],
) -> tuple[Rule, ...]:
    """The rules that nginx takes, found by halving, so that one bad rule costs only itself."""
    if objection := nginx.program.objection_to(texts_for(())):
        raise BotguardError(f"nginx refuses botguard's files even with no rules: {objection}")
    kept: tuple[Rule, ...] = ()
    waiting = [rules]
    while waiting:
        group = waiting.pop()
        if not (objection := nginx.program.objection_to(texts_for(kept + group))):
            kept += group
        elif len(group) == 1:
            faults.append(fault(group[0], f"nginx says: {objection}"))
        else:
            waiting += (group[len(group) // 2 :], group[: len(group) // 2])
    return kept


def _install(nginx: Instance, texts: Texts, empty: Texts) -> None:
    limits = nginx.site.limits_file
    # An include of a missing file is fatal, so that file is never taken away again.
    for path, text in nginx.by_path(empty).items():
        if not path.exists() and nginx.needs(path):
            files.write_atomically(path, text.encode())
            if limits.exists():
                files.write_atomically(limits, empty.limits.encode())
    changes = _changes(nginx, texts)
    last = {path: changes.pop(path) for path in _naming_zones(nginx) if path in changes}
    try:
        for path in last:
            files.replace_keeping_old(path, _without_zones(path))
        for path, content in changes.items():
            files.replace_keeping_old(path, content)
        for path, content in last.items():
            files.write_atomically(path, content)
        objection = nginx.objection()
        if not objection:
            nginx.reload()
    except BaseException as error:
        _roll_back(nginx)
        if nginx.master and isinstance(error, SlowReloadError):
            nginx.master.ask_to_reload()
        raise
    if not objection:
        # The rules are live, whatever happens here. The next run would tidy up.
        with suppress(OSError):
            files.drop_old(nginx.paths)
        return
    _roll_back(nginx)
    if earlier := nginx.objection():
        raise BotguardError(
            f"nginx's configuration was already broken: {earlier}. Fix that and check with nginx -t"
        )
    raise BotguardError(f"botguard's files clash with nginx's configuration: {objection}")


def _naming_zones(nginx: Instance) -> list[Path]:
    """The files that name the rules file's zones. They go without them while that file changes."""
    return [nginx.site.nginx.server_file, nginx.site.limits_file]


def _without_zones(path: Path) -> bytes:
    return re.sub(rb"(?m)^ *limit_req zone=.*\n", b"", files.content_of(path) or b"")


def _roll_back(nginx: Instance) -> None:
    last = _naming_zones(nginx)
    for path in last:
        if (old := files.beside(path, "old")).exists():
            # Should this fail, the files are still put back, and disagree only for a moment.
            with suppress(OSError):
                files.write_atomically(path, _without_zones(old))
    files.put_back([*(path for path in reversed(nginx.paths) if path not in last), *last])


def _recover(nginx: Instance) -> None:
    """After a run that was killed. nginx may hold either version, so a touch forces a reload."""
    if any(files.beside(path, "old").exists() for path in nginx.paths):
        # Neither version's zones are sure to be in the rules file that will be put back.
        for path in filter(Path.exists, _naming_zones(nginx)):
            old = files.beside(path, "old")
            files.write_atomically(path, _without_zones(old if old.exists() else path))
            old.unlink(missing_ok=True)
    files.put_back(reversed(nginx.paths), touch=True)
    files.drop_old([files.beside(nginx.site.nginx.rules_file, "secret")])


def _cause(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"Cannot update {error.filename or 'the files for nginx'}: {error.strerror}"
    return str(error)


def _left_out(faults: list[str]) -> str:
    if not faults:
        return ""
    more = len(faults) - MAX_FAULTS_SHOWN
    shown = "; ".join(faults[:MAX_FAULTS_SHOWN]) + (f"; and {more} more" if more > 0 else "")
    return f"Left out: {shown}. Any other rules were applied."


def _unenforced(nginx: Instance) -> str:
    _, server_file, deny_file, *_ = nginx.paths
    site = nginx.site
    if site.unread or site.includes_of(server_file) or site.includes_of(deny_file):
        return ""
    return (
        f"No server block includes {server_file}, so the rules meet nobody. "
        "Run: sudo botguard setup"
    )
