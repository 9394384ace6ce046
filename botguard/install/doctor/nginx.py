"""nginx: that every server block meets the rules, and that the latest rules are the live ones."""

import os
import re
from collections.abc import Iterator

from botguard.crawlers.directory import CrawlerDirectory
from botguard.install.doctor.finding import RUN_SETUP, Finding, Result, ok, sentence
from botguard.install.includes import where_else
from botguard.install.survey import INSTALL_FULL_NGINX, missing_modules
from botguard.logs.sites import Sites
from botguard.model.errors import BotguardError
from botguard.model.rules import RuleSet
from botguard.model.text import MINUTE, did_you_mean, plural
from botguard.nginx.check import screen
from botguard.nginx.handover import RULES_FILE, read_result, take_over
from botguard.nginx.instance import Instance
from botguard.nginx.layout import Layout
from botguard.nginx.log_places import planned_log
from botguard.nginx.own_limits import OwnLimits
from botguard.nginx.pass_secret import secret_fault
from botguard.nginx.render import render
from botguard.nginx.site import Server, Site
from botguard.nginx.template import template_fault
from botguard.settings.schema import Settings

# How long the oneshot may take to notice a new rule, or one that has expired.
GRACE_SECONDS = 2 * MINUTE
_APPLY = "Run: sudo botguard apply"


def find_nginx(settings: Settings) -> Instance | BotguardError:
    try:
        return Instance(settings.nginx)
    except BotguardError as error:
        return error


def check_nginx(
    settings: Settings, nginx: Instance | BotguardError, sites: Sites
) -> Iterator[Finding]:
    # An observer changes nothing, so what only enforcing needs is no failure yet.
    needed: Result = "failed" if settings.mode == "enforce" else "note"
    if isinstance(nginx, BotguardError):
        yield Finding(needed, sentence(nginx), "Set nginx.binary and nginx.config.")
        return
    if problem := missing_modules(nginx):
        yield Finding(needed, problem, INSTALL_FULL_NGINX)
    if nginx.master is None:
        yield Finding(needed, "nginx is not running.", "Run: sudo systemctl start nginx")
    if os.geteuid() and settings.nginx.apply == "service":
        yield Finding("note", "nginx's own test was left out, as it needs root.", "Use sudo.")
    elif objection := nginx.objection():
        fix = "Fix that, and check with nginx -t. Until then no rule can change."
        yield Finding("failed", f"nginx rejects its configuration: {objection}", fix)
    else:
        yield ok(f"{nginx.config} passes nginx's test.")
    for file, why in nginx.site.unread.items():
        summary = f"{file} could not be parsed: {why}. Any server in it was not checked."
        yield Finding("failed", summary, "Try it with sudo, and check the file with nginx -t.")
    if nginx.site.unread.get(nginx.config):
        return
    if not nginx.site.includes_of(settings.nginx.rules_file):
        yield Finding(needed, f"nginx does not include {settings.nginx.rules_file}.", RUN_SETUP)
    servers = nginx.site.servers
    faults = [fault for server in servers for fault in _server_faults(server, settings, needed)]
    yield from faults
    if nginx.site.unread:
        return
    if not servers:
        yield Finding(needed, f"{nginx.config} has no server block.", "Check nginx.config.")
    elif not faults:
        yield ok(f"Every server block has the include early enough ({len(servers):,} in all).")
    yield from _unknown_sites(sites, settings)
    yield from _limit_findings(nginx.site)


def _unknown_sites(sites: Sites, settings: Settings) -> Iterator[Finding]:
    known = set(sites.names.values())
    named = [(name, '[sites."{}"]', "") for name in sorted(settings.sites)]
    named += ((r.entry.site.lower(), 'site = "{}"', f" in {r.file}") for r in settings.written)
    for name, form, where in (each for each in named if each[0] and each[0] not in known):
        summary = (
            f"{form.format(name)}{where} does nothing: no server block has that as its first name."
        )
        if first := sites.names.get(name):
            yield Finding("warning", summary, f"Write {form.format(first)}.")
        else:
            yield Finding("warning", summary, f"Correct or remove it.{did_you_mean(name, known)}")


