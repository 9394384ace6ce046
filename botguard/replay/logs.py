"""Replaying log files: the figures of the host to model, and what was assumed."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from botguard.host.instance import describe_type
from botguard.logs.merge import ALL_TIME, Entry, MergedLogs
from botguard.logs.sites import NO_SITES, Sites
from botguard.model.bots import Directory
from botguard.model.errors import BotguardError
from botguard.model.instances import InstanceType
from botguard.model.owners import NO_OWNERS, Owners
from botguard.model.replay import Figure, HostModel, Passes, Replayed
from botguard.model.status import Status
from botguard.replay.host import ModelledHost
from botguard.replay.run import Replay
from botguard.replay.site import Met
from botguard.replay.verdict import rests_on_a_gate, take_the_worse
from botguard.replay.visitors import PATIENCE
from botguard.settings.schema import Settings
from botguard.store.reader import read_status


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

    formats = formats or settings.logs.format
    read = partial(MergedLogs, paths, formats, sites=sites, period=period)
    logs = read(warn, keep_text=refused is not None)
    replay = prepare(passes, write if refused else None)
    # A pipe can be read only once.
    with nullcontext() if all(map(Path.is_file, paths)) else TemporaryFile() as copy:
        result = replay.run(_copied(logs, copy) if copy else logs)
        if rests_on_a_gate(result):
            again = _reread(copy) if copy else read(lambda _: None)
            take_the_worse(result, prepare("all" if passes == "guess" else "guess").run(again))
    result.lines, result.unparsed = logs.lines, logs.unparsed
    result.assumptions = list(_assumptions(model, passes))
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


def host_model(
    settings: Settings,
    instance_type: str | None,
    cpu_per_page: float | None,
    background_cpu: float | None,
) -> HostModel | None:
    """As given, else as the daemon learned them, else defaults.

    None if no instance type is known. BotguardError for a named type that has no figures.
    """
    status, own_type = None, None
    with suppress(BotguardError):  # the daemon has not run here, or its state is not ours to read
        status = read_status(settings.state_dir)
        own_type = describe_type(status["instance_type"] or "", settings)
    name = instance_type or settings.aws.instance_type
    kind = describe_type(name, settings) if name else own_type
    if kind is None:
        return None
    default = HostModel(kind)
    given: dict[Figure, float | None] = {
        "cpu_per_page": cpu_per_page,
        "background_cpu": background_cpu,
    }
    known = _learned(status, kind, own_type or kind) if status else {}
    values = known | {figure: value for figure, value in given.items() if value is not None}
    return HostModel(
        kind,
        values.get("cpu_per_page", default.cpu_per_page),
        values.get("background_cpu", default.background_percent),
        defaults=tuple(figure for figure in given if figure not in values),
        learned=tuple(figure for figure in known if given[figure] is None),
    )


def _learned(status: Status, kind: InstanceType, own_type: InstanceType) -> dict[Figure, float]:
    learned: dict[Figure, float] = {}
    if status["page_cost_learned"]:
        learned["cpu_per_page"] = status["cpu_seconds_per_page"]
    if (percent := status["background_cpu_percent"]) is not None:
        # The same work is a larger share of a smaller instance.
        learned["background_cpu"] = min(100, percent * own_type.vcpus / kind.vcpus)
    return learned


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
