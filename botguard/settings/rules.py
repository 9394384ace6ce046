"""[[rule]] tables, and the files of addresses that they may name."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import Field, model_validator

from botguard.model.addresses import number_of
from botguard.model.errors import ConfigError
from botguard.model.naming import LIST
from botguard.model.rules import ACTIONS, MAX_PER_MINUTE, Action
from botguard.model.text import printable
from botguard.settings.file import read_text
from botguard.settings.values import Section

_COMMENT = re.compile(r"[#;].*")


class RuleEntry(Section):
    target: str = Field(max_length=1000)
    action: Action
    per_minute: int | None = Field(None, ge=1, le=MAX_PER_MINUTE)
    path: str = Field("", max_length=1000)
    site: str = Field("", max_length=1000)
    reason: str = Field("", max_length=200)

    @model_validator(mode="after")
    def _has_a_use_for_its_rate(self) -> Self:
        if self.per_minute and not ACTIONS[self.action].has_rate:
            raise ValueError("per_minute goes only with the actions throttle and queue")
        return self


class RuleFile(Section):
    rule: tuple[RuleEntry, ...] = ()


class WrittenRule(NamedTuple):
    entry: RuleEntry
    file: str
    number: int  # in that file, from 1
    networks: tuple[str, ...] = ()  # of the list that it names

    @property
    def list_file(self) -> Path | None:
        """A relative path starts at the folder of the rule's own file."""
        target = self.entry.target.strip()
        name = target.removeprefix(LIST).strip()
        return Path(self.file).parent / name if target.startswith(LIST) else None

    def error(self, key: str, problem: object) -> ConfigError:
        return ConfigError(f"{self.file}: rule.{key} (item {self.number}): {problem}")

    def with_its_list(self) -> "WrittenRule":
        path = self.list_file
        try:
            return self._replace(networks=tuple(_listed(path))) if path else self
        except ConfigError as error:
            raise self.error("target", error) from None


def numbered(entries: Iterable[RuleEntry], file: str) -> tuple[WrittenRule, ...]:
    return tuple(WrittenRule(entry, file, number) for number, entry in enumerate(entries, 1))


def _listed(path: Path) -> Iterator[str]:
    """Not by `ipaddress`, which would add a quarter of a second to every command."""
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if network := _COMMENT.sub("", line).strip():
            address, slash, prefix = network.partition("/")
            bits = 128 if ":" in address else 32
            fits = re.fullmatch("[1-9][0-9]{0,2}", prefix) and int(prefix) <= bits
            if number_of(address) is None or (slash and not fits):
                problem = f'expected one address or network, not "{printable(line, 50)}"'
                raise ConfigError(f"{path}, line {number}: {problem}")
            yield network
