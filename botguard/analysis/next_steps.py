"""The command that follows from a finding. A rule is offered only where it would spare people."""

import shlex
from collections.abc import Callable, Sequence
from typing import NamedTuple

from botguard.analysis.suspects import Suspect, client_key, grouped, shows_signs
from botguard.engine.hindsight import names_a_browser
from botguard.model.addresses import client_of
from botguard.model.bots import SEND_NO_VISITORS
from botguard.model.patterns import is_challengeable
from botguard.model.sources import Source
from botguard.model.text import PLAIN
from botguard.report.analysis import Crawler

_FOR_A_WEEK = ("--for", "7d")  # addresses change hands, and floods pass


class Arguments(NamedTuple):
    """Of this run, for a command to repeat."""

    paths: Sequence[str] = ()  # none, for this host's logs
    found: Sequence[str] = ()  # which are then these
    formats: Sequence[str] = ()
    config: str = ""
    robots: str = ""


class NextSteps:
    def __init__(self, given: Arguments, site: str, exempt: Callable[[Source], object]) -> None:
        self._given, self._exempt = given, exempt
        self._config = ("--config", given.config) if given.config else ()
        self._site = ("--site", site) if site else ()

    def rules(self, suspect: Suspect) -> list[str]:
        """Against one that has no crawler's name. Empty unless they cover all of it."""
        rules = [self._rule_on(source, suspect) for source in suspect.sources]
        return rules if all(rules) else []

    def of(self, suspect: Suspect, selected: bool = False) -> list[str]:
        """Where `rules` has none. `selected`: the report is about it alone, so there is no closer
        look to take."""
        if suspect.crawler:
            return self._of_crawler(suspect.crawler, selected)
        if suspect.kind == "own":
            return self._look("--bot", "WordPress")
        if selected:
            return self._replay()
        if suspect.sources and suspect.sources[0].kind == "swarm":
            return self._look("--path", suspect.sources[0].key)
        key, heaviest = next(iter(grouped(suspect.pieces, client_key).items()))
        mostly = 2 * len(heaviest) >= len(suspect.pieces)
        return self.look_at(Source("client", key)) if mostly else self._replay()

    def look_at(self, sender: Source) -> list[str]:
        """A crawler, or a client."""
        if sender.kind == "crawler" and PLAIN(sender.key):
            return self._look("--bot", sender.key)
        if sender.kind == "client" and client_of(sender.key.partition("/")[0]):
            return self._look("--client", sender.key)
        return self._replay()

    def _look(self, option: str, value: str) -> list[str]:
        return self._on_logs("analyze", option, value, *self._site, *self._given.paths)

    def _replay(self) -> list[str]:
        """What the guard would have done, where no one rule would do."""
        return (
            self._on_logs("replay", *logs)
            if (logs := self._given.paths or self._given.found)
            else []
        )

    def _on_logs(self, *words: str) -> list[str]:
        sudo = () if self._given.paths else ("sudo",)
        formats = (word for text in self._given.formats for word in ("--format", text))
        return self._command(*sudo, "botguard", *words, *formats)

    def _of_crawler(self, crawler: Crawler, selected: bool) -> list[str]:
        bot = crawler.bot
        source = Source("crawler", bot.name)
        if bot.category in SEND_NO_VISITORS and crawler.obeys and bot.pattern:
            file = ("--robots", self._given.robots) if self._given.robots else ()
            asked = ("--disallow", bot.name, *file, *self._site)
            return self._on_logs("robots", *asked, *self._given.paths)
        if bot.category in SEND_NO_VISITORS and (rule := self._rule("throttle", source)):
            return [rule]
        return self._replay() if selected else self.look_at(source)

    def _rule_on(self, source: Source, suspect: Suspect) -> str:
        pieces = suspect.pieces
        if suspect.kind in ("crowd", "busy"):
            return ""
        # Whoever runs the site has to sign in too.
        if suspect.kind == "logins" and source.kind == "swarm" and "xmlrpc" not in source.key:
            return ""
        browsers = sum(is_challengeable(p.row.request) and names_a_browser(p) for p in pieces)
        passable = suspect.kind == "flood" and 2 * browsers > len(pieces)
        # Such as an administrator's dashboard, which calls all day. A throttle would break it.
        if suspect.kind == "flood" and not passable and shows_signs(pieces):
            return ""
        return self._rule("challenge" if passable else "throttle", source)

    def _rule(self, verb: str, source: Source) -> str:
        """Empty if no rule should name it."""
        try:
            Source(source.kind, source.key, self._site[-1] if self._site else "").check()
        except ValueError:
            return ""
        if self._exempt(source) or (source.kind == "agent" and not PLAIN(source.key)):
            return ""
        target = [source.id]
        if source.kind == "agent":  # its id is a digest, which only a daemon that saw it knows
            target = [f"agent:{source.key}", *(("--path", source.path) if source.path else ())]
        term = () if source.kind == "crawler" else _FOR_A_WEEK
        return "".join(self._command("sudo", "botguard", verb, *target, *self._site, *term))

    def _command(self, *words: str) -> list[str]:
        command = shlex.join((*words, *self._config))
        return [command] if command.isprintable() else []
