"""Buying CPU credits for people: when to switch to unlimited mode, and when to switch back.

The mode is read before it is changed, and the purchase is saved in between. So a mode that was
unlimited already is never taken for a purchase, and a purchase is never forgotten.
"""

from dataclasses import dataclass, field
from typing import Literal

from botguard.engine.identify.excess import load_of
from botguard.engine.policy.admission import holds_people
from botguard.engine.policy.view import View
from botguard.engine.resources.cpu.balance import EMPTY, Balance
from botguard.engine.resources.pressure import Pressure
from botguard.model.clock import Hour, Time
from botguard.model.events import ModeAnswer, ModeRequest
from botguard.model.text import DAY, HOUR, MINUTE
from botguard.settings.schema import Settings

News = Literal["", "bought", "cannot buy", "overruled", "ended", "cannot end"]
Ending = Literal["", "needless", "spent", "off"]

_NEEDLESS_AFTER, _NEED_LASTS = 30 * MINUTE, 6 * MINUTE  # the need is looked at every five minutes
_WATCH_EVERY, _RETRY_AFTER, _REST_AFTER_FAILURE = 5 * MINUTE, MINUTE, HOUR
_MARGIN_HOURS = 0.25  # at full load: CloudWatch's figure is late, and the switch takes time
_PEOPLE_MATTER = 0.25  # of what the host earns


@dataclass
class Purchase:
    instance: str = ""  # that is to be switched back, since a copied disk must not be
    confirmed: bool = False  # until then, it may or may not have been switched
    needed_at: Time = 0
    rests_until: Time = 0
    debt: float = 0  # in credits, by local CPU time alone
    counted: float = 0  # dollars of the present debt
    dollars: dict[Hour, float] = field(default_factory=dict)  # of the last day


class Buyer:
    def __init__(self, settings: Settings, purchase: Purchase, balance: Balance) -> None:
        self._purchase, self._balance = purchase, balance
        self._owners = settings.aws.credit_mode == "unlimited"
        self._sum = settings.credits.buy_dollars_per_day if settings.mode == "enforce" else None
        self._next_call = 0.0
        self.follow_mode()

    def follow_mode(self) -> None:
        """What was heard of the mode may be older than the switch."""
        if self._owners:
            self._purchase.instance, self._purchase.confirmed = "", False
        self._balance.bought = self._purchase.confirmed
        if self._balance.bought:
            self._balance.mode = "unlimited"

    def note_need(self, pressure: Pressure, view: View, new_rules: bool) -> None:
        """A new rule is given its chance first."""
        held = any(map(holds_people, view.rules["cpu"].values()))
        short = self._balance.bought or (self._balance.starved and not new_rules)
        if not held and short and pressure.level != "calm":
            people = load_of(view.found.excess("cpu").of("pages", "programs", "hidden"))
            over = people + pressure.background >= 0.9 * pressure.income
            held = over and people >= _PEOPLE_MATTER * pressure.income
        if held:
            self._purchase.needed_at = view.now

    def count(self, now: float, elapsed: float = 0, cpu_seconds: float = 0) -> None:
        """What is owed counts once. Later earnings may repay it, so the bill can be less."""
        purchase, balance = self._purchase, self._balance
        if not purchase.instance:
            return
        if balance.assumed or (balance.net or 0) < EMPTY:  # CloudWatch may be late, or silent
            beyond = cpu_seconds / MINUTE - balance.earned * elapsed / HOUR
            purchase.debt = max(0, purchase.debt + beyond)
        owed = max(balance.dollars_so_far or 0, balance.dollars(purchase.debt) or 0)
        if owed > purchase.counted:
            hour = int(now // HOUR)
            purchase.dollars = {h: d for h, d in purchase.dollars.items() if h >= hour - 24}
            purchase.dollars[hour] = purchase.dollars.get(hour, 0) + owed - purchase.counted
        purchase.counted = max(purchase.counted, owed) if owed else 0

    def spent(self, now: float) -> float:
        return sum(d for hour, d in self._purchase.dollars.items() if hour >= now // HOUR - 24)

    def ending(self, now: float) -> Ending:
        """Why nothing is to be bought, if it is not."""
        price = self._balance.dollars_a_day_flat_out
        if not self._sum or price is None or self._owners:
            return "off"
        # A purchase must have more room to begin than to go on.
        margin = _MARGIN_HOURS * price / 24 * (1 if self._purchase.instance else 2)
        if self.spent(now) + min(margin, self._sum / 2) >= self._sum:
            return "spent"
        lasts = _NEEDLESS_AFTER if self._purchase.instance else _NEED_LASTS
        return "needless" if now > self._purchase.needed_at + lasts else ""

    def request(self, now: float, parting: bool) -> ModeRequest | None:
        """The call that is due. `parting`: nobody will be here to count."""
        purchase = self._purchase
        if purchase.instance and (parting or self.ending(now)):
            due = parting or not 0 < self._next_call - now <= _RETRY_AFTER
            return self._asked(ModeRequest("standard", purchase.instance), now) if due else None
        if parting or 0 < self._next_call - now <= _WATCH_EVERY:
            return None
        if purchase.instance:
            request = ModeRequest(None if purchase.confirmed else "unlimited", purchase.instance)
            return self._asked(request, now)
        if self.ending(now) or self._balance.unlimited or now < purchase.rests_until:
            return None
        return self._asked(ModeRequest(None), now) if self._balance.switch else None

    def _asked(self, request: ModeRequest, now: float) -> ModeRequest:
        self._next_call = now + (_RETRY_AFTER if request.mode else _WATCH_EVERY)
        return request

    def answered(self, answer: ModeAnswer, now: float) -> News:
        purchase, wanted = self._purchase, answer.request.mode
        news: News = ""
        if answer.mode:
            self._balance.mode = answer.mode
        if purchase.instance and answer.instance not in ("", purchase.instance):
            purchase.instance = ""
        elif not purchase.instance:
            if answer.mode == "standard" and not self.ending(now):
                purchase.instance, self._next_call = answer.instance, 0
                self._balance.charged = self._balance.overflow = 0
                purchase.debt = purchase.counted = 0
            news = "cannot buy" if answer.error else ""
        elif wanted == "standard":
            news = "ended" if answer.mode == "standard" else "cannot end"
        elif answer.mode == "standard":
            news = "cannot buy" if wanted else "overruled"
        elif wanted and answer.mode:
            purchase.confirmed, news = True, "bought"
        if news in ("cannot buy", "overruled", "ended"):
            rest = {"cannot buy": _REST_AFTER_FAILURE, "overruled": DAY}.get(news, 0)
            purchase.instance, purchase.rests_until = "", now + rest
        purchase.confirmed = purchase.confirmed and bool(purchase.instance)
        self.follow_mode()
        return news
