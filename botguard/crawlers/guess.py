"""Agents that no table lists."""

import re

from botguard.model.bots import Bot


def guess(agent: str, lowered: str, words: set[bytes]) -> Bot | None:
    if re.search(r"(?<!cu)bot\b|crawl|spider|https?://", lowered):
        return Bot(agent.partition("/")[0][:40], "unknown")
    if re.search("mozilla|opera|midp|android", lowered):
        return None
    return Bot(agent.partition("/")[0][:40], "tool")
