"""The address ranges that crawlers and CDNs publish: fetched daily, the last good copy kept."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_network
from pathlib import Path
from typing import NamedTuple

from botguard.child import ChildError, each_in_child
from botguard.crawlers.feed_fetch import fetch_each
from botguard.model.bots import Directory
from botguard.model.errors import BotguardError
from botguard.model.events import Event, PublishedRanges, Trouble
from botguard.model.rules import MAX_NETWORKS
from botguard.model.text import DAY, plural
from botguard.settings.schema import Settings

CDN_FEEDS = {
    "Cloudflare": ("https://api.cloudflare.com/client/v4/ips",),
    "CloudFront": ("https://ip-ranges.amazonaws.com/ip-ranges.json",),
    "Fastly": ("https://api.fastly.com/public-ip-list",),
}
FILE_NAME = "ranges.json"
VERSION = 1
FRESH = DAY
# Ranges drift, and an old list would make impostors of a crawler's new addresses.
TRUSTED = 30 * DAY
SECONDS_EACH = 20


class _Copy(NamedTuple):
    fetched: float
    networks: tuple[str, ...]


class RangeFeeds:
    def __init__(self, settings: Settings, directory: Directory) -> None:
        self._verify = settings.verify
        self._path = settings.state_dir / FILE_NAME
        self._crawlers = {bot.name: bot.range_feeds for bot in directory.major if bot.range_feeds}
        self._urls = sorted({url for urls in (self._crawlers | CDN_FEEDS).values() for url in urls})
        self._copies = _load(self._path, self._urls) if self._verify.enabled else {}
        self.failures: list[str] = []

    def cached(self, now: float | None = None) -> PublishedRanges:
        oldest = (time.time() if now is None else now) - TRUSTED
        recent = {url: copy for url, copy in self._copies.items() if copy.fetched >= oldest}
        # A CDN's old ranges still serve: they only ever keep a rule from being made.
        return PublishedRanges(_joined(self._crawlers, recent), _joined(CDN_FEEDS, self._copies))

    def of_cdn(self, name: str, since: float) -> set[str]:
        """Empty unless they were fetched after that time."""
        later = {url: copy for url, copy in self._copies.items() if copy.fetched > since}
        return set(_joined(CDN_FEEDS, later).get(name, ()))

    def refresh(self, now: float) -> list[Event]:
        """Fetch the lists that are a day old. Blocks, and does not raise."""
        due = [
            url
            for url in self._urls
            if url not in self._copies or abs(now - self._copies[url].fetched) >= FRESH
        ]
        if not (due and self._verify.enabled):
            return []
        results = _fetch([self._verify.source(url) for url in due])
        failures, fresh = [], {}
        for url in due:
            source = self._verify.source(url)
            if isinstance(result := results[source], str):
                failures.append(f"{source}: {result}")
            else:
                fresh[url] = _Copy(now, tuple(result))
        self._copies = self._copies | fresh
        if fresh:
            try:
                _save(self._path, self._copies)
            except OSError as error:
                failures.append(f"cannot write {self._path}: {error.strerror}")
        news = failures and failures != self.failures
        self.failures = failures
        return [self.cached(now), _trouble(failures)] if news else [self.cached(now)]


def fetch_cdn(name: str, settings: Settings) -> list[str]:
    """Fresh from the publisher: root must not trust a copy that the daemon could have written."""
    urls = [settings.verify.source(url) for url in CDN_FEEDS[name]]
    networks = []
    for url, result in _fetch(urls).items():
        if isinstance(result, str):
            raise BotguardError(f"cannot get {name}'s ranges from {url}: {result}")
        networks += result
    return networks


def _joined(
    feeds: Mapping[str, tuple[str, ...]], copies: Mapping[str, _Copy]
) -> dict[str, tuple[str, ...]]:
    """All of an operator's ranges or none: with a part, the rest would look like impostors."""
    joined = {}
    for name, urls in feeds.items():
        if all(url in copies for url in urls):
            networks = tuple(dict.fromkeys(n for url in urls for n in copies[url].networks))
            if len(networks) <= MAX_NETWORKS:
                joined[name] = networks
    return joined


def _fetch(urls: list[str]) -> dict[str, list[str] | str]:
    results: dict[str, list[str] | str] = dict.fromkeys(urls, "the download did not finish")
    patience = SECONDS_EACH * len(urls) + 60
    with suppress(ChildError):  # the lists that came before it are still good
        results.update(each_in_child(fetch_each, urls, SECONDS_EACH, timeout=patience))
    return results


def _trouble(failures: list[str]) -> Trouble:
    more = f"\nAnd {plural(len(failures) - 3, 'other')}." if len(failures) > 3 else ""
    return Trouble(
        "range-feeds",
        "Some published address ranges could not be refreshed",
        "\n".join(failures[:3]) + f"{more}\nThe last good copies stay in use.",
        lasting=False,  # one publisher's dead link does not make the guard unhealthy
        journal_only=True,
    )


def _load(path: Path, urls: list[str]) -> dict[str, _Copy]:
    """It is only a cache: whatever cannot be read is fetched again."""
    try:
        document = json.loads(path.read_bytes())
        if document["version"] != VERSION:
            return {}
        return {
            url: _Copy(float(copy["fetched"]), tuple(str(ip_network(n)) for n in copy["networks"]))
            for url in urls
            if (copy := document["feeds"].get(url))
        }
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}


def _save(path: Path, copies: Mapping[str, _Copy]) -> None:
    feeds = {url: copy._asdict() for url, copy in copies.items()}
    draft = path.with_suffix(".new")
    draft.write_text(json.dumps({"version": VERSION, "feeds": feeds}), "ascii")
    draft.replace(path)
