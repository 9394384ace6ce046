"""Learning the usual traffic from old logs. People install a guard during a flood."""

from collections.abc import Iterable
from itertools import groupby

from botguard.engine.observe.observer import Observer
from botguard.engine.observe.usual import STRETCH
from botguard.engine.policy.exemptions import Exemptions
from botguard.engine.rules.matchers import CompiledMatchers
from botguard.engine.state.sections import EngineState
from botguard.model.bots import Directory
from botguard.model.requests import Request
from botguard.model.text import MINUTE
from botguard.settings.schema import Settings
from botguard.settings.treat import ConfiguredActions


def learn_usual(
    requests: Iterable[Request], settings: Settings, directory: Directory, pages_per_minute: float
) -> str:
    """A record for `EarlierTraffic`, of the stretches that had no more pages than that."""
    state = EngineState()
    facts = Exemptions(state, directory, ConfiguredActions(settings, directory), False, False, 0)
    observer = Observer(settings, directory, state, CompiledMatchers(settings, lambda: facts))
    for number, stretch in groupby(requests, lambda request: request.time // STRETCH):
        before = observer.served_pages
        for _, batch in groupby(stretch, lambda request: request.time // 10):
            observer.count(list(batch))
        affordable = observer.served_pages - before <= pages_per_minute * STRETCH / MINUTE
        state.usual.learn(state.sample, (number + 1) * STRETCH, affordable, observer.served_pages)
    return state.usual_record()
