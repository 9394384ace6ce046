"""The accounts of every source heavy enough to have one, in bounded memory."""

from collections.abc import Iterator
from typing import Any

from botguard.engine.traffic.account import Account
from botguard.model.addresses import NetworkSet
from botguard.model.bots import Bot, Directory
from botguard.model.rules import Source

MAX_ACCOUNTS = 500  # beside those with a rule, which the rule cap bounds

# People, the site's own calls and whatever is too light for an account of its own.
EVERYONE_ELSE = Source("client", "")


class Ledger:
    def __init__(self) -> None:
        self.accounts: dict[Source, Account] = {}
        self.pool = Account(EVERYONE_ELSE, None, 0)
        self.changed: set[Account] = set()
        self.pinned: frozenset[Source] = frozenset()
        self._saved: set[Source] = set()
        self._dropped: set[Source] = set()

    def open(self, source: Source, bot: Bot | None, time: float) -> Account:
        account = self.accounts.get(source)
        if account is None:
            if len(self.accounts) >= MAX_ACCOUNTS + len(self.pinned):
                self._drop_lightest(int(time // 60) + 1)
            account = self.accounts[source] = Account(source, bot, time)
            self.changed.add(account)
        return account

    def active(self, end: int, minutes: int) -> Iterator[Account]:
        """Accounts with a request lately. A crawler's addresses are left to the crawler."""
        first = end - minutes
        return (a for a in self.accounts.values() if a.newest >= first and a.within is None)

    def addresses_of(self, crawler: Source) -> list[Account]:
        return [account for account in self.accounts.values() if account.within == crawler]

    def clients_in(self, network: str) -> list[Account]:
        inside = NetworkSet([network])
        return [
            a for s, a in self.accounts.items() if s.kind == "client" and inside.overlaps(s.key)
        ]

    def set_apart(self, client: Account) -> None:
        """Take a client's requests back from the crawler whose name it uses."""
        crawler = self.accounts.get(client.within) if client.within else None
        if crawler:
            crawler.refund(client)
            self.changed.add(crawler)
        client.within, client.apart, client.check_at = None, True, (0, 0)
        self.changed.add(client)

    def shift(self, seconds: float) -> None:
        for account in (self.pool, *self.accounts.values()):
            account.shift(round(seconds / 60))
            self.changed.add(account)

    def forget_idle(self, now: float) -> None:
        minute = now // 60
        for account in list(self.accounts.values()):
            kept = 120 if account.source.kind == "client" and not account.apart else 1440
            if account.newest < minute - kept and account.source not in self.pinned:
                self._drop(account)

    def _drop_lightest(self, end: int) -> None:
        def weight(account: Account) -> float:
            idle_minutes = max(0, end - account.newest)
            return (account.total_pages + account.total_bytes / 1e6) / (10 + idle_minutes)

        spare = [a for a in self.accounts.values() if a.source not in self.pinned]
        for account in sorted(spare, key=weight)[: MAX_ACCOUNTS // 4]:
            self._drop(account)

    def _drop(self, account: Account) -> None:
        del self.accounts[account.source]
        account.closed = True
        self.changed.discard(account)
        if account.source in self._saved:
            self._dropped.add(account.source)

    def take_changes(self) -> dict[Source, dict[str, Any] | None]:
        changes: dict[Source, dict[str, Any] | None] = dict.fromkeys(self._dropped)
        changes.update({a.source: a.dump() for a in self.changed if not a.closed})
        self._saved -= self._dropped
        self._saved.update(source for source, record in changes.items() if record)
        self._dropped.clear()
        self.changed.clear()
        return changes

    def restore(self, record: dict[str, Any], directory: Directory) -> None:
        account = Account.load(record, directory)
        self._saved.add(account.source)
        if account.source == EVERYONE_ELSE:
            self.pool = account
        else:
            self.accounts[account.source] = account
