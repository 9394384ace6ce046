"""Replaying log files: which requests, and what was assumed."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from botguard.crawlers.robots_txt import RobotsTxt
from botguard.logs.merge import ALL_TIME, Entry, MergedLogs
from botguard.logs.sites import NO_SITES, Sites
from botguard.model.bots import READERS, Directory
from botguard.model.owners import NO_OWNERS, Owners
from botguard.model.replay import HostModel, Passes, Replayed
from botguard.replay.host import ModelledHost
from botguard.replay.run import Replay
from botguard.replay.site import Met
from botguard.replay.verdict import rests_on_a_gate, take_the_worse
from botguard.replay.visitors import PATIENCE
from botguard.settings.schema import Settings


def replay_logs(
    paths: Sequence[Path],
    settings: Settings,
    directory: Directory,
    model: HostModel | None,
    warn: Callable[[str], None],
    refused: BinaryIO | None = None,
    formats: Sequence[str] = (),
    owners: Owners = NO_OWNERS,
    sites: Sites = NO_SITES,
    passes: Passes = "guess",
    period: tuple[float, float] = ALL_TIME,
    robots: RobotsTxt | None = None,
) -> Replayed:
    """`refused` gets the action and the line of each request that a rule stops or holds up."""

    def write(met: Met, entry: Entry) -> None:
        if refused is not None and met != "passed":
            action = {"pace": "throttle", "waited": "queue"}.get(met, met)
            refused.write(b"%s\t%s\n" % (action.encode(), entry[2]))

    def prepare(passes: Passes, on_rule: Callable[[Met, Entry], None] | None = None) -> Replay:
        host = ModelledHost(model) if model else None
        replay = Replay(settings, directory, host, on_rule, passes)
        replay.engine.state.owners = owners
        return replay

    def is_asked(entry: Entry) -> bool:
        bot, target = directory.classify(entry[1].agent), entry[1].target
        return not (robots and bot and bot.category in READERS and robots.forbids(bot.name, target))

    def asked(chunks: Iterable[list[Entry]]) -> Iterable[list[Entry]]:
        return filter(None, (list(filter(is_asked, each)) for each in chunks)) if robots else chunks

    formats = formats or settings.logs.format
    read = partial(MergedLogs, paths, formats, sites=sites, period=period)
    logs = read(warn, keep_text=refused is not None)
    replay = prepare(passes, write if refused else None)
    # A pipe can be read only once.
    with nullcontext() if all(map(Path.is_file, paths)) else TemporaryFile() as copy:
        result = replay.run(_copied(asked(logs), copy) if copy else asked(logs))
        if rests_on_a_gate(result):
            again = _reread(copy) if copy else asked(read(lambda _: None))
            take_the_worse(result, prepare("all" if passes == "guess" else "guess").run(again))
    result.lines, result.unparsed = logs.lines, logs.unparsed
    result.assumptions = list(_assumptions(model, passes))
    if robots:
        result.assumptions.append("Every crawler obeys the robots.txt that was given.")
    if replay.out_of_order > result.requests / 100:
        warn(
            f"{replay.out_of_order:,} lines are over an hour out of order, so the result is not "
            "reliable. Name the files themselves, in place of joining them."
        )
    return result


def _copied(chunks: Iterable[list[Entry]], file: BinaryIO) -> Iterator[list[Entry]]:
    for chunk in chunks:
        pickle.dump(chunk, file)
        yield chunk


def _reread(file: BinaryIO) -> Iterator[list[Entry]]:
    end = file.tell()
    file.seek(0)
    while file.tell() < end:
        yield pickle.load(file)


def _assumptions(model: HostModel | None, passes: Passes) -> Iterator[str]:
    if model is None:
        yield "No instance type was given, so only the fixed limits act. Add --instance-type."
    else:
        kind = model.type
        if kind.earned_per_hour:
            yield (
                f"A {kind.name} in standard mode starts with {kind.max_balance:g} credits and "
                f"earns {kind.earned_per_hour:g} an hour."
            )
        else:
            yield f"A {kind.name} has no CPU credits, so pressure comes from sustained CPU use."
        yield (
            f"A usual page costs {model.cpu_per_page:g} CPU seconds, assets and refusals cost "
            f"nothing, and other work takes {model.background_percent:g}% of the instance."
        )
    who = "Browsers that load assets" if passes == "guess" else "All clients with a browser's name"
    yield f"{who} are people: they pass the gate, and wait {PATIENCE} s for a page or a turn."
    yield "Other clients ask for the same things whether or not they are refused."
    yield "Crawlers are not verified, since their addresses change over time."
