"""The engine's state, as sections that are each stored, upgraded and lost by themselves."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from botguard.engine.notify.incidents import Incidents
from botguard.engine.observe.accounts import Account
from botguard.engine.observe.addresses import Addresses
from botguard.engine.observe.counts import Counts, Terms
from botguard.engine.observe.lines import LineCounts
from botguard.engine.observe.page_cost import PageCost
from botguard.engine.observe.usual import Usual
from botguard.engine.observe.verification import Verification
from botguard.engine.policy.purchase import Purchase
from botguard.engine.resources.cpu.level import Cpu
from botguard.engine.resources.network import Network
from botguard.engine.resources.overload import Overloads
from botguard.engine.rules.book import AutomaticRules, ManualRules
from botguard.engine.rules.live import InNginx
from botguard.engine.state import version_1
from botguard.model import clock
from botguard.model.records import Damage, Format
from botguard.model.text import MINUTE


class _Section(NamedTuple):
    format: Format[Any]
    holds: str = ""  # in words, if it is worth an alert when lost; empty for a cache
    every: float = 0  # seconds between saves, for what is bulky
    formerly: str = ""  # the row that held it in version 1, if not its own


def _with_old_logs_unread(usual: dict[str, Any]) -> dict[str, Any]:
    """Version 1 marked them as read even where reading had failed."""
    return usual | {"read_old_logs": False}


def _with_people(automatic: dict[str, Any]) -> dict[str, Any]:
    """Version 2 spoke of signs, and kept no cost. A low one leaves the rate free to rise."""
    for rule in filter(None, automatic["rules"]):
        rule["people"] = rule.get("signs", False)
        rule["each"] = 0.05 if rule["cause"] == "cpu" else 1e4
    return automatic


_SECTIONS = {
    "manual": _Section(Format(ManualRules, version_1.manual), "your own rules", formerly="rules"),
    "rules": _Section(
        Format(AutomaticRules, version_1.automatic, _with_people), "the automatic rules"
    ),
    "incidents": _Section(Format(Incidents, version_1.incidents), "incidents and any silence"),
    "lines": _Section(Format(LineCounts, version_1.lines), "the count of lines"),
    "cpu": _Section(Format(Cpu, version_1.cpu), "the history of CPU use"),
    "network": _Section(Format(Network, version_1.network), "the network allowance"),
    "purchase": _Section(Format(Purchase), "whether credits are being bought, so check the mode"),
    "overloads": _Section(Format(Overloads)),
    "page_cost": _Section(Format(PageCost, version_1.page_cost), formerly="cpu"),
    "nginx": _Section(Format(InNginx)),
    "terms": _Section(Format(Terms, version_1.terms), formerly="limits"),
    "addresses": _Section(Format(Addresses, version_1.addresses)),
    "usual": _Section(Format(Usual, _with_old_logs_unread), every=30 * MINUTE),
    "verification": _Section(
        Format(Verification, version_1.verification), every=15 * MINUTE, formerly="claims"
    ),
}
# Accounts are many and change often, so each has a row of its own.
_ACCOUNT = Format(Account, version_1.account)
_ACCOUNT_PREFIX = "account:"


@dataclass
class EngineState(Counts):
    manual: ManualRules = field(default_factory=ManualRules)
    rules: AutomaticRules = field(default_factory=AutomaticRules)
    nginx: InNginx = field(default_factory=InNginx)
    incidents: Incidents = field(default_factory=Incidents)
    cpu: Cpu = field(default_factory=Cpu)
    network: Network = field(default_factory=Network)
    purchase: Purchase = field(default_factory=Purchase)
    overloads: Overloads = field(default_factory=Overloads)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.damage: list[Damage] = []  # found as it was read
        self._saved: dict[str, tuple[float, int]] = {}  # each section's period then, and a hash
        self._account_rows: dict[str, Account] = {}
        self._stale_rows: set[str] = set()

    @classmethod
    def load(cls, rows: Mapping[str, str]) -> Self:
        """Whatever is sound in the rows, of any version up to this one."""
        sections, damage = {}, []
        for name, section in _SECTIONS.items():
            if text := rows.get(name) or version_1.row(rows, section.formerly):
                value, whole = section.format.load(text)
                if not whole:
                    damage.append(Damage(section.holds or f"a cache ({name})", not section.holds))
                if value is not None and (whole or section.holds):
                    sections[name] = value
        state = cls(**sections)
        state.incidents.quiet_until |= version_1.said_once(rows)
        state.damage = damage
        for key, text in rows.items():
            if key.startswith(_ACCOUNT_PREFIX):
                state._load_account(text)
        state._stale_rows = rows.keys() - _SECTIONS.keys() - state._account_rows.keys()
        state.ledger.changed.update(a for k, a in state._account_rows.items() if k not in rows)
        return state

    def _load_account(self, text: str) -> None:
        account, whole = _ACCOUNT.load(text)
        if account and whole:
            self.ledger.add(account)
            self._account_rows[_row_of(account)] = account
        else:
            self.damage.append(Damage("a cache (the counts of one source)", disposable=True))

    def take_changes(self, now: float, everything: bool = False) -> dict[str, str | None]:
        """The rows that differ since the last call; None deletes one."""
        gone = [key for key, account in self._account_rows.items() if account.closed]
        changes: dict[str, str | None] = dict.fromkeys((*self._stale_rows, *gone))
        saved, changed = {}, {_row_of(account): account for account in self.ledger.changed}
        for name, section in _SECTIONS.items():
            period = now // section.every if section.every else 0
            last_period, last_hash = self._saved.get(name, (None, None))
            if everything or not section.every or period != last_period:
                text = section.format.dump(getattr(self, name))
                saved[name] = (period, hash(text))
                if everything or hash(text) != last_hash:
                    changes[name] = text
        changes |= {key: _ACCOUNT.dump(account) for key, account in changed.items()}
        # Only now, so that a fault above leaves all of it for the next call.
        for key in gone:
            del self._account_rows[key]
        self._account_rows |= changed
        self._saved |= saved
        self._stale_rows.clear()
        self.ledger.changed.clear()
        return changes

    def usual_record(self) -> str:
        return _SECTIONS["usual"].format.dump(self.usual)

    def add_earlier_traffic(self, usual_record: str) -> None:
        earlier, _ = _SECTIONS["usual"].format.load(usual_record)
        self.usual.add_earlier(earlier.days if earlier else [])

    def shift(self, seconds: float) -> None:
        """Everything keeps its age, so a step of the clock is neither time served nor a burst."""
        clock.shift(self, seconds)
        ledger = self.ledger
        ledger.changed.update(
            ledger.accounts.values(), ledger.sites.values(), [ledger.unattributed]
        )
        self.forget_recent()
        self.nginx.index()
        self.overloads.slow.clear()
        self.cpu.balance.local.clear()
        self.network.inbound.forget_recent()
        self.network.outbound.forget_recent()


def _row_of(account: Account) -> str:
    return _ACCOUNT_PREFIX + json.dumps(account.source, separators=(",", ":"))