def _limit_findings(site: Site) -> Iterator[Finding]:
    for server, why, fix in OwnLimits(site).obstacles:
        summary = (
            f"On {server.label} a throttle refuses a share of a source's URLs instead of capping "
            f"its rate: {why}."
        )
        yield Finding("warning" if fix else "note", summary, fix)


def _server_faults(server: Server, settings: Settings, needed: Result) -> Iterator[Finding]:
    include = f"include {settings.nginx.server_file};"
    if not server.guarded:
        fix = f"Run sudo botguard setup, or make this the block's first line:\n  {include}"
        fix = where_else(server.directive, settings.nginx.server_file) or fix
        yield Finding(needed, f"No rule reaches {server.label}.", fix)
    if bypass := server.bypass:
        summary = f"The {bypass.name} at {bypass.place} can end a request before any rule meets it."
        yield Finding(needed, summary, f"Move this line above it:\n  {include}")


def check_rules(settings: Settings, nginx: Instance | None, now: float) -> Iterator[Finding]:
    if nginx is None or (settings.mode == "observe" and not settings.nginx.rules_file.exists()):
        return
    may_read = os.geteuid() == 0 or settings.nginx.apply == "direct"
    if fault := template_fault(settings.nginx) or (may_read and secret_fault(settings.nginx)):
        yield Finding("failed", fault, "Mend it, then run: sudo botguard apply")
        return
    stamp, rule_set, unreadable = take_over(settings.state_dir)
    answer = read_result(settings.state_dir) if stamp else None
    age = now - (settings.state_dir / RULES_FILE).lstat().st_mtime if stamp else GRACE_SECONDS
    count = _count_if_written(settings, nginx, rule_set, now)
    if error := unreadable or (answer and answer.error):
        yield Finding("failed", error, "Fix that, then run: sudo botguard apply")
    elif answer is None and age < GRACE_SECONDS and not (count is not None and nginx.is_live()):
        yield Finding("note", "The rules have just changed.", "Check again in two minutes.")
    elif answer is None and age >= GRACE_SECONDS and stamp and settings.nginx.apply == "service":
        fix = "Run: systemctl status botguard-apply.path botguard-apply.service"
        yield Finding("failed", "botguard-apply.service has not taken the latest rules.", fix)
    elif count is None:
        yield Finding("failed", "nginx's files do not hold the latest rules.", _APPLY)
    elif nginx.is_live():
        yield ok(f"nginx is serving with the latest files: {plural(count, 'rule')}.")
    elif nginx.master:
        yield Finding("failed", "nginx has not reloaded since the rules were written.", _APPLY)


def _count_if_written(
    settings: Settings, nginx: Instance, rule_set: RuleSet, now: float
) -> int | None:
    """How many rules the files hold, if they are what applying would write, give or take expiry."""
    if not all(path.exists() for path in nginx.paths):
        return None
    on_disk = [_without_keys(path.read_text("utf-8", "replace")) for path in nginx.paths]
    directory = CrawlerDirectory(custom=settings.crawlers.custom)
    layout = Layout.of(nginx.site, planned_log(nginx, settings))
    for moment in (now, max(nginx.modified, now - GRACE_SECONDS)):
        wanted = rule_set if settings.mode == "enforce" else RuleSet()
        sound, _ = screen(wanted, settings, directory, moment)
        texts = render(sound, settings, directory, layout)
        if on_disk == list(map(_without_keys, nginx.by_path(texts).values())):
            return len(sound.rules)
    return None


def _without_keys(text: str) -> str:
    """The challenge's keys come from a secret that only root can read."""
    return re.sub(r'(?m)^split_clients "[^"]*"', "", text)
