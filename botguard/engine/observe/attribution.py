"""Which account a request belongs to."""

import re
from functools import lru_cache

from botguard.engine.observe.accounts import Account
from botguard.engine.observe.claims import may_be_a_persons
from botguard.engine.observe.clients import Client
from botguard.engine.observe.ledger import Ledger
from botguard.engine.observe.verification import Verification
from botguard.model.bots import Bot
from botguard.model.requests import Request
from botguard.model.sources import Source, is_nameable
from botguard.model.text import MINUTE
from botguard.settings.policy import Limits

# What a client or an unlisted agent must do in ten minutes to get an account.
HEAVY_PAGES, HEAVY_BYTES = 20, 50_000_000
_MAX_LIGHT_AGENTS = 4000

# An odd string without these may be an app with thousands of users, so it is judged per client.
_SAYS_IT_CRAWLS = re.compile(r"bot|crawl|spider|scrap|scan|index|https?://|@", re.IGNORECASE)


class Attributor:
    def __init__(self, ledger: Ledger, verification: Verification, limits: Limits) -> None:
        self._ledger = ledger
        self._verification = verification
        self._heavy_client = min(
            HEAVY_PAGES,
            limits.client_pages_per_10_minutes,
            limits.failed_pages_per_10_minutes,
            limits.logins_per_10_minutes,
        )
        self._heavy_agent = min(HEAVY_PAGES, limits.crawler_pages_per_hour)
        self._light_agents: dict[str, int] = {}
        self._source = lru_cache(2048)(Source)

    def crawler(
        self, bot: Bot, request: Request, client: Client, address: str
    ) -> tuple[Account | None, bool]:
        """The account for a name, unless this is judged as a client; and whether it is verified."""
        if bot.category == "tool":
            return None, False
        if not bot.pattern:
            return self._unlisted(bot, request), False
        own, time = client.account, request.time
        verified = False
        if bot.verifiable and client.address_class == "public":
            verdict = self._verification.verdict(bot, address, time)
            verified = verdict == "verified"
            if not verified and (verdict == "spoofed" or self._verification.has_ranges(bot)):
                if own is None:
                    return self._ledger.open(self._source("impostor", bot.name), bot, time), False
                own.spoofed = verdict == "spoofed"
                if not own.detached:
                    self._ledger.detach(own)
        if own is not None and own.detached:
            if not verified:
                return None, False
            own.detached = own.spoofed = False
        return self._ledger.open(self._source("crawler", bot.name), bot, time), verified

    def _unlisted(self, bot: Bot, request: Request) -> Account | None:
        agent = request.agent
        if not is_nameable(agent):
            return None
        if account := self._ledger.accounts.get(Source("agent", agent)):
            return account
        seen = self._light_agents[agent] = self._light_agents.get(agent, 0) + 1
        if len(self._light_agents) > _MAX_LIGHT_AGENTS:
            self._light_agents.clear()
        if seen < self._heavy_agent:
            return None
        self._light_agents.pop(agent, None)
        if _SAYS_IT_CRAWLS.search(agent) and not may_be_a_persons(agent, bot):
            return self._ledger.open(Source("agent", agent), bot, request.time)
        return None

    def client(
        self, client: Client, bot: Bot | None, request: Request, page: bool, tried: bool
    ) -> None:
        """Tally a client without an account, and give it one once it is heavy."""
        time, size = request.time, request.size
        if not -MINUTE <= time - client.since < 10 * MINUTE:
            client.since, client.pages, client.tries, client.bytes = time, 0, 0, 0
        asked = client.pages + client.tries + (page or tried)
        if asked < self._heavy_client and client.bytes + size < HEAVY_BYTES:
            client.pages += page
            client.tries += tried
            client.bytes += size
            return
        account = self._ledger.open(Source("client", client.key), bot, client.since)
        lenient = may_be_a_persons(request.agent, bot)
        account.carry_in(client.pages, client.bytes, client.since, lenient)
        client.account, client.pages, client.tries, client.bytes = account, 0, 0, 0
