"""The words of CPU alerts."""

from botguard.engine.resources.cpu.balance import EMPTY, STALE, Balance
from botguard.engine.resources.cpu.level import Outlook
from botguard.model.instances import InstanceType, what_would_fit
from botguard.model.text import DAY, HOUR, MINUTE, duration


def is_spent(balance: Balance) -> bool:
    return balance.net is not None and balance.net < EMPTY


def dollars_per_day(balance: Balance, outlook: Outlook) -> float | None:
    """What the present rate is billed at, once the balance is gone."""
    return balance.dollars(24 * max(0, (outlook.used or 0) - balance.earned))


def headline(balance: Balance, outlook: Outlook, vcpus: int) -> str:
    if balance.net is None:
        return f"CPU has stayed at {(outlook.used or 0) / (60 * vcpus):.0%}"
    if balance.held:
        return "CPU credits seem to have run out"
    if is_spent(balance):
        daily = dollars_per_day(balance, outlook)
        if not balance.unlimited:
            return "CPU credits have run out"
        cost = f", costing ${daily:.2f} a day" if daily else ""
        return f"CPU credits are spent{cost}"
    hours = outlook.hours_to_empty
    or_less = " or less" if balance.assumed else ""
    if hours is None or hours * HOUR > 14 * DAY:
        return f"CPU credits are down to {balance.net / balance.cap:.0%}{or_less}"
    return f"CPU credits run out in about {duration(max(hours * HOUR, 2 * MINUTE))}{or_less}"


def all_clear(balance: Balance) -> str:
    if balance.net is None or balance.assumed:
        return "CPU use is back to normal"
    return f"CPU credits are {'safe' if balance.net >= balance.cap / 2 else 'recovering'}"


def summary(balance: Balance, outlook: Outlook, now: float) -> str:
    """As in "Balance 131 of 288, falling 6/h."."""
    if balance.net is None:
        return ""
    if balance.held:
        return "AWS gives no current balance, but work is waiting while CPU time stays flat."
    figure = f"{max(balance.net, 0):.0f} of {balance.cap:.0f}"
    text = f"Balance {figure}"
    if balance.measured is None:
        text = f"Balance unknown: by local CPU time at most {figure}"
    elif balance.measured.time < now - STALE:
        text += f" (estimated: AWS's last figure is {duration(now - balance.measured.time)} old)"
    elif balance.carried and abs(balance.net - balance.measured.balance) >= 1:
        text += " (estimated)"
    change = 0 if outlook.used is None else balance.earned - outlook.used
    if abs(change) >= 0.1 and not (is_spent(balance) and change < 0):
        pace = f"{abs(change):.{0 if abs(change) >= 3 else 1}f}"
        text += f", {'rising' if change > 0 else 'falling'} {pace}/h"
    if balance.type and balance.type.learned_cap:
        text += ". This type's earnings and cap were learned from CloudWatch"
    return text + "."


def consequence(balance: Balance, outlook: Outlook) -> str:
    if balance.net is None or balance.type is None:
        return ""
    if not balance.unlimited:
        baseline = balance.earned / (60 * balance.type.vcpus)
        held = f"The host is held to {baseline:.0%} of its CPU"
        if balance.assumed and balance.mode is None:
            held += ", or in unlimited mode is billed for the excess"
        return f"{held}." if is_spent(balance) else ""
    daily, so_far = dollars_per_day(balance, outlook), balance.dollars_so_far
    if daily is None or so_far is None:
        return "In unlimited mode the excess is billed. Set credits.surplus_price to see how much."
    bill = f"{'at least ' if balance.assumed else ''}${so_far:.2f} so far"
    return f"Unlimited mode bills the excess: {bill}, ${daily:.2f} a day at this rate."


def way_out(balance: Balance) -> str:
    """For when people are held back for lack of credits. Lightsail has no other mode."""
    price = balance.dollars_a_day_flat_out
    if price is None or balance.unlimited or not balance.switch:
        return ""
    cost = f"Unlimited mode would end the wait, for at most ${price:.2f} a day"
    return f"{cost}: {balance.switch}unlimited"


def sizing_hint(kind: InstanceType, ordinary: float) -> str:
    """`ordinary` is a day's mean load without crawlers, in credits an hour."""
    capacity = 60 * kind.vcpus
    return (
        f"Without any crawler the host averages {ordinary / capacity:.0%} CPU, and a {kind.name} "
        f"earns {(kind.earned_per_hour or 0) / capacity:.0%}. No throttle can close that gap. "
        + what_would_fit(kind, ordinary)
    )
