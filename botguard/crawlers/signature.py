"""How a table's entry is recognised. The classifier and nginx use the very same regex."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from botguard.model.bots import Bot
from botguard.model.patterns import literal

_LETTERS_ONLY = bytes(byte if 97 <= byte <= 122 else 32 for byte in range(256))
_NAMES_A_ROBOT = re.compile(
    r"bot|crawl|spider|scrap|fetch|monitor|check|scan|headless|synthetic|preview|validat|survey"
)
# An ordinary word may also be a phone, a toolbar or an app with a browser inside. It counts only
# outside those, or beside a contact address, which no browser sends.
_NOT_A_PERSONS = (
    r"^(?:(?!.*(?:mobile|android|iphone|ipad|midp|electron/|msie |trident/|opera|browser/))"
    r"|(?=.*(?:https?://|compatible\x3b\x20(?!msie)))).*"
)
_NOT_A_WEBKIT_APP = r"(?![/0-9.]{0,20}\x20safari/)"


class Signature(NamedTuple):
    text: str  # in lower case; every agent that the pattern matches contains it
    bot: Bot


def words_of(lowered: str) -> list[bytes]:
    return lowered.encode("ascii", "replace").translate(_LETTERS_ONLY).split()


def listed(bot: Bot, text: str, doubtful: bool = False) -> Signature:
    """An entry found by `text` as whole words, or at the agent's start if `text` begins with ^."""
    anchored, text = text.startswith("^"), text.removeprefix("^")
    lowered = text.lower()
    # Others cite a crawler: "TelegramBot (like TwitterBot)", "+claudebot@anthropic.com".
    start = "^" if anchored else r"(?<!like\x20)" + "(?<![a-z])" * text[0].isalpha()
    pattern = start + literal(text) + "(?![a-z@])" * text[-1].isalpha()
    if doubtful and not anchored and not _NAMES_A_ROBOT.search(lowered):
        pattern = _NOT_A_PERSONS + pattern + _NOT_A_WEBKIT_APP * text.istitle()
    return Signature(lowered, replace(bot, pattern=pattern))


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.ASCII)


class SignatureIndex:
    """Finds candidates by word, so that a regex is compiled only once its crawler shows up."""

    def __init__(self, signatures: Iterable[Signature]) -> None:
        self.by_name: dict[str, Signature] = {}
        self._by_word: dict[bytes, list[Signature]] = {}
        for signature in signatures:
            if self.by_name.setdefault(signature.bot.name.lower(), signature) is signature:
                word = max(words_of(signature.text), key=len)
                self._by_word.setdefault(word, []).append(signature)

    def match(self, lowered: str, words: set[bytes]) -> Bot | None:
        """The entry named first in the agent, and the longest of those."""
        found = [
            (lowered.find(text), -len(text), bot.name, bot)
            for word in self._by_word.keys() & words
            for text, bot in self._by_word[word]
            if text in lowered and _compiled(bot.pattern).search(lowered)
        ]
        return min(found)[-1] if found else None
