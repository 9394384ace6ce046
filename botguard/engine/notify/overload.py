"""One incident for each site that is overloaded, or whose pages stay slow for another reason."""

from collections import Counter

from botguard.engine.notify.incidents import Incident, Notifier
from botguard.engine.notify.rule_messages import RuleMessages
from botguard.engine.notify.text import busiest_line, leading, others_line
from botguard.engine.observe.counts import Counts
from botguard.engine.policy.view import NoRule, View
from botguard.engine.resources.overload import Overload, Overloads, Slow, is_doing_more
from botguard.engine.resources.pressure import Pressure
from botguard.model.effects import Severity
from botguard.model.paths import pattern_of
from botguard.model.text import MINUTE, duration, per_second, printable

_LASTING = 2 * MINUTE
_SLOW = "slow:"
_BUSIER = (
    "The site is busier than it was, and near its limit. If it gets worse, visitors are queued."
)
_NO_BUSIER = "No more is being asked of the site than before, so a rule would not help."
_NO_RULE = "No rule may meet what is asking. See: sudo botguard status"


def tell_overload(
    notifier: Notifier, view: View, pressure: Pressure, overloads: Overloads, let_be: list[NoRule]
) -> None:
    site, now, messages = pressure.site, view.now, RuleMessages(notifier, view)
    key, name = f"overload:{site}", printable(site, 60) or "The site"
    if pressure.level == "calm":
        past = overloads.ended[site]
        text = f"It lasted {duration(past.pressed_at - past.began)}. Its rules are being lifted."
        notifier.resolve(key, f"Resolved: {name} is no longer overloaded", text, now)
        return
    overload, slow = overloads.sites[site], overloads.slow.get(site)
    rules = [rule for rule in view.rules["overload"].values() if rule.source.site == site]
    unmet = overload.backlog_until >= now - 5 > overload.backlog_from + _LASTING
    known = notifier.incidents.open.get(key)
    for shut in (each for each in let_be if each.why == "shut"):
        incident = Incident(
            "host", "warning", "The gate let nobody in", messages.no_rule(shut), now
        )
        notifier.notify_once(f"shut:{site}", incident)
    if known and known.stage >= unmet and not notifier.may_yet_tell(key):
        if not unmet and known.severity == "critical":
            notifier.open_or_update(key, Incident("host", "warning", known.title, known.text, now))
        return
    if not (rules or let_be or now > overload.began + 15):  # it may yet have a rule to tell of
        return
    lines = [_figures(overload), _symptom(slow) if slow and slow.until > now - 10 else ""]
    if main := leading(rules):
        lines += [*messages.describe(main[0], None, "overload"), *others_line(len(main) - 1)]
    else:
        lines.append(messages.no_rule(let_be[0]) if let_be else _NO_RULE)
    severity: Severity = "critical" if unmet else "warning"
    state = "is still" if unmet else "is" if overload.is_on(now) else "was"
    title, text = f"{name} {state} overloaded", "\n".join(filter(None, lines))
    about = [rule.source for rule in main]
    incident = Incident("host", severity, title, text, now, int(unmet), about=about)
    notifier.open_or_update(key, incident)


def tell_slowness(
    notifier: Notifier, counts: Counts, overloads: Overloads, starved: bool, now: float
) -> None:
    """`starved`: the host is out of credits, which has its own alert."""
    for key, known in list(notifier.incidents.open.items()):
        if key.startswith(_SLOW) and key.removeprefix(_SLOW) not in overloads.slow:
            text = f"It lasted about {duration(now - known.opened + _LASTING)}."
            notifier.resolve(key, f"Resolved: {known.title}", text, now)
    # Sites may share a backend, so one that is overloaded explains the others.
    for site, slow in () if overloads.sites or starved else overloads.slow.items():
        is_known = _SLOW + site in notifier.incidents.open and not notifier.may_yet_tell(
            _SLOW + site
        )
        if slow.until - slow.since >= _LASTING and not is_known:
            backend = counts.backends.sites.get(site)
            where = f" at {printable(site, 60)}" if site else ""
            title = f"Pages{where} are {'failing' if slow.reading.failing > 0.5 else 'slow'}"
            lines = (
                f"{_symptom(slow)} It has been so for {duration(now - slow.since)}.",
                _BUSIER if backend and is_doing_more(backend, now) else _NO_BUSIER,
                _likely_cause(site, slow, counts, now),
                busiest_line(counts.meter, 2),
            )
            text = "\n".join(filter(None, lines))
            notifier.open_or_update(_SLOW + site, Incident("host", "warning", title, text, now))


def _figures(overload: Overload) -> str:
    before = f", up from {per_second(overload.usual / MINUTE)}" if overload.usual >= 6 else ""
    asked = f"It was asked for at least {per_second(overload.asked / MINUTE)} pages/s{before}"
    return f"{asked}, and can serve about {per_second(overload.capacity / MINUTE)}."


def _symptom(slow: Slow) -> str:
    took, failing = slow.reading.took, slow.reading.failing
    facts = [f"Pages take {took:,.1f} s"] if took else []
    if failing >= 0.05:
        facts.append(f"{failing:.0%} of pages fail or are given up on")
    return f"{', and '.join(facts) or 'Work is waiting for the CPU'}."


def _likely_cause(site: str, slow: Slow, counts: Counts, now: float) -> str:
    if not slow.reading.finishing:
        return "No page is answered in time. Is the backend running?"
    times: dict[str, list[float]] = {}
    for row in counts.sample.pages.since(now - _LASTING):
        if row.request.seconds and counts.backends.site_of(row.request.host) == site:
            times.setdefault(pattern_of(row.request.target), []).append(row.request.seconds)
    means = Counter({path: sum(took) / len(took) for path, took in times.items() if took[2:]})
    slowest = (f"{printable(path, 60)} ({took:,.1f} s)" for path, took in means.most_common(2))
    return f"The slowest are {' and '.join(slowest)}." if len(means) > 1 else ""
