"""The files that `botguard real-ip` wrote, and whether the CDNs' ranges have changed since."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from botguard.crawlers.ranges import CDN_FEEDS, RangeFeeds
from botguard.discovery.found import Gap
from botguard.model.cdns import real_ip_command
from botguard.model.text import DAY, duration, plural
from botguard.settings.nginx import Nginx

_GOOD_FOR = 90 * DAY  # if there is no later list to compare with
_TRUSTED = re.compile(r"^set_real_ip_from (\S+);", re.MULTILINE)


def real_ip_file(nginx: Nginx, cdn: str) -> Path:
    return nginx.rules_file.with_name(f"real-ip-{cdn.lower()}.conf")


def outdated_ranges(nginx: Nginx, feeds: RangeFeeds, now: float) -> Iterator[Gap]:
    for cdn in CDN_FEEDS:
        if not os.path.exists(path := real_ip_file(nginx, cdn)):
            continue
        try:
            written, text = path.stat().st_mtime, path.read_text(errors="replace")
        except OSError as error:
            yield Gap(cdn, f"{path} cannot be checked: {error.strerror}.", "Let everyone read it.")
            continue
        trusted, published = set(_TRUSTED.findall(text)), feeds.of_cdn(cdn, since=written)
        if published and published != trusted:
            added, dropped = plural(len(published - trusted), "range"), len(trusted - published)
            how = f"are out of date: it has added {added} and dropped {dropped:,}"
        elif not published and now - written > _GOOD_FOR:
            how = f"may be out of date: they are {duration(now - written)} old"
        else:
            continue
        yield Gap(cdn, f"{cdn}'s addresses in {path} {how}.", f"Run: {real_ip_command(cdn)}")
