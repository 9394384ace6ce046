"""How a table's entry is recognised. `nginx.crawler_names` makes the same choice."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from botguard.model.bots import Bot, Signature
from botguard.model.patterns import CONTACTS, NOT_CITED, PERSONAL_DEVICES, literal

_LETTERS_ONLY = bytes(byte if 97 <= byte <= 122 else 32 for byte in range(256))
_NAMES_A_ROBOT = re.compile(
    r"bot|crawl|spider|scrap|fetch|monitor|check|scan|headless|synthetic|preview|validat|survey"
)
_NOT_A_PERSONS = rf"^(?:(?!.*(?:{PERSONAL_DEVICES}))|(?=.*(?:{CONTACTS}))).*?"
_NOT_A_WEBKIT_APP = r"(?![/0-9.]{0,20}\x20safari/)"


def words_of(lowered: str) -> list[bytes]:
    return lowered.encode("ascii", "replace").translate(_LETTERS_ONLY).split()


def listed(bot: Bot, text: str, doubtful: bool = False) -> Signature:
    """An entry found by `text` as whole words, or at the agent's start if `text` begins with ^."""
    anchored, text = text.startswith("^"), text.removeprefix("^")
    lowered = text.lower()
    doubtful = doubtful and not anchored and not _NAMES_A_ROBOT.search(lowered)
    start, after = ("^" if anchored else NOT_CITED), ""
    if text[0].isalpha() and not anchored:
        start += "(?<![a-z])"
    if text[-1].isalpha():
        after = "(?![a-z@])"  # an address cites a crawler too: "+claudebot@anthropic.com"
    if doubtful:
        start = _NOT_A_PERSONS + start
        after += _NOT_A_WEBKIT_APP if text.istitle() else ""
    pattern = start + literal(text) + after
    return Signature(lowered, replace(bot, pattern=pattern), anchored, doubtful, after)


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
            (match.end() - len(text), -len(text), bot.name, bot)
            for word in self._by_word.keys() & words
            for text, bot, *_ in self._by_word[word]
            if text in lowered and (match := _compiled(bot.pattern).search(lowered))
        ]
        return min(found)[-1] if found else None
