"""One case from beginning to end: quiet, then trouble until the last judged visitor has gone."""

import asyncio
import shlex
import sys
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Coroutine
from itertools import count
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from benchmarks.overload.backend import WORKERS, Backend, sleeping_backend
from benchmarks.overload.cases import Case, Result
from benchmarks.overload.clients import FLOOD_URLS, Browser
from benchmarks.overload.host import Host, running_host
from benchmarks.overload.wordpress import wordpress

QUIET_SECONDS, JUDGED_FROM, BY_HAND_AT = 40, 45, 15
FLOOD_PER_SECOND = 50
_LINE_SECONDS = 5


def measure(case: Case, options: Namespace) -> Result:
    async def run(folder: Path) -> Result:
        async with (wordpress if options.wordpress else sleeping_backend)(folder) as backend:
            with running_host(
                folder, backend.location, options.guard, options.ordinary_log
            ) as host:
                return await Run(case, options, host, backend).to_the_end()

    with TemporaryDirectory() as folder:
        return asyncio.run(run(Path(folder)))


class Run:
    """Its times are seconds since the trouble began."""

    def __init__(self, case: Case, options: Namespace, host: Host, backend: Backend) -> None:
        self._case, self._options, self._host, self._backend = case, options, host, backend
        self._began = time.monotonic() + QUIET_SECONDS
        self._result = Result()
        self._outcomes = {"visitors": Counter(), "flood": Counter()}
        self._alerts: list[str] = []
        self._judged: list[asyncio.Task] = []
        self._group = asyncio.TaskGroup()
        self._tasks: set[asyncio.Task] = set()

    async def to_the_end(self) -> Result:
        result, daemon = self._result, self._host.daemon
        result.story.append(f"The trouble began at {_clock(time.time() + QUIET_SECONDS)}.")
        async with self._group:
            for job in (self._visitors, self._trouble, self._watch, self._narrate, self._by_hand):
                self._start(job())
            await self._until(0)
            reloads = self._host.reloads()
            await self._until(JUDGED_FROM)
            worked = self._backend.worked_seconds()
            await self._until(self._options.seconds)
            worked = self._backend.worked_seconds() - worked
            result.busy = worked / WORKERS / (self._options.seconds - JUDGED_FROM)
            result.visits = await asyncio.gather(*self._judged)
            result.seconds, result.reloads = self._now(), self._host.reloads() - reloads
            for task in self._tasks:
                task.cancel()
        if daemon:
            if daemon.process.poll() is not None:
                sys.exit(f"the daemon stopped:\n{daemon.journal}")
            logs = ", ".join(Path(log["path"]).name for log in daemon.status()["logs"])
            result.story += [f"At the end it was reading {logs}.", "Journal:", daemon.journal]
            result.story += ["Slack:", *self._alerts]
        return result

    def _now(self) -> float:
        return time.monotonic() - self._began

    async def _until(self, moment: float) -> None:
        await asyncio.sleep(moment - self._now())
        self._result.lag = max(self._result.lag, self._now() - moment)

    def _start(self, job: Coroutine) -> asyncio.Task:
        task = self._group.create_task(job)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _browser(self, who: str, random: Random) -> Browser:
        urls, own = FLOOD_URLS[self._options.urls], Random(random.random())
        return Browser(self._host.nginx.port, own, self._outcomes[who], urls)

    async def _visitors(self) -> None:
        random, moment = Random(f"visitors {self._options.seed}"), -QUIET_SECONDS
        while True:
            await self._until(moment)
            visit = self._start(self._browser("visitors", random).shop())
            if JUDGED_FROM <= moment < self._options.seconds:
                self._judged.append(visit)
            moment += random.expovariate(self._case.visitors_per_second if moment >= 0 else 1)

    async def _trouble(self) -> None:
        case, random, moment = self._case, Random(f"flood {self._options.seed}"), 0.0
        await self._until(0)
        if case.fault:
            case.fault(self._backend)
        on, period = case.pulse
        while case.flood:
            await self._until(moment)
            if moment % period < on:
                self._start(case.flood(self._browser("flood", random)))
            moment += random.expovariate(FLOOD_PER_SECOND)

    async def _by_hand(self) -> None:
        await self._until(BY_HAND_AT)
        for command in self._options.by_hand:
            done = await asyncio.to_thread(self._host.daemon.cli, *shlex.split(command))
            if done.returncode:
                raise RuntimeError(f"botguard {command}: {done.stderr}")

    async def _watch(self) -> None:
        result = self._result
        while self._host.daemon:
            await asyncio.sleep(0.5)
            now = self._now()
            if not result.first_rule and (rules := self._host.live_rules()):
                result.first_rule = now, ", ".join(rules)
            for alert in self._host.alerts()[len(self._alerts) :]:
                self._alerts.append(f"{now:.0f} s: {alert}")
                if now >= 0 and not result.first_alert:
                    result.first_alert = now, alert.partition("\n")[0]

    async def _narrate(self) -> None:
        worked, rules = 0.0, []
        for moment in count(_LINE_SECONDS - QUIET_SECONDS, _LINE_SECONDS):
            await self._until(moment)
            before, worked = worked, self._backend.worked_seconds()
            busy = (worked - before) / WORKERS / _LINE_SECONDS
            line = f"{moment:4} s  busy {busy:4.0%}  backlog {self._backend.backlog:3}"
            for who, outcomes in self._outcomes.items():
                told = ", ".join(f"{number} {name}" for name, number in sorted(outcomes.items()))
                line += f"  {who}: {told or '-':42}"
                outcomes.clear()
            self._result.story.append(line.rstrip())
            if rules != (rules := self._host.live_rules()):
                self._result.story.append(f"        rules: {'; '.join(rules) or 'none'}")


def _clock(moment: float) -> str:
    return time.strftime("%H:%M:%S UTC", time.gmtime(moment))
