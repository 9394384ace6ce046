"""What a request says of its sender. A claim can count against it, and never buys immunity."""

import re
from functools import lru_cache

from botguard.engine.observe.clients import Client
from botguard.model.bots import Bot
from botguard.model.patterns import is_program
from botguard.model.requests import NO_HEADERS, Request

PAGES_PER_ASSET = 20  # that one asset vouches for: browsers cache them

_APP = re.compile(r"okhttp|Dalvik|CFNetwork|Dart|Alamofire|^J?git/|^WordPress/", re.IGNORECASE)
_RUNTIME = re.compile(r"(?:node|undici|ruby|faraday|reqwest|deno|bun|python|php)\b", re.IGNORECASE)

_FEDERATED = (
    *("akkoma", "friendica", "gotosocial", "lemmy", "mastodon"),
    *("misskey", "peertube", "pixelfed", "pleroma", "synapse"),
)


def has_many_owners(bot: Bot) -> bool:
    """Software that unrelated people run, such as a feed reader or a Mastodon server."""
    return bot.category in ("monitor", "feed") or bot.name.lower() in _FEDERATED


def is_browser(agent: str, bot: Bot | None) -> bool:
    return bot is None and agent != "" and not is_program(agent)


def may_be_a_persons(agent: str, bot: Bot | None) -> bool:
    """Whether it is named like a browser or an app, and not like a library or a robot."""
    if bot is None:
        return agent != ""
    if has_many_owners(bot):
        return bot.category != "monitor"
    if bot.category == "tool":
        return _is_app(agent[:200], bool(bot.pattern))
    return not bot.pattern and _is_app(agent[:200], True)


@lru_cache(256)
def _is_app(agent: str, known_otherwise: bool) -> bool:
    return bool(_APP.search(agent)) or not (known_otherwise or _RUNTIME.match(agent))


def is_write(request: Request) -> bool:
    """A successful one, such as a webhook. A throttle's 429 is no failure."""
    return request.method not in ("GET", "HEAD") and (request.status < 300 or request.status == 429)


def is_signed_in(request: Request) -> bool:
    return request.user != "" and request.status != 401


def is_for_a_page(asset: Request) -> bool:
    # Icons are left out: they reach the log even when a CDN serves everything else.
    if asset.status >= 400 or "icon" in asset.target:
        return False
    return bool(asset.referer) or asset.target.partition("?")[0].endswith((".css", ".js"))


def loads_assets(client: Client, least: int = 1) -> bool:
    return client.assets >= max(least, client.total / PAGES_PER_ASSET)


def shows_no_person(request: Request, bot: Bot | None) -> bool:
    """A robot's or a library's name, no name, or a browser's name without a browser's headers."""
    if bot is None and request.marks & NO_HEADERS:
        return True
    if may_be_a_persons(request.agent, bot) or (bot is not None and has_many_owners(bot)):
        return False
    # The site's own integrations use libraries too, to post or with a password.
    is_crawler = bot is not None and bot.category != "tool"
    return not (is_write(request) or (is_signed_in(request) and not is_crawler))
