"""Each source's share of the host's CPU and bandwidth."""

from typing import NamedTuple

from botguard.engine.cpu.page_cost import PageCost
from botguard.engine.meter import Meter
from botguard.engine.telling.naming import name_of
from botguard.engine.traffic.account import Account
from botguard.engine.traffic.ledger import Ledger
from botguard.model.text import DAY, HOUR, MINUTE, day_and_month, iso, plural, size


class Cost(NamedTuple):
    account: Account
    now: float
    pages_per_hour: float
    refused_per_hour: float
    bytes_per_hour: float
    cpu_per_hour: float  # seconds
    cpu_share: float | None
    bandwidth_share: float


class Attribution:
    def __init__(self, ledger: Ledger, meter: Meter, cost: PageCost, price_per_gb: float) -> None:
        self._ledger = ledger
        self._meter = meter
        self._cost = cost
        self._price_per_gb = price_per_gb

    def costs(self, now: float, minutes: int) -> list[Cost]:
        """Over so many minutes, the costliest in CPU first. The pool of light clients is one."""
        end = int(now // MINUTE) + 1
        hours = (minutes - 1 + now % MINUTE / MINUTE) / 60
        measured, cpu_seconds, nic_bytes = self._meter.lately(now - hours * HOUR)
        accounts = [self._ledger.pool, *self._ledger.active(end, minutes)]
        parts = usages = [account.usage(end, minutes) for account in accounts]
        # Soon after a start, shares are of the time measured; and at first, of its average.
        if 0 < measured < 2 * MINUTE:
            scale = hours * HOUR / measured
            cpu_seconds, nic_bytes = scale * cpu_seconds, scale * nic_bytes
        elif 0 < measured < (minutes - 2) * MINUTE:
            since = round((measured - now % MINUTE) / MINUTE) + 1
            parts = [account.usage(end, since) for account in accounts]
        cpus = [self._cost.of(part.served, part.seconds) for part in parts]
        all_cpu = max(cpu_seconds, sum(cpus))
        all_bytes = max(nic_bytes, sum(part.bytes for part in parts), 1)
        costs = []
        for account, usage, part, cpu in zip(accounts, usages, parts, cpus, strict=True):
            # An hour's figures are totals. Shorter ones are rates, so a newcomer's age counts.
            unseen = minutes - account.minutes_known(end, minutes) if minutes < 60 else 0
            span = hours - unseen / 60
            amounts = (usage.pages, usage.refused_requests, usage.bytes)
            pages, refused, sent = (amount / span for amount in amounts)
            spent = self._cost.of(usage.served, usage.seconds) / span
            shares = (cpu / all_cpu if cpu_seconds else None, part.bytes / all_bytes)
            if usage.requests:
                costs.append(Cost(account, now, pages, refused, sent, spent, *shares))
        return sorted(costs, key=lambda c: (-c.cpu_per_hour, -c.pages_per_hour, c.account.source))

    def dollars_per_day(self, cost: Cost) -> float:
        return cost.bytes_per_hour * 24 / 1e9 * self._price_per_gb

    def line(self, cost: Cost, bandwidth: bool = False) -> str:
        """As in "ClaudeBot: 2,150 pages/h from 312 addresses, about 40% of CPU used"."""
        account = cost.account
        pooled = account is self._ledger.pool
        who = "Visitors and other traffic" if pooled else name_of(account.source, account)
        amount = (
            f"{size(cost.bytes_per_hour)}/h" if bandwidth else f"{cost.pages_per_hour:,.0f} pages/h"
        )
        if account.source.kind != "client" and account.distinct:
            amount += f" from {plural(account.distinct, 'address', 'addresses')}"
        facts = [amount]
        if bandwidth:
            facts.append(f"{cost.bandwidth_share:.0%} of bytes sent")
            facts.append(f"${self.dollars_per_day(cost):,.2f} a day in egress")
        elif cost.cpu_share is not None and cost.cpu_share >= 0.01:
            facts.append(f"about {cost.cpu_share:.0%} of CPU used")
        if not pooled:
            today = cost.now - account.first_seen < DAY / 2
            clock = f"{iso(account.first_seen)[11:16]} UTC"
            facts.append(f"since {clock if today else day_and_month(account.first_seen)}")
        return f"{who}: {', '.join(facts)}."

    def busiest(self, count: int = 1) -> str:
        busy = [process for process in self._meter.processes[:count] if process.cores >= 0.02]
        named = ", ".join(f"{p.name} ({p.cores:.0%} of a core)" for p in busy)
        return f"Busiest {'process' if len(busy) == 1 else 'processes'}: {named}." if busy else ""
