"""Telling the owner what is done with their money."""

from botguard.engine.notify.incidents import Incident, Notifier
from botguard.engine.policy.purchase import Buyer, News
from botguard.engine.resources.cpu.balance import Balance
from botguard.model.text import DAY, dollars, printable
from botguard.settings.policy import Credits

_ENDINGS = {
    "": "botguard is stopping, and could no longer count the cost.",
    "needless": "People no longer need more than the host earns.",
    "spent": "That is as near to the daily sum as is safe, so people may have to queue again.",
    "off": "Buying is no longer turned on.",
}


def tell_purchase(
    notifier: Notifier,
    news: News,
    error: str,
    buyer: Buyer,
    balance: Balance,
    settings: Credits,
    now: float,
) -> None:
    error = printable(error, 400)
    back = f"To switch back: {balance.switch}standard" if balance.switch else ""
    spent = f"The estimated cost of the last 24 hours is {dollars(buyer.spent(now))}."
    if news == "bought":
        text = (
            "People were short of CPU credits, so the instance is now in unlimited mode, for up "
            f"to {dollars(settings.buy_dollars_per_day or 0)} a day. botguard will switch back "
            f"when they no longer need it.\n{back}"
        )
        incident = Incident("host", "warning", "CPU credits are being bought", text.strip(), now)
        notifier.open_or_update("purchase", incident)
    elif news == "cannot end":
        text = f"{error} The bill is no longer limited. botguard will try each minute.\n{back}"
        title = "The instance cannot be switched back to standard mode"
        notifier.open_or_update("purchase", Incident("host", "critical", title, text, now, 1))
    elif news == "cannot buy":
        text = f"{error} botguard will try again each hour while people need it."
        incident = Incident("guard", "warning", "CPU credits could not be bought", text, now)
        notifier.notify_once("no-purchase", incident, DAY)
    elif news:
        why = _ENDINGS[buyer.ending(now)]
        if news == "overruled":
            why = "Somebody else switched it, so botguard will buy nothing for a day."
        title = "Resolved: the instance is back in standard mode"
        notifier.resolve("purchase", title, f"{spent} {why}", now)
