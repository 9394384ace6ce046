"""The checks, in the order that a request meets the things they look at."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from botguard.crawlers.directory import CrawlerDirectory
from botguard.crawlers.ranges import RangeFeeds
from botguard.daemon.usable import usable
from botguard.discovery.real_ip import outdated_ranges
from botguard.discovery.search import search
from botguard.install.doctor.aws import check_aws, check_network
from botguard.install.doctor.channels import check_channels, check_heartbeat
from botguard.install.doctor.finding import Finding
from botguard.install.doctor.logs import check_logs, read_tails
from botguard.install.doctor.nginx import check_nginx, check_rules, find_nginx
from botguard.install.doctor.own_log import check_own_log
from botguard.install.doctor.proxy import check_proxy
from botguard.install.doctor.service import check_config, check_daemon, check_verification
from botguard.model.errors import BotguardError
from botguard.model.status import Status
from botguard.settings.schema import Settings
from botguard.store.folder import as_owner
from botguard.store.reader import read_status


def examine(
    settings: Settings, config_path: Path | None, send_test: bool, now: float
) -> Iterator[tuple[str, Finding]]:
    """Each finding with the name of its check, as soon as it is known.

    ConfigError for settings that the daemon would refuse.
    """
    usable(settings)
    directory = CrawlerDirectory(custom=settings.crawlers.custom)
    with as_owner(settings.state_dir):
        feeds = RangeFeeds(settings, directory)
    status, ranges = _saved_status(settings), feeds.cached(now)
    nginx = find_nginx(settings)
    found = None if isinstance(nginx, BotguardError) else nginx
    logs = search(settings.nginx)
    settings = settings.model_copy(update={"logs": logs.applied_to(settings.logs)})
    tails = read_tails(settings)
    checks: dict[str, Callable[[], Iterable[Finding]]] = {
        "config": partial(check_config, settings, config_path),
        "daemon": partial(check_daemon, status, now),
        "logs": partial(check_logs, settings, tails, logs),
        "own-log": partial(check_own_log, settings.logs, found),
        "proxy": partial(check_proxy, settings, tails, found, directory, ranges),
        "real-ip": partial(_check_real_ip, settings, feeds, now),
        "nginx": partial(check_nginx, settings, nginx, logs.sites),
        "rules": partial(check_rules, settings, found, now),
        "verify": partial(check_verification, settings, ranges),
        "aws": partial(check_aws, settings, now),
        "network": partial(check_network, settings),
        "alerts": partial(check_channels, settings, status, send_test),
        "heartbeat": partial(check_heartbeat, settings, send_test),
    }
    for name, check in checks.items():
        try:
            for finding in check():
                yield name, finding
        except (BotguardError, OSError) as error:
            yield name, Finding("failed", f"Could not be checked: {error}", "Try it with sudo.")


def _saved_status(settings: Settings) -> Status | BotguardError:
    try:
        return read_status(settings.state_dir)
    except BotguardError as error:
        return error


def _check_real_ip(settings: Settings, feeds: RangeFeeds, now: float) -> Iterator[Finding]:
    for gap in outdated_ranges(settings.nginx, feeds, now):
        yield Finding("warning", gap.summary, gap.fix)
